"""The tutorial from end to end, and what each step recovers of the mock sky."""

import contextlib
import json
import re
import shlex

import numpy as np
import pytest
import yaml
from conftest import ROOT, spt_des

from spt_des_likelihood import InputError, calibrate_contamination, read_dataset, read_survey, read_values
from spt_des_likelihood.calibration.contamination.decomposition import regularisation
from spt_des_likelihood.calibration.mass_bias.systematics import contamination_samples
from spt_des_likelihood.dataset.calibration import Contamination
from spt_des_likelihood.dataset.tables.files import read_table
from spt_des_likelihood.lensing.wide.members import member_fraction
from spt_des_likelihood.mocks.sky import CENTRES, MEMBER_REDSHIFTS
from spt_des_likelihood.mocks.sky_galaxies import MEAN_RESPONSE, SELECTION_RESPONSE


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """Its folder, and what each step and the fit found."""
    folder, found = tmp_path_factory.mktemp("tutorial") / "run", {}
    spt_des("init", folder)
    with contextlib.chdir(folder):
        for line in re.findall(r"^spt-des (.*)", (ROOT / "docs/tutorial.md").read_text(), re.MULTILINE):
            words = shlex.split(line)
            prints_results = words[0] in ("calibrate", "fit")
            run = spt_des(*words, *["--json"] * prints_results)
            assert run.exit_code == 0, run.output
            assert "WARNING" not in run.stderr, run.stderr
            if prints_results:
                found[words[words[0] == "calibrate"]] = json.loads(run.stdout)
    return folder, found


def assert_recovered(found, truth):
    for name, value in truth.items():
        assert abs(found[name]["value"] - value) < 3 * found[name]["error"], name


def member_curve(model, redshift):
    ones = np.ones(len(redshift))
    return member_fraction(
        model, radius=ones, redshift=redshift, richness=60 * ones, miscentering_radius=0 * ones
    )


def test_the_fit_recovers_the_truth_with_no_published_table(tutorial):
    folder, found = tutorial
    truth = read_values(folder / "calibrated/truth.ini")
    varied = {name: truth.get(name.split("--")[0], {}).get(name.split("--")[1]) for name in found["fit"]}
    varied = {name: value for name, value in varied.items() if value is not None}
    assert len(varied) == 6
    assert_recovered(found["fit"], varied)
    own = yaml.safe_load((folder / "calibrated/des_calibration.yaml").read_text())
    assert list(own) == ["miscentering", "contamination", "mass_bias"]
    assert (
        read_dataset(folder / "calibrated").survey.des_lensing.calibration.mass_bias.model_dump()
        == own["mass_bias"]
    )
    assert len(list((folder / "calibrated/calibration").glob("*.png"))) == 4
    budget = np.genfromtxt(folder / "calibrated/calibration/mass_bias_budget.csv", delimiter=",", names=True)
    assert (
        min(budget["miscentering"].min(), budget["contamination"].min()) > 1e-3
    )  # the earlier steps' samples


def test_each_step_recovers_its_inputs(tutorial):
    folder, found = tutorial
    assert found["shear"]["response_4"]["value"] == pytest.approx(MEAN_RESPONSE, abs=0.002)
    assert found["shear"]["selection_response"]["value"] == pytest.approx(SELECTION_RESPONSE, abs=0.003)
    assert_recovered(found["shear"], {"cross_shear_chi2_per_annulus": 1})
    assert_recovered(
        found["miscentering"], {"kappa": CENTRES["sz"].kappa, "rho_optical": CENTRES["optical"].rho}
    )
    true = read_survey().des_lensing.calibration.contamination
    slopes = {"log_concentration": true.log_concentration, "richness_slope": true.richness_slope}
    assert_recovered(found["contamination"], MEMBER_REDSHIFTS._asdict() | slopes)
    redshift = np.linspace(0.3, 0.9, 7)
    fitted = read_dataset(folder / "step3").survey.des_lensing.calibration.contamination
    table = read_table(folder / "step3/calibration/contamination_samples.csv", "richness_slope")
    curves = [member_curve(each, redshift) for each in contamination_samples(table, fitted)]
    error = np.std(curves, axis=0)
    assert np.all(np.abs(member_curve(fitted, redshift) - member_curve(true, redshift)) < 3 * error)
    assert np.median(error) < 0.01


def test_each_source_bin_gets_its_own_contamination(tmp_path):
    spt_des(
        "mock-sky",
        tmp_path / "sky",
        "--seed",
        2,
        "--area-scale",
        0.15,
        "--source-density",
        8,
        "--members-by-bin",
    )
    spt_des(
        "calibrate",
        "shear",
        tmp_path / "sky/clusters",
        tmp_path / "sky/sources.yaml",
        "-o",
        tmp_path / "shear",
    )
    step = calibrate_contamination(tmp_path / "shear", tmp_path / "sky/sources.yaml", by_bin=True)
    true, redshift = read_survey().des_lensing.calibration.contamination_by_bin, np.array([0.35, 0.4])
    for number, fitted in step.parts["contamination_by_bin"].items():
        assert member_curve(Contamination(**fitted), redshift) == pytest.approx(
            member_curve(true[number], redshift), abs=0.01
        )
    assert list(step.parts["contamination_by_bin"]) == ["2", "3", "4"]

    spt_des("mock-sky", tmp_path / "bare", "--seed", 2, "--area-scale", 0.02, "--field-sources", 0)
    with pytest.raises(InputError, match="run `calibrate shear` first"):
        calibrate_contamination(tmp_path / "bare/clusters", tmp_path / "bare/sources.yaml")
    spt_des(
        "calibrate",
        "shear",
        tmp_path / "bare/clusters",
        tmp_path / "bare/sources.yaml",
        "-o",
        tmp_path / "few",
    )
    with pytest.raises(InputError, match="add blank sky"):
        calibrate_contamination(tmp_path / "few", tmp_path / "bare/sources.yaml")


def test_the_regularisation_is_equations_25_and_26():
    width, pull = regularisation(np.array([1.0, 0.5, 0.0]), np.array([0.2, 0.28, 1.0]), 0.1)
    assert width == pytest.approx([0.13783, 0.50329, 0.50329], rel=1e-4)
    assert pull == pytest.approx([0.5, 1.0, 0.5] / width)
