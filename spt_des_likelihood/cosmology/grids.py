"""The fixed grids on which the stages hand cosmological functions to one another."""

import math

import numpy as np

from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.numerics.polynomials import ChebyshevGrid, horner
from spt_des_likelihood.numerics.simd.jit import kernel
from spt_des_likelihood.numerics.simd.lanes import as_lanes, in_batches

MAX_CLUSTER_REDSHIFT = 3.0
MAX_SOURCE_REDSHIFT = 10.0
#: The pivots of the scaling relations, B Eq. 41 and 44. Masses are handled as ln(M / PIVOT_MASS), in Msun/h.
PIVOT_MASS, PIVOT_REDSHIFT = 3e14, 0.6

#: In ln(1 + z), for distances.
DISTANCE_GRID = ChebyshevGrid(0.0, math.log1p(MAX_SOURCE_REDSHIFT), 32)
#: In ln(1 + z), for sigma(M, z) and the mass function.
REDSHIFT_GRID = ChebyshevGrid(0.0, math.log1p(MAX_CLUSTER_REDSHIFT), 20)
#: In ln(M / PIVOT_MASS). There are no halos outside it.
MASS_GRID = ChebyshevGrid(math.log(1e13 / PIVOT_MASS), math.log(1e16 / PIVOT_MASS), 16)
LN_MASS_MIN, LN_MASS_MAX = MASS_GRID.low, MASS_GRID.high

DISTANCE_TO_REDSHIFT_GRID = DISTANCE_GRID.interpolation(REDSHIFT_GRID.nodes)
MASSES = PIVOT_MASS * np.exp(MASS_GRID.nodes)
REDSHIFTS = np.expm1(REDSHIFT_GRID.nodes)


class RedshiftInterpolator:
    """Carries functions on `REDSHIFT_GRID` to a fixed set of redshifts."""

    def __init__(self, redshifts: Floats) -> None:
        self._count = len(redshifts)
        padded = in_batches(np.arange(self._count)).ravel()
        self._unit_redshifts = REDSHIFT_GRID.to_unit(np.log1p(redshifts))[padded]

    def __call__(self, values: Floats) -> Floats:
        """Map shape (functions, grid) to (functions, redshifts)."""
        coefficients = values @ REDSHIFT_GRID.to_coefficients.T
        return _evaluate(coefficients, self._unit_redshifts, self._count)


@kernel
def _evaluate(polynomials: Floats, points: Floats, count: int) -> Floats:
    values = np.empty((len(polynomials), count))
    spare = np.empty_like(points)
    point_lanes, value_lanes = as_lanes(points), as_lanes(spare)
    for row, polynomial in enumerate(polynomials):
        for batch in range(len(point_lanes)):
            value_lanes[batch] = horner(point_lanes[batch], polynomial)
        for column in range(count):
            values[row, column] = spare[column]
    return values
