"""An outlier's offset, integrated out exactly.

One latent has gained a normal offset. Each whitened residual from that latent on holds `gain` times the
offset beside its own unit noise, and so tells of it, as in a Kalman filter.
"""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.integration.relation import Outliers
from spt_des_likelihood.numerics.arrays import Real
from spt_des_likelihood.numerics.simd.jit import formula


class Offset(NamedTuple):
    """What is known of it so far, in standard deviations of its latent's intrinsic scatter."""

    mean: Real
    variance: Real


@formula
def unseen_offset(outliers: Outliers, ln_width: Real) -> Offset:
    """Before any residual, where the latent's intrinsic scatter is exp(`ln_width`)."""
    per_width = np.exp(-ln_width)
    scatter = outliers.scatter * per_width
    return Offset(outliers.shift * per_width, scatter * scatter)


@formula
def expected_residual(offset: Offset, gain: float) -> tuple[Real, Real]:
    """The mean and variance of the next whitened residual."""
    return gain * offset.mean, 1 + gain * gain * offset.variance


@formula
def after_residual(offset: Offset, gain: float, residual: Real) -> Offset:
    """Once that `residual` has been seen."""
    mean, variance = expected_residual(offset, gain)
    remaining = offset.variance / variance
    return Offset(offset.mean + gain * remaining * (residual - mean), remaining)
