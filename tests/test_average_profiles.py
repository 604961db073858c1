"""The average-profile likelihood against its twins, and as a CosmoSIS stage."""

from pathlib import Path

import average_profile_twin as twin
import numpy as np
import pytest
import yaml
from conftest import DEMO, ROOT, changed
from hypothesis import given
from hypothesis import strategies as st

from spt_des_likelihood import ClusterLikelihood, InputError, draw_mock, read_dataset, read_values
from spt_des_likelihood.cosmology.background import FIDUCIAL, background, fiducial_radius
from spt_des_likelihood.inference.fit import fit
from spt_des_likelihood.likelihood.single_point import AverageProfileLikelihood
from spt_des_likelihood.likelihood.stacked.binning import Binning
from spt_des_likelihood.likelihood.stacked.calibration import reference_masses
from spt_des_likelihood.likelihood.stacked.estimator import Rings
from spt_des_likelihood.stages.posterior import PipelinePosterior, build_pipeline, dataset_override

INI = Path("ini/average_profiles.ini")
DES_ONLY = {"follow_up": ["richness", "des"]}
CORRELATED = {"sz_richness": -0.3, "sz_lensing": 0.4, "lensing_richness": 0.3}


@pytest.fixture(scope="module")
def mock():
    return draw_mock(3, area_scale=0.06, source_radius=2.6)


@pytest.fixture(scope="module")
def stacked():
    return AverageProfileLikelihood(DEMO, **DES_ONLY)


def mass_draws(likelihood, values, count, generator):
    universe, lenses = likelihood.state(values).universe, likelihood.calibration.annuli.model.lenses
    return [
        twin.lensing_mass_draws(likelihood.dataset, values, universe, row, count, generator) for row in lenses
    ]


@pytest.mark.parametrize("rescaled", [False, True])
def test_the_estimators_match_sums_over_single_sources(mock, truth, rescaled):
    likelihood = AverageProfileLikelihood(mock.dataset, **DES_ONLY)
    annuli, geometry = likelihood.calibration.annuli, likelihood.state(truth).universe.background
    ln_mass = np.log(mock.true_mass / 3e14)
    weighting = annuli.weighting(
        annuli.model.geometry(geometry), ln_mass[annuli.model.lenses] if rescaled else None
    )
    # With one radial bin, no source falls on the other side of an edge than its annulus.
    stack = (mock.dataset.clusters.redshift > 0.45).astype(int)
    found = annuli.average(weighting, stack[annuli.model.lenses], Rings(1, np.zeros(2), np.ones(2)))
    radius, value, error = twin.source_averages(
        mock, geometry, ln_mass if rescaled else None, 0.3, lambda k, _: stack[k]
    )
    # Annuli weigh their radii by the response as well, which is random in a mock.
    assert found.radius[:, 0] == pytest.approx(radius, rel=3e-3)
    assert found.value[:, 0] == pytest.approx(value, abs=0.03 * error.min())
    assert found.error[:, 0] == pytest.approx(error, rel=0.01)


def test_the_lensing_mass_posteriors_match_importance_sampling(mock, truth):
    values = changed(truth, scatter_correlation=CORRELATED, des_lensing={"scatter_slope": -2.0})
    likelihood = AverageProfileLikelihood(mock.dataset, **DES_ONLY)
    moments = []
    for x, weight in mass_draws(likelihood, values, 150_000, np.random.default_rng(0)):
        mean = weight @ x
        width = np.sqrt(weight @ (x - mean) ** 2)
        moments.append((mean, width, weight @ (x - mean) ** 3 / width**3))
    misses = np.transpose(moments) - np.array(likelihood.stacked(values).masses)
    assert np.all(np.abs(misses).max(axis=1) < [0.02, 0.015, 0.3])
    assert np.all(np.abs(misses.mean(axis=1)) < [0.002, 0.002, 0.02])


