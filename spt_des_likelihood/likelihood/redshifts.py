"""Rules that integrate the density of clusters over redshifts that are not known exactly."""

from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.dataset.manifest import Manifest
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
    centre, error = dataset.clusters.redshift, dataset.clusters.redshift_error
    reach = _REACH * np.where(error > 1e-5, error, 0.0)
    rows, points, weights = _fine_rules(dataset.survey.manifest, centre - reach, centre + reach)
    weights *= np.exp(ln_normal_pdf((points - centre[rows, None]) / error[rows, None])) / error[rows, None]
    return _gauss_rules(rows, points, weights, accuracy * (2 + error[rows] / 0.05))


def unconfirmed_rule(dataset: Dataset, accuracy: float) -> RedshiftRule:
    """From each candidate's limit to the top of the redshift range, if there is room."""
    limit = dataset.candidates.redshift_limit
    rows, points, weights = _fine_rules(dataset.survey.manifest, limit, np.full(len(limit), np.inf))
    return _gauss_rules(rows, points, weights, accuracy * (2 + 3 * weights.sum(axis=1)))


def _fine_rules(manifest: Manifest, low: Floats, high: Floats) -> tuple[Integers, Floats, Floats]:
    """The growth bins cut each row's span into pieces. For each piece: its row, points and weights."""
    edges = np.array([manifest.redshift_range[0], *manifest.growth_edges, manifest.redshift_range[1]])
    starts = np.maximum(low[:, None], edges[:-1])
    lengths = np.minimum(high[:, None], edges[1:]) - starts
    pieces = lengths > 1e-6
    half = lengths[pieces, None] / 2
    return np.nonzero(pieces)[0], starts[pieces, None] + half * (_FINE_RULE[0] + 1), half * _FINE_RULE[1]


def _gauss_rules(rows: Integers, points: Floats, weights: Floats, orders: Floats) -> RedshiftRule:
    """The Gauss rule of each discrete measure, shape (pieces, points), from its Jacobi matrix."""
    order = np.minimum(np.ceil(orders), MAX_CUSTOM_ORDER).astype(np.int64)
    redshift, ln_weight, size_of_node = np.empty(order.sum()), np.empty(order.sum()), np.repeat(order, order)
    for size in np.unique(order):
        at, masses = points[order == size], weights[order == size]
        powers = np.polynomial.legendre.legvander(_FINE_RULE[0], size - 1)
        basis = np.linalg.qr(np.sqrt(masses)[..., None] * powers).Q
        nodes, vectors = np.linalg.eigh(basis.mT @ (at[..., None] * basis))
        redshift[size_of_node == size] = nodes.ravel()
        total = masses.sum(axis=1, keepdims=True)
        ln_weight[size_of_node == size] = np.log(total * vectors[:, 0] ** 2).ravel()
    return RedshiftRule(*np.unique(np.repeat(rows, order), return_counts=True), redshift, ln_weight)
