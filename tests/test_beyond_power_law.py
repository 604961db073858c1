"""Curvature, running scatter, richness outliers and `richness_error` reach every part of the analysis."""

import numpy as np
import pytest
from brute_force import BruteForce
from conftest import DEMO, changed, without_lensing

from spt_des_likelihood import (
    AverageProfileLikelihood,
    ClusterLikelihood,
    InputError,
    draw_mock,
    read_dataset,
    read_survey,
)
from spt_des_likelihood.dataset.digests import data_digest
from spt_des_likelihood.report.masses import mass_posteriors

BENT = {
    "sz_relation": {
        "mass_curvature": 0.06,
        "mass_redshift_slope": -0.4,
        "scatter_mass_slope": -0.2,
        "scatter_redshift_slope": 0.5,
    },
    "richness_relation": {"mass_curvature": -0.06, "mass_redshift_slope": 0.3, "scatter_mass_slope": -0.2},
    "scatter_correlation": {"sz_richness": 0.3, "sz_lensing": -0.3, "lensing_richness": 0.3},
}
OUTLIERS = {"outlier_fraction": 0.25, "outlier_shift": -1.0, "outlier_scatter": 0.5}


@pytest.fixture(scope="module")
def everything(truth):
    return changed(changed(truth, **BENT), richness_relation=OUTLIERS)


def test_bent_terms_and_counts_match_the_twin(small_mock, truth):
    values, dataset = changed(truth, **BENT), small_mock.dataset
    result = ClusterLikelihood(dataset, follow_up=["richness", "des"])(values)
    twin = BruteForce(dataset, values)
    for row in range(0, len(dataset.clusters.xi), 12):
        ours = result.cluster_abundance[row], result.cluster_mass_calibration[row]
        assert ours == pytest.approx(twin.cluster_terms(row), abs=0.004)
    uncut = np.flatnonzero(dataset.survey.fields.richness_cut < 0)[0]
    assert result.field_counts[uncut] == pytest.approx(twin.field_count(uncut, [0.25, 0.8, 1.79]), rel=0.002)


def test_the_quadratures_error_does_not_tilt_the_posterior(everything):
    """The step is about one standard deviation, so the change is the bias in those units."""
    start = changed(everything, richness_relation={"outlier_fraction": 0.05})
    moved = changed(start, richness_relation={"scatter": start["richness_relation"]["scatter"] + 0.06})
    default, finer = (ClusterLikelihood(DEMO, accuracy=each) for each in (1, 2))
    errors = [default(each).ln_likelihood - finer(each).ln_likelihood for each in (start, moved)]
    assert errors[0] == pytest.approx(0, abs=0.3)
    assert errors[1] == pytest.approx(errors[0], abs=0.1)


@pytest.mark.parametrize(
    ("sz", "richness"),
    [
        # The richness turns over within the sample's masses, and has almost no scatter.
        (
            {"mass_slope": 1.47, "scatter": 0.46, "mass_curvature": 0.16},
            {"scatter": 0.05, "mass_curvature": -0.28},
        ),
        # Light halos scatter up.
        ({"scatter_mass_slope": -0.5}, {}),
        ({}, {"outlier_fraction": 0.1, "outlier_scatter": 3}),
    ],
)
def test_small_errors_do_not_add_up_in_the_count(small_mock, truth, sz, richness):
    values = changed(
        truth, sz_relation=sz, richness_relation=richness, scatter_correlation={"sz_richness": 0.49}
    )
    default, finest = (ClusterLikelihood(small_mock.dataset, accuracy=each).abundance for each in (1, 4))
    state = ClusterLikelihood(small_mock.dataset).state(values)
    assert default(state).expected_count == pytest.approx(finest(state).expected_count, rel=1e-3)


def test_the_monte_carlo_integrator_has_outliers(everything, truth):
    dataset = draw_mock(3, values=everything, area_scale=0.1).dataset
    exact, drawn = (
        ClusterLikelihood(dataset, integrator=name)(everything).cluster_mass_calibration
        for name in ("quadrature", "monte-carlo")
    )
    assert np.std(exact - ClusterLikelihood(dataset)(changed(truth, **BENT)).cluster_mass_calibration) > 0.5
    assert np.std(exact - drawn) < 0.04
    assert abs(np.mean(exact - drawn)) < 0.01


def test_mocks_have_the_expected_count_and_masses(everything, truth):
    mock = draw_mock(4, values=everything, survey=without_lensing(read_survey()), area_scale=20)
    likelihood, count = ClusterLikelihood(mock.dataset), len(mock.true_mass)
    assert abs(likelihood(everything).expected_count - count) < 3 * np.sqrt(count)
    assert abs(likelihood(changed(truth, **BENT)).expected_count - count) > 6 * np.sqrt(count)

    def pulls(values):
        masses = mass_posteriors(likelihood, ["richness"], [likelihood.state(values)])
        return (np.log(mock.true_mass / 3e14) - masses.mean) / masses.width

    assert pulls(everything).mean() == pytest.approx(0, abs=0.025)
    assert pulls(everything).std() == pytest.approx(1, abs=0.025)
    assert pulls(changed(truth, **BENT)).std() > 1.2


def test_average_profiles_share_the_richness_terms_and_prefer_the_right_model(everything, truth):
    dataset = draw_mock(6, values=everything, shape_noise_scale=0.2).dataset
    stacks = AverageProfileLikelihood(dataset, follow_up=["richness", "des"])
    alone = ClusterLikelihood(dataset, follow_up=["richness"])(everything).cluster_mass_calibration
    right, wrong = stacks.stacked(everything), stacks.stacked(changed(truth, **BENT))
    np.testing.assert_allclose(right.cluster_terms, alone, atol=0.02)
    assert right.stack_terms.sum() > wrong.stack_terms.sum() + 5


def with_column(folder, name, cell):
    path = folder / "clusters.csv"
    header, *rows = path.read_text().splitlines()
    path.write_text("\n".join([f"{header},{name}", *(f"{row},{cell}" for row in rows)]))
    return folder


@pytest.mark.parametrize(
    ("name", "cell"), [("richness_error", ""), ("richness_error", 0), ("richness_err", 5)]
)
def test_no_richness_error_leaves_a_dataset_as_it_was(folder, name, cell):
    before = data_digest(read_dataset(folder))
    assert data_digest(read_dataset(with_column(folder, name, cell))) == before


def test_a_cluster_without_richness_may_have_anything_for_its_error(folder):
    path = with_column(folder, "richness_error", "n/a") / "clusters.csv"
    header, *rows = (line.split(",") for line in path.read_text().splitlines())
    rows = [[*row[:-1], "2" if row[header.index("richness")] else row[-1]] for row in rows]
    path.write_text("\n".join(map(",".join, [header, *rows])))
    clusters = read_dataset(folder).clusters
    assert np.isnan(clusters.richness).any()
    np.testing.assert_array_equal(clusters.richness_error, 2 + 0 * clusters.richness)


def test_a_richness_error_is_read_and_checked(folder, truth):
    before = ClusterLikelihood(folder)
    after = ClusterLikelihood(with_column(folder, "Richness_Error", 15))
    assert data_digest(after.dataset) != data_digest(before.dataset)
    assert after(truth).mass_calibration < before(truth).mass_calibration - 1
    assert after(truth).expected_count == pytest.approx(before(truth).expected_count, rel=1e-9)
    path = folder / "clusters.csv"
    path.write_text(path.read_text().replace(",15\n", ",-99\n"))
    with pytest.raises(InputError, match="'richness_error' is negative"):
        read_dataset(folder)
