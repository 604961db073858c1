"""Shear from one programme of pointed lensing. The latent is ln M_WL, before any structure noise."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from spt_des_likelihood.cosmology.background import Background, fiducial_radius
from spt_des_likelihood.cosmology.grids import PIVOT_MASS
from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.dataset.manifest import PointedTargets
from spt_des_likelihood.dataset.pointed import PointedData, PointedLenses, PointedProfiles
from spt_des_likelihood.dataset.survey import Survey
from spt_des_likelihood.errors import ImpossiblePoint
from spt_des_likelihood.integration.relation import PowerLaw, scattered
from spt_des_likelihood.lensing.annuli import mean_radius
from spt_des_likelihood.lensing.pointed.pointed_curves import MAX_MEAN_CONVERGENCE, PointedCurves
from spt_des_likelihood.lensing.pointed.pointed_shear import PointedShearModel
from spt_des_likelihood.lensing.terms import LENSING_LATENT, CurveTerm, shear_term
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.observables.observable import Observable, Population
from spt_des_likelihood.parameters import Parameter, Parameters, Section

_SIGMAS = "standard deviations"
PROGRAMME = Section(
    "<programme>_lensing",
    {
        "bias": Parameter(r"b_\mathrm{pointed}", "Moves each cluster's M_WL / M", _SIGMAS),
        "scatter": Parameter(r"s_\mathrm{pointed}", "Moves each cluster's scatter in ln M_WL", _SIGMAS),
        "structure_noise": Parameter(r"n_\mathrm{LSS}", "Moves its noise from other structure", _SIGMAS, 0.0),
    },
)
#: So that one values file serves for any part of the SPT data.
_SPT_PROGRAMMES = ("hst", "megacam")


def _section(programme: str, survey: Survey) -> Section:
    """A mock's calibration is exact unless its truth says otherwise, so there all have defaults."""
    exact = {name: each._replace(default=0.0) for name, each in PROGRAMME.parameters.items()}
    return Section(f"{programme}_lensing", exact if survey.manifest.mock else PROGRAMME.parameters)


class PointedLensing(Observable):
    name, latent, stream = "<programme>", LENSING_LATENT, "pointed"
    sections = (PROGRAMME,)

    def __init__(self, survey: Survey, name: str) -> None:
        super().__init__(survey)
        self.name, self._section = name, _section(name, survey)

    @classmethod
    def sections_in(cls, survey: Survey) -> Sequence[Section]:
        return [_section(name, survey) for name in (*_SPT_PROGRAMMES, *survey.programmes)]

    def needs(self, redshift: Floats) -> Sequence[Section]:
        return [self._section]

    def _calibrated(self, lenses: PointedLenses, name: str, parameters: Parameters) -> Floats:
        """Each lens's bias, scatter or structure noise, plus its error times the parameter of that `name`."""
        shift = self._section.read(parameters).get(name, 0.0)
        values = getattr(lenses, name) + shift * getattr(lenses, f"{name}_error")
        if (least := values.min()) < 0 or (least == 0 and name != "structure_noise"):
            raise ImpossiblePoint(f"[{self._section.name}] {name} is so low that a cluster's is not positive")
        return values

    def relation(self, lenses: PointedLenses, parameters: Parameters) -> PowerLaw:
        """ln M_WL is normal about ln(bias M), with each lens's own bias and scatter."""
        bias, scatter = (self._calibrated(lenses, name, parameters) for name in ("bias", "scatter"))
        return PowerLaw(np.log(bias), 1.0, np.log(scatter))

    def measured(self, dataset: Dataset, accuracy: float) -> CurveTerm:
        lenses = dataset.pointed[self.name].lenses
        model = PointedCurves(dataset, self.name, accuracy=accuracy)

        def curves(parameters: Parameters, background: Background) -> Floats:
            return model(background, self._calibrated(lenses, "structure_noise", parameters))

        relation = partial(self.relation, lenses)
        term = shear_term(self.name, lenses.cluster, relation, curves, model.signal_to_noise)
        return replace(term, curve_sections=[self._section])

    def draw(self, population: Population, generator: np.random.Generator) -> None:
        """Profiles in equal annuli, from the programme's first source sample."""
        manifest, redshift = self.survey.manifest, population.dataset.clusters.redshift
        targets, programme = manifest.pointed_lensing[self.name].targets, self.survey.programmes[self.name]
        if targets is None:
            return
        rows, sources = population.chosen(targets), programme.samples[0]
        if not len(rows := rows[redshift[rows] < sources.redshift[sources.counts > 0].max()]):
            return
        columns = (np.full(len(rows), getattr(targets, key)) for key in PointedLenses._fields[1:])
        lenses = PointedLenses(rows, *columns)
        profiles = _noise_profiles(targets, rows, redshift, population.options.shape_noise_scale, generator)

        relation = self.relation(lenses, population.truth)
        mass = np.exp(scattered(relation, population.ln_mass[rows], population.deviates[self.latent][rows]))
        noise = np.maximum(self._calibrated(lenses, "structure_noise", population.truth), 1.0) / PIVOT_MASS
        mass -= noise * ndtri(generator.uniform(0, ndtr(mass / noise)))  # a normal, kept to positive masses
        noisy = PointedData(lenses, profiles)
        model = PointedShearModel(programme, noisy, redshift, manifest.overdensity.value)
        shear, mean_convergence = model.predict(population.background, np.log(mass))
        strong = np.isin(np.arange(len(redshift)), profiles.cluster[mean_convergence >= MAX_MEAN_CONVERGENCE])
        drawn = PointedData(lenses, profiles._replace(g_t=shear + profiles.g_t)).of_clusters(~strong)
        if len(drawn.lenses.cluster):
            population.dataset.pointed[self.name] = drawn


def _noise_profiles(
    targets: PointedTargets, rows: Integers, redshift: Floats, scale: float, generator: np.random.Generator
) -> PointedProfiles:
    radii = np.linspace(*targets.radius_range, targets.annuli + 1)
    edges = radii / fiducial_radius(1.0, redshift[rows])[:, None]
    inner, outer = edges[:, :-1].ravel(), edges[:, 1:].ravel()
    sources = targets.sources_per_arcmin2 * math.pi * (outer**2 - inner**2)
    error = scale * targets.shape_noise / np.sqrt(sources)
    return PointedProfiles(
        cluster=np.repeat(rows, targets.annuli),
        sample=np.zeros(len(error), dtype=np.int64),
        theta_arcmin=mean_radius(inner, outer),
        g_t=error * generator.standard_normal(len(error)),
        g_t_error=error,
    )
