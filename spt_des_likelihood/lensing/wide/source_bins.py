"""Which sources make a cluster's profile, and how their bins are combined (B Sec. IV.1 and IV.2)."""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import FIDUCIAL, Background, background
from spt_des_likelihood.dataset.profiles import OUTER_RADIUS_TODAY
from spt_des_likelihood.dataset.source_redshifts import SourceRedshifts
from spt_des_likelihood.lensing.efficiency import LensingEfficiency
from spt_des_likelihood.numerics.arrays import Floats, Mask

ANNULUS_WIDTH = 0.3  # Mpc/h


class AnnulusEdges(NamedTuple):
    """Annuli of equal width, in Mpc/h in the fiducial cosmology, cut off at 3.2 / (1 + z)."""

    inner_radius: float
    width: float = ANNULUS_WIDTH

    def outer_radius(self, lens_redshift: Floats) -> Floats:
        """3.2 / (1 + z) in Mpc/h, for each lens."""
        return OUTER_RADIUS_TODAY / (1 + lens_redshift)

    def edges(self, lens_redshift: Floats) -> Floats:
        """Shape (lenses, annuli + 1). The annuli beyond a lens's outer radius have no width."""
        edges = np.arange(self.inner_radius, OUTER_RADIUS_TODAY + self.width, self.width)
        return np.minimum(edges, self.outer_radius(lens_redshift)[:, None])


def effective_radius(mean_inverse_root: Floats) -> Floats:
    """The radius at which a cluster's shear equals its mean over an annulus, from the mean of r^(-1/2).

    At the mean radius, the shear would be about 1% too low in the innermost annulus.
    """
    return mean_inverse_root**-2


def fiducial_efficiency(sources: SourceRedshifts, lens_redshift: Floats) -> Floats:
    """<1 / Sigma_crit> (B Eq. 6) in the fiducial cosmology, in Mpc^2 / (h Msun); shape (lenses, bins)."""
    fiducial = background(FIDUCIAL)
    return LensingEfficiency(sources, lens_redshift)(fiducial, fiducial.at(lens_redshift)[0]).T


def source_efficiency(source_redshift: Floats, lens_redshift: Floats, geometry: Background) -> Floats:
    """1 / Sigma_crit (B Eq. 4) at these rising redshifts, in Mpc^2 / (h Msun); shape (lenses, sources)."""
    count = len(source_redshift)
    planes = SourceRedshifts(list(range(count)), source_redshift, np.identity(count))
    return LensingEfficiency(planes, lens_redshift)(geometry, geometry.at(lens_redshift)[0]).T


def rescale_factors(sources: SourceRedshifts, lens_redshift: Floats, usable: Mask | None = None) -> Floats:
    """max over usable bins of <1 / Sigma_crit>, over each bin's (B Eq. 11), or 0; shape (lenses, bins)."""
    usable = sources.usable(lens_redshift) if usable is None else usable
    efficiency = fiducial_efficiency(sources, lens_redshift) * usable
    return inverse_or_zero(efficiency) * efficiency.max(axis=1, keepdims=True)


def inverse_or_zero(values: Floats) -> Floats:
    """1 / `values`, but 0 for a bin that is not used."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)
