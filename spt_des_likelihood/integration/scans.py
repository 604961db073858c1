"""Rough looks at the integrand outside the sketch's peak: along the mass, and along each latent."""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.grids import LN_MASS_MAX, LN_MASS_MIN
from spt_des_likelihood.integration.batch import Batch, apply_ln_likelihood
from spt_des_likelihood.integration.points import Points, floor_of, predict_latent, settle_latent
from spt_des_likelihood.integration.sketch import Sketch
from spt_des_likelihood.integration.term import Guess
from spt_des_likelihood.numerics.arrays import Real
from spt_des_likelihood.numerics.normal import LN_SQRT_2PI
from spt_des_likelihood.numerics.polynomials import clip
from spt_des_likelihood.numerics.simd.jit import formula
from spt_des_likelihood.numerics.simd.lanes import in_every_lane

#: The peak's flanks are this many standard deviations from its centre.
_FLANK = 3.0
#: A scan's points, as shares of the way from a flank to the lower end (negative) or the upper; their weights.
_SCAN = np.array([-1, -7 / 9, -5 / 9, -3 / 9, -1 / 9, 1 / 6, 2 / 3])
_SCAN_WEIGHTS = np.array([1 / 9, 2 / 9, 2 / 9, 2 / 9, 2 / 9, 1 / 3, 2 / 3])
_SCAN_SIZE = len(_SCAN)
#: At each mass, a datum pulls on its latent with each of these shares of its precision,
_PULLS = (0.0, 0.13, 1.0)
#: which counts as at least this, as for a cut.
_LEAST_PRECISION = 8.0
#: The number of `Points` that the scans need.
SCAN_ROOM = _SCAN_SIZE * len(_PULLS)


class MassTails(NamedTuple):
    """Parts of the integral outside the peak, as shares of that inside."""

    far: Real  #: in the lower two thirds of the way to the least mass
    near: Real  #: in the rest of that way
    above: Real


@formula
def scan_masses(batch: Batch, sketch: Sketch, guess: Guess, ln_integral: Real, at: Points) -> MassTails:
    """Each latent in turn takes its best value, given the mass and the earlier ones."""
    centre, flank = sketch.mean[batch.mass], _FLANK * np.sqrt(sketch.covariance[batch.mass, batch.mass])
    low, high = clip(centre - flank, LN_MASS_MIN, LN_MASS_MAX), clip(centre + flank, LN_MASS_MIN, LN_MASS_MAX)
    for point in range(_SCAN_SIZE):
        start, length = (low, low - LN_MASS_MIN) if _SCAN[point] < 0 else (high, LN_MASS_MAX - high)
        at.ln_integrand[point] = at.ln_mass[point] = start + _SCAN[point] * length
        at.first[point] = (_SCAN_WEIGHTS[point] * length) * (_SCAN_WEIGHTS[point] * length)
    apply_ln_likelihood(batch, batch.mass, at.ln_integrand[:_SCAN_SIZE])
    for variable in range(batch.size):
        if variable != batch.mass:
            predict_latent(batch, variable, _SCAN_SIZE, at)
            precision = np.maximum(guess.precision[variable], _LEAST_PRECISION)
            _choose_latent(batch, variable, Guess(guess.centre[variable], precision), at)
            settle_latent(batch, variable, _SCAN_SIZE, at)
    shares = at.values
    for point in range(_SCAN_SIZE):
        shares[point] = np.exp(np.minimum(at.ln_integrand[point] - ln_integral, 600.0)) * np.sqrt(
            at.first[point]
        )
    return MassTails(shares[0] + shares[1] + shares[2], shares[3] + shares[4], shares[5] + shares[6])


@formula
def _choose_latent(batch: Batch, variable: int, guess: Guess, at: Points) -> None:
    """At each mass, the best of a few values between its relation and its datum, with Laplace's integral.

    The square of the volume so far is in `at.first`.
    """
    floor, tries = floor_of(batch, variable, at.values), len(_PULLS)
    for point in range(_SCAN_SIZE):
        ratio = guess.precision * at.spread[point] * at.spread[point]
        for index, pull in enumerate(_PULLS):
            narrowing = at.second[point * tries + index] = 1 / (1 + pull * ratio)
            at.values[point * tries + index] = _pulled(at.centre[point], guess.centre, narrowing, floor)
    apply_ln_likelihood(batch, variable, at.values[: _SCAN_SIZE * tries])
    for point in range(_SCAN_SIZE):
        per_spread, best, chosen = 1 / at.spread[point], in_every_lane(-1e300), in_every_lane(1.0)
        for index in range(point * tries, (point + 1) * tries):
            latent = _pulled(at.centre[point], guess.centre, at.second[index], floor)
            deviate = (latent - at.centre[point]) * per_spread
            value = at.values[index] - 0.5 * deviate * deviate
            best, chosen = np.maximum(value, best), np.where(value > best, at.second[index], chosen)
        at.latent[point] = _pulled(at.centre[point], guess.centre, chosen, floor)
        at.ln_integrand[point] += best
        at.first[point] *= chosen


@formula
def _pulled(mean: Real, datum: Real, narrowing: Real, floor: Real) -> Real:
    return np.maximum(datum + narrowing * (mean - datum), floor)


@formula
def scan_latent(batch: Batch, sketch: Sketch, guess: Guess, variable: int, at: Points) -> Real:
    """Roughly the integral over a latent's values outside the peak, as a share of that inside.

    It takes the latent's own likelihood, and the sketch for all else.
    """
    centre, precision = sketch.mean[variable], 1 / sketch.covariance[variable, variable]
    own_precision, own_shift = sketch.parabolas.precision[variable], sketch.parabolas.shift[variable]
    rest_precision = np.maximum(precision - own_precision, 0.1)
    rest_slope = own_precision * centre - own_shift
    width, rest_centre = 1 / np.sqrt(precision), centre + rest_slope / rest_precision
    low, high = centre - _FLANK * width, centre + _FLANK * width
    bottom = np.minimum(rest_centre - 2 / np.sqrt(rest_precision), low - width)
    top = np.maximum(guess.centre[variable], high + width)
    for point in range(_SCAN_SIZE):
        start, length = (low, low - bottom) if _SCAN[point] < 0 else (high, 1.5 * (top - high))
        at.values[point] = at.latent[point] = start + _SCAN[point] * length
        at.first[point] = _SCAN_WEIGHTS[point] * length
    at.values[_SCAN_SIZE], total = centre, in_every_lane(0.0)
    apply_ln_likelihood(batch, variable, at.values[: _SCAN_SIZE + 1])
    for point in range(_SCAN_SIZE):
        offset = at.latent[point] - centre
        ln_rest = offset * (rest_slope - 0.5 * rest_precision * offset)
        total += at.first[point] * np.exp(at.values[point] - at.values[_SCAN_SIZE] + ln_rest - LN_SQRT_2PI)
    return total / width
