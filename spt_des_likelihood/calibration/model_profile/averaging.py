"""Average simulated halos' profiles into a model profile, S Eq. 11 to 14 and Sec. 4.2."""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
from scipy.special import roots_laguerre

from spt_des_likelihood.cosmology.grids import PIVOT_MASS
from spt_des_likelihood.dataset.calibration import Miscentering
from spt_des_likelihood.dataset.halo_profiles import HaloProfile
from spt_des_likelihood.dataset.profile_table import NEEDED_RANGE, ScaledProfile
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.lensing.wide.matter_profile import halo_units
from spt_des_likelihood.lensing.wide.miscentering import PIVOT_RICHNESS
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.observables.observable import evolution

_RADII_PER_DECADE = 15
#: Nodes for the mean over a Rayleigh distribution of unit scale, in which s^2 / 2 is exponential.
_HALF_SQUARES, _OFFSET_WEIGHTS = roots_laguerre(24)
_COSINES = np.cos(np.pi * (np.arange(24) + 0.5) / 24)


class Simulation(NamedTuple):
    """The halos of all of one simulation's snapshots."""

    halos: list[HaloProfile]
    omega_m: float  #: of a flat LCDM universe

    def rescaled(self, halo: HaloProfile) -> HaloProfile:
        """The radius over R200c, and the surface densities over R200c rho_crit(z) (S Eq. 11)."""
        ln_expansion_rate = 0.5 * math.log(self.omega_m * (1 + halo.redshift) ** 3 + 1 - self.omega_m)
        ln_r200c, unit = halo_units(math.log(halo.mass / PIVOT_MASS), ln_expansion_rate)
        radius = halo.radius / math.exp(ln_r200c)
        return halo._replace(radius=radius, sigma=halo.sigma / unit, delta_sigma=halo.delta_sigma / unit)


def miscentered(halo: HaloProfile, model: Miscentering) -> HaloProfile:
    """The mean profile about centres off by s ~ rho Rayleigh(sigma_0) + (1 - rho) Rayleigh(sigma_1).

    Sigma(R | s) is the mean over theta of Sigma(sqrt(R^2 + s^2 - 2 R s cos theta)) (S Eq. 12 and 42).
    The widths are those at the halo's mean richness (S Eq. 26 and Table 2).
    """
    richness = 37.6 * (halo.mass / PIVOT_MASS) ** 1.27 * np.exp(-0.349 * evolution(halo.redshift))
    widths = np.array([model.sigma_0, model.sigma_1]) * (richness / PIVOT_RICHNESS) ** model.richness_exponent
    offset = np.outer(widths, np.sqrt(2 * _HALF_SQUARES)).reshape(-1, 1, 1)
    weights = np.outer([model.rho, 1 - model.rho], _OFFSET_WEIGHTS).ravel()
    radius = halo.radius[:, None]
    distance = np.sqrt(radius**2 + offset**2 - 2 * radius * offset * _COSINES)
    # S Eq. 12 gives Sigma. By Gauss's theorem, the mean inside the circle is an integral around it too.
    surface = _interpolated(distance, halo.radius, halo.sigma)
    outward = 1 - offset * _COSINES / radius
    inside = _interpolated(distance, halo.radius, halo.sigma + halo.delta_sigma) * outward
    surface, inside = weights @ surface.mean(axis=2), weights @ inside.mean(axis=2)
    return halo._replace(sigma=surface, delta_sigma=inside - surface)


def _interpolated(at: Floats, radius: Floats, values: Floats) -> Floats:
    """Linear in ln radius for radius times the values, which is nearly flat. The core is held flat."""
    at = np.maximum(at, radius[0])
    return np.interp(np.log(at), np.log(radius), radius * values) / at


def common_radii(halos: Sequence[HaloProfile]) -> Floats:
    """Radii evenly spaced in the logarithm, over the range that 90% of every snapshot's halos reach."""
    redshift, first, last = np.transpose([(each.redshift, each.radius[0], each.radius[-1]) for each in halos])
    snapshots = [redshift == each for each in np.unique(redshift)]
    low = max(np.quantile(first[each], 0.9, method="higher") for each in snapshots)
    high = min(np.quantile(last[each], 0.1, method="lower") for each in snapshots)
    if not high > 1.5 * low:
        raise InputError("the halos have too few radii in common; measure them all over the same range")
    return _radii_between(low, high)


def _radii_between(low: float, high: float) -> Floats:
    return np.geomspace(low, high, math.ceil(_RADII_PER_DECADE * math.log10(high / low)) + 1)


def on_radii(halos: Sequence[HaloProfile], radii: Floats, name: str) -> np.ma.MaskedArray:
    """The halos' "sigma" or "delta_sigma", shape (halos, radii), masked beyond each halo's own radii."""
    values = [_interpolated(radii, each.radius, getattr(each, name)) for each in halos]
    return np.ma.array(values, mask=[(radii < each.radius[0]) | (radii > each.radius[-1]) for each in halos])


def model_profile(
    simulations: Sequence[Simulation], miscentering: Miscentering | None
) -> list[ScaledProfile]:
    """The mean of the halos' rescaled profiles in each snapshot (S Eq. 14), after any `miscentering`.

    Simulations count equally, and each is interpolated to all the redshifts.
    """
    groups = [
        [each.rescaled(miscentered(halo, miscentering) if miscentering else halo) for halo in each.halos]
        for each in simulations
    ]
    ends = np.array([common_radii(halos)[[0, -1]] for halos in groups])
    low, high = ends[:, 0].max(), ends[:, 1].min()
    if low > NEEDED_RANGE[0] or high < NEEDED_RANGE[1]:
        raise InputError(
            f"most halos' profiles span only {low:.2g} to {high:.2g} R200c, and the model needs "
            f"{NEEDED_RANGE[0]:g} to {NEEDED_RANGE[1]:g}; is 'radius' in physical Mpc/h?"
        )
    radii = _radii_between(low, high)
    redshifts = np.unique([halo.redshift for halos in groups for halo in halos])

    def mean(name: str) -> Floats:
        total = np.zeros((len(redshifts), len(radii)))
        for halos in groups:
            snapshots, snapshot = np.unique([halo.redshift for halo in halos], return_inverse=True)
            values = on_radii(halos, radii, name)
            means = np.array([values[snapshot == each].mean(axis=0) for each in range(len(snapshots))])
            shares = [np.interp(redshifts, snapshots, each) for each in np.identity(len(snapshots))]
            total += np.einsum("sz,sr->zr", shares, means) / len(groups)
        return total

    return list(map(ScaledProfile, redshifts.tolist(), repeat(radii), mean("delta_sigma"), mean("sigma")))
