"""Draw a mock dataset as B Sec. VIII does: halos, their observables, then the survey's cuts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import fiducial_radius
from spt_des_likelihood.cosmology.grids import PIVOT_MASS
from spt_des_likelihood.cosmology.parameters import SECTION as COSMOLOGY
from spt_des_likelihood.cosmology.solver import CosmologySolver
from spt_des_likelihood.dataset.catalogue import (
    DES,
    MAX_CLUSTERS,
    MAX_THETA_CORE_ARCMIN,
    Clusters,
    Dataset,
    with_sources,
)
from spt_des_likelihood.dataset.documents import validated
from spt_des_likelihood.dataset.folder import BUILT_IN_SURVEY, read_dataset, read_survey, write_dataset
from spt_des_likelihood.dataset.manifest import MockRecord, MockSources
from spt_des_likelihood.dataset.sources import Sources
from spt_des_likelihood.dataset.survey import Survey
from spt_des_likelihood.dataset.values import format_values, read_values
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.lensing.wide.matter_profile import ProfileGrid
from spt_des_likelihood.lensing.wide.mock_profiles import draw_profiles
from spt_des_likelihood.lensing.wide.mock_sources import PUBLISHED_GALAXIES, draw_sources
from spt_des_likelihood.likelihood.parameters import checked, needed_sections
from spt_des_likelihood.mocks.follow_up import Population, draw_measurements, draw_pointed
from spt_des_likelihood.mocks.halos import Halos, draw_halos
from spt_des_likelihood.model.lensing_mass import LensingMassRelation
from spt_des_likelihood.model.population import LATENTS, Parameters, correlation_matrix, scattered
from spt_des_likelihood.model.richness import NOISE_MODELS, RichnessRelation
from spt_des_likelihood.model.sz import mean_xi
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.outputs import new_folder

DEFAULT_TRUTH = BUILT_IN_SURVEY / "truth.ini"
#: The mean SZ core radius in Mpc/h, B Eq. 34.
CORE_RADIUS = 1 / 3.76


@dataclass(frozen=True)
class Mock:
    dataset: Dataset
    truth: Parameters
    true_mass: Floats  #: each cluster's, in Msun/h
    sources: Sources | None = None

    def write(self, destination: str | PathLike[str]) -> None:
        """Save the dataset and its truth in a new folder."""
        record = self.dataset.survey.manifest.mock
        assert record is not None
        with new_folder(Path(destination)) as folder:
            write_dataset(self.dataset, folder, {"true_mass": self.true_mass}, self.sources)
            (folder / record.truth).write_text(format_values(self.truth), encoding="utf-8")
            read_dataset(folder)  # an extreme truth can give values that no dataset may hold


class _Detections(NamedTuple):
    field: Integers
    redshift: Floats
    ln_mass: Floats
    xi: Floats
    richness: Floats
    independent: Floats  #: shape (detections, LATENTS): the unit normals behind the intrinsic scatter


def draw_mock(
    seed: int,
    *,
    values: Parameters | None = None,
    survey: Survey | None = None,
    area_scale: float = 1.0,
    shape_noise_scale: float = 1.0,
    source_radius: float | None = None,
    profile: str | PathLike[str] | None = None,
    power: str = "emulator",
) -> Mock:
    """By default, of the built-in survey and truth. The shape noise does not change the clusters.

    With a `source_radius` in Mpc/h, the DES shear is that of single sources out to there.
    They follow the table in the file `profile`, if one is named.
    """
    if profile and source_radius is None:
        raise InputError("a model profile is for source-level mocks; ask for sources too")
    options = {"seed": seed, "area_scale": area_scale, "shape_noise_scale": shape_noise_scale}
    record = validated(MockRecord, options | {"truth": "truth.ini", "source_radius": source_radius}, "mock")
    survey = (survey or read_survey()).changed(blind=False, mock=record).with_targets_scaled(area_scale)
    survey = replace(survey, fields=survey.fields._replace(area_deg2=survey.fields.area_deg2 * area_scale))
    survey = survey.with_source_level(source_radius is not None)
    kinds = [
        name for name, each in survey.manifest.measurements.items() if each.targets and each.targets.count
    ]
    has_shear = survey.des_lensing is not None and bool(np.any(survey.fields.richness_cut >= 0))
    sections = needed_sections(survey, follow_up=[DES] * has_shear + kinds)
    truth = checked(read_values(DEFAULT_TRUTH) if values is None else values, survey, sections)
    universe = CosmologySolver(power)(truth[COSMOLOGY]).universe(survey.manifest.halos, truth)
    for_halos, for_noise, for_shear, for_targets, for_pointed = np.random.default_rng(record.seed).spawn(5)

    batches, count = [], 0
    for halos in draw_halos(survey, truth, universe, for_halos):
        batches.append(_detect(survey, truth, halos, for_noise))
        if (count := count + len(batches[-1].xi)) > MAX_CLUSTERS:
            raise InputError(f"the mock has more than {MAX_CLUSTERS} clusters; use a smaller area")
    if not count:
        raise InputError("the mock has no clusters; use a larger area or a brighter SZ relation")
    found = _Detections._make(np.concatenate(column) for column in zip(*batches, strict=True))
    core_angle = for_noise.exponential(CORE_RADIUS, count) / fiducial_radius(1.0, found.redshift)
    names = np.array([f"mock-{number:0{len(str(count))}d}" for number in range(1, count + 1)])
    clusters = Clusters.of(
        name=names,
        field=found.field,
        redshift=found.redshift,
        xi=found.xi,
        richness=found.richness,
        theta_core_arcmin=np.minimum(core_angle, MAX_THETA_CORE_ARCMIN),
    )

    latents = (*LATENTS, *kinds)
    independent = np.vstack([found.independent.T, for_targets.standard_normal((len(kinds), count))])
    deviates = _correlated(truth, latents, independent)

    dataset, sources = Dataset(survey, clusters), None
    if survey.des_lensing and (declared := survey.manifest.des_lensing):
        ln_lensing_mass = found.ln_mass
        if has_shear:
            relation = LensingMassRelation(survey.des_lensing.calibration.mass_bias, found.redshift)(truth)
            ln_lensing_mass = scattered(relation, found.ln_mass, deviates["lensing"])
        lenses = survey.des_lensing, clusters, ln_lensing_mass, universe.background
        if source_radius:
            sources = draw_sources(
                *lenses,
                galaxies=declared.mock_sources or PUBLISHED_GALAXIES,
                table=ProfileGrid.read(profile) if profile else None,
                outer_radius=source_radius,
                noise_scale=shape_noise_scale,
                generator=for_shear,
            )
            dataset = with_sources(dataset, sources.pieces(), "the mock")
        else:
            galaxies = declared.mock_sources or MockSources()
            profiles = draw_profiles(
                *lenses, galaxies=galaxies, noise_scale=shape_noise_scale, generator=for_shear
            )
            dataset = replace(dataset, des_profiles=profiles)
    population = Population(survey, clusters, truth, universe.background, found.ln_mass, deviates)
    for name in survey.programmes:
        if pointed := draw_pointed(population, name, noise_scale=shape_noise_scale, generator=for_pointed):
            dataset.pointed[name] = pointed
    for name in kinds:
        if measured := draw_measurements(population, name, for_targets):
            dataset.measurements[name] = measured
    return Mock(dataset, truth, PIVOT_MASS * np.exp(found.ln_mass), sources)


def _correlated(truth: Parameters, latents: Sequence[str], independent: Floats) -> dict[str, Floats]:
    """Each latent's scatter in standard deviations. Adding a latent leaves the earlier ones as they were."""
    return dict(
        zip(latents, np.linalg.cholesky(correlation_matrix(truth, latents)) @ independent, strict=True)
    )


