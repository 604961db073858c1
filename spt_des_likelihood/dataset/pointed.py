"""Pointed lensing: deep shear profiles of chosen clusters, such as those from HST or Megacam."""

from typing import Any, NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import fiducial_radius
from spt_des_likelihood.cosmology.grids import MAX_SOURCE_REDSHIFT
from spt_des_likelihood.dataset.manifest import ProgrammeManifest
from spt_des_likelihood.dataset.source_redshifts import (
    MIN_SHARE_BEHIND,
    as_counts,
    share_behind,
    source_counts,
)
from spt_des_likelihood.dataset.tables.descriptions import redshift_file
from spt_des_likelihood.dataset.tables.table import Table, TableSource
from spt_des_likelihood.dataset.tables.units import MASS
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats, Integers, Mask, Strings, select_rows

MAX_POINTS_PER_LENS = 1000
MAX_MAGNIFICATION_ROWS = 1000
#: In Mpc/h. Nearer the centre, a massive cluster is a strong lens.
_RADIUS_RANGE = (0.1, 10.0)


class SourceSample(NamedTuple):
    """Galaxies that share a redshift distribution, such as those in one bin of magnitude."""

    name: str
    redshift: Floats
    counts: Floats  #: in any normalisation, summed over the rows
    #: Shape (2, rows): rising values of (0.3 / <beta>) (mu - 1) / 2, and the factor on the shear at each.
    magnification: Floats


class Programme(NamedTuple):
    concentration: str  #: a model of colossus
    samples: list[SourceSample]


class PointedLenses(NamedTuple):
    """How each lensing mass relates to the true one. Each error is that of its programme's parameter."""

    cluster: Integers  #: a row of the clusters
    bias: Floats
    bias_error: Floats
    scatter: Floats
    scatter_error: Floats
    structure_noise: Floats  #: in Msun/h
    structure_noise_error: Floats


class PointedProfiles(NamedTuple):
    """One row for each annulus and source sample."""

    cluster: Integers
    sample: Integers  #: a place among the programme's samples
    theta_arcmin: Floats
    g_t: Floats
    g_t_error: Floats


class PointedData(NamedTuple):
    lenses: PointedLenses
    profiles: PointedProfiles

    def of_clusters(self, kept: Mask) -> "PointedData":
        """The data of the clusters that are `kept`, a mask over all. Their rows keep their numbers."""
        lenses = select_rows(self.lenses, kept[self.lenses.cluster])
        return PointedData(lenses, select_rows(self.profiles, kept[self.profiles.cluster]))


_NO_ROWS = np.empty(0, dtype=np.int64)
NO_LENSES = PointedData(PointedLenses._make([_NO_ROWS] * 7), PointedProfiles._make([_NO_ROWS] * 5))


def read_programme(declared: ProgrammeManifest, tables: TableSource) -> Programme:
    """Read the n(z) of each source sample, and any magnification corrections."""
    entry = redshift_file(declared.source_redshifts)
    table = _by_sample(tables(entry, "redshift"))
    names = table.text("sample")
    names = names[np.sort(np.unique(np.char.lower(names), return_index=True)[1])]
    sample = table.references("sample", names, "sample")
    counts = source_counts(table, "count", sample)
    table.require(np.bincount(sample, counts)[sample] > 0, "'count' is 0 in every row of the sample")
    curves = _curves(table, names, "redshift", (0, MAX_SOURCE_REDSHIFT), counts)
    try:
        distributions = [as_counts(table, entry, *curve) for curve in curves]
    except InputError as error:  # a misspelt name leaves a gap in its sample's grid
        lone = [f". Or is a name misspelt? '{name}' has one row" for name in names[np.bincount(sample) == 1]]
        raise InputError("".join([str(error), *lone[:1]])) from None
    corrections = [np.empty((2, 0))] * len(names)
    if declared.magnification:
        table = _by_sample(tables(declared.magnification, "factor"))
        factor = table.numbers("factor", within=(0.1, 10))
        corrections = _curves(table, names, "convergence", (-10, 100), factor)
        if max(each.shape[1] for each in corrections) > MAX_MAGNIFICATION_ROWS:
            raise InputError(f"{table.source}: a sample has over {MAX_MAGNIFICATION_ROWS} rows; give fewer")
    rows = zip(names.tolist(), distributions, corrections, strict=True)
    samples = [SourceSample(name, redshift, counts, each) for name, (redshift, counts), each in rows]
    return Programme(declared.concentration, samples)


def _by_sample(table: Table) -> Table:
    if not len(table):
        raise InputError(f"{table.source}: the table has no rows")
    table.label = "sample"
    return table


def _curves(
    table: Table, samples: Strings, axis: str, span: tuple[float, float], values: Floats
) -> list[Floats]:
    """For each of `samples`, its rows of `axis` and `values` in rising order, shape (2, rows)."""
    sample, position = table.references("sample", samples, "sample"), table.numbers(axis, within=span)
    order = table.require_distinct([sample, position], f"this {axis} is in an earlier row; keep one")
    ends = np.cumsum(np.bincount(sample, minlength=len(samples)))
    return np.split(np.array([position, values])[:, order], ends, axis=1)[:-1]


