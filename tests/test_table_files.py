"""Tables as surveys publish them: their formats, encodings and units, and what dataset.yaml says of them."""

import csv
import gzip
import json
import shutil

import h5py
import numpy as np
import pytest
import yaml
from astropy.io import fits, votable
from astropy.table import Table
from conftest import ROOT, spt_des

from spt_des_likelihood import InputError, draw_mock, read_dataset, read_survey
from spt_des_likelihood.calibration.inputs import read_input
from spt_des_likelihood.calibration.step import CalibrationStep
from spt_des_likelihood.dataset.digests import data_digest
from spt_des_likelihood.dataset.tables.chunks import read_chunks
from spt_des_likelihood.dataset.tables.files import read_table, write_table
from spt_des_likelihood.dataset.tables.units import MASS, conversion_factor

CLUSTERS = {"name": ["a", "b", "c"], "field": ["all"] * 3, "redshift": [0.3, 0.4, 0.5], "xi": [6.0, 7.0, 8.0]}
PUBLIC = {
    "ID": ["a", "b", "c", "d", "e"],
    "Z": np.array([0.3, -1, 0.5, 0.6, 0.7], dtype=np.float32),
    "SNR": [6.0, 7.0, 8.0, 4.0, 9.0],
    "LAMBDA": [-99.0, 40, 50, 60, 70],
    "FLAG": ["good", "good", "Fair", "good", "bad"],
}
DESCRIBED = {
    "columns": {"name": "ID", "redshift": "Z", "xi": "SNR", "richness": "LAMBDA"},
    "constants": {"field": "all"},
    "missing": {"redshift": -1, "LAMBDA": [-99, 0]},
    "cuts": ["xi > 5", "Z >= 0.3", "FLAG in (good, fair)"],
}


def dataset(folder, clusters, **keys):
    (folder / "fields.csv").write_text(
        "name,survey,area_deg2,gamma,redshift_slope_offset,xi_min\nall,sz,100,1,0,5\n"
    )
    manifest = {"format": 1, "mass_definition": "200c", "redshift_range": [0.01, 2], "zeta_min": 1}
    manifest |= {"fields": "fields.csv", "clusters": clusters} | keys
    (folder / "dataset.yaml").write_text(yaml.safe_dump(manifest))
    return read_dataset(folder)


def write_several(path, tables):
    if path.suffix == ".fits":
        hdus = [fits.BinTableHDU(Table(each), name=name) for name, each in tables.items()]
        fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path)
    elif path.suffix == ".xml":
        file = votable.tree.VOTableFile()
        file.resources.append(votable.tree.Resource())
        for name, each in tables.items():
            file.resources[0].tables.append(votable.tree.TableElement.from_table(file, Table(each)))
            file.resources[0].tables[-1].name = name
        file.to_xml(str(path))
    else:
        for name, each in tables.items():
            Table(each).write(path, path=name, append=True)


@pytest.mark.parametrize("name", ["c.fits", "c.xml", "c.h5"])
def test_of_two_tables_that_fit_one_must_be_named(tmp_path, name):
    second = CLUSTERS | {"xi": [16.0, 17.0, 18.0]}
    write_several(tmp_path / name, {"head": {"card": [1]}, "north": CLUSTERS, "south": second})
    with pytest.raises(InputError, match=r"(?i)which table is meant, of: .*north.*south.*extension"):
        dataset(tmp_path, name)
    with pytest.raises(InputError, match="which table is meant"):
        list(read_chunks(tmp_path / name, ["xi"]))
    with pytest.raises(InputError, match="no table in the extension 'west'"):
        dataset(tmp_path, {"file": name, "extension": "west"})
    assert dataset(tmp_path, {"file": name, "extension": "South"}).clusters.xi.tolist() == second["xi"]


@pytest.mark.parametrize("suffix", [".fits", ".xml", ".h5", ".parquet", ".ecsv", ".csv", ".fits.gz"])
def test_the_content_tells_the_format_and_the_columns_tell_the_table(tmp_path, suffix):
    path = tmp_path / f"c{suffix.removesuffix('.gz')}"
    if path.suffix in (".fits", ".xml", ".h5"):
        write_several(path, {"LDAC_IMHEAD": {"card": [1]}, "LDAC_OBJECTS": CLUSTERS})
    else:
        Table(CLUSTERS).write(path)
    misnamed = tmp_path / ("c.cat" if suffix != ".csv" else "c.fits")
    misnamed.write_bytes(gzip.compress(path.read_bytes()) if suffix.endswith("gz") else path.read_bytes())
    assert dataset(tmp_path, misnamed.name).clusters.xi.tolist() == CLUSTERS["xi"]
    assert next(read_chunks(misnamed, ["xi", "name"])).text("name").tolist() == CLUSTERS["name"]


