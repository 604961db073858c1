"""Mock DES shear profiles, laid out as the real ones are (B Sec. IV.1 and IV.2)."""

import math

import numpy as np

from spt_des_likelihood.cosmology.background import FIDUCIAL, Background, background, fiducial_radius
from spt_des_likelihood.dataset.catalogue import Clusters, ShearProfiles
from spt_des_likelihood.dataset.survey import LensingSurvey, SourceRedshifts
from spt_des_likelihood.model.des_shear import DesShearModel
from spt_des_likelihood.model.efficiency import LensingEfficiency
from spt_des_likelihood.numerics.arrays import Floats, Mask

SHAPE_NOISE = 0.375
SOURCES_PER_ARCMIN2 = 1.5  # in each source bin
ANNULUS_WIDTH = 0.3  # Mpc/h
OUTER_RADIUS_TODAY = 3.2  # Mpc/h; divided by 1 + z


def usable_bins(sources: SourceRedshifts, lens_redshift: Floats) -> Mask:
    """Shape (lenses, bins): a bin is used if its median source is behind the lens."""
    below = np.cumsum(sources.counts, axis=1) / sources.counts.sum(axis=1, keepdims=True)
    return lens_redshift[:, None] < sources.redshift[np.argmax(below >= 0.5, axis=1)]


def draw_profiles(
    lensing: LensingSurvey,
    clusters: Clusters,
    ln_lensing_mass: Floats,
    truth: Background,
    *,
    noise_scale: float,
    generator: np.random.Generator,
) -> ShearProfiles:
    """Profiles for every cluster that has a richness and sources behind it."""
    usable = usable_bins(lensing.sources, clusters.redshift) & np.isfinite(clusters.richness)[:, None]
    inner_edges = np.arange(lensing.inner_radius, OUTER_RADIUS_TODAY, ANNULUS_WIDTH)
    outermost = OUTER_RADIUS_TODAY / (1 + clusters.redshift)
    cluster, ring = np.nonzero(usable.any(axis=1)[:, None] & (inner_edges < outermost[:, None]))
    per_arcmin = fiducial_radius(1.0, clusters.redshift)[cluster]
    inner = inner_edges[ring] / per_arcmin
    outer = np.minimum(inner_edges[ring] + ANNULUS_WIDTH, outermost[cluster]) / per_arcmin
    sources = generator.poisson(
        SOURCES_PER_ARCMIN2 * math.pi * (outer**2 - inner**2)[:, None] * usable[cluster]
    )

    fiducial = background(FIDUCIAL)
    efficiency = LensingEfficiency(lensing.sources, clusters.redshift)(
        fiducial, fiducial.at(clusters.redshift)[0]
    )
    efficiency = np.where(usable, efficiency.T, np.nan)[cluster]
    rescale = np.nanmax(efficiency, axis=1, keepdims=True) / efficiency  # B Eq. 11
    profiles = ShearProfiles(
        cluster=cluster,
        theta_arcmin=2 / 3 * (outer**3 - inner**3) / (outer**2 - inner**2),
        g_t=generator.standard_normal(len(cluster)),
        g_t_error=noise_scale * SHAPE_NOISE / np.sqrt(np.maximum(sources.sum(axis=1), 1)),
        weight=np.nan_to_num(sources / rescale**2),
        rescale=np.nan_to_num(rescale),
    ).select(sources.any(axis=1))
    if not len(profiles.cluster):
        return profiles

    model = DesShearModel(lensing, clusters, profiles)
    shear, convergence = model.predict(truth, ln_lensing_mass[model.lenses])
    profiles = profiles._replace(g_t=shear + profiles.g_t_error * profiles.g_t)
    return profiles.select(~np.isin(profiles.cluster, profiles.cluster[convergence >= 1]))
