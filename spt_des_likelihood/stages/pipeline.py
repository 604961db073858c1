"""What a CosmoSIS pipeline gains once it holds one of our stages: blinding, and no silent failures.

No module could do this. Blinding must act before the first module and after the last, whoever wrote them,
and CosmoSIS takes any module's exception or NaN for zero likelihood and samples on.
"""

import contextlib
import math
import os
import traceback
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from cosmosis.datablock import BlockError, DataBlock
from cosmosis.runtime import LikelihoodPipeline
from cosmosis.runtime.config import CosmosisConfigurationError
from cosmosis.samplers import Sampler

from spt_des_likelihood.blinding.offsets import Blinding, Revealed, Weighting, is_derived, name_of
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.threads import using_threads
from spt_des_likelihood.stages import interception
from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import ABUNDANCE, LIKELIHOODS, REJECTION
from spt_des_likelihood.stages.ini_files import check_overlap, priors_in, values_in
from spt_des_likelihood.stages.runs import processes
from spt_des_likelihood.stages.runs.checkpoints import Checkpoint
from spt_des_likelihood.stages.runs.failures import as_set_up_error, stop, stopping_on_full_disk

if TYPE_CHECKING:
    from spt_des_likelihood.stages.runs.sampling import Run

#: With each likelihood stage's own, these sections hold nothing but the goodness of the fit.
_PUBLIC_SECTIONS = (LIKELIHOODS, REJECTION[0], ABUNDANCE)


class _ReadOnSetting:
    """An attribute that is set to the name of a file, or a list of them, and then holds their contents."""

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __set__(self, pipeline: Any, value: Any) -> None:
        is_named = value and all(
            isinstance(each, str) for each in (value if isinstance(value, list) else [value])
        )
        with as_set_up_error():
            vars(pipeline)[self._name] = self._read(value) if is_named else value
            if is_named and self._read is priors_in and pipeline.values_file:
                check_overlap(
                    pipeline.values_file, pipeline.priors_files, interception.overrides_being_applied()
                )


