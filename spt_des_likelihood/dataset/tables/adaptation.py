"""Turn a table as its authors wrote it into one of ours, as its `TableLayout` says."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from spt_des_likelihood.dataset.tables.descriptions import (
    COMPARISONS,
    ROW_NUMBER,
    Cut,
    TableLayout,
    column_key,
    number_in,
)
from spt_des_likelihood.dataset.tables.table import Table
from spt_des_likelihood.errors import InputError, suggestion
from spt_des_likelihood.numerics.arrays import Floats, Mask


def adapted(table: Table, layout: TableLayout) -> Table:
    """Mark the missing values, rename and add columns, then cut the rows."""
    for key, marks in layout.missing.items():
        for name in table.plain_names if key == "*" else map(column_key, layout.in_file([key])):
            table.blank(name, _is_among(table, name, marks))
    if not table.has(ROW_NUMBER) and layout.columns:
        table.put(ROW_NUMBER, table.row_numbers)

    made = {name: _made(table, parts) for name, parts in layout.columns.items()}
    made |= {name: (np.full(len(table), value), "") for name, value in layout.constants.items()}
    renamed = (parts[0] for parts in layout.columns.values() if len(parts) == 1)
    unused = set(map(column_key, [*layout.ignore, *renamed]))
    for name in layout.constants.keys() - unused:
        if table.has(name):
            raise InputError(
                f"{table.source}: '{name}' is among the 'constants', but the file has that column; "
                f"remove the constant, or add 'ignore: [{name}]'"
            )
    for name, (column, unit) in made.items():
        table.put(name, column, unit)
    table.units |= layout.units

    kept, left_out = np.ones(len(table), dtype=bool), Counter[str]()
    for text in layout.cuts:
        cut = Cut.parse(text)
        name = column_key(cut.column)
        if name in layout.columns and name not in map(column_key, layout.in_file([name])):
            _require_no_unit(table, name, text, layout)
        passed = _passes(table, cut, text)
        left_out[text] += int(np.sum(kept & ~passed))
        kept &= passed
    table.drop(unused - made.keys())
    table = table.select(kept) if layout.cuts else table
    table.left_out, table.asked = left_out, set()
    return table


def cut_notes(source: object, left_out: Counter[str], kept: int) -> list[str]:
    """A note of the rows left out, if there are cuts. Each is counted under the first cut that it fails."""
    reasons = ", ".join(f"{count} by '{cut}'" for cut, count in left_out.items())
    total = left_out.total()
    return [f"{source}: {total} of {total + kept} rows are left out: {reasons}"] * bool(left_out)


def require_known_columns(source: object, layout: TableLayout, known: Collection[str]) -> None:
    """Refuse a layout that names a column which is not `known`: a misspelt one would go unmeasured."""
    in_cuts = [Cut.parse(text).column for text in layout.cuts]
    for key in ("columns", "constants", "units"):
        if unknown := getattr(layout, key).keys() - set(map(column_key, [*known, *in_cuts])):
            name = min(unknown)
            raise InputError(
                f"{source}: its '{key}' has the key '{name}', but no such column is read from this table; "
                f"{suggestion(name, sorted(known))}"
            )


def _made(table: Table, parts: Sequence[str]) -> tuple[Any, str]:
    if len(parts) == 1:
        return table.column(parts[0]), table.unit(parts[0])
    cells = zip(*(table.text(table.present(part), optional=True).tolist() for part in parts), strict=True)
    return np.array([" ".join(row) for row in cells], dtype=str), ""


def _require_no_unit(table: Table, name: str, cut: str, layout: TableLayout) -> None:
    if unit := table.unit(name):
        raise InputError(
            f"{table.source}: the cut '{cut}' is on a column that the file has in {unit}; "
            f"write it for '{layout.columns[name][0]}', in that unit"
        )


def _is_numeric(column: Any) -> bool:
    return np.asarray(column).dtype.kind in "fiub"


def _as_numbers(table: Table, name: str) -> Floats:
    """NaN for a cell that is not a number. Single precision stays so, so that its 0.3 equals a cut's."""
    if _is_numeric(column := table.column(name)):
        return np.where(np.ma.getmaskarray(column), np.nan, np.asarray(column))
    cells, place = np.unique(table.text(name, optional=True), return_inverse=True)
    return np.array([number_in(cell) for cell in cells.tolist()], dtype=float)[place]


def _is_among(table: Table, name: str, values: Sequence[object]) -> Mask:
    words = [str(value).lower() for value in values]
    column, found = np.asarray(table.column(name)), np.zeros(len(table), dtype=bool)
    if column.dtype.kind == "b":
        words = [{"true": "1", "t": "1", "false": "0", "f": "0"}.get(word, word) for word in words]
    if numbers := [number for word in words if (number := number_in(word)) is not None]:
        cells = _as_numbers(table, name)
        with np.errstate(over="ignore"):
            found = np.isin(cells, np.array(numbers, dtype=cells.dtype))
    if not _is_numeric(column):
        found |= np.isin(np.char.lower(table.text(name, optional=True)), words)
    return found


def _passes(table: Table, cut: Cut, text: str) -> Mask:
    """A row whose value is missing passes no cut but 'is missing'."""
    name = table.present(cut.column)
    missing = table.is_missing(name)
    if cut.relation in ("is given", "is missing"):
        return missing == (cut.relation == "is missing")
    if cut.relation in COMPARISONS:
        values = _as_numbers(table, name)
        table.require(
            missing | ~np.isnan(values),
            lambda row: (
                f"'{name}' is '{table.text(name, optional=True)[row]}', and the cut '{text}' needs a "
                "number; correct it, or list it under 'missing'"
            ),
        )
        return COMPARISONS[cut.relation](values, float(cut.values[0]))
    is_boolean = np.asarray(table.column(name)).dtype.kind == "b"
    holds_numbers = not (is_boolean or np.any(np.isnan(_as_numbers(table, name)) & ~missing) or missing.all())
    for value in cut.values:
        if re.search(r"\s(and|or)\s|[&|]", value) or (holds_numbers and number_in(value) is None):
            raise InputError(
                f"{table.source}: in the cut '{text}', '{value}' cannot be a value of '{name}'; "
                "give each condition a cut of its own, with a column and a plain value"
            )
    return ~missing & (_is_among(table, name, cut.values) == (cut.relation == "in"))
