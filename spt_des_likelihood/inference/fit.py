"""The peak of a posterior, and its Laplace approximation within the prior's bounds."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from spt_des_likelihood.inference.derivatives import (
    SecantCurvature,
    Slopes,
    observed_precision,
    possible,
    slopes,
)
from spt_des_likelihood.inference.posterior import Point, Posterior
from spt_des_likelihood.numerics.arrays import Floats, Mask

_MAX_CURVATURES = 12
#: A climb stays this share of each range from its ends: the corners of three correlations are impossible.
_MARGIN = 1e-4
#: The precision of a normal that is as wide as a flat prior, times that prior's width squared.
_FLAT_PRIOR_PRECISION = 12.0


class Fit(NamedTuple):
    peak: Floats  #: the parameters at which ln P is highest
    at_bound: Mask
    #: Of the normal approximation after it is cut to the bounds, where it differs from the peak.
    mean: Floats
    covariance: Floats
    derived: Floats  #: at the peak
    derived_errors: Floats
    converged: bool

    @property
    def errors(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))

    def draw(
        self, posterior: Posterior, count: int, generator: np.random.Generator
    ) -> tuple[Floats, list[Point]]:
        """Possible points from the approximation, such as walkers for emcee."""
        root, vectors, points = np.linalg.cholesky(self.covariance), [], list[Point]()
        while len(points) < count:
            vector = self.mean + root @ generator.standard_normal(len(root))
            if np.isfinite((point := posterior(vector)).ln_posterior):
                vectors.append(vector)
                points.append(point)
        return np.array(vectors), points


def fit(posterior: Posterior) -> Fit:
    """Climb by Fisher scoring, which is cheap, then finish with the observed curvature."""
    rough = fisher_fit(posterior, posterior.start)
    peak, converged = _finish(posterior, rough)
    # Away from bounds the mean is the peak. Near them, the curvature at the mean describes the bulk better.
    result = rough
    for _ in range(2):
        centre = _within_bulk(posterior, peak, result.mean, depth=2 + float(rough.at_bound.sum()))
        precision = observed_precision(posterior, centre, result.covariance)
        result = _laplace(posterior, peak, slopes(posterior, centre), precision, converged, centre)
    return result


def _finish(posterior: Posterior, rough: Fit) -> tuple[Floats, bool]:
    """Newton's method. Weak data leave long, curved ridges, so the curvature is renewed now and then."""
    peak = rough.peak
    for _ in range(_MAX_CURVATURES):
        precision = observed_precision(posterior, peak, rough.covariance)
        peak, _, converged = _climb(posterior, peak, precision, tolerance=1e-4, steps=15)
        if converged:
            break
    return peak, converged


def _within_bulk(posterior: Posterior, peak: Floats, mean: Floats, *, depth: float) -> Floats:
    """`mean`, drawn toward the peak until ln P is within `depth` of its height there.

    A normal approximation's mean can lie far off a curved ridge, where the curvature describes nothing.
    """
    lowest = posterior(peak).ln_posterior - depth
    while posterior(mean).ln_posterior < lowest:
        mean = peak + 0.7 * (mean - peak)
    return mean


def fisher_fit(posterior: Posterior, start: Floats, *, hasty: bool = False) -> Fit:
    """The peak to about a fifth of a standard deviation, with errors from the Fisher matrix.

    A `hasty` fit stops within about one, in a third of the calls.
    """
    tolerance, steps = (1.0, 40) if hasty else (0.02, 100)
    peak, last, converged = _climb(posterior, start, None, tolerance=tolerance, steps=steps, hasty=hasty)
    return _laplace(posterior, peak, last, last.precision, converged)


def forecast(posterior: Posterior, oversampling: float) -> Fit:
    """The errors expected at the starting point, from a mock of `oversampling` times the survey."""
    found = slopes(posterior, posterior.start)
    expected = found._replace(likelihood=0 * found.likelihood, fisher=found.fisher / oversampling)
    return _laplace(posterior, posterior.start, expected, expected.precision, converged=True)


