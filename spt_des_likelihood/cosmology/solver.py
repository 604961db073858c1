"""From a [cosmological_parameters] section to distances and sigma(M, z)."""

from collections.abc import Mapping
from typing import NamedTuple

from spt_des_likelihood.cosmology.background import Background, background
from spt_des_likelihood.cosmology.mass_functions.fit import LinearTheory
from spt_des_likelihood.cosmology.parameters import Cosmology, amplitudes_from, cosmology_from
from spt_des_likelihood.cosmology.power.boltzmann import camb_mass_variance
from spt_des_likelihood.cosmology.power.emulator import Emulator
from spt_des_likelihood.cosmology.power.variance import MassVariance
from spt_des_likelihood.errors import ImpossiblePoint


class Solution(NamedTuple):
    cosmology: Cosmology
    background: Background
    variance: MassVariance
    a_s: float

    @property
    def s_8(self) -> float:
        """sigma_8 (omega_m / 0.3)^0.5."""
        return float(self.variance.sigma_8 * (self.cosmology.omega_m / 0.3) ** 0.5)

    @property
    def theory(self) -> LinearTheory:
        return LinearTheory(self.cosmology, self.background, self.variance)


class CosmologySolver:
    """Call it with the values of [cosmological_parameters]. `power` is "emulator" or "camb"."""

    def __init__(self, power: str) -> None:
        self._unit_variance = Emulator() if power == "emulator" else camb_mass_variance

    def __call__(self, values: Mapping[str, float]) -> Solution:
        cosmology = cosmology_from(values)
        if min(cosmology.omch2, cosmology.ombh2) <= 0 or cosmology.mnu < 0:
            raise ImpossiblePoint("a matter density is negative")
        unit_variance = self._unit_variance(cosmology)
        sigma_8, a_s = amplitudes_from(values, unit_variance.sigma_8)
        return Solution(cosmology, background(cosmology), unit_variance.with_sigma_8(sigma_8), a_s)
