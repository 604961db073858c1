"""Read n(z), from our own layout or that of DES's two-point files, as counts at each cell's centre."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.grids import MAX_SOURCE_REDSHIFT
from spt_des_likelihood.dataset.tables.descriptions import RedshiftFile, TableFile, redshift_file
from spt_des_likelihood.dataset.tables.table import Table, TableSource, is_sentinel
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats, Integers, Mask

#: With a smaller share of its sources behind a lens, an n(z) is that of some other sample.
MIN_SHARE_BEHIND = 0.01
#: As a share of an n(z)'s total, or of its mean redshift.
_NEGLIGIBLE = 1e-3
_NAME_OF_AN_EDGE = re.compile(r"(z|redshift)?_?(lo|low|lower|min|left|hi|high|upper|max|right)|.*edge.*")


class SourceRedshifts(NamedTuple):
    """The redshift distribution of each tomographic bin, as sums over the tabulated redshifts."""

    bins: list[int]
    redshift: Floats
    counts: Floats  #: shape (bins, redshifts), in any normalisation

    @property
    def median(self) -> Floats:
        below = np.cumsum(self.counts, axis=1) / self.counts.sum(axis=1, keepdims=True)
        return self.redshift[np.argmax(below >= 0.5, axis=1)]

    def usable(self, lens_redshift: Floats) -> Mask:
        """Shape (lenses, bins): a bin is used if its median source is behind the lens (B Sec. IV.1)."""
        return lens_redshift[:, None] < self.median

    def select(self, bins: list[int], source: object) -> "SourceRedshifts":
        if unknown := [number for number in bins if number not in self.bins]:
            raise InputError(f"{source}: there is no n(z) for bin {unknown[0]}; its bins are {self.bins}")
        return SourceRedshifts(bins, self.redshift, self.counts[np.array([self.bins.index(n) for n in bins])])


def share_behind(redshift: Floats, counts: Floats, lens_redshift: Floats) -> Floats:
    """The share of each n(z) in `counts` that lies behind each lens; shape (..., lenses)."""
    below = np.insert(np.cumsum(counts, axis=-1), 0, 0, axis=-1)
    return 1 - below[..., np.searchsorted(redshift, lens_redshift, side="right")] / below[..., -1:]


def read_source_redshifts(
    entry: str | RedshiftFile, tables: TableSource, profiles: str | TableFile | None = None
) -> SourceRedshifts:
    """Read the n(z). A two-point file has all of a survey's bins, so only those of `profiles` are taken."""
    declared = redshift_file(entry)
    table = tables(declared, "redshift", "z_mid")
    sources = source_redshifts_from(table, declared)
    if not (profiles and _is_two_point(table)):
        return sources
    shear = tables(profiles, "g_t")
    shear.asked.update(shear.names)  # its own reader checks them
    used = [n for n in sources.bins if shear.has(f"weight_{n}") or shear.has(f"rescale_{n}")]
    return sources.select(used or sources.bins, table.source)


def _is_two_point(table: Table) -> bool:
    return table.has("z_mid") and not table.has("redshift")


def source_redshifts_from(table: Table, declared: RedshiftFile) -> SourceRedshifts:
    """The n(z) in a table's columns bin_1, bin_2, ..., in our layout or a two-point file's."""
    is_two_point = _is_two_point(table)
    redshift, order = sorted_redshifts(table, "z_mid" if is_two_point else "redshift")
    pattern = re.compile(r"bin_?(0|[1-9]\d*)" if is_two_point else r"bin_(0|[1-9]\d*)")
    columns = {int(found[1]): name for name in table.names if (found := pattern.fullmatch(name))}
    if not columns:
        raise InputError(f"{table.source}: there is no source bin; name their columns bin_1, bin_2, ...")
    values = np.array([source_counts(table, name)[order] for name in columns.values()])
    for name, row in zip(columns.values(), values, strict=True):
        if not row.any():
            raise InputError(f"{table.source}: '{name}' is 0 in every row")
    if not is_two_point:
        return SourceRedshifts(list(columns), *as_counts(table, declared, redshift, values))
    if declared.redshifts not in (None, "centres"):
        raise InputError(f"{table.source}: 'z_mid' holds the cells' centres; remove 'redshifts'")
    low, high = table.numbers("z_low"), table.numbers("z_high")
    table.require(high > low, "'z_high' is not above 'z_low'")
    middle = table.numbers("z_mid")
    table.require((low < middle) & (middle < high), "'z_mid' is not between 'z_low' and 'z_high'")
    width = 1 if declared.values == "counts" else (high - low)[order]  # the layout holds densities
    return SourceRedshifts(list(columns), redshift, values * width)


