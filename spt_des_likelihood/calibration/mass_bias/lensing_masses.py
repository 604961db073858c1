"""Fit M_WL to synthetic profiles with the likelihood's shear model, and fit its relation to the halo mass."""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import Background
from spt_des_likelihood.lensing.wide.wide_shear import WideShearModel
from spt_des_likelihood.numerics.arrays import Floats, Integers

#: The values of ln(M_WL / M) that a fit can find.
LN_RATIOS, _STEP = np.linspace(-3.0, 2.0, 41, retstep=True)
_LEAST_VARIANCE = 1e-8
_ITERATIONS = 30


class MassFitter:
    """Least squares for many profiles of each halo.

    The best mass is where the data's amplitude, their component along the model's derivative over the
    model's own, is 1. That is nearly a power of the mass, so a coarse table gives ln M to 3e-4.
    """

    def __init__(
        self, model: WideShearModel, error: Floats, noise: Floats, ln_mass: Floats, geometry: Background
    ) -> None:
        """Each halo has annuli with these relative errors, and structure `noise` of this covariance.

        `ln_mass` is ln(M / PIVOT_MASS).
        """
        shear = np.transpose([model.predict(geometry, ln_mass + ratio)[0] for ratio in LN_RATIOS])
        shear = shear.reshape(len(ln_mass), len(error), len(LN_RATIOS))
        direction = np.gradient(shear, axis=2) / error[:, None] ** 2
        weights = direction / (direction * shear).sum(axis=1, keepdims=True)
        self._weights = weights.astype(np.float32)
        self._ln_noise = np.log1p((weights * (noise @ weights)).sum(axis=1))

    def __call__(self, shear: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of ln(M_WL / M), for shear of shape (halos, profiles, annuli).

        Structure noise is Gaussian in the shear, and would leave weak lenses with no mass at all. It
        is given as the log-normal scatter in which the amplitude has the same mean and variance.
        The mean is NaN for a profile whose mass is outside `LN_RATIOS`.
        """
        amplitude = shear.astype(np.float32) @ self._weights
        above = np.argmax(amplitude <= 1, axis=2)
        ends = np.take_along_axis(amplitude, above[..., None] + np.array([-1, 0]), axis=2).astype(float)
        ln_before, ln_after = np.moveaxis(np.log(np.maximum(ends, 1e-9)), 2, 0)
        fall = np.where(above > 0, ln_before - ln_after, np.nan)
        back, power = -ln_after / fall, fall / _STEP
        noise_before, noise_after = (np.take_along_axis(self._ln_noise, above - n, axis=1) for n in (1, 0))
        noise = noise_after + back * (noise_before - noise_after)
        return LN_RATIOS[above] - back * _STEP - noise / (2 * power), noise / power**2


class LensingMassMoments(NamedTuple):
    """Of each map's ln(M_WL / M), over its offsets and noise."""

    weight: Floats  #: the share of its profiles that have a fitted mass
    mean: Floats
    variance: Floats

    @classmethod
    def of(cls, means: Floats, variances: Floats, share: Floats) -> "LensingMassMoments":
        """Mix the offsets' means and variances by their `share`. All three have shape (maps, offsets)."""
        share = share * np.isfinite(means)
        weight = share.sum(axis=1)
        share /= np.maximum(weight, 1e-300)[:, None]
        mean = np.nansum(share * means, axis=1)
        return cls(weight, mean, np.nansum(share * ((means - mean[:, None]) ** 2 + variances), axis=1))


class RelationFit(NamedTuple):
    """The last axis has the values at M_0 in each snapshot, and then the slope in ln(M / M_0)."""

    ln_ratio: Floats  #: the mean of ln(M_WL / M)
    ln_variance: Floats  #: the logarithm of its variance


def fit_relation(
    moments: LensingMassMoments, snapshot: Integers, ln_mass: Floats, copies: Floats
) -> RelationFit:
    """The most likely normal distribution of ln(M_WL / M), if each map counts `copies` times.

    With x = `ln_mass` = ln(M / M_0), its mean is b(z) + (b_M - 1) x and its ln variance is s(z) + s_M x
    (B Eq. 36 and 37). `snapshot` is each map's place among the redshifts.
    """
    design = np.c_[np.identity(int(snapshot.max()) + 1)[snapshot], ln_mass]
    weight = moments.weight * copies

    def regression(values: Floats, weights: Floats) -> Floats:
        return np.linalg.lstsq(design.T * weights @ design, design.T @ (weights * values))[0]

    ln_variance = np.zeros(design.shape[1])
    for _ in range(_ITERATIONS):
        variance = np.exp(design @ ln_variance)
        mean = regression(moments.mean, weight / variance)
        squares = (moments.mean - design @ mean) ** 2 + moments.variance + _LEAST_VARIANCE
        # Fisher scoring, in the logarithm of the level so that a poor start costs one step.
        level = np.log(np.bincount(snapshot, weight * squares / variance) / np.bincount(snapshot, weight))
        residual = squares / variance / np.exp(level[snapshot]) - 1
        step = np.append(level, 0) + regression(residual, weight).clip(-1, 1)
        ln_variance += step
        if np.abs(step).max() < 1e-4:
            break
    return RelationFit(mean, ln_variance)
