"""One-line variants of an analysis: cuts, lensing choices, mass functions and growth."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from colossus.cosmology import cosmology as colossus_cosmology
from colossus.lss import mass_function
from conftest import DEMO, ROOT, changed, spt_des, without_lensing
from test_blinding import make_key, mark_blind

from spt_des_likelihood import (
    ClusterLikelihood,
    InputError,
    draw_mock,
    read_dataset,
    read_survey,
    read_values,
)
from spt_des_likelihood.cosmology.background import FIDUCIAL, background
from spt_des_likelihood.cosmology.grids import MASSES, REDSHIFTS
from spt_des_likelihood.cosmology.mass_functions.fit import LinearTheory, Overdensity, mass_functions
from spt_des_likelihood.cosmology.power.variance import MassVariance, ln_lagrangian_radii
from spt_des_likelihood.dataset.candidates import Candidates
from spt_des_likelihood.stages.posterior import build_pipeline

SPT_SZ = ROOT / "mocks/spt_sz"


def edit_manifest(folder, **lensing):
    manifest = yaml.safe_load((folder / "dataset.yaml").read_text())
    manifest["des_lensing"] |= lensing
    (folder / "dataset.yaml").write_text(yaml.safe_dump(manifest))


@pytest.mark.parametrize("folder", [DEMO, SPT_SZ], ids=["demo", "spt_sz"])
def test_two_halves_in_redshift_add_up_to_the_whole(folder):
    values = read_values(folder / "truth.ini")
    whole, low, high = (
        ClusterLikelihood(folder, **cut)(values) for cut in ({}, {"redshift_max": 0.7}, {"redshift_min": 0.7})
    )
    assert low.expected_count + high.expected_count == pytest.approx(whole.expected_count, rel=2e-4)
    assert low.ln_likelihood + high.ln_likelihood == pytest.approx(whole.ln_likelihood, abs=0.15)


def test_a_cut_in_xi_acts_on_the_data_and_the_counts(demo, truth):
    survey, kept = demo.dataset.survey, demo.dataset.clusters.xi > 5
    found = ClusterLikelihood(DEMO, xi_min=5)(truth)
    np.testing.assert_allclose(
        found.cluster_mass_calibration, demo(truth).cluster_mass_calibration[kept], atol=3e-3
    )
    shallower = replace(survey, fields=survey.fields._replace(xi_min=np.full(11, 5.0)))
    count = len(draw_mock(0, survey=without_lensing(shallower), area_scale=40).true_mass)
    assert abs(count - 40 * found.expected_count) < 3 * np.sqrt(count)


@pytest.mark.parametrize(
    "change", [{"photo_z": "bpz"}, {"inner_radius": 0.8}, {"center": "sz", "photo_z": "bpz"}]
)
def test_a_lensing_variant_is_the_dataset_that_says_so(workspace, folder, truth, change):
    other = (folder / "des_profiles.csv").read_text().splitlines(keepends=True)[:40]
    (folder / "other.csv").write_text("".join(other))
    edit_manifest(folder, other_profiles="other.csv")
    usual = ClusterLikelihood(folder).ln_likelihood(truth)
    pipeline = build_pipeline(
        Path("ini/small.ini"),
        {f"DEFAULT.{name}": each for name, each in (change | {"dataset": folder}).items()},
    )
    words = [word for name, value in change.items() for word in ("--set", f"{name}={value}")]
    printed = json.loads(spt_des("evaluate", folder, folder / "truth.ini", *words, "--json").stdout)

    edit_manifest(folder, **change, **{"profiles": "other.csv"} if "center" in change else {})
    expected = ClusterLikelihood(folder).ln_likelihood(truth)
    assert pipeline.run_results(pipeline.start_vector()).like == expected != usual
    assert printed["abundance"] + printed["mass_calibration"] == expected


@pytest.mark.parametrize(
    ("manifest", "options", "message"),
    [
        ({}, {"center": "sz"}, "has it only about the optical ones"),
        ({"inner_radius": 0.8}, {"inner_radius": 0.5}, "the dataset's starts at 0.8"),
        ({}, {"inner_radius": 0.6}, "is for 0.5 or 0.8"),
        ({"calibration": "own.yaml"}, {"photo_z": "bpz"}, "the dataset has its own"),
        ({}, {"xi_min": 99}, "no cluster passes"),
        ({}, {"redshift_max": 0.2}, "leave nothing"),
        ({}, {"growth_edges": "0.25 0.6"}, "between the bins"),
        ({}, {"mass_function": "press74"}, "no such mass function; use one of: bocquet16"),
    ],
)
def test_a_variant_that_the_data_cannot_give_is_refused(folder, manifest, options, message):
    (folder / "own.yaml").write_text("miscentering: {rho: 0.8, sigma_0: 0.01, sigma_1: 0.1}")
    edit_manifest(folder, **manifest)
    with pytest.raises(InputError, match=message):
        ClusterLikelihood(folder, **options)


def with_candidates_and_errors():
    dataset = read_dataset(SPT_SZ)
    return replace(
        dataset,
        clusters=dataset.clusters._replace(redshift_error=np.full(len(dataset.clusters.xi), 0.04)),
        candidates=Candidates(np.array(["a", "b"]), np.arange(2), np.array([5.1, 5.6]), np.array([0.6, 1.5])),
    )


def test_a_cut_that_may_split_the_candidates_is_refused():
    dataset = with_candidates_and_errors()
    with pytest.raises(InputError, match="1 unconfirmed candidates may lie on either side"):
        ClusterLikelihood(dataset, redshift_max=1)
    assert len(ClusterLikelihood(dataset, redshift_max=1, xi_min=5.2).dataset.candidates.xi) == 0
    assert len(ClusterLikelihood(dataset, redshift_min=0.5).dataset.candidates.xi) == 2


@pytest.mark.parametrize("definition", ["200c", "500c", "200m"])
@pytest.mark.parametrize("fit", ["despali16", "bocquet16"])
def test_other_mass_functions_match_colossus_on_its_own_spectrum(fit, definition):
    theirs = colossus_cosmology.setCosmology(
        "test", flat=True, H0=70, Om0=0.3, Ob0=0.045, sigma8=0.8, ns=0.965, persistence=""
    )
    radii = np.exp(ln_lagrangian_radii(FIDUCIAL)) * 0.7
    slope = np.tile(theirs.sigma(radii, derivative=True)[:, None] / 3, len(REDSHIFTS))
    variance = MassVariance(np.log([theirs.sigma(radii, z) for z in REDSHIFTS]).T, slope, 0.8)
    ours = mass_functions()[fit](Overdensity(float(definition[:-1]), definition[-1] == "c")).ln_density(
        LinearTheory(FIDUCIAL, background(FIDUCIAL), variance)
    )
    for column in (0, 6, 12):
        expected = mass_function.massFunction(
            MASSES, REDSHIFTS[column], mdef=definition, model=fit, q_out="dndlnM"
        )
        np.testing.assert_allclose(ours[:, column], np.log(expected), atol=1e-3)


def test_mocks_follow_another_mass_function_with_its_nuisance_and_growth(truth):
    values = changed(
        truth, mass_function={"ln_amplitude": 0.1, "mass_slope": -0.1}, growth={"amplitude_2": 1.08}
    )
    survey = without_lensing(read_survey()).changed(mass_function="despali16", growth_edges=(0.6,))
    dataset = draw_mock(0, values=values, survey=survey, area_scale=10).dataset
    for cut in ({"redshift_max": 0.61}, {"redshift_min": 0.59}):
        likelihood = ClusterLikelihood(dataset, **cut)
        count = len(likelihood.dataset.clusters.xi)
        assert abs(count - likelihood(values).expected_count) < 3 * np.sqrt(count)


def test_the_nuisance_amplitude_scales_the_counts(demo, truth):
    found, usual = demo(changed(truth, mass_function={"ln_amplitude": 0.2})), demo(truth)
    assert found.expected_count == pytest.approx(usual.expected_count * np.exp(0.2))
    assert found.mass_calibration == pytest.approx(usual.mass_calibration, abs=1e-5)


def test_growth_in_a_bin_is_sigma_8_in_that_bin(truth):
    binned = ClusterLikelihood(DEMO, growth_edges="0.5, 0.9")(
        changed(truth, growth={"amplitude_1": 0.95, "amplitude_3": 1.1})
    )
    cuts = {"redshift_max": 0.5}, {"redshift_min": 0.5, "redshift_max": 0.9}, {"redshift_min": 0.9}
    parts = [
        ClusterLikelihood(DEMO, **cut)(changed(truth, cosmological_parameters={"sigma_8": 0.83 * amplitude}))
        for cut, amplitude in zip(cuts, (0.95, 1, 1.1), strict=True)
    ]
    assert binned.ln_likelihood == pytest.approx(sum(each.ln_likelihood for each in parts), abs=0.05)


def test_redshift_errors_reach_across_a_growth_edge():
    dataset, values = with_candidates_and_errors(), read_values(SPT_SZ / "truth.ini")
    plain, binned = ClusterLikelihood(dataset)(values), ClusterLikelihood(dataset, growth_edges=[0.7])
    np.testing.assert_allclose(binned(values).cluster_abundance, plain.cluster_abundance, atol=1e-3)
    np.testing.assert_allclose(binned(values).candidate_abundance, plain.candidate_abundance, atol=1e-3)
    gain = (
        binned(changed(values, growth={"amplitude_2": 1.1})).cluster_abundance
        - binned(values).cluster_abundance
    )
    redshift = dataset.clusters.redshift
    assert np.all(gain[redshift < 0.42] == 0)
    assert np.all(gain[redshift > 0.62] > 0.01)


def test_sigma_8_in_each_bin_is_an_extra_output_that_blinding_hides(workspace):
    options = {"DEFAULT.growth_edges": "0.75", "pipeline.extra_output": "growth/sigma_8_1 growth/sigma_8_2"}
    values = {
        "growth.amplitude_2": "0.5 1.1 1.5",
        "cosmological_parameters.mnu": 0,
        "cosmological_parameters.omega_m": 0.3,
    }
    pipeline = build_pipeline(Path("ini/small.ini"), options, values)
    theirs = colossus_cosmology.setCosmology(
        "test", flat=True, H0=70, Om0=0.3, Ob0=0.045, sigma8=0.8, ns=0.965, persistence=""
    )
    expected = 0.83 * theirs.growthFactor(np.array([0.5, 1.27])) * [1, 1.1]
    assert pipeline.run_results(pipeline.start_vector()).extra == pytest.approx(expected, rel=1e-3)
    mark_blind(workspace / "mocks/demo")
    blinded = build_pipeline(
        Path("ini/small.ini"), options | {"DEFAULT.blinding_key": make_key(workspace / "key")}, values
    )
    assert ("growth", "amplitude_2") in blinded.blinding.hidden
    assert len(blinded.run_results(blinded.start_vector()).block.keys("growth")) == 3
