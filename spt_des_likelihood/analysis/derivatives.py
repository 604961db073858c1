"""Finite differences of a posterior that stay inside its bounds."""

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.analysis.posterior import Point, Posterior
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats, Real

#: Steps for first derivatives, as a share of each prior's width.
_STEP = 2e-4
#: Steps for second derivatives, in standard deviations.
_CURVATURE_STEP = 0.1
_IMPOSSIBLE = "the likelihood is zero at or next to this point; start from another"


class Slopes(NamedTuple):
    likelihood: Floats  #: the gradient of ln L
    fisher: Floats  #: as the clusters' own gradients estimate it
    prior: Floats  #: the gradient of the log-prior
    prior_precision: Floats  #: its curvature, a diagonal matrix
    derived: Floats  #: shape (parameters, derived)


def possible(posterior: Posterior, vector: Floats) -> Point:
    point = posterior(vector)
    if not np.isfinite(point.ln_posterior):
        raise InputError(_IMPOSSIBLE)
    return point


def slopes(posterior: Posterior, vector: Floats) -> Slopes:
    """Central differences, in two calls for each parameter."""
    rows = []
    for step in np.diag(_STEP * (posterior.high - posterior.low)):
        centre, size = (
            np.clip(vector, posterior.low + 1.001 * step, posterior.high - 1.001 * step),
            step.sum(),
        )
        below, above = possible(posterior, centre - step), possible(posterior, centre + step)
        curvature = (2 * posterior.ln_prior(centre) - below.ln_prior - above.ln_prior) / size**2
        pairs: Iterable[tuple[Real, Real]] = zip(above, below, strict=True)
        rows.append([*((high - low) / (2 * size) for high, low in pairs), curvature])
    likelihood, prior, derived, scores, curvatures = map(np.array, zip(*rows, strict=True))
    return Slopes(likelihood, scores @ scores.T, prior, np.diag(np.maximum(curvatures, 0)), derived)


def observed_precision(posterior: Posterior, vector: Floats, covariance: Floats) -> Floats:
    """Minus the Hessian of the log-posterior, with any negative curvature set to 0.

    The steps follow the axes of `covariance`, so that degenerate directions are measured as
    well as tight ones. It takes n (n + 1) calls.
    """
    root = np.linalg.cholesky(covariance)
    steps = _CURVATURE_STEP * root.T
    margin = 1.001 * np.sort(np.abs(steps), axis=0)[-2:].sum(axis=0)
    centre = np.clip(vector, posterior.low + margin, posterior.high - margin)
    middle = possible(posterior, centre).ln_posterior

    def curvature(step: Floats) -> float:
        for share in 0.25 ** np.arange(6):  # shorter, beside an edge that is not a bound
            ends = sum(posterior(centre + sign * share * step).ln_posterior for sign in (-1, 1))
            if np.isfinite(ends):
                return (2 * middle - ends) / (share * _CURVATURE_STEP) ** 2
        raise InputError(_IMPOSSIBLE)

    whitened = np.diag([curvature(step) for step in steps])
    for a, b in combinations(range(len(steps)), 2):
        whitened[a, b] = whitened[b, a] = (
            curvature(steps[a] + steps[b]) - whitened[a, a] - whitened[b, b]
        ) / 2
    values, vectors = np.linalg.eigh(whitened)
    axes = np.linalg.solve(root.T, vectors)
    return axes * np.maximum(values, 0) @ axes.T
