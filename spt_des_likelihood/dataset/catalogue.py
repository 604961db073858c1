"""A dataset: a survey, the clusters that it found and their shear profiles."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import fiducial_radius
from spt_des_likelihood.dataset.candidates import NO_CANDIDATES, Candidates, read_candidates
from spt_des_likelihood.dataset.manifest import Manifest
from spt_des_likelihood.dataset.pointed import PointedData, read_pointed
from spt_des_likelihood.dataset.profiles import ShearProfiles
from spt_des_likelihood.dataset.source_redshifts import MIN_SHARE_BEHIND, share_behind
from spt_des_likelihood.dataset.sources import Sources, read_sources, reduce_sources
from spt_des_likelihood.dataset.survey import ROUNDING, LensingSurvey, Survey, assemble_survey
from spt_des_likelihood.dataset.tables.adaptation import cut_notes
from spt_des_likelihood.dataset.tables.descriptions import TableFile, table_file
from spt_des_likelihood.dataset.tables.files import RecordedTables
from spt_des_likelihood.dataset.tables.table import Table, TableSource
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats, Integers, Mask, Strings

#: The names of these two kinds of follow-up. Others are named in dataset.yaml.
RICHNESS, DES = "richness", "des"
MAX_CLUSTERS = 1_000_000
MAX_ANNULI_PER_CLUSTER = 100
MAX_THETA_CORE_ARCMIN = 60.0
MAX_REDSHIFT_ERROR = 0.5
#: Radii recomputed from angles may differ by this fraction from those that chose the sources.
_RADIUS_SLACK = 0.005


class Clusters(NamedTuple):
    """NaN stands for a value that was not measured."""

    name: Strings
    field: Integers  #: a row of the survey's fields
    redshift: Floats
    xi: Floats
    richness: Floats
    theta_core_arcmin: Floats
    redshift_error: Floats  #: NaN or 0 for an exact redshift
    ra_deg: Floats  #: of the SZ centre
    dec_deg: Floats
    optical_ra_deg: Floats
    optical_dec_deg: Floats
    masked_fraction: Floats  #: of the optical image within 1 arcmin of the centre
    richness_error: Floats  #: noise that this cluster has beyond the noise model's

    @classmethod
    def of(cls, **columns: Any) -> "Clusters":
        """The columns that are left out were not measured."""
        return cls(**dict.fromkeys(cls._fields[4:], np.full(len(columns["name"]), np.nan)) | columns)


class Measurements(NamedTuple):
    """A table with one row for each measured cluster. Its kind, in `observables`, reads it."""

    cluster: Integers
    table: Table


@dataclass(frozen=True)
class Dataset:
    """All the data of an analysis, checked. `read_dataset` reads one, and `draw_mock` draws one."""

    survey: Survey  #: the fields, selection and source galaxies
    clusters: Clusters  #: the confirmed detections; the other tables refer to their rows
    des_profiles: ShearProfiles | None = None  #: at the radii that the lensing calibration is for
    #: What a user should know about how the files were read.
    notes: list[str] = field(default_factory=list)
    #: Pointed shear by programme, and other follow-up by kind. One that no cluster has is left out.
    pointed: dict[str, PointedData] = field(default_factory=dict)
    measurements: dict[str, Measurements] = field(default_factory=dict)
    candidates: Candidates = NO_CANDIDATES  #: the unconfirmed detections
    #: The annuli of source-level data that lie beyond the radii that the lensing calibration is for.
    des_outskirts: ShearProfiles | None = None
    #: About the other kind of centre, for the variant that uses those.
    des_other_profiles: ShearProfiles | None = None

    @property
    def followed(self) -> dict[str, Integers]:
        """The clusters that have each kind of measurement other than SZ, if any have."""
        rows = {
            RICHNESS: np.flatnonzero(np.isfinite(self.clusters.richness)),
            **({DES: np.unique(self.des_profiles.cluster)} if self.des_profiles else {}),
            **{name: each.lenses.cluster for name, each in self.pointed.items()},
            **{name: each.cluster for name, each in self.measurements.items()},
        }
        return {name: each for name, each in rows.items() if len(each)}

    @property
    def follow_up(self) -> set[str]:
        return set(self.followed)

    def __str__(self) -> str:
        words = {DES: "DES shear"} | {name: f"{name} shear" for name in self.pointed}
        parts = [
            f"{len(self.clusters.name)} {'mock ' if self.survey.manifest.mock else ''}clusters in "
            f"{len(self.survey.fields.name)} fields",
            *(f"{len(rows)} with {words.get(name, name)}" for name, rows in self.followed.items()),
            *[f"{len(self.candidates.xi)} unconfirmed candidates"] * bool(len(self.candidates.xi)),
        ]
        return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def assemble_dataset(
    manifest: Manifest, manifest_path: Path, source: TableSource, *, needs_mass_bias: bool = True
) -> Dataset:
    """Check every table of a dataset against the others."""
    tables = RecordedTables(source)

    def named(name: str | TableFile | None, key: str, key_column: str) -> Table:
        if name is None:
            raise InputError(f"{manifest_path}: the key '{key}' is missing; add it")
        if not len(table := tables(name, key_column)) and table.left_out.total():
            raise InputError(f"{cut_notes(table.source, table.left_out, 0)[0]}; loosen its 'cuts'")
        if not len(table) and key != "clusters" and not manifest.mock:
            raise InputError(
                f"{table.source}: the table has no rows; fill it, or remove it from {manifest_path}"
            )
        return table

    cluster_table = named(manifest.clusters, "clusters", "xi")
    survey = assemble_survey(manifest, manifest_path, tables, needs_mass_bias=needs_mass_bias)
    clusters = _clusters(cluster_table, survey)
    dataset = Dataset(survey, clusters)
    if survey.des_lensing and (declared_lensing := manifest.des_lensing):
        if declared_lensing.sources:
            entry = table_file(declared_lensing.sources)
            path, notes = manifest_path.parent / entry.file, list[str]()
            pieces = read_sources(path, entry, clusters.name, survey.des_lensing.sources.bins, notes)
            dataset = with_sources(dataset, pieces, path)
            dataset = replace(dataset, notes=notes + dataset.notes)
        else:
            dataset = _with_profiles(dataset, named(declared_lensing.profiles, "des_lensing.profiles", "g_t"))
        if declared_lensing.other_profiles:
            other = _with_profiles(dataset, tables(declared_lensing.other_profiles, "g_t"))
            dataset = replace(dataset, des_other_profiles=other.des_profiles)
        _require_lens_columns(dataset, cluster_table)
    if manifest.candidates:
        table = named(manifest.candidates, "candidates", "xi")
        dataset = replace(dataset, candidates=read_candidates(table, survey, clusters.name))
    for name, programme in manifest.pointed_lensing.items():
        lenses = named(programme.lenses, f"pointed_lensing.{name}.lenses", "bias")
        profiles = named(programme.profiles, f"pointed_lensing.{name}.profiles", "g_t")
        if len(lenses) or len(profiles):
            dataset.pointed[name] = read_pointed(
                lenses, profiles, survey.programmes[name], clusters.name, clusters.redshift
            )
    for name, declared in manifest.measurements.items():
        if len(table := named(declared.table, f"measurements.{name}.table", "cluster")):
            table.label = "cluster"
            table.unique_text("cluster")
            rows = table.references("cluster", clusters.name, "cluster")
            dataset.measurements[name] = Measurements(rows, table)
    tables.require_known_columns(but=[each.table for each in dataset.measurements.values()])
    return replace(dataset, notes=tables.notes() + dataset.notes)


def _require_lens_columns(dataset: Dataset, cluster_table: Table) -> None:
    clusters, declared = dataset.clusters, dataset.survey.manifest.des_lensing
    shear = filter(None, (dataset.des_profiles, dataset.des_outskirts, dataset.des_other_profiles))
    unlensed = ~np.isin(np.arange(len(clusters.name)), np.concatenate([each.cluster for each in shear]))
    cluster_table.require(
        unlensed | np.isfinite(clusters.richness),
        "'richness' is missing, and the DES shear model needs it; give it or remove the cluster's shear",
    )
    if declared and (declared.center == "sz" or declared.other_profiles):
        cluster_table.require(
            unlensed | np.isfinite(clusters.theta_core_arcmin),
            "'theta_core_arcmin' is missing, and shear about SZ centres needs it",
        )


def with_sources(dataset: Dataset, pieces: Iterable[Sources], origin: object) -> Dataset:
    """The dataset with these sources as its DES shear. `origin` names them in messages."""
    lensing, declared = dataset.survey.des_lensing, dataset.survey.manifest.des_lensing
    assert lensing is not None
    assert declared is not None
    noise = declared.shape_noise or {}
    profiles, outskirts, note = reduce_sources(pieces, lensing, dataset.clusters.redshift, noise, origin)
    return replace(dataset, des_profiles=profiles, des_outskirts=outskirts, notes=[note])


def beyond_inner_radius(dataset: Dataset, profiles: ShearProfiles) -> Mask:
    """Which annuli lie outside the survey's inner radius, in the fiducial cosmology."""
    assert dataset.survey.des_lensing is not None
    radius = fiducial_radius(profiles.theta_arcmin, dataset.clusters.redshift[profiles.cluster])
    return radius >= dataset.survey.des_lensing.inner_radius * (1 - _RADIUS_SLACK)


