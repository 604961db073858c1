"""The posterior of a variable on each sightline, by its first three moments."""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.numerics.arrays import Floats


class Moments(NamedTuple):
    """Of a logarithm, such as ln(M / PIVOT_MASS). Each field has an entry for each sightline."""

    mean: Floats
    width: Floats
    skewness: Floats

    @classmethod
    def of(cls, powers: Floats) -> "Moments":
        """From the means of x, x^2 and x^3, shape (3, sightlines). The skewness is held within 1 of 0."""
        mean, square, cube = powers
        variance = np.maximum(square - mean * mean, 1e-8)
        width = np.sqrt(variance)
        skewness = (cube - mean * (3 * variance + mean * mean)) / (variance * width)
        return cls(mean, width, np.clip(skewness, -1.0, 1.0))

    def quantile(self, sigmas: float) -> Floats:
        """mean + width (s + skewness (s^2 - 1) / 6), by Cornish-Fisher: s = 0 gives the median."""
        return self.mean + self.width * (sigmas + self.skewness * (sigmas**2 - 1) / 6)
