"""Step in before each sampler of a run opens its output, however the run was started.

CosmoSIS has no hook there, and by the time that it next consults the pipeline it has emptied the chain's
file. So its `setup_output` is wrapped for as long as one of our pipelines exists. The wrapper leaves
other pipelines alone, and nothing else of CosmoSIS's is replaced.
"""

import functools
import inspect
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from cosmosis.runtime import LikelihoodPipeline

#: For each of our pipelines that may yet run, what stops it from being watched.
_watched: "weakref.WeakKeyDictionary[Any, weakref.finalize[Any, Any]]" = weakref.WeakKeyDictionary()
_originals: dict[Any, Callable[..., Any]] = {}


def watch(pipeline: Any) -> None:
    """Have `pipeline.begin_run` called in place of `setup_output`."""
    # `python -m cosmosis.main` runs a second copy of that module.
    for module in (sys.modules["cosmosis.main"], sys.modules["__main__"]):
        if (
            getattr(getattr(module, "__spec__", None), "name", "") == "cosmosis.main"
            and module not in _originals
        ):
            _originals[module] = module.setup_output
            vars(module)["setup_output"] = _wrapped(module.setup_output)
    _watched[pipeline] = weakref.finalize(pipeline, _restore_if_idle)


def release(pipeline: Any) -> None:
    if finalizer := _watched.pop(pipeline, None):
        finalizer()


def _restore_if_idle() -> None:
    if not any(each.alive for each in _watched.values()):
        while _originals:
            module, original = _originals.popitem()
            module.setup_output = original


def _wrapped(setup_output: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(setup_output)
    def wrapper(*arguments: Any) -> Any:
        run = sys._getframe(1).f_locals  # of `run_cosmosis`
        if run["pipeline"] not in _watched:
            return setup_output(*arguments)
        given = inspect.signature(setup_output).bind(*arguments).arguments
        return run["pipeline"].begin_run(setup_output, given, run["values"], run["variables"])

    return wrapper


def callers(kind: type) -> Iterator[Any]:
    """The objects of that class whose methods led here, the nearest first."""
    frame = inspect.currentframe()
    while frame and (frame := frame.f_back):
        if frame.f_code.co_varnames[:1] == ("self",) and isinstance(
            found := frame.f_locals.get("self"), kind
        ):
            yield found


def overrides_being_applied() -> Any:
    """The changes to the values of the pipeline being built, which it does not keep."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not LikelihoodPipeline.__init__.__code__:
        frame = frame.f_back
    return frame.f_locals["override"] if frame else None


def extend(instance: Any, mixin: type) -> None:
    """Give one object the methods of `mixin`. The new class does not enter CosmoSIS's list of samplers."""
    own = type(instance)
    instance.__class__ = type.__new__(type(own), own.__name__, (mixin, own), {})
