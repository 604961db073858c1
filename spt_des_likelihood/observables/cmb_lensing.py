"""A cluster's mass from its lensing of the CMB: the amplitude of a fitted template, with normal noise.

The latent is ln(M_CMB / (Msun/h)), the mass that the fit would give without noise. The mean of
ln(M_CMB / 3e14) is ln_amplitude + mass_slope ln(M / 3e14) + redshift_slope ln[(1 + z) / 1.6].
The template is not recomputed as the cosmology changes.
"""

import math

import numpy as np

from spt_des_likelihood.cosmology.grids import PIVOT_MASS
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.dataset.tables.table import Table
from spt_des_likelihood.dataset.tables.units import MASS
from spt_des_likelihood.integration.relation import PowerLaw
from spt_des_likelihood.integration.term import Conditions, Term
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.observables.measurement import Measurement
from spt_des_likelihood.observables.noise import NormalNoise
from spt_des_likelihood.observables.observable import evolution
from spt_des_likelihood.parameters import Parameter, Section

CMB_RELATION = Section(
    "cmb_relation",
    {
        "ln_amplitude": Parameter(r"\ln A_\mathrm{CMB}", "The mean ln(M_CMB / M) at the pivots"),
        "mass_slope": Parameter(r"B_\mathrm{CMB}", "The slope of ln M_CMB in ln(M / 3e14)"),
        "redshift_slope": Parameter(r"C_\mathrm{CMB}", "Its slope in ln[(1 + z) / 1.6]"),
        "scatter": Parameter(r"\sigma_\mathrm{CMB}", "The intrinsic scatter in ln M_CMB", positive=True),
    },
)


class CmbLensing(Measurement):
    name = "cmb"
    sections = (CMB_RELATION,)

    def term(self, rows: Integers, table: Table, clusters: Clusters) -> Term:
        """The table has mass and mass_error, in Msun/h."""
        mass, error = (table.numbers(name, unit=MASS) for name in ("mass", "mass_error"))
        table.require(
            (error >= 1e12) & (error <= 1e17),
            lambda row: f"'mass_error' is {error[row]:g}; give it in Msun/h, from 1e12 to 1e17",
        )
        # Noise puts one mass in a billion this near to 0, where another unit or a sentinel puts them all.
        table.require(
            np.abs(mass) > 1e-9 * error,
            lambda row: f"'mass' is {mass[row]:g}; give it in Msun/h, or remove a cluster that has none",
        )
        table.require(mass > -6 * error, "'mass' is over 6 errors below 0; check its sign and 'mass_error'")
        table.require(mass < 1e16 + 6 * error, "'mass' is far above 1e16 Msun/h; check its unit")
        change = evolution(clusters.redshift[rows])

        def relation(at: Conditions) -> PowerLaw:
            values = CMB_RELATION.read(at.parameters)
            intercept = math.log(PIVOT_MASS) + values["ln_amplitude"] + values["redshift_slope"] * change
            return PowerLaw(intercept, values["mass_slope"], math.log(values["scatter"]))

        return self.term_of(rows, relation, NormalNoise.of(mass, error))

    def plan(self, xi: Floats, redshift: Floats, relative_error: float) -> dict[str, Floats]:
        """The noise is the map's, so every cluster has one error: `relative_error` times 3e14 Msun/h."""
        mass = np.full(len(xi), PIVOT_MASS)
        return {"mass": mass, "mass_error": relative_error * mass}

    def observe(self, planned: NormalNoise, latent: Floats, deviates: Floats) -> dict[str, Floats]:
        return {"mass": planned.drawn(latent, deviates)}
