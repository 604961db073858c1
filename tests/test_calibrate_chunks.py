"""Streaming large tables."""

import astropy.table
import h5py
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from spt_des_likelihood import InputError
from spt_des_likelihood.dataset.tables.chunks import count_rows, read_chunks

COLUMNS = {"RA": np.linspace(0, 6, 25), "bin": np.arange(25), "name": np.array([f"c{n}" for n in range(25)])}


def write(path):
    if path.suffix == ".parquet":
        table = pyarrow.table(COLUMNS)
        schema = table.schema.set(0, table.schema.field(0).with_metadata({"unit": "rad"}))
        pyarrow.parquet.write_table(table.cast(schema), path, row_group_size=7)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            for name, values in COLUMNS.items():
                file[f"catalog/unsheared/{name}"] = values.astype("S") if name == "name" else values
            file["catalog/unsheared/RA"].attrs["unit"] = "radians"
    else:
        astropy.table.Table(COLUMNS, units={"RA": "rad"}).write(path)
    return path


@pytest.mark.parametrize("suffix", [".fits", ".h5", ".parquet", ".ecsv"])
def test_chunks_join_up_to_the_table_with_its_units(tmp_path, suffix):
    path = write(tmp_path / f"table{suffix}")
    chunks = list(read_chunks(path, ["ra", "BIN", "name"], rows=10))
    assert len(chunks) == (1 if suffix == ".ecsv" else 3)
    assert count_rows(path, ["ra"]) == 25
    assert np.concatenate([c.numbers("ra", unit="deg") for c in chunks]) == pytest.approx(
        np.degrees(COLUMNS["RA"])
    )
    assert np.concatenate([c.numbers("bin") for c in chunks]).tolist() == COLUMNS["bin"].tolist()
    assert np.concatenate([c.text("name") for c in chunks]).tolist() == COLUMNS["name"].tolist()


@pytest.mark.filterwarnings("ignore:File may have been truncated")
@pytest.mark.parametrize("suffix", [".fits", ".h5", ".parquet"])
def test_a_missing_column_or_a_broken_file_is_named(tmp_path, suffix):
    path = write(tmp_path / f"table{suffix}")
    with pytest.raises(InputError, match="there is no column 'dec'"):
        count_rows(path, ["ra", "dec"])
    path.write_bytes(path.read_bytes()[: -2800 if suffix == ".fits" else -100])
    with pytest.raises(InputError, match="cannot be read"):
        list(read_chunks(path, ["ra"]))


def test_hdf5_columns_are_fields_or_unique_endings_of_paths(tmp_path):
    with h5py.File(write(tmp_path / "table.h5"), "a") as file:
        file["catalog/sheared"] = np.rec.fromarrays([np.ones(25)], names="bin")
        file["short"] = np.ones(3)
    (chunk,) = read_chunks(tmp_path / "table.h5", ["sheared/bin", "unsheared/bin"])
    assert (chunk.numbers("sheared/bin").sum(), chunk.numbers("unsheared/bin").sum()) == (25, 300)
    with pytest.raises(InputError, match="which table is meant, of: /catalog/sheared, /catalog/unsheared"):
        count_rows(tmp_path / "table.h5", ["bin"])
    with pytest.raises(InputError, match="'short' has 3 rows"):
        count_rows(tmp_path / "table.h5", ["ra", "short"])
