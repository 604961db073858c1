"""Which sources make a cluster's profile, and how their bins are combined (B Sec. IV.1 and IV.2)."""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import FIDUCIAL, background
from spt_des_likelihood.dataset.survey import SourceRedshifts
from spt_des_likelihood.model.efficiency import LensingEfficiency
from spt_des_likelihood.numerics.arrays import Floats, Mask

ANNULUS_WIDTH = 0.3  # Mpc/h
OUTER_RADIUS_TODAY = 3.2  # Mpc/h; divided by 1 + z


class Annuli(NamedTuple):
    """Rings of equal width, in Mpc/h in the fiducial cosmology. A lens's last one is cut short."""

    inner_radius: float
    width: float = ANNULUS_WIDTH
    outer_radius_today: float = OUTER_RADIUS_TODAY

    def outer_radius(self, lens_redshift: Floats) -> Floats:
        return self.outer_radius_today / (1 + lens_redshift)

    def edges(self, lens_redshift: Floats) -> Floats:
        """Shape (lenses, rings + 1). The rings beyond a lens's outer radius have no width."""
        edges = np.arange(self.inner_radius, self.outer_radius_today + self.width, self.width)
        return np.minimum(edges, self.outer_radius(lens_redshift)[:, None])


def median_redshifts(sources: SourceRedshifts) -> Floats:
    below = np.cumsum(sources.counts, axis=1) / sources.counts.sum(axis=1, keepdims=True)
    return sources.redshift[np.argmax(below >= 0.5, axis=1)]


def usable_bins(sources: SourceRedshifts, lens_redshift: Floats) -> Mask:
    """Shape (lenses, bins): a bin is used if its median source is behind the lens."""
    return lens_redshift[:, None] < median_redshifts(sources)


def fiducial_efficiency(sources: SourceRedshifts, lens_redshift: Floats) -> Floats:
    """B Eq. 6 in the fiducial cosmology, in Mpc^2 / (h Msun); shape (lenses, bins)."""
    fiducial = background(FIDUCIAL)
    return LensingEfficiency(sources, lens_redshift)(fiducial, fiducial.at(lens_redshift)[0]).T


def rescale_factors(sources: SourceRedshifts, lens_redshift: Floats, usable: Mask | None = None) -> Floats:
    """B Eq. 11, against the most efficient bin in use; shape (lenses, bins), and 0 for a bin not used."""
    usable = usable_bins(sources, lens_redshift) if usable is None else usable
    efficiency = fiducial_efficiency(sources, lens_redshift) * usable
    return inverse_or_zero(efficiency) * efficiency.max(axis=1, keepdims=True)


def inverse_or_zero(values: Floats) -> Floats:
    """1 / `values`, but 0 for a bin that is not used."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)
