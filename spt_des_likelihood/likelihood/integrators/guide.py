"""The guide: a normal approximation to the integrand, which says where to put the nodes.

Each likelihood, and the mass function, is replaced by a parabola in its logarithm, fitted where
the last guide put that variable. An error in the guide costs accuracy, but adds no bias.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e

from spt_des_likelihood.cosmology.mass_function import LN_MASS_MAX, LN_MASS_MIN
from spt_des_likelihood.likelihood.integrators.block import Block, apply_ln_likelihood
from spt_des_likelihood.likelihood.integrators.detection import Measure, Rest, sample_measure
from spt_des_likelihood.likelihood.integrators.mass_limits import cut_at_mass_limits
from spt_des_likelihood.model.population import (
    INTERCEPT,
    SCATTER_SLOPE,
    SLOPE,
    relation_mean,
    relation_scatter,
)
from spt_des_likelihood.numerics.arrays import Floats, LaneArray, Real
from spt_des_likelihood.numerics.polynomials import clip
from spt_des_likelihood.numerics.simd.jit import formula

#: The rows of `Guide.sites`. A parabola is SHIFT x - PRECISION x^2 / 2, fitted at PROBE +- PROBE_WIDTH.
#: The mass has a second one, which stands for its limits.
(
    PRECISION,
    SHIFT,
    CUBIC,
    PROBE,
    PROBE_WIDTH,
    MEAN,
    OFFSET,
    LIMIT_PRECISION,
    LIMIT_SHIFT,
    _INVERSE_SCATTER,
    _SLOPE,
    _INTERCEPT,
    _WHITENED,
    _RESPONSE,
) = range(14)
SITE_ROWS = 14
PROBES = 4
_PROBE_NODES = hermite_e.hermegauss(PROBES)[0]
#: From values at the probes to the coefficients of Hermite polynomials.
_PROJECTION = np.linalg.inv(hermite_e.hermevander(_PROBE_NODES, PROBES - 1))

_MAX_ROUNDS = 20
#: In one round a probe moves this far at most, in units of its variable, a logarithm.
_MAX_STEP = 1.0
#: A lane is settled when no probe is further than this from its mean, in standard deviations.
_SETTLED = 0.75
_MIN_MASS_PRECISION = 0.02
_MAX_LIMIT_PRECISION = 1e4


class Guide(NamedTuple):
    """Given the variables outside it, variable v is normal with mean
    sites[OFFSET, v] + sum(gain[v, k] x[k]) and variance gain[v, v].
    """

    sites: LaneArray  #: (SITE_ROWS, variables)
    gain: LaneArray  #: (variables, variables), lower triangle
    covariance: LaneArray  #: the same shape
    probes: LaneArray  #: (PROBES,)


@formula
def fit_guide(
    block: Block, guide: Guide, guess: LaneArray, legendre: Floats, resolution: int, scratch: LaneArray
) -> tuple[Rest, Measure]:
    """Fit the guide, starting from each variable's `guess`, shape (variables, 2)."""
    sites = guide.sites
    for variable in range(block.size):
        centre, precision = guess[variable, 0], guess[variable, 1]
        sites[PRECISION, variable], sites[SHIFT, variable] = precision, precision * centre
        sites[PROBE, variable] = sites[LIMIT_PRECISION, variable] = sites[LIMIT_SHIFT, variable] = 0.0
    centre, precision = _eliminate(block, guide, False)
    variance = 1 / (precision + sites[PRECISION, 0])
    mean = (precision * centre + sites[SHIFT, 0]) * variance
    _propagate(block, guide, mean, variance)
    for variable in range(block.size):
        sites[PROBE, variable] = sites[MEAN, variable]
        sites[PROBE_WIDTH, variable] = _probe_width(guide, variable)

    rest, measure = Rest(centre, precision, mean, mean), Measure(mean, mean, mean)
    for remaining in range(_MAX_ROUNDS - 1, -1, -1):
        for variable in range(1, block.size):
            _fit_parabola(block, guide, variable)
        centre, precision = _eliminate(block, guide, True)
        rest = Rest(centre, precision, sites[PROBE, 0], _cubic_in_ln_zeta(block, guide))
        measure = sample_measure(block, rest, legendre, resolution, scratch)
        _propagate(block, guide, measure.mean, measure.width * measure.width)
        if not remaining or not np.any(_move_probes(block, guide) > 0):
            break
    return rest, measure


