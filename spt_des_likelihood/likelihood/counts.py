"""A fixed rule for each field's expected count (B Eq. 53) from the density at a few nodes.

The density is smooth in redshift, richness cut and depth, although the cut is jagged in redshift.
So it is interpolated in all three, and the interpolant's integral is worked out at set-up.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BarycentricInterpolator
from scipy.sparse import csr_array, hstack
from scipy.special import roots_legendre

from spt_des_likelihood.dataset.survey import Survey
from spt_des_likelihood.numerics.arrays import Floats, joined_rows
from spt_des_likelihood.observables.observable import Sightlines

#: The counts go roughly as this power of the depth; only the departure from it is interpolated.
_DEPTH_POWER = 2.0


class CountRule(NamedTuple):
    """Expected counts = `weights` @ dN / (dz dOmega) above the cuts, at these nodes."""

    sightlines: Sightlines
    xi_min: Floats
    richness_min: Floats  #: 0 for no cut
    weights: csr_array  #: (fields, nodes)


def count_rule(survey: Survey, accuracy: float) -> CountRule:
    """For N = area x Int dz dN / (dz dOmega) above each field's cuts. `accuracy` multiplies its orders."""
    fields = survey.fields
    families: dict[tuple[str, float, float, int], list[int]] = {}
    keys = zip(fields.survey, fields.redshift_slope_offset, fields.xi_min, fields.richness_cut, strict=True)
    for field, key in enumerate(keys):
        families.setdefault(key, []).append(field)

    sightlines, matrices, parts = [], [], []
    for (name, slope_offset, lower_cut, richness_cut), members in families.items():
        redshift, richness, redshift_weight = _redshift_rule(survey, richness_cut, accuracy)
        gamma, depth_weight = _depth_rule(fields.gamma[members], accuracy)
        redshift, richness = np.tile([redshift, richness], len(gamma))
        gamma = gamma.repeat(len(redshift_weight))
        weights = np.zeros((len(fields.name), len(redshift)))
        weights[members] = np.kron(fields.area_deg2[members, None] * depth_weight, redshift_weight)
        sightlines.append(Sightlines._make(np.broadcast_arrays(redshift, name, gamma, slope_offset)))
        matrices.append(csr_array(weights))
        parts.append(np.broadcast_arrays(lower_cut, richness))
    xi_min, richness_min = np.hstack(parts)
    return CountRule(joined_rows(sightlines), xi_min, richness_min, hstack(matrices))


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


def _redshift_rule(survey: Survey, cut: int, accuracy: float) -> Floats:
    """Rows of redshifts, richness cuts and weights that integrate along one cut, or none if `cut` is -1."""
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
            ln_cut = np.log(survey.richness_cuts.at(np.full(len(redshift), cut), redshift))
            cuts, across = _interpolation(ln_cut, math.ceil(accuracy * (2 + np.ptp(ln_cut) / 0.6)))
            cuts = np.exp(cuts)
        weights = np.einsum("f,fn,fc->nc", step, along, across)
        parts.append((np.repeat(np.expm1(nodes), len(cuts)), np.tile(cuts, len(nodes)), weights.ravel()))
    return np.hstack(parts)


def _fine_redshifts(start: float, stop: float, kinks: Floats) -> tuple[Floats, Floats]:
    """A composite Gauss rule from `start` to `stop` that has an edge at every kink."""
    edges = np.union1d(np.linspace(start, stop, 101), kinks[(kinks > start) & (kinks < stop)])
    nodes, weights = roots_legendre(3)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()
