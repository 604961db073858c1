"""Open a file of tables, in the format that its content shows."""

import gzip
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spt_des_likelihood.dataset.documents import MAX_TABLE_BYTES, check_file, read_text
from spt_des_likelihood.dataset.tables.delimited import read_delimited
from spt_des_likelihood.dataset.tables.descriptions import TableLayout
from spt_des_likelihood.dataset.tables.stored import StoredTable, Stream, heading_of
from spt_des_likelihood.dataset.tables.table import Table
from spt_des_likelihood.dataset.tables.units import astropy_units
from spt_des_likelihood.errors import InputError

#: FITS stores whole rows, so a wide table is read in fewer of them.
_MAX_FITS_CHUNK_BYTES = 2**27
_HDF5_MARK, _HDF5_PLACES = b"\x89HDF\r\n\x1a\n", (0, 512, 1024, 2048, 4096)


@contextmanager
def open_tables(
    path: Path, layout: TableLayout, keys: Sequence[str], columns: Sequence[str]
) -> Iterator[list[StoredTable]]:
    """List a file's tables. A text header has one of `keys`; in HDF5, `columns` may lie in several groups."""
    check_file(path)
    try:
        with path.open("rb") as file:
            start = file.read(8192)
        if compressed := start.startswith(b"\x1f\x8b"):
            with gzip.open(path) as unpacked:
                start = unpacked.read(8192)
        if start.startswith(b"SIMPLE  ="):
            yield _fits_tables(path, compressed)
        elif any(start.startswith(_HDF5_MARK, place) for place in _HDF5_PLACES):
            import h5py  # slow to import

            from spt_des_likelihood.dataset.tables.hdf5 import hdf5_tables

            with h5py.File(path, "r") as opened:
                yield hdf5_tables(path, opened, layout, columns)
        elif start.startswith(b"PAR1"):
            from pyarrow.parquet import ParquetFile

            with ParquetFile(path, pre_buffer=False, buffer_size=2**20) as opened:
                yield [_parquet_table(path, opened)]
        elif b"<VOTABLE" in start:
            yield _vo_tables(path)
        elif compressed and start.startswith(b"# %ECSV"):
            yield [StoredTable.of(_read_with_astropy(path, path, format="ascii.ecsv"))]
        else:
            yield [StoredTable.of(_text_table(path, layout, keys))]
    except InputError:
        raise
    except (OSError, ValueError, TypeError, KeyError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the table cannot be read; is the file whole? ({error})") from None


def _text_table(path: Path, layout: TableLayout, keys: Sequence[str]) -> Table:
    lines = read_text(path, MAX_TABLE_BYTES).replace("\N{MINUS SIGN}", "-").split("\n")
    if lines[0].startswith("# %ECSV"):
        return _read_with_astropy(path, lines, format="ascii.ecsv")
    return read_delimited(path, lines, keys, layout.headings)


def _read_with_astropy(path: Path, content: Any, **options: Any) -> Table:
    import astropy.table  # slow to import, and plain text does not need it

    check_file(path, MAX_TABLE_BYTES)
    with warnings.catch_warnings(action="ignore"):
        return _from_astropy(path, astropy.table.Table.read(content, **options))


def _from_astropy(path: Path, table: Any) -> Table:
    return Table(path, table.colnames, list(table.itercols()))


def _vo_tables(path: Path) -> list[StoredTable]:
    from astropy.io import votable

    check_file(path, MAX_TABLE_BYTES)
    with warnings.catch_warnings(action="ignore"):
        return [
            StoredTable.of(_from_astropy(path, each.to_table()), number, each.name or each.ID or "")
            for number, each in enumerate(votable.parse(str(path), verify="ignore").iter_tables(), start=1)
        ]


def _fits_tables(path: Path, compressed: bool) -> list[StoredTable]:
    from astropy.io import fits

    def stored(number: int, hdu: Any) -> StoredTable:
        options = {"format": "fits", "hdu": number, "unit_parse_strict": "silent"}
        stream = partial(_fits_stream, path, number, hdu.header, hdu.columns)
        return StoredTable(
            number,
            hdu.name,
            hdu.columns.names,
            partial(_read_with_astropy, path, path, **options),
            stream if isinstance(hdu, fits.BinTableHDU) and not compressed else None,
        )

    with warnings.catch_warnings(action="ignore"), fits.open(path) as file:
        kinds = fits.BinTableHDU, fits.TableHDU
        return [stored(number, hdu) for number, hdu in enumerate(file) if isinstance(hdu, kinds)]


def _fits_stream(
    path: Path, place: int, header: Any, described: Any, headings: Sequence[str], rows: int
) -> Stream:
    from astropy.io import fits

    names = [heading_of(path, name, described.names) for name in headings]
    units, nulls = ([getattr(described[name], key) for name in names] for key in ("unit", "null"))
    rows = max(1, min(rows, _MAX_FITS_CHUNK_BYTES // header["NAXIS1"]))

    def read(start: int) -> Table:
        # Each chunk maps the file anew, or the pages already read would count as memory in use.
        with fits.open(path, memmap=True, character_as_bytes=True) as file:
            part = file[place].data[start : start + rows]
            copies = [np.array(part[name]) for name in names]
            del part, file[place].data  # or astropy would copy the whole table as it closes
        columns = [
            c if null is None else np.ma.masked_equal(c, null) for c, null in zip(copies, nulls, strict=True)
        ]
        return Table(path, headings, columns, units=units)

    return Stream(header["NAXIS2"], map(read, range(0, header["NAXIS2"], rows)))


def _parquet_table(path: Path, file: Any) -> StoredTable:
    schema = file.schema_arrow

    def converted(headings: Sequence[str], piece: Any) -> Table:
        names = [heading_of(path, name, schema.names) for name in headings]
        units = [(schema.field(name).metadata or {}).get(b"unit") or noted.get(name) for name in names]
        return Table(path, headings, [_from_arrow(piece[name]) for name in names], units=units)

    def stream(headings: Sequence[str], rows: int) -> Stream:
        names = [heading_of(path, name, schema.names) for name in headings]
        pieces = file.iter_batches(rows, columns=names, use_threads=False)
        return Stream(file.metadata.num_rows, map(partial(converted, headings), pieces))

    def whole() -> Table:
        check_file(path, MAX_TABLE_BYTES)
        return converted(schema.names, file.read(use_threads=False))

    noted = astropy_units((schema.metadata or {}).get(b"table_meta_yaml", b"").splitlines())
    return StoredTable(1, "", schema.names, whole, stream)


def _from_arrow(column: Any) -> Any:
    values = column.to_numpy(zero_copy_only=False)
    return np.ma.array(values, mask=np.asarray(column.is_null())) if column.null_count else values
