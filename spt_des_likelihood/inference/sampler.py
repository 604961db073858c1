"""The guided sampler: it warms up, and then runs until its chain has converged. See docs/sampling.md."""

import math
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.errors import InputError
from spt_des_likelihood.inference.convergence import Mixing, mixing_of
from spt_des_likelihood.inference.evidence import Evidence, evidence_of
from spt_des_likelihood.inference.guide import Guide
from spt_des_likelihood.inference.guide_fit import (
    FIRST_SHARES,
    better_shares,
    fit_guide,
    merged_peaks,
    worth_keeping,
)
from spt_des_likelihood.inference.record import Record
from spt_des_likelihood.inference.search import points_about_peaks, points_per_round
from spt_des_likelihood.inference.trials import Target, ThisProcess, Trials, Visits, Workers, visits_of
from spt_des_likelihood.inference.walk import Walk, walk
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.numerics.threads import one_blas_thread

WALKERS, EFFECTIVE_SIZE = 16, 1000
#: Unless told otherwise, the sampler gives up after this many steps for each effective sample asked for.
_PATIENCE = 200
_LEAST_ROUND, _LEAST_WARM_UP_ROUNDS = 10, 4
#: The warm-up ends with a round whose own R-hat is below this.
_WARM_R_HAT = 1.15
#: The guide is refitted whenever the run has grown by this factor.
_GROWTH = 2


class Goal(NamedTuple):
    effective_size: int = EFFECTIVE_SIZE  #: in every parameter
    walkers: int = WALKERS
    steps: int | None = None  #: the most that the chain may have; the warm-up gets a quarter as many

    @property
    def r_hat(self) -> float:
        """1.01, as Vehtari et al. advise, but no stricter than a small effective size warrants."""
        return 1 + max(0.01, 10 / self.effective_size)

    @property
    def step_limit(self) -> int:
        return self.steps or math.ceil(_PATIENCE * max(self.effective_size, EFFECTIVE_SIZE) / self.walkers)

    def is_met_by(self, mixing: Mixing) -> bool:
        return bool(mixing.r_hat.max() < self.r_hat and mixing.least_size >= self.effective_size)


def _trials(target: Target, vectors: Floats) -> Trials:
    return target.trials(vectors)


def _mixing(_: Target, chains: Floats) -> Mixing:
    return mixing_of(chains)


def begin(target: Target, starts: Floats, walkers: int, seed: int, workers: Workers) -> Record:
    """Climb from `starts`, of shape (climbs, parameters), and share the walkers among the peaks."""
    generator, size = np.random.default_rng([seed, 0]), len(target.low)
    groups = []
    for vectors in points_about_peaks(target, starts, workers, generator):
        trials = np.concatenate(workers.map(_trials, np.array_split(vectors, min(walkers, len(vectors)))))
        if len(trials := trials[np.isfinite(trials["height"])]) > size + 1:
            groups.append(trials)
    if not groups:
        raise InputError("the posterior is zero nearly everywhere about its peak; narrow the priors")
    typical = [each[each["height"] >= each["height"].max() - size - 10] for each in groups]
    first = np.stack([np.resize(each, walkers) for each in typical], axis=1).ravel()[None, :walkers]
    trials, peaks = np.concatenate(groups), np.repeat(np.arange(len(groups)), list(map(len, groups)))
    return Record(seed, visits_of(trials), peaks, visits_of(first), trials, FIRST_SHARES)


def sample(target: Target, starts: Floats, goal: Goal, seed: int) -> "GuidedSampler":
    """A whole run, in this process."""
    workers = ThisProcess(target)
    sampler = GuidedSampler(target, begin(target, starts, goal.walkers, seed, workers), goal, workers)
    while not sampler.is_finished:
        sampler.advance()
    return sampler


