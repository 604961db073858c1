"""The likelihood of each DES shear profile (B Eq. 57), as a curve in the lensing mass."""

import math
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import FIDUCIAL, Background, background
from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.lensing.curves import (
    CEILING,
    END_SLOPE,
    MAX_TERMS,
    POLYNOMIAL,
    CurveGrid,
    find_ceilings,
)
from spt_des_likelihood.lensing.nfw import Radius
from spt_des_likelihood.lensing.wide.wide_shear import (
    WideShearModel,
    mean_reduced_shear,
    miscentered_halo,
    surface_densities,
)
from spt_des_likelihood.numerics.arrays import Floats, Integers, LaneArray, Mask, Real
from spt_des_likelihood.numerics.normal import LN_SQRT_2PI
from spt_des_likelihood.numerics.simd.jit import formula, kernel
from spt_des_likelihood.numerics.simd.lanes import (
    as_lanes,
    empty_lanes,
    gather,
    in_batches,
    in_every_lane,
    scatter,
)
from spt_des_likelihood.numerics.threads import over_batches

#: The ceiling stays below this convergence, as the pole of the reduced shear at 1 would spoil the fit.
_MAX_CONVERGENCE = 0.7


class _BatchedAnnuli(NamedTuple):
    """The data in blocks of `WIDTH` similar lenses. An annulus that a lens lacks has no weight."""

    lenses: Integers  #: (blocks, WIDTH)
    first_annulus: Integers  #: (blocks + 1,)
    rows: Floats  #: (annuli, `_RESPONSE` + bins, WIDTH)
    core_radius: Floats
    ceiling: Floats
    ln_normalisation: Floats


_ANGLE, _LN_ANGLE, _SHEAR, _INVERSE_ERROR, _RESPONSE = range(5)


class WideCurves:
    """Call it with a `Background` for the curves: shape (rows, lenses), lenses in catalogue order."""

    def __init__(self, dataset: Dataset, *, accuracy: float = 1.0) -> None:
        profiles, lensing = dataset.des_profiles, dataset.survey.des_lensing
        if profiles is None or lensing is None or not len(profiles.cluster):
            raise InputError("the dataset has no DES shear profiles")
        self._model = model = WideShearModel(lensing, dataset.clusters, profiles)
        self.lenses = model.lenses
        lens, error = model.lens_of_annulus, profiles.g_t_error

        def predict(ln_mass: Floats) -> tuple[Floats, Mask]:
            predicted, convergence = model.predict(background(FIDUCIAL), ln_mass)
            return predicted, convergence > _MAX_CONVERGENCE

        ceiling, self.signal_to_noise = find_ceilings(predict, lens, profiles.g_t, error)

        rows = np.vstack([model.angle, np.log(model.angle), profiles.g_t, 1 / error, model.response])
        self._annuli = _BatchedAnnuli(
            *_in_blocks(model, rows),
            model.core_radius,
            ceiling,
            -np.bincount(lens, np.log(error) + LN_SQRT_2PI),
        )
        size = 14 + 2 * math.ceil(math.log2(max(self.signal_to_noise.max() / 20, 1)))
        self._grid = CurveGrid.of(min(math.ceil(size * accuracy), MAX_TERMS))

    def __call__(self, background: Background) -> Floats:
        curves = np.empty((1 + len(self._grid.to_curve), len(self.lenses)))
        geometry = self._model.geometry(background)
        over_batches(_write_curves, len(self._annuli.lenses), self._annuli, *geometry, *self._grid, curves)
        return curves


