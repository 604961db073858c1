"""A polynomial emulator of CAMB's sigma(M, z). `training` makes its coefficients.

The growth that dark energy controls is integrated, not fitted. In Mpc, with no h, what remains
depends mostly on the physical densities and the tilt, and is a polynomial in `descriptors`.
"""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import dark_energy_density, ln_growth
from spt_des_likelihood.cosmology.grids import REDSHIFT_GRID
from spt_des_likelihood.cosmology.parameters import OMNUH2_PER_EV, Cosmology
from spt_des_likelihood.cosmology.power.design import check_prior, check_range
from spt_des_likelihood.cosmology.power.variance import MassVariance, ln_lagrangian_radii
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.numerics.polynomials import ChebyshevGrid
from spt_des_likelihood.numerics.simd.jit import kernel
from spt_des_likelihood.resources import DATA

SHIPPED_COEFFICIENTS = DATA / "sigma_emulator.npz"

#: In ln(R / Mpc). It holds 1e13 to 1e16 Msun/h for every cosmology covered.
RADIUS_GRID = ChebyshevGrid(math.log(2.7), math.log(91.0), 28)
#: In ln(1 + z), for what the integrated growth leaves over.
RESIDUAL_GRID = ChebyshevGrid(REDSHIFT_GRID.low, REDSHIFT_GRID.high, 9)
_RESIDUAL_TO_REDSHIFT_GRID = RESIDUAL_GRID.interpolation(REDSHIFT_GRID.nodes).T.copy()
_LOW, _HALF_LENGTH = RADIUS_GRID.low, (RADIUS_GRID.high - RADIUS_GRID.low) / 2


class Coefficients(NamedTuple):
    """The contents of the emulator's file."""

    exponents: Integers  #: (terms, descriptors)
    weights: Floats  #: (terms, 1 + components); the first column is for sigma_8(total) / sigma_8(cb)
    components: Floats  #: (components, Chebyshev order in radius x `RESIDUAL_GRID`)


class Emulator:
    """Call it for sigma(M, z) with A_s = 1. It refuses cosmologies that it was not trained on."""

    def __init__(self, path: Path = SHIPPED_COEFFICIENTS) -> None:
        with np.load(path, allow_pickle=False) as stored:
            self._coefficients = Coefficients(**stored)

    def __call__(self, cosmology: Cosmology) -> MassVariance:
        check_range(cosmology)
        check_prior(cosmology)
        ln_radii = ln_lagrangian_radii(cosmology)
        return MassVariance(*_emulate(cosmology, self._coefficients, ln_radii, REDSHIFT_GRID.nodes))


@kernel
def descriptors(cosmology: Cosmology) -> Floats:
    """The emulator's variables, each of order 1."""
    omnuh2 = cosmology.mnu * OMNUH2_PER_EV
    omcbh2 = cosmology.omega_m * cosmology.h0**2 - omnuh2

    def speed_up(one_plus_z: float) -> float:
        """The share of the expansion rate that is due to dark energy, radiation aside."""
        dark = dark_energy_density(cosmology, math.log(one_plus_z))
        return 1 - 1 / math.sqrt(1 + dark / (cosmology.omega_m * one_plus_z**3))

    return np.array(
        [
            math.log(omcbh2 / 0.153) / 0.98,
            (cosmology.ombh2 - 0.0225) / 0.0045,
            # A root gives the quick onset of free streaming its share of the range.
            2 * math.sqrt((cosmology.mnu + 0.01) / 0.61) - 1.1,
            (cosmology.n_s - 0.97) / 0.13,
            (cosmology.h0 - 0.725) / 0.175,
            4 * speed_up(1.7) - 1,
            3 * speed_up(6.0),
            3 * speed_up(100.0),
            3 * speed_up(2000.0),
        ]
    )


@kernel
def polynomial_terms(variables: Floats, exponents: Integers) -> Floats:
    """The product of `variables` raised to each row of `exponents`."""
    powers = np.ones((len(variables), exponents.max() + 1))
    for variable in range(len(variables)):
        for power in range(1, powers.shape[1]):
            powers[variable, power] = powers[variable, power - 1] * variables[variable]
    terms = np.empty(len(exponents))
    for term in range(len(exponents)):
        product = 1.0
        for variable in range(len(variables)):
            product *= powers[variable, exponents[term, variable]]
        terms[term] = product
    return terms


@kernel
def _chebyshev_basis(ln_radii: Floats, size: int) -> tuple[Floats, Floats]:
    """Chebyshev polynomials on `RADIUS_GRID` and their derivatives in ln R, shape (radii, size)."""
    values, slopes = np.ones((len(ln_radii), size)), np.zeros((len(ln_radii), size))
    for row, ln_radius in enumerate(ln_radii):
        x = (ln_radius - _LOW) / _HALF_LENGTH - 1
        value, slope = values[row], slopes[row]
        value[1], slope[1] = x, 1 / _HALF_LENGTH
        for n in range(2, size):
            value[n] = 2 * x * value[n - 1] - value[n - 2]
            slope[n] = 2 * (x * slope[n - 1] + value[n - 1] / _HALF_LENGTH) - slope[n - 2]
    return values, slopes


@kernel
def _emulate(
    cosmology: Cosmology, fitted: Coefficients, ln_radii: Floats, ln_one_plus_z: Floats
) -> tuple[Floats, Floats, float]:
    amplitudes = polynomial_terms(descriptors(cosmology), fitted.exponents) @ fitted.weights
    residual = (amplitudes[1:] @ fitted.components).reshape(-1, len(_RESIDUAL_TO_REDSHIFT_GRID))
    series = residual @ _RESIDUAL_TO_REDSHIFT_GRID
    series[0] += ln_growth(cosmology, ln_one_plus_z)
    values, slopes = _chebyshev_basis(np.append(ln_radii, math.log(8 / cosmology.h0)), len(series))
    ln_sigma = values @ series
    return ln_sigma[:-1], slopes[:-1] @ series / 3, math.exp(ln_sigma[-1, 0] + amplitudes[0])
