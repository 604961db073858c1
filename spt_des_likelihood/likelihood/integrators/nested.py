"""The nested Gauss-Hermite sums inside the integral over ln zeta.

A path is one choice of node for each variable outside the mass. Every level evaluates the exact
integrand; the guide only centres and scales its nodes.
"""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.mass_function import LN_MASS_MAX, LN_MASS_MIN
from spt_des_likelihood.likelihood.integrators.block import Block, apply_ln_likelihood
from spt_des_likelihood.likelihood.integrators.guide import (
    CUBIC,
    LIMIT_PRECISION,
    LIMIT_SHIFT,
    OFFSET,
    PRECISION,
    SHIFT,
    Guide,
)
from spt_des_likelihood.likelihood.integrators.mass_limits import cut_at_mass_limits
from spt_des_likelihood.model.population import INTERCEPT, LN_SCATTER, SLOPE, relation_mean, relation_scatter
from spt_des_likelihood.numerics.arrays import Floats, Integers, LaneArray, Real
from spt_des_likelihood.numerics.gauss_rules import LN_WEIGHT, NODE
from spt_des_likelihood.numerics.normal import LN_SQRT_2PI, ln_normal_pdf
from spt_des_likelihood.numerics.polynomials import clip
from spt_des_likelihood.numerics.simd.jit import formula
from spt_des_likelihood.numerics.simd.lanes import in_every_lane

#: The rows of `paths`. The outer variables' values follow, from COORDINATES on.
(
    PATH_LN_WEIGHT,
    _VALUES,
    _CENTRE,
    _MASS_SHIFT,
    _MASS_STRETCH,
    _CROSS_TERM,
    _PULL,
    _LN_INTEGRAND,
    _INNER_CENTRE,
    _INNER_WIDTH,
    _DEVIATE_CENTRE,
    _DEVIATE_WIDTH,
    COORDINATES,
) = range(13)
_MAX_SKEW = 0.1


class Orders(NamedTuple):
    """For each variable of a block."""

    nodes: Integers  #: at which the integrals inside it are evaluated
    samples: Integers  #: at which its own likelihood is; if more, they give the nodes their weights


@formula
def ln_nested_sum(
    block: Block, guide: Guide, orders: Orders, hermite: Floats, paths: LaneArray, moments: LaneArray
) -> Real:
    """ln of the integral. `paths` comes with the nodes and weights of ln zeta.

    `moments`, which may be empty, gets the means of the first powers of the variable inside the mass.
    """
    for power in range(len(moments)):
        moments[power] = 0.0
    count = orders.nodes[0]
    for variable in range(1, block.mass):
        nodes, samples = orders.nodes[variable], orders.samples[variable]
        _branch(guide, variable, hermite[nodes], nodes, paths, count)
        if samples > nodes:
            _weigh_from_samples(block, guide, variable, hermite, nodes, samples, paths, count)
        else:
            _weigh_at_nodes(block, guide, variable, hermite[nodes], nodes, paths, count)
        count *= nodes
    curvature, pull_slope = _absorb_population_prior(block, paths, count)
    width = _place_masses(block, guide, paths, count)

    values, ln_integrand = paths[_VALUES, :count], paths[_LN_INTEGRAND, :count]
    peak, total = in_every_lane(-1e300), in_every_lane(0.0)
    for index in range(orders.nodes[block.mass]):
        node, ln_weight = (
            hermite[orders.nodes[block.mass], NODE, index],
            hermite[orders.nodes[block.mass], LN_WEIGHT, index],
        )
        for path in range(count):
            deviate = paths[_MASS_SHIFT, path] + paths[_MASS_STRETCH, path] * node
            ln_mass = values[path] = paths[_INNER_CENTRE, path] = paths[_CENTRE, path] + width * deviate
            scatter_term = ln_mass * (paths[_CROSS_TERM, path] - 0.5 * curvature * ln_mass)
            ln_integrand[path] = (
                paths[PATH_LN_WEIGHT, path] + ln_weight - ln_normal_pdf(deviate) + scatter_term
            )
        apply_ln_likelihood(block, block.mass, values)
        for path in range(count):
            ln_integrand[path] += values[path]
        if block.mass == block.size - 1:
            peak, total = _add_exponentials(ln_integrand, peak, total)
        else:
            order = orders.nodes[block.size - 1]
            _place_inner(block, guide, pull_slope, paths, count)
            peak, total = _add_inner(block, hermite[order], order, paths, count, peak, total, moments)
    for power in range(len(moments)):
        moments[power] /= total
    return peak + np.log(total * width)


@formula
def _conditional_mean(guide: Guide, variable: int, paths: LaneArray, path: int) -> Real:
    mean = guide.sites[OFFSET, variable]
    for outer in range(variable):
        mean += guide.gain[variable, outer] * paths[COORDINATES + outer, path]
    return mean


@formula
def _width_and_skew(guide: Guide, variable: int) -> tuple[Real, Real]:
    width = np.sqrt(guide.gain[variable, variable])
    return width, clip(guide.sites[CUBIC, variable] * width * width * width, -_MAX_SKEW, _MAX_SKEW)


