"""Mass functions from colossus, evaluated on our own sigma(M, z) and expansion history."""

import math
from typing import Any

import numpy as np

from spt_des_likelihood.cosmology.background import CRITICAL_DENSITY_TODAY
from spt_des_likelihood.cosmology.colossus_state import in_colossus
from spt_des_likelihood.cosmology.grids import MASSES, REDSHIFTS
from spt_des_likelihood.cosmology.mass_functions.fit import LinearTheory, MassFunction
from spt_des_likelihood.errors import ImpossiblePoint
from spt_des_likelihood.numerics.arrays import Floats


class _OurCosmology:
    """All that those fits ask of a colossus cosmology, for tables on `MASS_GRID` by `REDSHIFT_GRID`.

    A real one would take the masses from its own spectrum, and a thousand times as long.
    """

    flat = True  # so that the collapse threshold follows Omega_m(z)

    def __init__(self, theory: LinearTheory) -> None:
        self.Om0, self.h = theory.cosmology.omega_m, theory.cosmology.h0
        self._squared_rate = np.exp(2 * theory.ln_expansion_rate)

    def rho_c(self, _: Floats) -> Floats:
        return 1e-9 * CRITICAL_DENSITY_TODAY * self._squared_rate

    def rho_m(self, redshift: Any) -> Any:
        return 1e-9 * CRITICAL_DENSITY_TODAY * self.Om0 * (1 + redshift) ** 3

    def Om(self, redshift: Floats) -> Floats:
        return self.rho_m(redshift) / self.rho_c(redshift)

    def growthFactor(self, _: Floats) -> float:
        return 1.0

    def sigma(self, *_: Any, **__: Any) -> Floats:
        """It is asked only for the inverse: the radius that holds each mass."""
        return np.cbrt(3 * MASSES[:, None] / (4e9 * math.pi * self.rho_m(0.0)))


class ColossusFit(MassFunction):
    """The model that colossus has under the same `name`."""

    def ln_multiplicity(self, theory: LinearTheory) -> Floats:
        from colossus.lss.mass_function import models  # slow to import

        # In extended precision, as the most massive halos at z = 3 are rarer than a float can say.
        sigma = np.exp(theory.variance.ln_sigma.astype(np.longdouble))
        with in_colossus(_OurCosmology(theory)):
            multiplicity = models[self.name].func(sigma, REDSHIFTS, str(self.overdensity))
        if not np.all(multiplicity > 0):
            raise ImpossiblePoint(f"the mass function {self.name} is not positive")
        return np.log(multiplicity).astype(float)
