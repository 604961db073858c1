"""The model of the rescaled matter profile (S Sec. 4.2), and the shear that it gives at many masses."""

import math
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import CRITICAL_DENSITY_TODAY
from spt_des_likelihood.dataset.profile_table import ScaledProfile, read_profile_table
from spt_des_likelihood.lensing.nfw import Densities, Radius, exact_shapes, ln_halo_radius, nfw_scales
from spt_des_likelihood.lensing.wide.wide_shear import (
    CONCENTRATION,
    LensGeometry,
    WideShearModel,
    mean_reduced_shear,
    miscentered_halo,
    surface_densities,
)
from spt_des_likelihood.numerics.arrays import Floats, Integers, Real
from spt_des_likelihood.numerics.simd.jit import formula, kernel
from spt_des_likelihood.numerics.simd.lanes import as_lanes, empty_lanes, gather, in_batches

#: A table is resampled on this grid in ln(R / R200c), finely enough to interpolate linearly.
_LN_RADII = np.linspace(-5.0, 5.0, 2000)
#: The convergence is held below this, so that no mass in a corner of the prior meets the pole at 1.
_MAX_CONVERGENCE = 0.8


@formula
def halo_units(ln_mass: Real, ln_expansion_rate: Real) -> tuple[Real, Real]:
    """ln R200c in Mpc/h, and R200c rho_crit(z) in h Msun / Mpc^2, which rescales a profile (S Eq. 11)."""
    ln_radius = ln_halo_radius(ln_mass, ln_expansion_rate, 200.0)
    return ln_radius, CRITICAL_DENSITY_TODAY * np.exp(ln_radius + 2 * ln_expansion_rate)


def scaled_nfw(scaled_radius: Floats) -> Floats:
    """Sigma and Delta Sigma over R200c rho_crit, shape (2, radii), of a centred NFW halo with c = 3.5."""
    amplitude = nfw_scales(0.0, 0.0, CONCENTRATION)[1] / halo_units(0.0, 0.0)[1]
    return amplitude * np.array(exact_shapes(CONCENTRATION * scaled_radius))


class ProfileGrid(NamedTuple):
    """A table of the model profile, ready to interpolate."""

    redshift: Floats
    densities: Densities  #: over R200c rho_crit, each of shape (redshifts, `_LN_RADII`)

    @classmethod
    def read(cls, path: str | PathLike[str]) -> "ProfileGrid":
        table = read_profile_table(Path(path).expanduser())
        densities = Densities(*map(np.array, zip(*map(_resampled, table), strict=True)))
        return cls(np.array([each.redshift for each in table]), densities)


def _resampled(profile: ScaledProfile) -> Densities:
    """The ratio to NFW is a spline in ln radius, and keeps its end values outside the table."""
    from scipy.integrate import cumulative_trapezoid
    from scipy.interpolate import CubicSpline

    ln_radius = np.log(profile.scaled_radius)
    inside = np.clip(_LN_RADII, ln_radius[0], ln_radius[-1])
    # The offset keeps clear of the removable singularity of NFW at one scale radius.
    at_rows = Densities(*scaled_nfw(profile.scaled_radius * (1 + 1e-5 * math.pi)))
    on_grid = Densities(*scaled_nfw(np.exp(_LN_RADII)))
    excess = on_grid.excess * CubicSpline(ln_radius, profile.delta_sigma / at_rows.excess)(inside)
    if np.isfinite(profile.sigma).all():
        surface = on_grid.surface * CubicSpline(ln_radius, profile.sigma / at_rows.surface)(inside)
    else:  # by S Eq. 3 and 7, the mean Sigma inside R falls with ln R at the rate 2 Delta Sigma
        surface = 2 * cumulative_trapezoid(excess[::-1], -_LN_RADII[::-1], initial=0)[::-1] - excess
    return Densities(surface, excess)


class _PaddedAnnuli(NamedTuple):
    """Padded to whole batches of lanes."""

    lens: Integers  #: (batches, WIDTH)
    angle: Floats
    ln_angle: Floats
    response: Floats  #: (source bins, annuli)