@pytest.mark.parametrize(("stacking", "tolerance"), [("fixed", 0.05), ("published", 0.3)])
def test_the_stacks_match_the_monte_carlo_twin(mock, truth, tmp_path, stacking, tolerance):
    (tmp_path / "bins.yaml").write_text("redshift: [0.45]\nxi: [6]")
    values = changed(truth, cosmological_parameters={"omega_m": 0.35}, sz_relation={"ln_amplitude": 0.5})
    likelihood = AverageProfileLikelihood(
        mock.dataset, bins=str(tmp_path / "bins.yaml"), stacking=stacking, **DES_ONLY
    )
    generator, calibration = np.random.default_rng(1), likelihood.calibration
    draws = np.transpose(
        [generator.choice(x, 3000, p=p) for x, p in mass_draws(likelihood, values, 50_000, generator)]
    )
    reference = reference_masses(mock.dataset, calibration.annuli.model.lenses), background(FIDUCIAL)
    expected = twin.stack_terms(
        calibration.stacks,
        likelihood.state(values).universe.background,
        draws,
        reference if stacking == "fixed" else None,
    )
    assert len(expected) == 4
    assert likelihood.stacked(values).fit.ln_likelihood == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("follow_up", [["richness"], ["richness", "hst"]])
def test_all_but_des_shear_counts_as_it_does_cluster_by_cluster(truth, follow_up):
    values = changed(truth, scatter_correlation=CORRELATED)
    likelihood = AverageProfileLikelihood(DEMO, follow_up=[*follow_up, "des"])
    expected = ClusterLikelihood(DEMO, follow_up=follow_up)(values).cluster_mass_calibration
    result = likelihood.stacked(values)
    assert result.cluster_terms == pytest.approx(expected, abs=2e-3)
    assert likelihood(values).mass_calibration == pytest.approx(result.ln_likelihood, abs=0.01)
    with_both = np.intersect1d(likelihood.calibration.annuli.model.lenses, likelihood.dataset.followed["hst"])
    assert bool(len(with_both)) == ("hst" not in follow_up)


def test_sharp_stacks_scatter_about_the_truth_as_their_covariance_says(truth):
    sharp = draw_mock(2, shape_noise_scale=1 / 8, source_radius=2.6, area_scale=0.5)
    likelihood = AverageProfileLikelihood(sharp.dataset, **DES_ONLY)
    result, points = (
        likelihood.stacked(truth).fit,
        np.isfinite(likelihood.calibration.stacks.profiles.value).sum(),
    )
    assert abs(result.chi_squared.sum() - points) < 3 * np.sqrt(2 * points)
    assert np.sum(result.pulls**2) > 1.5 * points  # the masses' covariance matters
    wrong = changed(
        truth,
        des_lensing={"bias_1": -4.0},
        sz_relation={"ln_amplitude": 0.4},
        richness_relation={"ln_amplitude": 3.52},
    )
    assert likelihood.stacked(wrong).fit.chi_squared.sum() > result.chi_squared.sum() + 20


@pytest.mark.parametrize("stacking", ["fixed", "published"])
def test_the_likelihood_is_smooth_and_keeps_no_state(small_mock, truth, stacking):
    likelihood = AverageProfileLikelihood(small_mock.dataset, stacking=stacking, **DES_ONLY)

    def at(step):
        values = changed(
            truth,
            sz_relation={"ln_amplitude": 0.6 + step},
            cosmological_parameters={"omega_m": 0.3 + step / 4},
        )
        return likelihood.stacked(values).stack_terms.sum()

    steps = np.linspace(0, 0.15, 40)
    curve = np.array([at(step) for step in steps])
    assert np.abs(curve - np.polyval(np.polyfit(steps, curve, 5), steps)).max() < 1e-3
    assert at(0.0) == curve[0]


def test_the_result_is_converged_and_finite_in_the_corners_of_the_prior(stacked, truth):
    fine = AverageProfileLikelihood(DEMO, accuracy=3, **DES_ONLY)
    assert stacked.stacked(truth).stack_terms == pytest.approx(fine.stacked(truth).stack_terms, abs=0.01)
    generator = np.random.default_rng(0)
    limits = {
        "sz_relation": {"ln_amplitude": (0.01, 1.5), "mass_slope": (0.5, 3), "redshift_slope": (-5, 5)},
        "richness_relation": {"ln_amplitude": (2.3, 4.25), "mass_slope": (0.2, 2), "redshift_slope": (-5, 5)},
    }
    for _ in range(60):
        corner = {
            section: {
                name: generator.choice(ends) for name, ends in (names | {"scatter": (0.01, 0.5)}).items()
            }
            for section, names in limits.items()
        }
        assert np.isfinite(stacked.stacked(changed(truth, **corner)).ln_likelihood)