def _with_profiles(dataset: Dataset, profile_table: Table) -> Dataset:
    survey, clusters = dataset.survey, dataset.clusters
    assert survey.des_lensing is not None
    profiles = _profiles(profile_table, clusters, survey.des_lensing)
    calibrated = beyond_inner_radius(dataset, profiles)
    if calibrated.all():
        return Dataset(survey, clusters, profiles)
    where = f"inside the inner_radius of {survey.des_lensing.inner_radius:g} Mpc/h"
    if calibrated.mean() < 0.5:
        raise InputError(f"{profile_table.source}: most annuli are {where}; is 'theta_arcmin' in arcmin?")
    note = f"{np.sum(~calibrated)} of {len(calibrated)} annuli are {where}, and are left out"
    return Dataset(survey, clusters, profiles.select(calibrated), [note])


def _clusters(table: Table, survey: Survey) -> Clusters:
    table.label = "name"
    if not 0 < len(table) <= MAX_CLUSTERS:
        raise InputError(f"{table.source}: there are {len(table)} clusters; give 1 to {MAX_CLUSTERS}")
    low, high = survey.manifest.redshift_range
    names, patch = table.unique_text("name"), table.references("field", survey.fields.name, "field")
    optional = partial(table.numbers, optional=True)
    clusters = Clusters(
        name=names,
        field=patch,
        redshift=table.numbers("redshift", within=(low - ROUNDING, high + ROUNDING)),
        xi=survey.selected_xi(table, patch),
        richness=optional("richness", above=0, within=(0, 5000)),
        theta_core_arcmin=optional("theta_core_arcmin", unit="arcmin", within=(0, MAX_THETA_CORE_ARCMIN)),
        redshift_error=optional("redshift_error", within=(0, MAX_REDSHIFT_ERROR)),
        ra_deg=optional("ra_deg", unit="deg", within=(-360, 360)),
        dec_deg=optional("dec_deg", unit="deg", within=(-90, 90)),
        optical_ra_deg=optional("optical_ra_deg", unit="deg", within=(-360, 360)),
        optical_dec_deg=optional("optical_dec_deg", unit="deg", within=(-90, 90)),
        masked_fraction=optional("masked_fraction", within=(0, 1)),
        richness_error=_richness_errors(table),
    )

    cut = survey.richness_cut(clusters.field, clusters.redshift)
    table.require(
        (cut == 0) | np.isfinite(clusters.richness),
        "'richness' is missing, but the cluster's field selects on richness; fill it in",
    )
    survey.require_above_cut(table, "richness", clusters.richness, cut, clusters.field)
    return clusters


