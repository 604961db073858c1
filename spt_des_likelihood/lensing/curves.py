"""The form of a shear likelihood: a curve in the lensing mass, one for each lens.

It is a polynomial in `_compressed` mass, from no mass at all up to a ceiling that the data rule out.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats, Integers, Real, Strings
from spt_des_likelihood.numerics.polynomials import ChebyshevGrid, horner
from spt_des_likelihood.numerics.simd.jit import formula
from spt_des_likelihood.numerics.simd.records import Rows, record

#: A polynomial with more terms would lose its digits.
MAX_TERMS = 26
#: This far below the ceiling in ln M_WL, there is no shear.
_SPAN = 28.0
#: Shear may exceed the ceiling's by this many standard deviations.
_EXCESS = 3.5


@formula
def _compressed(below_ceiling: Real) -> Real:
    """Runs from 0 to 1 much as the cube root of the mass does, but needs no exponential."""
    base = np.maximum(1 - below_ceiling * (1 / _SPAN), 0.0)
    fourth = (base * base) * (base * base)
    return fourth * fourth


@record
class Curve(NamedTuple):
    """ln P(g_t | M_WL) for each lens. A table of curves has these fields as its rows."""

    ceiling: Real  #: in ln(M_WL / PIVOT_MASS)
    end_slope: Real  #: of ln P there, against the compressed mass
    end_curvature: Real  #: half its second derivative, always below 0
    polynomial: Rows

    def ln_likelihood(self, ln_mass: Real) -> Real:
        """At ln_mass = ln(M_WL / PIVOT_MASS). Past the ceiling it falls as chi^2 would."""
        compressed = _compressed(self.ceiling - ln_mass)
        inside = np.minimum(compressed, 1.0)
        beyond = compressed - inside
        return horner(2 * inside - 1, self.polynomial) + beyond * (
            self.end_slope + self.end_curvature * beyond
        )


class CurveGrid(NamedTuple):
    """The masses at which ln P is computed, and the linear maps from those values to a `Curve`."""

    below_ceiling: Floats  #: in ln M_WL, for each node
    to_end: Floats  #: the first and second derivatives at the ceiling, shape (2, nodes)
    to_polynomial: Floats  #: shape (terms, nodes)

    @classmethod
    def of(cls, size: int) -> "CurveGrid":
        """`size` Chebyshev nodes in the compressed mass, fitted by at most `MAX_TERMS` terms."""
        grid, fitted = ChebyshevGrid(0.0, 1.0, size), ChebyshevGrid(0.0, 1.0, min(size, MAX_TERMS))
        series = np.linalg.inv(chebyshev.chebvander(grid.unit_nodes, size - 1))[: fitted.size]
        resampled = chebyshev.chebvander(fitted.unit_nodes, fitted.size - 1) @ series
        to_end = np.vstack([fitted.interpolation([1.0], derivative=order) for order in (1, 2)]) @ resampled
        return cls(_SPAN * (1 - grid.nodes**0.125), to_end, fitted.to_coefficients @ resampled)

    def empty_table(self, lenses: int) -> Floats:
        return np.empty((len(Curve._fields) - 1 + len(self.to_polynomial), lenses))


@formula
def fit_curve(grid: CurveGrid, ln_likelihood: Real, polynomial: Real) -> tuple[Real, Real]:
    """Fill a curve's `polynomial` from `ln_likelihood` at the grid's nodes, and return the two end terms."""
    for term in range(len(polynomial)):
        polynomial[term] = _change(grid.to_polynomial[term], ln_likelihood)
    polynomial[0] += ln_likelihood[0]
    slope = _change(grid.to_end[0], ln_likelihood)
    return slope, np.minimum(0.5 * _change(grid.to_end[1], ln_likelihood), -1.5 * abs(slope))


@formula
def _change(weights: Floats, values: Real) -> Real:
    """The first value is set apart, so that rounding does not scale with it."""
    total = 0.0
    for node in range(1, len(values)):
        total += weights[node] * (values[node] - values[0])
    return total


def find_ceilings(
    predict: Callable[[Floats], Sequence[Floats]],
    limit: float,
    lens: Integers,
    shear: Floats,
    error: Floats,
    names: Strings,
) -> tuple[Floats, Floats]:
    """For each lens, a mass that is ruled out with room to spare, and the signal-to-noise ratio.

    `predict` takes each lens's ln(M_WL / PIVOT_MASS), and gives each annulus's shear and convergence, which
    must stay below `limit`. The ratio is the measured one or, if higher, that of the pivot mass.
    A lens whose shear needs a higher convergence is refused, by its entry in `names`.
    """

    def strength(ln_mass: Floats) -> tuple[Floats, Floats, Floats]:
        predicted, convergence = predict(ln_mass)
        expected = np.sqrt(np.bincount(lens, (predicted / error) ** 2))
        measured = np.bincount(lens, predicted * shear / error**2) / np.maximum(expected, 1e-30)
        return expected, measured, np.bincount(lens, convergence > limit)

    at_pivot, measured, _ = strength(np.zeros(lens.max() + 1))
    ruled_out = 1.5 * np.maximum(measured, 0) + 10
    ceiling, step = np.ones(len(at_pivot)), 2.5
    for _ in range(8):
        expected, _, too_strong = strength(ceiling)
        ceiling += np.where((expected > ruled_out) | (too_strong > 0), -step, step)
        step /= 2
    expected, at_ceiling, _ = strength(ceiling)
    if len(absurd := names[at_ceiling > expected + _EXCESS]):
        others = f", and so are those of {len(absurd) - 1} more clusters" * (len(absurd) > 1)
        raise InputError(
            f"the shear of {absurd[0]} is stronger than any halo gives in the weak regime{others}; "
            "mend its g_t, which may have a wrong unit, or exclude it by removing its rows from the profiles"
        )
    return ceiling, np.maximum(at_pivot, np.abs(measured))
