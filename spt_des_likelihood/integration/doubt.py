"""How far to doubt the Gauss rules, which follow one peak and can miss the rest of an integral.

Each sign of trouble is continuous in the parameters, and so is their sum. The weights were tuned against
the lattice, on real clusters with gross errors and over wide priors; docs/accuracy.md has the result.
"""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.integration.batch import Batch, apply_ln_likelihood
from spt_des_likelihood.integration.bends import Bend
from spt_des_likelihood.integration.points import Points
from spt_des_likelihood.integration.scans import scan_latent, scan_masses
from spt_des_likelihood.integration.sketch import Sketch
from spt_des_likelihood.integration.term import Guess
from spt_des_likelihood.numerics.arrays import Real
from spt_des_likelihood.numerics.polynomials import clip
from spt_des_likelihood.numerics.simd.jit import formula
from spt_des_likelihood.numerics.simd.lanes import in_every_lane

#: Up to the first of these doubts the Gauss rules stand alone, and from the second the lattice does.
SOME_DOUBT, FULL_DOUBT = 0.6, 1.0
#: With straight relations, a second peak needs the first to fall short of the ideal by about this, in ln.
_ROOM_FOR_ANOTHER = 3.3
#: Each of these is a full doubt by itself: a misfit, and the width in ln M of a peak among bent relations.
_GROSS_MISFIT, _BROAD = 24.0, 0.5
#: An outlier's latent is loosely tied, and so has a second peak sooner.
_GROSS_FOR_OUTLIERS = 13.0
#: Full doubts too: an offset so wide that a cut is a step beside it, and a disagreement in ln(integral).
_WIDE_OFFSET, _DISAGREEMENT = 1.5, 0.012


class Doubt(NamedTuple):
    score: Real
    misfit: Real  #: about chi^2 / 2 at the peak
    tail: Real  #: roughly the share of the integral that lies far below the peak's mass
    unresolved: Real  #: a second score, for the shape of the peak itself


@formula
def doubt_of(
    batch: Batch, sketch: Sketch, guess: Guess, bend: Bend, ln_integral: Real, disagreement: Real, at: Points
) -> Doubt:
    """Given the sum of the Gauss rules, and how far a coarser rule is from it."""
    misfit = _misfit(batch, sketch, guess)
    gross = _GROSS_MISFIT if batch.outlying < 0 else _GROSS_FOR_OUTLIERS
    breadth = sketch.covariance[batch.mass, batch.mass] * (1 / _BROAD**2)
    score = (
        _fourth_power(misfit * (1 / gross))
        + bend.degree * (1 - 0.95 * bend.spanning) * _fourth_power(breadth)
        + _fourth_power(batch.outliers.scatter * (1 / _WIDE_OFFSET))
        + sketch.unsettled[0]
    )
    is_open = clip(misfit + _pull_of_the_mass_function(batch, sketch) - _ROOM_FOR_ANOTHER, 0.0, 1.0)
    outside, tail = in_every_lane(0.0), in_every_lane(0.0)
    if np.any(is_open + bend.degree > 0):
        # The rules follow a smooth tail well enough, and bent relations have one.
        tails = scan_masses(batch, sketch, guess, ln_integral, at)
        below = (1 - 0.98 * bend.spanning) * ((200 - 180 * bend.degree) * tails.far + 3 * tails.near)
        outside += np.maximum(is_open, bend.degree) * (below + 40 * tails.above)
        tail = np.maximum(is_open, bend.degree) * (1 - 0.98 * bend.spanning) * tails.far
    for variable in range(1, batch.size if np.any(is_open > 0) else 0):
        if variable != batch.mass:
            outside += 6 * is_open * np.minimum(scan_latent(batch, sketch, guess, variable, at), 1e100)
    score += (1 + misfit * (1 / 8)) * outside
    return Doubt(
        score + 0 * ln_integral, misfit, tail, bend.degree * disagreement * (1 / _DISAGREEMENT)
    )  # a sum that is not finite is doubted too


@formula
def _fourth_power(x: Real) -> Real:
    return (x * x) * (x * x)


@formula
def _misfit(batch: Batch, sketch: Sketch, guess: Guess) -> Real:
    """What ln(integrand) would gain at the peak, were each latent both on its relation and at its datum."""
    work, room, total = sketch.work, sketch.probes.values[:2], in_every_lane(0.0)
    for variable in range(batch.size):
        residual = (
            sketch.mean[variable] - work.intercept[variable] - work.slope[variable] * sketch.mean[batch.mass]
        )
        if variable == batch.outlying:
            ratio = batch.outliers.scatter * work.inverse_width[variable]
            residual = (residual - batch.outliers.shift) / np.sqrt(1 + ratio * ratio)
        work.response[variable] = residual * work.inverse_width[variable]
        if variable != batch.mass:
            whitened = in_every_lane(0.0)
            for other in range(variable + 1):
                whitened += batch.whitening[variable, other] * work.response[other]
            room[0], room[1] = sketch.mean[variable], guess.centre[variable]
            apply_ln_likelihood(batch, variable, room)
            total += 0.5 * whitened * whitened + np.maximum(room[1] - room[0], 0.0)
    return total


@formula
def _pull_of_the_mass_function(batch: Batch, sketch: Sketch) -> Real:
    """What it would gain if the mass had only the detection to answer to. `_misfit` must have run."""
    parabolas, work, mass = sketch.parabolas, sketch.work, batch.mass
    response = work.slope[0] * work.inverse_width[0]
    slope = (
        parabolas.shift[mass] - parabolas.precision[mass] * sketch.mean[mass] + response * work.response[0]
    )
    return 0.5 * slope * slope / (1 + parabolas.precision[mass] + response * response)
