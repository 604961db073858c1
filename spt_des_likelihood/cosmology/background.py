"""Expansion, distances and linear growth. Lengths are in Mpc/h."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spt_des_likelihood.cosmology.grids import DISTANCE_GRID
from spt_des_likelihood.cosmology.parameters import N_EFF, OMNUH2_PER_EV, Cosmology
from spt_des_likelihood.errors import ImpossiblePoint
from spt_des_likelihood.numerics.arrays import Floats, Real
from spt_des_likelihood.numerics.simd.jit import formula, kernel

#: c / H0 in Mpc/h.
HUBBLE_DISTANCE = 2997.92458
#: 3 H0^2 / (8 pi G) in (Msun/h) / (Mpc/h)^3.
CRITICAL_DENSITY_TODAY = 2.77536627e11
#: Omega h^2 in photons at 2.7255 K, and in one species of massless neutrino.
_PHOTON_DENSITY = 2.47298e-5
_NEUTRINO_DENSITY = _PHOTON_DENSITY * 7 / 8 * (4 / 11) ** (4 / 3) * N_EFF / 3

#: The cosmology in which the papers turn angles into radii. Only its distances are used.
FIDUCIAL = Cosmology(omega_m=0.3, h0=0.7, ombh2=0.045 * 0.7**2, n_s=0.965, mnu=0.0)

_INTEGRAL_FROM_TODAY = DISTANCE_GRID.interpolation(DISTANCE_GRID.nodes, derivative=-1)


class Background(NamedTuple):
    """The geometry of the universe, on `DISTANCE_GRID`."""

    transverse_distance: Floats  #: comoving, D_M = (1 + z) D_A
    ln_expansion_rate: Floats  #: ln E(z), where E = H / H0
    omega_k: float
    h0: float

    def at(self, redshifts: ArrayLike) -> tuple[Floats, Floats]:
        """D_M and ln E at any redshifts. Hot paths keep the interpolation matrix instead."""
        matrix = DISTANCE_GRID.interpolation(np.log1p(redshifts))
        return matrix @ self.transverse_distance, matrix @ self.ln_expansion_rate


@formula
def _density_without_dark_energy(cosmology: Cosmology, one_plus_z: Real) -> Real:
    """In units of today's critical density, curvature included."""
    omega_nu = cosmology.mnu * OMNUH2_PER_EV / cosmology.h0**2
    relativistic = one_plus_z / cosmology.h0**2
    # The quadrature sum joins the two limits of the massive species; E(z < 10) is good to 1e-5.
    massive = np.sqrt(omega_nu**2 + (_NEUTRINO_DENSITY * relativistic) ** 2)
    radiation = (_PHOTON_DENSITY + 2 * _NEUTRINO_DENSITY) * relativistic
    matter = cosmology.omega_m - omega_nu
    return ((matter + massive + radiation) * one_plus_z + cosmology.omega_k) * one_plus_z**2


@formula
def dark_energy_density(cosmology: Cosmology, ln_one_plus_z: Real) -> Real:
    """rho / rho_crit(0) = omega_de a^(-3 (1 + w + wa)) exp(-3 wa (1 - a)), for w(a) = w + wa (1 - a)."""
    today = 1 - _density_without_dark_energy(cosmology, 1.0)
    exponent = (1 + cosmology.w + cosmology.wa) * ln_one_plus_z
    return today * np.exp(3 * (exponent + cosmology.wa * (np.exp(-ln_one_plus_z) - 1)))


@formula
def squared_expansion_rate(cosmology: Cosmology, ln_one_plus_z: Real) -> Real:
    """E(z)^2 = (H / H0)^2: the sum of all the densities, and curvature, over today's critical density."""
    others = _density_without_dark_energy(cosmology, np.exp(ln_one_plus_z))
    return others + dark_energy_density(cosmology, ln_one_plus_z)


@kernel
def _expansion(cosmology: Cosmology, ln_one_plus_z: Floats) -> Floats:
    return np.array([squared_expansion_rate(cosmology, node) for node in ln_one_plus_z])


