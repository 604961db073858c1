"""The nested Gauss-Hermite sums inside the integral over the detection's latent.

Every level evaluates the exact integrand; the sketch only centres and scales its nodes.
"""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.grids import LN_MASS_MAX, LN_MASS_MIN
from spt_des_likelihood.integration.batch import Batch, apply_ln_likelihood, apply_relation, is_power_law
from spt_des_likelihood.integration.bends import SPANNING_ORDER, SPANNING_REACH, Bend
from spt_des_likelihood.integration.mass_limits import cut_at_mass_limits
from spt_des_likelihood.integration.offsets import Offset, after_residual, expected_residual, unseen_offset
from spt_des_likelihood.integration.paths import NestedRoom, Paths, branch, conditional_mean, skewed
from spt_des_likelihood.integration.relation import PowerLaw
from spt_des_likelihood.integration.sketch import Sketch
from spt_des_likelihood.numerics.arrays import Integers, LaneArray, Real
from spt_des_likelihood.numerics.gauss_rules import Rule, Rules
from spt_des_likelihood.numerics.normal import LN_SQRT_2PI, ln_normal_pdf
from spt_des_likelihood.numerics.simd.jit import formula
from spt_des_likelihood.numerics.simd.lanes import in_every_lane
from spt_des_likelihood.numerics.simd.records import named


class Orders(NamedTuple):
    """For each variable of a batch."""

    nodes: Integers  #: at which the integrals inside it are evaluated
    samples: Integers  #: at which its own likelihood is; if more, they give the nodes their weights


class Sum(NamedTuple):
    """Of exponentials, held as scaled exp(peak)."""

    peak: Real
    scaled: Real


class _Parabola(NamedTuple):
    """ln of the outer latents' normal against ln M, but for what is in each path's weight and cross term."""

    is_whole: bool  #: if not, the relations are bent, and it holds nothing
    curvature: Real
    residual_slope: Real  #: that of the inner latent's whitened residual


@formula
def ln_nested_sum(
    batch: Batch,
    sketch: Sketch,
    orders: Orders,
    hermite: Rules,
    legendre: Rules,
    bend: Bend,
    sums: NestedRoom,
) -> Real:
    """ln of the integral. `sums` comes with the detection's nodes and weights."""
    moments, count = sums.moments, orders.nodes[0]
    for power in range(len(moments)):
        moments[power] = 0.0
    for variable in range(1, batch.mass):
        rule = hermite.of_order(orders.nodes[variable])
        branch(batch, sketch, variable, rule, hermite.of_order(orders.samples[variable]), sums, count)
        count *= len(rule.nodes)
    parabola = _absorb_straight_relations(batch, sums, count, _is_straight(batch))
    width = _place_masses(batch, sketch, sums, count)

    paths, total = sums.paths, Sum(in_every_lane(-1e300), in_every_lane(0.0))
    inner_rule = hermite.of_order(orders.nodes[batch.size - 1])
    for spans in (False, True):
        share = bend.spanning if spans else 1 - bend.spanning
        if not np.any(share > 0):
            continue
        rule = legendre.of_order(SPANNING_ORDER) if spans else hermite.of_order(orders.nodes[batch.mass])
        ln_share = np.log(np.maximum(share * width, 1e-300))
        for index in range(len(rule.nodes)):
            node, ln_weight = rule.nodes[index], rule.ln_weights[index] + ln_share
            if spans:
                _write_spanning_node(node, ln_weight, width, paths, count)
            else:
                deviate, stretch = skewed(node, bend.skew)
                ln_weight += np.log(stretch) + 0.5 * (node * node - deviate * deviate)
                _write_hermite_node(deviate, ln_weight, width, paths, count)
            total = _add_masses(batch, sketch, inner_rule, parabola, sums, count, total)
    for power in range(len(moments)):
        moments[power] /= total.scaled
    return total.peak + np.log(total.scaled)


@formula
def _write_hermite_node(node: Real, ln_weight: Real, width: Real, paths: Paths, count: int) -> None:
    """Each path's mass, and its weight in `ln_integrand`. `ln_weight` holds the factor `width` already."""
    for path in range(count):
        deviate = paths.mass_shift[path] + paths.mass_stretch[path] * node
        paths.ln_mass[path] = paths.centre[path] + width * deviate
        paths.ln_integrand[path] = (
            paths.ln_weight[path] + paths.ln_inside[path] + ln_weight - ln_normal_pdf(deviate)
        )


