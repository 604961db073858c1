"""Gauss quadrature: the classical rules in tables, and a rule for any discrete measure."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import roots_hermitenorm, roots_legendre

from spt_des_likelihood.numerics.arrays import Floats, LaneArray, Real
from spt_des_likelihood.numerics.simd.jit import formula
from spt_des_likelihood.numerics.simd.lanes import in_every_lane
from spt_des_likelihood.numerics.simd.records import record

#: `write_gauss_rule` finds roots from a polynomial's coefficients, which loses digits at higher orders.
MAX_CUSTOM_ORDER = 14


class Rule(NamedTuple):
    """An integral of f is about the sum of exp(ln_weights) f(nodes)."""

    nodes: Real
    ln_weights: Real


@record
class Rules(NamedTuple):
    """One for each order, in rows of shape (orders, nodes)."""

    nodes: Floats
    ln_weights: Floats

    def of_order(self, order: int) -> Rule:
        return Rule(self.nodes[order, :order], self.ln_weights[order, :order])


def _rules(rule: Callable[[int], tuple[Floats, Floats]], max_order: int) -> Rules:
    table = np.zeros((2, max_order + 1, max_order))
    for order in range(1, max_order + 1):
        nodes, weights = rule(order)
        table[:, order, :order] = nodes, np.log(weights / weights.sum())
    return Rules(*table)


def hermite_rules(max_order: int) -> Rules:
    """For the mean over a unit normal."""
    return _rules(roots_hermitenorm, max_order)


def legendre_rules(max_order: int) -> Rules:
    """For the mean from -1 to 1."""
    return _rules(roots_legendre, max_order)


class GaussWork(NamedTuple):
    """Room for `write_gauss_rule`. Each field is longer than the rule, and as long as the points."""

    centres: LaneArray
    couplings: LaneArray
    polynomial: LaneArray
    inverse_norms: LaneArray
    previous: LaneArray
    current: LaneArray
    standardised: LaneArray  #: for the caller's points


@formula
def write_gauss_rule(points: LaneArray, masses: LaneArray, work: GaussWork, rule: Rule) -> None:
    """Fill `rule` with the Gauss rule for `masses` at `points`: n nodes keep their first 2 n moments.

    The masses add up to 1, and the points should have about zero mean and unit variance.
    """
    order, nodes = len(rule.nodes), rule.nodes
    centres, couplings, inverse_norms = work.centres[:order], work.couplings, work.inverse_norms
    _stieltjes_recurrence(points, masses, centres, couplings, work.previous, work.current)
    _expand_recurrence(centres, couplings, work.polynomial, work.previous)
    for index in range(order):
        nodes[index] = _extract_largest_root(work.polynomial[: order - index + 1])
    inverse_norm = 1.0
    for degree in range(1, order):
        inverse_norm = inverse_norm / couplings[degree]
        inverse_norms[degree] = inverse_norm
    for index in range(order):
        previous, current, christoffel = 0.0, 1.0, in_every_lane(1.0)
        for degree in range(1, order):
            following = (nodes[index] - centres[degree - 1]) * current - couplings[degree - 1] * previous
            previous, current = current, following
            christoffel += current * current * inverse_norms[degree]
        rule.ln_weights[index] = np.log(np.maximum(1 / christoffel, 1e-300))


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