def test_hdf5_links_are_followed_and_survive_a_copy(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["snr"] = CLUSTERS["xi"]
    with h5py.File(tmp_path / "c.h5", "w") as file:
        file["store/z"], file["table/name"] = CLUSTERS["redshift"], CLUSTERS["name"]
        file["table/redshift"], file["table/xi"] = (
            h5py.SoftLink("/store/z"),
            h5py.ExternalLink("other.h5", "snr"),
        )
        file["alias"], file["table/up"] = h5py.SoftLink("/table"), h5py.SoftLink("/")
    dataset(tmp_path, {"file": "c.h5", "constants": {"field": "all"}})
    copy(tmp_path, tmp_path / "copy")
    assert next(read_chunks(tmp_path / "c.h5", ["xi", "z"])).numbers("xi").tolist() == CLUSTERS["xi"]
    (tmp_path / "other.h5").unlink()
    assert read_dataset(tmp_path / "copy").clusters.xi.tolist() == CLUSTERS["xi"]
    with pytest.raises(InputError, match="xi' leads nowhere"):
        list(read_chunks(tmp_path / "c.h5", ["xi"]))


def copy(folder, destination):
    """As each step of `calibrate` makes one."""
    destination.mkdir()
    CalibrationStep("shear", read_input(folder), {}, [], None, {}, {})._write_dataset(destination)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["é", "Peña", "12°", "Ångström"])
def test_excels_encodings_give_the_same_text(tmp_path, encoding, name):
    (tmp_path / "t.txt").write_bytes(f"name\txi\r\n{name}\t5.5\r\n".encode(encoding))
    table = read_table(tmp_path / "t.txt", "xi")
    assert (table.text("name")[0], table.numbers("xi")[0]) == (name, 5.5)


@pytest.mark.parametrize(
    ("unit", "factor"),
    [("None", 1), ("---", 1), ("Msun/h", 1), ("h^-1 M_sun", 1), ("10^14 solMass / littleh", 1e14)],
)
def test_a_stated_unit_of_mass_is_read(tmp_path, unit, factor):
    fits.BinTableHDU.from_columns([fits.Column("m", "D", unit, array=[2.0])]).writeto(tmp_path / "t.fits")
    for table in (read_table(tmp_path / "t.fits", "m"), next(read_chunks(tmp_path / "t.fits", ["m"]))):
        assert table.numbers("m", unit=MASS) == pytest.approx([2 * factor])


def test_no_value_of_h_is_assumed():
    with pytest.raises(InputError, match="no value of h is assumed"):
        conversion_factor("Msun", MASS)


@pytest.mark.parametrize("suffix", [".fits", ".h5", ".parquet"])
def test_the_units_that_astropy_saves_are_read(tmp_path, suffix):
    options = {"path": "t", "serialize_meta": True} if suffix == ".h5" else {}
    Table({"theta": [1.0]}, units={"theta": "deg"}).write(tmp_path / f"t{suffix}", **options)
    assert read_table(tmp_path / f"t{suffix}", "theta").numbers("theta", unit="arcmin") == pytest.approx([60])


def test_a_name_is_never_a_formula_and_reads_back(tmp_path):
    names = ["=1+1", "+a", "-2", "@b", "'=c", "#d", "'e", "f-g"]
    write_table(tmp_path / "t.csv", {"name": names, "=x": -np.ones(8)})
    rows = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))
    assert [row[0] for row in rows[1:]] == ["'=1+1", "'+a", "'-2", "'@b", "''=c", "'#d", "'e", "f-g"]
    assert (rows[0][1], rows[1][1]) == ("'=x", "-1.0")
    table = read_table(tmp_path / "t.csv", "name")
    assert (table.text("name").tolist(), table.names) == (names, ["name", "=x"])