def _climb(
    posterior: Posterior,
    start: Floats,
    curvature: Floats | None,
    *,
    tolerance: float,
    steps: int,
    hasty: bool = False,
) -> tuple[Floats, Slopes, bool]:
    """Damped Newton steps within the bounds, until one promises less than `tolerance` in ln P.

    Without `curvature`, each step uses the Fisher matrix. That knows nothing of other people's likelihoods,
    so their curvature is learnt on the way, and added to it.
    """
    vector, point, damping = start, possible(posterior, start), 1.0
    others = SecantCurvature(posterior)
    for _ in range(steps):
        found = slopes(posterior, vector, point if hasty else None)
        if curvature is None and found.others.any():
            found = found._replace(fisher=found.fisher + others.updated(vector, found.others))
        precision = found.precision if curvature is None else curvature
        gradient, precision, bounds = _in_prior_widths(posterior, vector, found, precision)
        bounds = np.minimum(bounds[0] + _MARGIN, 0), np.maximum(bounds[1] - _MARGIN, 0)
        step = _bounded_step(gradient, precision, bounds, 1.0)
        if gradient @ step - step @ precision @ step / 2 < tolerance:
            return vector, found, True
        while True:
            # Far from the peak, the clusters' gradients overrate the curvature many times over.
            tries = [(1, 1), (1 / 4, 1), (1 / 16, 1), (1, 16)] if hasty else [(1, 1)]
            moves = [
                _bounded_step(gradient, share * precision, bounds, more * damping) for share, more in tries
            ]
            trials = np.clip(vector + (posterior.high - posterior.low) * moves, posterior.low, posterior.high)
            reached = posterior.at_each(trials)
            best = int(np.argmax([each.ln_posterior for each in reached]))
            if (gain := reached[best].ln_posterior - point.ln_posterior) > 0:
                break
            if (damping := damping * 4 ** len(tries)) > 1e12:
                return vector, found, False
        vector, point, damping = trials[best], reached[best], max(damping * tries[best][1] / 8, 1.0)
        if hasty and gain < tolerance / 50:  # it is stuck against an edge
            break
    return vector, found, False


def _in_prior_widths(
    posterior: Posterior, centre: Floats, found: Slopes, precision: Floats
) -> tuple[Floats, Floats, tuple[Floats, Floats]]:
    """The gradient, precision and bounds about `centre`, with each parameter's range as its unit."""
    width = posterior.high - posterior.low
    bounds = (posterior.low - centre) / width, (posterior.high - centre) / width
    return (found.likelihood + found.prior) * width, precision * np.outer(width, width), bounds


def _bounded_step(
    gradient: Floats, precision: Floats, bounds: tuple[Floats, Floats], damping: float
) -> Floats:
    root = np.linalg.cholesky(precision + damping * np.identity(len(gradient)))
    return lsq_linear(root.T, np.linalg.solve(root, gradient), bounds, method="bvls").x


def _laplace(
    posterior: Posterior,
    peak: Floats,
    found: Slopes,
    precision: Floats,
    converged: bool,
    centre: Floats | None = None,
) -> Fit:
    """`found` and `precision` are taken at `centre`, which is the peak unless given."""
    centre = peak if centre is None else centre
    width = posterior.high - posterior.low
    gradient, precision, bounds = _in_prior_widths(posterior, centre, found, precision)
    shift, covariance = truncated_moments(gradient, precision, *bounds)
    covariance *= np.outer(width, width)
    derived_errors = np.sqrt(np.einsum("pd,pq,qd->d", found.derived, covariance, found.derived))
    at_bound = np.minimum(peak - posterior.low, posterior.high - peak) < 2 * _MARGIN * width
    nearer_bound = np.where(peak - posterior.low < width / 2, posterior.low, posterior.high)
    on_bounds = np.where(at_bound, nearer_bound, peak)
    if posterior(on_bounds).ln_posterior > posterior(peak).ln_posterior:
        peak = on_bounds
    return Fit(
        peak, at_bound, centre + shift * width, covariance, posterior(peak).derived, derived_errors, converged
    )


def truncated_moments(
    gradient: Floats, precision: Floats, low: Floats, high: Floats
) -> tuple[Floats, Floats]:
    """The mean and covariance of exp(gradient x - x precision x / 2) in a box of unit sides.

    Expectation propagation replaces each pair of bounds by a normal factor. `precision` may be singular.
    """
    factor_precision = np.full(len(low), _FLAT_PRIOR_PRECISION)
    factor_shift = factor_precision * (low + high) / 2
    for _ in range(30):
        covariance = np.linalg.inv(precision + np.diag(factor_precision))
        mean, variance = covariance @ (gradient + factor_shift), np.diag(covariance)
        rest_precision = np.maximum(1 / variance - factor_precision, 0.01)
        rest_shift = mean / variance - factor_shift
        centre, scale = rest_shift / rest_precision, rest_precision**-0.5
        # Dense sums, because closed forms lose all their digits far out in a tail.
        nearest = np.clip(centre, low, high)
        reach = np.minimum(8 * scale, 30 * scale**2 / np.maximum(np.abs(centre - nearest), 1e-30))
        edges = np.linspace(np.maximum(low, nearest - reach), np.minimum(high, nearest + reach), 801)
        grid = (edges[1:] + edges[:-1]) / 2
        weights = np.exp(((nearest - centre) ** 2 - (grid - centre) ** 2) / (2 * scale**2))
        cut_mean = np.average(grid, weights=weights, axis=0)
        cut_variance = np.average((grid - cut_mean) ** 2, weights=weights, axis=0)
        factor_precision += 0.5 * (np.maximum(1 / cut_variance - rest_precision, 0) - factor_precision)
        factor_shift += 0.5 * (cut_mean / cut_variance - rest_shift - factor_shift)
    return mean, covariance
