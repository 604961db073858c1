"""The outermost integral, over the detection's latent x.

Its likelihood has a plateau and a floor, so no normal rule suits it. It is multiplied by a normal
approximation to the rest of the integrand and sampled finely, which is cheap. The Gauss rule of
that measure then needs the costly rest at a few nodes only.
"""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.integration.batch import Batch, apply_ln_likelihood, apply_to_data
from spt_des_likelihood.integration.integrand import FAR_BELOW
from spt_des_likelihood.numerics.arrays import Integers, LaneArray, Real
from spt_des_likelihood.numerics.gauss_rules import GaussWork, Rule, write_gauss_rule
from spt_des_likelihood.numerics.polynomials import clip
from spt_des_likelihood.numerics.simd.jit import formula
from spt_des_likelihood.numerics.simd.records import record

#: The measure is sampled wherever it may be within exp(-_DEPTH) of its peak.
_DEPTH = 12.0


class Samples(NamedTuple):
    """The measure: a weight at each value of x."""

    points: LaneArray
    weights: LaneArray


@record
class Rest(NamedTuple):
    """The approximation to all of the integrand but the detection's likelihood."""

    centre: Real
    precision: Real
    reference: Real  #: a guess at where the whole integrand peaks
    cubic: Real

    def penalty(self, x: Real) -> Real:
        return 0.5 * self.precision * (x - self.centre) * (x - self.centre)

    def ln_value(self, x: Real) -> Real:
        """A parabola, and a cubic term about the reference that levels off before it can outgrow that."""
        offset = x - self.reference
        skew = self.cubic * offset
        return self.precision * skew * offset * offset / (self.precision + 2.5 * abs(skew)) - self.penalty(x)


class Measure(NamedTuple):
    ln_total: Real
    mean: Real
    width: Real


@formula
def _ask(batch: Batch, method: Integers, argument: Real, room: LaneArray) -> Real:
    room[0] = argument
    apply_to_data(batch, method, 0, room[:1])
    return room[0]


@formula
def _window(batch: Batch, rest: Rest, room: LaneArray) -> tuple[Real, Real]:
    """Bounds outside which the measure, skew aside, is `_DEPTH` below its value at the reference."""
    latent_at = batch.methods.latent_at
    floor = _ask(batch, latent_at, FAR_BELOW, room)
    reference = np.maximum(rest.reference, floor)
    misfit = _ask(batch, batch.methods.misfit, reference, room)
    budget = _DEPTH + 0.5 * misfit * misfit + rest.penalty(reference)
    reach = np.sqrt(2 * budget / rest.precision)
    low = np.maximum(rest.centre - reach, floor)
    for _ in range(2):
        spare = budget - rest.penalty(clip(rest.centre, low, reference))
        low = np.maximum(_ask(batch, latent_at, -np.sqrt(2 * spare), room), low)
    spare = budget - rest.penalty(np.maximum(rest.centre, reference))
    high = np.maximum(_ask(batch, latent_at, np.sqrt(2 * spare), room), reference)
    return low, np.minimum(high, rest.centre + reach)


@formula
def sample_measure(batch: Batch, rest: Rest, legendre: Rule, samples: Samples) -> Measure:
    """Fill `samples` with the likelihood times `rest` at the rule's nodes, normalised to add up to 1."""
    count, points, weights = len(legendre.nodes), samples.points, samples.weights
    low, high = _window(batch, rest, points)
    middle, half_length = 0.5 * (high + low), 0.5 * np.maximum(high - low, 1e-9)
    for index in range(count):
        points[index] = weights[index] = middle + half_length * legendre.nodes[index]
    apply_ln_likelihood(batch, 0, weights)
    peak = -np.inf
    for index in range(count):
        weights[index] += legendre.ln_weights[index] + rest.ln_value(points[index])
        peak = np.maximum(weights[index], peak)
    total, first, second = 0.0, 0.0, 0.0
    for index in range(count):
        node = legendre.nodes[index]
        weights[index] = np.exp(weights[index] - peak) + 1e-20  # a Gauss rule needs enough support
        total += weights[index]
        first += weights[index] * node
        second += weights[index] * (node * node)
    share = 1 / total
    for index in range(count):
        weights[index] *= share
    mean = first * share
    width = np.sqrt(np.maximum(second * share - mean * mean, 1e-6))
    return Measure(peak + np.log(2 * half_length * total), middle + half_length * mean, half_length * width)


@formula
def write_detection_rule(rest: Rest, measure: Measure, samples: Samples, work: GaussWork, rule: Rule) -> None:
    """Fill a `rule` for integrating L(x) f(x) from the values of f, given the last `sample_measure`."""
    points = work.standardised[: len(samples.points)]
    for index in range(len(points)):
        points[index] = (samples.points[index] - measure.mean) * (1 / measure.width)
    write_gauss_rule(points, samples.weights, work, rule)
    for index in range(len(rule.nodes)):
        x = measure.mean + measure.width * clip(rule.nodes[index], points[0], points[len(points) - 1])
        rule.nodes[index] = x
        rule.ln_weights[index] += measure.ln_total - rest.ln_value(x)
