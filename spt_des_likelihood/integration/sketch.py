"""The sketch: a normal approximation to the integrand, which says where to put the nodes.

Each likelihood, and the mass function, is replaced by a parabola in its logarithm, and each relation by its
tangent. They are fitted where the last sketch put that variable. An error in the sketch costs accuracy, but
adds no bias.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e

from spt_des_likelihood.cosmology.grids import LN_MASS_MAX, LN_MASS_MIN
from spt_des_likelihood.integration.batch import Batch, apply_ln_likelihood, apply_relation, is_power_law
from spt_des_likelihood.integration.detection import Measure, Rest, Samples, sample_measure
from spt_des_likelihood.integration.mass_limits import cut_at_mass_limits
from spt_des_likelihood.integration.relation import PowerLaw
from spt_des_likelihood.integration.term import Guess
from spt_des_likelihood.numerics.arrays import LaneArray, Real
from spt_des_likelihood.numerics.gauss_rules import Rule
from spt_des_likelihood.numerics.polynomials import clip
from spt_des_likelihood.numerics.simd.jit import allocating, formula
from spt_des_likelihood.numerics.simd.lanes import empty_lanes
from spt_des_likelihood.numerics.simd.records import named, scratch

PROBES = 4
PROBE_NODES = hermite_e.hermegauss(PROBES)[0]
#: From values at the probes to the coefficients of Hermite polynomials.
PROJECTION = np.linalg.inv(hermite_e.hermevander(PROBE_NODES, PROBES - 1))

_MAX_ROUNDS = 20
#: In one round a probe moves this far at most, in units of its variable, a logarithm.
_MAX_STEP = 1.0
#: A lane is settled when no probe is further than this from its mean, in standard deviations.
_SETTLED = 1.0
_MIN_MASS_PRECISION = 0.02
_MAX_LIMIT_PRECISION = 1e4
#: In ln M: about the width of a cluster's posterior.
_TANGENT_SPAN = 0.3


class Parabolas(NamedTuple):
    """For each variable x, ln L is about shift x - precision x^2 / 2 + cubic (x - probe)^3."""

    precision: LaneArray
    shift: LaneArray
    cubic: LaneArray
    probe: LaneArray  #: the centre of the points that it was fitted to
    probe_width: LaneArray
    #: The mass has a second parabola, which stands for its limits.
    limit_precision: LaneArray
    limit_shift: LaneArray


class _Work(NamedTuple):
    inverse_width: LaneArray
    slope: LaneArray
    intercept: LaneArray
    whitened: LaneArray
    response: LaneArray


class _Probes(NamedTuple):
    values: LaneArray
    mean: LaneArray
    ln_width: LaneArray


class Sketch(NamedTuple):
    """Given those outside it, variable v has mean offset[v] + sum(gain[v, k] x[k]), variance gain[v, v]."""

    offset: LaneArray
    gain: LaneArray  #: (variables, variables), lower triangle
    mean: LaneArray  #: over all the other variables
    covariance: LaneArray
    unsettled: LaneArray  #: one entry: from 0 if the fit came to rest, to 1
    parabolas: Parabolas
    work: _Work
    probes: _Probes


@allocating
def empty_sketch(variables: int) -> Sketch:
    """Room for a batch with so many variables."""
    return Sketch(
        empty_lanes(1, variables)[0],
        empty_lanes(variables, variables),
        empty_lanes(1, variables)[0],
        empty_lanes(variables, variables),
        empty_lanes(1, 1)[0],
        scratch(Parabolas, variables),
        scratch(_Work, variables),
        scratch(_Probes, PROBES),
    )


@formula
def fit_sketch(
    batch: Batch, sketch: Sketch, guess: Guess, legendre: Rule, samples: Samples
) -> tuple[Rest, Measure]:
    """Fit the sketch, starting from each variable's `guess`. It leaves the detection's `samples`."""
    parabolas = sketch.parabolas
    for variable in range(batch.size):
        parabolas.precision[variable] = guess.precision[variable]
        parabolas.shift[variable] = guess.precision[variable] * guess.centre[variable]
        parabolas.probe[variable] = 0.0
        parabolas.limit_precision[variable] = parabolas.limit_shift[variable] = 0.0
    for is_first in (True, False):
        centre, precision = _eliminate(batch, sketch, False)
        variance = 1 / (precision + parabolas.precision[0])
        mean = (precision * centre + parabolas.shift[0]) * variance
        _propagate(batch, sketch, mean, variance)
        for variable in range(batch.size):
            parabolas.probe[variable] = sketch.mean[variable]
            parabolas.probe_width[variable] = _probe_width(sketch, variable)
        if is_first:  # the guess at the mass function is the poorest
            parabolas.probe[batch.mass] = clip(sketch.mean[batch.mass], LN_MASS_MIN + 1, LN_MASS_MAX - 1)
            _fit_parabola(batch, sketch, batch.mass)

    rest, measure = Rest(centre, precision, mean, mean), Measure(mean, mean, mean)
    for _ in range(_MAX_ROUNDS):
        for variable in range(1, batch.size):
            _fit_parabola(batch, sketch, variable)
        centre, precision = _eliminate(batch, sketch, True)
        rest = Rest(centre, precision, parabolas.probe[0], _cubic_in_detection(batch, sketch))
        measure = sample_measure(batch, rest, legendre, samples)
        _propagate(batch, sketch, measure.mean, measure.width * measure.width)
        sketch.unsettled[0] = _move_probes(batch, sketch)
        if not np.any(sketch.unsettled[0] > 0):
            break
    return rest, measure


@formula
def _probe_width(sketch: Sketch, variable: int) -> Real:
    return np.sqrt(clip(sketch.covariance[variable, variable], 1e-6, 0.25))


@formula
def _match_mass_limits(batch: Batch, sketch: Sketch) -> tuple[Real, Real, Real]:
    """The parabola that moves the mass as its limits would, and a measure of how far that is."""
    parabolas, mass = sketch.parabolas, batch.mass
    mean, variance = sketch.mean[mass], sketch.covariance[mass, mass]
    free_precision = np.maximum(1 / variance - parabolas.limit_precision[mass], 0.1)
    free_shift = mean * (free_precision + parabolas.limit_precision[mass]) - parabolas.limit_shift[mass]
    free_mean, free_width = free_shift / free_precision, 1 / np.sqrt(free_precision)
    _, move, narrowing = cut_at_mass_limits(free_mean, free_width)
    cut_mean = free_mean + free_width * move
    cut_precision = np.minimum(free_precision / narrowing, free_precision + _MAX_LIMIT_PRECISION)
    distance = abs(cut_mean - mean) * np.sqrt(cut_precision)
    return cut_precision - free_precision, cut_mean * cut_precision - free_shift, 2 * distance


@formula
def _move_probes(batch: Batch, sketch: Sketch) -> Real:
    """Move the probes toward the sketch's means, and return the share of the way taken.

    The share falls to 0 as a lane settles. So the result is continuous in the parameters, and
    does not change when other lanes call for further rounds.
    """
    parabolas, probe, probe_width = sketch.parabolas, sketch.parabolas.probe, sketch.parabolas.probe_width
    limit_precision, limit_shift, mismatch = _match_mass_limits(batch, sketch)
    for variable in range(batch.size):
        width = _probe_width(sketch, variable)
        distance = abs(sketch.mean[variable] - probe[variable]) + abs(width - probe_width[variable])
        mismatch = np.maximum(distance / width, mismatch)
    share = clip(2 * (mismatch - _SETTLED), 0.0, 1.0)
    parabolas.limit_precision[batch.mass] += share * (limit_precision - parabolas.limit_precision[batch.mass])
    parabolas.limit_shift[batch.mass] += share * (limit_shift - parabolas.limit_shift[batch.mass])
    for variable in range(batch.size):
        step = clip(sketch.mean[variable] - probe[variable], -_MAX_STEP, _MAX_STEP)
        probe[variable] += share * step
        probe_width[variable] += share * (_probe_width(sketch, variable) - probe_width[variable])
    return share


@formula
def _fit_parabola(batch: Batch, sketch: Sketch, variable: int) -> None:
    parabolas, probes = sketch.parabolas, sketch.probes.values
    centre, width = parabolas.probe[variable], parabolas.probe_width[variable]
    for index in range(PROBES):
        probes[index] = centre + width * PROBE_NODES[index]
    apply_ln_likelihood(batch, variable, probes)
    slope, curvature, cubic = 0.0, 0.0, 0.0
    for index in range(PROBES):
        slope += PROJECTION[1, index] * probes[index]
        curvature += PROJECTION[2, index] * probes[index]
        cubic += PROJECTION[3, index] * probes[index]
    per_width = 1 / width
    least = _MIN_MASS_PRECISION if variable == batch.mass else 0.0
    precision = np.maximum(-2 * curvature * per_width * per_width, least)
    parabolas.precision[variable] = precision
    parabolas.shift[variable] = slope * per_width + precision * centre
    parabolas.cubic[variable] = cubic * per_width * per_width * per_width


@formula
def _tangent(batch: Batch, variable: int, ln_mass: Real, probes: _Probes) -> PowerLaw:
    """The power law that follows a latent's relation near `ln_mass`."""
    if is_power_law(batch, variable):
        return named(PowerLaw, batch.relation[variable])
    below = probes.values[0] = ln_mass - 0.5 * _TANGENT_SPAN
    probes.values[1] = below + _TANGENT_SPAN
    apply_relation(batch, variable, probes.values[:2], probes.mean, probes.ln_width)
    slope = (probes.mean[1] - probes.mean[0]) * (1 / _TANGENT_SPAN)
    scatter_slope = (probes.ln_width[1] - probes.ln_width[0]) * (1 / _TANGENT_SPAN)
    ln_scatter = probes.ln_width[0] - scatter_slope * below
    return PowerLaw(probes.mean[0] - slope * below, slope, ln_scatter, scatter_slope)


