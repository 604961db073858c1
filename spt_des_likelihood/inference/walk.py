"""Metropolis-Hastings steps, by emcee: proposed by the guide, and accepted by the exact posterior.

The walkers do not depend on one another, so any party of them can move on any process.
"""

from typing import NamedTuple

import numpy as np
from emcee import EnsembleSampler, State
from emcee.moves import MHMove

from spt_des_likelihood.inference.guide import Guide, Move
from spt_des_likelihood.inference.trials import Target, Trials, Visits, visits_of
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.numerics.threads import one_blas_thread


class Walk(NamedTuple):
    """A task for one process."""

    guide: Guide
    walkers: Visits
    steps: int
    generator: np.random.Generator


def walk(target: Target, task: Walk) -> tuple[Visits, Integers, Trials]:
    """Accept each proposal with probability min(1, (P_new / P_old)^power x the guide's Hastings factor).

    Returns the visits and the `Move` tried, each of shape (steps, walkers), and the possible proposals.
    """
    guide, walkers, steps, generator = task
    moves = generator.choice(len(Move), (steps, len(walkers)), p=guide.shares)
    upcoming, tried = iter(moves), list[Trials]()

    def propose(vectors: Floats, _: object) -> tuple[Floats, Floats]:
        kinds, ends, ln_factors = next(upcoming), np.empty_like(vectors), np.empty(len(vectors))
        with one_blas_thread():
            for move in map(Move, np.unique(kinds)):
                chosen = kinds == move
                ends[chosen], ln_factors[chosen] = guide.propose(move, vectors[chosen], generator)
        return ends, ln_factors

    def evaluate(vectors: Floats) -> list[tuple[float, int]]:
        """Each point's height, and its place among all that the walkers have been offered."""
        first = len(walkers) * (len(tried) + 1)
        tried.append(target.trials(vectors))
        return list(zip(guide.power * tried[-1]["height"], range(first, first + len(vectors)), strict=True))

    ensemble = EnsembleSampler(*walkers["vector"].shape, evaluate, moves=MHMove(propose), vectorize=True)
    random = np.random.RandomState(generator.integers(2**32)).get_state()
    start = State(
        walkers["vector"], guide.power * walkers["height"], np.arange(len(walkers)), random, copy=True
    )
    ensemble.run_mcmc(start, steps, skip_initial_state_check=True)
    trials = np.concatenate(tried)
    visits = np.concatenate([walkers, visits_of(trials)])[ensemble.get_blobs()]
    return visits, moves, trials[np.isfinite(trials["height"])]
