"""The expected density of clusters with given measurements, B Eq. 52: dV / (dz dOmega) times an integral."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import ln_volume_element
from spt_des_likelihood.cosmology.grids import DISTANCE_TO_REDSHIFT_GRID, MASS_GRID, RedshiftInterpolator
from spt_des_likelihood.cosmology.halos import Universe
from spt_des_likelihood.integration.integrand import Layout, Part
from spt_des_likelihood.integration.term import Conditions, Term
from spt_des_likelihood.numerics.arrays import Floats, read_only
from spt_des_likelihood.observables.correlation import correlation_matrix
from spt_des_likelihood.parameters import Parameters


class State(NamedTuple):
    """All that the likelihood needs at one point in parameter space."""

    parameters: Parameters
    universe: Universe
    #: The table of each `CurveTerm`, by its name.
    curves: Mapping[str, Floats] = MappingProxyType({})


class ClusterDensity:
    """ln dN / (dz dOmega d measurements) on sightlines at these redshifts, for each square degree."""

    def __init__(self, redshift: Floats, terms: Sequence[Term], integrator: Callable[[Layout], Any]) -> None:
        self._redshift, self._to_sightlines = redshift, RedshiftInterpolator(redshift)
        self._layout = Layout(len(redshift), terms)
        self._integrator = integrator(self._layout)

    def __call__(self, state: State) -> Floats:
        parts, ln_volume = self._parts(state)
        return self._integrator(parts)[0] + ln_volume

    def with_powers(self, state: State, of: Literal["mass", "inner"]) -> tuple[Floats, Floats]:
        """Also the means that `Quadrature` can give, shape (3, sightlines)."""
        parts, ln_volume = self._parts(state)
        results = self._integrator(parts, of)
        return results[0] + ln_volume, results[1:]

    def _parts(self, state: State) -> tuple[list[Part], Floats]:
        parameters, universe, curves = state
        geometry = np.array(universe.background[:2]) @ DISTANCE_TO_REDSHIFT_GRID.T
        polynomials = (MASS_GRID.to_coefficients @ each for each in universe.tables())
        table = self._to_sightlines(np.concatenate([geometry, *polynomials]))
        (distance, ln_expansion_rate), mass_function = read_only(table[:2]), table[2:]
        if universe.growth_edges:
            tables = mass_function.reshape(-1, MASS_GRID.size, len(distance))
            mass_function = np.choose(universe.table_at(self._redshift), tables)
        conditions = Conditions(parameters, universe.background, distance, ln_expansion_rate, curves)
        correlation = correlation_matrix(parameters, self._layout.latents)
        integrand = self._layout.integrand(mass_function, conditions, correlation)
        return self._layout.parts(integrand, parameters), ln_volume_element(distance, ln_expansion_rate)
