"""The normal distribution, in forms that also work on lanes."""

import math

import numpy as np
from scipy.special import erfcx

from spt_des_likelihood.numerics.arrays import Real
from spt_des_likelihood.numerics.polynomials import fit_polynomial, horner
from spt_des_likelihood.numerics.simd.jit import formula

LN_SQRT_2PI = 0.5 * math.log(2 * math.pi)

# With t = 4 / (4 + a), the tail beyond a is exp(-a^2 / 2) t times this polynomial in t.
_TAIL = fit_polynomial(lambda t: erfcx((4 / t - 4) / math.sqrt(2)) / (2 * t), 0, 1, degree=11)


@formula
def ln_normal_pdf(x: Real) -> Real:
    return -0.5 * x * x - LN_SQRT_2PI


@formula
def ln_normal_cdf(x: Real) -> Real:
    """Good to 1e-8 for any `x`."""
    t = 4 / (4 + abs(x))
    scaled_tail = t * horner(t, _TAIL)
    exponent = -0.5 * x * x
    below = x < 0
    remainder = np.where(below, scaled_tail, 1 - scaled_tail * np.exp(exponent))
    return np.where(below, exponent, 0.0) + np.log(remainder)
