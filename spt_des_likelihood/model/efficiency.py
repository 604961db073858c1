"""The lensing efficiency <1 / Sigma_crit> of a distribution of sources."""

import numpy as np

from spt_des_likelihood.cosmology.background import CRITICAL_DENSITY_TODAY, HUBBLE_DISTANCE, Background
from spt_des_likelihood.cosmology.grids import DISTANCE_GRID
from spt_des_likelihood.dataset.survey import SourceRedshifts
from spt_des_likelihood.numerics.arrays import Floats

#: 4 pi G / c^2 in Mpc / Msun.
_FOUR_PI_G_OVER_C2 = 1.5 / (CRITICAL_DENSITY_TODAY * HUBBLE_DISTANCE**2)


class LensingEfficiency:
    """B Eq. 4 and 6. Each bin is normalised to 1 with its foreground, which adds nothing."""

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
        self._scale = _FOUR_PI_G_OVER_C2 / (1 + lens_redshift)

    def __call__(self, background: Background, lens_distance: Floats) -> Floats:
        """In Mpc^2 / (h Msun), shape (bins, lenses). `lens_distance` is each lens's D_M."""

        # At any curvature, D_ls / D_s = D_M(l) [cotangent(l) - cotangent(s)].
        def cotangent(distance: Floats) -> Floats:
            return np.sqrt(1 / distance**2 + background.omega_k / HUBBLE_DISTANCE**2)

        source = cotangent(self._to_sources @ background.transverse_distance)
        source_behind = (self._share * source).cumsum(axis=1).take(self._nearest, axis=1)
        efficiency = self._share_behind * cotangent(lens_distance) - source_behind
        return efficiency * (self._scale * lens_distance**2)