def _in_blocks(model: WideShearModel, rows: Floats) -> tuple[Integers, Integers, Floats]:
    lens = model.lens_of_annulus
    count = np.bincount(lens)
    inner_to_outer, first = np.lexsort((model.angle, lens)), np.cumsum(count) - count
    lenses = in_batches(np.argsort(count, kind="stable"))
    depth = count[lenses].max(axis=1)
    first_annulus = np.append(0, np.cumsum(depth))
    block = np.repeat(np.arange(len(lenses)), depth)
    rank, owner = (np.arange(len(block)) - first_annulus[block])[:, None], lenses[block]
    packed = rows[:, inner_to_outer[first[owner] + np.minimum(rank, count[owner] - 1)]]
    packed[_INVERSE_ERROR] *= rank < count[owner]
    return lenses, first_annulus, np.ascontiguousarray(packed.transpose(1, 0, 2))


@formula
def _chi_squared(
    ln_mass: Real,
    ln_expansion_rate: Real,
    distance: Radius,
    core: Radius,
    efficiency: LaneArray,
    annuli: LaneArray,
) -> Real:
    halo = miscentered_halo(ln_mass, ln_expansion_rate, core)
    total = 0.0
    for index in range(len(annuli)):
        annulus = annuli[index]
        radius = Radius(annulus[_ANGLE] * distance.value, annulus[_LN_ANGLE] + distance.ln)
        surface, excess = surface_densities(halo, radius)
        predicted = mean_reduced_shear(surface, excess, efficiency, annulus[_RESPONSE:])
        residual = (annulus[_SHEAR] - predicted) * annulus[_INVERSE_ERROR]
        total += residual * residual
    return total


@kernel
def _write_curves(
    first: int,
    last: int,
    data: _BatchedAnnuli,
    angular_distance: Floats,
    ln_expansion_rates: Floats,
    efficiencies: Floats,
    below_ceiling: Floats,
    to_curve: Floats,
    curves: Floats,
) -> None:
    all_annuli = as_lanes(data.rows.reshape(len(data.rows), -1))
    efficiency = empty_lanes(1, len(efficiencies))[0]
    chi_squared = empty_lanes(1, len(below_ceiling))[0]
    for block in range(first, last):
        lenses = data.lenses[block]
        annuli = all_annuli[data.first_annulus[block] : data.first_annulus[block + 1]]
        distance, core_radius = gather(angular_distance, lenses), gather(data.core_radius, lenses)
        distance, core = (Radius(distance, np.log(distance)), Radius(core_radius, np.log(core_radius)))
        ln_expansion_rate = gather(ln_expansion_rates, lenses)
        best_efficiency = 0.0
        for source_bin in range(len(efficiency)):
            response = in_every_lane(0.0)
            for index in range(len(annuli)):
                response += annuli[index, _RESPONSE + source_bin]
            efficiency[source_bin] = np.where(response > 0, gather(efficiencies[source_bin], lenses), 0.0)
            best_efficiency = np.maximum(efficiency[source_bin], best_efficiency)

        # Sigma grows at least as the cube root of the mass, so this step restores the limit.
        ceiling = gather(data.ceiling, lenses)
        innermost = Radius(annuli[0, _ANGLE] * distance.value, annuli[0, _LN_ANGLE] + distance.ln)
        surface = surface_densities(miscentered_halo(ceiling, ln_expansion_rate, core), innermost)[0]
        ceiling -= 3 * np.log(np.maximum(surface * best_efficiency / _MAX_CONVERGENCE, 1.0))

        for node in range(len(chi_squared)):
            ln_mass = ceiling - below_ceiling[node]
            chi_squared[node] = _chi_squared(ln_mass, ln_expansion_rate, distance, core, efficiency, annuli)
        scatter(curves[CEILING], lenses, ceiling)
        for row in range(END_SLOPE, len(curves)):
            total = 0.0
            for node in range(len(chi_squared)):
                # The constant is set apart, so that rounding in the fit does not scale with it.
                total -= 0.5 * to_curve[row - 1, node] * (chi_squared[node] - chi_squared[0])
            if row == END_SLOPE:
                total = np.minimum(total, 0.0)
            elif row == POLYNOMIAL:
                total += gather(data.ln_normalisation, lenses) - 0.5 * chi_squared[0]
            scatter(curves[row], lenses, total)
