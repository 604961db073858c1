"""sigma(M, z): the rms linear density contrast of CDM and baryons in spheres that hold mass M."""

import math
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from spt_des_likelihood.cosmology.background import CRITICAL_DENSITY_TODAY
from spt_des_likelihood.cosmology.grids import MASSES
from spt_des_likelihood.cosmology.parameters import Cosmology
from spt_des_likelihood.numerics.arrays import Floats

_LN_RADII_AT_CRITICAL_DENSITY = np.log(3 * MASSES / (4 * math.pi * CRITICAL_DENSITY_TODAY)) / 3


class MassVariance(NamedTuple):
    """Tables of shape (`MASS_GRID`, `REDSHIFT_GRID`), and the normalisation that they have."""

    ln_sigma: Floats
    slope: Floats  #: dln sigma / dln M
    sigma_8: float  #: of all matter, today

    def with_sigma_8(self, sigma_8: float) -> "MassVariance":
        """With every sigma(M, z) scaled by the ratio of the new sigma_8 to the old."""
        return MassVariance(self.ln_sigma + math.log(sigma_8 / self.sigma_8), self.slope, sigma_8)


def ln_lagrangian_radii(cosmology: Cosmology) -> Floats:
    """ln(R / Mpc), with no h, where M = (4 pi / 3) rho_cb R^3 for each mass of `MASS_GRID`."""
    return _LN_RADII_AT_CRITICAL_DENSITY - math.log(cosmology.omega_cb * cosmology.h0**3) / 3


def top_hat_ln_sigma(wavenumber: Floats, power: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """ln sigma(R) and dln sigma / dln R, shape (radii, spectra), for `power` of shape (spectra, k).

    sigma^2 = int dln k k^3 P(k) W(k R)^2 / (2 pi^2), with W(x) = 3 (sin x - x cos x) / x^3. The arguments
    share any one unit of length. P is continued as a power law to a hundred times its last wavenumber.
    """
    ln_power = CubicSpline(np.log(wavenumber), np.log(power), axis=1)
    end = math.log(wavenumber[-1])
    ln_k, step = np.linspace(math.log(wavenumber[0]), end + math.log(100), 4000, retstep=True)
    end_slope = (ln_power(end) - ln_power(end - 0.3)) / 0.3
    continued = ln_power(np.minimum(ln_k, end)) + np.outer(end_slope, np.maximum(ln_k - end, 0))
    variance_in_step = np.exp(continued + 3 * ln_k).T * step / (2 * math.pi**2)
    phase = np.outer(radii, np.exp(ln_k))
    sinc = np.sin(phase) / phase
    window = np.where(phase < 1e-2, 1 - phase**2 / 10, 3 * (sinc - np.cos(phase)) / phase**2)
    variance = window**2 @ variance_in_step
    return 0.5 * np.log(variance), (3 * (sinc - window) * window) @ variance_in_step / variance
