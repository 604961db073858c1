"""The tables that a file holds, and the choice of one among them."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from spt_des_likelihood.dataset.tables.descriptions import TableLayout, column_key
from spt_des_likelihood.dataset.tables.table import Table
from spt_des_likelihood.errors import InputError, suggestion


class Stream(NamedTuple):
    rows: int  #: in all the pieces together
    pieces: Iterator[Table]


class StoredTable(NamedTuple):
    """One table of a file, which is read only when `whole` or `stream` is called."""

    number: int | None  #: what `extension` may give in place of the name
    name: str
    headings: Sequence[str]
    whole: Callable[[], Table]
    #: Takes some columns' names and the most rows in a piece. A small format has none.
    stream: Callable[[Sequence[str], int], Stream] | None = None
    #: Tells a column that is reached by a link from a copy of it.
    identity: Callable[[str], Hashable] | None = None

    @classmethod
    def of(cls, table: Table, number: int = 1, name: str = "") -> "StoredTable":
        return cls(number, name, table.names, lambda: table)

    def count_of(self, columns: Collection[str]) -> int:
        return len(set(map(column_key, columns)) & set(map(column_key, self.headings)))

    def __str__(self) -> str:
        return self.name if self.number is None else f"{self.number}" + f" ({self.name})" * bool(self.name)


def chosen_table(
    path: Path, tables: Sequence[StoredTable], layout: TableLayout, columns: Sequence[str], needed: int
) -> StoredTable:
    """The one that `layout` names, or else the only one that has `needed` of the `columns`."""
    if layout.extension is not None:
        wanted = str(layout.extension).strip("/").lower()
        named = [each for each in tables if wanted in (str(each.number), each.name.strip("/").lower())]
        if not named:
            known = suggestion(str(layout.extension), list(map(str, tables)))
            raise InputError(f"{path}: there is no table in the extension '{layout.extension}'; {known}")
        tables = named
    if not tables:
        raise InputError(f"{path}: the file holds no table")
    fitting = [each for each in tables if each.count_of(columns) >= needed]
    if not fitting:  # its reader will name the column that is missing
        return max(tables, key=lambda each: each.count_of(columns))

    def identity(table: StoredTable) -> Hashable:
        own = [name for name in columns if table.count_of([name])]
        return tuple(map(table.identity, own)) if table.identity else id(table)

    fitting = list({identity(each): each for each in fitting}.values())
    listed = [(each.name, each.headings) for each in fitting]
    places = layout.preferred(listed) if layout.extension is None else range(len(fitting))
    if len(places) != 1:
        example = fitting[0].name if fitting[0].number is None else fitting[0].number
        raise InputError(
            f"{path}: it is not clear which table is meant, of: {', '.join(map(str, fitting[:12]))}. In "
            f"place of the file's name write {{file: {path.name}, extension: {example}}}, or join them"
        )
    return fitting[places[0]]


def heading_of(path: Path, name: str, headings: Collection[str]) -> str:
    """The file's own spelling of the column `name`."""
    if name in headings:
        return name
    found = [each for each in headings if column_key(each) == column_key(name)]
    if not found:
        raise InputError(f"{path}: there is no column '{name}'; {suggestion(name, headings)}")
    if len(found) > 1:
        raise InputError(
            f"{path}: the column '{name}' could be {' or '.join(found)}; spell it as one of them"
        )
    return found[0]
