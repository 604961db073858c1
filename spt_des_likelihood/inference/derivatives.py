"""Finite differences of a posterior that stay inside its bounds."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.errors import InputError
from spt_des_likelihood.inference.posterior import Point, Posterior
from spt_des_likelihood.numerics.arrays import Floats, Mask

#: Steps for first derivatives, as a share of each prior's width.
_STEP = 2e-4
#: A one-sided step is longer, for the sake of a likelihood with some numerical noise.
_ONE_SIDED_STEP = 5e-4
#: Steps for second derivatives, in standard deviations.
_CURVATURE_STEP = 0.1
_IMPOSSIBLE = "the likelihood is zero at or next to this point; start from another"


class Slopes(NamedTuple):
    likelihood: Floats  #: the gradient of ln L
    fisher: Floats  #: the sum of g g^T over the gradients g of the clusters' terms
    prior: Floats  #: the gradient of the log-prior
    prior_precision: Floats  #: its curvature, a diagonal matrix
    derived: Floats  #: shape (parameters, derived)
    others: Floats  #: the gradient of the part of ln L that `fisher` leaves out

    @property
    def precision(self) -> Floats:
        return self.fisher + self.prior_precision


def possible(posterior: Posterior, vector: Floats) -> Point:
    """The posterior at `vector`. Raises `InputError` if it is zero there."""
    return _if_possible(posterior(vector))


def _if_possible(point: Point) -> Point:
    if not np.isfinite(point.ln_posterior):
        raise InputError(_IMPOSSIBLE)
    return point


def slopes(posterior: Posterior, vector: Floats, known: Point | None = None) -> Slopes:
    """Central differences, in two calls for each parameter; or in one, from the point `known` at `vector`."""
    low, high = posterior.low, posterior.high
    sizes = (_STEP if known is None else _ONE_SIDED_STEP) * (high - low)
    steps = np.diag(sizes)
    centres = np.clip(vector, low + 1.001 * steps, high - 1.001 * steps)
    if known is None:
        pairs = zip(posterior.at_each(centres + steps), posterior.at_each(centres - steps), strict=True)
        spans = 2 * sizes
    else:
        spans = np.where(vector + sizes < high, sizes, -sizes)
        ahead = posterior.at_each(vector + np.diag(spans))
        for blocked in np.flatnonzero([each.ln_posterior == -np.inf for each in ahead]):
            spans[blocked] *= -1
            ahead[blocked] = posterior(vector + np.diag(spans)[blocked])
        pairs = zip(ahead, [known] * len(ahead), strict=True)
    rows = [
        [np.subtract(*ends) / span for ends in zip(*map(_if_possible, pair), strict=True)]
        for pair, span in zip(pairs, spans, strict=True)
    ]
    likelihood, prior, derived, scores, others = map(np.array, zip(*rows, strict=True))
    priors = [list(map(posterior.ln_prior, centres + side * steps)) for side in (-1, 0, 1)]
    curvatures = np.maximum(-np.diff(priors, 2, axis=0)[0] / sizes**2, 0)
    return Slopes(likelihood, scores @ scores.T, prior, np.diag(curvatures), derived, others)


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
        together = curvature(steps[a] + steps[b])
        whitened[a, b] = whitened[b, a] = (together - whitened[a, a] - whitened[b, b]) / 2
    values, vectors = np.linalg.eigh(whitened)
    axes = np.linalg.solve(root.T, vectors)
    return axes * np.maximum(values, 0) @ axes.T


class SecantCurvature:
    """Minus the Hessian of `Point.ln_others`, from its gradients along a climb (the BFGS update)."""

    def __init__(self, posterior: Posterior) -> None:
        self._posterior = posterior
        self._last: tuple[Floats, Floats] | None = None

    def updated(self, vector: Floats, gradient: Floats) -> Floats:
        """B + y y^T / (y . s) - B s s^T B / (s . B s), where the gradient fell by y in the step s."""
        if self._last is None:
            self._matrix = np.diag([self._along_axis(vector, axis) for axis in np.diag(gradient != 0)])
        elif (fall := self._last[1] - gradient) @ (step := vector - self._last[0]) > 0:
            expected = self._matrix @ step
            self._matrix = self._matrix + np.outer(fall, fall) / (fall @ step)
            self._matrix -= np.outer(expected, expected) / max(float(expected @ step), 1e-300)
        self._last = vector, gradient
        return self._matrix

    def _along_axis(self, vector: Floats, axis: Mask) -> float:
        """The size of the second derivative, or 0 if no axis is marked."""
        if not axis.any():
            return 0.0
        low, high = self._posterior.low, self._posterior.high
        step = 10 * _ONE_SIDED_STEP * (high - low) * axis
        centre = np.clip(vector, low + 1.001 * step, high - 1.001 * step)
        points = [self._posterior(centre + side * step) for side in (-1, 0, 1)]
        if not np.isfinite([each.ln_posterior for each in points]).all():
            return float(np.sum((high - low)[axis] ** -2.0))
        return abs(np.diff([each.ln_others for each in points], 2).item()) / step.sum() ** 2
