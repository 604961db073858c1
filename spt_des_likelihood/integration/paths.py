"""Paths: the choices of one node for each variable outside the mass, with their weights."""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.integration.batch import Batch, apply_ln_likelihood
from spt_des_likelihood.integration.sketch import Sketch
from spt_des_likelihood.numerics.arrays import Floats, LaneArray, Real
from spt_des_likelihood.numerics.gauss_rules import Rule
from spt_des_likelihood.numerics.normal import ln_normal_pdf
from spt_des_likelihood.numerics.polynomials import clip
from spt_des_likelihood.numerics.simd.jit import formula

MAX_SKEW = 0.1


class Paths(NamedTuple):
    """Each field has an entry for each path."""

    ln_weight: LaneArray
    centre: LaneArray  #: of the nodes of the variable in hand
    values: LaneArray  #: of that variable, then of its log-likelihood
    ln_integrand: LaneArray
    peak: LaneArray  #: of the log-likelihood over a latent's samples
    weight: LaneArray  #: of one node, from those samples
    ln_inside: LaneArray  #: of the share of the mass's normal that is inside its limits
    mass_shift: LaneArray  #: the mean of that part, in standard deviations from `centre`
    mass_stretch: LaneArray  #: and its width
    ln_mass: LaneArray
    cross_term: LaneArray  #: the factor of ln M in the exponent of the outer latents' normal
    residual: LaneArray  #: a whitened one of that normal
    mean: LaneArray  #: of a relation
    ln_width: LaneArray
    offset_mean: LaneArray  #: an outlier's `Offset`
    offset_variance: LaneArray
    inner_centre: LaneArray
    inner_width: LaneArray
    inner_value: LaneArray
    deviate_centre: LaneArray  #: as `inner_centre`, in standard deviations of the inner latent's scatter
    deviate_width: LaneArray


class NestedRoom(NamedTuple):
    """Room for the nested sums."""

    paths: Paths
    coordinates: LaneArray  #: (outer variables, paths)
    deviates: LaneArray  #: the same, in standard deviations from their relations
    #: It may be empty. It gets the means of the first powers of the mass, or else of the inner latent.
    moments: LaneArray
    moments_are_of_mass: bool


@formula
def conditional_mean(sketch: Sketch, variable: int, coordinates: LaneArray, path: int) -> Real:
    """The sketch's mean of a variable, given those outside it on one path."""
    mean = sketch.offset[variable]
    for outer in range(variable):
        mean += sketch.gain[variable, outer] * coordinates[outer, path]
    return mean


@formula
def branch(
    batch: Batch, sketch: Sketch, variable: int, rule: Rule, fine: Rule, sums: NestedRoom, count: int
) -> None:
    """Split each of `count` paths at the nodes of `rule`, and weigh them by an outer latent's likelihood."""
    paths, coordinates = sums.paths, sums.coordinates
    width, skew = _width_and_skew(sketch, variable)
    for path in range(count):
        paths.centre[path] = conditional_mean(sketch, variable, coordinates, path)
    for index in range(len(rule.nodes)):
        deviate = skewed(rule.nodes[index], skew)[0]
        for path in range(count):
            child = index * count + path
            for outer in range(variable):
                coordinates[outer, child] = coordinates[outer, path]
            coordinates[variable, child] = paths.values[child] = paths.centre[path] + width * deviate
            paths.ln_weight[child] = paths.ln_weight[path]
    if len(fine.nodes) > len(rule.nodes):
        _weigh_from_samples(batch, sketch, variable, rule, fine, sums, count)
        return
    apply_ln_likelihood(batch, variable, paths.values[: len(rule.nodes) * count])
    for index in range(len(rule.nodes)):
        node = rule.nodes[index]
        ln_weight = rule.ln_weights[index] - ln_normal_pdf(node) + np.log(width * skewed(node, skew)[1])
        for child in range(index * count, (index + 1) * count):
            paths.ln_weight[child] += ln_weight + paths.values[child]


@formula
def _width_and_skew(sketch: Sketch, variable: int) -> tuple[Real, Real]:
    width = np.sqrt(sketch.gain[variable, variable])
    return width, clip(sketch.parabolas.cubic[variable] * width * width * width, -MAX_SKEW, MAX_SKEW)


@formula
def skewed(node: float, skew: Real) -> tuple[Real, Real]:
    """A change of variable, node + skew (node^2 - 1) near the centre, and its slope.

    It absorbs the likelihood's cubic term. It is a hyperbola, so that it never folds back.
    """
    root = np.sqrt(1 + 4 * skew * skew * node * node)
    return node + skew * (2 * node * node / (1 + root) - 1), 1 + 2 * skew * node / root


@formula
def _weigh_from_samples(
    batch: Batch, sketch: Sketch, variable: int, rule: Rule, fine: Rule, sums: NestedRoom, count: int
) -> None:
    """Integrate the likelihood, which is cheap but far from normal, on a `fine` rule.

    What lies inside is costly, but differs little from the sketch. That difference is interpolated from
    the nodes to the fine rule, which makes each node's weight a sum over the samples.
    """
    paths, samples = sums.paths, len(fine.nodes)
    width, skew = _width_and_skew(sketch, variable)
    values, peak = paths.values[: samples * count], paths.peak
    for path in range(count):
        peak[path] = -np.inf
    for index in range(samples):
        node = fine.nodes[index]
        deviate, stretch = skewed(node, skew)
        ln_weight = fine.ln_weights[index] + 0.5 * (node * node - deviate * deviate) + np.log(stretch)
        for path in range(count):
            x = values[index * count + path] = paths.centre[path] + width * deviate
            paths.ln_integrand[index * count + path] = ln_weight - _ln_parabola(sketch, variable, x)
    apply_ln_likelihood(batch, variable, values)
    for sample in range(len(values)):
        values[sample] += paths.ln_integrand[sample]
        peak[sample % count] = np.maximum(values[sample], peak[sample % count])
    for sample in range(len(values)):
        values[sample] = np.exp(values[sample] - peak[sample % count])

    for index in range(len(rule.nodes)):
        for path in range(count):
            paths.weight[path] = 0.0
        for sample in range(samples):
            share = _lagrange(rule.nodes, index, fine.nodes[sample])
            for path in range(count):
                paths.weight[path] += share * values[sample * count + path]
        ln_density = ln_normal_pdf(skewed(rule.nodes[index], skew)[0])
        for path in range(count):
            child = index * count + path
            ln_sketched = _ln_parabola(sketch, variable, sums.coordinates[variable, child]) - ln_density
            weight = width * np.maximum(paths.weight[path], 1e-30)
            paths.ln_weight[child] += peak[path] + ln_sketched + np.log(weight)


@formula
def _ln_parabola(sketch: Sketch, variable: int, x: Real) -> Real:
    return x * (sketch.parabolas.shift[variable] - 0.5 * sketch.parabolas.precision[variable] * x)


@formula
def _lagrange(nodes: Floats, chosen: int, x: float) -> float:
    """The polynomial that is 1 at the `chosen` node and 0 at the others."""
    numerator, denominator = 1.0, 1.0
    for other in range(len(nodes)):
        if other != chosen:
            numerator *= x - nodes[other]
            denominator *= nodes[chosen] - nodes[other]
    return numerator / denominator
