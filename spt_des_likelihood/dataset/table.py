"""Read a table in any of the accepted formats, and take checked columns from it."""

import csv
import difflib
import io
import re
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spt_des_likelihood.dataset.documents import check_file, read_text
from spt_des_likelihood.errors import InputError, suggestion
from spt_des_likelihood.numerics.arrays import Floats, Integers, Mask, Strings

MAX_TABLE_BYTES = 256 * 2**20

_ASTROPY_FORMATS = {
    **dict.fromkeys((".fits", ".fit", ".fts"), "fits"),
    **dict.fromkeys((".vot", ".votable", ".xml"), "votable"),
    ".ecsv": "ascii.ecsv",
}
_SEPARATORS = ",;\t| "
_MAX_TITLE_LINES = 200
_COMMENT = re.compile(r"#(?!\d)")  # but a cluster may be called #1
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def _column_key(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


class Table:
    """Named columns, whose errors point at the file and the row that a user must edit."""

    def __init__(
        self,
        source: object,
        headings: Sequence[str],
        columns: Sequence[Any],
        lines: Sequence[int] | None = None,
    ) -> None:
        """`columns` hold text or numbers, masked or not; `lines` are the rows' places in a text file."""
        self.source = source
        self.names = [_column_key(heading) for heading in headings]
        self._columns = columns
        self._lines = lines
        self.label: str | None = None  #: the column whose text identifies a row in messages

    @classmethod
    def of(cls, source: object, columns: Mapping[str, Any]) -> "Table":
        return cls(source, list(columns), list(columns.values()))

    def __len__(self) -> int:
        return len(self._columns[0])

    def require(self, fine: Mask, problem: str | Callable[[int], str]) -> None:
        """Raise an `InputError` about the first row that is not `fine`."""
        if fine.all():
            return
        row = int(np.argmin(fine))
        place = f"row {row + 1}" + (f", line {self._lines[row]}" if self._lines else "")
        label = self.text(self.label, optional=True)[row] if self.label else ""
        others = int(np.sum(~fine)) - 1
        raise InputError(
            f"{self.source}, {place}{f' ({label})' if label else ''}: "
            f"{problem if isinstance(problem, str) else problem(row)}"
            + (f" ({others} more like it)" if others else "")
        )

    def text(self, name: str, *, optional: bool = False) -> Strings:
        """A column of text. An empty cell, or an absent column, is '' if `optional`."""
        if optional and self._lacks(name):
            return np.full(len(self), "")
        column = self.column(name)
        try:
            cells = np.char.strip(np.asarray(column).astype(str))
        except UnicodeDecodeError:
            raise InputError(f"{self.source}: the column '{name}' holds text that is not ASCII") from None
        cells[np.ma.getmask(column)] = ""
        if not optional:
            self.require(cells != "", f"'{name}' is empty; fill it in")
        return cells

    def unique_text(self, name: str) -> Strings:
        cells = self.text(name)
        _, first, inverse = np.unique(np.char.lower(cells), return_index=True, return_inverse=True)
        original = first[inverse]
        self.require(
            original == np.arange(len(cells)),
            lambda row: f"duplicate {name}, already in row {original[row] + 1}; remove or rename one",
        )
        return cells

    def references(self, name: str, known: Collection[str], kind: str, *, optional: bool = False) -> Integers:
        """The place of each cell among `known`, in any letter case; -1 for an empty one."""
        cells = self.text(name, optional=optional)
        places = {str(each).lower(): place for place, each in enumerate(known)} | {"": -1}
        found = np.array([places.get(cell.lower(), -2) for cell in cells.tolist()], dtype=np.int64)
        self.require(
            found != -2,
            lambda row: f"unknown {kind} '{cells[row]}'; {suggestion(cells[row], list(map(str, known)))}",
        )
        return found

    def numbers(
        self,
        name: str,
        *,
        unit: str = "",
        above: float | None = None,
        within: tuple[float, float] | None = None,
        optional: bool = False,
    ) -> Floats:
        """A column of finite numbers in `unit`. An empty cell or absent column is NaN if `optional`."""
        if optional and self._lacks(name):
            return np.full(len(self), np.nan)
        column = self.column(name)
        if isinstance(column, np.ndarray) and column.dtype.kind in "fiu":
            values = np.array(column, dtype=float)
            empty = np.ma.getmaskarray(column) | np.isnan(values)
        else:
            cells = self.text(name, optional=True)
            empty = cells == ""
            values = self._parse(name, np.where(empty, "nan", cells))
            empty |= np.isnan(values) & optional  # as numpy writes a missing value
        values = np.where(empty, np.nan, values) * self._unit_factor(name, unit)
        self.require(~empty | optional, f"'{name}' is missing; fill it in")

        def check(fine: Mask, expected: str) -> None:
            remedy = ", or empty if it was not measured" if optional else ""
            self.require(
                fine | empty, lambda row: f"'{name}' is {values[row]:g}; it must be {expected}{remedy}"
            )

        check(np.isfinite(values), "finite")
        if above is not None:
            check(values > above, f"above {above:g}")
        if within is not None:
            check((values >= within[0]) & (values <= within[1]), f"from {within[0]:g} to {within[1]:g}")
        return values

    def has(self, name: str) -> bool:
        return _column_key(name) in self.names

    def _lacks(self, name: str) -> bool:
        """Whether an optional column is absent, and not just misspelt."""
        if self.has(name):
            return False
        if near := difflib.get_close_matches(name, self.names, cutoff=0.85):
            raise InputError(
                f"{self.source}: there is a column '{near[0]}' but no '{name}'; correct or rename it"
            )
        return True

    def column(self, name: str) -> Any:
        """A column as it was read, unchecked."""
        name = _column_key(name)
        if name not in self.names:
            raise InputError(f"{self.source}: there is no column '{name}' among: {', '.join(self.names)}")
        if self.names.count(name) > 1:
            raise InputError(f"{self.source}: there are two columns '{name}'; keep one")
        column = self._columns[self.names.index(name)]
        if isinstance(column, np.ndarray) and column.ndim != 1:
            raise InputError(f"{self.source}: the column '{name}' must have one value in each row")
        return column

    def _parse(self, name: str, cells: Strings) -> Floats:
        def number(cell: str) -> float | None:
            try:
                return None if "_" in cell else float(cell)
            except ValueError:
                return None

        values = [number(cell) for cell in cells.tolist()]
        self.require(
            np.array([value is not None for value in values], dtype=bool),
            lambda row: f"'{name}' is '{cells[row]}', not a number; write it like 1234.5",
        )
        return np.array(values, dtype=float)

    def _unit_factor(self, name: str, unit: str) -> float:
        given = getattr(self.column(name), "unit", None)
        try:
            return float(given.to(unit)) if given is not None and str(given) else 1.0
        except ValueError:
            expected = f"convertible to {unit}" if unit else "without a unit"
            raise InputError(
                f"{self.source}: the column '{name}' is in {given}; it must be {expected}"
            ) from None


def read_table(path: Path, key_column: str) -> Table:
    """Read FITS, ECSV, VOTable or delimited text, whose header is the first line with `key_column`."""
    if astropy_format := _ASTROPY_FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix):
        return _read_with_astropy(path, astropy_format)
    lines = io.StringIO(read_text(path, MAX_TABLE_BYTES)).readlines()
    if lines and lines[0].startswith("# %ECSV"):
        return _read_with_astropy(path, "ascii.ecsv")
    try:
        return _read_delimited(path, lines, key_column)
    except csv.Error as error:
        raise InputError(f"{path}: the table cannot be read: {error}") from None


