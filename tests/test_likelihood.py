"""The likelihood against its slow twin, and the properties that a sampler relies on."""

import itertools
import threading
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import yaml
from brute_force import BruteForce
from conftest import DEMO, ROOT, changed, without_lensing
from cosmosis.runtime import Parameter

from spt_des_likelihood import (
    ClusterLikelihood,
    ImpossiblePoint,
    InputError,
    draw_mock,
    read_dataset,
    read_survey,
)
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.dataset.pointed import PointedData
from spt_des_likelihood.numerics.effort import exploring

POINTS = {
    "truth": {},
    "correlated": {
        "cosmological_parameters": {"omega_m": 0.25, "h0": 0.6, "w": -1.5, "wa": 0.4, "mnu": 0.3},
        "scatter_correlation": {"sz_richness": -0.4, "sz_lensing": 0.45, "lensing_richness": 0.3},
        "des_lensing": {"bias_1": 1.5, "bias_2": -1, "bias_slope": 1, "scatter": 1, "scatter_slope": 1.5},
    },
    "narrow": {
        "cosmological_parameters": {"h0": 0.85},
        **{
            name: {"scatter": 0.06} for name in ("sz_relation", "richness_relation", "wise_richness_relation")
        },
        "des_lensing": {"scatter": -2, "scatter_slope": -1},
    },
}


def telling_clusters(dataset):
    """The extremes of xi, richness and redshift, with and without follow-up."""
    clusters = dataset.clusters
    lenses = np.unique(dataset.des_profiles.cluster)
    chosen = [
        lenses[pick(column[lenses])]
        for column in (clusters.xi, clusters.richness, clusters.redshift)
        for pick in (np.argmin, np.argmax)
    ]
    return {*chosen, np.argmax(clusters.redshift), np.flatnonzero(np.isnan(clusters.richness))[0]}


def assert_matches_twin(likelihood, values, clusters, **options):
    result, twin = (
        likelihood(values),
        BruteForce(likelihood.dataset, values, power=likelihood.settings.power),
    )
    for cluster in clusters:
        found = result.cluster_abundance[cluster], result.cluster_mass_calibration[cluster]
        assert found == pytest.approx(twin.cluster_terms(cluster, **options), abs=0.005)


@pytest.mark.parametrize("point", POINTS)
@pytest.mark.parametrize(
    ("noise", "shape_noise_scale"), [("lognormal", 1), ("gaussian", 1), ("lognormal", 1 / 6)]
)
def test_cluster_terms_match_the_twin(truth, point, noise, shape_noise_scale):
    dataset = draw_mock(2, area_scale=0.3, shape_noise_scale=shape_noise_scale).dataset
    likelihood = ClusterLikelihood(dataset, richness_noise=noise, follow_up="richness des")
    assert_matches_twin(likelihood, changed(truth, **POINTS[point]), telling_clusters(dataset))


@pytest.mark.parametrize(
    ("center", "photo_z", "inner_radius"),
    list(itertools.product(["optical", "sz"], ["dnf", "bpz"], [0.5, 0.8])),
)
def test_each_calibration_column_matches_the_twin(folder, truth, center, photo_z, inner_radius):
    manifest = yaml.safe_load((folder / "dataset.yaml").read_text())
    manifest["des_lensing"] |= {"center": center, "photo_z": photo_z, "inner_radius": inner_radius}
    (folder / "dataset.yaml").write_text(yaml.safe_dump(manifest))
    dataset = read_dataset(folder)
    sharp = replace(
        dataset, des_profiles=dataset.des_profiles._replace(g_t_error=dataset.des_profiles.g_t_error / 2)
    )
    assert_matches_twin(
        ClusterLikelihood(sharp, follow_up="richness des"),
        changed(truth, **POINTS["correlated"]),
        np.unique(dataset.des_profiles.cluster)[:2],
    )


@pytest.mark.parametrize("follow_up", ["richness", "des"])
def test_one_follow_up_alone_matches_the_twin(small_mock, truth, follow_up):
    likelihood = ClusterLikelihood(small_mock.dataset, follow_up=[follow_up])
    values = changed(truth, **POINTS["correlated"])
    assert_matches_twin(likelihood, values, telling_clusters(small_mock.dataset), follow_up=[follow_up])


@pytest.mark.parametrize("omega_k", [-0.1, 0.1])
def test_curvature_matches_the_twin(small_mock, truth, omega_k):
    values = changed(truth, cosmological_parameters={"omega_k": omega_k})
    assert_matches_twin(
        ClusterLikelihood(small_mock.dataset, power="camb", follow_up="richness des"),
        values,
        np.unique(small_mock.dataset.des_profiles.cluster)[:3],
    )