def sorted_redshifts(table: Table, name: str = "redshift") -> tuple[Floats, Integers]:
    """A column of distinct redshifts in rising order, and the rows in that order."""
    if not len(table):
        raise InputError(f"{table.source}: the table has no rows")
    redshift = table.numbers(name, within=(0, MAX_SOURCE_REDSHIFT))
    order = table.require_distinct([redshift], "this redshift is in an earlier row; keep one")
    return redshift[order], order


def source_counts(table: Table, name: str, sample: Integers | None = None) -> Floats:
    """A column with the n(z) of each `sample`. A slight dip below 0, as in DES's tails, is cut off."""
    values = table.numbers(name)
    sample = np.zeros(len(values), dtype=np.int64) if sample is None else sample
    slight = np.bincount(sample, -values.clip(max=0)) < _NEGLIGIBLE * np.bincount(sample, values)
    table.require(
        (values >= 0) | (slight[sample] & ~is_sentinel(values)),
        lambda row: f"'{name}' is {values[row]:g}; it must be 0 or more",
    )
    return np.where(values < 0, 0, values)


def as_counts(
    table: Table, declared: RedshiftFile, redshift: Floats, values: Floats
) -> tuple[Floats, Floats]:
    """The centres and counts of the cells at these rising redshifts. `values` has a row for each n(z)."""
    if len(redshift) < 2:
        if declared.redshifts not in (None, "centres"):
            raise InputError(f"{table.source}: an n(z) of one row has no width; give its centre")
        return redshift, values
    doubts = {}  # each with the key that would settle it
    if not declared.values and _depends_on_widths(redshift, values):
        doubts["the redshifts are unevenly spaced"] = "values: counts (or density)"
    if not declared.redshifts and (_starts_at_an_edge(redshift, values) or _named_as_edges(table, declared)):
        doubts["the redshifts may be the cells' edges"] = "redshifts: centres (or lower_edges, upper_edges)"
    if doubts:
        raise InputError(
            f"{table.source}: {' and '.join(doubts)}, so say what a row of the n(z) means. In place of the "
            f"file's name write {{file: {declared.file}, {', '.join(doubts.values())}}}"
        )
    steps = np.diff(redshift)
    if declared.redshifts == "lower_edges":
        width = np.append(steps, steps[-1])
        redshift = redshift + width / 2
    elif declared.redshifts == "upper_edges":
        width = np.append(min(steps[0], redshift[0]), steps)
        redshift = redshift - width / 2
    else:
        width = np.gradient(redshift)
    if redshift[-1] > MAX_SOURCE_REDSHIFT:
        raise InputError(f"{table.source}: the last cell is beyond z = {MAX_SOURCE_REDSHIFT:g}; remove it")
    return redshift, values * width if declared.values == "density" else values


def as_tabulated(name: str) -> RedshiftFile:
    """The entry of a file whose rows are summed as they stand."""
    return RedshiftFile.model_validate({"file": name, "values": "counts", "redshifts": "centres"})


def written_entry(name: str, distributions: Iterable[tuple[Floats, Floats]]) -> Any:
    """The entry for a file of these centres and counts: its name, unless a reader would be in doubt."""
    in_doubt = any(
        len(redshift) > 1 and (_depends_on_widths(redshift, counts) or _starts_at_an_edge(redshift, counts))
        for redshift, counts in distributions
    )
    return as_tabulated(name).model_dump(exclude_unset=True) if in_doubt else name


def _depends_on_widths(redshift: Floats, values: Floats) -> bool:
    """Whether the sources would move, on average, if the values were densities and not counts."""
    as_counts, as_density = (
        each / each.sum(axis=-1, keepdims=True) for each in (values, values * np.gradient(redshift))
    )
    moved = np.abs(np.cumsum(as_counts - as_density, axis=-1))[..., :-1] @ np.diff(redshift)
    return bool(np.any(moved > _NEGLIGIBLE * (as_counts @ redshift)))


def _starts_at_an_edge(redshift: Floats, values: Floats) -> bool:
    """No cell is centred on 0. But a curve may be sampled from there, where it is 0, to a round number."""
    is_curve = not values[..., 0].any() and abs(2 * redshift[-1] - round(2 * redshift[-1])) < 1e-6
    half_cell = np.sum(values * np.gradient(redshift), axis=-1) / 2
    matters = np.any(half_cell > _NEGLIGIBLE * (values @ redshift))
    return bool(redshift[0] < 1e-3 * redshift[1] and matters and not is_curve)


def _named_as_edges(table: Table, declared: RedshiftFile) -> bool:
    """Whether the column of redshifts has the name of an edge in the file, or repeats one that has."""
    if any(_NAME_OF_AN_EDGE.fullmatch(name.lower()) for name in declared.in_file(["redshift"])):
        return True
    edges = filter(_NAME_OF_AN_EDGE.fullmatch, table.plain_names)
    return any(np.array_equal(table.column(name), table.column("redshift")) for name in edges)
