"""Read a table from any of the accepted formats, and write one as CSV."""

import csv
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spt_des_likelihood.dataset.tables.adaptation import adapted, cut_notes, require_known_columns
from spt_des_likelihood.dataset.tables.delimited import PIECE_ROWS, as_spreadsheet_text
from spt_des_likelihood.dataset.tables.descriptions import (
    AS_IT_IS,
    TableFile,
    TableLayout,
    number_in,
    table_file,
)
from spt_des_likelihood.dataset.tables.formats import open_tables
from spt_des_likelihood.dataset.tables.stored import chosen_table
from spt_des_likelihood.dataset.tables.table import Table, TableSource

#: One of these finds the table whose key column is a constant.
_NAMING_COLUMNS = ("cluster", "name", "sample", "redshift")


def read_table(path: Path, *key_columns: str, layout: TableLayout = AS_IT_IS) -> Table:
    """Read the table that has one of `key_columns`. In text, the header is the line that has it."""
    keys = layout.in_file(key_columns) or layout.in_file([*layout.columns, *_NAMING_COLUMNS])
    with open_tables(path, layout, keys, ()) as tables:
        table = chosen_table(path, tables, layout, keys, 1).whole()
    return adapted(table, layout)


def tables_in(folder: Path) -> TableSource:
    """The tables that a YAML file in `folder` names."""

    def read(entry: str | TableFile, *key_columns: str) -> Table:
        declared = table_file(entry)
        return read_table(folder / declared.file, *key_columns, layout=declared)

    return read


class RecordedTables:
    """A `TableSource` that remembers what it gave."""

    def __init__(self, source: TableSource) -> None:
        self._source = source
        self._given: list[tuple[TableLayout, Table]] = []

    def __call__(self, entry: str | TableFile, /, *key_columns: str) -> Table:
        self._given.append((table_file(entry), self._source(entry, *key_columns)))
        return self._given[-1][1]

    def require_known_columns(self, but: Collection[Table] = ()) -> None:
        """Once the tables have been read, `but` for those whose readers come later."""
        for layout, table in self._given:
            if table not in but:
                require_known_columns(table.source, layout, table.asked)

    def notes(self) -> list[str]:
        notes = (note for _, each in self._given for note in cut_notes(each.source, each.left_out, len(each)))
        return list(dict.fromkeys(notes))


def write_table(path: Path, columns: Mapping[str, Any]) -> None:
    """Write CSV that `read_table` reads back to the same bits, with NaN as an empty cell.

    Text that a spreadsheet would take for a formula gets an apostrophe in front.
    """
    arrays = [np.asarray(column) for column in columns.values()]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_spreadsheet_text, columns))
        for start in range(0, max(map(len, arrays)), PIECE_ROWS):
            writer.writerows(zip(*(_cells(each[start : start + PIECE_ROWS]) for each in arrays), strict=True))


def _cells(column: Any) -> list[Any]:
    cells = column.tolist()
    if column.dtype.kind == "S":
        cells = [cell.decode() for cell in cells]
    elif column.dtype.kind == "T" and all(not cell or number_in(cell) is not None for cell in cells):
        return cells  # numbers, as a text file had them
    return [as_spreadsheet_text(c) if isinstance(c, str) else "" if c != c else c for c in cells]