@formula
def _write_population_prior(batch: Batch, sketch: Sketch, probed: bool) -> None:
    """Put the precision matrix of the latents and the mass in `gain`, and its linear term in `offset`."""
    parabolas, work, gain = sketch.parabolas, sketch.work, sketch.gain
    ln_mass = clip(parabolas.probe[batch.mass], LN_MASS_MIN, LN_MASS_MAX)
    for variable in range(batch.size):
        sketch.offset[variable] = 0.0
        for other in range(variable + 1):
            gain[variable, other] = 0.0
        if variable == batch.mass:
            work.inverse_width[variable] = work.slope[variable] = work.intercept[variable] = 0.0
            continue
        relation = _tangent(batch, variable, ln_mass, sketch.probes)
        work.inverse_width[variable] = np.exp(-relation.ln_width(ln_mass))
        # To first order, a scatter that changes with mass acts on a large residual as an extra slope.
        tilt = 0.0
        if probed:
            residual = parabolas.probe[variable] - relation.mean(ln_mass)
            if variable == batch.outlying:
                ratio = batch.outliers.scatter * work.inverse_width[variable]
                residual = (residual - batch.outliers.shift) / (1 + ratio * ratio)
            tilt = relation.scatter_slope * residual
        work.slope[variable] = relation.slope + tilt
        work.intercept[variable] = relation.intercept - tilt * ln_mass

    # Each whitened residual is linear in the variables, and adds its square to the exponent.
    whitened = work.whitened
    for residual in range(batch.size):
        if residual == batch.mass:
            continue
        slope, intercept = 0.0, 0.0
        for variable in range(batch.size):
            whitened[variable] = batch.whitening[residual, variable] * work.inverse_width[variable]
            slope += whitened[variable] * work.slope[variable]
            intercept += whitened[variable] * work.intercept[variable]
        whitened[batch.mass] = -slope
        for variable in range(batch.size):
            sketch.offset[variable] += whitened[variable] * intercept
            for other in range(variable + 1):
                gain[variable, other] += whitened[variable] * whitened[other]
    if batch.outlying >= 0:
        _add_offset(batch, sketch)