def test_the_power_law_and_unbiased_relations_are_those_of_the_paper(small_mock, truth):
    def masses(values, **options):
        likelihood = AverageProfileLikelihood(small_mock.dataset, **options, **DES_ONLY)
        return likelihood.stacked(values).masses, likelihood.calibration.annuli.model.redshift

    exact = dict.fromkeys(
        ["ln_amplitude", "redshift_slope", "variance_mass_slope", "variance_redshift_slope"], 0
    )
    exact |= {"mass_slope": 1, "ln_variance": -20}
    halo, redshift = masses(changed(truth, lensing_mass_relation=exact), lensing_mass="power-law")
    other = {"ln_amplitude": 0.1, "mass_slope": 1.2, "redshift_slope": 0.5, "ln_variance": -3}
    other |= {"variance_mass_slope": -0.3, "variance_redshift_slope": 2}
    found, evolution = (
        masses(changed(truth, lensing_mass_relation=other), lensing_mass="power-law")[0],
        np.log((1 + redshift) / 1.6),
    )
    assert found.mean == pytest.approx(0.1 + 1.2 * halo.mean + 0.5 * evolution, abs=1e-3)
    own_variance = np.exp(-3 - 0.3 * halo.mean + 0.5 * (0.3 * halo.width) ** 2 + 2 * evolution)
    assert found.width**2 == pytest.approx((1.2 * halo.width) ** 2 + own_variance, rel=2e-3)
    assert masses(truth, lensing_mass="unbiased")[0].mean == pytest.approx(halo.mean, abs=1e-3)
    with pytest.raises(InputError, match=r"\[lensing_mass_relation\] lacks"):
        masses(truth, lensing_mass="power-law")


def test_the_radial_range_chooses_annuli(truth):
    dataset = draw_mock(3, area_scale=0.03, source_radius=6).dataset
    for options, inner, outer in (
        ({}, 0.5, 3.2),
        ({"radius_min": 0.7, "radius_max": 2.5}, 0.7, 2.5),
        ({"radius_max": 6}, 0.5, 6),
    ):
        used = AverageProfileLikelihood(dataset, **options).calibration.annuli.profiles
        redshift = dataset.clusters.redshift[used.cluster]
        radius = fiducial_radius(used.theta_arcmin, redshift)
        assert inner <= radius.min() < 1.1 * inner
        assert 0.9 * outer < (radius * (1 + redshift)).max() < outer


EDGES = st.lists(st.integers(1, 40), max_size=4, unique=True).map(sorted)


@given(redshift=EDGES, richness=EDGES, xi=EDGES)
def test_clusters_share_a_stack_unless_an_edge_parts_them(small_mock, redshift, richness, xi):
    edges = {
        "redshift": np.divide(redshift, 40),
        "richness": np.multiply(richness, 5),
        "xi": np.divide(xi, 3),
    }
    clusters, rows = small_mock.dataset.clusters, small_mock.dataset.followed["des"]
    stack, titles = Binning(**{name: each.tolist() for name, each in edges.items()}).assign(clusters, rows)
    sides = np.hstack([getattr(clusters, name)[rows, None] >= each for name, each in edges.items()])
    assert np.array_equal(stack[:, None] == stack, (sides[:, None] == sides).all(axis=2))
    assert len(set(titles)) == len(titles) == stack.max() + 1