@pytest.mark.parametrize("field", ["500d", "ecs_deep_outside_des"])
def test_expected_count_matches_the_twin(demo, truth, field):
    values = changed(truth, **POINTS["correlated"])
    index = demo.dataset.survey.fields.name.tolist().index(field)
    expected = BruteForce(demo.dataset, values).field_count(index, [0.25, 1.09, 1.1, 1.79])
    assert demo(values).field_counts[index] == pytest.approx(expected, rel=1e-3)


def test_no_halo_below_the_mass_limit_is_counted(demo, truth):
    """With so bright and shallow a relation, halos of 1e13 are detected."""
    values = changed(truth, sz_relation={"ln_amplitude": 2.0, "mass_slope": 0.6, "redshift_slope": 0.0})
    index = demo.dataset.survey.fields.name.tolist().index("500d_outside_des")
    expected = BruteForce(demo.dataset, values).field_count(index, [0.25, 1.0, 1.79])
    assert demo(values).field_counts[index] == pytest.approx(expected, rel=0.05)


def test_monte_carlo_agrees_within_its_noise(small_mock, truth):
    values = changed(truth, **POINTS["correlated"])
    exact = ClusterLikelihood(small_mock.dataset)(values).cluster_mass_calibration
    runs = [ClusterLikelihood(small_mock.dataset, integrator="monte-carlo", seed=seed) for seed in range(40)]
    ratios = np.exp([run(values).cluster_mass_calibration - exact for run in runs])[:, exact != 0]
    pulls = (ratios.mean(axis=0) - 1) / (ratios.std(axis=0, ddof=1) / np.sqrt(len(runs)))
    assert abs(pulls.mean()) < 3.5 / np.sqrt(len(pulls))
    assert np.abs(pulls).max() < 4.5
    assert np.median(ratios.std(axis=0)) < 0.04
    assert runs[0](values).mass_calibration == runs[0](values).mass_calibration


def test_the_same_point_gives_the_same_bits_after_any_other(demo, truth):
    fresh = ClusterLikelihood(DEMO)(truth)
    for section, entries in truth.items():
        for name in entries.keys() - {"omega_k"}:
            other = demo(changed(truth, **{section: {name: entries[name] + 0.001}}))
            assert other.ln_likelihood != fresh.ln_likelihood, name
            assert all(np.array_equal(a, b) for a, b in zip(demo(truth), fresh, strict=True)), name


def test_the_order_of_rows_does_not_matter(demo, truth):
    generator, dataset = np.random.default_rng(0), demo.dataset
    order = generator.permutation(len(dataset.clusters.name))
    profiles = dataset.des_profiles.select(generator.permutation(len(dataset.des_profiles.cluster)))
    shuffled = replace(
        dataset,
        clusters=Clusters._make(column[order] for column in dataset.clusters),
        des_profiles=profiles._replace(cluster=np.argsort(order)[profiles.cluster]),
        pointed={
            "hst": PointedData._make(
                each._replace(cluster=np.argsort(order)[each.cluster]) for each in dataset.pointed["hst"]
            )
        },
    )
    found = ClusterLikelihood(shuffled)(truth).cluster_mass_calibration
    np.testing.assert_allclose(found, demo(truth).cluster_mass_calibration[order], atol=1e-6)


def test_the_likelihood_is_smooth(demo, truth):
    steps = np.linspace(-0.01, 0.01, 41)
    line = [demo.ln_likelihood(changed(truth, sz_relation={"ln_amplitude": 0.65 + step})) for step in steps]
    assert np.abs(line - np.polynomial.Polynomial.fit(steps, line, 4)(steps)).max() < 1e-3


def test_ten_thousand_draws_from_the_prior_are_finite_or_counted(truth, monkeypatch):
    monkeypatch.chdir(ROOT)
    likelihood, generator = ClusterLikelihood(DEMO), np.random.default_rng(0)
    prior = Parameter.load_parameters("ini/values/wcdm.ini")
    results = []
    for draw in range(10_000):
        values = {}
        for parameter in prior:  # every tenth draw is a corner
            value = generator.uniform(*parameter.limits) if draw % 10 else generator.choice(parameter.limits)
            values.setdefault(parameter.section, {})[parameter.name] = value
        with exploring() if draw % 501 else nullcontext():  # so far from the data, the lattice is slow
            results.append(likelihood.ln_likelihood(values))
    assert not np.isnan(results).any()
    assert max(results) < likelihood.ln_likelihood(truth) + 20
    assert np.isneginf(results).sum() == likelihood.rejections.total() > 0
    assert list(likelihood.rejections) == ["[scatter_correlation] is not a positive-definite matrix"]


