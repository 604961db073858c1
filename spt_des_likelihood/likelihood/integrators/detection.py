"""The outermost integral, over ln zeta.

P(xi | zeta) has a plateau and a floor, so no normal rule suits it. It is multiplied by a normal
approximation to the rest of the integrand and sampled finely, which is cheap. The Gauss rule of
that measure then needs the costly rest at a few nodes only.
"""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.likelihood.integrators.block import Block, apply_ln_likelihood
from spt_des_likelihood.likelihood.observables.sz import LN_ZETA_MIN, XI_HIGH, XI_LOW
from spt_des_likelihood.model.sz import ln_zeta_for, mean_xi
from spt_des_likelihood.numerics.arrays import Floats, LaneArray, Real
from spt_des_likelihood.numerics.gauss_rules import LN_WEIGHT, NODE, SCRATCH_ROWS, gauss_rule
from spt_des_likelihood.numerics.polynomials import clip
from spt_des_likelihood.numerics.simd.jit import formula

#: The measure is sampled wherever it may be within exp(-_DEPTH) of its peak.
_DEPTH = 12.0
#: The rows that the functions below need in their `scratch`.
MEASURE_ROWS = 2 + SCRATCH_ROWS
_POINTS, _MASSES = range(2)


class Rest(NamedTuple):
    """The approximation to all of the integrand but P(xi | zeta): a normal, skewed about `reference`."""

    centre: Real
    precision: Real
    reference: Real  #: a guess at where the whole integrand peaks
    cubic: Real


class Measure(NamedTuple):
    ln_total: Real
    mean: Real
    width: Real


@formula
def _penalty(rest: Rest, ln_zeta: Real) -> Real:
    return 0.5 * rest.precision * (ln_zeta - rest.centre) * (ln_zeta - rest.centre)


@formula
def _ln_rest(rest: Rest, ln_zeta: Real) -> Real:
    # The cubic term levels off before it can outgrow the quadratic one.
    offset = ln_zeta - rest.reference
    skew = rest.cubic * offset
    return rest.precision * skew * offset * offset / (rest.precision + 2.5 * abs(skew)) - _penalty(
        rest, ln_zeta
    )


@formula
def _window(data: LaneArray, rest: Rest) -> tuple[Real, Real]:
    """Bounds outside which the measure, skew aside, is `_DEPTH` below its value at the reference."""
    floor = data[LN_ZETA_MIN]
    reference = np.maximum(rest.reference, floor)
    xi = mean_xi(reference)
    miss = xi - clip(xi, data[XI_LOW], data[XI_HIGH])
    budget = _DEPTH + 0.5 * miss * miss + _penalty(rest, reference)
    reach = np.sqrt(2 * budget / rest.precision)
    low = np.maximum(rest.centre - reach, floor)
    for _ in range(2):
        spare = budget - _penalty(rest, clip(rest.centre, low, reference))
        low = ln_zeta_for(data[XI_LOW] - np.sqrt(2 * spare), low)
    spare = budget - _penalty(rest, np.maximum(rest.centre, reference))
    high = ln_zeta_for(data[XI_HIGH] + np.sqrt(2 * spare), reference)
    return low, np.minimum(high, rest.centre + reach)


@formula
def sample_measure(block: Block, rest: Rest, legendre: Floats, count: int, scratch: LaneArray) -> Measure:
    """Sample P(xi | zeta) times `rest` at `count` points."""
    low, high = _window(block.data[0], rest)
    middle, half_length = 0.5 * (high + low), 0.5 * np.maximum(high - low, 1e-9)
    points, masses = scratch[_POINTS, :count], scratch[_MASSES, :count]
    for index in range(count):
        points[index] = masses[index] = middle + half_length * legendre[count, NODE, index]
    apply_ln_likelihood(block, 0, masses)
    peak = -np.inf
    for index in range(count):
        masses[index] += legendre[count, LN_WEIGHT, index] + _ln_rest(rest, points[index])
        peak = np.maximum(masses[index], peak)
    total, first, second = 0.0, 0.0, 0.0
    for index in range(count):
        node = legendre[count, NODE, index]
        masses[index] = np.exp(masses[index] - peak) + 1e-20  # a Gauss rule needs enough support
        total += masses[index]
        first += masses[index] * node
        second += masses[index] * (node * node)
    share = 1 / total
    for index in range(count):
        masses[index] *= share
    mean = first * share
    width = np.sqrt(np.maximum(second * share - mean * mean, 1e-6))
    return Measure(peak + np.log(2 * half_length * total), middle + half_length * mean, half_length * width)


@formula
def write_detection_rule(
    rest: Rest, measure: Measure, count: int, scratch: LaneArray, nodes: LaneArray, ln_weights: LaneArray
) -> None:
    """Fill a rule for integrating P(xi | zeta) f(ln zeta), from the last `sample_measure`."""
    points, inverse_width = scratch[_POINTS, :count], 1 / measure.width
    for index in range(count):
        points[index] = (points[index] - measure.mean) * inverse_width
    gauss_rule(points, scratch[_MASSES], nodes, ln_weights, scratch[2:])
    for index in range(len(nodes)):
        nodes[index] = measure.mean + measure.width * clip(nodes[index], points[0], points[count - 1])
        ln_weight = np.log(np.maximum(ln_weights[index], 1e-300))
        ln_weights[index] = measure.ln_total + ln_weight - _ln_rest(rest, nodes[index])
