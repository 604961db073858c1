"""What a CosmoSIS pipeline gains once it holds one of our stages: blinding, and no silent failures.

No module could do this. Blinding must act before the first module and after the last, whoever wrote them,
and CosmoSIS takes any module's exception or NaN for zero likelihood and samples on.
"""

import contextlib
import math
import os
import sys
import traceback
from collections.abc import Iterator
from typing import IO, Any, NoReturn

from cosmosis.datablock import BlockError, DataBlock
from cosmosis.runtime import LikelihoodPipeline
from cosmosis.runtime.config import CosmosisConfigurationError

from spt_des_likelihood.errors import InputError
from spt_des_likelihood.likelihood.blinding import Blinding, Revealed, is_derived, name_of
from spt_des_likelihood.numerics.threads import using_threads
from spt_des_likelihood.stages import processes
from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import ABUNDANCE, LIKELIHOODS, REJECTION
from spt_des_likelihood.stages.checkpoints import Checkpoint

#: With each likelihood stage's own, these sections hold nothing but the goodness of the fit.
_PUBLIC_SECTIONS = (LIKELIHOODS, REJECTION[0], ABUNDANCE)


class GuardedPipeline(LikelihoodPipeline):
    analysis: Analysis
    blinding: Blinding | None = None
    #: Set for a sampler that keeps files to resume from.
    checkpoint: Checkpoint | None = None
    #: Whether this is a sampler's run, in which every MPI rank calls `cleanup`.
    is_sampling = False
    #: The start of the names of the chain's files, once they have been checked.
    claimed_chain: str | None = None
    #: An open file, which keeps other runs from the same chain.
    chain_lock: IO[bytes] | None = None

    @classmethod
    def adopt(cls, pipeline: Any, analysis: Analysis) -> None:
        """Make a pipeline that is being set up one of these."""
        own = type(pipeline)
        pipeline.__class__ = cls if own is LikelihoodPipeline else type(own.__name__, (cls, own), {})
        pipeline.analysis = analysis

    def reset_fixed_varied_parameters(self) -> None:
        super().reset_fixed_varied_parameters()
        self._names, self._varied = (
            list(map(name_of, self.parameters)),
            list(map(name_of, self.varied_params)),
        )
        if key := self.analysis.key:
            given = dict(zip(self._names, (each.start for each in self.parameters), strict=True))
            with as_set_up_error():
                mock = self.analysis.dataset.survey.manifest.mock is not None
                self.blinding = Blinding(key, given, self.varied_params, mock=mock)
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
            self.checkpoint.save_if_due()
        shared = self.analysis.shared
        # Other people's modules print their parameters, above all when they fail.
        with (
            self._stopping_on_failure(),
            _silence() if shared and self.blinding else contextlib.nullcontext(),
        ):
            with using_threads(self.analysis.settings.threads):
                succeeded = super().run(block)
            if succeeded and (shared or self.run_count_ok == 1):
                self._check_likelihoods(block)
            cache = self.slow_subspace_cache
            if succeeded and self.blinding and (cache is None or cache.analyzed):
                self._conceal(block, self.blinding)
        if not succeeded:
            entries = map(block.get_log_entry, range(block.get_log_count() - 1, -1, -1))
            module = next(entry[1] for entry in entries if entry[0] == "MODULE-START")
            self.analysis.rejections[f"the module {module} returned a failure"] += 1
        return succeeded

    def likelihood(self, p: Any, return_data: bool = False, all_params: bool = False) -> Any:
        result = super().likelihood(p, return_data, all_params)
        return (result[0] + self.revealed.ln_weight, *result[1:]) if self.blinding else result

    def cleanup(self) -> None:
        super().cleanup()
        if self.checkpoint:
            self.checkpoint.save()
        rejections = self.analysis.rejections
        total = processes.summed_over_ranks(rejections) if self.is_sampling else rejections
        for cause, count in total.most_common():
            print(f"Rejected {count} points: {cause}")
        rejections.clear()
        if self.chain_lock:
            self.chain_lock.close()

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
            _stop(f"error: {error}")
        except Exception as error:
            frames = "".join(traceback.format_tb(error.__traceback__))
            said = "(its message is withheld, as it may hold true values)" if self.blinding else error
            _stop(f"{frames}{type(error).__name__}: {said}\nerror: a module failed; this is a bug")


@contextlib.contextmanager
def as_set_up_error() -> Iterator[None]:
    """CosmoSIS prints this kind of error without a traceback, and exits with 1."""
    try:
        yield
    except (InputError, OSError) as error:
        raise CosmosisConfigurationError(f"error: {error}") from None


@contextlib.contextmanager
def stopping_all_ranks() -> Iterator[None]:
    """As `as_set_up_error`, for an error that one rank meets alone."""
    with as_set_up_error():
        try:
            yield
        except (InputError, OSError) as error:
            if processes.communicator():
                _stop(f"error: {error}")
            raise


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


def _stop(message: str) -> NoReturn:
    processes.flush_output()
    print(message, file=sys.stderr, flush=True)
    processes.abort()
