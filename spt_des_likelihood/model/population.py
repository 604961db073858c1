"""What all observables share: a log-normal relation to mass, with correlated scatter."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from spt_des_likelihood.dataset.survey import Fields
from spt_des_likelihood.errors import ImpossiblePoint
from spt_des_likelihood.numerics.arrays import Floats, Integers, Mask, Real, Strings
from spt_des_likelihood.numerics.simd.jit import formula

#: Values by section and name, as in a CosmoSIS values file.
Parameters: TypeAlias = Mapping[str, Mapping[str, float]]

#: A relation is an array of shape (4, halos) with these rows. With m = ln(M / PIVOT_MASS), the
#: logarithm of the observable has mean INTERCEPT + SLOPE m and width exp(LN_SCATTER + SCATTER_SLOPE m).
INTERCEPT, SLOPE, LN_SCATTER, SCATTER_SLOPE = range(4)
POWER_LAW_PARAMETERS = ("ln_amplitude", "mass_slope", "redshift_slope", "scatter")

CORRELATION_SECTION = "scatter_correlation"
#: The intrinsic properties that scatter, in the order in which their names form a parameter's.
#: Each kind of measurement in `likelihood.measurements` adds one more.
LATENTS = ("sz", "lensing", "richness")
_SMALLEST_EIGENVALUE = 1e-9


class Sightlines(NamedTuple):
    """Where halos are: each at a redshift, behind a patch of the SZ survey."""

    redshift: Floats
    survey: Strings
    gamma: Floats
    redshift_slope_offset: Floats

    @classmethod
    def through(cls, fields: Fields, field: Integers, redshift: Floats) -> "Sightlines":
        return cls(redshift, fields.survey[field], fields.gamma[field], fields.redshift_slope_offset[field])

    @classmethod
    def joined(cls, parts: Sequence["Sightlines"]) -> "Sightlines":
        return cls._make(np.concatenate(columns) for columns in zip(*parts, strict=True))

    def select(self, rows: Integers | Mask) -> "Sightlines":
        return Sightlines._make(column[rows] for column in self)


@formula
def relation_mean(relation: Real, ln_mass: Real) -> Real:
    return relation[INTERCEPT] + relation[SLOPE] * ln_mass


@formula
def relation_scatter(relation: Real, ln_mass: Real) -> Real:
    return np.exp(relation[LN_SCATTER] + relation[SCATTER_SLOPE] * ln_mass)


@formula
def scattered(relation: Real, ln_mass: Real, deviate: Real) -> Real:
    """The logarithm of the observable, `deviate` standard deviations from its mean."""
    return relation_mean(relation, ln_mass) + relation_scatter(relation, ln_mass) * deviate


def ln_scatter(parameters: Parameters, section: str) -> float:
    if not parameters[section]["scatter"] > 0:
        raise ImpossiblePoint(f"[{section}] scatter is not positive")
    return float(np.log(parameters[section]["scatter"]))


def correlation_matrix(parameters: Parameters, latents: Sequence[str] = LATENTS) -> Floats:
    """B Eq. 46 without its widths, for these `latents`. A correlation not given is 0.

    The whole matrix must be positive definite, whichever part of it is asked for.
    """
    matrix = whole_correlation_matrix(parameters, latents)
    if not np.linalg.eigvalsh(matrix)[0] > _SMALLEST_EIGENVALUE:
        raise ImpossiblePoint(f"[{CORRELATION_SECTION}] is not a positive-definite matrix")
    return matrix[: len(latents), : len(latents)].copy()


def whole_correlation_matrix(parameters: Parameters, latents: Sequence[str] = LATENTS) -> Floats:
    """For these `latents`, and then any others that are named. It is not checked."""
    pairs = {tuple(name.split("_")): value for name, value in parameters.get(CORRELATION_SECTION, {}).items()}
    names = list(dict.fromkeys([*latents, *(each for pair in pairs for each in pair)]))
    matrix = np.identity(len(names))
    for pair, value in pairs.items():
        row, column = map(names.index, pair)
        matrix[row, column] = matrix[column, row] = value
    return matrix
