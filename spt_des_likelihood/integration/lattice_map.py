"""The integrand of one sightline in coordinates that suit a lattice. Here the lanes hold its points.

The mass comes first. Each latent is then counted in standard deviations of its normal given those before
it, times the `Guess` at its likelihood. The mass limits and the detection's floor are moved to infinity,
so the integrand is smooth everywhere.
"""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.grids import LN_MASS_MAX, LN_MASS_MIN
from spt_des_likelihood.integration.batch import Batch, apply_ln_likelihood, apply_relation, apply_to_data
from spt_des_likelihood.integration.integrand import FAR_BELOW
from spt_des_likelihood.integration.offsets import Offset, after_residual, expected_residual, unseen_offset
from spt_des_likelihood.integration.term import Guess
from spt_des_likelihood.numerics.arrays import LaneArray, Real
from spt_des_likelihood.numerics.normal import ln_normal_pdf
from spt_des_likelihood.numerics.simd.jit import formula

#: One unit of the mass's coordinate, in ln M.
MASS_UNIT = 0.12


class Mapped(NamedTuple):
    """Each field has an entry for each point. The first five are the results."""

    ln_integrand: LaneArray  #: with the map's Jacobian
    ln_mass: LaneArray
    latent: LaneArray  #: the last one that was mapped
    ignoring: LaneArray  #: the coordinate that would put it at its relation,
    following: LaneArray  #: and at its datum
    values: LaneArray
    mean: LaneArray
    ln_width: LaneArray
    offset_mean: LaneArray
    offset_variance: LaneArray


@formula
def _softplus(x: Real) -> Real:
    """ln(1 + exp(x)). That of -x is minus the logarithm of its slope."""
    return np.maximum(x, 0.0) + np.log(1 + np.exp(-abs(x)))


@formula
def evaluate_points(batch: Batch, guess: Guess, count: int, last: int, points: LaneArray, at: Mapped) -> None:
    """Map `count` columns of `points`, shape (variables, points), as far as the variable `last`.

    Each latent's coordinate is replaced by its scatter, in standard deviations.
    """
    for point in range(count):
        above = points[batch.mass, point] - LN_MASS_MIN / MASS_UNIT
        beyond = points[batch.mass, point] - LN_MASS_MAX / MASS_UNIT
        rise, fall = _softplus(above), _softplus(beyond)
        at.values[point] = at.ln_mass[point] = LN_MASS_MIN + MASS_UNIT * (rise - fall)
        at.ln_integrand[point] = np.log(MASS_UNIT) + above - rise - fall
        at.offset_mean[point] = at.offset_variance[point] = 0.0
    _add_ln_likelihood(batch, batch.mass, count, at)
    for variable in range(last + 1):
        if variable != batch.mass:
            _map_latent(
                batch, variable, Guess(guess.centre[variable], guess.precision[variable]), count, points, at
            )
            _add_ln_likelihood(batch, variable, count, at)


@formula
def _add_ln_likelihood(batch: Batch, variable: int, count: int, at: Mapped) -> None:
    apply_ln_likelihood(batch, variable, at.values[:count])
    for point in range(count):
        at.ln_integrand[point] += at.values[point]


@formula
def _map_latent(batch: Batch, variable: int, guess: Guess, count: int, points: LaneArray, at: Mapped) -> None:
    apply_relation(batch, variable, at.ln_mass[:count], at.mean, at.ln_width)
    at.values[0] = FAR_BELOW
    if variable == 0:
        apply_to_data(batch, batch.methods.latent_at, 0, at.values[:1])
    floor, own = at.values[0], batch.whitening[variable, variable]
    gain = batch.whitening[variable, batch.outlying] if 0 <= batch.outlying <= variable else 0.0
    for point in range(count):
        offset = Offset(at.offset_mean[point], at.offset_variance[point])
        if variable == batch.outlying:
            offset = unseen_offset(batch.outliers, at.ln_width[point])
        expected, variance = expected_residual(offset, gain)
        earlier = 0 * expected
        for other in range(variable):
            earlier += batch.whitening[variable, other] * points[other, point]
        width = np.exp(at.ln_width[point])
        mean, spread = at.mean[point] + width * (expected - earlier) / own, width * np.sqrt(variance) / own

        narrowing = 1 / (1 + guess.precision * spread * spread)
        centre, unit = guess.centre + narrowing * (mean - guess.centre), spread * np.sqrt(narrowing)
        latent = centre + unit * points[variable, point]
        at.ignoring[point], at.following[point] = (mean - centre) / unit, (guess.centre - centre) / unit
        if variable == 0:
            origin = _softplus((centre - floor) / unit)
            height = origin + points[0, point]
            latent = floor + unit * _softplus(height)
            at.ln_integrand[point] -= _softplus(-height)
            at.ignoring[point] = np.maximum(mean - floor, 0.0) / unit - origin

        at.ln_integrand[point] += ln_normal_pdf((latent - mean) / spread) + 0.5 * np.log(narrowing)
        at.values[point] = at.latent[point] = latent
        points[variable, point] = (latent - at.mean[point]) / width
        residual = earlier + own * points[variable, point]
        at.offset_mean[point], at.offset_variance[point] = after_residual(offset, gain, residual)
