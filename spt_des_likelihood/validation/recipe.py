"""A validation recipe: how its mocks are drawn, and how they are analysed."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from spt_des_likelihood.dataset.calibration import LensingCalibration
from spt_des_likelihood.dataset.documents import AnyCase, Positive, Schema, read_yaml, validated
from spt_des_likelihood.dataset.manifest import RichnessNoise
from spt_des_likelihood.dataset.survey import Survey
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.stages.posterior import dataset_override

#: Changes to the DES calibration, by part and key.
CalibrationChanges = dict[str, dict[str, Any]]


class MockSide(Schema):
    #: Where each truth comes from: the analysis's starting values, or a draw from its prior.
    truth: Annotated[Literal["start", "prior"], AnyCase] = "start"
    #: Changes to that truth, by "section.name".
    values: dict[str, float] = {}
    like: str | None = None
    area_scale: Positive = 1.0
    shape_noise_scale: Positive = 1.0
    #: If given, the DES shear is that of single sources out to this radius, in Mpc/h.
    source_radius: Positive | None = None
    #: A table of the model profile for those sources, in place of NFW.
    profile: str | None = None
    richness_noise: Annotated[RichnessNoise | None, AnyCase] = None
    #: By default the survey's; or the analysis's, if that has parameters, which the truth then holds.
    mass_function: str | None = None
    calibration: CalibrationChanges = {}


class AnalysisSide(Schema):
    ini: str
    #: Changes to the ini file and to its values file, by "section.name".
    options: dict[str, str | float | bool] = {}
    values: dict[str, str | float] = {}
    calibration: CalibrationChanges = {}


class Recipe(Schema):
    mock: MockSide = MockSide()
    analysis: AnalysisSide


def read_recipe(path: Path, plugins: Iterable[Path] = ()) -> Recipe:
    """Any `plugins` take the place of the analysis's. Those serve the mocks too."""
    recipe = validated(Recipe, read_yaml(path), path)
    options = recipe.analysis.options | dataset_override(None, plugins=plugins)
    return recipe.model_copy(update={"analysis": recipe.analysis.model_copy(update={"options": options})})


def _merged(entries: Any, changes: Any) -> Any:
    if not (isinstance(entries, dict) and isinstance(changes, dict)):
        return changes
    return entries | {key: _merged(entries.get(key), change) for key, change in changes.items()}


def recalibrated(survey: Survey, changes: CalibrationChanges) -> Survey:
    """The survey with these `changes` merged into its DES calibration."""
    if not changes:
        return survey
    if survey.des_lensing is None or survey.manifest.des_lensing is None:
        raise InputError("'calibration' is given, but the survey has no DES lensing")
    parts = _merged(survey.des_lensing.calibration.model_dump(), changes)
    lensing = survey.des_lensing._replace(calibration=validated(LensingCalibration, parts, "calibration"))
    return survey.with_lensing(lensing, calibration="changed")
