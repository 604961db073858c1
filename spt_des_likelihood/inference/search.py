"""Find the separate peaks of a posterior, for the sampler to start from."""

import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.errors import InputError
from spt_des_likelihood.inference.fit import fisher_fit
from spt_des_likelihood.inference.mixture import Mixture
from spt_des_likelihood.inference.posterior import Point, Posterior
from spt_des_likelihood.inference.trials import Workers, are_inside
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.numerics.effort import exploring
from spt_des_likelihood.numerics.threads import one_blas_thread

#: A climb's cost grows with the number of parameters, so there are this many climbs over that number.
_EFFORT, _FEWEST_CLIMBS, _MOST_CLIMBS = 120, 4, 24
#: A peak is left out if ln of its mass, in the normal approximation, is this far below the largest.
_NEGLIGIBLE = 12.0
#: A point is far from the data if ln P there is this much below the best so far.
_FAR_BELOW = 200.0
#: Two peaks are separate if, at one of these places between them, ln P lies this far below both.
_BETWEEN, _VALLEY = np.array([0.1, 0.3, 0.5, 0.7]), 3.0
#: The first points lie well within each normal approximation, as the posterior curves away from it.
_SHRINK = 0.5


class _Peak(NamedTuple):
    vector: Floats
    height: float
    mean: Floats  #: of the normal approximation, once it is cut to the bounds
    root: Floats  #: the Cholesky factor of its covariance

    @property
    def ln_mass(self) -> float:
        return self.height + float(np.log(np.diag(self.root)).sum())


class _SharedPosterior(Posterior):
    """It shares the points of each gradient among the workers, which `evaluate` it there."""

    def __init__(self, posterior: Posterior, workers: Workers, evaluate: Callable[..., Point]) -> None:
        self._posterior, self._workers, self._evaluate = posterior, workers, evaluate
        self.low, self.high, self.start = posterior.low, posterior.high, posterior.start

    def __call__(self, vector: Floats) -> Point:
        return self._evaluate(self._posterior, vector)

    def ln_prior(self, vector: Floats) -> float:
        return self._posterior.ln_prior(vector)

    def at_each(self, vectors: Floats) -> list[Point]:
        return self._workers.map(self._evaluate, list(vectors))


def _explore(posterior: Posterior, vector: Floats) -> Point:
    with exploring():
        return posterior(vector)


def points_per_round(parameters: int) -> int:
    """How many new points it takes to fit a stand-in, or to improve one."""
    return 64 + 10 * parameters


def spread_starts(posterior: Posterior, generator: np.random.Generator) -> Floats:
    """The starting values, and a Latin hypercube, which covers each parameter's range evenly."""
    size = len(posterior.low)
    others = min(max(_EFFORT // size, _FEWEST_CLIMBS), _MOST_CLIMBS) - 1
    slices = generator.permuted(np.tile(np.arange(others), (size, 1)), axis=1).T
    places = 0.05 + 0.9 * (slices + generator.random(slices.shape)) / others
    return np.vstack([posterior.start, posterior.low + places * (posterior.high - posterior.low)])


def covering_starts(samples: Floats, weights: Floats, count: int) -> Floats:
    """The heaviest of some weighted samples, and then each time the furthest from those chosen.

    So even a light peak gets one, where draws by weight would miss it.
    """
    order = np.argsort(-weights)
    order = order[: max(np.searchsorted(np.cumsum(weights[order]), 0.999 * weights.sum()), count)]
    whitened = samples[order] @ Mixture.about(samples[order]).whiteners[0].T
    chosen, distances = [0], np.full(len(order), np.inf)
    for _ in range(count - 1):
        distances = np.minimum(distances, np.sum((whitened - whitened[chosen[-1]]) ** 2, axis=1))
        chosen.append(int(distances.argmax()))
    return samples[order[np.unique(chosen)]]


def points_about_peaks(
    posterior: Posterior, starts: Floats, workers: Workers, generator: np.random.Generator
) -> list[Floats]:
    """A group of points for each separate peak that is reached from `starts`, the heaviest first."""
    shared, peaks = _SharedPosterior(posterior, workers, operator.call), list[_Peak]()
    climbs = _climbs(shared, _SharedPosterior(posterior, workers, _explore), starts)
    reached = sorted(climbs, key=lambda each: -each.ln_mass)
    if not reached:
        raise InputError("the posterior is zero at or next to every starting point; start from others")
    for peak in reached:
        is_heavy = peak.ln_mass > reached[0].ln_mass - _NEGLIGIBLE
        if is_heavy and all(_are_separate(shared, peak, other) for other in peaks):
            peaks.append(peak)
    return [_about(peak, posterior, generator) for peak in peaks]


def _climbs(exact: Posterior, rough: Posterior, starts: Floats) -> Iterator[_Peak]:
    """From far below, a climb saves time on the `rough` posterior. That can have false peaks."""
    best = exact(exact.start).ln_posterior
    for start in starts:
        is_far = exact(start).ln_posterior < best - _FAR_BELOW
        peak = _climb(rough if is_far else exact, start)
        if peak and is_far and abs((height := exact(peak.vector).ln_posterior) - peak.height) > 1:
            peak = _climb(exact, peak.vector) if height > best - _FAR_BELOW else None
        if peak:
            best = max(best, peak.height)
            yield peak


def _climb(posterior: Posterior, start: Floats) -> _Peak | None:
    """An impossible start is drawn toward the starting values."""
    for share in (1, 0.7, 0.4, 0.1):
        if np.isfinite(posterior(vector := posterior.start + share * (start - posterior.start)).ln_posterior):
            break
    try:
        found = fisher_fit(posterior, vector, hasty=True)
        root = np.linalg.cholesky(found.covariance)
    except (InputError, np.linalg.LinAlgError):  # the second, from a cliff too steep for floating point
        return None
    return _Peak(found.peak, posterior(found.peak).ln_posterior, found.mean, root)


def _are_separate(posterior: Posterior, one: _Peak, other: _Peak) -> bool:
    between = posterior.at_each(one.vector + np.outer(_BETWEEN, other.vector - one.vector))
    return min(each.ln_posterior for each in between) < min(one.height, other.height) - _VALLEY


def _about(peak: _Peak, posterior: Posterior, generator: np.random.Generator) -> Floats:
    count, size = points_per_round(len(peak.mean)), len(peak.mean)
    with one_blas_thread():
        draws = peak.mean + generator.standard_normal((20 * count, size)) @ peak.root.T
    points = peak.vector + _SHRINK * (draws - peak.vector)
    return points[np.argsort(~are_inside(points, posterior.low, posterior.high), kind="stable")[:count]]
