"""Bad input is named; untidy input is read as if it were clean."""

import csv
import re

import numpy as np
import pytest
import yaml
from astropy.table import Table
from conftest import spt_des

from spt_des_likelihood import ClusterLikelihood, InputError, read_dataset, read_values
from spt_des_likelihood.dataset import documents
from spt_des_likelihood.dataset.tables import files as table_files

TABLES = ["fields", "richness_cuts", "clusters", "des_profiles", "des_source_redshifts"]
TABLES += ["hst_lenses", "hst_profiles", "hst_source_redshifts"]


def set_cell(path, row, column, value):
    rows = list(csv.reader(path.read_text().splitlines()))
    rows[row][rows[0].index(column)] = value
    path.write_text("".join(",".join(cells) + "\n" for cells in rows))


def edit(path, change):
    path.write_bytes(change(path.read_text()).encode())


@pytest.mark.parametrize(
    ("name", "row", "column", "value", "message"),
    [
        ("clusters", 2, "field", "sz_shalow", "unknown field 'sz_shalow'; did you mean 'sz_shallow'"),
        ("clusters", 2, "xi", "4.1", "'xi' is 4.1, below the cut of 4.5"),
        ("des_source_redshifts", 2, "redshift", "#DIV/0!", "'#DIV/0!', not a number"),
        ("clusters", 2, "richness", "5", "'richness' is 5, below the cut"),
        ("clusters", 2, "richness", "", "'richness' is missing"),
        ("clusters", 2, "richness", "-99", "'richness' is -99"),
        ("clusters", 2, "redshift", "0.1", "'redshift' is 0.1"),
        ("clusters", 2, "redshift", "", "'redshift' is missing"),
        ("clusters", 2, "xi", "nan", "must be finite"),
        ("des_profiles", 3, "g_t_error", "1e-200", "it must be from 1e-05"),
        ("clusters", 2, "xi", "inf", "must be finite"),
        ("clusters", 2, "xi", "high", "'high', not a number"),
        ("clusters", 2, "name", "mock-01", "duplicate name, already in row 1"),
        ("clusters", 2, "name", "", "'name' is empty"),
        ("fields", 2, "area_deg2", "-1", "'area_deg2' is -1"),
        ("fields", 2, "name", "SZ_shallow", "duplicate name"),
        ("fields", 2, "richness_cut", "shalow", "unknown richness cut 'shalow'"),
        ("des_profiles", 3, "g_t_error", "-0.1", "'g_t_error' is -0.1; it must be above 0"),
        ("des_profiles", 3, "g_t", "-99", "'g_t' is -99"),
        ("des_profiles", 3, "cluster", "nobody", "unknown cluster 'nobody'"),
        ("des_profiles", 3, "weight_4", "-1", "'weight_4' is -1"),
        ("des_profiles", 3, "rescale_4", "0", "its 'rescale' is 0"),
        ("des_source_redshifts", 4, "bin_2", "-1", "'bin_2' is -1"),
        ("richness_cuts", 2, "redshift", "0.25", "in an earlier row"),
    ],
)
def test_a_bad_cell_is_named_with_its_file_and_row(folder, name, row, column, value, message):
    set_cell(folder / f"{name}.csv", row, column, value)
    run = spt_des("evaluate", folder, folder / "truth.ini")
    assert run.exit_code == 1
    assert f"{name}.csv, row {row}, line {row + 1}" in run.stderr
    assert message in run.stderr


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (
            "dataset.yaml",
            lambda text: text.replace("zeta_min", "zeta_mni"),
            "unknown key 'zeta_mni'; did you mean 'zeta_min'",
        ),
        (
            "dataset.yaml",
            lambda text: text.replace("center", "centre"),
            "'des_lensing.centre'; did you mean 'center'",
        ),
        ("dataset.yaml", lambda text: text.replace("dnf", "sompz"), "'des_lensing.photo_z' is 'sompz'"),
        ("dataset.yaml", lambda text: text.replace("radius: 0.5", "radius: 0.6"), "0.5 or 0.8"),
        ("dataset.yaml", lambda text: text.replace("format: 1", "format: 2"), "'format'"),
        ("dataset.yaml", lambda text: text + "zeta_min: 2\n", "'zeta_min' is given twice"),
        ("dataset.yaml", lambda text: text + "blind: !!python/name:os.getcwd\n", "not valid YAML"),
        ("dataset.yaml", lambda text: "", "key: value"),
        ("clusters.csv", lambda text: text.replace("redshift", "z"), "no column 'redshift'"),
        ("clusters.csv", lambda text: text.splitlines()[0], "there are 0 clusters"),
        ("clusters.csv", lambda text: text[: text.rindex(",", 0, -40)], "cells"),
        ("clusters.csv", lambda text: "", "no header line"),
        ("clusters.csv", lambda text: text.replace("richness", "richnes"), "'richnes' but no 'richness'"),
        ("dataset.yaml", lambda text: text + "blind: 2024-13-45\n", "not valid YAML"),
        ("fields.csv", lambda text: text.replace("richness_cut", "cut"), "no column 'richness_cut'"),
        ("richness_cuts.csv", lambda text: text.replace("1.79", "1.5"), "cover the redshift_range"),
        ("des_profiles.csv", lambda text: text + text.splitlines()[1], "duplicate annulus"),
        ("des_profiles.csv", lambda text: text.replace("rescale_3", "rescale_9"), "no column 'rescale_3'"),
        ("truth.ini", lambda text: text.replace("0.83", "0,83"), "sigma_8 is '0,83'"),
        ("truth.ini", lambda text: text.replace("mass_slope", "slope", 1), "unknown parameter 'slope'"),
        ("truth.ini", lambda text: text.replace("h0 = 0.7\n", ""), "Hubble constant"),
    ],
)
def test_a_bad_file_is_named(folder, name, change, message):
    edit(folder / name, change)
    run = spt_des("evaluate", folder, folder / "truth.ini")
    assert run.exit_code == 1
    assert name in run.stderr
    assert message in run.stderr