@formula
def _probe_width(guide: Guide, variable: int) -> Real:
    return np.sqrt(clip(guide.covariance[variable, variable], 1e-6, 0.25))


@formula
def _match_mass_limits(block: Block, guide: Guide) -> tuple[Real, Real, Real]:
    """The parabola that moves the mass as its limits would, and a measure of how far that is."""
    sites, mass = guide.sites, block.mass
    mean, variance = sites[MEAN, mass], guide.covariance[mass, mass]
    free_precision = np.maximum(1 / variance - sites[LIMIT_PRECISION, mass], 0.1)
    free_shift = mean * (free_precision + sites[LIMIT_PRECISION, mass]) - sites[LIMIT_SHIFT, mass]
    free_mean, free_width = free_shift / free_precision, 1 / np.sqrt(free_precision)
    _, move, narrowing = cut_at_mass_limits(free_mean, free_width)
    cut_mean = free_mean + free_width * move
    cut_precision = np.minimum(free_precision / narrowing, free_precision + _MAX_LIMIT_PRECISION)
    distance = abs(cut_mean - mean) * np.sqrt(cut_precision)
    return cut_precision - free_precision, cut_mean * cut_precision - free_shift, 2 * distance


@formula
def _move_probes(block: Block, guide: Guide) -> Real:
    """Move the probes toward the guide's means, and return the share of the way taken.

    The share falls to 0 as a lane settles. So the result is continuous in the parameters, and
    does not change when other lanes call for further rounds.
    """
    sites = guide.sites
    limit_precision, limit_shift, mismatch = _match_mass_limits(block, guide)
    for variable in range(block.size):
        width = _probe_width(guide, variable)
        distance = abs(sites[MEAN, variable] - sites[PROBE, variable]) + abs(
            width - sites[PROBE_WIDTH, variable]
        )
        mismatch = np.maximum(distance / width, mismatch)
    share = clip(2 * (mismatch - _SETTLED), 0.0, 1.0)
    sites[LIMIT_PRECISION, block.mass] += share * (limit_precision - sites[LIMIT_PRECISION, block.mass])
    sites[LIMIT_SHIFT, block.mass] += share * (limit_shift - sites[LIMIT_SHIFT, block.mass])
    for variable in range(block.size):
        step = clip(sites[MEAN, variable] - sites[PROBE, variable], -_MAX_STEP, _MAX_STEP)
        sites[PROBE, variable] += share * step
        sites[PROBE_WIDTH, variable] += share * (_probe_width(guide, variable) - sites[PROBE_WIDTH, variable])
    return share


@formula
def _fit_parabola(block: Block, guide: Guide, variable: int) -> None:
    sites, probes = guide.sites, guide.probes
    centre, width = sites[PROBE, variable], sites[PROBE_WIDTH, variable]
    for index in range(PROBES):
        probes[index] = centre + width * _PROBE_NODES[index]
    apply_ln_likelihood(block, variable, probes)
    slope, curvature, cubic = 0.0, 0.0, 0.0
    for index in range(PROBES):
        slope += _PROJECTION[1, index] * probes[index]
        curvature += _PROJECTION[2, index] * probes[index]
        cubic += _PROJECTION[3, index] * probes[index]
    per_width = 1 / width
    precision = np.maximum(
        -2 * curvature * per_width * per_width, _MIN_MASS_PRECISION if variable == block.mass else 0.0
    )
    sites[PRECISION, variable] = precision
    sites[SHIFT, variable] = slope * per_width + precision * centre
    sites[CUBIC, variable] = cubic * per_width * per_width * per_width


