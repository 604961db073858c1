"""One run of a pipeline, through each of its samplers in turn.

All of them are checked before the first begins, so that a refusal leaves every file as it was.
"""

import functools
from collections.abc import Callable
from typing import Any

from spt_des_likelihood.chains.files import RANKS
from spt_des_likelihood.chains.header import RECORD_SECTION
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.stages import internals
from spt_des_likelihood.stages.runs import known_runs, processes
from spt_des_likelihood.stages.runs.chain_claim import ChainClaim, chain_base, set_options
from spt_des_likelihood.stages.runs.failures import stopping_all_ranks, stopping_on_full_disk
from spt_des_likelihood.stages.runs.fingerprint import fingerprint
from spt_des_likelihood.stages.runs.guided_run import GuidedRun
from spt_des_likelihood.stages.runs.sampler_options import GuidedOptions, guided_options, stretch_walkers


class Run:
    def __init__(
        self, pipeline: Any, ini: Any, samplers: list[str], pool: Any, *, writes_files: bool
    ) -> None:
        """`writes_files` is false if the caller has asked for an output of their own, such as a table."""
        self._pipeline, self._ini, self._samplers, self._pool = pipeline, ini, samplers, pool
        self._kinds = list(map(internals.sampler_class, samplers))
        self._claims: dict[int, tuple[ChainClaim, bool]] = {}
        #: Of the sampler whose turn it is, if it writes a chain's file.
        self.claim: ChainClaim | None = None
        processes.join_ranks(internals.communicator_of(pool))
        for name in samplers:
            known_runs.check_sampler(pipeline, ini, name, pool)
        #: The options of each sampler that takes guided steps.
        self._guided = self._settle_options()
        filename = ini.get("output", "filename", fallback="") if writes_files else ""
        for place, kind in enumerate(self._kinds):
            if filename and kind.needs_output:
                self._check_chain(place, filename, is_guided=kind.name in self._guided)
        for place in range(len(samplers)):
            processes.on_first_rank(functools.partial(self._check_source, place))

    def _check_source(self, place: int) -> None:
        """Of a sampler's points. If an earlier sampler is to write it, it is checked only in its turn."""
        name = self._samplers[place]
        if not (source := known_runs.input_of(self._ini, name)):
            return
        writers = [at for at, (claim, _) in self._claims.items() if claim.path.resolve() == source.resolve()]
        if not writers:
            known_runs.check_input(self._pipeline, self._ini, name)
        elif writers[0] >= place and not self._claims[writers[0]][1]:
            raise InputError(
                f"[{name}] takes its points from {source}, which this run would replace; copy it first"
            )

    def _settle_options(self) -> dict[str, GuidedOptions]:
        """Put our defaults in the ini, and so in the header."""
        ini, pipeline = self._ini, self._pipeline
        guided = {name: options for name in self._samplers if (options := guided_options(ini, name))}
        if "emcee" in guided:
            set_options(ini, "emcee", moves="guided", walkers=str(guided["emcee"].walkers))
        elif "emcee" in self._samplers:
            set_options(ini, "emcee", walkers=str(stretch_walkers(ini, pipeline.nvaried)))
        if guided and not pipeline.varied_params:
            raise InputError(
                "no parameter is varied, so there is nothing to sample; use runtime.sampler=test"
            )
        return guided

    def _check_chain(self, place: int, filename: str, *, is_guided: bool) -> None:
        ini, kind = self._ini, self._kinds[place]
        if ini.get("output", "format", fallback="text") not in ("text", "txt"):
            raise InputError("[output] format must be text, the only one that can be resumed and unblinded")
        base = chain_base(filename, self._samplers, place)
        claim = ChainClaim(base, kind, ini, self._record(place), is_guided=is_guided)
        resume = ini.getboolean("runtime", "resume", fallback=True)
        resume |= kind.internal_resume and ini.getboolean(kind.name, "resume", fallback=False)
        will_resume = ini.getboolean("runtime", "resume", fallback=False)
        resumed = processes.on_first_rank(lambda: claim.check(resume=resume, will_resume=will_resume))
        self._claims[place] = claim, resumed

    def _record(self, place: int) -> dict[str, str]:
        weighting = known_runs.weighting_for(self._ini, self._samplers[place])
        record = self._fingerprint | ({} if weighting == "density" else {"weighting": weighting})
        if (world := processes.communicator()) and self._kinds[place].parallel_output:
            record[RANKS] = str(world.size)
        return record

    @functools.cached_property
    def _fingerprint(self) -> dict[str, str]:
        return fingerprint(self._pipeline, self._ini)

    def begin_turn(self, place: int, open_output: Callable[[], Any]) -> Any:
        """Make ready for one sampler, and return its output. Only the first rank need have one."""
        ini, pipeline, kind = self._ini, self._pipeline, self._kinds[place]
        self.end_turn()
        of_input = processes.on_first_rank(lambda: known_runs.check_input(pipeline, ini, kind.name))
        pipeline.weighting = known_runs.weighting_for(ini, kind.name)
        if kind.needs_output:
            ini.remove_section(RECORD_SECTION)
            set_options(ini, RECORD_SECTION, **self._record(place), **of_input, **pipeline.analysis.record)
        self.claim, resumed = self._claims.pop(place, (None, False))
        if claim := self.claim:
            processes.on_first_rank(lambda: claim.prepare(resumed=resumed))
            pipeline.checkpoint = claim.checkpoint if not self._pool or self._pool.is_master() else None
        if kind.internal_resume:
            set_options(ini, kind.name, resume=str(resumed))
        if internals.is_smp(self._pool):
            internals.mend_smp(self._pool, pipeline)
        with stopping_all_ranks():
            return open_output()

    def guided_run(self, sampler: Any) -> GuidedRun | None:
        """For the sampler whose turn it is. None if the ini asks for that as CosmoSIS has it."""
        if not (options := self._guided.get(sampler.name)):
            return None
        with stopping_all_ranks():
            return GuidedRun(sampler, options, self.claim.guided_file if self.claim else None)

    def end_turn(self) -> None:
        if checkpoint := self._pipeline.checkpoint:
            stopping_on_full_disk(checkpoint.save)()
        if self.claim:
            self.claim.release()
        internals.restore_smp(self._pool)
        self._pipeline.checkpoint = self.claim = None
        self._pipeline.weighting = "density"