def read_pointed(
    lens_table: Table, profile_table: Table, programme: Programme, names: Strings, redshift: Floats
) -> PointedData:
    """Check a programme's two tables against each other. `names` and `redshift` are the clusters'."""
    lens_table.label = profile_table.label = "cluster"
    lens_table.unique_text("cluster")
    noise_error = lens_table.numbers("structure_noise_error", unit=MASS, within=(0, 1e16), optional=True)
    lenses = PointedLenses(
        cluster=lens_table.references("cluster", names, "cluster"),
        bias=lens_table.numbers("bias", within=(0.1, 10)),
        bias_error=lens_table.numbers("bias_error", within=(0, 1)),
        scatter=lens_table.numbers("scatter", above=0, within=(0, 1.5)),
        scatter_error=lens_table.numbers("scatter_error", within=(0, 1)),
        structure_noise=lens_table.numbers("structure_noise", unit=MASS, within=(0, 1e16)),
        structure_noise_error=np.nan_to_num(noise_error),
    )
    for name in ("structure_noise", "structure_noise_error"):
        noise = getattr(lenses, name)
        lens_table.require((noise == 0) | (noise > 1e9), f"'{name}' is tiny; give it in Msun/h, like 8e13")
    profiles = PointedProfiles(
        cluster=profile_table.references("cluster", names, "cluster"),
        sample=profile_table.references("sample", [each.name for each in programme.samples], "sample"),
        theta_arcmin=profile_table.numbers("theta_arcmin", unit="arcmin", above=0),
        g_t=profile_table.numbers("g_t", within=(-20, 20)),
        g_t_error=profile_table.numbers("g_t_error", above=0, within=(1e-5, 1e6)),
    )
    for place in np.setdiff1d(np.arange(len(programme.samples)), profiles.sample):
        if len((sample := programme.samples[place]).redshift) == 1:
            raise InputError(
                f"the source sample '{sample.name}' has one row, and {profile_table.source} does not use it; "
                "correct its name, or remove it"
            )
    lens_table.require(
        np.isin(lenses.cluster, profiles.cluster), f"the cluster has no shear in {profile_table.source}"
    )
    profile_table.require(
        np.isin(profiles.cluster, lenses.cluster), f"the cluster has no row in {lens_table.source}; add one"
    )
    _check_profiles(profile_table, profiles, programme, redshift[profiles.cluster])
    return PointedData(lenses, profiles)


def _check_profiles(table: Table, profiles: PointedProfiles, programme: Programme, redshift: Floats) -> None:
    annulus = profiles.cluster, profiles.sample, profiles.theta_arcmin
    table.require_distinct(annulus, "duplicate annulus; remove one")
    table.require(
        np.bincount(profiles.cluster)[profiles.cluster] <= MAX_POINTS_PER_LENS,
        f"the cluster has more than {MAX_POINTS_PER_LENS} rows; bin them more coarsely",
    )
    behind = np.ones(len(redshift))
    for place, sample in enumerate(programme.samples):
        own = profiles.sample == place
        behind[own] = share_behind(sample.redshift, sample.counts, redshift[own])
    table.require(
        behind >= MIN_SHARE_BEHIND,
        f"no source of the sample lies behind the cluster, or under {MIN_SHARE_BEHIND:.0%}; check its n(z)",
    )
    radius, (low, high) = fiducial_radius(profiles.theta_arcmin, redshift), _RADIUS_RANGE
    table.require(
        (radius >= low) & (radius <= high),
        lambda row: (
            f"the annulus is at {radius[row]:.2g} Mpc/h, outside {low:g} to {high:g}; "
            "remove it, or check that 'theta_arcmin' is in arcmin"
        ),
    )


def pointed_tables(programme: Programme, data: PointedData, names: Strings) -> dict[str, dict[str, Any]]:
    """The columns of a programme's files, by each file's key in dataset.yaml. `names` are the clusters'."""
    samples = np.array([each.name for each in programme.samples])

    def stacked(headings: tuple[str, str], curves: list[Floats]) -> dict[str, Any]:
        columns = dict(zip(headings, np.concatenate(curves, axis=1), strict=True))
        return {"sample": np.repeat(samples, [each.shape[1] for each in curves])} | columns

    tables = {
        "lenses": data.lenses._asdict() | {"cluster": names[data.lenses.cluster]},
        "profiles": data.profiles._asdict()
        | {"cluster": names[data.profiles.cluster], "sample": samples[data.profiles.sample]},
        "source_redshifts": stacked(
            ("redshift", "count"), [np.array([each.redshift, each.counts]) for each in programme.samples]
        ),
    }
    if any(each.magnification.size for each in programme.samples):
        corrections = [each.magnification for each in programme.samples]
        tables["magnification"] = stacked(("convergence", "factor"), corrections)
    return tables
