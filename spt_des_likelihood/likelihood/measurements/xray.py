"""The X-ray mass proxy Y_X, in 1e14 Msun keV, as in Bocquet et al. (2019)."""

import math
from typing import ClassVar

import numpy as np

from spt_des_likelihood.cosmology.background import FIDUCIAL, background
from spt_des_likelihood.cosmology.grids import PIVOT_MASS
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.dataset.manifest import Manifest
from spt_des_likelihood.dataset.tables.table import Table
from spt_des_likelihood.errors import ImpossiblePoint, InputError
from spt_des_likelihood.lensing.nfw import ln_halo_radius, ln_mass_ratio
from spt_des_likelihood.likelihood.measurements import Measurement
from spt_des_likelihood.likelihood.observable import State
from spt_des_likelihood.model.population import INTERCEPT, LN_SCATTER, SLOPE, ln_scatter
from spt_des_likelihood.numerics.arrays import Floats, Integers, Real
from spt_des_likelihood.numerics.normal import ln_normal_pdf
from spt_des_likelihood.numerics.simd.jit import formula

#: Turns another mass definition into M500c.
_CONCENTRATION = 3.5
_VALUE, _INVERSE_ERROR, _LN_ERROR = range(3)


@formula
def _normal_in_y(ln_y: Real, data: Real) -> Real:
    return ln_normal_pdf((data[_VALUE] - np.exp(ln_y)) * data[_INVERSE_ERROR]) - data[_LN_ERROR]


class Xray(Measurement):
    """The latent variable is ln Y_X as the catalogue would have it: in its aperture, at its distance."""

    latent = "xray"
    section = "xray_relation"
    parameters = ("amplitude", "mass_slope", "redshift_slope", "scatter", "aperture_slope")
    hidden: ClassVar = {"amplitude": 1.8}

    def __init__(self, sightlines: Integers, table: Table, clusters: Clusters, manifest: Manifest) -> None:
        if not manifest.overdensity.is_critical:
            raise InputError(f"{table.source}: X-ray data need a mass_definition such as 500c or 200c")
        y_x, error = table.numbers("y_x", within=(-50, 1000)), table.numbers("y_x_error", above=0)
        table.require(y_x > -5 * error, "'y_x' is far below 0; remove a cluster that has no measurement")
        self._aperture_mpc = table.numbers("aperture_kpc", unit="kpc", within=(50, 5000)) / 1000
        self._distance_mpc = table.numbers("distance_mpc", unit="Mpc", within=(10, 5000))
        self._one_plus_z = 1 + clusters.redshift[sightlines]
        fiducial = background(FIDUCIAL).at(clusters.redshift[sightlines])[0] / self._one_plus_z / 0.7
        table.require(
            np.abs(np.log(self._distance_mpc / fiducial)) < 0.2,
            lambda row: f"'distance_mpc' must be an angular-diameter distance, so about {fiducial[row]:.0f}",
        )
        self._ln_m500c = ln_mass_ratio(_CONCENTRATION, 500) - ln_mass_ratio(
            _CONCENTRATION, manifest.overdensity.value
        )
        self._data = np.array([y_x, 1 / error, np.log(error)])

        self.sightlines, self.ln_likelihood = sightlines, _normal_in_y
        typical = np.maximum(y_x, error)
        self.guess = np.array([np.log(typical), (typical / error) ** 2])
        self.order = np.array([3, 5, 8])[np.digitize(error / typical, [0.08, 0.2])]

    def evaluate(self, state: State) -> tuple[Floats, Floats]:
        values, h0 = state.parameters[self.section], state.background.h0
        if not min(values["amplitude"], values["mass_slope"]) > 0:
            raise ImpossiblePoint(f"[{self.section}] amplitude or mass_slope is not positive")
        ln_rate = state.ln_expansion_rate[self.sightlines]
        ln_scale = (
            math.log(1e14 * 0.7**1.5 * values["amplitude"] / PIVOT_MASS) + values["redshift_slope"] * ln_rate
        )
        at_r500 = math.log(3 * (h0 / 0.7) ** -2.5) + (self._ln_m500c - ln_scale) / values["mass_slope"]
        # The catalogue's distance over the true one, and its aperture over r500 at the pivot mass.
        ln_stretch = np.log(self._distance_mpc * h0 * self._one_plus_z / state.distance[self.sightlines])
        ln_aperture = (
            np.log(self._aperture_mpc * h0) - ln_stretch - ln_halo_radius(self._ln_m500c, ln_rate, 500)
        )
        relation = np.zeros((4, len(ln_rate)))
        relation[INTERCEPT] = at_r500 + values["aperture_slope"] * ln_aperture + 2.5 * ln_stretch
        relation[SLOPE] = 1 / values["mass_slope"] - values["aperture_slope"] / 3
        relation[LN_SCATTER] = ln_scatter(state.parameters, self.section)
        return relation, self._data

    @classmethod
    def plan(cls, xi: Floats, redshift: Floats, relative_error: float) -> dict[str, Floats]:
        """The aperture and the error follow a rough M500c from xi, for a field of SPT-SZ's depth."""
        distance, ln_rate = background(FIDUCIAL).at(redshift)
        ln_mass = np.log(xi / 7) / 1.5
        y_x = 2.3 * np.exp(1.9 * ln_mass)
        return {
            "y_x": y_x,
            "y_x_error": relative_error * y_x,
            "aperture_kpc": 1000 * np.exp(ln_halo_radius(ln_mass, ln_rate, 500)) / FIDUCIAL.h0,
            "distance_mpc": distance / (1 + redshift) / FIDUCIAL.h0,
        }

    def observe(self, latent: Floats, deviates: Floats) -> dict[str, Floats]:
        return {"y_x": np.exp(latent) + deviates / self._data[_INVERSE_ERROR]}
