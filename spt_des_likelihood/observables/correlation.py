"""The correlations between the latents' scatters, B Eq. 46."""

from collections.abc import Sequence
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
    matrix, least = whole_correlation_matrix(parameters, latents)
    if not least > _SMALLEST_EIGENVALUE:
        raise ImpossiblePoint(f"[{CORRELATION}] is not a positive-definite matrix")
    return matrix[: len(latents), : len(latents)].copy()


def whole_correlation_matrix(parameters: Parameters, latents: Sequence[str] = ()) -> tuple[Floats, float]:
    """For these `latents` and then any others that are named, with its least eigenvalue."""
    pairs = {tuple(name.split("_")): value for name, value in parameters.get(CORRELATION, {}).items()}
    names = list(dict.fromkeys([*latents, *(each for pair in pairs for each in pair)]))
    matrix = np.identity(max(len(names), 1))
    for pair, value in pairs.items():
        row, column = map(names.index, pair)
        matrix[row, column] = matrix[column, row] = value
    return matrix, np.linalg.eigvalsh(matrix)[0]
