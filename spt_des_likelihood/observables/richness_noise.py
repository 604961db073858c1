"""The noise with which richness is measured. The latent is ln(intrinsic richness)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.integration.term import Noise
from spt_des_likelihood.numerics.arrays import Floats, Real
from spt_des_likelihood.numerics.normal import ln_normal_cdf, ln_normal_pdf
from spt_des_likelihood.numerics.simd.jit import formula
from spt_des_likelihood.numerics.simd.records import record


@formula
def _ln_lognormal(ln_richness: Real, ln_intrinsic: Real, ln_precision: Real) -> Real:
    """ln[Normal(ln richness | ln intrinsic, precision^-1/2) / richness]."""
    deviate = (ln_richness - ln_intrinsic) * np.exp(0.5 * ln_precision)
    return ln_normal_pdf(deviate) + 0.5 * ln_precision - ln_richness


@record
class _Lognormal(NamedTuple):
    richness: Real
    ln_richness: Real

    def ln_likelihood(self, ln_intrinsic: Real) -> Real:
        return _ln_lognormal(self.ln_richness, ln_intrinsic, ln_intrinsic)


@record
class _LognormalWithError(NamedTuple):
    richness: Real
    ln_richness: Real
    added_variance: Real

    def ln_likelihood(self, ln_intrinsic: Real) -> Real:
        ln_variance = np.log(np.exp(-ln_intrinsic) + self.added_variance)
        return _ln_lognormal(self.ln_richness, ln_intrinsic, -ln_variance)


@record
class _LognormalAbove(NamedTuple):
    cut: Real
    ln_cut: Real

    def ln_likelihood(self, ln_intrinsic: Real) -> Real:
        return ln_normal_cdf((ln_intrinsic - self.ln_cut) * np.exp(0.5 * ln_intrinsic))


@record
class _LognormalAboveWithError(NamedTuple):
    cut: Real
    ln_cut: Real
    added_variance: Real

    def ln_likelihood(self, ln_intrinsic: Real) -> Real:
        width = np.sqrt(np.exp(-ln_intrinsic) + self.added_variance)
        return ln_normal_cdf((ln_intrinsic - self.ln_cut) / width)


@formula
def _gaussian_deviate(richness: Real, ln_intrinsic: Real) -> Real:
    width = np.exp(0.5 * ln_intrinsic)
    return richness / width - width


@record
class _Gaussian(NamedTuple):
    richness: Real
    ln_richness: Real

    def ln_likelihood(self, ln_intrinsic: Real) -> Real:
        """ln Normal(richness | intrinsic, sqrt(intrinsic))."""
        return ln_normal_pdf(_gaussian_deviate(self.richness, ln_intrinsic)) - 0.5 * ln_intrinsic


@record
class _GaussianWithError(NamedTuple):
    richness: Real
    ln_richness: Real
    added_variance: Real

    def ln_likelihood(self, ln_intrinsic: Real) -> Real:
        intrinsic = np.exp(ln_intrinsic)
        width = np.sqrt(intrinsic + self.added_variance)
        return ln_normal_pdf((self.richness - intrinsic) / width) - np.log(width)


@record
class _GaussianAbove(NamedTuple):
    cut: Real
    ln_cut: Real

    def ln_likelihood(self, ln_intrinsic: Real) -> Real:
        return ln_normal_cdf(-_gaussian_deviate(self.cut, ln_intrinsic))


@record
class _GaussianAboveWithError(NamedTuple):
    cut: Real
    ln_cut: Real
    added_variance: Real

    def ln_likelihood(self, ln_intrinsic: Real) -> Real:
        intrinsic = np.exp(ln_intrinsic)
        return ln_normal_cdf((intrinsic - self.cut) / np.sqrt(intrinsic + self.added_variance))


class NoiseModel(NamedTuple):
    """One model serves for a cluster's own term, the richness cut and the mocks.

    Each pair of records is without and with a cluster's added variance, which costs a logarithm.
    """

    measured: tuple[Callable[..., Noise], ...]  #: a density in richness
    above: tuple[Callable[..., Noise], ...]  #: the probability of passing a cut
    added_variance: Callable[[Floats, Floats], Floats]  #: from a cluster's richness and its own error
    observe: Callable[[Floats, Floats], Floats]  #: the richness, from the latent and a unit-normal deviate

    def data(self, richness: Floats, added_variance: Floats, *, above: bool) -> Noise:
        """Of a measured `richness` or, with `above`, of any higher one."""
        plain, with_error = self.above if above else self.measured
        fields = richness, np.log(richness)
        return with_error(*fields, added_variance) if added_variance.any() else plain(*fields)


NOISE_MODELS = {
    # B Eq. 45: ln(richness) has variance 1 / intrinsic richness.
    "lognormal": NoiseModel(
        (_Lognormal, _LognormalWithError),
        (_LognormalAbove, _LognormalAboveWithError),
        lambda richness, error: (error / richness) ** 2,
        lambda x, deviate: np.exp(x + deviate * np.exp(-x / 2)),
    ),
    # S Eq. 25: richness has variance equal to the intrinsic richness.
    "gaussian": NoiseModel(
        (_Gaussian, _GaussianWithError),
        (_GaussianAbove, _GaussianAboveWithError),
        lambda richness, error: error**2,
        lambda x, deviate: np.exp(x) + deviate * np.exp(x / 2),
    ),
}
