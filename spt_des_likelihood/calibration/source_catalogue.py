"""A Metacalibration catalogue: the file that describes it, and its sources in checked chunks."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator
from tqdm import tqdm

from spt_des_likelihood.calibration.inputs import Location
from spt_des_likelihood.dataset.documents import AnyCase, Schema, read_yaml, validated
from spt_des_likelihood.dataset.source_redshifts import read_source_redshifts
from spt_des_likelihood.dataset.sources import MAX_ELLIPTICITY
from spt_des_likelihood.dataset.tables.adaptation import cut_notes, require_known_columns
from spt_des_likelihood.dataset.tables.chunks import count_rows, read_chunks
from spt_des_likelihood.dataset.tables.descriptions import (
    OneOrMore,
    RedshiftEntry,
    TableEntry,
    column_key,
    redshift_file,
    table_file,
)
from spt_des_likelihood.dataset.tables.duplicates import Keyed, sky_keys, without_duplicates
from spt_des_likelihood.dataset.tables.files import RecordedTables, tables_in
from spt_des_likelihood.dataset.tables.table import Table, is_sentinel
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Complexes, Floats, Integers, Mask
from spt_des_likelihood.numerics.sphere import Positions

#: For the images sheared by +e_1, -e_1, +e_2 and -e_2.
FourColumns = Annotated[list[str], Field(min_length=4, max_length=4)]
_ENDINGS_OF_TABLES = (".fits", ".fit", ".gz", ".h5", ".hdf5", ".parquet", ".csv", ".ecsv")
_DEGREES = {"deg": 1.0, "rad": float(np.degrees(1)), "hour": 15.0}


class ColumnMap(Schema):
    """The catalogue's own name for each quantity."""

    ra: str = "ra"
    dec: str = "dec"
    e_1: str = "e_1"
    e_2: str = "e_2"
    weight: str = "weight"
    response: OneOrMore[str] = Field(default=["response"])  #: several, such as R11 and R22, are averaged
    bin: str = "bin"
    photo_z: str = "photo_z"
    sheared_bins: FourColumns | None = None
    sheared_weights: FourColumns | None = None


class Description(Schema):
    """The keys of a catalogue's YAML file, which docs/calibration.md explains."""

    file: OneOrMore[TableEntry]
    redshifts: RedshiftEntry
    redshift_extension: str | None = None
    bins: Annotated[list[int], Field(min_length=1)] | None = None
    first_bin: int = 1  #: the value in the catalogue that stands for bin 1 of the n(z)
    angle_unit: Annotated[Literal["deg", "rad", "hour"] | None, AnyCase] = None  #: hours are for RA alone
    flip_e_1: bool = False
    flip_e_2: bool = False
    average_response: bool = False
    selection_response: Annotated[float, Field(gt=-0.5, lt=0.5)] | None = None
    shear_step: Annotated[float, Field(gt=0, lt=0.2)] = 0.01
    columns: ColumnMap = ColumnMap()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.selection_response is None) == (self.columns.sheared_bins is None):
            raise ValueError("give either 'selection_response' (which may be 0) or 'columns.sheared_bins'")
        if self.columns.sheared_weights and not self.columns.sheared_bins:
            raise ValueError("'columns.sheared_weights' needs 'columns.sheared_bins'")
        names = self.columns
        single = [names.ra, names.dec, names.e_1, names.e_2, names.weight, names.bin, names.photo_z]
        uses = Counter(map(column_key, [*single, *names.response, *(names.sheared_bins or [])]))
        if (most := uses.most_common(1)[0])[1] > 1:
            raise ValueError(f"'columns' names '{most[0]}' twice; give each quantity its own column")
        tables = [(Path(each.file), each.extension, *each.cuts) for each in map(table_file, self.file)]
        if len(set(tables)) < len(tables):
            raise ValueError("'file' names a file twice; keep one")
        return self


class SourceChunk(NamedTuple):
    """Some of a catalogue's sources, one in each row. Columns that were not asked for are empty."""

    positions: Positions
    bin: Integers  #: a place among the bins in use, or -1
    weight: Floats
    sheared: list[tuple[Integers, Floats]]  #: those two in the images sheared by +e_1, -e_1, +e_2 and -e_2
    response: Floats
    ellipticity: Complexes  #: e_1 + i e_2, with x to the west and y to the north
    photo_z: Floats


