"""What a mass function must provide."""

import math
from collections.abc import Mapping
from functools import cache
from types import MappingProxyType
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from spt_des_likelihood.cosmology.background import CRITICAL_DENSITY_TODAY, Background
from spt_des_likelihood.cosmology.grids import (
    DISTANCE_TO_REDSHIFT_GRID,
    MASSES,
    MAX_CLUSTER_REDSHIFT,
    REDSHIFT_GRID,
)
from spt_des_likelihood.cosmology.parameters import Cosmology
from spt_des_likelihood.cosmology.power.variance import MassVariance
from spt_des_likelihood.discovery import kinds_in, with_plugins
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats, Real
from spt_des_likelihood.parameters import Parameters, Section
from spt_des_likelihood.plugin_files import NO_PLUGINS, Plugins

#: The lowest and highest value of some quantities, by name.
Ranges: TypeAlias = Mapping[str, tuple[float, float]]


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

    cosmology: Cosmology
    background: Background
    variance: MassVariance  #: in a growth bin, its sigma and sigma_8 hold that bin's amplitude
    parameters: Parameters = MappingProxyType({})  #: for the `read` of the mass function's own `sections`

    @property
    def ln_expansion_rate(self) -> Floats:
        """ln E(z) on `REDSHIFT_GRID`."""
        return DISTANCE_TO_REDSHIFT_GRID @ self.background.ln_expansion_rate

    def ln_over_mean(self, overdensity: Overdensity) -> Floats:
        """ln of that overdensity relative to the mean density, on `REDSHIFT_GRID`."""
        return overdensity.ln_over_mean(self.cosmology.omega_m, REDSHIFT_GRID.nodes, self.ln_expansion_rate)


class MassFunction:
    """The abundance of halos, for one definition of the mass. Define `ln_multiplicity` or `ln_density`.

    Each gives a table of shape (`MASSES`, `REDSHIFTS`), which must be finite and smooth.
    """

    name: ClassVar[str]
    #: Its own parameters.
    sections: ClassVar[tuple[Section, ...]] = ()
    #: Its valid range: the lowest and highest of any of those, of sigma_8, or of `Cosmology.quantities`;
    ranges: ClassVar[Ranges] = {}
    #: the highest redshift;
    max_redshift: ClassVar[float] = MAX_CLUSTER_REDSHIFT
    #: the overdensities relative to the mean density;
    overdensities: ClassVar[tuple[float, float]] = (200, 3200)
    #: and the only definitions that it was fitted for, if it is not for all.
    definitions: ClassVar[tuple[str, ...]] = ()
    #: What a run should print about it, when it is set up.
    caveat: ClassVar[str] = ""

    def __init__(self, overdensity: Overdensity) -> None:
        self.overdensity = overdensity

    def ln_multiplicity(self, theory: LinearTheory) -> Floats:
        """ln f(sigma)."""
        raise InputError(f"the mass function {self.name} must define ln_multiplicity or ln_density")

    def ln_density(self, theory: LinearTheory) -> Floats:
        """ln(dn/dln M) in (h/Mpc)^3, comoving. By default ln[f (rho_cb / M) |dln sigma / dln M|]."""
        number_density = theory.cosmology.omega_cb * CRITICAL_DENSITY_TODAY / MASSES[:, None]
        if np.shape(table := self.ln_multiplicity(theory)) != (shape := theory.variance.slope.shape):
            raise InputError(
                f"ln_multiplicity of {self.name} gives the shape {np.shape(table)}; make it {shape}"
            )
        return table + np.log(number_density * np.abs(theory.variance.slope))


@cache
def mass_functions(plugins: Plugins = NO_PLUGINS) -> dict[str, type[MassFunction]]:
    """Ours and those of the `plugins`, by name."""
    return with_plugins(kinds_in(str(__package__), MassFunction), MassFunction, plugins)
