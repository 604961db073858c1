"""A fixed rule for each field's expected count (B Eq. 53) from the density at a few nodes.

The density is smooth in redshift, richness cut and depth, although the cut is jagged in redshift.
So it is interpolated in all three, and the interpolant's integral is worked out at set-up.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BarycentricInterpolator
from scipy.sparse import csr_array
from scipy.special import roots_legendre

from spt_des_likelihood.dataset.survey import Survey
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.observables.observable import Sightlines

#: The counts go roughly as this power of the depth; only the departure from it is interpolated.
_DEPTH_POWER = 2.0


class CountRule(NamedTuple):
    """Expected counts = `weights` @ dN / (dz dOmega) above the cuts, at these nodes."""

    sightlines: Sightlines
    xi_min: Floats
    richness_min: Floats  #: 0 for no cut
    weights: csr_array  #: (fields, nodes)
    #: For each node at the upper cut in xi: its place, and that of the same node at the lower cut.
    upper: Integers
    lower: Integers


def count_rule(survey: Survey, accuracy: float) -> CountRule:
    """For N = area x Int dz dN / (dz dOmega) above each field's cuts. `accuracy` multiplies its orders."""
    fields = survey.fields
    families: dict[tuple[str, float, float, int], list[int]] = {}
    keys = zip(fields.survey, fields.redshift_slope_offset, fields.xi_min, fields.richness_cut, strict=True)
    for field, key in enumerate(keys):
        families.setdefault(key, []).append(field)

    sightlines, xi_min, richness_min, rows, columns, weights = [], [], [], [], [], []
    count, at_upper, at_lower = 0, list[int](), list[int]()
    # An upper cut in xi takes away the clusters above it.
    upper = [(survey.manifest.xi_max, -1)] if survey.manifest.xi_max else []
    terms = [(key, members, each) for key, members in families.items() for each in [(key[2], 1), *upper]]
    for (name, slope_offset, _, cut), members, (xi, sign) in terms:
        redshift, richness, redshift_weight = _redshift_rule(survey, cut, accuracy)
        gamma, depth_weight = _depth_rule(fields.gamma[members], accuracy)
        size = len(gamma) * len(redshift)
        sightlines.append(
            Sightlines(
                np.tile(redshift, len(gamma)),
                np.full(size, name),
                np.repeat(gamma, len(redshift)),
                np.full(size, slope_offset),
            )
        )
        xi_min.append(np.full(size, xi))
        richness_min.append(np.tile(richness, len(gamma)))
        rows.append(np.repeat(members, size))
        columns.append(np.tile(count + np.arange(size), len(members)))
        weights.append(
            np.kron(sign * fields.area_deg2[members, None] * depth_weight, redshift_weight).ravel()
        )
        if sign < 0:
            at_upper += range(count, count + size)
            at_lower += range(count - size, count)
        count += size
    matrix = csr_array((np.concatenate(weights), (np.concatenate(rows), np.concatenate(columns))))
    places = np.array([at_upper, at_lower], dtype=np.int64)
    return CountRule(
        Sightlines.joined(sightlines), np.concatenate(xi_min), np.concatenate(richness_min), matrix, *places
    )


def _interpolation(values: Floats, order: int) -> tuple[Floats, Floats]:
    """Gauss nodes across `values`, and the matrix that interpolates from the nodes to them."""
    distinct = np.unique(values.round(12))
    if len(distinct) <= order:
        return distinct, (values.round(12)[:, None] == distinct).astype(float)
    nodes = values.min() + np.ptp(values) * (roots_legendre(order)[0] + 1) / 2
    weights = 1 / (np.subtract.outer(nodes, nodes) + np.identity(order)).prod(axis=1)
    return nodes, BarycentricInterpolator(nodes, np.identity(order), wi=weights)(values)


def _depth_rule(gamma: Floats, accuracy: float) -> tuple[Floats, Floats]:
    """Depths at which to evaluate, and the matrix from counts there to counts at each `gamma`."""
    ln_gamma = np.log(gamma)
    nodes, matrix = _interpolation(ln_gamma, math.ceil(accuracy * (2 + np.ptp(ln_gamma) / 0.25)))
    return np.exp(nodes), matrix * np.exp(_DEPTH_POWER * np.subtract.outer(ln_gamma, nodes))


def _redshift_rule(survey: Survey, cut: int, accuracy: float) -> tuple[Floats, Floats, Floats]:
    """Redshifts, richness cuts and weights that integrate along one cut, or none if `cut` is -1."""
    low, high = survey.manifest.redshift_range
    wise = survey.manifest.wise_redshift
    steps = [*survey.manifest.growth_edges, wise if wise and cut >= 0 else low]
    edges = sorted({low, high, *(each for each in steps if low < each < high)})
    parts = []
    for start, stop in pairwise(edges):
        redshift, step = _fine_redshifts(start, stop, survey.richness_cuts.redshift)
        ln_stretch = np.log1p(redshift)
        nodes, along = _interpolation(ln_stretch, math.ceil(accuracy * (2.5 + 9 * np.ptp(ln_stretch))))
        cuts, across = np.zeros(1), np.ones((len(redshift), 1))
        if cut >= 0:
            chosen: Integers = np.full(len(redshift), cut)
            ln_cut = np.log(survey.richness_cuts.at(chosen, redshift))
            cuts, across = _interpolation(ln_cut, math.ceil(accuracy * (2 + np.ptp(ln_cut) / 0.6)))
            cuts = np.exp(cuts)
        weights = np.einsum("f,fn,fc->nc", step, along, across)
        parts.append((np.repeat(np.expm1(nodes), len(cuts)), np.tile(cuts, len(nodes)), weights.ravel()))
    redshifts, richnesses, all_weights = map(np.concatenate, zip(*parts, strict=True))
    return redshifts, richnesses, all_weights


def _fine_redshifts(start: float, stop: float, kinks: Floats) -> tuple[Floats, Floats]:
    """A composite Gauss rule from `start` to `stop` that has an edge at every kink."""
    edges = np.union1d(np.linspace(start, stop, 101), kinks[(kinks > start) & (kinks < stop)])
    nodes, weights = roots_legendre(3)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()
