"""Draw a mock dataset as B Sec. VIII does: halos, their observables, then the survey's cuts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.grids import PIVOT_MASS
from spt_des_likelihood.cosmology.parameters import COSMOLOGY
from spt_des_likelihood.cosmology.solver import CosmologySolver
from spt_des_likelihood.dataset.catalogue import MAX_CLUSTERS, MAX_THETA_CORE_ARCMIN, Clusters, Dataset
from spt_des_likelihood.dataset.documents import validated
from spt_des_likelihood.dataset.folder import BUILT_IN_SURVEY, read_dataset, read_survey, write_dataset
from spt_des_likelihood.dataset.manifest import MockRecord
from spt_des_likelihood.dataset.sources import Sources
from spt_des_likelihood.dataset.survey import Survey
from spt_des_likelihood.dataset.values import format_values, read_values
from spt_des_likelihood.dataset.variants import Variant
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.lensing.wide.matter_profile import ProfileGrid
from spt_des_likelihood.likelihood.density import State
from spt_des_likelihood.likelihood.parameter_checks import checked
from spt_des_likelihood.mocks.halos import Halos, draw_halos
from spt_des_likelihood.numerics.arrays import Floats, Integers, joined_rows, select_rows
from spt_des_likelihood.observables.correlation import correlation_matrix
from spt_des_likelihood.observables.observable import Population
from spt_des_likelihood.observables.registry import CORE_LATENTS, Observables
from spt_des_likelihood.observables.sz import core_angles
from spt_des_likelihood.outputs import new_folder
from spt_des_likelihood.parameters import Parameters
from spt_des_likelihood.plugin_files import PluginFiles

DEFAULT_TRUTH = BUILT_IN_SURVEY / "truth.ini"
_STREAMS = ("halos", "noise", "wide", "measurements", "pointed")


@dataclass(frozen=True)
class Mock:
    """A dataset with the truth behind it. `draw_mock` draws one."""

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
            # An extreme truth can give values that no dataset may hold.
            read_dataset(folder, plugins=self.dataset.survey.manifest.plugins)


class _Detections(NamedTuple):
    field: Integers
    redshift: Floats
    ln_mass: Floats
    xi: Floats
    richness: Floats
    independent: Floats  #: shape (detections, CORE_LATENTS): the unit normals behind the intrinsic scatter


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
    plugins: PluginFiles | None = None,
    mass_function: str | None = None,
    state: State | None = None,
) -> Mock:
    """A dataset drawn from the model at `values`, by default the built-in truth and `survey`.

    `area_scale` multiplies the area, and `shape_noise_scale` the noise in the shear, which leaves the
    clusters as they were. With a `source_radius` in Mpc/h, the DES shear is that of single sources out to
    there. They follow the table in the file `profile`, if one is named. `power` is "emulator" or "camb".
    `plugins` and `mass_function` are as in an ini file; by default the survey's.
    A `state` is what a pipeline made of those values, and then takes their place.
    """
    if profile and source_radius is None:
        raise InputError("a model profile is for source-level mocks; ask for sources too")
    options = {"seed": seed, "area_scale": area_scale, "shape_noise_scale": shape_noise_scale}
    record = validated(MockRecord, options | {"truth": "truth.ini", "source_radius": source_radius}, "mock")
    model = validated(Variant, {"plugins": plugins, "mass_function": mass_function}, "options")
    survey = (
        model.of_survey(survey or read_survey())
        .changed(blind=False, mock=record)
        .with_targets_scaled(area_scale)
    )
    survey = replace(survey, fields=survey.fields._replace(area_deg2=survey.fields.area_deg2 * area_scale))
    survey = survey.with_source_level(source_radius is not None)
    with survey.manifest.plugins.running():
        return _draw(survey, record, values, profile, power, state)


def _draw(
    survey: Survey,
    record: MockRecord,
    values: Parameters | None,
    profile: str | PathLike[str] | None,
    power: str,
    state: State | None,
) -> Mock:
    observables = Observables(survey)
    drawn = [each for each in observables.follow_up.values() if each.is_drawn]
    needed = observables.needed(each.name for each in drawn)
    truth = checked(read_values(DEFAULT_TRUTH) if values is None else values, observables.sections, needed)
    if state:
        truth, universe = {**truth, **state.parameters}, state.universe
    else:
        universe = observables.halos.universe(truth, CosmologySolver(power)(truth[COSMOLOGY]).theory)
    streams = _streams(record.seed)
    clusters, found = _draw_catalogue(observables, State(truth, universe), streams)

    latents = list(dict.fromkeys([*CORE_LATENTS, *(each.latent for each in drawn)]))
    more = streams["measurements"].standard_normal((len(latents) - len(CORE_LATENTS), len(found.xi)))
    deviates = _correlated(truth, latents, np.vstack([found.independent.T, more]))
    table = ProfileGrid.read(profile) if profile else None
    population = Population(
        Dataset(survey, clusters), truth, universe.background, found.ln_mass, deviates, record, table
    )
    for observable in observables.follow_up.values():
        observable.draw(population, streams[observable.stream])
    return Mock(population.dataset, truth, PIVOT_MASS * np.exp(found.ln_mass), population.sources)


def draw_clusters(seed: int, observables: Observables, state: State) -> Clusters:
    """The catalogue alone, with no other follow-up than richness, for any mass function."""
    return _draw_catalogue(observables, state, _streams(seed))[0]


def _streams(seed: int) -> dict[str, np.random.Generator]:
    return dict(zip(_STREAMS, np.random.default_rng(seed).spawn(len(_STREAMS)), strict=True))


def _draw_catalogue(
    observables: Observables, state: State, streams: dict[str, np.random.Generator]
) -> tuple[Clusters, _Detections]:
    parts, count = [], 0
    for halos in draw_halos(observables.detection, state.parameters, state.universe, streams["halos"]):
        parts.append(_detect(observables, state.parameters, halos, streams["noise"]))
        if (count := count + len(parts[-1].xi)) > MAX_CLUSTERS:
            raise InputError(f"the mock has more than {MAX_CLUSTERS} clusters; use a smaller area")
    if not count:
        raise InputError("the mock has no clusters; use a larger area or a brighter SZ relation")
    found = joined_rows(parts)

    clusters = Clusters.of(
        name=np.array([f"mock-{number:0{len(str(count))}d}" for number in range(1, count + 1)]),
        field=found.field,
        redshift=found.redshift,
        xi=found.xi,
        richness=found.richness,
        theta_core_arcmin=np.minimum(core_angles(found.redshift, streams["noise"]), MAX_THETA_CORE_ARCMIN),
    )
    return clusters, found


def _correlated(truth: Parameters, latents: Sequence[str], independent: Floats) -> dict[str, Floats]:
    """Each latent's scatter in standard deviations. Adding a latent leaves the earlier ones as they were."""
    factor = np.linalg.cholesky(correlation_matrix(truth, latents))
    return dict(zip(latents, factor @ independent, strict=True))


def _detect(
    observables: Observables, truth: Parameters, halos: Halos, generator: np.random.Generator
) -> _Detections:
    """Observe the halos and apply their field's cuts. Only a field with a richness cut has richness."""
    xi, above = observables.detection.observe(halos.field, halos.latent, generator)
    redshift, ln_mass, count = halos.redshift[above], halos.ln_mass[above], int(above.sum())
    independent = np.vstack([halos.deviate[above], generator.standard_normal((len(CORE_LATENTS) - 1, count))])

    field, richness = np.full(count, halos.field), np.full(count, np.nan)
    confirmation = observables.confirmation
    if (cut := observables.survey.richness_cut(field, redshift)).any():
        deviate = _correlated(truth, CORE_LATENTS, independent)[confirmation.latent]
        latent = confirmation.relation(redshift).draw(truth, ln_mass, deviate, generator)
        richness = confirmation.observe(latent, generator)
    selected = (cut == 0) | (richness > cut)
    return select_rows(_Detections(field, redshift, ln_mass, xi[above], richness, independent.T), selected)