@formula
def _write_population_prior(block: Block, guide: Guide, probed: bool) -> None:
    """Put the precision matrix of B Eq. 47 in `gain`, and its linear term in sites[OFFSET]."""
    sites, gain = guide.sites, guide.gain
    ln_mass = clip(sites[PROBE, block.mass], LN_MASS_MIN, LN_MASS_MAX)
    for variable in range(block.size):
        sites[OFFSET, variable] = 0.0
        for other in range(variable + 1):
            gain[variable, other] = 0.0
        if variable == block.mass:
            sites[_INVERSE_SCATTER, variable] = sites[_SLOPE, variable] = sites[_INTERCEPT, variable] = 0.0
            continue
        relation = block.relation[variable]
        # To first order, a scatter that changes with mass acts on an outlier as an extra slope.
        tilt = 0.0
        if probed and variable > block.mass:
            tilt = relation[SCATTER_SLOPE] * (sites[PROBE, variable] - relation_mean(relation, ln_mass))
        sites[_INVERSE_SCATTER, variable] = 1 / relation_scatter(relation, ln_mass)
        sites[_SLOPE, variable] = relation[SLOPE] + tilt
        sites[_INTERCEPT, variable] = relation[INTERCEPT] - tilt * ln_mass

    # Each whitened residual is linear in the variables, and adds its square to the exponent.
    whitened = sites[_WHITENED]
    for residual in range(block.size):
        if residual == block.mass:
            continue
        slope, intercept = 0.0, 0.0
        for variable in range(block.size):
            whitened[variable] = block.whitening[residual, variable] * sites[_INVERSE_SCATTER, variable]
            slope += whitened[variable] * sites[_SLOPE, variable]
            intercept += whitened[variable] * sites[_INTERCEPT, variable]
        whitened[block.mass] = -slope
        for variable in range(block.size):
            sites[OFFSET, variable] += whitened[variable] * intercept
            for other in range(variable + 1):
                gain[variable, other] += whitened[variable] * whitened[other]


@formula
def _eliminate(block: Block, guide: Guide, probed: bool) -> tuple[Real, Real]:
    """Integrate out the variables from the innermost, leaving their conditional distributions.

    Returns the centre and precision of what is left, a normal in ln zeta.
    """
    _write_population_prior(block, guide, probed)
    sites, gain = guide.sites, guide.gain
    for variable in range(block.size - 1, 0, -1):
        variance = 1 / (
            gain[variable, variable] + sites[PRECISION, variable] + sites[LIMIT_PRECISION, variable]
        )
        offset = (sites[OFFSET, variable] + sites[SHIFT, variable] + sites[LIMIT_SHIFT, variable]) * variance
        for other in range(variable - 1, -1, -1):
            coupling = gain[variable, other]
            sites[OFFSET, other] -= coupling * offset
            for outer in range(other + 1):
                gain[other, outer] -= coupling * variance * gain[variable, outer]
            gain[variable, other] = -coupling * variance
        gain[variable, variable], sites[OFFSET, variable] = variance, offset
    precision = np.maximum(gain[0, 0], 1e-4)
    return sites[OFFSET, 0] / precision, precision


@formula
def _cubic_in_ln_zeta(block: Block, guide: Guide) -> Real:
    """The sites' cubic terms, each weighted by how far its variable follows ln zeta."""
    response = guide.sites[_RESPONSE]
    response[0], cubic = 1.0, 0.0
    for variable in range(1, block.size):
        own = 0.0
        for outer in range(variable):
            own += guide.gain[variable, outer] * response[outer]
        response[variable] = own
        cubic += guide.sites[CUBIC, variable] * own * own * own
    return cubic


@formula
def _propagate(block: Block, guide: Guide, mean: Real, variance: Real) -> None:
    """Find the means and covariances of all variables from those of ln zeta."""
    sites, gain, covariance = guide.sites, guide.gain, guide.covariance
    sites[MEAN, 0], covariance[0, 0] = mean, variance
    for variable in range(1, block.size):
        own_mean, own_variance = sites[OFFSET, variable], gain[variable, variable]
        for other in range(variable):
            shared = 0.0
            for outer in range(variable):
                shared += gain[variable, outer] * covariance[outer, other]
            covariance[variable, other] = covariance[other, variable] = shared
            own_mean += gain[variable, other] * sites[MEAN, other]
            own_variance += gain[variable, other] * shared
        sites[MEAN, variable], covariance[variable, variable] = own_mean, own_variance
