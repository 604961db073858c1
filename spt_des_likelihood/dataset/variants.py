"""Variants of an analysis that change its data: each is one option, and acts on the model as well."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from spt_des_likelihood.dataset.calibration import read_calibration
from spt_des_likelihood.dataset.catalogue import Dataset, Measurements, beyond_inner_radius
from spt_des_likelihood.dataset.documents import AnyCase, Positive, Schema, validated
from spt_des_likelihood.dataset.manifest import (
    FILE_NAME,
    Center,
    ClusterRedshift,
    GrowthEdges,
    Manifest,
    PhotoZ,
    RichnessNoise,
    loaded,
)
from spt_des_likelihood.dataset.pointed import PointedData
from spt_des_likelihood.dataset.survey import MAX_XI, Survey
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Columns, Mask, select_rows
from spt_des_likelihood.plugin_files import plugin_paths

_MODEL_KEYS = {"richness_noise", "mass_function", "growth_edges"}
_LENSING_KEYS = {"center", "photo_z", "inner_radius"}


class Variant(Schema):
    """Each option stands in for what dataset.yaml says, or cuts the sample further."""

    #: By default those that the survey was read with. Its files never name any.
    plugins: Annotated[tuple[Path, ...] | None, BeforeValidator(plugin_paths)] = None
    richness_noise: Annotated[RichnessNoise | None, AnyCase] = None
    mass_function: Annotated[str | None, AnyCase] = None
    growth_edges: GrowthEdges | None = None
    center: Annotated[Center | None, AnyCase] = None
    photo_z: Annotated[PhotoZ | None, AnyCase] = None
    inner_radius: Positive | None = None
    redshift_min: ClusterRedshift | None = None
    redshift_max: ClusterRedshift | None = None
    xi_min: Annotated[float, Field(gt=0, le=MAX_XI / 10)] | None = None

    def of_survey(self, survey: Survey) -> Survey:
        """The footprint and model of this variant. Applying it again changes nothing."""
        low, high = survey.manifest.redshift_range
        span = max(low, self.redshift_min or low), min(high, self.redshift_max or high)
        if span[0] >= span[1] or (self.xi_min or 0) >= (survey.manifest.xi_max or MAX_XI):
            raise InputError("redshift_min, redshift_max and xi_min leave nothing of the survey")
        changes = self._changes(_MODEL_KEYS, survey.manifest) | {"redshift_range": span}
        plugins = survey.manifest.plugins if self.plugins is None else loaded(self.plugins)
        manifest = validated(Manifest, dict(survey.manifest) | changes, "options", plugins)
        fields = survey.fields._replace(xi_min=np.maximum(survey.fields.xi_min, self.xi_min or 0))
        return self._with_lensing(replace(survey, manifest=manifest, fields=fields))

    def of_dataset(self, dataset: Dataset) -> Dataset:
        """The dataset with this variant's survey, centres and cuts."""
        survey, before = self.of_survey(dataset.survey), dataset.survey.manifest.des_lensing
        dataset = replace(dataset, survey=survey)
        if before and self.center not in (None, before.center):
            if (other := dataset.des_other_profiles) is None:
                raise InputError(
                    f"center = {self.center} needs shear about those centres, and the dataset has it "
                    f"only about the {before.center} ones; name such a table as "
                    f"'des_lensing.other_profiles' in {FILE_NAME}"
                )
            dataset = replace(dataset, des_profiles=other, des_other_profiles=dataset.des_profiles)
        if before and dataset.des_profiles and self.inner_radius not in (None, before.inner_radius):
            kept = beyond_inner_radius(dataset, dataset.des_profiles)
            dataset = replace(dataset, des_profiles=dataset.des_profiles.select(kept))
        return self._cut(dataset) if self.redshift_min or self.redshift_max or self.xi_min else dataset

    def _changes(self, keys: set[str], declared: Schema | None) -> dict[str, Any]:
        given = self.model_dump(include=keys, exclude_none=True)
        return {key: value for key, value in given.items() if value != getattr(declared, key, None)}

    def _with_lensing(self, survey: Survey) -> Survey:
        declared, lensing = survey.manifest.des_lensing, survey.des_lensing
        if not (changes := self._changes(_LENSING_KEYS, declared)):
            return survey
        if declared is None or lensing is None:
            raise InputError(f"{min(changes)} is for DES shear, and the dataset has none")
        if declared.calibration:
            raise InputError(
                f"{min(changes)} chooses among the published calibrations, but the dataset has its own, "
                f"{declared.calibration}; make a dataset with the calibration for this variant"
            )
        if changes.get("inner_radius", np.inf) < declared.inner_radius:
            raise InputError(
                f"inner_radius = {self.inner_radius:g} needs shear from there, and the dataset's starts at "
                f"{declared.inner_radius:g} Mpc/h"
            )
        declared = declared.model_copy(update=changes)
        calibration = read_calibration(declared, Path("options"))
        lensing = lensing._replace(calibration=calibration, inner_radius=declared.inner_radius)
        return survey.with_lensing(lensing.apart() if lensing.bins_apart else lensing, **changes)

    def _cut(self, dataset: Dataset) -> Dataset:
        clusters, candidates, xi_min = dataset.clusters, dataset.candidates, self.xi_min or 0
        low, high = self.redshift_min or 0, self.redshift_max or np.inf
        kept = (clusters.xi >= xi_min) & (clusters.redshift >= low) & (clusters.redshift <= high)
        if not kept.any():
            raise InputError("no cluster passes redshift_min, redshift_max and xi_min")
        candidates = select_rows(candidates, (candidates.xi >= xi_min) & (candidates.redshift_limit < high))
        # A candidate's term allows for any redshift from its limit up, so no cut may fall in that range.
        if undecided := np.count_nonzero((candidates.redshift_limit < low) | np.isfinite(high)):
            raise InputError(
                f"{undecided} unconfirmed candidates may lie on either side of the cut in redshift; "
                f"raise xi_min above {candidates.xi.max():.3g}, which leaves them out"
            )
        return replace(_of_clusters(dataset, kept), candidates=candidates)


def _of_clusters(dataset: Dataset, kept: Mask) -> Dataset:
    new_row = np.cumsum(kept) - 1

    def remaining(rows: Columns) -> Columns:
        return rows and select_rows(rows._replace(cluster=new_row[rows.cluster]), kept[rows.cluster])

    return replace(
        dataset,
        clusters=select_rows(dataset.clusters, kept),
        des_profiles=remaining(dataset.des_profiles),
        des_other_profiles=remaining(dataset.des_other_profiles),
        des_outskirts=remaining(dataset.des_outskirts),
        pointed={
            name: PointedData(remaining(lenses), remaining(profiles))
            for name, (lenses, profiles) in dataset.pointed.items()
            if kept[lenses.cluster].any()
        },
        measurements={
            name: Measurements(new_row[rows][kept[rows]], table.select(kept[rows]))
            for name, (rows, table) in dataset.measurements.items()
            if kept[rows].any()
        },
    )
