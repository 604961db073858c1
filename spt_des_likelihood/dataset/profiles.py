"""DES shear in annuli about each cluster."""

from typing import NamedTuple

from spt_des_likelihood.numerics.arrays import Floats, Integers, Mask, select_rows

#: In Mpc/h in the fiducial cosmology. Divided by 1 + z, it is the outer end of the lensing calibration.
OUTER_RADIUS_TODAY = 3.2


class ShearProfiles(NamedTuple):
    """One row for each annulus."""

    cluster: Integers  #: a row of the clusters
    theta_arcmin: Floats
    g_t: Floats
    g_t_error: Floats
    weight: Floats  #: shape (annuli, source bins): each bin's weight in g_t
    rescale: Floats  #: the same shape: the best bin's <1 / Sigma_crit> over this bin's (B Eq. 11)

    def select(self, rows: Mask | Integers) -> "ShearProfiles":
        return select_rows(self, rows)
