"""All that reaches into CosmoSIS's internals, each use with its reason. Check it against any new version.

What is done at each of these points is decided elsewhere: in `guard.py`, and in `runs/`.
"""

import functools
import inspect
import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock
from cosmosis.runtime import LikelihoodPipeline, process_pool
from cosmosis.samplers import Sampler

from spt_des_likelihood.blinding.offsets import name_of
from spt_des_likelihood.numerics.effort import exploring
from spt_des_likelihood.stages.guard import Guard
from spt_des_likelihood.stages.ini_files import check_overlap, priors_in, values_in
from spt_des_likelihood.stages.runs import processes
from spt_des_likelihood.stages.runs.failures import as_set_up_error, stopping_on_full_disk

#: Each mixin below joins a class of CosmoSIS's, whose attributes it uses.
_Mixin: Any = object


def being_set_up() -> tuple[Any, str]:
    """The pipeline and the section of the module being set up, which is given only a block of options."""
    return LikelihoodPipeline.pipeline_being_set_up[-1], LikelihoodPipeline.module_being_set_up[-1]


def entry_points(module: Any) -> tuple[Any, Any]:
    """A module's setup and execute functions. It knows the second only by name until it is set up."""
    setup, execute = module.setup_function, module.execute_function
    return setup, getattr(module.library, execute, None) if isinstance(execute, str) else execute


def _frame_of(is_sought: Callable[[Any], bool]) -> dict[str, Any]:
    """The local variables of the nearest caller of that kind, for what CosmoSIS neither passes nor keeps."""
    frame = inspect.currentframe()
    while frame and not is_sought(frame):
        frame = frame.f_back
    return frame.f_locals if frame else {}


def _as_c_array(values: Any, kind: type) -> tuple[Any, Any, int]:
    """What a block does to each array that it is given. Its own way takes a twentieth of a whole call."""
    array: Any = np.array(values, dtype=kind)
    (size,) = array.shape
    return array, (_c_type(kind) * size).from_buffer(array), size


_c_type = functools.cache(np.ctypeslib.as_ctypes_type)


def _calling(kind: type) -> Any:
    """The nearest object of that class whose method led here, if any."""

    def is_method(frame: Any) -> bool:
        return frame.f_code.co_varnames[:1] == ("self",) and isinstance(frame.f_locals.get("self"), kind)

    return _frame_of(is_method).get("self")


def _extend(instance: Any, mixin: type) -> None:
    """Give one object the methods of `mixin`. The new class does not enter CosmoSIS's list of samplers."""
    own = type(instance)
    instance.__class__ = type.__new__(type(own), own.__name__, (mixin, own), {})


def adopt(pipeline: Any = None) -> None:
    """Make a pipeline a `GuardedPipeline`; by default the one that is importing us, if there is one.

    The cosmosis command cannot be told which class to build. It imports a pipeline's modules before it
    reads the values and priors, and sets them up after.
    """
    if (pipeline := pipeline or _calling(LikelihoodPipeline)) and not isinstance(pipeline, GuardedPipeline):
        own = type(pipeline)
        is_plain = own is LikelihoodPipeline
        pipeline.__class__ = GuardedPipeline if is_plain else type(own.__name__, (GuardedPipeline, own), {})


class _ReadOnSetting:
    """An attribute that is set to the name of a file, or a list of them, and then holds their contents.

    That is the only moment at which to read them before CosmoSIS does, which ends in a traceback on a slip.
    """

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __set__(self, pipeline: Any, value: Any) -> None:
        names = value if isinstance(value, list) else [value]
        is_named = value and all(isinstance(each, str) for each in names)
        with as_set_up_error():
            vars(pipeline)[self._name] = self._read(value) if is_named else value
            if is_named and self._read is priors_in and pipeline.values_file:
                building = _frame_of(lambda frame: frame.f_code is LikelihoodPipeline.__init__.__code__)
                check_overlap(pipeline.values_file, pipeline.priors_files, building.get("override"))