def _detect(survey: Survey, truth: Parameters, halos: Halos, generator: np.random.Generator) -> _Detections:
    """Observe the halos and apply their field's cuts. Only a field with a richness cut has richness."""
    xi = mean_xi(halos.ln_zeta) + generator.standard_normal(len(halos.ln_zeta))
    above = (xi > survey.fields.xi_min[halos.field]) & (xi < (survey.manifest.xi_max or np.inf))
    redshift, ln_mass, count = halos.redshift[above], halos.ln_mass[above], int(above.sum())
    independent = np.vstack([halos.sz_deviate[above], generator.standard_normal((len(LATENTS) - 1, count))])

    field, richness = np.full(count, halos.field), np.full(count, np.nan)
    cut = survey.richness_cuts.at(survey.fields.richness_cut[field], redshift)
    if cut.any():
        relation = RichnessRelation(redshift, survey.manifest.wise_redshift)(truth)
        ln_intrinsic = scattered(relation, ln_mass, _correlated(truth, LATENTS, independent)["richness"])
        richness = NOISE_MODELS[survey.manifest.richness_noise].observe(
            ln_intrinsic, generator.standard_normal(count)
        )
    selected = (cut == 0) | (richness > cut)
    return _Detections._make(
        each[selected] for each in (field, redshift, ln_mass, xi[above], richness, independent.T)
    )
