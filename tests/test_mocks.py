from dataclasses import replace

import numpy as np
import pytest
from conftest import DEMO, changed, spt_des

from spt_des_likelihood import (
    ClusterLikelihood,
    InputError,
    draw_mock,
    read_dataset,
    read_survey,
    read_values,
)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_same_seed_gives_the_same_files(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert spt_des("mock", tmp_path / name, "--seed", seed, "--area-scale", 0.1).exit_code == 0
    assert contents(tmp_path / "a") == contents(tmp_path / "b") != contents(tmp_path / "c")


def test_a_mock_records_its_truth_and_reads_back_to_the_same_bits(tmp_path, truth):
    values = changed(truth, sz_relation={"scatter": 0.2})
    mock = draw_mock(3, values=values, area_scale=0.1)
    mock.write(tmp_path / "mock")
    assert read_values(tmp_path / "mock/truth.ini") == values
    assert read_dataset(tmp_path / "mock").survey.manifest.mock.seed == 3
    assert ClusterLikelihood(tmp_path / "mock").ln_likelihood(values) == ClusterLikelihood(
        mock.dataset
    ).ln_likelihood(values)


def test_shape_noise_changes_the_shear_alone():
    usual, sharp = (draw_mock(1, area_scale=0.1, shape_noise_scale=scale).dataset for scale in (1, 0.25))
    np.testing.assert_array_equal(usual.clusters.xi, sharp.clusters.xi)
    np.testing.assert_allclose(sharp.des_profiles.g_t_error, usual.des_profiles.g_t_error / 4)


def test_like_takes_the_footprint_but_not_the_blinding(folder, tmp_path):
    with (folder / "dataset.yaml").open("a") as file:
        file.write("blind: true\n")
    assert (
        spt_des(
            "mock", tmp_path / "twin", "--seed", 0, "--like", folder, "--values", DEMO / "truth.ini"
        ).exit_code
        == 0
    )
    twin = read_dataset(tmp_path / "twin").survey
    np.testing.assert_array_equal(twin.fields.area_deg2, read_survey(folder).fields.area_deg2)
    assert not twin.manifest.blind


@pytest.mark.parametrize("noise", ["lognormal", "gaussian"])
def test_a_large_mock_follows_the_likelihood(truth, noise):
    """Counts are Poisson about their expectation, and along each axis the peak is near the truth."""
    values = changed(
        truth, scatter_correlation={"sz_richness": 0.4, "sz_lensing": -0.3, "lensing_richness": 0.3}
    )
    survey = read_survey()
    survey = replace(survey, manifest=survey.manifest.model_copy(update={"richness_noise": noise}))
    dataset = draw_mock(11, values=values, survey=survey, area_scale=20).dataset
    likelihood = ClusterLikelihood(dataset)
    centre = likelihood(values)
    assert (
        np.abs(
            (np.bincount(dataset.clusters.field) - centre.field_counts) / np.sqrt(centre.field_counts)
        ).max()
        < 3.5
    )

    for section, entries in values.items():
        for name in entries.keys() - {"omega_k", "h0", "ombh2", "n_s", "mnu", "wa"}:
            step = 0.2 if section.endswith("_lensing") else 0.003
            below, above = (
                likelihood.ln_likelihood(changed(values, **{section: {name: entries[name] + s}}))
                for s in (-step, step)
            )
            pull = (above - below) / 2 / np.sqrt(2 * centre.ln_likelihood - above - below)
            assert abs(pull) < 3.7, (section, name)


def test_impossible_sizes_are_refused(tmp_path):
    with pytest.raises(InputError, match="smaller area"):
        draw_mock(0, area_scale=1e6)
    run = spt_des("mock", tmp_path / "none", "--seed", 0, "--area-scale", 1e-9)
    assert "no clusters" in run.stderr
    assert not list(tmp_path.iterdir())


def test_an_existing_folder_is_left_alone(folder):
    before = contents(folder)
    for command in (["mock", folder, "--seed", 0, "--area-scale", 0.05], ["init", folder]):
        run = spt_des(*command)
        assert run.exit_code == 1
        assert "already exists" in run.stderr
    assert contents(folder) == before
