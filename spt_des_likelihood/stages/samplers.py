"""CosmoSIS's emcee and multinest samplers, with guided steps."""

from collections import deque
from typing import Any

import numpy as np
from cosmosis.runtime import logs
from cosmosis.samplers.emcee import emcee_sampler
from cosmosis.samplers.multinest import multinest_sampler

from spt_des_likelihood.errors import InputError
from spt_des_likelihood.inference.search import covering_starts, spread_starts
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.stages.runs.checkpoints import GUIDED_ENDING
from spt_des_likelihood.stages.runs.failures import stopping_all_ranks
from spt_des_likelihood.stages.runs.guided_run import GuidedRun

#: How many points the search for peaks climbs from: the last of a user's file, or some of MultiNest's.
_GIVEN_STARTS, _EXPLORED_STARTS = 8, 32

#: Each class below is mixed into a sampler of CosmoSIS's, whose attributes it uses.
_Extension: Any = object


def _guided_run(sampler: Any) -> GuidedRun | None:
    """None for an ini that asks for the sampler as CosmoSIS has it."""
    if not (options := sampler.pipeline.sampling.guided.get(sampler.name)):
        return None
    claim = sampler.pipeline.sampling.claim
    with stopping_all_ranks():
        run = GuidedRun(sampler.pipeline, sampler.pool, options, claim and claim.guided_file)
    for name, value in (
        ("walkers", options.walkers),
        ("effective_size", options.effective_size),
        ("seed", run.seed),
    ):
        sampler.output.metadata(name, value)
    return run


class _Emcee(_Extension):
    """Its stretch moves are CosmoSIS's, in a time and memory that do not grow with the chain."""

    def config(self) -> None:
        self._guided, self._is_done, self.num_samples = _guided_run(self), False, 0
        if self._guided:
            self.output.metadata("moves", "guided")
        else:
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
            with stopping_all_ranks():
                self._take_guided_steps(self._guided)
            return
        self.ensemble.reset()
        self.nsteps: int = min(self.nsteps, self.samples - self.num_samples)
        super().execute()

    def is_converged(self) -> bool:
        return self._is_done if self._guided else super().is_converged()

    def _take_guided_steps(self, run: GuidedRun) -> None:
        for steps in run.stages(lambda: self._starts(run)):
            if len(steps) < self.num_samples:
                raise InputError(
                    f"{self.output._filename} is longer than its {GUIDED_ENDING} file; restore that"
                )
            for row in steps[self.num_samples :].reshape(-1, steps.shape[-1]).tolist():
                self.output.parameters(row)
            self.output.flush()
            self.num_samples = len(steps)
        run.report(self.output, self.distribution_hints)
        self._is_done = True

    def _starts(self, run: GuidedRun) -> Floats:
        if not (file := self.ini.get("emcee", "start_points", fallback="")):
            return spread_starts(run.posterior, np.random.default_rng(run.seed))
        try:
            points = np.loadtxt(file, ndmin=2, usecols=range(self.pipeline.nvaried))
        except ValueError as error:
            raise InputError(
                f"[emcee] start_points: {file} needs a column for each parameter: {error}"
            ) from None
        return np.array(list(map(run.posterior.true, points[-_GIVEN_STARTS:])))


class _Multinest(_Extension):
    """MultiNest explores. Guided steps from its points then take their place, and give the evidence.

    In the only mode that is practical with many parameters, its own points are about 15% too narrow.
    """

    def config(self) -> None:
        super().config()
        self._guided = _guided_run(self)

    def output_params(self, n: int, live: Any, posterior: Any, *evidence: float) -> None:
        super().output_params(n, live, posterior, *evidence)
        self._explored = np.ctypeslib.as_array(posterior, (self.npar + 2, n)).T.copy()

    def worker(self) -> None:
        super().worker()
        if self._guided:
            self.pool.wait()

    def execute(self) -> None:
        if not (run := self._guided):
            return super().execute()
        self.sample()
        logs.overview("Finishing MultiNest's points with exact steps")
        if self.pipeline.checkpoint:
            self.pipeline.checkpoint.save()
        with stopping_all_ranks():
            if not hasattr(self, "_explored"):
                raise InputError("MultiNest gave no points; raise [multinest] max_iterations")
            *_, steps = run.stages(lambda: self._starts(run), explored=len(self._explored))
        self.output.reset_to_chain_start()
        rows = np.concatenate(steps).tolist()
        for *values, prior, post in rows:
            self.output.parameters(values, prior, post - prior, post, 1 / len(rows))
        self.output.final("nsample", len(rows))
        run.report(self.output, self.distribution_hints)

    def _starts(self, run: GuidedRun) -> Floats:
        starts = covering_starts(self._explored[:, : self.ndim], self._explored[:, -1], _EXPLORED_STARTS)
        return np.array(list(map(run.posterior.true, starts)))


EXTENSIONS = {emcee_sampler.EmceeSampler: _Emcee, multinest_sampler.MultinestSampler: _Multinest}
