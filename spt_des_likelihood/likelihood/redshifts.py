"""Rules that integrate the density of clusters over redshifts that are not known exactly."""

from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.numerics.gauss_rules import MAX_CUSTOM_ORDER
from spt_des_likelihood.numerics.normal import ln_normal_pdf

#: A normal error is followed for this many standard deviations.
_REACH = 7.0
_FINE_RULE = roots_legendre(48)


class RedshiftRule(NamedTuple):
    """Nodes for some rows of a table, each row's together."""

    rows: Integers
    order: Integers  #: the number of nodes for each of `rows`
    redshift: Floats
    ln_weight: Floats

    @property
    def row_of_node(self) -> Integers:
        return np.repeat(self.rows, self.order)

    def ln_integrals(self, ln_density: Floats) -> Floats:
        """For each of `rows`, from the logarithm of the integrand at the nodes."""
        return np.logaddexp.reduceat(ln_density + self.ln_weight, np.cumsum(self.order) - self.order)


def photometric_rule(dataset: Dataset, accuracy: float) -> RedshiftRule:
    """Against a normal about each inexact redshift, cut to the redshift range and not renormalised."""
    rows = np.flatnonzero(dataset.clusters.redshift_error > 1e-5)
    centre, error = dataset.clusters.redshift[rows, None], dataset.clusters.redshift_error[rows, None]
    low, high = dataset.survey.manifest.redshift_range
    points, weights = _fine_rule(
        np.maximum(centre - _REACH * error, low), np.minimum(centre + _REACH * error, high)
    )
    weights *= np.exp(ln_normal_pdf((points - centre) / error)) / error
    return _gauss_rules(rows, points, weights, accuracy * (2 + error[:, 0] / 0.05))


def unconfirmed_rule(dataset: Dataset, accuracy: float) -> RedshiftRule:
    """From each candidate's limit to the top of the redshift range, if there is room."""
    low, high = dataset.survey.manifest.redshift_range
    rows = np.flatnonzero(dataset.candidates.redshift_limit < high - 1e-6)
    start = np.maximum(dataset.candidates.redshift_limit[rows], low)
    return _gauss_rules(rows, *_fine_rule(start[:, None], high), accuracy * (2 + 3 * (high - start)))


def _fine_rule(low: Floats, high: Floats | float) -> tuple[Floats, Floats]:
    return low + (high - low) * (_FINE_RULE[0] + 1) / 2, (high - low) * _FINE_RULE[1] / 2


def _gauss_rules(rows: Integers, points: Floats, weights: Floats, orders: Floats) -> RedshiftRule:
    """The Gauss rule of each discrete measure, shape (rows, points), from its Jacobi matrix."""
    order = np.minimum(np.ceil(orders), MAX_CUSTOM_ORDER).astype(np.int64)
    redshift, ln_weight, size_of_node = np.empty(order.sum()), np.empty(order.sum()), np.repeat(order, order)
    for size in np.unique(order):
        at, masses = points[order == size], weights[order == size]
        powers = np.polynomial.legendre.legvander(_FINE_RULE[0], size - 1)
        basis = np.linalg.qr(np.sqrt(masses)[..., None] * powers).Q
        nodes, vectors = np.linalg.eigh(basis.mT @ (at[..., None] * basis))
        redshift[size_of_node == size] = nodes.ravel()
        ln_weight[size_of_node == size] = np.log(
            masses.sum(axis=1, keepdims=True) * vectors[:, 0] ** 2
        ).ravel()
    return RedshiftRule(rows, order, redshift, ln_weight)
