"""The integrals where the data fit badly, or the parameters are wild: right, or refused by name."""

from dataclasses import replace

import numpy as np
import pytest
from brute_force_outliers import FarReaching
from conftest import DEMO, changed, cosmosis

from spt_des_likelihood import ClusterLikelihood, InputError, read_dataset, read_values
from spt_des_likelihood.dataset.folder import write_dataset
from spt_des_likelihood.dataset.variants import _of_clusters

OUTLIERS = {"outlier_fraction": 0.05, "outlier_shift": -0.8, "outlier_scatter": 0.5}


def alone(dataset, row):
    return _of_clusters(dataset, np.arange(len(dataset.clusters.xi)) == row)


def with_errors(dataset, *, richness=1.0, xi=1.0, g_t=1.0):
    """With each of these columns multiplied."""
    clusters, profiles = dataset.clusters, dataset.des_profiles
    clusters = clusters._replace(richness=richness * clusters.richness, xi=xi * clusters.xi)
    return replace(dataset, clusters=clusters, des_profiles=profiles._replace(g_t=g_t * profiles.g_t))


def wide_values(truth, generator):
    """From the prior of lcdm.ini. Half have bent relations too, and a third have outliers."""

    def between(**ranges):
        return {name: generator.uniform(*span) for name, span in ranges.items()}

    scatter = {"scatter": (0.05, 0.5)}
    sections = {
        "cosmological_parameters": between(omega_m=(0.232, 0.4), sigma_8=(0.6, 1)),
        "sz_relation": between(ln_amplitude=(0, 2), mass_slope=(0.5, 2.5), redshift_slope=(-3, 5), **scatter),
        "richness_relation": between(
            ln_amplitude=(2.3, 4.6), mass_slope=(0.2, 1.8), redshift_slope=(-1, 1), **scatter
        ),
        "des_lensing": {name: np.clip(generator.normal(0, 1.5), -4, 4) for name in truth["des_lensing"]},
        "scatter_correlation": between(**dict.fromkeys(truth["scatter_correlation"], (-0.5, 0.5))),
    }
    for section in ("sz_relation", "richness_relation") * (generator.random() < 1 / 2):
        sections[section] |= between(
            mass_curvature=(-0.2, 0.2),
            mass_redshift_slope=(-0.5, 0.5),
            scatter_mass_slope=(-0.5, 0.5),
            scatter_redshift_slope=(-1, 1),
        )
    if generator.random() < 1 / 3:
        sections["richness_relation"] |= between(
            outlier_fraction=(0, 0.3), outlier_shift=(-2, 1), outlier_scatter=(0, 1)
        )
    return changed(truth, **sections)


@pytest.fixture(scope="module")
def lensed():
    return replace(read_dataset(DEMO), pointed={})


def random_case(lensed, truth, seed):
    """One cluster with a gross error, and a point."""
    generator = np.random.default_rng(seed)
    dataset = alone(lensed, generator.choice(lensed.followed["des"]))
    column, low, high = [("richness", 0.15, 10), ("xi", 1, 10), ("g_t", 1, 10)][seed % 3]
    sign = generator.choice([1, 1, -1]) if column == "g_t" else 1
    dataset = with_errors(dataset, **{column: sign * np.exp(generator.uniform(np.log(low), np.log(high)))})
    own_error = dataset.clusters.richness * generator.choice([0, 0, 0.2])
    survey = dataset.survey.changed(richness_noise=generator.choice(["lognormal", "gaussian"]))
    dataset = replace(dataset, survey=survey, clusters=dataset.clusters._replace(richness_error=own_error))
    return dataset, wide_values(truth, generator)


def terms_of(dataset, values):
    result = ClusterLikelihood(dataset)(values)
    return result.cluster_abundance[0], result.cluster_mass_calibration[0]


@pytest.mark.parametrize("seed", range(24))
def test_a_gross_outlier_matches_the_twin_anywhere_in_the_prior(lensed, truth, seed):
    dataset, values = random_case(lensed, truth, seed)
    assert terms_of(dataset, values) == pytest.approx(FarReaching(dataset, values).cluster_terms(0), abs=0.1)


@pytest.mark.parametrize("noise", ["lognormal", "gaussian"])
def test_a_clusters_own_richness_error_and_the_outlier_model_match_the_twin(lensed, truth, noise):
    dataset = with_errors(alone(lensed, lensed.followed["des"][3]), richness=0.5)
    dataset = replace(dataset, survey=dataset.survey.changed(richness_noise=noise))
    noisy = replace(
        dataset, clusters=dataset.clusters._replace(richness_error=0.3 * dataset.clusters.richness)
    )
    values = changed(
        truth, richness_relation=OUTLIERS, scatter_correlation={"sz_richness": 0.4, "lensing_richness": -0.4}
    )
    assert terms_of(noisy, values) == pytest.approx(FarReaching(noisy, values).cluster_terms(0), abs=0.005)
    assert abs(terms_of(noisy, values)[1] - terms_of(dataset, values)[1]) > 0.05


