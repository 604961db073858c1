"""Run the guided sampler inside CosmoSIS: on its pool of processes, with progress, and resumably."""

import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from cosmosis.runtime import logs

from spt_des_likelihood.errors import InputError
from spt_des_likelihood.inference.record import Record
from spt_des_likelihood.inference.sampler import GuidedSampler, begin
from spt_des_likelihood.inference.search import covering_starts, spread_starts
from spt_des_likelihood.inference.trials import ThisProcess, Workers
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.stages.internals import empty_chain, hint_at_posterior
from spt_des_likelihood.stages.posterior import PipelinePosterior
from spt_des_likelihood.stages.runs.checkpoints import GUIDED_ENDING, Pacer
from spt_des_likelihood.stages.runs.failures import stopping_all_ranks
from spt_des_likelihood.stages.runs.sampler_options import GuidedOptions

#: How many points the search for peaks climbs from: the last of a user's file, or some of MultiNest's.
_GIVEN_STARTS, _EXPLORED_STARTS = 8, 32
#: What the tasks of this process run on. A pool can send a function, but not a pipeline.
_posterior: PipelinePosterior | None = None


def _perform(job: tuple[Callable[[Any, Any], Any], Any]) -> Any:
    function, task = job
    return function(_posterior, task)


class _PoolWorkers:
    def __init__(self, pool: Any) -> None:
        self._pool = pool

    def map(self, function: Callable[[Any, Any], Any], tasks: Sequence[Any]) -> list[Any]:
        return self._pool.map(_perform, [(function, task) for task in tasks])


class GuidedRun:
    """Every rank makes one, and the first runs it. `file` keeps its record, and is resumed if it exists."""

    def __init__(self, host: Any, options: GuidedOptions, file: Path | None) -> None:
        """`host` is the sampler of CosmoSIS's whose pool and output it uses."""
        global _posterior
        _posterior = self.posterior = PipelinePosterior(host.pipeline)
        self._host, pool = host, host.pool
        self.workers: Workers = _PoolWorkers(pool) if pool else ThisProcess(self.posterior)
        self._goal, self._file, self._size = options.goal, file, len(self.posterior.names)
        self._stored = None
        if file and file.exists() and (not pool or pool.is_master()):
            self._stored = Record.load(file, self.posterior.behind)
        self.seed = self._stored.seed if self._stored else options.new_seed()
        for name in ("walkers", "effective_size"):
            host.output.metadata(name, getattr(options, name))
        host.output.metadata("seed", self.seed)
        if host.name == "emcee":
            host.output.metadata("moves", "guided")

    @stopping_all_ranks()
    def write_as_emcee(self, ini: Any, written: int, path: str) -> None:
        """Run, and add to the chain at `path`, which has so many steps `written` already."""
        output = self._host.output
        for steps in self._stages(lambda: self._given_starts(ini)):
            if len(steps) < written:
                raise InputError(f"{path} is longer than its {GUIDED_ENDING} file; restore that")
            for row in steps[written:].reshape(-1, steps.shape[-1]).tolist():
                output.parameters(row)
            output.flush()
            written = len(steps)
        self._report()

    def _given_starts(self, ini: Any) -> Floats:
        if not (file := ini.get("emcee", "start_points", fallback="")):
            return spread_starts(self.posterior, np.random.default_rng(self.seed))
        try:
            points = np.loadtxt(file, ndmin=2, usecols=range(self._size))
        except ValueError as error:
            raise InputError(
                f"[emcee] start_points: {file} needs a column for each parameter: {error}"
            ) from None
        return np.array(list(map(self.posterior.true, points[-_GIVEN_STARTS:])))

    @stopping_all_ranks()
    def finish_multinest(self, explored: Floats) -> None:
        """Replace MultiNest's rows, with their weights last, by guided steps from them, and its evidence.

        In the only mode that is practical with many parameters, its own points are about 15% too narrow.
        """
        logs.overview("Finishing MultiNest's points with exact steps")
        if checkpoint := self._host.pipeline.checkpoint:
            checkpoint.save()
        if not len(explored):
            raise InputError("MultiNest gave no points; raise [multinest] max_iterations")
        shown = covering_starts(explored[:, : self._size], explored[:, -1], _EXPLORED_STARTS)
        # It explored a rough posterior, whose highest peak may be false. So the usual starts follow.
        starts = [
            *map(self.posterior.true, shown),
            *spread_starts(self.posterior, np.random.default_rng(self.seed)),
        ]
        *_, steps = self._stages(lambda: np.array(starts), explored=len(explored))
        output, rows = self._host.output, np.concatenate(steps).tolist()
        empty_chain(output)
        for *values, prior, post in rows:
            output.parameters(values, prior, post - prior, post, 1 / len(rows))
        output.final("nsample", len(rows))
        self._report()

    def _stages(self, starts: Callable[[], Floats], *, explored: int = 0) -> Iterator[Floats]:
        """Run to the end. Whenever the record is safe, yield the chain's rows: (steps, walkers, columns).

        `starts` gives the points to climb from, if the run is a new one. It is, once another sampler
        has `explored` more points than before.
        """
        if (record := self._stored) and record.explored == explored:
            logs.overview(f"Resuming after {len(record.history) - 1} steps, warm-up included")
        else:
            logs.overview("Searching for the posterior's peaks")
            record = begin(self.posterior, starts(), self._goal.walkers, self.seed, self.workers)
            record.explored = explored
        self.sampler = sampler = GuidedSampler(self.posterior, record, self._goal, self.workers)
        saving = Pacer(lambda: record.save(self._file) if self._file else None)
        while not sampler.is_finished:
            if saving.run_if_due():
                yield sampler.chain["row"]
            sampler.advance()
            logs.overview(sampler.progress())
        if sampler.has_converged:
            evidence = sampler.evidence()
            logs.overview(f"Converged. ln Z = {evidence.value:.2f} +- {evidence.error:.2f}")
        else:
            print(_NOT_CONVERGED, file=sys.stderr)
        saving.task()
        yield sampler.chain["row"]

    def _report(self) -> None:
        """Write the end of the chain's file, and tell any later sampler where the posterior lies."""
        chain, output = self.sampler.chain, self._host.output
        output.final("guided_walkers", chain.shape[1])
        output.final("converged", int(self.sampler.has_converged))
        output.final("mean_acceptance_fraction", self.sampler.acceptance)
        if evidence := self.sampler.record.evidence:
            output.final("log_z", evidence.value)
            output.final("log_z_error", evidence.error)
        rows = np.concatenate(chain["row"])
        hint_at_posterior(self._host, rows[:, : self._size], rows[:, -1])


_NOT_CONVERGED = (
    "The chain has NOT CONVERGED within its limit of steps. The posterior may have separate modes. "
    "To go on, run again with moves = guided and a larger number of samples."
)