@formula
def _write_spanning_node(node: float, ln_weight: Real, width: Real, paths: Paths, count: int) -> None:
    for path in range(count):
        top = np.maximum(paths.centre[path], LN_MASS_MIN) + SPANNING_REACH * width
        span = np.minimum(top, LN_MASS_MAX) - LN_MASS_MIN
        paths.ln_mass[path] = LN_MASS_MIN + span * (0.5 + 0.5 * node)
        paths.ln_integrand[path] = paths.ln_weight[path] + ln_weight + np.log(span / width)


@formula
def _add_masses(
    batch: Batch,
    sketch: Sketch,
    inner_rule: Rule,
    parabola: _Parabola,
    sums: NestedRoom,
    count: int,
    total: Sum,
) -> Sum:
    """Add the integrand at each path's `ln_mass`, given the weight that is in its `ln_integrand`."""
    paths = sums.paths
    values, ln_integrand = paths.values[:count], paths.ln_integrand[:count]
    for path in range(count):
        values[path] = paths.ln_mass[path]
    apply_ln_likelihood(batch, batch.mass, values)
    for path in range(count):
        ln_mass = paths.ln_mass[path]
        ln_integrand[path] += values[path] + ln_mass * (
            paths.cross_term[path] - 0.5 * parabola.curvature * ln_mass
        )
    if not parabola.is_whole:
        _add_bent_relations(batch, sums, count)
    if batch.mass == batch.size - 1:
        return _add_exponentials(ln_integrand, total, sums.moments, paths.ln_mass)
    _place_inner(batch, sketch, parabola.residual_slope, paths, count)
    return _add_inner(batch, inner_rule, sums, count, total)


@formula
def _is_straight(batch: Batch) -> bool:
    """Whether every outer latent follows a power law of constant scatter, which allows a shortcut."""
    for variable in range(batch.mass):
        if variable == batch.outlying or not is_power_law(batch, variable):
            return False
        if np.any(abs(named(PowerLaw, batch.relation[variable]).scatter_slope) > 0):
            return False
    return True


@formula
def _absorb_straight_relations(batch: Batch, sums: NestedRoom, count: int, is_straight: bool) -> _Parabola:
    """Reduce the outer latents' normal (B Eq. 47) to a parabola in ln M on each path, if it is one.

    Its constant joins the path's weight; its curvature, the same on all paths, is returned. So is the slope
    in ln M of the inner latent's whitened residual, which is left as it would be at that latent's mean.
    """
    paths, curvature, slope = sums.paths, in_every_lane(0.0), in_every_lane(0.0)
    for path in range(count):
        paths.cross_term[path] = 0.0
    for row in range(batch.size if is_straight else 0):
        if row == batch.mass:
            continue
        slope = in_every_lane(0.0)
        for path in range(count):
            paths.residual[path] = 0.0
        for variable in range(min(row + 1, batch.mass)):
            relation = named(PowerLaw, batch.relation[variable])
            factor = batch.whitening[row, variable] * np.exp(-relation.ln_scatter)
            slope += factor * relation.slope
            for path in range(count):
                paths.residual[path] += factor * (sums.coordinates[variable, path] - relation.intercept)
        if row < batch.mass:
            curvature += slope * slope
            ln_scatter = named(PowerLaw, batch.relation[row]).ln_scatter
            constant = np.log(batch.whitening[row, row]) - LN_SQRT_2PI - ln_scatter
            for path in range(count):
                paths.cross_term[path] += slope * paths.residual[path]
                paths.ln_weight[path] += constant - 0.5 * paths.residual[path] * paths.residual[path]
    return _Parabola(is_straight, curvature, slope)


@formula
def _add_bent_relations(batch: Batch, sums: NestedRoom, count: int) -> None:
    """Add ln of the outer latents' normal at each path's mass, for relations of any form."""
    paths = sums.paths
    for variable in range(batch.mass):
        apply_relation(batch, variable, paths.ln_mass[:count], paths.mean, paths.ln_width)
        ln_whitening = np.log(batch.whitening[variable, variable])
        for path in range(count):
            offset = sums.coordinates[variable, path] - paths.mean[path]
            sums.deviates[variable, path] = offset * np.exp(-paths.ln_width[path])
            whitened = _whitened(batch, variable, sums.deviates, path)
            if 0 <= batch.outlying <= variable:
                whitened = _beyond_offset(batch, variable, whitened, paths, path)
            paths.ln_integrand[path] += ln_normal_pdf(whitened) + ln_whitening - paths.ln_width[path]
    for path in range(count):
        paths.residual[path] = _whitened(batch, batch.size - 1, sums.deviates, path)