class GuardedPipeline(LikelihoodPipeline):
    analysis: Analysis
    blinding: Blinding | None = None
    weighting: Weighting = "density"
    #: Set for a sampler that keeps files to resume from.
    checkpoint: Checkpoint | None = None
    #: Set once CosmoSIS has begun to sample. Every MPI rank then calls `cleanup`.
    sampling: "Run | None" = None
    _awaits_sampler = False

    @classmethod
    def adopt(cls, pipeline: Any) -> None:
        """Make a pipeline that is being set up one of these."""
        if not isinstance(pipeline, cls):
            own = type(pipeline)
            pipeline.__class__ = cls if own is LikelihoodPipeline else type(own.__name__, (cls, own), {})

    # If it is adopted in time, CosmoSIS gets the values and priors files through our readers.
    values_file, values_filename = _ReadOnSetting(values_in), _ReadOnSetting(values_in)
    priors_files = _ReadOnSetting(priors_in)

    @property
    def our_likelihoods(self) -> list[str]:
        """Those of our stages that count toward ln L."""
        summed = self.likelihood_names
        return [
            name
            for name in self.analysis.likelihoods
            if isinstance(summed, str) or name in map(str.lower, summed)
        ]

    def begin_run(
        self, setup_output: Callable[..., Any], given: dict[str, Any], values: Any, overrides: Any
    ) -> Any:
        """Takes the place of `setup_output(**given)`, before each sampler. See `interception.py`."""
        from spt_des_likelihood.stages.runs.known_runs import check_header  # only runs need these
        from spt_des_likelihood.stages.runs.sampling import Run

        with as_set_up_error():
            if given["sampler_number"] == 0 or self.sampling is None:
                check_header(self, given["ini"], values, overrides)
                samplers, writes_files = given["sample_methods"], given["output"] is None
                self.sampling = Run(self, given["ini"], samplers, given["pool"], writes_files=writes_files)
            self._awaits_sampler = True
            return self.sampling.begin_turn(given["sampler_number"], lambda: setup_output(**given))

    def output_names(self) -> list[str]:
        """Each sampler asks for these as it is being made, which is when it can be taken in hand."""
        if (sampler := next(interception.callers(Sampler), None)) and not hasattr(sampler, "is_guarded"):
            if self.sampling and self._awaits_sampler:
                self._awaits_sampler, sampler.is_guarded = False, True
                self.sampling.adopt(sampler)
            elif self.blinding:
                raise InputError(
                    "a blinded pipeline must be sampled by cosmosis or run_cosmosis, which record the key"
                )
        return super().output_names()

    def reset_fixed_varied_parameters(self) -> None:
        if not hasattr(self, "analysis"):
            raise CosmosisConfigurationError("error: [pipeline] modules must include our stages")
        super().reset_fixed_varied_parameters()
        self._names, self._varied = (
            list(map(name_of, self.parameters)),
            list(map(name_of, self.varied_params)),
        )
        if key := self.analysis.key:
            given = dict(zip(self._names, (each.start for each in self.parameters), strict=True))
            with as_set_up_error():
                self.blinding = Blinding(key, given, self.varied_params, self.analysis.salt)
            # Our own stages add nothing to a section of parameters, but for the extra outputs.
            untouched = () if self.analysis.shared else (section for section, _ in self._names)
            self._kept = {*_PUBLIC_SECTIONS, *self.analysis.likelihoods, *untouched}
            self._extras_at_risk = [
                name
                for name in self.analysis.extra_output
                if name not in given and name[0] not in _PUBLIC_SECTIONS
            ]

    def print_priors(self) -> None:
        super().print_priors()
        if self.blinding:
            print("Blinded:", *map("--".join, self.blinding.hidden), "and all that derives from them\n")

    def build_starting_block(self, p: Any, check_ranges: bool = False, all_params: bool = False) -> Any:
        if check_ranges and self.is_out_of_range(p):
            return None
        values = dict(zip(self._names, [each.start for each in self.parameters], strict=True))
        values.update(zip(self._names if all_params else self._varied, p, strict=True))
        if self.blinding:
            with self._stopping_on_failure():
                self._shown = values
                self.revealed: Revealed = self.blinding.reveal(values)
            values = values | self.revealed.values
        block = DataBlock()
        for name, value in values.items():  # twice as fast as CosmoSIS's own, which finds each value's type
            (block.put_double if isinstance(value, float) else block.put)(*name, value)
        return block

    def run(self, block: Any) -> bool | None:
        if self.checkpoint:
            stopping_on_full_disk(self.checkpoint.save_if_due)()
        shared, cache = self.analysis.shared, self.slow_subspace_cache
        # Other people's modules print their parameters, above all when they fail.
        with (
            self._stopping_on_failure(),
            _silence() if shared and self.blinding else contextlib.nullcontext(),
        ):
            with using_threads(self.analysis.settings.threads):
                succeeded = super().run(block)
            if succeeded and (shared or self.run_count_ok == 1):
                self._check_likelihoods(block)
            if succeeded and cache is not None and not cache.analyzed:
                # fast_slow refuses a parameter that nothing reads, such as those of a survey with no data.
                for name in self.analysis.given & set(self._varied):
                    block.get_double(*name)
            elif succeeded and self.blinding:
                self._conceal(block, self.blinding)
        if not succeeded:
            entries = map(block.get_log_entry, range(block.get_log_count() - 1, -1, -1))
            module = next(entry[1] for entry in entries if entry[0] == "MODULE-START")
            self.analysis.rejections[f"the module {module} returned a failure"] += 1
        return succeeded

    def likelihood(self, p: Any, return_data: bool = False, all_params: bool = False) -> Any:
        result = super().likelihood(p, return_data, all_params)
        return (result[0] + self.revealed.ln_weight(self.weighting), *result[1:]) if self.blinding else result

    def cleanup(self) -> None:
        super().cleanup()
        if self.sampling:
            self.sampling.end_turn()
        interception.release(self)
        rejections = self.analysis.rejections
        total = processes.summed_over_ranks(rejections) if self.sampling else rejections
        for cause, count in total.most_common():
            print(f"Rejected {count} points: {cause}")
        rejections.clear()

    def _check_likelihoods(self, block: Any) -> None:
        written = [
            name.removesuffix("_like") for _, name in block.keys(LIKELIHOODS) if name.endswith("_like")
        ]
        for name in self.likelihood_names if isinstance(self.likelihood_names, list) else written:
            if name.lower() not in written:
                raise InputError(
                    f"[pipeline] likelihoods: no module writes '{name}'; use: {' '.join(written)}"
                )
            if not (value := block[LIKELIHOODS, f"{name}_like"]) < math.inf:
                raise InputError(f"the likelihood '{name}' is {value}; this is a bug in its module")

    def _conceal(self, block: Any, blinding: Blinding) -> None:
        """Leave in the block only the values shown, the goodness of the fit and the extra outputs."""
        shown, true, shared = self._shown, self.revealed.values, self.analysis.shared
        values = {name: shown[name] for name in (shown if shared else true)}
        for name in self._extras_at_risk:
            if block.has_value(*name):
                values[name] = (
                    block.get_double(*name) * blinding.factor(name[1], shown, true)
                    if is_derived(name)
                    else block[name]
                )
        for section in set(block.sections()) - self._kept:
            block._delete_section(section)
        for name, value in values.items():
            if name[0] in self._kept and isinstance(value, float):  # much quicker than the general way
                block.replace_double(*name, value)
            else:
                block[name] = value

    @contextlib.contextmanager
    def _stopping_on_failure(self) -> Iterator[None]:
        try:
            yield
        except (InputError, BlockError) as error:
            stop(f"error: {error}")
        except Exception as error:
            frames = "".join(traceback.format_tb(error.__traceback__))
            said = "(its message is withheld, as it may hold true values)" if self.blinding else error
            stop(f"{frames}{type(error).__name__}: {said}\nerror: a module failed; this is a bug")


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """Discard all that Python, C or Fortran code prints."""
    processes.flush_output()
    copies = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with (
        open(os.devnull, "w") as nowhere,
        contextlib.redirect_stdout(nowhere),
        contextlib.redirect_stderr(nowhere),
    ):
        for descriptor in copies:
            os.dup2(nowhere.fileno(), descriptor)
        try:
            yield
        finally:
            processes.flush_output()
            for descriptor, copy in copies.items():
                os.dup2(copy, descriptor)
                os.close(copy)
