"""A cheap stand-in for a log-posterior, fitted to points already evaluated, to draw proposals from.

A quadratic cannot follow the curved degeneracies. But each cluster's own term is nearly quadratic,
and the likelihood falls as half the summed squares of the changes in those terms. Adding that sum
to the quadratic supplies the third and fourth orders with one more coefficient.
"""

import numpy as np

from spt_des_likelihood.analysis.fit import Fit
from spt_des_likelihood.numerics.arrays import Floats

_MAX_STEPS = 10_000


def coefficient_count(parameters: int) -> int:
    return (parameters + 1) * (parameters + 2) // 2 + 1


class Surrogate:
    def __init__(self, start: Fit, vectors: Floats, ln_posterior: Floats, cluster_terms: Floats) -> None:
        self._centre, self._whitening = start.mean, np.linalg.inv(np.linalg.cholesky(start.covariance))
        self._pairs = np.triu_indices(len(start.mean) + 1)
        # Points far below the peak say little about its neighbourhood.
        weights = 1 / (1 + (ln_posterior.max() - ln_posterior) / len(start.mean)) ** 2
        monomials = self._monomials(vectors)
        terms = np.linalg.lstsq(monomials * weights[:, None], cluster_terms * weights[:, None])[0]
        terms[0] = 0  # leaving the changes from the centre
        values, axes = np.linalg.eigh(terms @ terms.T)
        leading = slice(-2 * len(start.mean), None)
        self._changes = axes[:, leading] * np.sqrt(np.maximum(values[leading], 0))
        features = np.column_stack([monomials, np.sum((monomials @ self._changes) ** 2, axis=1)])
        self._coefficients = np.linalg.lstsq(features * weights[:, None], ln_posterior * weights)[0]

    def _monomials(self, vectors: Floats) -> Floats:
        padded = np.vstack([np.ones(len(vectors)), self._whitening @ (vectors - self._centre).T])
        return (padded[self._pairs[0]] * padded[self._pairs[1]]).T

    def __call__(self, vectors: Floats) -> Floats:
        monomials = self._monomials(vectors)
        squares = np.sum((monomials @ self._changes) ** 2, axis=1)
        return monomials @ self._coefficients[:-1] + self._coefficients[-1] * squares

    def draw(
        self, walkers: Floats, bounds: tuple[Floats, Floats], power: float, generator: np.random.Generator
    ) -> Floats:
        """Move `walkers` by differential-evolution Metropolis steps to follow exp(power x surrogate).

        They run for three times as long as they take to forget where they began.
        """
        walkers, heights = walkers.copy(), self(walkers)
        count, size = walkers.shape
        began, last_step = self._standardised(walkers), _MAX_STEPS
        for step in range(1, _MAX_STEPS):
            differences = walkers[generator.permutation(count)] - walkers[generator.permutation(count)]
            trials = walkers + differences * np.exp(generator.uniform(-1.5, 0.7, (count, 1))) / np.sqrt(size)
            trial_heights = self(trials)
            inside = np.all((trials > bounds[0]) & (trials < bounds[1]), axis=1)
            moved = inside & (power * (trial_heights - heights) > -generator.exponential(size=count))
            walkers[moved], heights[moved] = trials[moved], trial_heights[moved]
            if step % 20 == 0 and np.mean(began * self._standardised(walkers), axis=0).max() < 0.3:
                last_step = min(last_step, 3 * step)
            if step >= last_step:
                break
        return walkers

    @staticmethod
    def _standardised(vectors: Floats) -> Floats:
        return (vectors - vectors.mean(axis=0)) / vectors.std(axis=0)