class ProfileShear:
    """The reduced shear in some annuli, from a `table` of the profile or else from `surface_densities`."""

    def __init__(
        self, table: ProfileGrid | None, model: WideShearModel, rows: Integers, response: Floats
    ) -> None:
        """The annuli are these `rows` of the `model`, with this `response` of shape (bins, rows)."""
        padded = in_batches(np.arange(len(rows)))
        angle, response = model.angle[rows[padded.ravel()]], response.take(padded.ravel(), axis=1)
        self._annuli = _PaddedAnnuli(model.lens_of_annulus[rows[padded]], angle, np.log(angle), response)
        self._table, self._core = table, Radius(model.core_radius, np.log(model.core_radius))
        if table:
            self._place = np.interp(model.redshift, table.redshift, np.arange(len(table.redshift)))

    def __call__(self, geometry: LensGeometry, ln_mass: Floats) -> Floats:
        """From ln(M_WL / PIVOT_MASS), shape (masses, lenses), to g_t, shape (masses, annuli and padding)."""
        distance = Radius(geometry.angular_distance, np.log(geometry.angular_distance))
        if self._table is None:
            return _nfw_shear(self._annuli, self._core, geometry, distance, ln_mass)
        ln_radius, unit = halo_units(ln_mass, geometry.ln_expansion_rate)
        table, ln_scale = self._table.densities, distance.ln - ln_radius
        return _tabulated_shear(self._annuli, table, self._place, ln_scale, unit, geometry.efficiency)


@kernel
def _nfw_shear(
    annuli: _PaddedAnnuli, cores: Radius, geometry: LensGeometry, distance: Radius, ln_mass: Floats
) -> Floats:
    shape = len(ln_mass), len(annuli.angle)
    densities = Densities(np.empty(shape), np.empty(shape))
    surface, excess = as_lanes(densities.surface), as_lanes(densities.excess)
    angle, ln_angle = as_lanes(annuli.angle), as_lanes(annuli.ln_angle)
    for batch in range(len(annuli.lens)):
        lens = annuli.lens[batch]
        core = Radius(gather(cores.value, lens), gather(cores.ln, lens))
        lens_distance = Radius(gather(distance.value, lens), gather(distance.ln, lens))
        radius = Radius(angle[batch] * lens_distance.value, ln_angle[batch] + lens_distance.ln)
        ln_rate = gather(geometry.ln_expansion_rate, lens)
        for node in range(len(ln_mass)):
            halo = miscentered_halo(gather(ln_mass[node], lens), ln_rate, core)
            surface[node, batch], excess[node, batch] = surface_densities(halo, radius)
    return _reduced_shear(annuli, densities, geometry.efficiency)


@kernel
def _tabulated_shear(
    annuli: _PaddedAnnuli, table: Densities, place: Floats, ln_scale: Floats, unit: Floats, efficiency: Floats
) -> Floats:
    """`place` is each lens's fractional row in the table, and `ln_scale` is ln(D_A / R200c)."""
    shape, lenses = (len(unit), len(annuli.angle)), annuli.lens.ravel()
    surface, excess = np.empty(shape), np.empty(shape)
    per_step = 1 / (_LN_RADII[1] - _LN_RADII[0])
    for node in range(len(unit)):
        for annulus, lens in enumerate(lenses):
            along = (annuli.ln_angle[annulus] + ln_scale[node, lens] - _LN_RADII[0]) * per_step
            along = min(along, len(_LN_RADII) - 1.001) if along > 0 else 0.0
            row, scale = place[lens], unit[node, lens]
            sigma, delta_sigma = _bilinear(table.surface, row, along), _bilinear(table.excess, row, along)
            surface[node, annulus], excess[node, annulus] = scale * sigma, scale * delta_sigma
    return _reduced_shear(annuli, Densities(surface, excess), efficiency)


@formula
def _bilinear(table: Floats, row: float, column: float) -> float:
    """`table` at a fractional row and column. Unsigned indices spare the test for a negative one."""
    i, j = np.uint32(row), np.uint32(column)
    next_i, across, along = np.uint32(min(int(i) + 1, len(table) - 1)), row - i, column - j
    near = table[i, j] * (1 - along) + table[i, j + 1] * along
    far = table[next_i, j] * (1 - along) + table[next_i, j + 1] * along
    return near + across * (far - near)


@kernel
def _reduced_shear(annuli: _PaddedAnnuli, densities: Densities, efficiencies: Floats) -> Floats:
    shear = np.empty_like(densities.surface)
    shear_lanes, responses = as_lanes(shear), as_lanes(annuli.response)
    surfaces, excesses = as_lanes(densities.surface), as_lanes(densities.excess)
    efficiency, response = empty_lanes(1, len(efficiencies))[0], empty_lanes(1, len(efficiencies))[0]
    for batch in range(len(annuli.lens)):
        best = 1e-300
        for source_bin in range(len(efficiency)):
            response[source_bin] = responses[source_bin, batch]
            own = gather(efficiencies[source_bin], annuli.lens[batch])
            efficiency[source_bin] = np.where(response[source_bin] > 0, own, 0.0)
            best = np.maximum(efficiency[source_bin], best)
        densest = _MAX_CONVERGENCE / best
        for node in range(len(shear)):
            surface, excess = np.minimum(surfaces[node, batch], densest), excesses[node, batch]
            shear_lanes[node, batch] = mean_reduced_shear(surface, excess, efficiency, response)
    return shear
