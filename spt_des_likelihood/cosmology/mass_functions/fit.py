"""What a mass function must provide."""

import math
from abc import ABC, abstractmethod
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import CRITICAL_DENSITY_TODAY, FIDUCIAL, Background, background
from spt_des_likelihood.cosmology.grids import DISTANCE_TO_REDSHIFT_GRID, MASSES
from spt_des_likelihood.cosmology.power.variance import MassVariance
from spt_des_likelihood.discovery import kinds_in
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats, Real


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


class LinearTheory(NamedTuple):
    """All that a mass function may depend on."""

    background: Background
    variance: MassVariance
    omega_m: float
    omega_cb: float  #: of the matter that forms halos: CDM and baryons

    @property
    def ln_expansion_rate(self) -> Floats:
        """ln E(z) on `REDSHIFT_GRID`."""
        return DISTANCE_TO_REDSHIFT_GRID @ self.background.ln_expansion_rate


class MassFunction(ABC):
    """dn/dln M = f(sigma) (rho_cb / M) |dln sigma / dln M|, for one definition of the mass."""

    name: ClassVar[str]
    #: Its valid range: the overdensities relative to the mean density,
    overdensities: ClassVar[tuple[float, float]] = (200, 3200)
    #: and the only definitions that it was fitted for, if it is not for all.
    definitions: ClassVar[tuple[str, ...]] = ()

    def __init__(self, overdensity: Overdensity) -> None:
        self.overdensity = overdensity

    @abstractmethod
    def ln_multiplicity(self, theory: LinearTheory) -> Floats:
        """ln f(sigma), shape (`MASS_GRID`, `REDSHIFT_GRID`)."""

    def __call__(self, theory: LinearTheory) -> Floats:
        """ln(dn/dln M) in (h/Mpc)^3, in the same shape."""
        number_density = theory.omega_cb * CRITICAL_DENSITY_TODAY / MASSES[:, None]
        return self.ln_multiplicity(theory) + np.log(number_density * np.abs(theory.variance.slope))

    def check_range(self, lowest_redshift: float) -> None:
        """Raise `InputError` if, in the fiducial cosmology, the definition leaves the valid range."""
        (low, high), ln_rate = self.overdensities, background(FIDUCIAL).at([lowest_redshift])[1][0]
        ln_highest = self.overdensity.ln_over_mean(FIDUCIAL.omega_m, math.log1p(lowest_redshift), ln_rate)
        if self.overdensity.value < low or ln_highest > math.log(high) + 1e-9:
            raise InputError(
                f"'mass_definition' is {self.overdensity}, but the mass function holds only for {low} to "
                f"{high} times the mean density; use one that stays inside that over the redshift_range"
            )
        if self.definitions and str(self.overdensity) not in self.definitions:
            raise InputError(f"the mass function {self.name} is only for {', '.join(self.definitions)}")


@cache
def mass_functions() -> dict[str, type[MassFunction]]:
    """All of them, by name."""
    return {each.name: each for each in kinds_in(str(__package__), MassFunction)}
