"""Read a table from any of the accepted formats, and write one as CSV."""

import csv
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.dtypes import StringDType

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
#: Only this many rows are ever held as Python objects.
_PIECE_ROWS = 2000
#: But a cluster may be called #1, and a spreadsheet writes its errors like #N/A.
_COMMENT = re.compile(r"#(?!\d|N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)")
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def read_table(path: Path, key_column: str) -> Table:
    """Read FITS, ECSV, VOTable or delimited text, whose header is the first line with `key_column`."""
    if astropy_format := _ASTROPY_FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix):
        return _read_with_astropy(path, astropy_format)
    lines = read_text(path, MAX_TABLE_BYTES).replace("\N{MINUS SIGN}", "-").split("\n")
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
    rows = _rows(path, lines, place + 1, separator, len(headings))
    line_numbers: list[int] = []
    pieces: list[Any] = [np.empty((0, len(headings)), dtype=StringDType())]
    while piece := list(islice(rows, _PIECE_ROWS)):
        line_numbers += [number for number, _ in piece]
        pieces.append(np.array([cells for _, cells in piece], dtype=StringDType()))
    columns = [
        np.strings.strip(np.concatenate([each[:, n] for each in pieces])) for n in range(len(headings))
    ]
    return Table(path, headings, _with_decimal_points(columns), line_numbers)


def _rows(
    path: Path, lines: Sequence[str], start: int, separator: str, width: int
) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and cells."""
    for number, line in enumerate(islice(lines, start, None), start=start + 1):
        if _COMMENT.match(line):
            continue
        # Each line is split alone, so that a stray quote cannot swallow the rows after it.
        cells: list[str] = next(_split([line], separator), [])
        if not "".join(cells).strip():
            continue
        if len(cells) < width or "".join(cells[width:]).strip():
            raise InputError(
                f"{path}, line {number}: the row has {len(cells)} cells and the header {width}; "
                "give one cell, empty if need be, for each column"
            )
        yield number, cells[:width]


def _with_decimal_points(columns: list[Any]) -> list[Any]:
    """Turn decimal commas into points, if some cell shows that they do not mark thousands."""
    with_comma = [column[np.strings.find(column, ",") >= 0].tolist() for column in columns]
    if not any(
        _DECIMAL_COMMA.fullmatch(cell) and not _THOUSANDS.fullmatch(cell) for cell in chain(*with_comma)
    ):
        return columns

    def convert(column: Any) -> Any:
        if np.any(np.strings.find(column, ".") >= 0):  # mixed marks: leave the commas to be refused
            return column
        is_number = [bool(_DECIMAL_COMMA.fullmatch(cell)) for cell in column.tolist()]
        return np.where(is_number, np.strings.replace(column, ",", "."), column)

    return [convert(column) for column in columns]


def write_table(path: Path, columns: Mapping[str, Any]) -> None:
    """Write CSV that reads back to the same bits, with NaN as an empty cell."""
    arrays = [np.asarray(column) for column in columns.values()]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        for start in range(0, max(map(len, arrays)), _PIECE_ROWS):
            pieces = (each[start : start + _PIECE_ROWS].tolist() for each in arrays)
            writer.writerows(
                zip(*(["" if cell != cell else cell for cell in each] for each in pieces), strict=True)
            )
