"""The integrand at single points, built up one latent at a time: each is normal given those before it."""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.integration.batch import Batch, apply_relation, apply_to_data
from spt_des_likelihood.integration.integrand import FAR_BELOW
from spt_des_likelihood.integration.offsets import Offset, after_residual, expected_residual, unseen_offset
from spt_des_likelihood.numerics.arrays import LaneArray, Real
from spt_des_likelihood.numerics.simd.jit import formula
from spt_des_likelihood.numerics.simd.records import Rows


class Points(NamedTuple):
    """Each field has an entry for each point. Most are of the latent in hand."""

    ln_mass: LaneArray
    ln_integrand: LaneArray
    latent: LaneArray
    centre: LaneArray  #: its mean, given the mass and the earlier latents
    spread: LaneArray  #: and its standard deviation
    mean: LaneArray  #: of its relation
    width: LaneArray
    earlier: LaneArray  #: their part of its whitened residual
    offset_mean: LaneArray  #: an outlier's `Offset`
    offset_variance: LaneArray
    values: LaneArray  #: spare, as are the next two
    first: LaneArray
    second: LaneArray
    deviates: Rows  #: (variables, points): each one's scatter so far, in standard deviations


POINT_FIELDS = len(Points._fields) - 1


@formula
def floor_of(batch: Batch, variable: int, room: LaneArray) -> Real:
    """The least value that a latent may have."""
    room[0] = FAR_BELOW
    if variable == 0:
        apply_to_data(batch, batch.methods.latent_at, 0, room[:1])
    return room[0]


@formula
def predict_latent(batch: Batch, variable: int, count: int, at: Points) -> None:
    """Fill in `centre` and `spread` for the first `count` points."""
    apply_relation(batch, variable, at.ln_mass[:count], at.mean, at.width)
    own = 1 / batch.whitening[variable, variable]
    for point in range(count):
        ln_width, earlier = at.width[point], 0 * at.mean[point]
        for other in range(variable):
            if other != batch.mass:
                earlier += batch.whitening[variable, other] * at.deviates[other, point]
        at.width[point], at.earlier[point] = np.exp(ln_width), earlier
        at.spread[point] = own * at.width[point]
        at.centre[point] = at.mean[point] - at.spread[point] * earlier
        if variable == batch.outlying:
            at.offset_mean[point], at.offset_variance[point] = unseen_offset(batch.outliers, ln_width)
        if 0 <= batch.outlying <= variable:
            offset = Offset(at.offset_mean[point], at.offset_variance[point])
            expected, variance = expected_residual(offset, batch.whitening[variable, batch.outlying])
            at.centre[point] += at.spread[point] * expected
            at.spread[point] *= np.sqrt(variance)


@formula
def settle_latent(batch: Batch, variable: int, count: int, at: Points) -> None:
    """Take note of each point's `latent`, for the later ones."""
    for point in range(count if variable < batch.size - 1 else 0):
        deviate = at.deviates[variable, point] = (at.latent[point] - at.mean[point]) / at.width[point]
        if 0 <= batch.outlying <= variable:
            offset = Offset(at.offset_mean[point], at.offset_variance[point])
            residual = at.earlier[point] + batch.whitening[variable, variable] * deviate
            offset = after_residual(offset, batch.whitening[variable, batch.outlying], residual)
            at.offset_mean[point], at.offset_variance[point] = offset