def test_the_ini_gives_what_python_gives_alone_and_beside_the_abundance(workspace, stacked):
    expected = stacked(read_values("ini/values/average_profiles.ini"))
    alone = build_pipeline(INI)
    block = alone.build_starting_block(alone.start_vector())
    for module in alone.modules:
        before = set(block.keys())
        module.execute(block)
    assert block["likelihoods", "average_profiles_like"] == pytest.approx(expected.mass_calibration, abs=1e-3)
    described = yaml.safe_load((ROOT / "modules/average_profiles/module.yaml").read_text())
    assert set(block.keys()) - before == {
        (s, name) for s, names in described["outputs"].items() for name in names
    }
    assert set(described["params"]) >= set(type(module.data).options)
    joint = build_pipeline(INI, {"pipeline.modules": "cosmology mass_function abundance average_profiles"})
    assert joint.run_results(joint.start_vector()).like == pytest.approx(expected.ln_likelihood, abs=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"pipeline.modules": "cosmology mass_function lensing mass_calibration average_profiles"},
            "count twice",
        ),
        (
            {"pipeline.modules": "cosmology mass_function average_profiles lensing mass_calibration"},
            "count twice",
        ),
        ({"pipeline.modules": "cosmology average_profiles"}, "put the mass_function stage before"),
        ({"average_profiles.radial_bin": 5}, "did you mean 'radial_bins'"),
        ({"average_profiles.radial_bins": 0}, "'radial_bins' is '0'"),
        ({"average_profiles.bins": "medium"}, "use fine, coarse, or the name of a YAML file"),
        ({"average_profiles.bins": "falling.yaml"}, "falling.yaml: .*must increase"),
        ({"average_profiles.bins": "short.yaml"}, "one for each of the 3 redshift bins"),
        ({"average_profiles.radius_min": 0.3}, "shear starts at 0.5"),
        ({"average_profiles.radius_min": 4}, "no DES shear is left"),
        ({"average_profiles.follow_up": "des"}, "need richness and DES shear"),
        ({"average_profiles.profile": "p.csv"}, "say how its lensing mass is calibrated"),
        ({"average_profiles.lensing_mass": "power-law"}, r"\[lensing_mass_relation\] lacks"),
    ],
)
def test_slips_in_the_ini_are_named(workspace, folder, options, message):
    Path("falling.yaml").write_text("xi: [7, 5]")
    Path("short.yaml").write_text("redshift: [0.3, 0.5]\nxi: [[5], [6]]")
    with pytest.raises(InputError, match=message):
        build_pipeline(INI, options | dataset_override(folder))


def test_a_fit_recovers_the_truth_of_a_sharp_mock(workspace):
    truth = read_values("ini/values/average_profiles.ini")
    draw_mock(1, values=truth, shape_noise_scale=1 / 6, source_radius=2.6).write("sharp")
    posterior = PipelinePosterior.of_ini(INI, dataset_override(Path("sharp")))
    result = fit(posterior)
    assert result.converged
    assert np.abs((result.peak - posterior.vector_of(truth)) / result.errors)[1:9].max() < 3
    assert result.errors[posterior.names.index("sz_relation--ln_amplitude")] < 0.12


def test_the_real_sample_fits_the_stacks_and_its_errors_survive_a_scatter_at_its_bound(workspace, shared):
    real = shared / "reference/spt_des_y3"
    posterior = PipelinePosterior.of_ini(INI, dataset_override(real))
    result = fit(posterior)
    assert result.at_bound[posterior.names.index("richness_relation--scatter")]
    # The amplitudes and slopes of S Table 2.
    rows = [1, 2, 3, 5, 6, 7]
    table = np.transpose(
        [(0.586, 0.158), (1.79, 0.195), (0.045, 1.05), (3.627, 0.116), (1.27, 0.15), (-0.349, 0.69)]
    )
    assert np.all(np.abs(result.mean[rows] - table[0]) < table[1])
    sampled = [0.19, 0.23, 1.29, 0.14, 0.17, 0.83]  # the posterior's standard deviations
    assert result.errors[rows] == pytest.approx(sampled, rel=0.25)
    coarse = AverageProfileLikelihood(read_dataset(real), bins="coarse")
    assert str(coarse.calibration) == "688 clusters in 12 stacks, with 84 points"
    assert 70 < coarse.stacked(read_values("ini/values/average_profiles.ini")).fit.chi_squared.sum() < 110
