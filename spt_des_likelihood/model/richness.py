"""Optical richness: its intrinsic value, and the two models of the noise in measuring it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.model.population import INTERCEPT, Parameters, ln_scatter
from spt_des_likelihood.numerics.arrays import Floats, Real
from spt_des_likelihood.numerics.normal import ln_normal_cdf, ln_normal_pdf
from spt_des_likelihood.numerics.simd.jit import formula

SECTION = "richness_relation"
WISE_SECTION = "wise_richness_relation"


class RichnessRelation:
    """ln(intrinsic richness) against mass, B Eq. 44, with its own parameters from `wise_redshift` up."""

    def __init__(self, redshift: Floats, wise_redshift: float | None) -> None:
        is_wise = redshift >= (wise_redshift or np.inf)
        #: The sections that these redshifts need.
        self.sections = [SECTION] * bool(np.any(~is_wise)) + [WISE_SECTION] * bool(np.any(is_wise))
        self._section = (is_wise & (len(self.sections) > 1)).astype(np.int64)
        self._evolution = np.log((1 + redshift) / 1.6)

    def __call__(self, parameters: Parameters) -> Floats:
        def rows(section: str) -> tuple[float, ...]:
            values = parameters[section]
            at_pivot = (values["ln_amplitude"], values["mass_slope"], ln_scatter(parameters, section), 0.0)
            return *at_pivot, values["redshift_slope"]

        table = np.array([rows(section) for section in self.sections]).T.take(self._section, axis=1)
        table[INTERCEPT] += table[-1] * self._evolution
        return table[:-1]


#: The rows of `noise_data`.
RICHNESS, LN_RICHNESS = range(2)


def noise_data(richness: Floats) -> Floats:
    """Observed richnesses, or cuts on them, in the form that a `RichnessNoise` takes."""
    return np.array([richness, np.log(richness)])


class RichnessNoise(NamedTuple):
    """One noise model, for the cluster's own term, the richness cut and the mocks."""

    #: ln P(observed richness | ln intrinsic richness), a density in richness.
    ln_density: Callable[[Real, Real], Real]
    #: ln P(observed richness > cut | ln intrinsic richness).
    ln_exceeds: Callable[[Real, Real], Real]
    #: The observed richness for ln(intrinsic richness) and a unit-normal deviate.
    observe: Callable[[Floats, Floats], Floats]


@formula
def _lognormal_deviate(ln_intrinsic: Real, data: Real) -> Real:
    return (data[LN_RICHNESS] - ln_intrinsic) * np.exp(0.5 * ln_intrinsic)


@formula
def _lognormal_density(ln_intrinsic: Real, data: Real) -> Real:
    return ln_normal_pdf(_lognormal_deviate(ln_intrinsic, data)) + 0.5 * ln_intrinsic - data[LN_RICHNESS]


@formula
def _lognormal_exceeds(ln_intrinsic: Real, data: Real) -> Real:
    return ln_normal_cdf(-_lognormal_deviate(ln_intrinsic, data))


@formula
def _gaussian_deviate(ln_intrinsic: Real, data: Real) -> Real:
    width = np.exp(0.5 * ln_intrinsic)
    return data[RICHNESS] / width - width


@formula
def _gaussian_density(ln_intrinsic: Real, data: Real) -> Real:
    return ln_normal_pdf(_gaussian_deviate(ln_intrinsic, data)) - 0.5 * ln_intrinsic


@formula
def _gaussian_exceeds(ln_intrinsic: Real, data: Real) -> Real:
    return ln_normal_cdf(-_gaussian_deviate(ln_intrinsic, data))


NOISE_MODELS = {
    # B Eq. 45: ln(richness) has variance 1 / intrinsic richness.
    "lognormal": RichnessNoise(
        _lognormal_density, _lognormal_exceeds, lambda x, deviate: np.exp(x + deviate * np.exp(-x / 2))
    ),
    # S Eq. 25: richness has variance equal to the intrinsic richness.
    "gaussian": RichnessNoise(
        _gaussian_density, _gaussian_exceeds, lambda x, deviate: np.exp(x) + deviate * np.exp(x / 2)
    ),
}