@pytest.mark.parametrize("name", ["c.fits", "c.csv", "c.parquet"])
def test_a_public_catalogue_is_read_as_described(tmp_path, name):
    Table(PUBLIC).write(tmp_path / name)
    found = dataset(tmp_path, {"file": name} | DESCRIBED)
    assert found.clusters.name.tolist() == ["a", "c"]
    np.testing.assert_array_equal(found.clusters.richness, [np.nan, 50])
    assert found.notes == [
        f"{tmp_path / name}: 3 of 5 rows are left out: 1 by 'xi > 5', 1 by 'Z >= 0.3', "
        "1 by 'FLAG in (good, fair)'"
    ]
    copy(tmp_path, tmp_path / "copy")
    assert data_digest(read_dataset(tmp_path / "copy")) == data_digest(found)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cuts": ["__import__('os').getcwd()"]}, "write one condition"),
        ({"cuts": ["xi > 5 and Z > 0.3"]}, "write one condition"),
        ({"cuts": ["FLAG != bad or good"]}, "a cut of its own"),
        ({"cuts": ["xi != SNR"]}, "cannot be a value of 'xi'"),
        ({"cuts": ["FLAG > 2"]}, "row 1.*needs a number"),
        ({"cuts": ["quality > 2"]}, "no column 'quality'"),
        ({"cuts": ["xi > 50"]}, "5 of 5 rows are left out.*loosen"),
        ({"cuts": ["Z is given"]}, r"row 4 \(d\): 'xi' is 4"),
        ({"cuts": ["xi > 5"]}, r"row 2 \(b\): 'redshift' is missing"),
        ({"columns": DESCRIBED["columns"] | {"z_error": "Z"}}, "'z_error', but no such column is read"),
        ({"columns": DESCRIBED["columns"] | {"richness": "L"}}, "no column 'L'"),
        ({"constants": {"field": "all", "flag": 1}}, "the file has that column"),
        ({"colums": {}}, "unknown key 'clusters.colums'; did you mean 'columns'"),
    ],
)
def test_a_wrong_description_is_named(tmp_path, change, message):
    Table(PUBLIC).write(tmp_path / "c.fits")
    with pytest.raises(InputError, match=message):
        dataset(tmp_path, {"file": "c.fits"} | DESCRIBED | change)


def test_a_mock_like_a_described_dataset_has_plain_tables(tmp_path):
    (tmp_path / "f.txt").write_text("big 108000 1\nsmall 3600 1\nclosed 3600 0\n")
    fields = {"file": "f.txt", "headings": ["name", "area_deg2", "open"], "cuts": "open == 1"}
    fields["constants"] = {"survey": "sz", "gamma": 1, "redshift_slope_offset": 0, "xi_min": 5}
    fields["units"] = {"area_deg2": "arcmin2"}
    write_table(tmp_path / "c.csv", CLUSTERS | {"field": ["big"] * 3})
    dataset(tmp_path, "c.csv", fields=fields, redshift_range=[0.25, 2])
    draw_mock(1, survey=read_survey(tmp_path)).write(tmp_path / "mock")
    survey = read_dataset(tmp_path / "mock").survey
    assert (survey.manifest.fields, survey.manifest.clusters) == ("fields.csv", "clusters.csv")
    assert survey.fields.area_deg2 == pytest.approx([30, 1])


def test_the_spt_sz_catalogue_loads_unedited(shared, tmp_path):
    path = str(shared / "data/spt_sz_2019/SPT2500d.fits")
    common = {"file": path, "cuts": ["xi >= 5", "redshift >= 0.25"]}
    columns = {"name": ["SPT_ID", "field"], "redshift_error": "redshift_err", "ra_deg": "RA"}
    fields = str(ROOT / "data/spt_sz_survey/fields.csv")
    found = dataset(tmp_path, common | {"columns": columns}, fields=fields)
    assert spt_des("import", "spt-sz-2019", shared / "data/spt_sz_2019", tmp_path / "sz").exit_code == 0
    assert found.clusters.xi.tolist() == read_dataset(tmp_path / "sz").clusters.xi.tolist()


def test_plancks_catalogue_loads_unedited(shared, tmp_path):
    shutil.copyfile(shared / "data/planck_2015/SZ_cat.txt", tmp_path / "SZ_cat.txt")
    clusters = {"file": "SZ_cat.txt", "headings": ["redshift", "redshift_error", "xi"], "missing": -1}
    clusters |= {"columns": {"name": "row_number"}, "constants": {"field": "all"}}
    found = dataset(tmp_path, clusters | {"cuts": "redshift is given"})
    assert len(found.clusters.xi) == 432
    assert "6 of 438 rows are left out" in found.notes[0]


def test_a_released_dataset_keeps_the_digest_that_its_chains_hold(shared):
    released = shared / "released/0.1.0"
    stored = json.loads((released / "output/emcee.inputs.json").read_text())["data"]
    assert data_digest(read_dataset(released / "stored")) == stored
