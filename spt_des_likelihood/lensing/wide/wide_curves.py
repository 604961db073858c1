"""The likelihood of each profile from a wide survey, as a curve in the lensing mass.

ln P(g_t | M_WL) = sum over annuli of ln Normal(g_t | the model's g_t, g_t_error), B Eq. 57.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import FIDUCIAL, Background, background
from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.lensing.curves import MAX_TERMS, Curve, CurveGrid, find_ceilings, fit_curve
from spt_des_likelihood.lensing.nfw import Radius
from spt_des_likelihood.lensing.wide.wide_shear import (
    Halo,
    LensGeometry,
    WideShearModel,
    mean_reduced_shear,
    miscentered_halo,
    surface_densities,
)
from spt_des_likelihood.numerics.arrays import Floats, Integers, LaneArray, Real
from spt_des_likelihood.numerics.normal import LN_SQRT_2PI
from spt_des_likelihood.numerics.simd.jit import formula, kernel
from spt_des_likelihood.numerics.simd.lanes import as_lanes, empty_lanes, gather, in_batches, scatter
from spt_des_likelihood.numerics.simd.records import Rows, named, record
from spt_des_likelihood.numerics.threads import over_batches

#: The ceiling stays below this convergence, as the pole of the reduced shear at 1 would spoil the fit.
MAX_CONVERGENCE = 0.7


class _BatchedAnnuli(NamedTuple):
    """The data in batches of `WIDTH` similar lenses. An annulus that a lens lacks has no weight."""

    lenses: Integers  #: (batches, WIDTH)
    first_annulus: Integers  #: (batches + 1,)
    rows: Floats  #: (annuli, rows of `_Annulus`, WIDTH)
    total_response: Floats  #: (source bins, lenses); 0 for a bin that the lens does not use
    core_radius: Floats
    ceiling: Floats
    ln_normalisation: Floats


@record
class _Annulus(NamedTuple):
    angle: Real  #: in radians
    ln_angle: Real
    shear: Real
    inverse_error: Real
    response: Rows  #: to each source bin

    def radius(self, distance: Radius) -> Radius:
        return Radius(self.angle * distance.value, self.ln_angle + distance.ln)


class WideCurves:
    """Call it with a `Background` for the curves: shape (rows, lenses), lenses in catalogue order."""

    def __init__(self, dataset: Dataset, *, accuracy: float = 1.0) -> None:
        profiles, lensing = dataset.des_profiles, dataset.survey.des_lensing
        if profiles is None or lensing is None or not len(profiles.cluster):
            raise InputError("the dataset has no DES shear profiles")
        self._model = model = WideShearModel(lensing, dataset.clusters, profiles)
        self.lenses = model.lenses
        lens, error = model.lens_of_annulus, profiles.g_t_error
        predict = partial(model.predict, background(FIDUCIAL))
        ceiling, self.signal_to_noise = find_ceilings(
            predict, MAX_CONVERGENCE, lens, profiles.g_t, error, dataset.clusters.name[model.lenses]
        )

        rows = np.vstack(_Annulus(model.angle, np.log(model.angle), profiles.g_t, 1 / error, model.response))
        total_response = np.array([np.bincount(lens, each) for each in model.response])
        ln_normalisation = -np.bincount(lens, np.log(error) + LN_SQRT_2PI)
        by_lens = total_response, model.core_radius, ceiling, ln_normalisation
        self._annuli = _BatchedAnnuli(*_in_batches(model, rows), *by_lens)
        size = 14 + 2 * math.ceil(math.log2(max(self.signal_to_noise.max() / 20, 1)))
        self._grid = CurveGrid.of(min(math.ceil(size * accuracy), MAX_TERMS))

    def __call__(self, background: Background) -> Floats:
        curves = self._grid.empty_table(len(self.lenses))
        geometry = self._model.geometry(background)
        over_batches(_write_curves, len(self._annuli.lenses), self._annuli, geometry, self._grid, curves)
        return curves


def _in_batches(model: WideShearModel, rows: Floats) -> tuple[Integers, Integers, Floats]:
    lens = model.lens_of_annulus
    count = np.bincount(lens)
    inner_to_outer, first = np.lexsort((model.angle, lens)), np.cumsum(count) - count
    lenses = in_batches(np.argsort(count, kind="stable"))
    depth = count[lenses].max(axis=1)
    first_annulus = np.append(0, np.cumsum(depth))
    batch = np.repeat(np.arange(len(lenses)), depth)
    rank, owner = (np.arange(len(batch)) - first_annulus[batch])[:, None], lenses[batch]
    packed = rows[:, inner_to_outer[first[owner] + np.minimum(rank, count[owner] - 1)]]
    named(_Annulus, packed).inverse_error[rank >= count[owner]] = 0
    return lenses, first_annulus, np.ascontiguousarray(packed.transpose(1, 0, 2))


@formula
def _chi_squared(halo: Halo, distance: Radius, efficiency: LaneArray, annuli: LaneArray) -> Real:
    total = 0.0
    for index in range(len(annuli)):
        annulus = named(_Annulus, annuli[index])
        surface, excess = surface_densities(halo, annulus.radius(distance))
        predicted = mean_reduced_shear(surface, excess, efficiency, annulus.response)
        residual = (annulus.shear - predicted) * annulus.inverse_error
        total += residual * residual
    return total


@kernel
def _write_curves(
    first: int, last: int, data: _BatchedAnnuli, geometry: LensGeometry, grid: CurveGrid, table: Floats
) -> None:
    all_annuli, curves = as_lanes(data.rows.reshape(len(data.rows), -1)), named(Curve, table)
    efficiency = empty_lanes(1, len(geometry.efficiency))[0]
    ln_likelihood = empty_lanes(1, len(grid.below_ceiling))[0]
    polynomial = empty_lanes(1, len(curves.polynomial))[0]
    for batch in range(first, last):
        lenses = data.lenses[batch]
        annuli = all_annuli[data.first_annulus[batch] : data.first_annulus[batch + 1]]
        distance, core_radius = gather(geometry.angular_distance, lenses), gather(data.core_radius, lenses)
        distance, core = Radius(distance, np.log(distance)), Radius(core_radius, np.log(core_radius))
        ln_expansion_rate = gather(geometry.ln_expansion_rate, lenses)
        best_efficiency = 0.0
        for source_bin in range(len(efficiency)):
            is_used = gather(data.total_response[source_bin], lenses) > 0
            efficiency[source_bin] = np.where(is_used, gather(geometry.efficiency[source_bin], lenses), 0.0)
            best_efficiency = np.maximum(efficiency[source_bin], best_efficiency)

        # Sigma grows at least as the cube root of the mass, so this step restores the limit.
        ceiling, innermost = gather(data.ceiling, lenses), named(_Annulus, annuli[0]).radius(distance)
        surface = surface_densities(miscentered_halo(ceiling, ln_expansion_rate, core), innermost)[0]
        ceiling -= 3 * np.log(np.maximum(surface * best_efficiency / MAX_CONVERGENCE, 1.0))

        for node in range(len(ln_likelihood)):
            halo = miscentered_halo(ceiling - grid.below_ceiling[node], ln_expansion_rate, core)
            ln_likelihood[node] = -0.5 * _chi_squared(halo, distance, efficiency, annuli)
        end_slope, end_curvature = fit_curve(grid, ln_likelihood, polynomial)
        scatter(curves.end_slope, lenses, end_slope)
        scatter(curves.end_curvature, lenses, end_curvature)
        polynomial[0] += gather(data.ln_normalisation, lenses)
        scatter(curves.ceiling, lenses, ceiling)
        for term in range(len(polynomial)):
            scatter(curves.polynomial[term], lenses, polynomial[term])