@formula
def _add_offset(batch: Batch, sketch: Sketch) -> None:
    """Widen and shift that prior by an outlier's offset, with the formula of Sherman and Morrison."""
    gain, column, own = sketch.gain, sketch.work.whitened, batch.outlying
    for variable in range(batch.size):
        column[variable] = gain[max(variable, own), min(variable, own)]
        sketch.offset[variable] += column[variable] * batch.outliers.shift
    variance = batch.outliers.scatter * batch.outliers.scatter
    share, linear = variance / (1 + variance * column[own]), sketch.offset[own]
    for variable in range(batch.size):
        sketch.offset[variable] -= share * column[variable] * linear
        for other in range(variable + 1):
            gain[variable, other] -= share * column[variable] * column[other]


@formula
def _eliminate(batch: Batch, sketch: Sketch, probed: bool) -> tuple[Real, Real]:
    """Integrate out the variables from the innermost, leaving their conditional distributions.

    Returns the centre and precision of what is left, a normal in the detection's latent.
    """
    _write_population_prior(batch, sketch, probed)
    parabolas, gain = sketch.parabolas, sketch.gain
    for variable in range(batch.size - 1, 0, -1):
        total = gain[variable, variable] + parabolas.precision[variable] + parabolas.limit_precision[variable]
        shift = sketch.offset[variable] + parabolas.shift[variable] + parabolas.limit_shift[variable]
        variance = 1 / total
        offset = shift * variance
        for other in range(variable - 1, -1, -1):
            coupling = gain[variable, other]
            sketch.offset[other] -= coupling * offset
            for outer in range(other + 1):
                gain[other, outer] -= coupling * variance * gain[variable, outer]
            gain[variable, other] = -coupling * variance
        gain[variable, variable], sketch.offset[variable] = variance, offset
    precision = np.maximum(gain[0, 0], 1e-4)
    return sketch.offset[0] / precision, precision


@formula
def _cubic_in_detection(batch: Batch, sketch: Sketch) -> Real:
    """The cubic terms, each weighted by how far its variable follows the detection's latent."""
    response = sketch.work.response
    response[0], cubic = 1.0, 0.0
    for variable in range(1, batch.size):
        own = 0.0
        for outer in range(variable):
            own += sketch.gain[variable, outer] * response[outer]
        response[variable] = own
        cubic += sketch.parabolas.cubic[variable] * own * own * own
    return cubic


@formula
def _propagate(batch: Batch, sketch: Sketch, mean: Real, variance: Real) -> None:
    """Find the means and covariances of all variables from those of the detection's latent."""
    gain, covariance = sketch.gain, sketch.covariance
    sketch.mean[0], covariance[0, 0] = mean, variance
    for variable in range(1, batch.size):
        own_mean, own_variance = sketch.offset[variable], gain[variable, variable]
        for other in range(variable):
            shared = 0.0
            for outer in range(variable):
                shared += gain[variable, outer] * covariance[outer, other]
            covariance[variable, other] = covariance[other, variable] = shared
            own_mean += gain[variable, other] * sketch.mean[other]
            own_variance += gain[variable, other] * shared
        sketch.mean[variable], covariance[variable, variable] = own_mean, own_variance
