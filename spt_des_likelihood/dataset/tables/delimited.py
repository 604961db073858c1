"""Tables as text, separated by commas or the like, as people and spreadsheets write them."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.dtypes import StringDType

from spt_des_likelihood.dataset.tables.descriptions import column_key
from spt_des_likelihood.dataset.tables.table import Table
from spt_des_likelihood.errors import InputError

_SEPARATORS = ",;\t| "
_MAX_TITLE_LINES = 200
#: Only this many rows are ever held as Python objects.
PIECE_ROWS = 2000
#: But a cluster may be called #1, and a spreadsheet writes its errors like #N/A.
_COMMENT = re.compile(r"#(?!\d|N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)")
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
#: The start of a formula or a comment, after any apostrophes that already mark it as text.
_NOT_PLAIN = re.compile(r"'*(\s*[=+\-@]|#(?!\d))")


def as_spreadsheet_text(cell: str) -> str:
    """With an apostrophe in front, if it would be taken for a formula or a comment."""
    return f"'{cell}" if _NOT_PLAIN.match(cell) else cell


def _as_plain_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NOT_PLAIN.match(cell) else cell


def read_delimited(
    path: Path, lines: Sequence[str], keys: Sequence[str], headings: list[str] | None = None
) -> Table:
    """Read a table from the `lines` of a file. Its header has one of `keys`, unless `headings` are given."""
    try:
        header = _without_header(lines, headings) if headings else _find_header(path, lines, keys)
        return _read_below(path, lines, *header)
    except csv.Error as error:
        raise InputError(f"{path}: the table cannot be read: {error}") from None


def _without_header(lines: Sequence[str], headings: list[str]) -> tuple[int, str, list[str]]:
    first = next((line for line in lines if line.strip() and not _COMMENT.match(line)), "")
    separator = min(_SEPARATORS, key=lambda each: abs(len(_split(first, each)) - len(headings)))
    return -1, separator, list(headings)


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _is_row(line: str, separator: str, headings: list[str]) -> bool:
    wide_enough = len(_split(line, separator)) >= len(list(filter(None, headings)))
    return wide_enough and not line.startswith("#") and any(map(str.isdigit, line))


def _find_header(path: Path, lines: Sequence[str], keys: Sequence[str]) -> tuple[int, str, list[str]]:
    """The header's place, separator and headings.

    A title may mention one of `keys` too, so the header is the last such line above any numbers.
    """
    header = None
    for place, line in enumerate(lines[:_MAX_TITLE_LINES]):
        for separator in _SEPARATORS:
            cells = _split(line.lstrip("# "), separator)
            if len(cells) > 1 and not set(map(column_key, keys)).isdisjoint(map(column_key, cells)):
                header = place, separator, cells
                break
        else:
            if header and _is_row(line, *header[1:]):
                break
    if header is None:
        raise InputError(f"{path}: found no header line with the column '{keys[0]}'")
    return header


def _read_below(path: Path, lines: Sequence[str], place: int, separator: str, headings: list[str]) -> Table:
    while not headings[-1].strip():
        headings.pop()
    rows = _rows(path, lines, place + 1, separator, len(headings))
    line_numbers: list[int] = []
    pieces: list[Any] = [np.empty((0, len(headings)), dtype=StringDType())]
    while piece := list(islice(rows, PIECE_ROWS)):
        line_numbers += [number for number, _ in piece]
        pieces.append(np.array([cells for _, cells in piece], dtype=StringDType()))
    columns = [
        np.strings.strip(np.concatenate([each[:, n] for each in pieces])) for n in range(len(headings))
    ]
    for column in columns:
        marked = np.strings.startswith(column, "'")
        column[marked] = list(map(_as_plain_text, column[marked].tolist()))
    return Table(path, list(map(_as_plain_text, headings)), _with_decimal_points(columns), line_numbers)


def _rows(
    path: Path, lines: Sequence[str], start: int, separator: str, width: int
) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and cells."""
    for number, line in enumerate(islice(lines, start, None), start=start + 1):
        if _COMMENT.match(line):
            continue
        # Each line is split alone, so that a stray quote cannot swallow the rows after it.
        cells = _split(line, separator)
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
    with_comma = chain(*(column[np.strings.find(column, ",") >= 0].tolist() for column in columns))
    if not any(_DECIMAL_COMMA.fullmatch(cell) and not _THOUSANDS.fullmatch(cell) for cell in with_comma):
        return columns

    def convert(column: Any) -> Any:
        if np.any(np.strings.find(column, ".") >= 0):  # mixed marks: leave the commas to be refused
            return column
        is_number = [bool(_DECIMAL_COMMA.fullmatch(cell)) for cell in column.tolist()]
        return np.where(is_number, np.strings.replace(column, ",", "."), column)

    return [convert(column) for column in columns]
