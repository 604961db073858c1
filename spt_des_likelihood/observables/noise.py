"""The two usual kinds of noise on a positive quantity, whose logarithm is the latent."""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.integration.term import Guess
from spt_des_likelihood.numerics.arrays import Floats, Integers, Real
from spt_des_likelihood.numerics.normal import ln_normal_pdf
from spt_des_likelihood.numerics.simd.records import record


@record
class NormalNoise(NamedTuple):
    """The measured value is normal about exp(latent), and so may be negative. Make one with `of`."""

    value: Real
    inverse_error: Real
    ln_error: Real

    @classmethod
    def of(cls, value: Floats, error: Floats) -> "NormalNoise":
        """Both in the unit of exp(latent), one for each cluster."""
        return cls(value, 1 / error, np.log(error))

    def ln_likelihood(self, latent: Real) -> Real:
        """ln Normal(value | exp(latent), error), a density in the value."""
        return ln_normal_pdf((self.value - np.exp(latent)) * self.inverse_error) - self.ln_error

    @property
    def guess(self) -> Guess:
        typical = np.maximum(self.value, 1 / self.inverse_error)
        return Guess(np.log(typical), (typical * self.inverse_error) ** 2)

    @property
    def order(self) -> Integers:
        """The weaker the measurement, the further ln L is from a parabola in the latent."""
        return np.array([3, 5, 8])[np.digitize(self.guess.precision**-0.5, [0.08, 0.2])]

    def drawn(self, latent: Floats, deviates: Floats) -> Floats:
        """For mocks: exp(latent) + error deviate."""
        return np.exp(latent) + deviates / self.inverse_error


@record
class LogNormalNoise(NamedTuple):
    """ln of the measured value is normal about the latent. Make one with `of`."""

    ln_value: Real
    inverse_error: Real
    ln_scale: Real

    @classmethod
    def of(cls, value: Floats, ln_error: Floats) -> "LogNormalNoise":
        """The value in the unit of exp(latent), and the error in its logarithm, one for each cluster."""
        return cls(np.log(value), 1 / ln_error, np.log(value * ln_error))

    def ln_likelihood(self, latent: Real) -> Real:
        """ln[Normal(ln value | latent, ln_error) / value], a density in the value."""
        return ln_normal_pdf((self.ln_value - latent) * self.inverse_error) - self.ln_scale

    @property
    def guess(self) -> Guess:
        return Guess(self.ln_value, self.inverse_error**2)

    @property
    def order(self) -> Integers:
        return np.full(np.shape(self.ln_value), 3)

    def drawn(self, latent: Floats, deviates: Floats) -> Floats:
        """For mocks: exp(latent + ln_error deviate)."""
        return np.exp(latent + deviates / self.inverse_error)
