"""The decorators that compile code with numba, and where the compiled code is kept."""

import hashlib
import inspect
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding as llvm
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
#: Those of a formula. `_nrt`, which numba does not document, turns off its reference counting.
INLINED = _OPTIONS | {"forceinline": True, "_nrt": False}
_PACKAGES_WITH_FORMULAS = ("numerics", "cosmology", "integration", "lensing", "observables", "likelihood")


def formula(function: Function) -> Function:
    """Mark a function that works on numpy arrays as written, and is inlined in compiled code.

    In compiled code it may not allocate, which spares it all reference counting. For the same reason it
    may return an array to another formula, but never to a kernel.
    """
    return cast(Function, register_jitable(**INLINED)(function))


def allocating(function: Function) -> Function:
    """Mark a function that kernels call to allocate their arrays."""
    return cast(Function, register_jitable(function))


def kernel(function: Function) -> Function:
    """Compile a function on its first call, and cache the result on disk."""
    with _cache_for(function) as cached:
        return cast(Function, numba.njit(cache=cached, nogil=True, **_OPTIONS)(function))


def callback(signature: Any, function: Callable[..., Any], source: Callable[..., Any] | None) -> Any:
    """Compile `function` for kernels to call by address. It is cached only if its `source` is given."""
    if source is None:
        return numba.cfunc(signature, **_OPTIONS)(function)
    with _cache_for(source) as cached:
        return numba.cfunc(signature, cache=cached, **_OPTIONS)(function)


@cache
def _package_digest() -> bytes:
    root = Path(__file__).parents[2]
    files = sorted(p for name in _PACKAGES_WITH_FORMULAS for p in (root / name).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()


@cache
def _processor() -> str:
    """What the code is compiled for. Different processors can share a home folder."""
    config: Any = numba.config
    features = llvm.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return f"{llvm.get_process_triple()} {config.CPU_NAME or llvm.get_host_cpu_name()} {features}"


@contextmanager
def _cache_for(function: Callable[..., Any]) -> Iterator[bool]:
    """Point numba at a folder named for the processor and all the source that `function` may inline.

    numba itself watches only the file of the outermost function, so after an edit to a formula
    in another file it would go on running the old physics. Its only switch for the folder is `config`.
    """
    source = Path(inspect.getfile(function)).read_bytes()
    digest = hashlib.sha256(_package_digest() + source + _processor().encode())
    config: Any = numba.config
    chosen = config.CACHE_DIR
    base = chosen or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    config.CACHE_DIR = os.path.join(base, "spt_des_likelihood", digest.hexdigest()[:16])
    try:
        yield _is_writable(config.CACHE_DIR)
    finally:
        config.CACHE_DIR = chosen


@cache
def _is_writable(folder: str) -> bool:
    """If not, numba would fall back on a folder that is not named for the source, or fail."""
    try:
        os.makedirs(folder, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
