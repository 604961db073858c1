"""Tests of a shear measurement: its stacks, the cross-shear null test and the efficiency ratios."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from spt_des_likelihood.calibration.shear.sums import Profiles
from spt_des_likelihood.dataset.source_redshifts import SourceRedshifts
from spt_des_likelihood.lensing.wide.source_bins import fiducial_efficiency, inverse_or_zero
from spt_des_likelihood.numerics.arrays import Floats


class MeasuredStack(NamedTuple):
    """Inverse-variance means over the clusters, for each ring."""

    radius: Floats
    g_t: Floats
    g_x: Floats
    error: Floats

    @classmethod
    def of(cls, profiles: Profiles) -> "MeasuredStack":
        """sum(x / error^2) / sum(1 / error^2) over a ring's annuli, for x the radius, g_t and g_x."""
        ring = np.unique(profiles.ring, return_inverse=True)[1]
        total = np.bincount(ring, profiles.error**-2)
        radius, g_t, g_x = (
            np.bincount(ring, values / profiles.error**2) / total
            for values in (profiles.radius, profiles.g_t, profiles.g_x)
        )
        return cls(radius, g_t, g_x, total**-0.5)

    @property
    def signal_to_noise(self) -> float:
        """Of the amplitude of a profile t = 1 / r: sum(t g_t / error^2) / sqrt(sum(t^2 / error^2))."""
        template = 1 / (self.radius * self.error)
        return float(template @ (self.g_t / self.error) / np.linalg.norm(template))

    @property
    def null_probability(self) -> float:
        """The chance that noise alone exceeds chi^2 = sum((g_x / error)^2)."""
        return float(stats.chi2.sf(np.sum((self.g_x / self.error) ** 2), len(self.error)))


class EfficiencyRatios(NamedTuple):
    """Each source bin's <1 / Sigma_crit> over the next one's, in the fiducial cosmology (B App. A)."""

    bins: list[int]  #: by increasing median redshift
    redshift: Floats  #: of the lens
    ratio: Floats  #: shape (bins - 1, redshifts)
    median: Floats  #: of each bin but the last, up to which it is used

    @classmethod
    def of(cls, sources: SourceRedshifts) -> "EfficiencyRatios":
        median = sources.median
        order = np.argsort(median)
        redshift = np.arange(0.05, median.max() + 0.3, 0.01)
        efficiency = fiducial_efficiency(sources, redshift).T[order]
        ratio = efficiency[:-1] * inverse_or_zero(efficiency[1:])
        return cls([sources.bins[each] for each in order], redshift, ratio, median[order][:-1])

    @property
    def turning_redshift(self) -> Floats:
        """Where each ratio stops falling, because the tails of the two n(z) take over."""
        rising = np.pad(np.diff(self.ratio) > 0, ((0, 0), (0, 1)), constant_values=True)
        return self.redshift[np.argmax(rising, axis=1)]
