"""Datasets on disk: a folder with dataset.yaml and the tables that it names."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from spt_des_likelihood.dataset.catalogue import Dataset, assemble_dataset
from spt_des_likelihood.dataset.documents import read_yaml, validated
from spt_des_likelihood.dataset.manifest import FILE_NAME, Manifest, loaded
from spt_des_likelihood.dataset.pointed import NO_LENSES, pointed_tables
from spt_des_likelihood.dataset.source_redshifts import written_entry
from spt_des_likelihood.dataset.sources import Sources, write_sources
from spt_des_likelihood.dataset.survey import SOURCES_FILE, Survey, assemble_survey
from spt_des_likelihood.dataset.tables.files import RecordedTables, tables_in, write_table
from spt_des_likelihood.dataset.tables.table import TableSource
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.plugin_files import PluginFiles, Plugins
from spt_des_likelihood.resources import DATA

BUILT_IN_SURVEY = DATA / "survey"


def read_dataset(folder: str | PathLike[str], *, plugins: PluginFiles | Plugins | None = None) -> Dataset:
    """Read and check the dataset in `folder`, which may also be the path of its YAML file.

    Raises `InputError` with the file and row of any fault. The `plugins` are kept for its likelihoods.
    """
    return assemble_dataset(*_open(Path(folder), plugins))


def read_survey(
    folder: str | PathLike[str] = BUILT_IN_SURVEY, *, plugins: PluginFiles | Plugins | None = None
) -> Survey:
    """Read a dataset's footprint, selection and source galaxies, without its clusters.

    The arguments are as in `read_dataset`. The default is the built-in survey, from which mocks are drawn.
    """
    manifest, path, source = _open(Path(folder), plugins)
    tables = RecordedTables(source)
    survey = assemble_survey(manifest, path, tables)
    tables.require_known_columns()
    return survey


def _open(location: Path, plugins: PluginFiles | Plugins | None) -> tuple[Manifest, Path, TableSource]:
    location = location.expanduser()
    path = location if location.is_file() else location / FILE_NAME
    if not path.exists():
        raise InputError(f"{location} is not a dataset: there is no {path}")
    manifest = validated(Manifest, read_yaml(path), path, loaded(plugins))
    return manifest, path, tables_in(path.parent)


def write_dataset(
    dataset: Dataset,
    folder: Path,
    cluster_columns: Mapping[str, Any] | None = None,
    des_sources: Sources | None = None,
) -> None:
    """Write into an existing, empty `folder`. `cluster_columns` are added to the cluster table.

    A source-level dataset holds only sums over its `des_sources`, so those must be given.
    """
    survey, clusters, profiles = dataset.survey, dataset.clusters, dataset.des_profiles
    manifest = survey.manifest.model_dump(mode="json", exclude_none=True)

    def table(name: str, columns: Mapping[str, Any]) -> str:
        write_table(folder / name, columns)
        return name

    cuts = survey.richness_cuts
    cut_names = np.array([*cuts.names, ""])[survey.fields.richness_cut]
    manifest["fields"] = table("fields.csv", _measured(survey.fields._asdict()) | {"richness_cut": cut_names})
    manifest.pop("richness_cuts", None)
    if cuts.names:
        curves = dict(zip(cuts.names, cuts.minimum, strict=True))
        manifest["richness_cuts"] = table("richness_cuts.csv", {"redshift": cuts.redshift} | curves)
    columns = _measured(clusters._asdict()) | {"field": survey.fields.name[clusters.field]}
    manifest["clusters"] = table("clusters.csv", {**columns, **(cluster_columns or {})})

    manifest.pop("candidates", None)
    if len((candidates := dataset.candidates).xi):
        columns = candidates._asdict() | {"field": survey.fields.name[candidates.field]}
        manifest["candidates"] = table("candidates.csv", columns)
    for name, declared in manifest["pointed_lensing"].items():
        for key in ("lenses", "profiles", "magnification"):
            declared.pop(key, None)
        programme, data = survey.programmes[name], dataset.pointed.get(name, NO_LENSES)
        for key, columns in pointed_tables(programme, data, clusters.name).items():
            declared[key] = table(f"{name}_{key}.csv", columns)
        distributions = ((each.redshift, each.counts) for each in programme.samples)
        declared["source_redshifts"] = written_entry(declared["source_redshifts"], distributions)
    for name, declared in manifest["measurements"].items():
        columns = {"cluster": [], name: []}
        if name in dataset.measurements and (measured := dataset.measurements[name].table):
            columns = {each: measured.column(each) for each in measured.plain_names}
        declared["table"] = table(f"{name}_measurements.csv", columns)

    if survey.des_lensing and profiles:
        sources, lensing = survey.des_lensing.sources, manifest["des_lensing"]

        def by_bin(kind: str, values: Any) -> dict[str, Any]:
            return {f"{kind}_{number}": row for number, row in zip(sources.bins, values, strict=True)}

        if survey.des_lensing.bins_apart:
            if des_sources is None:
                raise InputError("a source-level dataset cannot be written without its sources")
            lensing["sources"] = SOURCES_FILE
            write_sources(folder / SOURCES_FILE, des_sources, clusters.name, sources.bins)
        else:
            lensing.pop("other_profiles", None)
            for key, each in (("profiles", profiles), ("other_profiles", dataset.des_other_profiles)):
                if each:
                    columns = each._asdict() | {"cluster": clusters.name[each.cluster]}
                    for kind in ("weight", "rescale"):
                        columns |= by_bin(kind, columns.pop(kind).T)
                    lensing[key] = table(f"des_{key}.csv", columns)
        counts = {"redshift": sources.redshift} | by_bin("bin", sources.counts)
        name = table("des_source_redshifts.csv", counts)
        lensing["source_redshifts"] = written_entry(name, [(sources.redshift, sources.counts)])
        if "calibration" in lensing:
            lensing["calibration"] = "des_calibration.yaml"
            calibration = survey.des_lensing.calibration.model_dump(exclude_none=True)
            _write_yaml(folder / lensing["calibration"], calibration)
    _write_yaml(folder / FILE_NAME, {key: value for key, value in manifest.items() if value})


def _measured(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the columns that are NaN in every row."""
    return {name: each for name, each in columns.items() if np.any(each == each)}


def _write_yaml(path: Path, content: dict[str, Any]) -> None:
    path.write_text(yaml.safe_dump(content, sort_keys=False, allow_unicode=True), encoding="utf-8")