class GuardedPipeline(Guard, LikelihoodPipeline):
    """Calls its `Guard` before the first module and after the last, which no module could do."""

    values_file, values_filename = _ReadOnSetting(values_in), _ReadOnSetting(values_in)
    priors_files = _ReadOnSetting(priors_in)

    def reset_fixed_varied_parameters(self) -> None:
        """The first call after the modules' set-up, and after `--only` has fixed parameters."""
        super().reset_fixed_varied_parameters()
        with as_set_up_error():
            self.settle_parameters()

    def print_priors(self) -> None:
        super().print_priors()
        if self.blinding:
            print("Blinded:", *map("--".join, self.blinding.hidden), "and all that derives from them\n")

    def output_names(self) -> list[str]:
        """Each sampler asks for these as it is being made, which is when it can be taken in hand."""
        if (sampler := _calling(Sampler)) and not hasattr(sampler, "is_guarded") and self.expects_sampler():
            _guard_sampler(sampler, self.sampling)
        return super().output_names()

    def build_starting_block(self, p: Any, check_ranges: bool = False, all_params: bool = False) -> Any:
        """The block must get true values. This is also twice as fast as CosmoSIS's, which seeks each type."""
        if check_ranges and self.is_out_of_range(p):
            return None
        block = DataBlock()
        block.python_to_1d_c_array = _as_c_array
        for name, value in self.true_values(p, all_params).items():
            (block.put_double if isinstance(value, float) else block.put)(*name, value)
        return block

    def run(self, block: Any) -> bool | None:
        """CosmoSIS takes any module's exception or NaN for zero likelihood, and samples on."""
        cache = self.slow_subspace_cache
        with self.guarding():
            succeeded = super().run(block)
            if succeeded and (self.analysis.shared or self.run_count_ok == 1):
                self.check_likelihoods(block)
            if succeeded and cache is not None and not cache.analyzed:
                # fast_slow refuses a parameter that nothing reads, such as those of a survey with no data.
                for name in self.analysis.given.intersection(map(name_of, self.varied_params)):
                    block.get_double(*name)
            elif succeeded and self.blinding:
                self.conceal(block, self.blinding, block._delete_section)  # there is no public way to delete
        if not succeeded:  # only the block's log says which module it was
            entries = map(block.get_log_entry, range(block.get_log_count() - 1, -1, -1))
            module = next(entry[1] for entry in entries if entry[0] == "MODULE-START")
            self.analysis.rejections[f"the module {module} returned a failure"] += 1
        return succeeded

    def likelihood(self, p: Any, return_data: bool = False, all_params: bool = False) -> Any:
        """Every sampler's ln L passes through here, and must gain the blinding's Jacobian."""
        result = super().likelihood(p, return_data, all_params)
        return (result[0] + self.revealed.ln_weight(self.weighting), *result[1:]) if self.blinding else result

    def cleanup(self) -> None:
        super().cleanup()
        self.finish()
        _release(self)


#: For each of our pipelines that may yet run, what stops it from being watched.
_watched: "weakref.WeakKeyDictionary[Any, weakref.finalize[Any, Any]]" = weakref.WeakKeyDictionary()
_originals: dict[Any, Callable[..., Any]] = {}


def watch(pipeline: Any) -> None:
    """Have `pipeline.begin_run` called in place of `setup_output`, before each sampler opens its output.

    CosmoSIS has no hook there, and by the time that it next consults the pipeline it has emptied the chain's
    file. The wrapper leaves other pipelines alone, and lasts only as long as one of ours does.
    """
    # `python -m cosmosis.main` runs a second copy of that module.
    for module in (sys.modules["cosmosis.main"], sys.modules["__main__"]):
        if (
            getattr(getattr(module, "__spec__", None), "name", "") == "cosmosis.main"
            and module not in _originals
        ):
            _originals[module] = module.setup_output
            vars(module)["setup_output"] = _wrapped(module.setup_output)
    _watched[pipeline] = weakref.finalize(pipeline, _restore_if_idle)


def _release(pipeline: Any) -> None:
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


def sampler_class(name: str) -> Any:
    """Its attributes say, before it is made, how it writes and resumes its chain."""
    return Sampler.registry[name]


