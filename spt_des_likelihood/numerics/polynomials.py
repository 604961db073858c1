"""Polynomial interpolation on Chebyshev nodes. Coefficients run from the constant term up."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial, chebyshev
from numpy.typing import ArrayLike

from spt_des_likelihood.numerics.arrays import Floats, Real
from spt_des_likelihood.numerics.simd.jit import formula


def fit_polynomial(
    function: Callable[[Floats], Floats], low: float, high: float, *, degree: int
) -> tuple[float, ...]:
    """Coefficients of a near-minimax polynomial for `function` between `low` and `high`."""
    series = Chebyshev.interpolate(function, degree, domain=(low, high))
    return tuple(series.convert(kind=Polynomial).coef.tolist())


@formula
def horner(x: Real, coefficients: Real) -> Real:
    """Evaluate a polynomial with an even or odd number of terms, at least two."""
    # Even and odd powers are summed apart, so that the processor can overlap the two chains.
    square = x * x
    count = len(coefficients)
    upper, lower = coefficients[count - 1], coefficients[count - 2]
    for index in range(count - 3, 0, -2):
        upper = upper * square + coefficients[index]
        lower = lower * square + coefficients[index - 1]
    if count % 2:
        return upper * square + coefficients[0] + lower * x
    return upper * x + lower


@formula
def clip(x: Real, low: Real, high: Real) -> Real:
    return np.minimum(np.maximum(x, low), high)


@dataclass(frozen=True)
class ChebyshevGrid:
    """`size` Chebyshev-Lobatto nodes from `low` to `high`, both included."""

    low: float
    high: float
    size: int

    @cached_property
    def unit_nodes(self) -> Floats:
        """The nodes on the interval from -1 to 1."""
        return chebyshev.chebpts2(self.size)

    @cached_property
    def nodes(self) -> Floats:
        return self.low + (self.high - self.low) * (self.unit_nodes + 1) / 2

    def to_unit(self, x: Real) -> Real:
        """Map the grid's interval onto -1 to 1."""
        return (2 * x - self.low - self.high) / (self.high - self.low)

    @cached_property
    def _to_series(self) -> Floats:
        return np.linalg.inv(chebyshev.chebvander(self.unit_nodes, self.size - 1)).astype(float)

    @cached_property
    def to_coefficients(self) -> Floats:
        """The matrix from values at the nodes to a polynomial in the unit variable."""
        return np.stack([chebyshev.cheb2poly(series) for series in self._to_series.T], axis=1)

    @cached_property
    def to_highest_orders(self) -> Floats:
        """The matrix, shape (2, size), to the last two terms of the values' cosine transform."""
        return self._to_series[-2:] * [[1], [2]]

    def interpolation(self, x: ArrayLike, *, derivative: int = 0) -> Floats:
        """The matrix, shape (x, size), from values at the nodes to values at `x`.

        A `derivative` of -1 gives the integral from `low`.
        """
        half_length = (self.high - self.low) / 2
        if derivative < 0:
            series = chebyshev.chebint(self._to_series, -derivative, lbnd=-1, scl=half_length)
        else:
            series = chebyshev.chebder(self._to_series, derivative, scl=1 / half_length)
        return chebyshev.chebvander(self.to_unit(np.asarray(x)), len(series) - 1) @ series