def test_a_real_richness_times_ten(shared):
    dataset = read_dataset(shared / "reference/spt_des_y3")
    dataset = with_errors(
        alone(dataset, dataset.clusters.name.tolist().index("SPT-CLJ0146-5956")), richness=10
    )
    values = read_values(shared / "reference/cases/fiducial.ini")
    assert terms_of(dataset, values)[1] == pytest.approx(-37.933, abs=0.005)


def test_the_term_is_smooth_where_one_rule_hands_over_to_the_other(lensed, truth):
    """The richness goes from fitting to a gross outlier. A step of the scan changes ln L by about 0.1."""
    likelihood = ClusterLikelihood(with_errors(alone(lensed, lensed.followed["des"][0]), richness=10))
    terms = [
        likelihood(changed(truth, richness_relation={"ln_amplitude": each})).mass_calibration
        for each in np.linspace(3.2, 6, 500)
    ]
    assert np.ptp(terms) > 30
    assert np.abs(np.diff(terms, 3)).max() < 0.003


@pytest.mark.parametrize("name", ["mass_curvature", "scatter_mass_slope", "outlier_fraction"])
def test_the_power_law_is_the_limit_of_each_extension(demo, truth, name):
    def at(value):
        return demo(
            changed(truth, richness_relation=OUTLIERS | {"outlier_fraction": 0, name: value})
        ).ln_likelihood

    assert at(0) == demo(truth).ln_likelihood
    assert at(1e-9) == pytest.approx(at(0), abs=1e-4)


def test_outliers_converge_as_the_accuracy_rises(small_mock, truth):
    values = changed(
        truth, richness_relation={"outlier_fraction": 0.3, "outlier_shift": -2, "outlier_scatter": 1}
    )
    first, second, last = (
        ClusterLikelihood(small_mock.dataset, accuracy=each)(values) for each in (1, 1.5, 3)
    )
    for result in (first, second):
        assert result.expected_count == pytest.approx(last.expected_count, rel=1e-3)
        np.testing.assert_allclose(result.cluster_mass_calibration, last.cluster_mass_calibration, atol=0.02)


def test_correlations_at_a_singular_corner(lensed, truth):
    corner = dict.fromkeys(truth["scatter_correlation"], -0.49995)
    values = changed(truth, scatter_correlation=corner, sz_relation={"scatter": 0.06, "ln_amplitude": 1.9})
    dataset = alone(lensed, lensed.followed["des"][1])
    inside = changed(values, scatter_correlation=dict.fromkeys(corner, -0.499))
    assert terms_of(dataset, values) == pytest.approx(terms_of(dataset, inside), abs=0.1)


def test_shear_that_no_halo_gives_is_refused_by_name(lensed):
    row = lensed.followed["des"][np.argmax(lensed.clusters.xi[lensed.followed["des"]])]
    with pytest.raises(InputError, match=f"the shear of {lensed.clusters.name[row]} .*mend .*exclude"):
        ClusterLikelihood(with_errors(alone(lensed, row), g_t=400))


def test_an_absurd_richness_is_refused_unless_outliers_are_allowed(workspace):
    path = workspace / "mocks/demo/clusters.csv"
    header, *rows = (line.split(",") for line in path.read_text().splitlines())
    row = next(
        each for each in rows if each[header.index("richness")] and float(each[header.index("xi")]) < 6
    )
    row[header.index("richness")] = "3000"
    path.write_text("\n".join(map(",".join, [header, *rows])))
    refused = cosmosis(workspace, "ini/lcdm.ini", "-p", "runtime.sampler=test")
    assert refused.returncode
    assert f"the richness of {row[0]} is" in refused.stdout
    assert "mend it, or exclude it" in refused.stdout
    assert "outlier_fraction" in refused.stdout
    assert cosmosis(workspace, "ini/richness_outliers.ini", "-p", "runtime.sampler=test").returncode == 0


def test_a_run_refuses_shear_that_its_prior_cannot_explain(lensed, workspace):
    strength = np.bincount(
        lensed.des_profiles.cluster, lensed.des_profiles.g_t / lensed.des_profiles.g_t_error
    )
    (folder := workspace / "wrong").mkdir()
    row = np.argsort(strength)[-30]
    write_dataset(with_errors(lensed, g_t=np.where(lensed.des_profiles.cluster == row, 10, 1)), folder)
    refused = cosmosis(workspace, "ini/lcdm.ini", "-p", "runtime.sampler=test", "DEFAULT.dataset=wrong")
    assert refused.returncode
    assert f"shear of {lensed.clusters.name[row]} is" in refused.stdout


@pytest.mark.parametrize(("name", "value"), [("outlier_fraction", 1.2), ("outlier_scatter", -0.1)])
def test_an_outlier_parameter_beyond_its_limits_is_refused(demo, truth, name, value):
    with pytest.raises(InputError, match=f"{name} reaches {value}"):
        demo(changed(truth, richness_relation=OUTLIERS | {name: value}))
