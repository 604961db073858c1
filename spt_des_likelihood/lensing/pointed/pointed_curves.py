"""The likelihood of each pointed shear profile as a curve in the lensing mass, structure noise included.

Here the lanes hold the masses at which one lens's curve is sampled.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import FIDUCIAL, Background, background
from spt_des_likelihood.cosmology.grids import PIVOT_MASS
from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.lensing.curves import Curve, CurveGrid, find_ceilings, fit_curve
from spt_des_likelihood.lensing.nfw import Radius, nfw_scales, shapes
from spt_des_likelihood.lensing.pointed.pointed_shear import (
    PointedGeometry,
    PointedShearModel,
    SourcePlane,
    reduced_shear,
)
from spt_des_likelihood.numerics.arrays import Floats, Integers, Real
from spt_des_likelihood.numerics.gauss_rules import Rule, legendre_rules
from spt_des_likelihood.numerics.normal import LN_SQRT_2PI, ln_normal_cdf, ln_normal_pdf
from spt_des_likelihood.numerics.simd.jit import formula, kernel
from spt_des_likelihood.numerics.simd.lanes import WIDTH, as_lanes, in_every_lane
from spt_des_likelihood.numerics.simd.records import named

#: The ceiling stays below this mean convergence, as the magnification has a pole at 1.
MAX_MEAN_CONVERGENCE = 0.9
#: The structure noise is integrated over this many standard deviations each way, on so many nodes.
_REACH, _NOISE_NODES = 5.5, 22
#: In units of PIVOT_MASS; it stands for no noise.
_LEAST_NOISE = 1e-4


class _PointedTables(NamedTuple):
    """All that the data fix. Points are sorted by lens."""

    first_point: Integers  #: (lenses + 1,)
    pair: Integers  #: each point's pair of lens and source sample
    angle: Floats
    ln_angle: Floats
    shear: Floats
    inverse_error: Floats
    knots: Floats
    steps: Floats
    ceiling: Floats
    ln_normalisation: Floats
    rounds: Integers  #: of the search for the peak in `_with_structure_noise`; a sharper curve takes more
    mass: Floats  #: M_WL / PIVOT_MASS, shape (lenses, nodes)
    ln_m200c: Floats  #: the same shape
    concentration: Floats


class PointedCurves:
    """One programme's curves: shape (rows, lenses), in the order of its table of lenses."""

    def __init__(self, dataset: Dataset, programme: str, *, accuracy: float = 1.0) -> None:
        survey, data = dataset.survey, dataset.pointed[programme]
        self._model = model = PointedShearModel(
            survey.programmes[programme], data, dataset.clusters.redshift, survey.manifest.overdensity.value
        )
        lens, shear, error = model.lens_of_point, data.profiles.g_t, data.profiles.g_t_error
        predict = partial(model.predict, background(FIDUCIAL))
        ceiling, self.signal_to_noise = find_ceilings(
            predict, MAX_MEAN_CONVERGENCE, lens, shear, error, dataset.clusters.name[data.lenses.cluster]
        )
        # The structure noise acts on the curve's bend at low mass, so sampling that noise takes more nodes.
        is_demanding = self.signal_to_noise.max() > 12 or data.lenses.structure_noise_error.any()
        grid = CurveGrid.of(WIDTH * math.ceil(accuracy * (2 if is_demanding else 1)))
        ln_mass = ceiling - grid.below_ceiling[:, None]
        order = np.argsort(lens, kind="stable")
        points = model.pair_of_point, model.angle, np.log(model.angle), shear, 1 / error
        first_point, by_point = np.append(0, np.cumsum(np.bincount(lens))), [each[order] for each in points]
        ln_normalisation = -np.bincount(lens, np.log(error) + LN_SQRT_2PI)
        rounds = 2 + 2 * np.ceil(np.log2(np.maximum(self.signal_to_noise / 8, 1))).astype(np.int64)
        by_node = [table.T.copy() for table in (np.exp(ln_mass), *model.halos(ln_mass))]
        self._data = _PointedTables._make(
            [first_point, *by_point, model.knots, model.steps, ceiling, ln_normalisation, rounds, *by_node]
        )
        nodes = math.ceil(accuracy * _NOISE_NODES)
        self._grid, self._rule = grid, legendre_rules(nodes).of_order(nodes)

    def __call__(self, background: Background, structure_noise: Floats) -> Floats:
        """`structure_noise` is the normal error in each lens's M_WL, in Msun/h."""
        table, geometry = self._grid.empty_table(len(structure_noise)), self._model.geometry(background)
        _write_curves(self._data, geometry, structure_noise, self._grid, self._rule, table)
        return table


