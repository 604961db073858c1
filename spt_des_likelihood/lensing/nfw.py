"""The projected NFW profile. `ln_mass` is ln(M / PIVOT_MASS). Units are Mpc/h and h Msun / Mpc^2."""

import math
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import CRITICAL_DENSITY_TODAY
from spt_des_likelihood.cosmology.grids import PIVOT_MASS
from spt_des_likelihood.numerics.arrays import Floats, Real
from spt_des_likelihood.numerics.polynomials import clip, fit_polynomial, horner
from spt_des_likelihood.numerics.simd.jit import formula

_LN_VOLUME_AT_PIVOT = math.log(3 * PIVOT_MASS / (4 * math.pi * CRITICAL_DENSITY_TODAY))
#: The polynomials below hold for ln x in this range, which is x from 0.007 to 400.
_LN_X_MIN, _LN_X_MAX = -5.0, 6.0


class Radius(NamedTuple):
    """A length with its logarithm, which hot loops would otherwise take again and again."""

    value: Real
    ln: Real


class Densities(NamedTuple):
    surface: Real  #: Sigma(R)
    excess: Real  #: Delta Sigma(R) = the mean of Sigma inside R, less Sigma(R)


def exact_shapes(x: Floats) -> Densities:
    """Sigma and Delta Sigma over 2 rho_s r_s, at x = r / r_s other than 1 (Bartelmann 1996).

    They are f = (1 - F) / (x^2 - 1) and 2 (F + ln(x / 2)) / x^2 - f, for F = arccos(1 / x) / sqrt(x^2 - 1).
    """
    root = np.sqrt(np.abs(x**2 - 1))
    angle = np.where(x < 1, np.arccosh(np.maximum(1 / x, 1)), np.arccos(np.minimum(1 / x, 1))) / root
    surface = (1 - angle) / (x**2 - 1)
    return Densities(surface, 2 * (angle + np.log(x / 2)) / x**2 - surface)


def _fit_shape(name: str) -> tuple[float, ...]:
    """Times (1 + x)^2, each shape is nearly linear in ln x at both ends; the fit is good to 5e-6."""

    def flattened(ln_x: Floats) -> Floats:
        return getattr(exact_shapes(np.exp(ln_x)), name) * (1 + np.exp(ln_x)) ** 2

    return fit_polynomial(flattened, _LN_X_MIN, _LN_X_MAX, degree=18)


_SURFACE, _EXCESS = _fit_shape("surface"), _fit_shape("excess")


@formula
def shapes(radius: Radius, inverse_scale_radius: Radius) -> Densities:
    """`exact_shapes` at x = radius / r_s, as polynomials: it has no branch or transcendental function."""
    ln_x = clip(radius.ln + inverse_scale_radius.ln, _LN_X_MIN, _LN_X_MAX)
    one_plus_x = 1 + radius.value * inverse_scale_radius.value
    falloff = 1 / (one_plus_x * one_plus_x)
    return Densities(horner(ln_x, _SURFACE) * falloff, horner(ln_x, _EXCESS) * falloff)


@formula
def enclosed(x: Real) -> Real:
    """ln(1 + x) - x / (1 + x): the mass within x scale radii, over 4 pi rho_s r_s^3."""
    return np.log(1 + x) - x / (1 + x)


def ln_mass_ratio(concentration: Real, overdensity: Real) -> Real:
    """ln(M / M200c) for the mass within `overdensity` times the critical density, given c200c."""
    x = np.geomspace(500, 0.01, 5000)
    density = overdensity / 200 * enclosed(concentration) / concentration**3
    ln_enclosed = np.interp(np.log(density), np.log(enclosed(x) / x**3), np.log(enclosed(x)))
    return ln_enclosed - np.log(enclosed(concentration))


@formula
def ln_halo_radius(ln_mass: Real, ln_expansion_rate: Real, overdensity: float) -> Real:
    """ln R, where M = (4 pi / 3) overdensity rho_crit(z) R^3."""
    return (_LN_VOLUME_AT_PIVOT - math.log(overdensity) + ln_mass - 2 * ln_expansion_rate) * (1 / 3)


@formula
def nfw_scales(ln_mass: Real, ln_expansion_rate: Real, concentration: Real) -> tuple[Radius, Real]:
    """1 / r_s = c / R200c, and 2 rho_s r_s = M200c / (2 pi r_s^2 [ln(1 + c) - c / (1 + c)])."""
    ln_inverse = np.log(concentration) - ln_halo_radius(ln_mass, ln_expansion_rate, 200.0)
    inverse = np.exp(ln_inverse)
    amplitude = PIVOT_MASS / (2 * math.pi * enclosed(concentration)) * np.exp(ln_mass) * inverse * inverse
    return Radius(inverse, ln_inverse), amplitude