class GuidedSampler:
    """Call `advance` until `is_finished`. All that a run needs in order to resume is in `record`."""

    def __init__(self, target: Target, record: Record, goal: Goal, workers: Workers) -> None:
        self.record, self.goal = record, goal
        self._target, self._workers = target, workers
        self._guide: Guide | None = None
        self._guided_since = 0
        #: Of the chain or, during the warm-up, of its last round.
        self.mixing = self._mixing_of(self.chain["row"])

    @property
    def is_warm(self) -> bool:
        return self.record.chain_start > 0

    @property
    def chain(self) -> Visits:
        """Shape (steps, walkers). It holds none of the warm-up."""
        return self.record.history[self.record.chain_start or len(self.record.history) :]

    @property
    def acceptance(self) -> float:
        """The share of steps since the warm-up in which a walker moved."""
        places = self.record.history["vector"][self.record.chain_start - 1 :, :, 0]
        return float(np.mean(np.diff(places, axis=0) != 0))

    @property
    def has_converged(self) -> bool:
        return self.is_warm and self.goal.is_met_by(self.mixing)

    @property
    def is_finished(self) -> bool:
        return self.has_converged or len(self.chain) >= self.goal.step_limit

    def advance(self) -> None:
        """One round of steps."""
        generator = np.random.default_rng([self.record.seed, 1, self.record.rounds])
        if self.is_warm:
            self._extend_chain(generator)
        else:
            self._warm_up(generator)
        self.record.rounds, self.record.evidence = self.record.rounds + 1, None

    def evidence(self) -> Evidence:
        """ln Z by bridge sampling, computed once for the chain as it stands."""
        if self.record.evidence is None:
            generator = np.random.default_rng([self.record.seed, 2])
            guide = self._guide or self._new_guide(1.0, generator)
            self.record.evidence = evidence_of(self.chain, guide, self._workers, generator)
        return self.record.evidence

    def progress(self) -> str:
        """One line, which holds no parameter's value."""
        if not len(self.chain):
            return f"Warming up: {len(self.record.history) - 1} steps of {self.goal.walkers} walkers"
        return (
            f"Sampling: {len(self.chain)} steps, {self.acceptance:.0%} accepted, "
            f"effective size {self.mixing.least_size:.0f} (to reach {self.goal.effective_size}), "
            f"R-hat {self.mixing.r_hat.max():.3f} (to reach {self.goal.r_hat:.3f})"
        )

    def _warm_up(self, generator: np.random.Generator) -> None:
        """Refit the guide, and follow a widened posterior, so that the stand-in learns the tails too."""
        record, size = self.record, len(self._target.low)
        steps = max(points_per_round(size) / self.goal.walkers, _LEAST_ROUND)
        steps = math.ceil(steps * 1.3 ** max(record.rounds + 1 - _LEAST_WARM_UP_ROUNDS, 0))
        self._walk(self._new_guide(1 / (1 + 1.3 / math.sqrt(size)), generator), steps, generator)
        record.peaks = merged_peaks(record)
        if record.rounds + 1 < _LEAST_WARM_UP_ROUNDS:
            return
        self.mixing = self._mixing_of(record.history["vector"][-steps:])
        if self.mixing.r_hat.max() < _WARM_R_HAT or len(record.history) > self.goal.step_limit / 4:
            settling = steps // 2  # from the widened posterior back to the true one
            record.chain_start = len(record.history) + settling
            self._walk(self._new_guide(1.0, generator), settling, generator)
            self.mixing = self._mixing_of(self.chain["row"])

    def _extend_chain(self, generator: np.random.Generator) -> None:
        guide, done = self._guide, len(self.chain)
        if guide is None or len(self.record.history) > _GROWTH * self._guided_since:
            guide = self._new_guide(1.0, generator)
        steps = min(max(2 * _LEAST_ROUND, done // 8), self.goal.step_limit - done)
        self._walk(guide, steps, generator)
        self.mixing = self._mixing_of(self.chain["row"])

    def _mixing_of(self, chains: Floats) -> Mixing:
        parts = self._workers.map(_mixing, np.array_split(chains, chains.shape[2], axis=2))
        return Mixing(*np.hstack(parts))

    def _walk(self, guide: Guide, steps: int, generator: np.random.Generator) -> None:
        record = self.record
        # Each party has its own random numbers, so the chain is the same on any number of processes.
        parties = np.array_split(record.history[-1], 1 if self._target.is_vectorised else self.goal.walkers)
        tasks = [Walk(guide, party, steps, *generator.spawn(1)) for party in parties]
        visits, moves, trials = zip(*self._workers.map(walk, tasks), strict=True)
        record.history = np.concatenate([record.history, np.hstack(visits)])
        record.trials = worth_keeping(np.concatenate([record.trials, *trials]), guide.homes)
        record.shares = better_shares(guide.shares, record.history["vector"][-steps - 1 :], np.hstack(moves))

    def _new_guide(self, power: float, generator: np.random.Generator) -> Guide:
        with one_blas_thread():
            self._guide = fit_guide(self.record, self._target, power, self._guide, generator)
        self._guided_since = len(self.record.history)
        return self._guide
