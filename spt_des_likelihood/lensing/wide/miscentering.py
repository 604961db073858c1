"""The offset between a cluster's measured centre and its true one."""

import math

import numpy as np

from spt_des_likelihood.cosmology.background import fiducial_radius
from spt_des_likelihood.dataset.calibration import Miscentering
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.numerics.arrays import Complexes, Floats, Real

PIVOT_RICHNESS = 60.0
_BEAM_ARCMIN = 1.3
_ASTROMETRY_ARCMIN = 5 / 60


def richness_scaling(richness: Floats, exponent: float) -> Floats:
    """(richness / 60)^exponent, the factor on the widths (B Eq. 14). An exponent of 0 needs no richness."""
    return (richness / PIVOT_RICHNESS) ** exponent


def spt_position_error(kappa: Real, xi: Floats, theta_core_arcmin: Floats) -> Floats:
    """sigma^2 = (beam^2 + (kappa theta_core)^2) / xi^2 + astrometry^2 (B Eq. 15). Returns sigma in arcmin."""
    return np.sqrt((_BEAM_ARCMIN**2 + (kappa * theta_core_arcmin) ** 2) / xi**2 + _ASTROMETRY_ARCMIN**2)


def offset_widths(model: Miscentering, clusters: Clusters) -> Floats:
    """sigma_i x `richness_scaling` in Mpc/h, and for SZ centres SPT's error in quadrature; (2, clusters)."""
    scaling = richness_scaling(clusters.richness, model.richness_exponent)
    widths = np.outer([model.sigma_0, model.sigma_1], scaling)
    if model.kappa is None:
        return widths
    angle = spt_position_error(model.kappa, clusters.xi, clusters.theta_core_arcmin)
    return np.hypot(widths, fiducial_radius(angle, clusters.redshift))


def miscentering_radius(model: Miscentering, clusters: Clusters) -> Floats:
    """The mean offset in Mpc/h, R_mis = sqrt(pi / 2) (rho sigma_0 + (1 - rho) sigma_1) (B Eq. 18)."""
    narrow, wide = offset_widths(model, clusters)
    return math.sqrt(math.pi / 2) * (model.rho * narrow + (1 - model.rho) * wide)


def draw_offsets(
    model: Miscentering, clusters: Clusters, generator: np.random.Generator, draws: int
) -> Complexes:
    """Offsets of the measured centre from the true one, as x + iy in Mpc/h; shape (draws, clusters)."""
    narrow, wide = offset_widths(model, clusters)
    x, y = generator.standard_normal((2, draws, len(narrow)))
    return np.where(generator.random(x.shape) < model.rho, narrow, wide) * (x + 1j * y)
