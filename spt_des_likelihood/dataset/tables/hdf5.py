"""HDF5 as tables: a group of one-dimensional datasets is one, and so is a dataset with fields."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py

from spt_des_likelihood.dataset.documents import MAX_TABLE_BYTES
from spt_des_likelihood.dataset.tables.descriptions import TableLayout, column_key
from spt_des_likelihood.dataset.tables.stored import StoredTable, Stream, heading_of
from spt_des_likelihood.dataset.tables.table import Table
from spt_des_likelihood.dataset.tables.units import astropy_units, stated_unit
from spt_des_likelihood.errors import InputError, suggestion

_MAX_ITEMS = 200_000


class _Column(NamedTuple):
    dataset: Any
    field: str | None

    def read(self, rows: slice) -> Any:
        return (self.dataset.fields(self.field) if self.field else self.dataset)[rows]


def unit_of(dataset: Any) -> str:
    attributes = {key.lower(): key for key in dataset.attrs}
    key = next((attributes[name] for name in ("unit", "units", "bunit") if name in attributes), None)
    return stated_unit(dataset.attrs[key]) if key else ""


def _walk(group: Any, prefix: str = "", above: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each dataset by every path to it, through soft and external links too. A broken link gives None."""
    for name in group:
        try:
            item = group.get(name)
        except RuntimeError:  # links that lead to one another
            item = None
        if not isinstance(item, h5py.Group):
            yield f"{prefix}/{name}", item
        elif item != group and item not in above:
            yield from _walk(item, f"{prefix}/{name}", (*above, group))


def hdf5_tables(path: Path, file: Any, layout: TableLayout, columns: Sequence[str]) -> list[StoredTable]:
    """The file's tables. If none has all `columns`, each is found by any unique ending of its path."""
    known: dict[str, _Column] = {}
    broken = []
    for count, (name, item) in enumerate(_walk(file)):
        if count > _MAX_ITEMS:
            raise InputError(f"{path}: the file has over {_MAX_ITEMS} datasets; save the table by itself")
        if item is None:
            broken.append(name)
        elif isinstance(item, h5py.Dataset) and item.ndim == 1:
            for field in item.dtype.names or [None]:
                known[f"{name}/{field}" if field else name] = _Column(item, field)
    by_table: dict[str, dict[str, _Column]] = defaultdict(dict)
    for name, column in known.items():
        parent, _, heading = name.rpartition("/")
        if not heading.endswith("__table_column_meta__"):
            by_table[parent or "/"][heading] = column

    inside = "" if layout.extension is None else f"/{str(layout.extension).strip('/')}".rstrip("/").lower()
    tables = [_stored(path, name, own) for name, own in by_table.items()]
    named = [each for each in tables if layout.extension is None or each.name.lower() == (inside or "/")]
    if not columns or any(each.count_of(columns) == len(columns) for each in named):
        return tables
    within = {name: each for name, each in known.items() if name.lower().startswith(f"{inside}/")}
    if not within and not broken:
        return tables
    found = {name: _by_ending(path, name, within, broken) for name in columns}
    return [_stored(path, inside or "/", found)]


def _by_ending(path: Path, name: str, known: Mapping[str, _Column], broken: list[str]) -> _Column:
    key = column_key(name)
    found = {
        column: each[1:]
        for each, column in known.items()
        if (column_key(each) == key if key.startswith("/") else column_key(each).endswith(f"/{key}"))
    }
    if len(found) > 1:
        raise InputError(
            f"{path}: the column '{name}' could be {' or '.join(found.values())}; name one in full"
        )
    if not found:
        remedy = suggestion(name, [each[1:] for each in known])
        if broken:
            remedy = f"the link '{broken[0]}' leads nowhere, so put back what it points to"
        raise InputError(f"{path}: there is no column '{name}'; {remedy}")
    return next(iter(found))


def _stored(path: Path, name: str, columns: Mapping[str, _Column]) -> StoredTable:
    def column(heading: str) -> _Column:
        return columns[heading_of(path, heading, columns)]

    def piece(headings: Sequence[str], rows: slice) -> Table:
        own = list(map(column, headings))
        units = [unit_of(each.dataset) if not each.field else _field_unit(each) for each in own]
        return Table(path, headings, [each.read(rows) for each in own], units=units)

    def stream(headings: Sequence[str], rows: int) -> Stream:
        lengths = [len(column(heading).dataset) for heading in headings]
        for heading, length in zip(headings, lengths, strict=True):
            if length != lengths[0]:
                raise InputError(
                    f"{path}: '{heading}' has {length} rows and '{headings[0]}' {lengths[0]}; "
                    "name columns of one table"
                )
        slices = (slice(start, start + rows) for start in range(0, lengths[0], rows))
        return Stream(lengths[0], map(partial(piece, headings), slices))

    def whole() -> Table:
        if sum(dataset.nbytes for dataset in {each.dataset for each in columns.values()}) > MAX_TABLE_BYTES:
            raise InputError(f"{path}: the table is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB")
        stream(list(columns), 1)  # which compares the lengths
        return piece(list(columns), slice(None))

    return StoredTable(None, name, list(columns), whole, stream, column)


def _field_unit(column: _Column) -> str:
    """As astropy saves it, beside the table."""
    meta = column.dataset.file.get(f"{column.dataset.name}.__table_column_meta__")
    return "" if meta is None else astropy_units(meta[()]).get(str(column.field), "")


def copy_file(source: Path, target: Path) -> None:
    """Copy byte for byte, but an HDF5 file takes in the targets of its external links, or would lose them."""
    shutil.copyfile(source, target)
    if not h5py.is_hdf5(source):
        return
    with h5py.File(source) as original:
        linked: list[str] = []
        original.visititems_links(
            lambda name, link: linked.append(name) if isinstance(link, h5py.ExternalLink) else None
        )
        for name in linked:
            if (item := original.get(name)) is not None:
                with h5py.File(target, "a") as copy:
                    del copy[name]
                    copy.copy(item, name, expand_external=True, expand_soft=True)
