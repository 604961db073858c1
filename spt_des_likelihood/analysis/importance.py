"""Weighted samples of a posterior by importance sampling, starting from a fit."""

from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from spt_des_likelihood.analysis.fit import Fit
from spt_des_likelihood.analysis.posterior import Point, Posterior
from spt_des_likelihood.analysis.surrogate import Surrogate, coefficient_count
from spt_des_likelihood.numerics.arrays import Floats

_BATCH = 420
_MAX_BATCHES = 30
#: Proposals are the surrogate to a power below 1, to reach tails that it makes too thin. They
#: are as wide as leaves this efficiency for a normal posterior.
_EFFICIENCY = 0.65
#: A batch worth less than this share of its size shows a poor surrogate, so the count starts again.
_MIN_EFFICIENCY = 0.2


class Samples(NamedTuple):
    values: Floats  #: shape (samples, varied and derived parameters)
    weights: Floats  #: they add up to 1

    @property
    def effective_size(self) -> float:
        return float(1 / np.sum(self.weights**2))


def importance_sample(
    posterior: Posterior, start: Fit, *, effective_size: float, generator: np.random.Generator
) -> Samples:
    """Draw batches from a surrogate, refitted each time, until they are worth `effective_size`.

    The weights are the exact posterior over the surrogate. After 30 batches it returns what it has.
    """
    vectors, points = start.draw(posterior, 2 * coefficient_count(len(start.mean)) + 20, generator)
    power = 1 - np.sqrt(1 - _EFFICIENCY ** (2 / len(start.mean)))
    batches: list[Samples] = []
    for attempt in range(_MAX_BATCHES):
        heights = np.array([point.ln_posterior for point in points])
        surrogate = Surrogate(start, vectors, heights, np.array([point.cluster_terms for point in points]))
        if not batches:  # otherwise the walkers go on from where they are
            chances = 1 / (1 + (heights.max() - heights) / len(start.mean)) ** 4
            walkers = vectors[generator.choice(len(vectors), _BATCH, p=chances / chances.sum())]
        walkers = surrogate.draw(walkers, (posterior.low, posterior.high), power, generator)
        evaluated = [posterior(vector) for vector in walkers]
        possible = np.isfinite([point.ln_posterior for point in evaluated])
        drawn, found = walkers[possible], list(compress(evaluated, possible))
        latest = _weighted(drawn, found, power * surrogate(drawn))
        # Batches count equally: favouring the efficient ones would slight the tails.
        # The first only explores, as a surrogate that knows just the peak may miss a tail unnoticed.
        is_sound = attempt > 0 and latest.effective_size > _MIN_EFFICIENCY * _BATCH
        batches = [*batches, latest] if is_sound else []
        if is_sound and _pooled(batches).effective_size >= effective_size:
            break
        vectors, points = np.vstack([vectors, drawn]), points + found
    return _pooled(batches or [latest])


def _pooled(batches: list[Samples]) -> Samples:
    values, weights = map(np.concatenate, zip(*batches, strict=True))
    return Samples(values, weights / len(batches))


def _weighted(vectors: Floats, points: list[Point], ln_proposal: Floats) -> Samples:
    values = np.column_stack([vectors, [point.derived for point in points]])
    return Samples(values, softmax([point.ln_posterior for point in points] - ln_proposal))
