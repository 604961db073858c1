"""The velocity dispersion of a cluster's galaxies along the line of sight, in its rest frame.

The latent is ln(dispersion / (km/s)), with mean ln_amplitude + mass_slope ln(M / 3e14) + redshift_slope
ln E(z). Both slopes are 1/3 for a halo in virial equilibrium within a critical overdensity.
"""

import math

import numpy as np

from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.dataset.tables.table import Table
from spt_des_likelihood.integration.relation import PowerLaw
from spt_des_likelihood.integration.term import Conditions, Term
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.observables.measurement import Measurement
from spt_des_likelihood.observables.noise import LogNormalNoise
from spt_des_likelihood.parameters import Parameter, Section

DISPERSION_RELATION = Section(
    "dispersion_relation",
    {
        "ln_amplitude": Parameter(
            r"\ln A_v", "The mean ln(dispersion in km/s) at M = 3e14 Msun/h and z = 0", blinding=0.1
        ),
        "mass_slope": Parameter("B_v", "Its slope in ln(M / 3e14)"),
        "redshift_slope": Parameter("C_v", "Its slope in ln E(z)"),
        "scatter": Parameter(r"\sigma_v", "The intrinsic scatter in ln dispersion", positive=True),
    },
)


class Dispersion(Measurement):
    name = "dispersion"
    sections = (DISPERSION_RELATION,)

    def term(self, rows: Integers, table: Table, clusters: Clusters) -> Term:
        """The table has dispersion_km_s, and ln_error, which is the error in its logarithm."""
        dispersion = table.numbers("dispersion_km_s", unit="km/s", within=(20, 9000))
        ln_error = table.numbers("ln_error", above=0)
        table.require(ln_error <= 1, "'ln_error' is above 1; give the error divided by the dispersion")

        def relation(at: Conditions) -> PowerLaw:
            values = DISPERSION_RELATION.read(at.parameters)
            intercept = values["ln_amplitude"] + values["redshift_slope"] * at.ln_expansion_rate[rows]
            return PowerLaw(intercept, values["mass_slope"], math.log(values["scatter"]))

        return self.term_of(rows, relation, LogNormalNoise.of(dispersion, ln_error))

    def plan(self, xi: Floats, redshift: Floats, relative_error: float) -> dict[str, Floats]:
        """Every cluster has the `relative_error`."""
        return {"dispersion_km_s": np.full(len(xi), 1000.0), "ln_error": np.full(len(xi), relative_error)}

    def observe(self, planned: LogNormalNoise, latent: Floats, deviates: Floats) -> dict[str, Floats]:
        return {"dispersion_km_s": planned.drawn(latent, deviates)}
