"""Gauss quadrature: the classical rules in tables, and a rule for any discrete measure."""

from collections.abc import Callable

import numpy as np
from scipy.special import roots_hermitenorm, roots_legendre

from spt_des_likelihood.numerics.arrays import Floats, LaneArray, Real
from spt_des_likelihood.numerics.simd.jit import formula
from spt_des_likelihood.numerics.simd.lanes import in_every_lane

#: The rows of a rule.
NODE, LN_WEIGHT = range(2)
#: `gauss_rule` finds roots from a polynomial's coefficients, which loses digits at higher orders.
MAX_CUSTOM_ORDER = 14
#: The rows that `gauss_rule` needs in its `scratch`.
SCRATCH_ROWS = 7


def _table(rule: Callable[[int], tuple[Floats, Floats]], max_order: int) -> Floats:
    table = np.zeros((max_order + 1, 2, max_order))
    for order in range(1, max_order + 1):
        nodes, weights = rule(order)
        table[order, :, :order] = nodes, np.log(weights / weights.sum())
    return table


def hermite_rules(max_order: int) -> Floats:
    """Rules for the mean over a unit normal, indexed by order."""
    return _table(roots_hermitenorm, max_order)


def legendre_rules(max_order: int) -> Floats:
    """Rules for the mean from -1 to 1, indexed by order."""
    return _table(roots_legendre, max_order)


@formula
def gauss_rule(
    points: LaneArray, masses: LaneArray, nodes: LaneArray, weights: LaneArray, scratch: LaneArray
) -> None:
    """Fill `nodes` and `weights` with the Gauss rule for `masses` at `points`.

    The masses add up to 1, and the points should have about zero mean and unit variance.
    """
    order = len(nodes)
    centres, couplings, polynomial = scratch[0], scratch[1], scratch[2]
    _stieltjes_recurrence(points, masses, centres[:order], couplings, scratch[3], scratch[4])
    _expand_recurrence(centres[:order], couplings, polynomial, scratch[5])
    for index in range(order):
        nodes[index] = _extract_largest_root(polynomial[: order - index + 1])
    inverse_norms, inverse_norm = scratch[6], 1.0
    for degree in range(1, order):
        inverse_norm = inverse_norm / couplings[degree]
        inverse_norms[degree] = inverse_norm
    for index in range(order):
        previous, current, christoffel = 0.0, 1.0, 1.0
        for degree in range(1, order):
            following = (nodes[index] - centres[degree - 1]) * current - couplings[degree - 1] * previous
            previous, current = current, following
            christoffel += current * current * inverse_norms[degree]
        weights[index] = 1 / christoffel


@formula
def _stieltjes_recurrence(
    points: LaneArray,
    masses: LaneArray,
    centres: LaneArray,
    couplings: LaneArray,
    previous: LaneArray,
    current: LaneArray,
) -> None:
    """The monic orthogonal polynomials: p[k + 1] = (x - centres[k]) p[k] - couplings[k] p[k - 1]."""
    mean = 0.0
    for index in range(len(points)):
        previous[index], current[index] = 0.0, 1.0
        mean += masses[index] * points[index]
    centres[0], couplings[0] = mean, 1.0
    last_norm = 1.0
    for degree in range(1, len(centres)):
        centre, coupling = centres[degree - 1], couplings[degree - 1]
        norm, moment = 1e-200, 0.0
        for index in range(len(points)):
            value = (points[index] - centre) * current[index] - coupling * previous[index]
            previous[index], current[index] = current[index], value
            square = masses[index] * value * value
            norm += square
            moment += square * points[index]
        centres[degree], couplings[degree] = moment / norm, norm / last_norm
        last_norm = norm


@formula
def _expand_recurrence(
    centres: LaneArray, couplings: LaneArray, current: LaneArray, previous: LaneArray
) -> None:
    """Leave in `current` the last polynomial's coefficients, from the highest power down."""
    current[0] = 1.0
    for degree in range(len(centres)):
        current[degree + 1] = 0.0
        for power in range(degree + 1, 0, -1):
            value = current[power] - centres[degree] * current[power - 1]
            if power > 1:
                value -= couplings[degree] * previous[power - 2]
            previous[power], current[power] = current[power], value
        previous[0] = 1.0


@formula
def _extract_largest_root(polynomial: LaneArray) -> Real:
    """Return the largest root of a monic polynomial whose roots are real, and divide it out."""
    degree = len(polynomial) - 1
    root = -polynomial[1] * (1 / degree)
    if degree == 1:
        return root
    # Samuelson's bound, from which Laguerre's method descends on the root without overshooting.
    variance = (degree - 1) * root * root - (2 / degree) * polynomial[2]
    root += np.sqrt(np.maximum((degree - 1) * variance, 0.0))
    for _ in range(12 if degree > 2 else 0):
        value, slope, half_curvature = in_every_lane(1.0), in_every_lane(0.0), in_every_lane(0.0)
        for power in range(1, degree + 1):
            half_curvature = half_curvature * root + slope
            slope = slope * root + value
            value = value * root + polynomial[power]
        spread = (degree - 1) * ((degree - 1) * slope * slope - 2 * degree * value * half_curvature)
        step = degree * value / (abs(slope) + np.sqrt(np.maximum(spread, 1e-200)))
        root -= step
        if not np.any(abs(step) > 1e-3):  # convergence is cubic
            break
    for power in range(1, degree):
        polynomial[power] += root * polynomial[power - 1]
    return root
