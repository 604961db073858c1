"""The abundance of halos: a published fit, its nuisance parameters, and free growth in bins of redshift."""

import math
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import Background
from spt_des_likelihood.cosmology.grids import MASS_GRID, REDSHIFT_GRID
from spt_des_likelihood.cosmology.mass_function import Overdensity, tinker_mass_function
from spt_des_likelihood.cosmology.other_fits import colossus_mass_function
from spt_des_likelihood.cosmology.power.variance import MassVariance
from spt_des_likelihood.errors import ImpossiblePoint
from spt_des_likelihood.numerics.arrays import Floats, Integers

#: ln(dn/dln M) gains `ln_amplitude` + `mass_slope` ln(M / PIVOT_MASS). Both are 0 unless given.
NUISANCE_SECTION, NUISANCE_PARAMETERS = "mass_function", ("ln_amplitude", "mass_slope")
#: In the nth bin of redshift, sigma(M, z) is multiplied by `amplitude_n`, which is 1 unless given.
GROWTH_SECTION = "growth"
#: At about the mass within 8 Mpc/h.
_AT_SIGMA_8 = MASS_GRID.interpolation([math.log(0.6)])[0]


class Universe(NamedTuple):
    """All that the clusters need of cosmology."""

    background: Background
    #: ln(dn/dln M) in (h/Mpc)^3, shape (`MASS_GRID`, `REDSHIFT_GRID`). With growth bins, one such table
    #: for each, side by side.
    ln_mass_function: Floats
    growth_edges: tuple[float, ...] = ()

    def tables(self) -> list[Floats]:
        return np.hsplit(self.ln_mass_function, len(self.growth_edges) + 1)

    def table_at(self, redshift: Floats) -> Integers:
        return np.searchsorted(self.growth_edges, redshift, side="right")


class HaloModel(NamedTuple):
    overdensity: Overdensity
    fit: str = "tinker08"
    #: The redshifts between the growth bins.
    growth_edges: tuple[float, ...] = ()

    @property
    def growth_parameters(self) -> list[str]:
        return [f"amplitude_{n + 1}" for n in range(len(self.growth_edges) + 1) if self.growth_edges]

    def universe(
        self,
        parameters: Mapping[str, Mapping[str, float]],
        variance: MassVariance,
        background: Background,
        *,
        omega_m: float,
        omega_cb: float,
    ) -> Universe:
        fit = tinker_mass_function if self.fit == "tinker08" else partial(colossus_mass_function, self.fit)
        tables = [
            fit(each, background, omega_m=omega_m, omega_cb=omega_cb, overdensity=self.overdensity)
            for each in self._variances(parameters, variance)
        ]
        table = np.hstack(tables) if self.growth_edges else tables[0]
        if given := parameters.get(NUISANCE_SECTION):
            table += given.get("ln_amplitude", 0.0) + given.get("mass_slope", 0.0) * MASS_GRID.nodes[:, None]
        return Universe(background, table, self.growth_edges)

    def binned_sigma_8(
        self, parameters: Mapping[str, Mapping[str, float]], variance: MassVariance, span: tuple[float, float]
    ) -> Floats:
        """sigma_8(z) in the middle of each growth bin, the outer two ending with `span`."""
        edges = np.array([span[0], *self.growth_edges, span[1]])
        ln_sigma = _AT_SIGMA_8 @ variance.ln_sigma
        ln_growth = REDSHIFT_GRID.interpolation(np.log1p((edges[1:] + edges[:-1]) / 2)) @ (
            ln_sigma - ln_sigma[0]
        )
        return np.exp(ln_growth) * [each.sigma_8 for each in self._variances(parameters, variance)]

    def _variances(
        self, parameters: Mapping[str, Mapping[str, float]], variance: MassVariance
    ) -> list[MassVariance]:
        amplitudes = [parameters.get(GROWTH_SECTION, {}).get(name, 1.0) for name in self.growth_parameters]
        if not min(amplitudes, default=1.0) > 0:
            raise ImpossiblePoint(f"a [{GROWTH_SECTION}] amplitude is not positive")
        return [variance.with_sigma_8(each * variance.sigma_8) for each in amplitudes] or [variance]
