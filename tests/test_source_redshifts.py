"""What the rows of an n(z) mean, for DES and for pointed lensing."""

import numpy as np
import pytest
import yaml
from astropy.io import fits
from astropy.table import Table

from spt_des_likelihood import InputError, read_dataset, read_survey
from spt_des_likelihood.dataset.folder import write_dataset
from spt_des_likelihood.dataset.tables.files import write_table

EVEN, UNEVEN = np.arange(0, 4.01, 0.05), np.geomspace(0.01, 4, 300)
#: Of `density`.
MEAN = 1.2
both_kinds = pytest.mark.parametrize("kind", ["des", "hst"])


def density(redshift):
    return redshift**2 * np.exp(-((redshift * 2 / np.sqrt(np.pi) / MEAN) ** 2))


def declare(folder, kind, entry):
    manifest = yaml.safe_load((folder / "dataset.yaml").read_text())
    (manifest["des_lensing"] if kind == "des" else manifest["pointed_lensing"]["hst"])["source_redshifts"] = (
        entry
    )
    (folder / "dataset.yaml").write_text(yaml.safe_dump(manifest))
    return read_dataset(folder)


def read(folder, kind, redshift, values, /, **keys):
    names = ["bin_2", "bin_3", "bin_4"] if kind == "des" else ["count"]
    columns = {"sample": ["blue"] * len(values), "redshift": redshift} | dict.fromkeys(names, values)
    write_table(folder / "nz.csv", columns)
    return declare(folder, kind, {"file": "nz.csv"} | keys if keys else "nz.csv")


def mean(dataset, kind):
    sources = (
        dataset.survey.des_lensing.sources if kind == "des" else dataset.survey.programmes["hst"].samples[0]
    )
    return np.average(sources.redshift, weights=np.atleast_2d(sources.counts)[0])


@both_kinds
def test_an_uneven_grid_is_refused_until_its_values_are_named(folder, tmp_path, kind):
    with pytest.raises(InputError, match=r"nz.csv: .*unevenly spaced.*values: counts \(or density\)"):
        read(folder, kind, UNEVEN, density(UNEVEN))
    counted = read(folder, kind, UNEVEN, density(UNEVEN) * UNEVEN, values="counts")
    found = read(folder, kind, UNEVEN, density(UNEVEN), values="density")
    (tmp_path / "copy").mkdir()
    write_dataset(found, tmp_path / "copy")
    for each in (counted, found, read_dataset(tmp_path / "copy")):
        assert mean(each, kind) == pytest.approx(MEAN, abs=1e-3)


@both_kinds
def test_edges_are_refused_until_they_are_named(folder, kind):
    counts = density(EVEN[1:] - 0.025)
    with pytest.raises(InputError, match=r"may be the cells' edges.*lower_edges"):
        read(folder, kind, EVEN[:-1], counts)
    for found in (
        read(folder, kind, EVEN[:-1], counts, redshifts="lower_edges"),
        read(folder, kind, EVEN[1:], counts, redshifts="upper_edges"),
        read(folder, kind, EVEN, density(EVEN)),
    ):
        assert mean(found, kind) == pytest.approx(MEAN, abs=1e-3)


def test_a_column_that_the_file_calls_an_edge_is_not_taken_for_centres(folder):
    write_table(folder / "nz.csv", {"Z_LOW": EVEN[4:], "N": density(EVEN[4:])})
    entry = {
        "file": "nz.csv",
        "columns": {"redshift": "Z_LOW", "count": "N"},
        "constants": {"sample": "blue"},
    }
    with pytest.raises(InputError, match="may be the cells' edges"):
        declare(folder, "hst", entry)


@both_kinds
def test_sources_in_front_of_the_lenses_are_refused_whatever_their_tail(folder, kind):
    with pytest.raises(InputError, match=r"no source .*behind"):
        read(folder, kind, EVEN[1:], np.exp(-0.5 * ((EVEN[1:] - 0.1) / 0.04) ** 2))


@both_kinds
def test_only_a_slight_dip_below_0_is_cut_off(folder, kind):
    values = density(EVEN[1:])
    assert mean(read(folder, kind, EVEN[1:], values - 1e-6), kind) == pytest.approx(MEAN, abs=1e-3)
    with pytest.raises(InputError, match="it must be 0 or more"):
        read(folder, kind, EVEN[1:], values - 1e-2)


def test_a_dataset_reads_the_sources_of_a_two_point_file(folder):
    low, high = UNEVEN[:-1], UNEVEN[1:]
    middle = (low + high) / 2

    def extension(name, values):
        columns = {"Z_LOW": low, "Z_MID": middle, "Z_HIGH": high} | {f"BIN{n}": values for n in (1, 2, 3, 4)}
        return fits.BinTableHDU(Table(columns), name=name)

    tables = extension("nz_lens", density(3 * middle)), extension("nz_source", density(middle) - 1e-7)
    fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(folder / "2pt.fits")
    assert mean(declare(folder, "des", "2pt.fits"), "des") == pytest.approx(MEAN, abs=1e-3)
    assert read_survey(folder).des_lensing.sources.bins == [2, 3, 4]


def test_a_magnification_table_without_rows_is_not_taken_for_no_correction(folder):
    (folder / "factors.csv").write_text("sample,convergence,factor\n")
    path = folder / "dataset.yaml"
    path.write_text(path.read_text().replace("  hst:\n", "  hst:\n    magnification: factors.csv\n"))
    with pytest.raises(InputError, match=r"factors\.csv: the table has no rows"):
        read_dataset(folder)
