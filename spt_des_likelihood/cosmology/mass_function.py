"""The halo mass function of Tinker et al. (2008), for CDM and baryons."""

import math
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from spt_des_likelihood.cosmology.background import CRITICAL_DENSITY_TODAY, Background
from spt_des_likelihood.cosmology.grids import DISTANCE_TO_REDSHIFT_GRID, MASS_GRID, MASSES, REDSHIFT_GRID
from spt_des_likelihood.cosmology.power.variance import MassVariance
from spt_des_likelihood.numerics.arrays import Floats, Real
from spt_des_likelihood.numerics.polynomials import clip, horner
from spt_des_likelihood.numerics.simd.jit import formula, kernel

#: A, a, b and c at z = 0 against ln(overdensity relative to the mean): a not-a-knot spline, as SPT's.
TINKER_PARAMETERS = CubicSpline(
    np.log([200, 300, 400, 600, 800, 1200, 1600, 2400, 3200]),
    [
        [0.1858659, 0.1995973, 0.2115659, 0.2184113, 0.2480968, 0.2546053, 0.26, 0.26, 0.26],
        [1.466904, 1.521782, 1.559186, 1.614585, 1.869936, 2.128056, 2.301275, 2.529241, 2.661983],
        [2.571104, 2.254217, 2.048674, 1.869559, 1.588649, 1.507134, 1.464374, 1.436827, 1.405210],
        [1.193958, 1.270316, 1.335191, 1.446266, 1.581345, 1.795050, 1.965613, 2.237466, 2.439729],
    ],
    axis=1,
)
LN_MASS_MIN, LN_MASS_MAX = MASS_GRID.low, MASS_GRID.high


#: Past the table's end the spline soon turns wild, so ln(overdensity) levels off within this distance.
_OVERSHOOT = 0.5


class Overdensity(NamedTuple):
    """A halo's mass is that within `value` times the critical density, or else the mean density of matter."""

    value: float
    is_critical: bool = True

    def __str__(self) -> str:
        return f"{self.value:g}{'c' if self.is_critical else 'm'}"

    def ln_over_mean(self, omega_m: float, ln_one_plus_z: Real, ln_expansion_rate: Real) -> Real:
        """ln of the overdensity relative to the mean density, at these redshifts."""
        ln_matter_share = math.log(omega_m) + 3 * ln_one_plus_z - 2 * ln_expansion_rate
        return math.log(self.value) - self.is_critical * ln_matter_share


def tinker_mass_function(
    variance: MassVariance,
    background: Background,
    *,
    omega_m: float,
    omega_cb: float,
    overdensity: Overdensity,
) -> Floats:
    """ln(dn/dln M) in (h/Mpc)^3, shape (`MASS_GRID`, `REDSHIFT_GRID`)."""
    ln_expansion_rate = DISTANCE_TO_REDSHIFT_GRID @ background.ln_expansion_rate
    ln_delta = overdensity.ln_over_mean(omega_m, REDSHIFT_GRID.nodes, ln_expansion_rate)
    number_density = omega_cb * CRITICAL_DENSITY_TODAY / MASSES
    beyond = np.maximum(ln_delta - TINKER_PARAMETERS.x[-1], 0)
    today = TINKER_PARAMETERS(ln_delta - beyond + _OVERSHOOT * np.tanh(beyond / _OVERSHOOT))
    return _tinker(variance.ln_sigma, variance.slope, number_density, ln_delta, REDSHIFT_GRID.nodes, *today)


@kernel
def _tinker(
    ln_sigma: Floats,
    slope: Floats,
    number_density: Floats,
    ln_delta: Floats,
    ln_one_plus_z: Floats,
    amplitude_today: Floats,
    a_today: Floats,
    b_today: Floats,
    c: Floats,
) -> Floats:
    result = np.empty_like(ln_sigma)
    for z, stretch in enumerate(ln_one_plus_z):
        alpha = 10 ** -((0.75 * math.log(10) / (ln_delta[z] - math.log(75))) ** 1.2)
        amplitude = amplitude_today[z] * math.exp(-0.14 * stretch)
        a = a_today[z] * math.exp(-0.06 * stretch)
        ln_b = math.log(b_today[z]) - alpha * stretch
        for mass in range(len(ln_sigma)):
            power_law = amplitude * (math.exp(a * (ln_b - ln_sigma[mass, z])) + 1)
            cutoff = c[z] * math.exp(-2 * ln_sigma[mass, z])
            result[mass, z] = math.log(power_law * number_density[mass] * abs(slope[mass, z])) - cutoff
    return result


@formula
def ln_halo_density(ln_mass: Real, polynomial: Real) -> Real:
    """ln(dN/dln M) from its `polynomial` in the unit variable of `MASS_GRID`.

    The integrators apply the mass limits. So that they can find them, the function goes on
    outside: as a power law below, and falling steeply above.
    """
    inside = clip(ln_mass, LN_MASS_MIN, LN_MASS_MAX)
    beyond = ln_mass - inside
    unit = (inside - LN_MASS_MIN) * (2 / (LN_MASS_MAX - LN_MASS_MIN)) - 1
    return horner(unit, polynomial) - beyond * (1 + 100 * np.maximum(beyond, 0.0))
