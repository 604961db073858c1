"""Tinker et al. (2008), ApJ 688, 709."""

import math

import numpy as np

from spt_des_likelihood.cosmology.grids import REDSHIFT_GRID
from spt_des_likelihood.cosmology.mass_functions.fit import LinearTheory, MassFunction
from spt_des_likelihood.cosmology.mass_functions.tinker_table import TinkerTable
from spt_des_likelihood.numerics.arrays import Floats

#: A, a, b and c at z = 0.
_PARAMETERS = TinkerTable(
    [0.1858659, 0.1995973, 0.2115659, 0.2184113, 0.2480968, 0.2546053, 0.26, 0.26, 0.26],
    [1.466904, 1.521782, 1.559186, 1.614585, 1.869936, 2.128056, 2.301275, 2.529241, 2.661983],
    [2.571104, 2.254217, 2.048674, 1.869559, 1.588649, 1.507134, 1.464374, 1.436827, 1.405210],
    [1.193958, 1.270316, 1.335191, 1.446266, 1.581345, 1.795050, 1.965613, 2.237466, 2.439729],
)


class Tinker08(MassFunction):
    """f = A [(sigma / b)^-a + 1] exp(-c / sigma^2), where A, a and b fall as powers of 1 + z."""

    name = "tinker08"
    overdensities = (200, 3200)

    def ln_multiplicity(self, theory: LinearTheory) -> Floats:
        stretch, ln_sigma = REDSHIFT_GRID.nodes, theory.variance.ln_sigma
        ln_delta = theory.ln_over_mean(self.overdensity)
        amplitude, a, b, c = _PARAMETERS(ln_delta)
        alpha = 10 ** -((0.75 * math.log(10) / (ln_delta - math.log(75))) ** 1.2)
        power_law = np.exp(a * np.exp(-0.06 * stretch) * (np.log(b) - alpha * stretch - ln_sigma))
        return np.log(amplitude * (power_law + 1)) - 0.14 * stretch - c * np.exp(-2 * ln_sigma)
