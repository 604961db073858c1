"""Read a table from any of the accepted formats, and write one as CSV."""

import csv
import io
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spt_des_likelihood.dataset.documents import check_file, read_text
from spt_des_likelihood.dataset.table import Table, column_key
from spt_des_likelihood.errors import InputError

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
            if len(cells) > 1 and key_column in map(column_key, cells):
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