@formula
def _chi_squared(
    data: _PointedTables, geometry: PointedGeometry, lens: int, ln_m200c: Real, concentration: Real
) -> Real:
    inverse_scale, amplitude = nfw_scales(ln_m200c, geometry.ln_expansion_rate[lens], concentration)
    distance, every = geometry.angular_distance[lens], geometry.sources
    ln_distance, total = math.log(distance), 0.0
    for point in range(data.first_point[lens], data.first_point[lens + 1]):
        pair = data.pair[point]
        radius = Radius(data.angle[point] * distance, data.ln_angle[point] + ln_distance)
        surface, excess = shapes(radius, inverse_scale)
        sources = SourcePlane(every.efficiency[pair], every.spread[pair], every.to_table[pair])
        knots, steps = data.knots[pair], data.steps[pair]
        predicted = reduced_shear(amplitude * surface, amplitude * excess, sources, knots, steps)
        residual = (data.shear[point] - predicted) * data.inverse_error[point]
        total += residual * residual
    return total


@formula
def _with_structure_noise(mass: Real, noise: float, curve: Curve, rounds: int, rule: Rule) -> Real:
    """ln of the mean likelihood over positive masses that are normal about `mass`, with width `noise`."""
    # The nodes follow a normal approximation to the integrand, from a parabola through the curve.
    centre, width = mass, in_every_lane(noise)
    for _ in range(rounds):
        probe = np.maximum(centre, 1.5 * width)
        below = curve.ln_likelihood(np.log(probe - width))
        middle = curve.ln_likelihood(np.log(probe))
        above = curve.ln_likelihood(np.log(probe + width))
        precision = np.maximum(2 * middle - below - above, 0.0) / (width * width)
        variance = 1 / (1 / noise**2 + precision)
        centre = variance * (mass / noise**2 + 0.5 * (above - below) / width + precision * probe)
        width = np.sqrt(variance)

    # The variable is the root of the mass, which smooths the curve's cusp at no mass.
    low = np.sqrt(np.maximum(centre - _REACH * width, 0.0))
    high = np.sqrt(np.maximum(centre, 0.0) + _REACH * width)
    per_noise, total = 1 / noise, 0.0
    peak = middle + ln_normal_pdf((probe - mass) * per_noise)
    for index in range(len(rule.nodes)):
        root = 0.5 * (high + low) + 0.5 * (high - low) * rule.nodes[index]
        ln_integrand = curve.ln_likelihood(2 * np.log(root)) + ln_normal_pdf((root * root - mass) * per_noise)
        total += root * np.exp(ln_integrand + rule.ln_weights[index] - peak)
    return peak + np.log(total * 2 * (high - low) / noise) - ln_normal_cdf(mass / noise)


@kernel
def _write_curves(
    data: _PointedTables, geometry: PointedGeometry, noise: Floats, grid: CurveGrid, rule: Rule, table: Floats
) -> None:
    curves, at_nodes = named(Curve, table), np.empty(len(grid.below_ceiling))
    ln_likelihood, polynomial = as_lanes(at_nodes), np.empty(len(curves.polynomial))
    for lens in range(len(noise)):
        ln_m200c, concentration = as_lanes(data.ln_m200c[lens]), as_lanes(data.concentration[lens])
        for nodes in range(len(ln_likelihood)):
            chi_squared = _chi_squared(data, geometry, lens, ln_m200c[nodes], concentration[nodes])
            ln_likelihood[nodes] = data.ln_normalisation[lens] - 0.5 * chi_squared
        end_slope, end_curvature = fit_curve(grid, at_nodes, polynomial)
        curve = Curve(data.ceiling[lens], end_slope, end_curvature, polynomial)
        mass, width = as_lanes(data.mass[lens]), max(noise[lens] / PIVOT_MASS, _LEAST_NOISE)
        for nodes in range(len(ln_likelihood)):
            ln_likelihood[nodes] = _with_structure_noise(mass[nodes], width, curve, data.rounds[lens], rule)
        curves.ceiling[lens] = curve.ceiling
        curves.end_slope[lens], curves.end_curvature[lens] = fit_curve(grid, at_nodes, polynomial)
        for term in range(len(polynomial)):
            curves.polynomial[term, lens] = polynomial[term]
