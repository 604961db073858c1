"""What a CosmoSIS pipeline gains once it holds one of our stages: blinding, and no silent failures."""

import contextlib
import math
import os
import traceback
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from cosmosis.datablock import BlockError

from spt_des_likelihood.blinding.offsets import (
    Blinding,
    Name,
    Revealed,
    Weighting,
    is_derived,
    name_of,
    plugin_reaches,
)
from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.threads import using_threads
from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import ABUNDANCE, LIKELIHOODS, REJECTION
from spt_des_likelihood.stages.runs import processes
from spt_des_likelihood.stages.runs.checkpoints import Checkpoint
from spt_des_likelihood.stages.runs.failures import as_set_up_error, stop, stopping_on_full_disk

if TYPE_CHECKING:
    from spt_des_likelihood.stages.runs.sampling import Run

#: With each likelihood stage's own, these sections hold nothing but the goodness of the fit.
_PUBLIC_SECTIONS = (LIKELIHOODS, REJECTION[0], ABUNDANCE)


class Guard:
    """Part of a `GuardedPipeline`, which calls these methods, and has the first four attributes."""

    modules: list[Any]
    parameters: list[Any]
    varied_params: list[Any]
    likelihood_names: Any

    analysis: Analysis
    blinding: Blinding | None = None
    weighting: Weighting = "density"
    #: Set for a sampler that keeps files to resume from.
    checkpoint: Checkpoint | None = None
    #: Set once CosmoSIS has begun to sample. Every MPI rank then calls `finish`.
    sampling: "Run | None" = None
    #: If it repeats the points of a finished chain: the data, and whether it leaves out the last modules.
    replayed: Dataset | None = None
    skips_modules = False
    _awaits_sampler = False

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
        """Takes the place of `setup_output(**given)`, before each sampler."""
        from spt_des_likelihood.stages.runs.known_runs import check_header  # only runs need these
        from spt_des_likelihood.stages.runs.sampling import Run

        with as_set_up_error():
            if given["sampler_number"] == 0 or self.sampling is None:
                check_header(self, given["ini"], values, overrides)
                samplers, writes_files = given["sample_methods"], given["output"] is None
                self.sampling = Run(self, given["ini"], samplers, given["pool"], writes_files=writes_files)
            self._awaits_sampler = True
            return self.sampling.begin_turn(given["sampler_number"], lambda: setup_output(**given))

    def expects_sampler(self) -> bool:
        """Whether a sampler that is being made is the one whose turn has begun. Any other is a stranger."""
        was_awaited, self._awaits_sampler = self._awaits_sampler, False
        if self.blinding and not was_awaited:
            raise InputError(
                "a blinded pipeline must be sampled by cosmosis or run_cosmosis, which record the key"
            )
        return was_awaited

    def settle_parameters(self) -> None:
        """Once it is known which are varied."""
        if not hasattr(self, "analysis"):
            raise InputError("[pipeline] modules must include our stages")
        self._names = list(map(name_of, self.parameters))
        self._varied = list(map(name_of, self.varied_params))
        given = dict(zip(self._names, (each.start for each in self.parameters), strict=True))
        if key := self.analysis.key:
            reaches = plugin_reaches(self.analysis.plugins, given)
            ranges = self.analysis.likelihood.halos.fit.ranges
            self.blinding = Blinding(
                key, given, self.varied_params, self.analysis.salt, reaches, ranges=ranges
            )
        # Our own stages add nothing to a section of parameters, but for the extra outputs.
        untouched = () if self.analysis.shared else (section for section, _ in self._names)
        self._kept = {*_PUBLIC_SECTIONS, *self.analysis.likelihoods, *untouched}
        self._extras_at_risk = [
            name
            for name in self.analysis.extra_output
            if name not in given and name[0] not in _PUBLIC_SECTIONS
        ]

    def true_values(self, vector: Any, has_all: bool) -> dict[Name, Any]:
        """Of every parameter, from the values shown of the varied ones, or of all."""
        self._shown = dict(zip(self._names, [each.start for each in self.parameters], strict=True))
        self._shown.update(zip(self._names if has_all else self._varied, vector, strict=True))
        if not self.blinding:
            return self._shown
        with self._stopping_on_failure():
            self.revealed: Revealed = self.blinding.reveal(self._shown)
        return self._shown | self.revealed.values

    @contextlib.contextmanager
    def guarding(self) -> Iterator[None]:
        """Around one run of the modules. Other people's print their parameters, above all when they fail."""
        if self.checkpoint:
            stopping_on_full_disk(self.checkpoint.save_if_due)()
        analysis = self.analysis
        silence = _silence() if analysis.shared and self.blinding else contextlib.nullcontext()
        analysis.handed = None if analysis.shared or len(self.modules) > len(analysis.stages) else {}
        plugins = analysis.plugins.running(blinded=bool(self.blinding))
        with self._stopping_on_failure(), silence, plugins, using_threads(analysis.settings.threads):
            yield
        analysis.handed = None

    def finish(self) -> None:
        """End the run, and say why points were rejected."""
        if self.sampling:
            self.sampling.end_turn()
        rejections = self.analysis.rejections
        total = processes.summed_over_ranks(rejections) if self.sampling else rejections
        for cause, count in total.most_common():
            print(f"Rejected {count} points: {cause}")
        rejections.clear()

    def check_likelihoods(self, block: Any) -> None:
        """Refuse one that is listed and not written, or that is not a number."""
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

    def conceal(self, block: Any, blinding: Blinding, delete_section: Callable[[str], None]) -> None:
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
            delete_section(section)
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
            self._stop(str(error))
        except Exception as error:
            frames = "".join(traceback.format_tb(error.__traceback__))
            said = "(its message is withheld, as it may hold true values)" if self.blinding else error
            self._stop("a module failed; this is a bug", f"{frames}{type(error).__name__}: {said}\n")

    def _stop(self, message: str, details: str = "") -> NoReturn:
        if self.replayed:
            raise InputError(f"{message}\n{details}".strip()) from None
        stop(f"{details}error: {message}")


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
