"""Mock DES shear profiles, laid out as the real ones are (B Sec. IV.1 and IV.2)."""

import math

import numpy as np

from spt_des_likelihood.cosmology.background import Background, fiducial_radius
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.dataset.manifest import MockSources
from spt_des_likelihood.dataset.profiles import ShearProfiles
from spt_des_likelihood.dataset.survey import LensingSurvey
from spt_des_likelihood.lensing.annuli import mean_radius
from spt_des_likelihood.lensing.wide.source_bins import AnnulusEdges, rescale_factors
from spt_des_likelihood.lensing.wide.wide_curves import MAX_CONVERGENCE
from spt_des_likelihood.lensing.wide.wide_shear import WideShearModel
from spt_des_likelihood.numerics.arrays import Floats

SHAPE_NOISE, SOURCES_PER_ARCMIN2 = MockSources().shape_noise, MockSources().per_arcmin2


def draw_profiles(
    lensing: LensingSurvey,
    clusters: Clusters,
    ln_lensing_mass: Floats,
    truth: Background,
    *,
    galaxies: MockSources,
    noise_scale: float,
    generator: np.random.Generator,
) -> ShearProfiles:
    """Profiles for every cluster that has a richness and sources behind it."""
    rescale = rescale_factors(lensing.sources, clusters.redshift) * np.isfinite(clusters.richness)[:, None]
    edges = AnnulusEdges(lensing.inner_radius).edges(clusters.redshift)
    cluster, ring = np.nonzero(rescale.any(axis=1)[:, None] & (np.diff(edges) > 0))
    per_arcmin = fiducial_radius(1.0, clusters.redshift)[cluster]
    inner, outer = edges[cluster, ring] / per_arcmin, edges[cluster, ring + 1] / per_arcmin
    rescale = rescale[cluster]
    expected = galaxies.per_arcmin2 * math.pi * (outer**2 - inner**2)
    sources = generator.poisson(expected[:, None] * (rescale > 0))
    profiles = ShearProfiles(
        cluster=cluster,
        theta_arcmin=mean_radius(inner, outer),
        g_t=generator.standard_normal(len(cluster)),
        g_t_error=noise_scale * galaxies.shape_noise / np.sqrt(np.maximum(sources.sum(axis=1), 1)),
        weight=sources / np.where(rescale > 0, rescale, 1) ** 2,
        rescale=rescale,
    ).select(sources.any(axis=1))
    if not len(profiles.cluster):
        return profiles

    model = WideShearModel(lensing, clusters, profiles)
    shear, convergence = model.predict(truth, ln_lensing_mass[model.lenses])
    profiles = profiles._replace(g_t=shear + profiles.g_t_error * profiles.g_t)
    return profiles.select(~np.isin(profiles.cluster, profiles.cluster[convergence >= MAX_CONVERGENCE]))
