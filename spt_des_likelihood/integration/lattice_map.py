"""The integrand of one sightline in coordinates that suit a lattice. Here the lanes hold its points.

The mass comes first. Each latent is then counted in standard deviations of its normal given those before
it, times the `Guess` at its likelihood. The mass limits and the detection's floor are moved to infinity,
so the integrand is smooth everywhere.
"""

import numpy as np

from spt_des_likelihood.cosmology.grids import LN_MASS_MAX, LN_MASS_MIN
from spt_des_likelihood.integration.batch import Batch, apply_ln_likelihood
from spt_des_likelihood.integration.points import Points, floor_of, predict_latent, settle_latent
from spt_des_likelihood.integration.term import Guess
from spt_des_likelihood.numerics.arrays import Real
from spt_des_likelihood.numerics.normal import ln_normal_pdf
from spt_des_likelihood.numerics.simd.jit import formula

#: One unit of the mass's coordinate, in ln M.
MASS_UNIT = 0.12


@formula
def _softplus(x: Real) -> Real:
    """ln(1 + exp(x)). That of -x is minus the logarithm of its slope."""
    return np.maximum(x, 0.0) + np.log(1 + np.exp(-abs(x)))


@formula
def evaluate_points(batch: Batch, guess: Guess, count: int, last: int, at: Points) -> None:
    """Map `count` points as far as the variable `last`. Their coordinates come in `at.deviates`.

    `ln_integrand` includes the map's Jacobian. `first` gets the coordinate that would put that last latent
    on its relation, and `second` the one that would put it at its datum.
    """
    for point in range(count):
        above = at.deviates[batch.mass, point] - LN_MASS_MIN / MASS_UNIT
        beyond = at.deviates[batch.mass, point] - LN_MASS_MAX / MASS_UNIT
        rise, fall = _softplus(above), _softplus(beyond)
        at.values[point] = at.ln_mass[point] = LN_MASS_MIN + MASS_UNIT * (rise - fall)
        at.ln_integrand[point] = np.log(MASS_UNIT) + above - rise - fall
    _add_ln_likelihood(batch, batch.mass, count, at)
    for variable in range(last + 1):
        if variable != batch.mass:
            predict_latent(batch, variable, count, at)
            _map_latent(batch, variable, Guess(guess.centre[variable], guess.precision[variable]), count, at)
            _add_ln_likelihood(batch, variable, count, at)
            settle_latent(batch, variable, count, at)


@formula
def _add_ln_likelihood(batch: Batch, variable: int, count: int, at: Points) -> None:
    apply_ln_likelihood(batch, variable, at.values[:count])
    for point in range(count):
        at.ln_integrand[point] += at.values[point]


@formula
def _map_latent(batch: Batch, variable: int, guess: Guess, count: int, at: Points) -> None:
    floor = floor_of(batch, variable, at.values)
    for point in range(count):
        mean, spread = at.centre[point], at.spread[point]
        narrowing = 1 / (1 + guess.precision * spread * spread)
        centre, unit = guess.centre + narrowing * (mean - guess.centre), spread * np.sqrt(narrowing)
        latent = centre + unit * at.deviates[variable, point]
        at.first[point], at.second[point] = (mean - centre) / unit, (guess.centre - centre) / unit
        if variable == 0:
            origin = _softplus((centre - floor) / unit)
            height = origin + at.deviates[0, point]
            latent = floor + unit * _softplus(height)
            at.ln_integrand[point] -= _softplus(-height)
            at.first[point] = np.maximum(mean - floor, 0.0) / unit - origin
        at.ln_integrand[point] += ln_normal_pdf((latent - mean) / spread) + 0.5 * np.log(narrowing)
        at.values[point] = at.latent[point] = latent