def test_the_mass_limit_gives_the_mass_calibration_no_false_peak(demo, truth):
    """Here the SZ relation would put the distant clusters below 1e13."""
    generator, peak = np.random.default_rng(0), demo(truth).mass_calibration
    for _ in range(150):
        sz = {
            "ln_amplitude": (1.5, 2),
            "mass_slope": (0.5, 0.6),
            "redshift_slope": (3, 5),
            "scatter": (0.05, 0.5),
        }
        wise = {"mass_slope": (1.2, 1.8), "scatter": (0.05, 0.1)}
        sz, wise = ({name: generator.uniform(*span) for name, span in each.items()} for each in (sz, wise))
        assert demo(changed(truth, sz_relation=sz, wise_richness_relation=wise)).mass_calibration < peak


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"scatter_correlation": {"sz_richness": 0.9, "sz_lensing": 0.9, "lensing_richness": -0.9}},
            "positive-definite",
        ),
        ({"sz_relation": {"scatter": 0.0}}, "scatter is not positive"),
        ({"survey_depth": {"ecs": -1.0}}, "not positive"),
        ({"cosmological_parameters": {"sigma_8": 0.0}}, "amplitude"),
        ({"cosmological_parameters": {"omega_m": 0.11}}, "omch2"),
        ({"cosmological_parameters": {"w": -0.5, "wa": 0.6}}, "w . wa"),
    ],
)
def test_impossible_points_name_their_cause(demo, truth, change, cause):
    with pytest.raises(ImpossiblePoint, match=cause):
        demo(changed(truth, **change))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sz_relation": {"mass_slop": 1}}, r"'mass_slop' in \[sz_relation\]; did you mean 'mass_slope'"),
        ({"survey_depths": {"ecs": 1}}, "did you mean 'survey_depth'"),
        ({"survey_depth": {"esc": 1}}, "'esc'"),
        ({"cosmological_parameters": {"a_s": 2e-9}}, "sigma_8 and a_s"),
        ({"cosmological_parameters": {"w": -2.6}}, "power = camb"),
        ({"cosmological_parameters": {"omega_k": 0.01}}, "power = camb"),
        ({"cosmological_parameters": {"nnu": 4}}, "nnu can only be"),
        ({"des_lensing": {"bias_1": float("nan")}}, "finite"),
    ],
)
def test_wrong_parameters_are_named(demo, truth, change, message):
    with pytest.raises(InputError, match=message):
        demo(changed(truth, **change))


def test_a_section_is_needed_only_with_its_observable(small_mock, truth):
    no_lensing = {section: values for section, values in truth.items() if section != "des_lensing"}
    assert np.isfinite(ClusterLikelihood(small_mock.dataset, follow_up="richness").ln_likelihood(no_lensing))
    with pytest.raises(InputError, match=r"\[des_lensing\] lacks bias_1"):
        ClusterLikelihood(small_mock.dataset)(no_lensing)

    survey = small_mock.dataset.survey
    no_cuts = survey.fields._replace(richness_cut=np.full(len(survey.fields.name), -1))
    sz_only = {section: truth[section] for section in ("cosmological_parameters", "sz_relation")}
    mock = draw_mock(0, values=sz_only, survey=replace(without_lensing(survey), fields=no_cuts))
    assert ClusterLikelihood(mock.dataset)(sz_only).mass_calibration == 0


def test_threads_change_no_bit():
    mock = draw_mock(3, area_scale=3)
    one, three = (ClusterLikelihood(mock.dataset, threads=count)(mock.truth) for count in (1, 3))
    assert any(thread.name.startswith("ThreadPool") for thread in threading.enumerate())
    assert one.expected_count == three.expected_count
    np.testing.assert_array_equal(one.cluster_abundance, three.cluster_abundance)
    np.testing.assert_array_equal(one.cluster_mass_calibration, three.cluster_mass_calibration)


def test_the_next_generation_survey_is_integrated_to_convergence():
    survey = read_survey(ROOT / "mocks/next_generation")
    mock = draw_mock(1, survey=survey, area_scale=0.003)
    default, finer = (ClusterLikelihood(mock.dataset, accuracy=each)(mock.truth) for each in (1, 2))
    assert default.expected_count == pytest.approx(len(mock.true_mass), abs=4 * len(mock.true_mass) ** 0.5)
    np.testing.assert_allclose(default.cluster_mass_calibration, finer.cluster_mass_calibration, atol=0.01)
