"""Tinker et al. (2010), ApJ 724, 878."""

import math

import numpy as np
from scipy.special import expit

from spt_des_likelihood.cosmology.grids import REDSHIFT_GRID
from spt_des_likelihood.cosmology.mass_functions.fit import LinearTheory, MassFunction
from spt_des_likelihood.cosmology.mass_functions.tinker_table import TinkerTable
from spt_des_likelihood.numerics.arrays import Floats

LN_COLLAPSE_THRESHOLD = math.log(1.686)
#: beta, gamma, phi and eta at z = 0,
_PARAMETERS = TinkerTable(
    [0.589, 0.585, 0.544, 0.543, 0.564, 0.623, 0.637, 0.673, 0.702],
    [0.864, 0.922, 0.987, 1.09, 1.20, 1.34, 1.50, 1.68, 1.81],
    [-0.729, -0.789, -0.910, -1.05, -1.20, -1.26, -1.45, -1.50, -1.49],
    [-0.243, -0.261, -0.261, -0.273, -0.278, -0.301, -0.301, -0.319, -0.336],
)
#: and the powers of 1 + z that multiply them.
_EVOLUTION = np.exp(np.outer([0.2, -0.01, -0.08, 0.27], REDSHIFT_GRID.nodes))
#: A rule for integrals over ln nu = t - exp(-t), even in t. At small nu they converge as slowly as nu^0.02.
_T, _STEP = np.linspace(-7.0, 2.25, 38, retstep=True)
_LN_NU, _WEIGHTS = (_T - np.exp(-_T))[:, None], _STEP * (1 + np.exp(-_T))


def halo_bias(ln_nu: Floats, ln_delta: Floats) -> Floats:
    """b = 1 - A nu^a / (nu^a + 1.686^a) + 0.183 nu^1.5 + C nu^2.4, for an overdensity over the mean."""
    y = ln_delta / math.log(10)
    cutoff = np.exp(-((4 / y) ** 4))
    low = (1 + 0.24 * y * cutoff) * expit((0.44 * y - 0.88) * (ln_nu - LN_COLLAPSE_THRESHOLD))
    return 1 - low + 0.183 * np.exp(1.5 * ln_nu) + (0.019 + 0.107 * y + 0.19 * cutoff) * np.exp(2.4 * ln_nu)


class Tinker10(MassFunction):
    """f = alpha [1 + (beta nu)^(-2 phi)] nu^(2 eta + 1) exp(-gamma nu^2 / 2), with nu = 1.686 / sigma.

    At each redshift, alpha makes matter unbiased: the integral of `halo_bias` f over ln nu is 1.
    """

    name = "tinker10"

    def ln_multiplicity(self, theory: LinearTheory) -> Floats:
        ln_delta = theory.ln_over_mean(self.overdensity)
        beta, gamma, phi, eta = _PARAMETERS(ln_delta) * _EVOLUTION

        def ln_shape(ln_nu: Floats) -> Floats:
            power_law = np.exp(-2 * phi * (np.log(beta) + ln_nu))
            return np.log1p(power_law) + (2 * eta + 1) * ln_nu - gamma / 2 * np.exp(2 * ln_nu)

        total = _WEIGHTS @ (halo_bias(_LN_NU, ln_delta) * np.exp(ln_shape(_LN_NU)))
        return ln_shape(LN_COLLAPSE_THRESHOLD - theory.variance.ln_sigma) - np.log(total)
