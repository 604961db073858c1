"""The lensing efficiency <1 / Sigma_crit> of a distribution of sources."""

from collections.abc import Sequence

import numpy as np

from spt_des_likelihood.cosmology.background import CRITICAL_DENSITY_TODAY, HUBBLE_DISTANCE, Background
from spt_des_likelihood.cosmology.grids import DISTANCE_GRID
from spt_des_likelihood.dataset.pointed import SourceSample
from spt_des_likelihood.dataset.source_redshifts import SourceRedshifts
from spt_des_likelihood.numerics.arrays import Floats

#: 4 pi G / c^2 in Mpc / Msun.
FOUR_PI_G_OVER_C2 = 1.5 / (CRITICAL_DENSITY_TODAY * HUBBLE_DISTANCE**2)


def _cotangent(distance: Floats, omega_k: float) -> Floats:
    """Of D_M. At any curvature, D_ls / D_s = D_M(l) [cotangent(l) - cotangent(s)]."""
    return np.sqrt(1 / distance**2 + omega_k / HUBBLE_DISTANCE**2)


class LensingEfficiency:
    """<1 / Sigma_crit> = (4 pi G / c^2) sum_s n(z_s) D_l max(D_ls, 0) / D_s, for each bin (B Eq. 4 and 6).

    The D are angular-diameter distances. Each n(z) is normalised to 1 with its foreground.
    """

    def __init__(self, sources: SourceRedshifts, lens_redshift: Floats) -> None:
        # Sources are held from the farthest to the nearest, after one of no weight that stands
        # for "none". Those behind a lens are then a running sum.
        behind = sources.redshift > lens_redshift.min()
        redshift = np.append(lens_redshift.max(), sources.redshift[behind][::-1])
        share = (sources.counts / sources.counts.sum(axis=1, keepdims=True))[:, behind]
        self._share = np.pad(share[:, ::-1], ((0, 0), (1, 0)))
        self._to_sources = DISTANCE_GRID.interpolation(np.log1p(redshift))
        self._nearest = np.searchsorted(-redshift[1:], -lens_redshift)
        self._share_behind = self._share.cumsum(axis=1).take(self._nearest, axis=1)
        self._scale = FOUR_PI_G_OVER_C2 / (1 + lens_redshift)

    def __call__(self, background: Background, lens_distance: Floats) -> Floats:
        """In Mpc^2 / (h Msun), shape (bins, lenses). `lens_distance` is each lens's D_M."""
        source = _cotangent(self._to_sources @ background.transverse_distance, background.omega_k)
        source_behind = (self._share * source).cumsum(axis=1).take(self._nearest, axis=1)
        efficiency = self._share_behind * _cotangent(lens_distance, background.omega_k) - source_behind
        return efficiency * (self._scale * lens_distance**2)


class DistanceRatios:
    """<beta> and <beta^2> of source samples, each behind its own lens, with beta = D_ls / D_s or else 0."""

    def __init__(self, samples: Sequence[SourceSample], lens_redshift: Floats) -> None:
        # Times ln(1 + z) the cotangent is smooth, so the sums over sources are linear in its grid values.
        self._share_behind = np.empty(len(samples))
        self._to_mean, self._to_square = np.empty((2, len(samples), DISTANCE_GRID.size))
        for place, (sample, redshift) in enumerate(zip(samples, lens_redshift, strict=True)):
            behind = sample.redshift > redshift
            share, stretch = sample.counts[behind] / sample.counts.sum(), np.log1p(sample.redshift[behind])
            self._share_behind[place] = share.sum()
            to_sources = DISTANCE_GRID.interpolation(stretch)
            self._to_mean[place], self._to_square[place] = [share / stretch, share / stretch**2] @ to_sources

    def __call__(self, background: Background, lens_distance: Floats) -> tuple[Floats, Floats]:
        """`lens_distance` is the D_M of each sample's lens."""
        source = _cotangent(background.transverse_distance[1:], background.omega_k)
        smooth = np.append(1 / HUBBLE_DISTANCE, DISTANCE_GRID.nodes[1:] * source)
        mean, mean_square = self._to_mean @ smooth, self._to_square @ smooth**2
        lens = _cotangent(lens_distance, background.omega_k)
        gap = self._share_behind * lens - mean
        return lens_distance * gap, lens_distance**2 * (lens * (gap - mean) + mean_square)