def _richness_errors(table: Table) -> Floats:
    """Stored datasets may hold a column of a similar name, or anything where there is no richness."""
    if not table.has("richness_error"):
        return np.full(len(table), np.nan)
    measured, error = np.isfinite(table.numbers("richness", optional=True)), np.full(len(table), np.nan)
    error[measured] = table.select(measured).numbers("richness_error", optional=True)
    table.require(~(error < 0), "'richness_error' is negative; give the error, or leave it empty for none")
    return error


def _profiles(table: Table, clusters: Clusters, lensing: LensingSurvey) -> ShearProfiles:
    table.label = "cluster"
    bins = lensing.sources.bins
    for name in table.names:
        kind, _, number = name.partition("_")
        if kind == "weight" and number.isdigit() and int(number) not in bins:
            table.require(
                ~(table.numbers(name, optional=True) > 0),
                f"'{name}' is above 0, but the source redshifts have no column 'bin_{number}'",
            )

    def for_each_bin(kind: str) -> Floats:
        return np.stack([table.numbers(f"{kind}_{n}", within=(0, np.inf)) for n in bins], axis=1)

    profiles = ShearProfiles(
        cluster=table.references("cluster", clusters.name, "cluster"),
        theta_arcmin=table.numbers("theta_arcmin", unit="arcmin", above=0, within=(0, 600)),
        g_t=table.numbers("g_t", within=(-20, 20)),
        g_t_error=table.numbers("g_t_error", above=0, within=(1e-5, 1e6)),
        weight=for_each_bin("weight"),
        rescale=for_each_bin("rescale"),
    )
    table.require(profiles.weight.any(axis=1), "every weight is 0; remove an annulus that has no sources")
    table.require(
        ((profiles.weight == 0) | (profiles.rescale > 0)).all(axis=1),
        "a source bin has weight, but its 'rescale' is 0; give the factor, or 1 for none",
    )
    redshift = clusters.redshift[profiles.cluster]
    behind = share_behind(lensing.sources.redshift, lensing.sources.counts, redshift)
    table.require(
        ((behind.T - MIN_SHARE_BEHIND) * profiles.weight).sum(axis=1) >= 0,
        lambda row: (
            f"no source is behind the lens, at z = {redshift[row]:g}, or under "
            f"{MIN_SHARE_BEHIND:.0%} of those with weight; check 'source_redshifts', or remove its shear"
        ),
    )
    table.require_distinct([profiles.cluster, profiles.theta_arcmin], "duplicate annulus; remove one")
    table.require(
        np.bincount(profiles.cluster)[profiles.cluster] <= MAX_ANNULI_PER_CLUSTER,
        f"the cluster has more than {MAX_ANNULI_PER_CLUSTER} annuli; bin them more coarsely",
    )
    return profiles
