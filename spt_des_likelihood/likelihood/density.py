"""The expected density of clusters with given measurements: B Eq. 52."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from spt_des_likelihood.cosmology.background import ln_volume_element
from spt_des_likelihood.cosmology.grids import DISTANCE_TO_REDSHIFT_GRID, MASS_GRID, RedshiftInterpolator
from spt_des_likelihood.cosmology.halos import Universe
from spt_des_likelihood.likelihood.integrators.terms import Layout, Terms
from spt_des_likelihood.likelihood.observable import Observable, State
from spt_des_likelihood.model.population import Parameters, correlation_matrix
from spt_des_likelihood.numerics.arrays import Floats

Integrator = Callable[[Terms], Floats]


class ClusterDensity:
    """ln dN / (dz dOmega d measurements) on each sightline, for each square degree."""

    def __init__(
        self, redshift: Floats, observables: Sequence[Observable], integrator: Callable[[Layout], Integrator]
    ) -> None:
        self._observables = [observable for observable in observables if len(observable.sightlines)]
        self._redshift, self._to_sightlines = redshift, RedshiftInterpolator(redshift)
        layout = Layout(len(redshift), self._observables)
        self._integrate, self._latents = integrator(layout), layout.latents

    def __call__(
        self, parameters: Parameters, universe: Universe, lensing_curves: Mapping[str, Floats] | None = None
    ) -> Floats:
        geometry = np.array(universe.background[:2]) @ DISTANCE_TO_REDSHIFT_GRID.T
        polynomials = MASS_GRID.to_coefficients @ universe.ln_mass_function
        by_bin = (
            np.hsplit(polynomials, len(universe.growth_edges) + 1) if universe.growth_edges else [polynomials]
        )
        table = self._to_sightlines(np.concatenate([geometry, *by_bin]))
        distance, ln_expansion_rate, mass_function = table[0], table[1], table[2:]
        if universe.growth_edges:
            tables = mass_function.reshape(-1, MASS_GRID.size, len(distance))
            mass_function = np.choose(universe.table_at(self._redshift), tables)
        state = State(parameters, universe.background, distance, ln_expansion_rate, lensing_curves or {})
        evaluated = [observable.evaluate(state) for observable in self._observables]
        ln_integral = self._integrate(
            Terms.of(mass_function, evaluated, correlation_matrix(parameters, self._latents))
        )
        return ln_integral + ln_volume_element(distance, ln_expansion_rate)
