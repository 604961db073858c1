"""The SZ signal: the unbiased significance zeta, and the measured one, xi."""

import math

import numpy as np

from spt_des_likelihood.cosmology.background import Background
from spt_des_likelihood.cosmology.grids import DISTANCE_GRID
from spt_des_likelihood.dataset.survey import Fields
from spt_des_likelihood.errors import ImpossiblePoint
from spt_des_likelihood.model.population import (
    INTERCEPT,
    LN_SCATTER,
    SLOPE,
    Parameters,
    Sightlines,
    ln_scatter,
)
from spt_des_likelihood.numerics.arrays import Floats, Integers, Real
from spt_des_likelihood.numerics.normal import ln_normal_cdf, ln_normal_pdf
from spt_des_likelihood.numerics.simd.jit import formula

SECTION = "sz_relation"
DEPTH_SECTION = "survey_depth"

#: xi is maximised over two coordinates and the filter scale.
_FITTED_PARAMETERS = 3.0
_AT_PIVOT_REDSHIFT = DISTANCE_GRID.interpolation([math.log1p(0.6)])[0]


def ln_depths(parameters: Parameters, surveys: list[str]) -> Floats:
    """ln of the factor on each survey's amplitude, which is 1 unless given."""
    depths = [parameters.get(DEPTH_SECTION, {}).get(survey, 1.0) for survey in surveys]
    if not min(depths, default=1.0) > 0:
        raise ImpossiblePoint(f"[{DEPTH_SECTION}] is not positive")
    return np.log(depths)


class SzRelation:
    """ln zeta against mass, B Eq. 41 to 43."""

    def __init__(self, sightlines: Sightlines) -> None:
        surveys, self._survey = np.unique(sightlines.survey, return_inverse=True)
        self._surveys = surveys.tolist()
        self._ln_gamma = np.log(sightlines.gamma)
        self._slope_offset = sightlines.redshift_slope_offset

    def __call__(self, parameters: Parameters, background: Background, ln_expansion_rate: Floats) -> Floats:
        """`ln_expansion_rate` is ln E(z) for each sightline."""
        values = parameters[SECTION]
        amplitudes = values["ln_amplitude"] + ln_depths(parameters, self._surveys)
        evolution = ln_expansion_rate - _AT_PIVOT_REDSHIFT @ background.ln_expansion_rate
        evolution *= self._slope_offset + values["redshift_slope"]
        relation = np.zeros((4, len(evolution)))
        relation[INTERCEPT] = amplitudes[self._survey] + self._ln_gamma + evolution
        relation[SLOPE] = values["mass_slope"]
        relation[LN_SCATTER] = ln_scatter(parameters, SECTION)
        return relation


def ln_false_rate(fields: Fields, field: Integers, xi: Floats) -> Floats:
    """ln dN / dxi of the noise peaks in a whole field: alpha of them above xi = 5 in 2500 deg^2."""
    alpha, beta = fields.false_alpha[field], fields.false_beta[field]
    with np.errstate(divide="ignore"):
        return np.log(alpha * beta * fields.area_deg2[field] / 2500) - beta * (xi - 5)


@formula
def mean_xi(ln_zeta: Real) -> Real:
    """B Eq. 40. The noise about this mean is a unit normal."""
    return np.sqrt(np.exp(2 * ln_zeta) + _FITTED_PARAMETERS)


@formula
def ln_zeta_for(xi: Real, ln_zeta_min: Real) -> Real:
    """The inverse of `mean_xi`, or `ln_zeta_min` if that is higher."""
    square = np.maximum(xi, 0.0) * xi - _FITTED_PARAMETERS
    return np.maximum(0.5 * np.log(np.maximum(square, 1e-30)), ln_zeta_min)


@formula
def ln_xi_density(ln_zeta: Real, xi: Real) -> Real:
    """ln P(xi | zeta)."""
    return ln_normal_pdf(xi - mean_xi(ln_zeta))


@formula
def ln_xi_exceeds(ln_zeta: Real, xi_min: Real) -> Real:
    """ln P(xi > xi_min | zeta)."""
    return ln_normal_cdf(mean_xi(ln_zeta) - xi_min)