def background(cosmology: Cosmology) -> Background:
    """D_M = (c / H0) sinh(sqrt(omega_k) int_0^z dz' / E) / sqrt(omega_k), with sin if closed, and ln E(z)."""
    squared_rate = _expansion(cosmology, DISTANCE_GRID.nodes)
    if not squared_rate.min() > 0:
        raise ImpossiblePoint("the expansion rate is not real at every redshift")
    ln_rate = 0.5 * np.log(squared_rate)
    distance = _INTEGRAL_FROM_TODAY @ np.exp(DISTANCE_GRID.nodes - ln_rate)
    if cosmology.omega_k != 0:
        curvature = math.sqrt(abs(cosmology.omega_k))
        if cosmology.omega_k < 0 and curvature * distance[-1] > math.pi / 2:
            raise ImpossiblePoint("sources lie beyond the equator of a closed universe")
        distance = (np.sinh if cosmology.omega_k > 0 else np.sin)(curvature * distance) / curvature
    return Background(HUBBLE_DISTANCE * distance, ln_rate, cosmology.omega_k, cosmology.h0)


def fiducial_radius(theta_arcmin: Real, redshift: Floats) -> Floats:
    """The physical length, in Mpc/h, that an angle spans in the fiducial cosmology."""
    distance = background(FIDUCIAL).at(redshift)[0] / (1 + redshift)
    return np.radians(theta_arcmin / 60) * distance


def ln_volume_element(transverse_distance: Floats, ln_expansion_rate: Floats) -> Floats:
    """ln dV / (dz dOmega) = ln[(c / H0) D_M^2 / E], in (Mpc/h)^3 for each square degree."""
    scale = HUBBLE_DISTANCE * math.radians(1) ** 2
    return np.log(scale * transverse_distance**2) - ln_expansion_rate


_GROWTH_START = math.log(1000.0)
_GROWTH_STEP = 0.2


@formula
def _growth_rates(cosmology: Cosmology, ln_one_plus_z: float) -> tuple[float, float]:
    """The factors in dD/dln a = momentum / (a^2 E) and dmomentum/dln a = 1.5 Omega_cb D / (a E)."""
    omega_cb = cosmology.omega_m - cosmology.mnu * OMNUH2_PER_EV / cosmology.h0**2
    one_plus_z = math.exp(ln_one_plus_z)
    per_rate = one_plus_z / math.sqrt(squared_expansion_rate(cosmology, ln_one_plus_z))
    return one_plus_z * per_rate, 1.5 * omega_cb * per_rate


@kernel
def ln_growth(cosmology: Cosmology, ln_one_plus_z: Floats) -> Floats:
    """ln of the growth since z = 999 on scales where neutrinos do not cluster.

    `ln_one_plus_z` increases. The integration is by fourth-order Runge-Kutta.
    """
    result = np.empty_like(ln_one_plus_z)
    time = _GROWTH_START
    drift, kick = _growth_rates(cosmology, time)
    growth, momentum = 1.0, 0.8 / drift
    for index in range(len(ln_one_plus_z) - 1, -1, -1):
        steps = math.ceil((time - ln_one_plus_z[index]) / _GROWTH_STEP)
        step = (time - ln_one_plus_z[index]) / steps
        for _ in range(steps):
            mid_drift, mid_kick = _growth_rates(cosmology, time - step / 2)
            d1, m1 = drift * momentum, kick * growth
            d2, m2 = mid_drift * (momentum + step / 2 * m1), mid_kick * (growth + step / 2 * d1)
            d3, m3 = mid_drift * (momentum + step / 2 * m2), mid_kick * (growth + step / 2 * d2)
            time -= step
            drift, kick = _growth_rates(cosmology, time)
            d4, m4 = drift * (momentum + step * m3), kick * (growth + step * d3)
            growth += step / 6 * (d1 + 2 * d2 + 2 * d3 + d4)
            momentum += step / 6 * (m1 + 2 * m2 + 2 * m3 + m4)
        result[index] = math.log(growth)
    return result
