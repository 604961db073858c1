"""Stream some columns of a table that is too large to hold: FITS, HDF5 or Parquet."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spt_des_likelihood.dataset.table import Table, column_key
from spt_des_likelihood.dataset.table_files import read_table
from spt_des_likelihood.errors import InputError, suggestion

CHUNK_ROWS = 500_000
#: FITS stores whole rows, so a wide table is read in fewer of them.
_MAX_FITS_CHUNK_BYTES = 2**27
_UNIT_SPELLINGS = {"degrees": "deg", "deg": "deg", "radians": "rad", "rad": "rad"}


class _Columns(NamedTuple):
    """Some columns of an open file."""

    rows: int
    units: list[Any]
    chunks: Iterator[list[Any]]


_Reader = Callable[[Path, Sequence[str], int], AbstractContextManager[_Columns]]


def read_chunks(path: Path, columns: Sequence[str], *, rows: int = CHUNK_ROWS) -> Iterator[Table]:
    """Yield `columns`, named in any letter case, in tables of at most `rows` rows.

    In HDF5 a column is a one-dimensional dataset or a field of one, named by its path or by any
    ending of that path which is unique. Other formats go through `read_table`, in one piece.
    """
    columns = list({column_key(name): name for name in columns}.values())
    with _open(path, columns, rows) as opened:
        start = 0
        for chunk in opened.chunks:
            table = Table(path, columns, list(map(_with_unit, chunk, opened.units)))
            table.rows_before = start
            yield table
            start += len(table)


def count_rows(path: Path, columns: Sequence[str]) -> int:
    """The length of the table. Like `read_chunks`, it refuses one that lacks any of `columns`."""
    with _open(path, columns, CHUNK_ROWS) as opened:
        return opened.rows


@contextmanager
def _open(path: Path, columns: Sequence[str], rows: int) -> Iterator[_Columns]:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    try:
        with _READERS.get(path.suffix.lower(), _whole)(path, columns, rows) as opened:
            yield opened
    except InputError:
        raise
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path}: the table cannot be read; is the file whole? ({error})") from None


def _find(path: Path, name: str, known: Collection[str]) -> str:
    """The file's own spelling of the column `name`."""
    if name in known:
        return name
    ending = "/" + column_key(name).lstrip("/")
    found = [each for each in known if f"/{column_key(each)}".endswith(ending)]
    if not found:
        raise InputError(f"{path}: there is no column '{name}'; {suggestion(name, known)}")
    if len(found) > 1:
        raise InputError(f"{path}: the column '{name}' could be {' or '.join(found)}; name one in full")
    return found[0]


def _with_unit(values: Any, unit: Any) -> Any:
    if not unit:
        return values
    from astropy.table import MaskedColumn  # slow to import
    from astropy.units import Unit

    text = unit.decode() if isinstance(unit, bytes) else str(unit)
    return MaskedColumn(values, unit=Unit(_UNIT_SPELLINGS.get(text.lower(), text), parse_strict="silent"))


@contextmanager
def _fits(path: Path, columns: Sequence[str], rows: int) -> Iterator[_Columns]:
    from astropy.io import fits

    with fits.open(path) as file:
        place = next((n for n, hdu in enumerate(file) if isinstance(hdu, fits.BinTableHDU)), None)
        if place is None:
            raise InputError(f"{path}: the file holds no binary table")
        header, described = file[place].header, file[place].columns
        names = [_find(path, name, described.names) for name in columns]
        units, nulls = ([getattr(described[name], key) for name in names] for key in ("unit", "null"))
    rows = max(1, min(rows, _MAX_FITS_CHUNK_BYTES // header["NAXIS1"]))

    def read(start: int) -> list[Any]:
        # Each chunk maps the file anew, or the pages already read would count as memory in use.
        with fits.open(path, memmap=True) as file:
            part = file[place].data[start : start + rows]
            copies = [np.array(part[name]) for name in names]
            del part, file[place].data  # or astropy would copy the whole table as it closes
        return [
            c if null is None else np.ma.masked_equal(c, null) for c, null in zip(copies, nulls, strict=True)
        ]

    yield _Columns(header["NAXIS2"], units, map(read, range(0, header["NAXIS2"], rows)))


@contextmanager
def _hdf5(path: Path, columns: Sequence[str], rows: int) -> Iterator[_Columns]:
    import h5py

    known: dict[str, tuple[Any, Any]] = {}

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.ndim == 1:
            for field in item.dtype.names or ():
                known[f"{name}/{field}"] = item.fields(field), None
            if not item.dtype.names:
                known[name] = item, item.attrs.get("unit", item.attrs.get("units"))

    with h5py.File(path, "r") as file:
        file.visititems(note)
        arrays, units = zip(*(known[_find(path, name, known)] for name in columns), strict=True)
        length = len(arrays[0])
        for name, array in zip(columns, arrays, strict=True):
            if len(array) != length:
                raise InputError(
                    f"{path}: '{name}' has {len(array)} rows and '{columns[0]}' {length}; "
                    "name columns of one table"
                )
        chunks = ([array[start : start + rows] for array in arrays] for start in range(0, length, rows))
        yield _Columns(length, list(units), chunks)


@contextmanager
def _parquet(path: Path, columns: Sequence[str], rows: int) -> Iterator[_Columns]:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
        schema = file.schema_arrow
        names = [_find(path, name, schema.names) for name in columns]
        units = [(schema.field(name).metadata or {}).get(b"unit") for name in names]
        batches = file.iter_batches(rows, columns=names, use_threads=False)
        chunks = ([_from_arrow(batch[name]) for name in names] for batch in batches)
        yield _Columns(file.metadata.num_rows, units, chunks)


def _from_arrow(column: Any) -> Any:
    values = column.to_numpy(zero_copy_only=False)
    return np.ma.array(values, mask=np.asarray(column.is_null())) if column.null_count else values


@contextmanager
def _whole(path: Path, columns: Sequence[str], rows: int) -> Iterator[_Columns]:
    table = read_table(path, column_key(columns[0]))
    yield _Columns(len(table), [None] * len(columns), iter([[table.column(name) for name in columns]]))


_READERS: dict[str, _Reader] = {
    **dict.fromkeys((".fits", ".fit", ".fts"), _fits),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), _hdf5),
    **dict.fromkeys((".parquet", ".pq"), _parquet),
}
