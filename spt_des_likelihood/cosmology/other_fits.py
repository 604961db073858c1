"""Mass functions from colossus, evaluated on our own sigma(M, z) and expansion history."""

import math
from typing import Any

import numpy as np

from spt_des_likelihood.cosmology.background import CRITICAL_DENSITY_TODAY, Background
from spt_des_likelihood.cosmology.colossus_state import in_colossus
from spt_des_likelihood.cosmology.grids import DISTANCE_TO_REDSHIFT_GRID, MASSES, REDSHIFTS
from spt_des_likelihood.cosmology.mass_function import Overdensity
from spt_des_likelihood.cosmology.power.variance import MassVariance
from spt_des_likelihood.errors import ImpossiblePoint
from spt_des_likelihood.numerics.arrays import Floats

#: Bocquet et al. (2016) fitted only these. Theirs is the fit to simulations with baryons.
BOCQUET_DEFINITIONS = ("200m", "200c", "500c")


class _OurCosmology:
    """All that those fits ask of a colossus cosmology, for tables on `MASS_GRID` by `REDSHIFT_GRID`.

    A real one would take the masses from its own spectrum, and a thousand times as long.
    """

    flat = True  # so that the collapse threshold follows Omega_m(z)

    def __init__(self, background: Background, omega_m: float) -> None:
        self.Om0, self.h = omega_m, background.h0
        self._squared_rate = np.exp(2 * DISTANCE_TO_REDSHIFT_GRID @ background.ln_expansion_rate)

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


def colossus_mass_function(
    fit: str,
    variance: MassVariance,
    background: Background,
    *,
    omega_m: float,
    omega_cb: float,
    overdensity: Overdensity,
) -> Floats:
    """As `tinker_mass_function`, for a `fit` such as "despali16"."""
    from colossus.lss.mass_function import models  # slow to import

    # In extended precision, as the most massive halos at z = 3 are rarer than a float can say.
    with in_colossus(_OurCosmology(background, omega_m)):
        multiplicity = models[fit].func(
            np.exp(variance.ln_sigma.astype(np.longdouble)), REDSHIFTS, str(overdensity)
        )
    if not np.all(multiplicity > 0):
        raise ImpossiblePoint(f"the mass function {fit} is not positive")
    density = omega_cb * CRITICAL_DENSITY_TODAY / MASSES[:, None] * np.abs(variance.slope)
    return np.log(multiplicity * density).astype(float)