def semicolons_and_decimal_commas(text):
    return text.replace(",", ";").replace(".", ",")


UNTIDY = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": semicolons_and_decimal_commas,
    "upper case": str.upper,
    "spaces": lambda text: text.replace(",", " , "),
    "title": lambda text: "Clusters by redshift and xi, with g_t\n2024 release\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n,,,\n"),
    "comments": lambda text: "# " + text + "# the end\n",
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "stray quote": lambda text: (
        text.replace("\n", ",note\n", 1).replace("\n", ',"merger\n').replace(',"merger', "", 1)
    ),
    "numbered names": lambda text: text.replace("mock-", "#"),
    "typeset minus": lambda text: re.sub(r",-(?=\d)", ",\N{MINUS SIGN}", text),
    "extra column": lambda text: text.replace("\n", ",note\n"),
}


@pytest.mark.parametrize("form", UNTIDY)
def test_untidy_tables_give_the_same_bits(folder, truth, form):
    clean = ClusterLikelihood(folder).ln_likelihood(truth)
    for name in TABLES:
        edit(folder / f"{name}.csv", UNTIDY[form])
    assert ClusterLikelihood(folder).ln_likelihood(truth) == clean


def test_nan_stands_for_an_unmeasured_richness(folder, truth):
    clean = ClusterLikelihood(folder).ln_likelihood(truth)
    edit(folder / "clusters.csv", lambda text: text.replace(",,", ",nan,"))
    assert "nan" in (folder / "clusters.csv").read_text()
    assert ClusterLikelihood(folder).ln_likelihood(truth) == clean


def test_a_depth_for_a_renamed_survey_is_refused(folder):
    edit(folder / "fields.csv", lambda text: text.replace(",ecs,", ",spt-ecs,"))
    assert "did you mean 'spt-ecs'" in spt_des("evaluate", folder, folder / "truth.ini").stderr


def test_a_comma_that_may_mark_thousands_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("name;area_deg2\na;1,688\n")
    with pytest.raises(InputError, match="'1,688', not a number"):
        table_files.read_table(tmp_path / "t.csv", "name").numbers("area_deg2")


@pytest.mark.parametrize(
    ("suffix", "astropy_format"), [("fits", "fits"), ("ecsv", "ascii.ecsv"), ("xml", "votable")]
)
def test_other_formats_and_their_units(folder, truth, suffix, astropy_format):
    clean = ClusterLikelihood(folder).ln_likelihood(truth)
    for name in TABLES:
        converted = Table.read(folder / f"{name}.csv")
        if name == "des_profiles":
            converted["theta_arcmin"] = converted["theta_arcmin"] / 60
            converted["theta_arcmin"].unit = "deg"
        converted.write(folder / f"{name}.{suffix}", format=astropy_format)
        (folder / f"{name}.csv").unlink()
    edit(folder / "dataset.yaml", lambda text: text.replace(".csv", f".{suffix}"))
    assert ClusterLikelihood(folder).ln_likelihood(truth) == pytest.approx(clean, abs=1e-7)


def test_an_oversized_table_is_refused_unread(folder):
    with (folder / "clusters.csv").open("ab") as file:
        file.truncate(documents.MAX_TABLE_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        read_dataset(folder)


def test_a_calibration_file_stands_in_for_the_published_table(folder, truth, tmp_path):
    own = read_dataset(folder).survey.des_lensing.calibration.mass_bias.model_dump()
    own["ln_bias"] = (np.array(own["ln_bias"]) + own["bias_error_2"]).tolist()
    shifted = truth | {"des_lensing": truth["des_lensing"] | {"bias_2": 1.0}}
    expected = ClusterLikelihood(folder).ln_likelihood(shifted)
    (folder / "own.yaml").write_text(yaml.safe_dump({"mass_bias": own}))
    edit(
        folder / "dataset.yaml", lambda text: text.replace("  center:", "  calibration: own.yaml\n  center:")
    )
    assert ClusterLikelihood(folder).ln_likelihood(truth) == pytest.approx(expected, abs=1e-8)
    spt_des("mock", tmp_path / "twin", "--seed", 0, "--like", folder)
    assert read_dataset(tmp_path / "twin").survey.des_lensing.calibration.mass_bias.ln_bias == own["ln_bias"]


def test_annuli_inside_the_calibrated_radius_are_left_out_and_reported(folder):
    everything = read_dataset(folder)
    edit(folder / "dataset.yaml", lambda text: text.replace("radius: 0.5", "radius: 0.8"))
    outer = read_dataset(folder)
    dropped = len(everything.des_profiles.cluster) - len(outer.des_profiles.cluster)
    assert dropped == len(np.unique(everything.des_profiles.cluster))
    assert f"{dropped} of" in spt_des("evaluate", folder, folder / "truth.ini").stderr


def test_values_follow_cosmosis(tmp_path):
    (tmp_path / "v.ini").write_text(
        "\ufeff[SZ_Relation]\nScatter = 0.1 0.2 0.5 ; a comment\nmass_slope = 1 2\n"
    )
    assert read_values(tmp_path / "v.ini") == {"sz_relation": {"scatter": 0.2, "mass_slope": 1.5}}


def test_import_names_the_missing_files(tmp_path):
    run = spt_des("import", "spt-des-y3", tmp_path, tmp_path / "out")
    assert "MCMF_lambda_min.txt" in run.stderr
    assert not list(tmp_path.iterdir())