@formula
def _beyond_offset(batch: Batch, variable: int, whitened: Real, paths: Paths, path: int) -> Real:
    """A whitened residual as a unit normal, although it holds an outlier's offset, of which it then tells."""
    offset = Offset(paths.offset_mean[path], paths.offset_variance[path])
    if variable == batch.outlying:
        offset = unseen_offset(batch.outliers, paths.ln_width[path])
    gain = batch.whitening[variable, batch.outlying]
    expected, variance = expected_residual(offset, gain)
    paths.offset_mean[path], paths.offset_variance[path] = after_residual(offset, gain, whitened)
    paths.ln_integrand[path] -= 0.5 * np.log(variance)
    return (whitened - expected) / np.sqrt(variance)


@formula
def _whitened(batch: Batch, row: int, deviates: LaneArray, path: int) -> Real:
    total = in_every_lane(0.0)
    for variable in range(min(row + 1, batch.mass)):
        total += batch.whitening[row, variable] * deviates[variable, path]
    return total


@formula
def _place_masses(batch: Batch, sketch: Sketch, sums: NestedRoom, count: int) -> Real:
    """Centre the mass nodes, and return their width.

    The sketch's parabola for the mass limits is taken out, and the limits are applied on each path.
    """
    paths = sums.paths
    parabolas = sketch.parabolas
    sketched_precision = 1 / sketch.gain[batch.mass, batch.mass]
    variance = 1 / (sketched_precision - parabolas.limit_precision[batch.mass])
    width = np.sqrt(variance)
    for path in range(count):
        shift = sketched_precision * conditional_mean(sketch, batch.mass, sums.coordinates, path)
        centre = paths.centre[path] = variance * (shift - parabolas.limit_shift[batch.mass])
        paths.ln_inside[path], paths.mass_shift[path], cut_variance = cut_at_mass_limits(centre, width)
        paths.mass_stretch[path] = np.sqrt(cut_variance)
    return width


@formula
def _place_inner(batch: Batch, sketch: Sketch, residual_slope: Real, paths: Paths, count: int) -> None:
    """Centre the inner latent's nodes on its exact conditional normal times its parabola."""
    inner = batch.size - 1
    spread = 1 / batch.whitening[inner, inner]
    precision, shift = sketch.parabolas.precision[inner], sketch.parabolas.shift[inner]
    apply_relation(batch, inner, paths.ln_mass[:count], paths.mean, paths.ln_width)
    for path in range(count):
        width = spread * np.exp(paths.ln_width[path])
        mean = paths.mean[path] - width * (paths.residual[path] - residual_slope * paths.ln_mass[path])
        if batch.outlying >= 0:
            offset = Offset(paths.offset_mean[path], paths.offset_variance[path])
            expected, widening = expected_residual(offset, batch.whitening[inner, batch.outlying])
            mean, width = mean + width * expected, width * np.sqrt(widening)
        variance = 1 / (1 + precision * width * width)
        deviate_centre, deviate_width = variance * width * (shift - precision * mean), np.sqrt(variance)
        paths.deviate_centre[path], paths.deviate_width[path] = deviate_centre, deviate_width
        paths.inner_centre[path] = mean + width * deviate_centre
        paths.inner_width[path] = width * deviate_width
        paths.ln_integrand[path] += np.log(deviate_width)


@formula
def _add_inner(batch: Batch, rule: Rule, sums: NestedRoom, count: int, total: Sum) -> Sum:
    paths, values = sums.paths, sums.paths.values[:count]
    tracked = paths.ln_mass if sums.moments_are_of_mass else paths.inner_value
    for index in range(len(rule.nodes)):
        node = rule.nodes[index]
        ln_weight = rule.ln_weights[index] + 0.5 * node * node
        for path in range(count):
            values[path] = paths.inner_value[path] = paths.inner_centre[path] + paths.inner_width[path] * node
        apply_ln_likelihood(batch, batch.size - 1, values)
        for path in range(count):
            deviate = paths.deviate_centre[path] + paths.deviate_width[path] * node
            values[path] += paths.ln_integrand[path] + (ln_weight - 0.5 * deviate * deviate)
        total = _add_exponentials(values, total, sums.moments, tracked)
    return total


@formula
def _add_exponentials(exponents: LaneArray, total: Sum, moments: LaneArray, tracked: LaneArray) -> Sum:
    """Add to a sum, and to those weighted by powers of `tracked`."""
    new_peak = total.peak
    for index in range(len(exponents)):
        new_peak = np.maximum(exponents[index], new_peak)
    rescaling = np.exp(total.peak - new_peak)
    scaled = total.scaled * rescaling
    for index in range(len(exponents)):
        exponents[index] = np.exp(exponents[index] - new_peak)
        scaled += exponents[index]
    for power in range(len(moments)):
        moment = moments[power] * rescaling
        for index in range(len(exponents)):
            exponents[index] *= tracked[index]
            moment += exponents[index]
        moments[power] = moment
    return Sum(new_peak, scaled)
