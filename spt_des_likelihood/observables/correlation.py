"""The correlations between the latents' scatters, B Eq. 46."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np

from spt_des_likelihood.errors import ImpossiblePoint
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.parameters import Parameter, Parameters, Section

CORRELATION = "scatter_correlation"
_SMALLEST_EIGENVALUE = 1e-9


def correlation_section(latents: Sequence[str]) -> Section:
    """A coefficient for each pair, whose name has the two in this order."""
    return Section(
        CORRELATION,
        {
            f"{a}_{b}": Parameter(
                rf"\rho_\mathrm{{{a},{b}}}", f"Between the {a} and {b} scatters", default=0.0
            )
            for a, b in combinations(latents, 2)
        },
    )


def correlation_matrix(parameters: Parameters, latents: Sequence[str] = ()) -> Floats:
    """The coefficients rho_ij for these `latents`. Their covariance is rho_ij width_i width_j.

    The whole matrix must be positive definite, whichever part of it is asked for.
    """
    if not least_eigenvalue(parameters) > _SMALLEST_EIGENVALUE:
        raise ImpossiblePoint(f"[{CORRELATION}] is not a positive-definite matrix")
    return _matrix(parameters.get(CORRELATION, {}), latents)


def least_eigenvalue(parameters: Parameters) -> float:
    """Of the matrix of all the latents that the section names."""
    return _least_eigenvalue(tuple(parameters.get(CORRELATION, {}).items()))


@lru_cache(maxsize=1)
def _least_eigenvalue(given: tuple[tuple[str, float], ...]) -> float:
    latents = sorted({latent for name, _ in given for latent in name.split("_")})
    return float(np.linalg.eigvalsh(_matrix(dict(given), latents)).min(initial=1.0))


def _matrix(given: Mapping[str, float], latents: Sequence[str]) -> Floats:
    matrix, place = np.identity(len(latents)), {latent: row for row, latent in enumerate(latents)}
    for name, value in given.items():
        first, second = name.split("_")
        if first in place and second in place:
            matrix[place[first], place[second]] = matrix[place[second], place[first]] = value
    return matrix