@formula
def _skewed(node: float, skew: Real) -> tuple[Real, Real]:
    """A change of variable, node + skew (node^2 - 1) near the centre, and its slope.

    It absorbs the likelihood's cubic term. It is a hyperbola, so that it never folds back.
    """
    root = np.sqrt(1 + 4 * skew * skew * node * node)
    return node + skew * (2 * node * node / (1 + root) - 1), 1 + 2 * skew * node / root


@formula
def _branch(guide: Guide, variable: int, rule: Floats, nodes: int, paths: LaneArray, count: int) -> None:
    """Split each of `count` paths at the nodes of an observable of constant scatter."""
    width, skew = _width_and_skew(guide, variable)
    for path in range(count):
        paths[_CENTRE, path] = _conditional_mean(guide, variable, paths, path)
    for index in range(nodes):
        deviate = _skewed(rule[NODE, index], skew)[0]
        for path in range(count):
            child = index * count + path
            for outer in range(variable):
                paths[COORDINATES + outer, child] = paths[COORDINATES + outer, path]
            paths[COORDINATES + variable, child] = paths[_VALUES, child] = (
                paths[_CENTRE, path] + width * deviate
            )
            paths[PATH_LN_WEIGHT, child] = paths[PATH_LN_WEIGHT, path]


@formula
def _weigh_at_nodes(
    block: Block, guide: Guide, variable: int, rule: Floats, nodes: int, paths: LaneArray, count: int
) -> None:
    width, skew = _width_and_skew(guide, variable)
    apply_ln_likelihood(block, variable, paths[_VALUES, : nodes * count])
    for index in range(nodes):
        node = rule[NODE, index]
        ln_weight = rule[LN_WEIGHT, index] - ln_normal_pdf(node) + np.log(width * _skewed(node, skew)[1])
        for child in range(index * count, (index + 1) * count):
            paths[PATH_LN_WEIGHT, child] += ln_weight + paths[_VALUES, child]


@formula
def _weigh_from_samples(
    block: Block,
    guide: Guide,
    variable: int,
    hermite: Floats,
    nodes: int,
    samples: int,
    paths: LaneArray,
    count: int,
) -> None:
    """Integrate the likelihood, which is cheap but far from normal, on a finer rule.

    What lies inside is costly, but differs little from the guide. That difference is interpolated from
    the nodes to the finer rule, which makes each node's weight a sum over the samples.
    """
    coarse, fine = hermite[nodes], hermite[samples]
    width, skew = _width_and_skew(guide, variable)
    values, ln_terms, peaks = paths[_VALUES, : samples * count], paths[_LN_INTEGRAND], paths[_PULL]
    for path in range(count):
        peaks[path] = -np.inf
    for index in range(samples):
        node = fine[NODE, index]
        deviate, stretch = _skewed(node, skew)
        ln_weight = fine[LN_WEIGHT, index] + 0.5 * (node * node - deviate * deviate) + np.log(stretch)
        for path in range(count):
            x = values[index * count + path] = paths[_CENTRE, path] + width * deviate
            ln_terms[index * count + path] = ln_weight - _ln_parabola(guide, variable, x)
    apply_ln_likelihood(block, variable, values)
    for sample in range(len(values)):
        values[sample] += ln_terms[sample]
        peaks[sample % count] = np.maximum(values[sample], peaks[sample % count])
    for sample in range(len(values)):
        values[sample] = np.exp(values[sample] - peaks[sample % count])

    for index in range(nodes):
        weights = ln_terms[:count]
        for path in range(count):
            weights[path] = 0.0
        for sample in range(samples):
            share = _lagrange(coarse[NODE, :nodes], index, fine[NODE, sample])
            for path in range(count):
                weights[path] += share * values[sample * count + path]
        ln_density = ln_normal_pdf(_skewed(coarse[NODE, index], skew)[0])
        for path in range(count):
            child = index * count + path
            ln_guided = _ln_parabola(guide, variable, paths[COORDINATES + variable, child]) - ln_density
            paths[PATH_LN_WEIGHT, child] += (
                peaks[path] + ln_guided + np.log(width * np.maximum(weights[path], 1e-30))
            )


@formula
def _ln_parabola(guide: Guide, variable: int, x: Real) -> Real:
    """The guide's stand-in for the variable's log-likelihood."""
    return x * (guide.sites[SHIFT, variable] - 0.5 * guide.sites[PRECISION, variable] * x)


@formula
def _lagrange(nodes: Floats, chosen: int, x: float) -> float:
    """The polynomial that is 1 at the `chosen` node and 0 at the others."""
    numerator, denominator = 1.0, 1.0
    for other in range(len(nodes)):
        if other != chosen:
            numerator *= x - nodes[other]
            denominator *= nodes[chosen] - nodes[other]
    return numerator / denominator


