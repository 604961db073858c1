"""A dataset: a survey, the clusters that it found and their shear profiles."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import fiducial_radius
from spt_des_likelihood.dataset.manifest import Manifest
from spt_des_likelihood.dataset.survey import MAX_XI, LensingSurvey, Survey, TableSource, assemble_survey
from spt_des_likelihood.dataset.table import Table
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats, Integers, Mask, Strings

MAX_CLUSTERS = 1_000_000
MAX_ANNULI_PER_CLUSTER = 100
MAX_THETA_CORE_ARCMIN = 60.0
MAX_REDSHIFT_ERROR = 0.5
#: Cuts are compared with this slack, so that single-precision columns pass at the boundary.
_ROUNDING = 1e-6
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

    @classmethod
    def of(cls, **columns: Any) -> "Clusters":
        """The columns that are left out were not measured."""
        return cls(**dict.fromkeys(cls._fields[4:], np.full(len(columns["name"]), np.nan)) | columns)


class ShearProfiles(NamedTuple):
    """One row for each annulus."""

    cluster: Integers  #: a row of the clusters
    theta_arcmin: Floats
    g_t: Floats
    g_t_error: Floats
    weight: Floats  #: shape (annuli, source bins)
    rescale: Floats  #: the same shape; B Eq. 11

    def select(self, rows: Mask | Integers) -> "ShearProfiles":
        return ShearProfiles._make(column[rows] for column in self)


@dataclass(frozen=True)
class Dataset:
    survey: Survey
    clusters: Clusters
    des_profiles: ShearProfiles | None = None
    #: What a user should know about how the files were read.
    notes: list[str] = field(default_factory=list)

    @property
    def follow_up(self) -> set[str]:
        """The kinds of measurement, other than SZ, that some cluster has."""
        has = {
            "richness": np.isfinite(self.clusters.richness).any(),
            "des": self.des_profiles and len(self.des_profiles.cluster),
        }
        return {name for name, present in has.items() if present}

    def __str__(self) -> str:
        lensed = len(np.unique(self.des_profiles.cluster)) if self.des_profiles else 0
        return (
            f"{len(self.clusters.name)} {'mock ' if self.survey.manifest.mock else ''}clusters in "
            f"{len(self.survey.fields.name)} fields, {np.isfinite(self.clusters.richness).sum()} "
            f"with richness and {lensed} with DES shear"
        )


def assemble_dataset(manifest: Manifest, manifest_path: Path, tables: TableSource) -> Dataset:
    """Check every table of a dataset against the others."""
    if manifest.clusters is None:
        raise InputError(f"{manifest_path}: the key 'clusters' is missing; add it")
    survey = assemble_survey(manifest, manifest_path, tables)
    cluster_table = tables(manifest.clusters, "xi")
    clusters = _clusters(cluster_table, survey)
    if manifest.des_lensing is None or survey.des_lensing is None:
        return Dataset(survey, clusters)
    if manifest.des_lensing.profiles is None:
        raise InputError(f"{manifest_path}: the key 'des_lensing.profiles' is missing; add it")
    profile_table = tables(manifest.des_lensing.profiles, "g_t")
    profiles = _profiles(profile_table, clusters, survey.des_lensing)

    unlensed = ~np.isin(np.arange(len(clusters.name)), profiles.cluster)
    cluster_table.require(
        unlensed | np.isfinite(clusters.richness),
        "'richness' is missing, and the DES shear model needs it; give it or remove the cluster's shear",
    )
    if manifest.des_lensing.center == "sz":
        cluster_table.require(
            unlensed | np.isfinite(clusters.theta_core_arcmin),
            "'theta_core_arcmin' is missing, and shear about SZ centres needs it",
        )
    radius = fiducial_radius(profiles.theta_arcmin, clusters.redshift[profiles.cluster])
    calibrated = radius >= survey.des_lensing.inner_radius * (1 - _RADIUS_SLACK)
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
    clusters = Clusters(
        name=table.unique_text("name"),
        field=table.references("field", survey.fields.name, "field"),
        redshift=table.numbers("redshift", within=(low - _ROUNDING, high + _ROUNDING)),
        xi=table.numbers("xi", within=(0, MAX_XI / 2)),
        richness=table.numbers("richness", above=0, within=(0, 5000), optional=True),
        theta_core_arcmin=table.numbers(
            "theta_core_arcmin", unit="arcmin", within=(0, MAX_THETA_CORE_ARCMIN), optional=True
        ),
        redshift_error=table.numbers("redshift_error", within=(0, MAX_REDSHIFT_ERROR), optional=True),
        **{
            name: table.numbers(name, unit="deg", within=span, optional=True)
            for centre in ("", "optical_")
            for name, span in ((f"{centre}ra_deg", (-360, 360)), (f"{centre}dec_deg", (-90, 90)))
        },
        masked_fraction=table.numbers("masked_fraction", within=(0, 1), optional=True),
    )

    def require_above_cut(name: str, values: Floats, cut: Floats) -> None:
        table.require(
            ~(values < cut * (1 - _ROUNDING)),
            lambda row: (
                f"'{name}' is {values[row]:g}, below the cut of {cut[row]:g} in the field "
                f"'{survey.fields.name[clusters.field[row]]}'; remove the cluster or change the cut"
            ),
        )

    cut = survey.richness_cuts.at(survey.fields.richness_cut[clusters.field], clusters.redshift)
    table.require(
        (cut == 0) | np.isfinite(clusters.richness),
        "'richness' is missing, but the cluster's field selects on richness; fill it in",
    )
    require_above_cut("xi", clusters.xi, survey.fields.xi_min[clusters.field])
    require_above_cut("richness", clusters.richness, cut)
    return clusters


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
    first = np.unique(np.c_[profiles.cluster, profiles.theta_arcmin], axis=0, return_index=True)[1]
    table.require(np.isin(np.arange(len(table)), first), "duplicate annulus; remove one")
    table.require(
        np.bincount(profiles.cluster)[profiles.cluster] <= MAX_ANNULI_PER_CLUSTER,
        f"the cluster has more than {MAX_ANNULI_PER_CLUSTER} annuli; bin them more coarsely",
    )
    return profiles
