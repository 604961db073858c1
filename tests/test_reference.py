"""The real sample against independently computed values."""

import json
from dataclasses import replace

import numpy as np
import pytest
from conftest import spt_des

from spt_des_likelihood import ClusterLikelihood, read_dataset, read_values

CASES = [
    "fiducial",
    "correlated",
    "dark_energy",
    "massless",
    "narrow_scatter",
    "far_from_data",
    "richness_outliers",
    "curved",
]


@pytest.mark.parametrize("power", ["emulator", "camb"])
@pytest.mark.parametrize("case", CASES)
def test_case_is_within_the_reference_tolerances(shared, case, power):
    expected = json.loads((shared / f"reference/cases/{case}.json").read_text())
    run = spt_des(
        *("evaluate", shared / "reference/spt_des_y3", shared / f"reference/cases/{case}.ini"),
        *("--power", power, "--richness-noise", expected["richness_noise"], "--json"),
    )
    found = json.loads(run.stdout)
    assert list(found) == list(expected)
    if case == "far_from_data":
        for total in ("expected_count", "abundance", "mass_calibration"):
            assert found[total] == pytest.approx(expected[total], rel=0.01)
        return
    gap = abs(expected["expected_count"] - len(expected["clusters"]))
    assert found["abundance"] == pytest.approx(expected["abundance"], abs=0.5 + 0.005 * gap)
    assert found["mass_calibration"] == pytest.approx(expected["mass_calibration"], abs=0.15)
    assert found["expected_count"] == pytest.approx(expected["expected_count"], rel=0.005)
    assert found["fields"] == pytest.approx(expected["fields"], rel=0.005)
    for name, terms in expected["clusters"].items():
        assert found["clusters"][name] == pytest.approx(terms, abs=0.01)


def test_import_gives_the_reference_dataset(shared, tmp_path):
    run = spt_des("import", "spt-des-y3", shared / "data/spt_des_y3", tmp_path / "y3", "--no-blind")
    assert "1005 clusters in 52 fields, 895 with richness and 688 with DES shear" in run.stdout
    values = read_values(shared / "reference/cases/correlated.ini")
    ours, theirs = (ClusterLikelihood(d)(values) for d in (tmp_path / "y3", shared / "reference/spt_des_y3"))
    np.testing.assert_allclose(ours.cluster_mass_calibration, theirs.cluster_mass_calibration, atol=1e-4)
    assert ours.abundance == pytest.approx(theirs.abundance, abs=1e-3)


def test_import_is_blind_by_default_and_shows_nothing(shared, tmp_path):
    spt_des("import", "spt-des-y3", shared / "data/spt_des_y3", tmp_path / "y3")
    assert read_dataset(tmp_path / "y3").survey.manifest.blind
    run = spt_des("evaluate", tmp_path / "y3", shared / "reference/cases/fiducial.ini")
    assert run.exit_code == 1
    assert "spt-des keygen" in run.stderr
    assert not run.stdout


@pytest.mark.parametrize("case", CASES[:5])
def test_a_sixth_of_the_real_errors_is_converged(shared, case):
    """The shear is not redrawn, so many clusters become far outliers."""
    dataset = read_dataset(shared / "reference/spt_des_y3")
    profiles = dataset.des_profiles
    sharp = replace(dataset, des_profiles=profiles._replace(g_t_error=profiles.g_t_error / 6))
    values = read_values(shared / f"reference/cases/{case}.ini")
    default, finest = (ClusterLikelihood(sharp, accuracy=a)(values).cluster_mass_calibration for a in (1, 4))
    np.testing.assert_allclose(default, finest, atol=0.01)
    assert default.sum() == pytest.approx(finest.sum(), abs=0.15)
