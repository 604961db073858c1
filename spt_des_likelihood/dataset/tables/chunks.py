"""Stream some columns of a table that is too large to hold: FITS, HDF5 or Parquet."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from spt_des_likelihood.dataset.tables.adaptation import adapted
from spt_des_likelihood.dataset.tables.descriptions import AS_IT_IS, Cut, TableLayout
from spt_des_likelihood.dataset.tables.formats import open_tables
from spt_des_likelihood.dataset.tables.stored import Stream, chosen_table
from spt_des_likelihood.dataset.tables.table import Table

CHUNK_ROWS = 500_000


def read_chunks(
    path: Path, columns: Sequence[str], layout: TableLayout = AS_IT_IS, *, rows: int = CHUNK_ROWS
) -> Iterator[Table]:
    """Yield `columns`, named in any letter case, in tables of at most `rows` rows.

    In HDF5 a column is a one-dimensional dataset or a field of one, named by its path or by any
    ending of that path which is unique. Other formats come in one piece.
    """
    with _open(path, columns, layout, rows) as opened:
        start = 0
        for table in opened.pieces:
            table.rows_before = start
            start += len(table)
            yield adapted(table, layout)


def count_rows(path: Path, columns: Sequence[str], layout: TableLayout = AS_IT_IS) -> int:
    """The length of the table before any cut. Like `read_chunks`, it refuses one that lacks a column."""
    with _open(path, columns, layout, CHUNK_ROWS) as opened:
        return opened.rows


@contextmanager
def _open(path: Path, columns: Sequence[str], layout: TableLayout, rows: int) -> Iterator[Stream]:
    in_cuts = (Cut.parse(text).column for text in layout.cuts)
    needed = layout.in_file([*columns, *in_cuts, *layout.columns, *layout.missing.keys() - {"*"}])
    with open_tables(path, layout, needed[:1], needed) as tables:
        stored = chosen_table(path, tables, layout, needed, len(needed))
        if stored.stream:
            shadowed = [name for name in layout.constants if stored.count_of([name])]  # to be refused
            yield stored.stream([*needed, *shadowed], rows)
        else:
            table = stored.whole()
            for name in needed:
                table.present(name)
            yield Stream(len(table), iter([table]))