@formula
def _absorb_population_prior(block: Block, paths: LaneArray, count: int) -> tuple[Real, Real]:
    """Reduce B Eq. 47 for the outer variables to a parabola in ln M on each path.

    Its constant joins the path's weight; its curvature, the same on all paths, is returned. So is
    the slope of the pull, the whitened residual of the inner variable if that were at its mean.
    """
    curvature, slope = 0.0, 0.0
    for path in range(count):
        paths[_CROSS_TERM, path] = 0.0
    for residual in range(block.size):
        if residual == block.mass:
            continue
        slope = 0.0
        for path in range(count):
            paths[_PULL, path] = 0.0
        for variable in range(min(residual + 1, block.mass)):
            relation = block.relation[variable]
            factor = block.whitening[residual, variable] * np.exp(-relation[LN_SCATTER])
            slope += factor * relation[SLOPE]
            for path in range(count):
                paths[_PULL, path] += factor * (paths[COORDINATES + variable, path] - relation[INTERCEPT])
        if residual < block.mass:
            curvature += slope * slope
            constant = (
                np.log(block.whitening[residual, residual])
                - LN_SQRT_2PI
                - block.relation[residual, LN_SCATTER]
            )
            for path in range(count):
                paths[_CROSS_TERM, path] += slope * paths[_PULL, path]
                paths[PATH_LN_WEIGHT, path] += constant - 0.5 * paths[_PULL, path] * paths[_PULL, path]
    return curvature, slope


@formula
def _place_masses(block: Block, guide: Guide, paths: LaneArray, count: int) -> Real:
    """Centre the mass nodes, and return their width.

    The guide's stand-in for the mass limits is taken out, and the limits are applied on each path.
    """
    guided_precision = 1 / guide.gain[block.mass, block.mass]
    variance = 1 / (guided_precision - guide.sites[LIMIT_PRECISION, block.mass])
    width = np.sqrt(variance)
    for path in range(count):
        shift = guided_precision * _conditional_mean(guide, block.mass, paths, path)
        centre = paths[_CENTRE, path] = variance * (shift - guide.sites[LIMIT_SHIFT, block.mass])
        ln_inside, paths[_MASS_SHIFT, path], cut_variance = cut_at_mass_limits(centre, width)
        paths[_MASS_STRETCH, path] = np.sqrt(cut_variance)
        paths[PATH_LN_WEIGHT, path] += ln_inside
    return width


@formula
def _place_inner(block: Block, guide: Guide, pull_slope: Real, paths: LaneArray, count: int) -> None:
    """Centre the inner variable's nodes on its exact conditional prior times its parabola."""
    inner = block.size - 1
    relation, spread = block.relation[inner], 1 / block.whitening[inner, inner]
    precision, shift = guide.sites[PRECISION, inner], guide.sites[SHIFT, inner]
    for path in range(count):
        ln_mass = paths[_INNER_CENTRE, path]
        width = spread * relation_scatter(relation, clip(ln_mass, LN_MASS_MIN, LN_MASS_MAX))
        mean = relation_mean(relation, ln_mass) - width * (paths[_PULL, path] - pull_slope * ln_mass)
        variance = 1 / (1 + precision * width * width)
        deviate_centre, deviate_width = (variance * width * (shift - precision * mean), np.sqrt(variance))
        paths[_DEVIATE_CENTRE, path], paths[_DEVIATE_WIDTH, path] = deviate_centre, deviate_width
        paths[_INNER_CENTRE, path], paths[_INNER_WIDTH, path] = (
            mean + width * deviate_centre,
            width * deviate_width,
        )
        paths[_LN_INTEGRAND, path] += np.log(deviate_width)


@formula
def _add_inner(
    block: Block,
    rule: Floats,
    order: int,
    paths: LaneArray,
    count: int,
    peak: Real,
    total: Real,
    moments: LaneArray,
) -> tuple[Real, Real]:
    values = paths[_VALUES, :count]
    for index in range(order):
        node = rule[NODE, index]
        ln_weight = rule[LN_WEIGHT, index] + 0.5 * node * node
        for path in range(count):
            values[path] = paths[_INNER_CENTRE, path] + paths[_INNER_WIDTH, path] * node
        apply_ln_likelihood(block, block.size - 1, values)
        for path in range(count):
            deviate = paths[_DEVIATE_CENTRE, path] + paths[_DEVIATE_WIDTH, path] * node
            values[path] += paths[_LN_INTEGRAND, path] + (ln_weight - 0.5 * deviate * deviate)
        last_peak = peak
        peak, total = _add_exponentials(values, peak, total)
        for power in range(len(moments)):
            moment = moments[power] * np.exp(last_peak - peak)
            for path in range(count):
                values[path] *= paths[_INNER_CENTRE, path] + paths[_INNER_WIDTH, path] * node
                moment += values[path]
            moments[power] = moment
    return peak, total


@formula
def _add_exponentials(exponents: LaneArray, peak: Real, total: Real) -> tuple[Real, Real]:
    """Add to a sum that is held as total exp(peak). The `exponents` become the terms added."""
    new_peak = peak
    for index in range(len(exponents)):
        new_peak = np.maximum(exponents[index], new_peak)
    total *= np.exp(peak - new_peak)
    for index in range(len(exponents)):
        exponents[index] = np.exp(exponents[index] - new_peak)
        total += exponents[index]
    return new_peak, total
