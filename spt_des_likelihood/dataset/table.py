"""Take checked columns from a table."""

import difflib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from spt_des_likelihood.errors import InputError, suggestion
from spt_des_likelihood.numerics.arrays import Floats, Integers, Mask, Strings


def column_key(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def is_sentinel(values: Floats) -> Mask:
    """For a column whose true range is too wide to exclude the usual marks of a missing value."""
    return np.isin(np.abs(values), [99, 999, 9999, 99999])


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
        self.names = [column_key(heading) for heading in headings]
        self._columns = columns
        self._lines = lines
        self.label: str | None = None  #: the column whose text identifies a row in messages
        self.rows_before = 0  #: in the file, if this is one chunk of it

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
        place = f"row {self.rows_before + row + 1}" + (f", line {self._lines[row]}" if self._lines else "")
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
        return Table(self.source, self.names, [np.asanyarray(each)[rows] for each in self._columns], lines)

    def text(self, name: str, *, optional: bool = False) -> Strings:
        """A column of text. An empty cell, or an absent column, is '' if `optional`."""
        if optional and self._lacks(name):
            return np.full(len(self), "")
        column = self.column(name)
        try:
            plain = np.asarray(column)
            cells = np.char.strip(np.array(plain.tolist() if plain.dtype.kind == "T" else plain, dtype=str))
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
            is_from_text_file = isinstance(column, np.ndarray) and column.dtype.kind == "T"
            cells = column if is_from_text_file else self.text(name, optional=True)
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
        return column_key(name) in self.names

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
        name = column_key(name)
        if name not in self.names:
            raise InputError(f"{self.source}: there is no column '{name}' among: {', '.join(self.names)}")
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

        def number(cell: str) -> float | None:
            try:
                return None if "_" in cell else float(cell)
            except ValueError:
                return None

        self.require(
            np.array([number(cell) is not None for cell in cells.tolist()], dtype=bool),
            lambda row: f"'{name}' is '{cells[row]}', not a number; write it like 1234.5",
        )
        return cells.astype(float)

    def _unit_factor(self, name: str, unit: str) -> float:
        given = getattr(self.column(name), "unit", None)
        try:
            return float(given.to(unit)) if given is not None and str(given) else 1.0
        except ValueError:
            expected = f"convertible to {unit}" if unit else "without a unit"
            raise InputError(
                f"{self.source}: the column '{name}' is in {given}; it must be {expected}"
            ) from None


#: Takes a table's file name and a column that it must have.
TableSource = Callable[[str, str], Table]
