"""Weighted samples of a posterior by importance sampling, starting from a fit."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from spt_des_likelihood.analysis.fit import Fit
from spt_des_likelihood.analysis.posterior import Point, Posterior
from spt_des_likelihood.analysis.surrogate import Surrogate, coefficient_count
from spt_des_likelihood.numerics.arrays import Floats

_BATCH = 350
_MAX_BATCHES = 30
#: Proposals follow the surrogate to this power, so that their tails are wider than the posterior's.
_POWER = 0.85
#: A batch worth less than this share of its size shows a poor surrogate. It only serves to improve it.
_MIN_EFFICIENCY = 0.2


class Samples(NamedTuple):
    values: Floats  #: shape (samples, varied and derived parameters)
    weights: Floats  #: they add up to 1

    @property
    def effective_size(self) -> float:
        return float(1 / np.sum(self.weights**2))


def importance_sample(posterior: Posterior, start: Fit, *, effective_size: float, generator: np.random.Generator) -> Samples:
    """Draw batches from a surrogate, refitted each time, until they are worth `effective_size`.

    The weights are the exact posterior over the surrogate. After 30 batches it returns what it has.
    """
    vectors, points = start.draw(posterior, 2 * coefficient_count(len(start.mean)) + 20, generator)
    batches: list[Samples] = []
    for _ in range(_MAX_BATCHES):
        heights = np.array([point.ln_posterior for point in points])
        surrogate = Surrogate(start, vectors, heights, np.array([point.cluster_terms for point in points]))
        chances = 1 / (1 + (heights.max() - heights) / len(start.mean)) ** 4
        walkers = vectors[generator.choice(len(vectors), _BATCH, p=chances / chances.sum())]
        drawn = surrogate.draw(walkers, (posterior.low, posterior.high), _POWER, generator)
        evaluated = [posterior(vector) for vector in drawn]
        possible = np.isfinite([point.ln_posterior for point in evaluated])
        drawn, found = drawn[possible], [point for point in evaluated if np.isfinite(point.ln_posterior)]
        latest = _weighted(drawn, found, _POWER * surrogate(drawn))
        if latest.effective_size > _MIN_EFFICIENCY * _BATCH:
            batches.append(latest)
            if sum(batch.effective_size for batch in batches) >= effective_size:
                break
        vectors, points = np.vstack([vectors, drawn]), points + found
    batches = batches or [latest]
    weights = np.concatenate([batch.weights * batch.effective_size for batch in batches])
    return Samples(np.vstack([batch.values for batch in batches]), weights / weights.sum())


def _weighted(vectors: Floats, points: list[Point], ln_proposal: Floats) -> Samples:
    values = np.column_stack([vectors, [point.derived for point in points]])
    return Samples(values, softmax([point.ln_posterior for point in points] - ln_proposal))
