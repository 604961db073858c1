"""A normal distribution in ln M, cut at the nearer limit of the mass function."""

import numpy as np

from spt_des_likelihood.cosmology.grids import LN_MASS_MAX, LN_MASS_MIN
from spt_des_likelihood.numerics.arrays import Real
from spt_des_likelihood.numerics.normal import ln_normal_cdf, ln_normal_pdf
from spt_des_likelihood.numerics.polynomials import clip
from spt_des_likelihood.numerics.simd.jit import formula

#: A limit further than this from the centre, in standard deviations, is ignored.
_REACH = 6.0


@formula
def cut_at_mass_limits(centre: Real, width: Real) -> tuple[Real, Real, Real]:
    """ln of the share that is inside the limits, and that part's mean and variance.

    The mean is counted from `centre`, and both moments are in units of `width`.
    """
    room = np.minimum(centre - LN_MASS_MIN, LN_MASS_MAX - centre)
    if not np.any(room < _REACH * width):
        return 0 * room, 0 * room, 0 * room + 1
    room = np.minimum(room / width, 10.0)
    ln_inside = ln_normal_cdf(room)
    far_outside = room < -20  # where the exact forms lose their digits
    shift = np.where(far_outside, -room - 1 / room, np.exp(ln_normal_pdf(room) - ln_inside))
    variance = clip(np.where(far_outside, 1 / (room * room), 1 - shift * (shift + room)), 1e-8, 1.0)
    return ln_inside, np.where(2 * centre < LN_MASS_MIN + LN_MASS_MAX, shift, -shift), variance