def _guard_sampler(sampler: Any, run: Any) -> None:
    """CosmoSIS says nothing when a sampler ends, and loses a full disk's error inside Fortran callbacks."""
    if mixin := {"emcee": _Emcee, "multinest": _Multinest}.get(sampler.name):
        _extend(sampler, mixin)
    if run.claim is None and sampler.supports_resume:
        sampler.resume = lambda: None  # it has no files of ours to resume from
    sampler.is_guarded, sampler.execute, output = True, stopping_on_full_disk(sampler.execute), sampler.output
    for method in ("parameters", "flush", "close"):
        setattr(output, method, stopping_on_full_disk(getattr(output, method)))
    close = output.close

    def close_and_end() -> None:
        close()
        run.end_turn()

    output.close = close_and_end


class _Emcee(_Mixin):
    """CosmoSIS cannot give emcee other moves. And its own hold the whole chain in memory, and re-read it."""

    def config(self) -> None:
        self._guided, self._is_done, self.num_samples = self.pipeline.sampling.guided_run(self), False, 0
        if not self._guided:
            super().config()

    def resume(self) -> None:
        if not self.output.resumed:
            return
        walkers = self.ini.getint("emcee", "walkers")
        with open(self.output._filename, encoding="utf-8") as file:
            last = deque(enumerate((line for line in file if not line.startswith("#")), start=1), walkers)
        self.num_samples = last[-1][0] // walkers
        if not self._guided:
            self.p0 = np.loadtxt([line for _, line in last], ndmin=2)[:, : self.ndim]
            print(f"Resuming emcee after {self.num_samples} of {self.samples} steps")

    def execute(self) -> None:
        if self._guided:
            self._guided.write_as_emcee(self.ini, self.num_samples, getattr(self.output, "_filename", ""))
            self._is_done = True
            return
        self.ensemble.reset()
        self.nsteps: int = min(self.nsteps, self.samples - self.num_samples)
        super().execute()

    def is_converged(self) -> bool:
        return self._is_done if self._guided else super().is_converged()


class _Multinest(_Mixin):
    """Guided steps need its points, which only its callback sees, and its workers, which would leave."""

    _explored = np.empty((0, 0))

    def config(self) -> None:
        super().config()
        self._guided = self.pipeline.sampling.guided_run(self)

    def output_params(self, n: int, live: Any, posterior: Any, *evidence: float) -> None:
        super().output_params(n, live, posterior, *evidence)
        self._explored = np.ctypeslib.as_array(posterior, (self.npar + 2, n)).T.copy()

    def worker(self) -> None:
        if not self._guided:
            return super().worker()
        with exploring():
            super().worker()
        self.pool.wait()

    def execute(self) -> None:
        if not self._guided:
            return super().execute()
        with exploring():
            self.sample()
        self._guided.finish_multinest(self._explored)


def empty_chain(output: Any) -> None:
    """Take back the rows written so far, as only CosmoSIS's nested samplers otherwise do."""
    output.reset_to_chain_start()


def hint_at_posterior(sampler: Any, samples: Any, ln_posterior: Any) -> None:
    """Tell the run's later samplers where to start, as the sampler's own steps would have."""
    sampler.distribution_hints.del_peak()
    sampler.distribution_hints.set_from_sample(samples, ln_posterior)


def is_smp(pool: Any) -> bool:
    """Whether it is the pool of `cosmosis --smp`."""
    return isinstance(pool, process_pool.Pool)


def communicator_of(pool: Any) -> Any:
    """That of a pool of several MPI ranks, which must agree before any touches a file; or else None."""
    return pool.comm if hasattr(pool, "comm") and pool.size > 1 else None


def mend_smp(pool: Any, pipeline: Any) -> None:
    """Until `restore_smp`.

    CosmoSIS's pool forks anew for every batch, hangs if a worker dies or if threads ran before the fork,
    loses its workers' counts, and fails once the sampler has finished.
    """
    _extend(pool, _LastingPool)
    processes.use_forks(pipeline, pool.size)


def restore_smp(pool: Any) -> None:
    if isinstance(pool, _LastingPool):
        pool.close()
        pool.__class__ = type(pool).__bases__[-1]


class _LastingPool:
    def map(self, function: Callable[[Any], Any], tasks: Iterable[Any]) -> list[Any]:
        return processes.map_on_forks(function, list(tasks))

    def allreduce(self, total: int) -> int:
        return total

    def close(self, *_: Any) -> None:
        processes.end_forks()

    __exit__ = close
