"""`calibrate miscentering`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from conftest import spt_des

from spt_des_likelihood import InputError, calibrate_miscentering, draw_mock, read_dataset
from spt_des_likelihood.calibration.miscentering.offset_posterior import goodness_of_fit
from spt_des_likelihood.calibration.miscentering.offsets import Component, pair_density, triangle_density
from spt_des_likelihood.cosmology.background import fiducial_radius
from spt_des_likelihood.dataset.calibration import Miscentering
from spt_des_likelihood.dataset.tables.files import write_table
from spt_des_likelihood.lensing.wide.miscentering import draw_offsets

TRUTH = {
    "sz": Miscentering(rho=0.9, sigma_0=0.02, sigma_1=0.25, kappa=1.2),
    "optical": Miscentering(rho=0.7, sigma_0=0.04, sigma_1=0.15),
    "xray": Miscentering(rho=0.8, sigma_0=0.01, sigma_1=0.08),
}


@pytest.fixture(scope="module")
def mock():
    return draw_mock(3, area_scale=0.25)


def with_centres(mock, folder, sz, optical):
    """The centres are RA + i Dec, in degrees."""
    places = {
        "ra_deg": sz.real,
        "dec_deg": sz.imag,
        "optical_ra_deg": optical.real,
        "optical_dec_deg": optical.imag,
    }
    replace(mock, dataset=replace(mock.dataset, clusters=mock.dataset.clusters._replace(**places))).write(
        folder
    )
    return folder


def test_the_densities_are_integrals_over_the_true_centre():
    places = np.array([0, 0.1 + 0.05j, -0.04 + 0.2j])
    mixtures = [
        [Component(0.8, a**2), Component(0.2, b**2)] for a, b in ((0.05, 0.2), (0.03, 0.1), (0.08, 0.15))
    ]
    steps, step = np.linspace(-1, 1, 201, retstep=True)
    centres = np.add.outer(steps, 1j * steps)
    about = [
        sum(
            c.share * np.exp(-0.5 * np.abs(place - centres) ** 2 / c.variance) / (2 * np.pi * c.variance)
            for c in mixture
        )
        for place, mixture in zip(places, mixtures, strict=True)
    ]
    assert pair_density(*mixtures[:2], abs(places[1])) == pytest.approx(np.sum(about[0] * about[1]) * step**2)
    sides = list(np.abs(np.roll(places, 1) - np.roll(places, 2)))
    assert triangle_density(mixtures, sides) == pytest.approx(np.prod(about, axis=0).sum() * step**2)


def test_the_joint_fit_recovers_three_distributions(mock, tmp_path):
    clusters, generator = mock.dataset.clusters, np.random.default_rng(0)
    per_degree, true = fiducial_radius(60.0, clusters.redshift), np.arange(len(clusters.name)) * 0.5
    known = clusters._replace(richness=np.nan_to_num(clusters.richness, nan=60))
    sz, optical, xray = (
        true + draw_offsets(each, known, generator, 1)[0] / per_degree for each in TRUTH.values()
    )
    write_table(tmp_path / "xray.csv", {"ra_deg": xray.real, "dec_deg": xray.imag})
    folder = with_centres(mock, tmp_path / "data", sz, optical)
    step = calibrate_miscentering(folder, xray=tmp_path / "xray.csv", richness_exponent=1 / 3, max_redshift=2)
    expected = {"kappa": 1.2}
    for centre, each in TRUTH.items():
        expected |= {
            f"rho_{centre}": each.rho,
            f"sigma_{centre}_0": each.sigma_0,
            f"sigma_{centre}_1": each.sigma_1,
        }
    for name, (value, error) in step.estimates.items():
        assert abs(value - expected[name]) < 3 * error, name
    assert step.estimates["sigma_optical_1"].error < 0.03  # no longer confused with the SZ one
    assert "WARNING" not in str(step)

    step.write(tmp_path / "out")
    adopted = read_dataset(tmp_path / "out").survey.des_lensing.calibration.miscentering
    assert adopted.rho == pytest.approx(step.estimates["rho_optical"].value, rel=1e-4)
    assert (adopted.kappa, adopted.richness_exponent) == (None, pytest.approx(1 / 3, rel=1e-4))


def test_the_goodness_of_fit_rejects_offsets_of_another_shape(mock):
    clusters, point = mock.dataset.clusters, np.array([[0.9, 0.01, 0.2, 1.0, 0.9, 0.01, 0.2]])
    ring = np.full(len(clusters.name), 0.08)
    assert goodness_of_fit(clusters, ring, point, 0, np.random.default_rng(0)).shape_probability == 0


def test_missing_or_wrong_centres_are_named(mock, folder, tmp_path):
    assert (
        "no cluster can be used. Left out, no 'ra_deg'" in spt_des("calibrate", "miscentering", folder).output
    )
    sz = np.arange(len(mock.true_mass)) * 0.5 + 0j
    with pytest.raises(InputError, match="all but coincide"):
        calibrate_miscentering(with_centres(mock, tmp_path / "same", sz, sz))
    with pytest.raises(InputError, match=r"the centres of mock-\d+ are .* apart"):
        calibrate_miscentering(with_centres(mock, tmp_path / "hours", sz, sz / 15))


def test_the_real_offsets_give_table_2_while_blind(shared, tmp_path):
    spt_des("import", "spt-des-y3", shared / "data/spt_des_y3", tmp_path / "y3")
    run = spt_des("calibrate", "miscentering", tmp_path / "y3", "--json")
    found = {name: each["value"] for name, each in json.loads(run.stdout).items()}
    assert len(found) == 7
    assert "Fitted 736 clusters" in run.stderr
    intervals = {"rho_sz": (0.82, 1), "rho_optical": (0.83, 1), "kappa": (0.80, 1.06)}
    for name, (low, high) in (intervals | {"sigma_sz_0": (0, 0.009), "sigma_optical_0": (0, 0.009)}).items():
        assert low < found[name] < high, name
