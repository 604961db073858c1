"""Mock follow-up of chosen targets: pointed lensing, and measurements such as X-ray data."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from spt_des_likelihood.cosmology.background import Background, fiducial_radius
from spt_des_likelihood.cosmology.grids import PIVOT_MASS
from spt_des_likelihood.dataset.catalogue import Clusters, Measurements
from spt_des_likelihood.dataset.manifest import Targets
from spt_des_likelihood.dataset.pointed import PointedData, PointedLenses, PointedProfiles
from spt_des_likelihood.dataset.survey import Survey
from spt_des_likelihood.dataset.tables.table import Table
from spt_des_likelihood.lensing.pointed.pointed_shear import (
    PointedShearModel,
    calibrated,
    lensing_mass_relation,
)
from spt_des_likelihood.likelihood.measurements import kind_of
from spt_des_likelihood.likelihood.observable import State
from spt_des_likelihood.model.population import Parameters, scattered
from spt_des_likelihood.numerics.arrays import Floats, Integers


class Population(NamedTuple):
    """A mock's clusters, with what lies behind them."""

    survey: Survey
    clusters: Clusters
    truth: Parameters
    background: Background
    ln_mass: Floats  #: ln(M / PIVOT_MASS)
    deviates: dict[str, Floats]  #: the intrinsic scatter of each latent, in standard deviations

    def chosen(self, targets: Targets) -> Integers:
        """The clusters of highest xi in the redshift range. That choice biases no mass calibration."""
        low, high = targets.redshift_range
        rows = np.flatnonzero((self.clusters.redshift > low) & (self.clusters.redshift < high))
        return np.sort(rows[np.argsort(-self.clusters.xi[rows])[: targets.count]])


def draw_pointed(
    population: Population, name: str, *, noise_scale: float, generator: np.random.Generator
) -> PointedData | None:
    """Profiles in equal annuli, from the programme's first source sample."""
    survey, redshift = population.survey, population.clusters.redshift
    targets, programme = survey.manifest.pointed_lensing[name].targets, survey.programmes[name]
    if targets is None:
        return None
    rows, sources = population.chosen(targets), programme.samples[0]
    if not len(rows := rows[redshift[rows] < sources.redshift[sources.counts > 0].max()]):
        return None
    lenses = PointedLenses(
        rows, *(np.full(len(rows), getattr(targets, key)) for key in PointedLenses._fields[1:])
    )
    edges = (
        np.linspace(*targets.radius_range, targets.annuli + 1) / fiducial_radius(1.0, redshift[rows])[:, None]
    )
    inner, outer = edges[:, :-1].ravel(), edges[:, 1:].ravel()
    error = (
        noise_scale
        * targets.shape_noise
        / np.sqrt(targets.sources_per_arcmin2 * math.pi * (outer**2 - inner**2))
    )
    profiles = PointedProfiles(
        cluster=np.repeat(rows, targets.annuli),
        sample=np.zeros(len(error), dtype=np.int64),
        theta_arcmin=2 / 3 * (outer**3 - inner**3) / (outer**2 - inner**2),
        g_t=error * generator.standard_normal(len(error)),
        g_t_error=error,
    )

    relation = lensing_mass_relation(population.truth, name, lenses)
    mass = np.exp(scattered(relation, population.ln_mass[rows], population.deviates["lensing"][rows]))
    noise = np.maximum(calibrated(population.truth, name, lenses, "structure_noise"), 1.0) / PIVOT_MASS
    mass -= noise * ndtri(generator.uniform(0, ndtr(mass / noise)))  # a normal, kept to positive masses
    model = PointedShearModel(
        programme, PointedData(lenses, profiles), redshift, survey.manifest.overdensity.value
    )
    shear, mean_convergence = model.predict(population.background, np.log(mass))
    strong = np.isin(np.arange(len(redshift)), profiles.cluster[mean_convergence >= 1])
    drawn = PointedData(lenses, profiles._replace(g_t=shear + profiles.g_t)).of_clusters(~strong)
    return drawn if len(drawn.lenses.cluster) else None


def draw_measurements(
    population: Population, name: str, generator: np.random.Generator
) -> Measurements | None:
    clusters, manifest = population.clusters, population.survey.manifest
    targets = manifest.measurements[name].targets
    if targets is None or not len(rows := population.chosen(targets)):
        return None
    kind = kind_of(name)
    columns = kind.plan(clusters.xi[rows], clusters.redshift[rows], targets.relative_error)
    observable = kind(rows, Table.of(name, columns), clusters, manifest)
    state = State(population.truth, population.background, *population.background.at(clusters.redshift), {})
    latent = scattered(
        observable.evaluate(state)[0], population.ln_mass[rows], population.deviates[name][rows]
    )
    columns |= observable.observe(latent, generator.standard_normal(len(rows)))
    return Measurements(rows, Table.of(name, {"cluster": clusters.name[rows]} | columns))
