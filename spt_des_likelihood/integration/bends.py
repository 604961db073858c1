"""Bent relations give the mass a tail, for which the Gauss rules need skewed nodes, or a wider span.

Each rule takes over by degrees, so that the integral is continuous where a relation begins to bend.
"""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.grids import LN_MASS_MAX, LN_MASS_MIN
from spt_des_likelihood.integration.batch import Batch, apply_relation, is_power_law
from spt_des_likelihood.integration.paths import MAX_SKEW
from spt_des_likelihood.integration.points import Points, predict_latent, settle_latent
from spt_des_likelihood.integration.relation import PowerLaw
from spt_des_likelihood.integration.sketch import PROBE_NODES, PROBES, PROJECTION, Sketch
from spt_des_likelihood.numerics.arrays import Real
from spt_des_likelihood.numerics.polynomials import clip
from spt_des_likelihood.numerics.simd.jit import formula
from spt_des_likelihood.numerics.simd.lanes import in_every_lane
from spt_des_likelihood.numerics.simd.records import named

#: A relation counts as bent in full once its curvature or its scatter's slope in ln M reaches this.
_FULL_BEND = 0.01
#: The Legendre rule that spans all masses up to so many standard deviations above the centre.
SPANNING_ORDER, SPANNING_REACH = 24, 5.5
#: It resolves a peak that is this wide, as a share of its span.
_RESOLVABLE = 1 / 22


class Bend(NamedTuple):
    """All but the last run from 0 to 1."""

    degree: Real
    spanning: Real  #: the share of the spanning rule, which is affordable where the detection is alone
    skew: Real  #: of the nodes in mass, as in `skewed`; this one may be negative


@formula
def bend_of(batch: Batch, sketch: Sketch, at: Points) -> Bend:
    """Of the outer latents' relations, on each lane."""
    degree, spanning = _degree(batch, at), in_every_lane(0.0)
    if batch.size == 2:
        width = np.sqrt(1 / (1 / sketch.gain[1, 1] - sketch.parabolas.limit_precision[1]))
        top = np.minimum(sketch.mean[1] + SPANNING_REACH * np.sqrt(sketch.covariance[1, 1]), LN_MASS_MAX)
        span = np.maximum(top - LN_MASS_MIN, 0.1)
        spanning = degree * clip(5 * (width / (_RESOLVABLE * span) - 0.8), 0.0, 1.0)
    return Bend(degree, spanning, degree * _skew(batch, sketch, at) if np.any(degree > 0) else degree)


@formula
def _skew(batch: Batch, sketch: Sketch, at: Points) -> Real:
    """The cubic term of ln(integrand) against the mass, in standard deviations, through the peak."""
    width = np.sqrt(sketch.gain[batch.mass, batch.mass])
    for point in range(PROBES):
        at.ln_mass[point] = sketch.mean[batch.mass] + width * PROBE_NODES[point]
    cubic = sketch.parabolas.cubic[batch.mass] * width * width * width
    for variable in range(batch.mass):
        predict_latent(batch, variable, PROBES, at)
        for point in range(PROBES):
            at.latent[point] = sketch.mean[variable]
            deviate = (at.latent[point] - at.centre[point]) / at.spread[point]
            cubic -= 0.5 * PROJECTION[3, point] * deviate * deviate
        settle_latent(batch, variable, PROBES, at)
    return clip(cubic, -MAX_SKEW, MAX_SKEW)


@formula
def _degree(batch: Batch, at: Points) -> Real:
    """From 0 if the outer latents follow power laws of constant scatter, to 1 if any is clearly bent."""
    bend, half = in_every_lane(0.0), 0.5 * (LN_MASS_MAX - LN_MASS_MIN)
    for variable in range(batch.mass):
        if is_power_law(batch, variable):
            bend += abs(named(PowerLaw, batch.relation[variable]).scatter_slope)
            continue
        for index in range(3):
            at.ln_mass[index] = LN_MASS_MIN + index * half
        apply_relation(batch, variable, at.ln_mass[:3], at.mean, at.width)
        bend += abs(at.mean[0] - 2 * at.mean[1] + at.mean[2]) * (0.5 / half**2)
        bend += (abs(at.width[0] - at.width[1]) + abs(at.width[2] - at.width[1])) * (0.5 / half)
    return np.minimum(bend * (1 / _FULL_BEND), 1.0)