class SourceCatalogue:
    """Streams the sources that a YAML file describes, and keeps count of those that it skips."""

    def __init__(self, description: Location) -> None:
        self.path = Path(description).expanduser()
        if self.path.suffix.lower() in _ENDINGS_OF_TABLES:
            raise InputError(
                f"{self.path}: give the YAML file that describes the catalogue (docs/calibration.md)"
            )
        self.description = described = validated(Description, read_yaml(self.path), self.path)
        entry, tables = redshift_file(described.redshifts), RecordedTables(tables_in(self.path.parent))
        if described.redshift_extension:
            entry = entry.model_copy(update={"extension": described.redshift_extension})
        #: Of every bin in the file, and of those in use.
        self.all_redshifts = read_source_redshifts(entry, tables)
        in_use = sorted(set(described.bins or self.all_redshifts.bins))
        self.redshifts = self.all_redshifts.select(in_use, self.path)
        tables.require_known_columns()
        self._redshift_notes = tables.notes()
        self._left_out: Counter[str] = Counter()
        self._rows_by_bin: Counter[int] = Counter()
        self._selected: Counter[str] = Counter()  # by each column of bins
        self._weightless = 0
        self._lowest, self._highest = np.full(2, np.inf), np.full(2, -np.inf)  # RA and Dec, in degrees

    def chunks(self, *, shapes: bool) -> Iterator[SourceChunk]:
        """The sources of the bins in use, with their `shapes` or else their photo-z estimates."""
        names = self.description.columns
        bins = [names.bin, *self._in_our_frame(names.sheared_bins) * shapes]
        weights = [names.weight, *self._in_our_frame(names.sheared_weights) * shapes]
        measured = [names.e_1, names.e_2] if shapes else [names.photo_z]
        columns = [names.ra, names.dec, *bins, *weights, *names.response, *measured]
        files = [(self.path.parent / each.file, each) for each in map(table_file, self.description.file)]
        for path, layout in files:
            require_known_columns(path, layout, [*columns, names.e_1, names.e_2, names.photo_z])
        total = sum(count_rows(path, columns, layout) for path, layout in files)

        def read() -> Iterator[tuple[SourceChunk, Keyed]]:
            with tqdm(
                total=total, desc="sources", unit="", unit_scale=True, disable=None, leave=False
            ) as bar:
                for path, layout in files:
                    for table in read_chunks(path, columns, layout):
                        self._left_out.update(table.left_out)
                        yield self._checked(table, bins, weights, shapes)
                        bar.update(len(table) + table.left_out.total())

        yield from (sources for sources in without_duplicates(read) if len(sources.response))
        self._check_bins()

    def _in_our_frame(self, images: list[str] | None) -> list[str]:
        """Where a component's sign is flipped, its two sheared images change places."""
        first, second = self.description.flip_e_1, self.description.flip_e_2
        return [images[place] for place in (first, 1 - first, 2 + second, 3 - second)] if images else []

    def _checked(
        self, table: Table, bins: list[str], weights: list[str], shapes: bool
    ) -> tuple[SourceChunk, Keyed]:
        described, names = self.description, self.description.columns
        number = np.array([_bin_numbers(table, name, described.first_bin) for name in bins])
        place = np.full(number.shape, -1)
        for index, each in enumerate(self.redshifts.bins):
            place[number == each] = index
        self._selected.update(dict(zip(bins, (place >= 0).sum(axis=1).tolist(), strict=True)))
        self._rows_by_bin.update(dict(zip(*(a.tolist() for a in np.unique_counts(number[0])), strict=True)))

        def checked(name: str, low: float, high: float, among: Mask, unit: str = "") -> Floats:
            """Rows in no bin or of no weight often hold sentinels or NaN, so only the others are checked."""
            values = table.numbers(name, unit=unit, optional=True)
            allowed = f"it must be from {low:g} to {high:g} {unit}".strip()
            inside = (values >= low) & (values <= high)
            table.require(~among | inside, lambda row: f"'{name}' is {values[row]:g}; {allowed}")
            if name in names.response:
                table.require(~among | ~is_sentinel(values), f"'{name}' is a sentinel; remove the source")
            return np.where(among, values, 0.0)

        own = place >= 0 if len(weights) > 1 else [(place >= 0).any(axis=0)]
        weight = np.array([checked(name, 0, 1e30, rows) for name, rows in zip(weights, own, strict=True)])
        self._weightless += int(np.sum((place[0] >= 0) & (weight[0] == 0)))
        used = weight.any(axis=0)
        weight, place = np.broadcast_arrays(weight[:, used], place[:, used])

        def column(name: str, low: float, high: float, unit: str = "") -> Floats:
            return checked(name, low, high, used, unit)[used]

        def angle(name: str, limit: float, unit: str) -> Floats:
            if table.unit(name):
                return column(name, -limit, limit, "deg")
            return column(name, -limit / _DEGREES[unit], limit / _DEGREES[unit], unit) * _DEGREES[unit]

        unit = described.angle_unit or "deg"
        ra, dec = angle(names.ra, 360, unit), angle(names.dec, 90, "deg" if unit == "hour" else unit)
        self._lowest = np.minimum(self._lowest, np.min([ra, dec], axis=1, initial=np.inf))
        self._highest = np.maximum(self._highest, np.max([ra, dec], axis=1, initial=-np.inf))
        ellipticity, photo_z = np.empty(0, dtype=np.complex128), np.empty(0)
        if shapes:
            e_1, e_2 = (column(name, -MAX_ELLIPTICITY, MAX_ELLIPTICITY) for name in (names.e_1, names.e_2))
            ellipticity = e_1 * (-1) ** described.flip_e_1 + 1j * e_2 * (-1) ** described.flip_e_2
        else:
            photo_z = column(names.photo_z, -1, 20)
        positions = Positions(np.radians(ra), np.radians(dec))
        unsheared, *sheared = zip(np.where(weight > 0, place, -1), weight, strict=True)
        response = np.mean([column(name, -1000, 1000) for name in names.response], axis=0)
        sources = SourceChunk(positions, *unsheared, sheared, response, ellipticity, photo_z)
        measured = (ellipticity.real, ellipticity.imag) if shapes else (photo_z,)
        return sources, sky_keys(table, used, ra, dec, measured)

    def _check_bins(self) -> None:
        found, known = self._rows_by_bin, self.all_redshifts.bins
        empty = [number for number in self.redshifts.bins if not found[number]]
        for beyond, far_end in ((min(known) - 1, max(known)), (max(known) + 1, min(known))):
            if found[beyond] and not found[far_end]:  # the numbers are shifted by one
                empty.append(far_end)
        if empty:
            values = sorted(number + self.description.first_bin - 1 for number in +found)[:12]
            raise InputError(
                f"{self.path}: no source is in bin {empty[0]} of the n(z), and the "
                f"column '{self.description.columns.bin}' holds {values}; set 'first_bin' to its value "
                "for bin 1, or list the 'bins' to use"
            )
        for name, count in self._selected.items():
            if count < 0.8 * (unsheared := self._selected[self.description.columns.bin]):
                raise InputError(
                    f"{self.path}: '{name}' puts {count} sources in the bins in use, against {unsheared} "
                    "unsheared; it must hold each source's bin in that image"
                )

    def check_coverage(self, covered: Mask) -> None:
        """After a pass, refuse a catalogue that misses the clusters, or seems to be in other units."""
        (ra_low, dec_low), (ra_high, dec_high) = self._lowest, self._highest
        doubtful = ra_high <= 24 and ra_low >= -12 and not covered.all() and not self.description.angle_unit
        if doubtful or not covered.any():
            raise InputError(
                f"{self.path}: {covered.sum()} of {len(covered)} clusters have sources. The catalogue spans "
                f"RA {ra_low:.4g} to {ra_high:.4g} and Dec {dec_low:.4g} to {dec_high:.4g} degrees; check "
                "the columns and the clusters' centres, and state 'angle_unit': deg, rad or hour"
            )

    def notes(self) -> list[str]:
        total = self._rows_by_bin.total()
        others = total - sum(self._rows_by_bin[number] for number in self.redshifts.bins)
        return [
            f"Read {total} sources: {others} are not in bins {self.redshifts.bins}, "
            f"and {self._weightless} more have no weight.",
            *(f"{note}." for note in cut_notes(self.path, self._left_out, total) + self._redshift_notes),
        ]


def _bin_numbers(table: Table, name: str, first_bin: int) -> Integers:
    """As the n(z) counts them. An empty cell is in no bin."""
    values = np.nan_to_num(table.numbers(name, optional=True), nan=-99).clip(-1e9, 1e9)
    table.require(values == np.rint(values), lambda row: f"'{name}' is {values[row]:g}, not a bin's number")
    return values.astype(np.int64) - first_bin + 1
