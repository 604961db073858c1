"""Take checked columns from a table."""

import difflib
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol

import numpy as np

from spt_des_likelihood.dataset.tables.descriptions import TableFile, column_key, number_in, table_file
from spt_des_likelihood.dataset.tables.units import conversion_factor, stated_unit
from spt_des_likelihood.errors import InputError, blaming, suggestion
from spt_des_likelihood.numerics.arrays import Floats, Integers, Mask, Strings


def is_sentinel(values: Floats) -> Mask:
    """Which values are +-99, 999, ..., the usual marks of a missing one, where no range excludes them."""
    return np.isin(np.abs(values), [99, 999, 9999, 99999])


def _as_text(cells: Any) -> Strings:
    try:
        return np.array(cells.tolist() if cells.dtype.kind == "T" else cells, dtype=str)
    except UnicodeDecodeError:  # numpy takes bytes for ASCII, which is far quicker
        return np.strings.decode(cells.astype(bytes), "utf-8")


class Table:
    """Named columns, whose errors point at the file and the row that a user must edit."""

    def __init__(
        self,
        source: object,
        headings: Sequence[str],
        columns: Sequence[Any],
        lines: Sequence[int] | None = None,
        *,
        units: Sequence[Any] = (),
    ) -> None:
        """`columns` hold text or numbers, masked or not; `lines` are the rows' places in a text file."""
        self.source = source
        self.names = [column_key(heading) for heading in headings]
        self._columns = list(columns)
        self._numbers: Integers | None = None
        #: Those that the columns do not carry themselves.
        self.units = dict(zip(self.names, units, strict=False))
        self.left_out: Counter[str] = Counter()  #: the rows, by the cut that they failed
        self.asked: set[str] = set()  #: the columns that a reader has looked for
        self._lines = lines
        self.label: str | None = None  #: the column whose text identifies a row in messages
        self.rows_before = 0  #: in the file, if this is one chunk of it

    @classmethod
    def of(cls, source: object, columns: Mapping[str, Any]) -> "Table":
        return cls(source, list(columns), list(columns.values()))

    @classmethod
    def joined(cls, source: object, parts: Sequence[Mapping[str, Any]]) -> "Table":
        """The rows of all `parts`, which have the same columns."""
        return cls.of(source, {name: np.concatenate([each[name] for each in parts]) for name in parts[0]})

    def __len__(self) -> int:
        return len(self._columns[0])

    @property
    def row_numbers(self) -> Integers:
        """In the file, from 1."""
        return self.rows_before + 1 + np.arange(len(self)) if self._numbers is None else self._numbers

    @property
    def plain_names(self) -> list[str]:
        """The columns that have a name of their own, and one value in each row."""
        pairs = zip(self.names, self._columns, strict=True)
        return [name for name, each in pairs if self.names.count(name) == 1 and getattr(each, "ndim", 1) == 1]

    def require(self, fine: Mask, problem: str | Callable[[int], str]) -> None:
        """Raise an `InputError` about the first row that is not `fine`."""
        if fine.all():
            return
        row = int(np.argmin(fine))
        place = f"row {self.row_numbers[row]}" + (f", line {self._lines[row]}" if self._lines else "")
        label = self.text(self.label, optional=True)[row] if self.label else ""
        others = int(np.sum(~fine)) - 1
        raise InputError(
            f"{self.source}, {place}{f' ({label})' if label else ''}: "
            f"{problem if isinstance(problem, str) else problem(row)}"
            + (f" ({others} more like it)" if others else "")
        )

    def require_distinct(self, keys: Sequence[Any], problem: str) -> Integers:
        """Refuse a row that repeats an earlier one in all `keys`. Returns the rows, sorted by them."""
        order = np.unique(np.transpose(keys), axis=0, return_index=True)[1]
        self.require(np.isin(np.arange(len(self)), order), problem)
        return order

    def select(self, rows: Mask) -> "Table":
        lines = np.array(self._lines)[rows].tolist() if self._lines else None
        table = Table(self.source, self.names, [np.asanyarray(each)[rows] for each in self._columns], lines)
        table._numbers, table.units, table.label = self.row_numbers[rows], dict(self.units), self.label
        return table

    def put(self, name: str, column: Any, unit: str = "") -> None:
        """Add a column, in place of any of that name."""
        self.drop([name])
        self.names.append(name)
        self._columns.append(column)
        self.units[name] = unit

    def drop(self, names: Collection[str]) -> None:
        kept = [place for place, name in enumerate(self.names) if name not in names]
        self.names, self._columns = [self.names[n] for n in kept], [self._columns[n] for n in kept]

    def blank(self, name: str, rows: Mask) -> None:
        """Empty these cells of a column."""
        if not rows.any():
            return
        column, unit = self.column(name), self.unit(name)
        if (plain := np.asarray(column)).dtype.kind == "T":
            blanked = np.where(rows, "", plain)
        else:
            blanked = np.ma.array(plain, mask=np.ma.getmaskarray(column) | rows)
        self._columns[self.names.index(name)], self.units[name] = blanked, unit

    def is_missing(self, name: str) -> Mask:
        column = self.column(name)
        if (plain := np.asarray(column)).dtype.kind in "fiub":
            return np.ma.getmaskarray(column) | np.isnan(plain)
        return np.isin(np.char.lower(self.text(name, optional=True)), ["", "nan"])

    def unit(self, name: str) -> str:
        """As the file states it, or '' for none."""
        return stated_unit(self.units.get(column_key(name), getattr(self.column(name), "unit", None)))

    def text(self, name: str, *, optional: bool = False) -> Strings:
        """A column of text. An empty cell, or an absent column, is '' if `optional`."""
        if optional and self._lacks(name):
            return np.full(len(self), "")
        column = self.column(name)
        try:
            cells = np.char.strip(_as_text(np.asarray(column)))
        except UnicodeDecodeError:
            raise InputError(f"{self.source}: the column '{name}' holds text that is not UTF-8") from None
        cells[np.ma.getmask(column)] = ""
        if not optional:
            self.require(cells != "", f"'{name}' is empty; fill it in")
        return cells

    def unique_text(self, name: str) -> Strings:
        """A column of text in which no two cells are the same, in any letter case."""
        cells = self.text(name)
        _, first, inverse = np.unique(np.char.lower(cells), return_index=True, return_inverse=True)
        original = first[inverse]
        self.require(
            original == np.arange(len(cells)),
            lambda row: (
                f"duplicate {name}, already in row {self.row_numbers[original[row]]}; remove or rename one"
            ),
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
            is_from_text_file = isinstance(column, np.ndarray) and column.dtype.kind == "T"
            cells = column if is_from_text_file else self.text(name, optional=True)
            empty = cells == ""
            values = self._parse(name, np.where(empty, "nan", cells))
            empty |= np.isnan(values) & optional  # as numpy writes a missing value
        with blaming(f"{self.source}, column '{name}'"):
            values = np.where(empty, np.nan, values) * conversion_factor(self.unit(name), unit)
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
        self.asked.add(column_key(name))
        return column_key(name) in self.names

    def _lacks(self, name: str) -> bool:
        """Whether an optional column is absent, and not just misspelt."""
        if self.has(name):
            return False
        if near := difflib.get_close_matches(name, self.names, cutoff=0.85):
            raise InputError(
                f"{self.source}: there is a column '{near[0]}' but no '{name}'; correct its name, "
                "or list it under the table's 'columns' or 'ignore'"
            )
        return True

    def present(self, name: str) -> str:
        """The key of a column that must be there."""
        if not self.has(name):
            raise InputError(f"{self.source}: there is no column '{name}' among: {', '.join(self.names)}")
        return column_key(name)

    def column(self, name: str) -> Any:
        """A column as it was read, unchecked."""
        name = self.present(name)
        if self.names.count(name) > 1:
            raise InputError(f"{self.source}: there are two columns '{name}'; keep one")
        column = self._columns[self.names.index(name)]
        if isinstance(column, np.ndarray) and column.ndim != 1:
            raise InputError(f"{self.source}: the column '{name}' must have one value in each row")
        return column

    def _parse(self, name: str, cells: Strings) -> Floats:
        if not np.any(np.strings.find(cells, "_") >= 0):  # Python would read 1_0 as 10
            with suppress(ValueError):
                return cells.astype(float)

        self.require(
            np.array([number_in(cell) is not None for cell in cells.tolist()], dtype=bool),
            lambda row: f"'{name}' is '{cells[row]}', not a number; write it like 1234.5",
        )
        return cells.astype(float)


class TableSource(Protocol):
    def __call__(self, entry: str | TableFile, /, *key_columns: str) -> Table:
        """The table that a YAML file names, which has one of `key_columns`."""


def prepared_tables(tables: Mapping[str, Table]) -> TableSource:
    """For an importer, whose tables are in memory under the names that its manifest gives."""
    return lambda entry, *_: tables[table_file(entry).file]