def _read_with_astropy(path: Path, astropy_format: str) -> Table:
    import astropy.table  # slow to import, and plain text does not need it

    check_file(path, MAX_TABLE_BYTES)
    options = {"unit_parse_strict": "silent"} if astropy_format == "fits" else {}
    try:
        with warnings.catch_warnings(action="ignore"):
            table = astropy.table.Table.read(path, format=astropy_format, **options)
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise InputError(f"{path}: the table cannot be read as {astropy_format}: {error}") from None
    return Table(path, table.colnames, list(table.itercols()))


def _split(lines: Sequence[str], separator: str) -> Any:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _is_row(line: str, separator: str, headings: list[str]) -> bool:
    wide_enough = len(next(_split([line], separator), [])) >= len(list(filter(None, headings)))
    return wide_enough and not line.startswith("#") and any(map(str.isdigit, line))


def _find_header(path: Path, lines: Sequence[str], key_column: str) -> tuple[int, str, list[str]]:
    """The header's place, separator and headings.

    A title may mention `key_column` too, so the header is the last such line above any numbers.
    """
    header = None
    for place, line in enumerate(lines[:_MAX_TITLE_LINES]):
        for separator in _SEPARATORS:
            cells: list[str] = next(_split([line.lstrip("# ")], separator), [])
            if len(cells) > 1 and key_column in map(_column_key, cells):
                header = place, separator, cells
                break
        else:
            if header and _is_row(line, *header[1:]):
                break
    if header is None:
        raise InputError(f"{path}: found no header line with the column '{key_column}'")
    return header


def _read_delimited(path: Path, lines: Sequence[str], key_column: str) -> Table:
    place, separator, headings = _find_header(path, lines, key_column)
    while not headings[-1].strip():
        headings.pop()
    rows, line_numbers = [], []
    for number, line in enumerate(lines[place + 1 :], start=place + 2):
        if _COMMENT.match(line):
            continue
        # Each line is split alone, so that a stray quote cannot swallow the rows after it.
        cells: list[str] = next(_split([line], separator), [])
        if not "".join(cells).strip():
            continue
        line_numbers.append(number)
        if len(cells) < len(headings) or "".join(cells[len(headings) :]).strip():
            raise InputError(
                f"{path}, line {line_numbers[-1]}: the row has {len(cells)} cells and the header "
                f"{len(headings)}; give one cell, empty if need be, for each column"
            )
        rows.append(cells[: len(headings)])
    columns = list(zip(*rows, strict=True)) or [()] * len(headings)
    return Table(path, headings, _with_decimal_points(columns), line_numbers)


def _with_decimal_points(columns: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Turn decimal commas into points, if some cell shows that they do not mark thousands."""
    with_comma = (cell.strip() for column in columns if "," in "".join(column) for cell in column)
    if not any(_DECIMAL_COMMA.fullmatch(cell) and not _THOUSANDS.fullmatch(cell) for cell in with_comma):
        return columns

    def convert(column: tuple[str, ...]) -> tuple[str, ...]:
        if "." in "".join(column):  # mixed marks: leave the commas to be refused
            return column
        return tuple(c.replace(",", ".") if _DECIMAL_COMMA.fullmatch(c.strip()) else c for c in column)

    return [convert(column) for column in columns]


def write_table(path: Path, columns: Mapping[str, Any]) -> None:
    """Write CSV that reads back to the same bits, with NaN as an empty cell."""
    cells = [["" if value != value else value for value in np.asarray(c).tolist()] for c in columns.values()]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([list(columns), *zip(*cells, strict=True)])
