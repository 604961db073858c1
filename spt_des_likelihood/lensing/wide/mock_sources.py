"""Mock source galaxies about each cluster, S Sec. 5.1."""

import math

import numpy as np

from spt_des_likelihood.cosmology.background import Background, fiducial_radius
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.dataset.manifest import MockSources
from spt_des_likelihood.dataset.profiles import ShearProfiles
from spt_des_likelihood.dataset.sources import Sources
from spt_des_likelihood.dataset.survey import LensingSurvey
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.lensing.wide.matter_profile import ProfileGrid, ProfileShear
from spt_des_likelihood.lensing.wide.wide_shear import WideShearModel
from spt_des_likelihood.numerics.arrays import Floats

#: Those of the paper. The shape noise is sigma_eff, the noise in e_t over the mean response.
PUBLISHED_GALAXIES = MockSources(per_arcmin2=2.0, shape_noise=0.3)
MAX_MOCK_SOURCES = 50_000_000
#: Each is drawn evenly from its range. The mean response is that of DES Y3.
_WEIGHTS, _RESPONSES = (10.0, 80.0), (0.45, 0.87)
#: The shear is interpolated between this many radii, which is good to 1e-4.
_RADII = 100


def draw_sources(
    lensing: LensingSurvey,
    clusters: Clusters,
    ln_lensing_mass: Floats,
    truth: Background,
    *,
    galaxies: MockSources,
    table: ProfileGrid | None,
    outer_radius: float,
    noise_scale: float,
    generator: np.random.Generator,
) -> Sources:
    """For every cluster that has a richness, in the bins behind it. The radius is in Mpc/h.

    The halos have the profile in `table`, or else the miscentered NFW one.
    """
    if outer_radius <= lensing.inner_radius:
        raise InputError(f"the sources must reach beyond the inner_radius of {lensing.inner_radius:g} Mpc/h")
    usable = lensing.sources.usable(clusters.redshift) & np.isfinite(clusters.richness)[:, None]
    cluster, source_bin = np.nonzero(usable)
    radii = np.geomspace(lensing.inner_radius, outer_radius, _RADII)
    angles = radii / fiducial_radius(1.0, clusters.redshift)[cluster, None]
    counts = generator.poisson(galaxies.per_arcmin2 * math.pi * (angles[:, -1] ** 2 - angles[:, 0] ** 2))
    if counts.sum() > MAX_MOCK_SOURCES:
        raise InputError(
            f"the mock has more than {MAX_MOCK_SOURCES} sources; use a smaller area or source radius"
        )
    if not counts.sum():
        raise InputError(
            "the mock has no sources, as no cluster with a richness lies in front of a source bin"
        )

    is_own_bin, unused = np.identity(usable.shape[1])[source_bin.repeat(_RADII)], np.zeros(angles.size)
    annuli = ShearProfiles(cluster.repeat(_RADII), angles.ravel(), unused, unused, is_own_bin, is_own_bin)
    model = WideShearModel(lensing, clusters, annuli)
    predict = ProfileShear(table, model, np.arange(angles.size), model.response)
    padded = predict(model.geometry(truth), ln_lensing_mass[None, model.lenses])
    shear = padded[0, : angles.size].reshape(angles.shape)

    # Single precision halves the memory and the file.
    theta, e_t, weight, response = np.empty((4, counts.sum()), dtype=np.float32)
    noise = noise_scale * galaxies.shape_noise * np.mean(_RESPONSES)
    for grid, profile, count, end in zip(angles, shear, counts, np.cumsum(counts), strict=True):
        rows = slice(end - count, end)
        theta[rows] = np.sqrt(generator.uniform(grid[0] ** 2, grid[-1] ** 2, count))
        weight[rows] = generator.uniform(*_WEIGHTS, count)
        response[rows] = generator.uniform(*_RESPONSES, count)
        signal = np.interp(np.log(theta[rows]), np.log(grid), profile)
        e_t[rows] = response[rows] * signal + generator.normal(0, noise, count)
    owner, own_bin = np.array([cluster, source_bin], dtype=np.int32).repeat(counts, axis=1)
    return Sources(owner, theta, own_bin, e_t, weight, response)
