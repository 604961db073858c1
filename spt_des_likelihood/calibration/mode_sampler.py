"""Sample a cheap posterior that has several modes."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from emcee import EnsembleSampler, State, moves
from sklearn.mixture import GaussianMixture
from tqdm import tqdm

from spt_des_likelihood.numerics.arrays import Floats

WALKERS = 64
_STEPS = 300  # in each round
_LEARNING_ROUNDS, _MAX_ROUNDS = 3, 30
#: Independent samples: the aim, and the fewest that fix the means to 0.07 sigma.
_ENOUGH, _FEWEST = 500, 200
_GAUSSIANS, _TRAINING_POINTS = 12, 3000


class Chain(NamedTuple):
    points: Floats  #: shape (samples, parameters)
    effective_size: float

    @property
    def converged(self) -> bool:
        return self.effective_size > _FEWEST


def sample_modes(
    ln_posterior: Callable[[Floats], Floats], start: Floats, generator: np.random.Generator
) -> Chain:
    """`ln_posterior` takes many unbounded points at once, and `start` has one for each walker.

    Differential evolution alone seldom crosses between modes, so half of the proposals come from a
    mixture of Gaussians, which is fitted to the first rounds. Those rounds are then discarded.
    """
    legacy = np.random.RandomState(generator.integers(2**32))
    local = [(moves.DEMove(), 0.3), (moves.DEMove(gamma0=0.25), 0.2)]
    jumps: list[tuple[Any, float]] = []
    state, kept = State(start, random_state=legacy.get_state()), []
    for done in tqdm(range(_MAX_ROUNDS), desc="sampling", unit="round", disable=None, leave=False):
        sampler = EnsembleSampler(*start.shape, ln_posterior, vectorize=True, moves=local + jumps)
        state = sampler.run_mcmc(state, _STEPS)
        if done < _LEARNING_ROUNDS:
            visited = generator.choice(sampler.get_chain(flat=True, discard=_STEPS // 3), _TRAINING_POINTS)
            jumps = [(_mixture_move(visited, legacy), 0.5)]
            continue
        kept.append(sampler.get_chain())
        points = np.concatenate(kept)
        # Unlike an autocorrelation time, the spread of the walkers' means shows one that keeps to its mode.
        size = WALKERS * np.min(points.var(axis=(0, 1)) / points.mean(axis=0).var(axis=0))
        if size > _ENOUGH:
            break
    return Chain(points.reshape(-1, start.shape[1]), float(size))


def _mixture_move(visited: Floats, legacy: np.random.RandomState) -> Any:
    with warnings.catch_warnings(action="ignore"):  # a rough mixture only lowers the acceptance
        mixture = GaussianMixture(_GAUSSIANS, reg_covar=1e-3, max_iter=30, random_state=legacy).fit(visited)

    def propose(current: Floats, _: object) -> tuple[Floats, Floats]:
        proposed = legacy.permutation(mixture.sample(len(current))[0])
        return proposed, np.subtract(*np.split(mixture.score_samples(np.vstack([current, proposed])), 2))

    return moves.MHMove(propose)
