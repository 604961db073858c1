"""The photo-z estimates of the cluster members that are mistaken for lensing sources."""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.numerics.arrays import Floats

_PIVOT_REDSHIFT = 0.5
_LEAST_WIDTH = 0.005


class MemberRedshifts(NamedTuple):
    """The members' photo-z follow a normal distribution just behind the cluster (B Eq. 23)."""

    z_offset_0: float
    z_offset_1: float
    z_width_0: float
    z_width_1: float

    def at(self, cluster_redshift: Floats) -> tuple[Floats, Floats]:
        """Its mean, z + z_offset_0 + z_offset_1 (z - 0.5), and its width, z_width_0 + z_width_1 (z - 0.5)."""
        beyond_pivot = cluster_redshift - _PIVOT_REDSHIFT
        mean = cluster_redshift + self.z_offset_0 + self.z_offset_1 * beyond_pivot
        return mean, np.maximum(self.z_width_0 + self.z_width_1 * beyond_pivot, _LEAST_WIDTH)
