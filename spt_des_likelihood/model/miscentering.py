"""The mean offset between a cluster's measured centre and its true one."""

import math

import numpy as np

from spt_des_likelihood.cosmology.background import fiducial_radius
from spt_des_likelihood.dataset.calibration import Miscentering
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.numerics.arrays import Floats

PIVOT_RICHNESS = 60.0
_BEAM_ARCMIN = 1.3
_ASTROMETRY_ARCMIN = 5 / 60


def spt_position_error(kappa: float, xi: Floats, theta_core_arcmin: Floats) -> Floats:
    """B Eq. 15, in arcmin."""
    return np.sqrt((_BEAM_ARCMIN**2 + (kappa * theta_core_arcmin) ** 2) / xi**2 + _ASTROMETRY_ARCMIN**2)


def miscentering_radius(model: Miscentering, clusters: Clusters) -> Floats:
    """R_mis of B Eq. 14 and 18, in Mpc/h."""
    widths = np.outer([model.sigma_0, model.sigma_1], np.cbrt(clusters.richness / PIVOT_RICHNESS))
    if model.kappa is not None:
        angle = spt_position_error(model.kappa, clusters.xi, clusters.theta_core_arcmin)
        widths = np.hypot(widths, fiducial_radius(angle, clusters.redshift))
    radius = math.sqrt(math.pi / 2) * (model.rho * widths[0] + (1 - model.rho) * widths[1])
    return radius
