"""The DES weak-lensing mass M_WL against the halo mass."""

import math

import numpy as np

from spt_des_likelihood.cosmology.grids import PIVOT_MASS
from spt_des_likelihood.dataset.calibration import MassBias
from spt_des_likelihood.model.population import INTERCEPT, LN_SCATTER, SCATTER_SLOPE, SLOPE, Parameters
from spt_des_likelihood.numerics.arrays import Floats

SECTION = "des_lensing"
#: Each is in units of its own standard deviation.
PARAMETERS = ("bias_1", "bias_2", "bias_slope", "scatter", "scatter_slope")
POWER_LAW_SECTION = "lensing_mass_relation"
POWER_LAW_PARAMETERS = (
    *("ln_amplitude", "mass_slope", "redshift_slope"),
    *("ln_variance", "variance_mass_slope", "variance_redshift_slope"),
)

#: The M_0 of B Eq. 36, in Msun/h.
RELATION_PIVOT_MASS = 2e14
_PIVOT_OFFSET = math.log(PIVOT_MASS / RELATION_PIVOT_MASS)
#: B Eq. 39: the differences between two hydrodynamical simulations, added in quadrature.
BARYON_ERROR = {"bias_1": 0.02, "bias_slope": 0.018, "scatter": 0.25, "scatter_slope": 0.59}


class LensingMassRelation:
    """ln(M_WL / PIVOT_MASS) against mass, B Eq. 36 to 39. It is linear in its parameters."""

    section = SECTION

    def __init__(self, table: MassBias, redshift: Floats) -> None:
        def with_baryons(name: str, error: list[float] | float) -> Floats:
            return np.asarray(np.hypot(error, BARYON_ERROR[name]))

        def at_redshift(values: list[float] | Floats) -> Floats:
            return np.interp(redshift, table.redshifts, values)

        bias_1 = np.copysign(with_baryons("bias_1", table.bias_error_1), table.bias_error_1)
        bias_slope = with_baryons("bias_slope", table.mass_slope_error)
        scatter_slope = with_baryons("scatter_slope", table.variance_slope_error)
        # The first entry is the relation with all parameters 0; the rest are its derivatives.
        terms = np.zeros((1 + len(PARAMETERS), 4, len(redshift)))
        terms[0, INTERCEPT] = at_redshift(table.ln_bias) - _PIVOT_OFFSET
        terms[0, SLOPE] = table.mass_slope
        terms[0, LN_SCATTER] = at_redshift(table.ln_variance) / 2
        terms[0, SCATTER_SLOPE] = table.variance_slope / 2
        terms[1, INTERCEPT] = at_redshift(bias_1)
        terms[2, INTERCEPT] = at_redshift(table.bias_error_2)
        terms[3, SLOPE] = bias_slope
        terms[4, LN_SCATTER] = at_redshift(with_baryons("scatter", table.ln_variance_error)) / 2
        terms[5, SCATTER_SLOPE] = scatter_slope / 2
        terms[:, INTERCEPT] += _PIVOT_OFFSET * terms[:, SLOPE]
        terms[:, LN_SCATTER] += _PIVOT_OFFSET * terms[:, SCATTER_SLOPE]
        self._terms = terms

    def __call__(self, parameters: Parameters) -> Floats:
        values = np.array([1.0, *(parameters[SECTION][name] for name in PARAMETERS)])
        relation = np.einsum("p,prh->rh", values, self._terms)
        return relation


def without_mean_bias(table: MassBias) -> MassBias:
    """S Table 1: for a model profile that is the simulations' own mean, only errors and scatter remain."""
    return table.model_copy(update={"ln_bias": [0.0] * len(table.redshifts), "mass_slope": 1.0})


class PowerLawLensingMass:
    """ln(M_WL / PIVOT_MASS) against mass, S Eq. 27 and 28."""

    section = POWER_LAW_SECTION

    def __init__(self, redshift: Floats) -> None:
        self._evolution = np.log((1 + redshift) / 1.6)

    def __call__(self, parameters: Parameters) -> Floats:
        values, relation = parameters[POWER_LAW_SECTION], np.empty((4, len(self._evolution)))
        relation[INTERCEPT] = values["ln_amplitude"] + values["redshift_slope"] * self._evolution
        relation[SLOPE] = values["mass_slope"]
        relation[LN_SCATTER] = (
            values["ln_variance"] + values["variance_redshift_slope"] * self._evolution
        ) / 2
        relation[SCATTER_SLOPE] = values["variance_mass_slope"] / 2
        return relation
