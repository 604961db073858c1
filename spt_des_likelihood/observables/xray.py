"""The X-ray mass proxy Y_X, in 1e14 Msun keV, as in Bocquet et al. (2019).

At the true r500, Y = 3 (h / 0.7)^-2.5 [M500c / (1e14 0.7^1.5 A E(z)^C)]^(1 / B). The latent is ln Y as the
catalogue has it: Y [aperture / (d r500)]^aperture_slope d^2.5, where d is its distance over the true one.
"""

import math

import numpy as np

from spt_des_likelihood.cosmology.background import FIDUCIAL, background
from spt_des_likelihood.cosmology.grids import PIVOT_MASS
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.dataset.tables.table import Table
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.integration.relation import PowerLaw
from spt_des_likelihood.integration.term import Conditions, Term
from spt_des_likelihood.lensing.nfw import ln_halo_radius, ln_mass_ratio
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.observables.measurement import Measurement
from spt_des_likelihood.observables.noise import NormalNoise
from spt_des_likelihood.parameters import Parameter, Section

XRAY_RELATION = Section(
    "xray_relation",
    {
        "amplitude": Parameter(r"A_\mathrm{X}", "M500c at Y_X = 3", "1e14 Msun", blinding=1.8, positive=True),
        "mass_slope": Parameter(r"B_\mathrm{X}", "The slope of ln M500c in ln Y_X", positive=True),
        "redshift_slope": Parameter(r"C_\mathrm{X}", "Its slope in ln E(z)"),
        "scatter": Parameter(r"\sigma_\mathrm{X}", "The intrinsic scatter in ln Y_X", positive=True),
        "aperture_slope": Parameter(r"\mathrm{d}\ln Y / \mathrm{d}\ln r", "The slope of ln Y_X in ln radius"),
    },
)
#: Turns another mass definition into M500c.
_CONCENTRATION = 3.5


class Xray(Measurement):
    name = "xray"
    sections = (XRAY_RELATION,)

    def term(self, rows: Integers, table: Table, clusters: Clusters) -> Term:
        """The table has y_x and y_x_error, and the aperture_kpc and distance_mpc that they assume."""
        overdensity, one_plus_z = self.survey.manifest.overdensity, 1 + clusters.redshift[rows]
        if not overdensity.is_critical:
            raise InputError(f"{table.source}: X-ray data need a mass_definition such as 500c or 200c")
        y_x, error = table.numbers("y_x", within=(-50, 1000)), table.numbers("y_x_error", above=0)
        table.require(y_x > -5 * error, "'y_x' is far below 0; remove a cluster that has no measurement")
        aperture_mpc = table.numbers("aperture_kpc", unit="kpc", within=(50, 5000)) / 1000
        distance_mpc = table.numbers("distance_mpc", unit="Mpc", within=(10, 5000))
        fiducial = background(FIDUCIAL).at(clusters.redshift[rows])[0] / one_plus_z / FIDUCIAL.h0
        table.require(
            np.abs(np.log(distance_mpc / fiducial)) < 0.2,
            lambda row: f"'distance_mpc' must be an angular-diameter distance, so about {fiducial[row]:.0f}",
        )
        ln_m500c = ln_mass_ratio(_CONCENTRATION, 500) - ln_mass_ratio(_CONCENTRATION, overdensity.value)

        def relation(at: Conditions) -> PowerLaw:
            values = XRAY_RELATION.read(at.parameters)
            h0 = at.background.h0
            ln_rate = at.ln_expansion_rate[rows]
            ln_scale = math.log(1e14 * 0.7**1.5 * values["amplitude"] / PIVOT_MASS)
            ln_ratio = ln_m500c - (ln_scale + values["redshift_slope"] * ln_rate)
            at_r500 = math.log(3 * (h0 / 0.7) ** -2.5) + ln_ratio / values["mass_slope"]
            # The catalogue's distance over the true one, and its aperture over r500 at the pivot mass.
            ln_stretch = np.log(distance_mpc * h0 * one_plus_z / at.distance[rows])
            ln_aperture = np.log(aperture_mpc * h0) - ln_stretch - ln_halo_radius(ln_m500c, ln_rate, 500)
            return PowerLaw(
                intercept=at_r500 + values["aperture_slope"] * ln_aperture + 2.5 * ln_stretch,
                slope=1 / values["mass_slope"] - values["aperture_slope"] / 3,
                ln_scatter=math.log(values["scatter"]),
            )

        return self.term_of(rows, relation, NormalNoise.of(y_x, error))

    def plan(self, xi: Floats, redshift: Floats, relative_error: float) -> dict[str, Floats]:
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

    def observe(self, planned: NormalNoise, latent: Floats, deviates: Floats) -> dict[str, Floats]:
        return {"y_x": planned.drawn(latent, deviates)}
