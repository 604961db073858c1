"""Fits, against closed forms and grids."""

import json

import numpy as np
import pytest
from conftest import cosmosis, spt_des
from scipy.stats import truncnorm

from spt_des_likelihood.inference.fit import fisher_fit, fit, truncated_moments
from spt_des_likelihood.inference.posterior import Point, Posterior


class Regression(Posterior):
    """Unit-normal data about a curve, with flat priors."""

    derived_names = ("sum",)

    def __init__(self, curve, truth, low, high):
        self.curve, self.low, self.high = curve, np.array(low, float), np.array(high, float)
        self.start = (self.low + self.high) / 2
        self.data = curve(np.array(truth)) + np.random.default_rng(0).standard_normal(len(DESIGN))

    def ln_prior(self, vector):
        return 0.0 if np.all((vector >= self.low) & (vector <= self.high)) else -np.inf

    def __call__(self, vector):
        terms = -0.5 * (self.data - self.curve(vector)) ** 2
        return Point(terms.sum(), self.ln_prior(vector), vector.sum(keepdims=True), terms)


DESIGN = np.vander(np.linspace(0, 1, 400), 2)


def on_a_grid(posterior):
    axes = [
        np.linspace(low, high, 301)[1::2] for low, high in zip(posterior.low, posterior.high, strict=True)
    ]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    heights = np.array([posterior(vector).ln_posterior for vector in grid])
    weights = np.exp(heights - heights.max())
    mean = np.average(grid, weights=weights, axis=0)
    return mean, np.sqrt(np.average((grid - mean) ** 2, weights=weights, axis=0))


def test_a_linear_fit_is_least_squares():
    posterior = Regression(lambda vector: DESIGN @ vector, [1, 2], [-5, -5], [9, 9])
    result, covariance = fit(posterior), np.linalg.inv(DESIGN.T @ DESIGN)
    np.testing.assert_allclose(result.peak, np.linalg.lstsq(DESIGN, posterior.data)[0], atol=2e-3)
    np.testing.assert_allclose(result.covariance, covariance, rtol=1e-3)
    assert result.derived_errors == pytest.approx(np.sqrt(covariance.sum()), rel=1e-3)
    assert result.converged
    assert not result.at_bound.any()


def test_a_peak_at_a_bound_gets_the_errors_of_the_cut_posterior():
    posterior = Regression(lambda vector: DESIGN @ vector, [1, 2], [1.3, 1], [2.3, 3])
    result = fit(posterior)
    assert result.at_bound.tolist() == [True, False]
    np.testing.assert_allclose([result.mean, result.errors], on_a_grid(posterior), rtol=0.02)


def test_a_fit_reaches_a_corner_that_is_itself_impossible():
    class Cornered(Regression):
        def __call__(self, vector):
            point = super().__call__(vector)
            return point._replace(ln_likelihood=-np.inf) if vector[:2].min() > 1 - 1e-7 else point

    posterior = Cornered(
        lambda vector: np.tile(vector, len(DESIGN))[: len(DESIGN)], [3, 3, 0], [0, 0, -5], [1, 1, 5]
    )
    result = fit(posterior)
    assert result.converged
    assert result.at_bound.tolist() == [True, True, False]
    assert result.peak[2] == pytest.approx(posterior.data[2::3].mean(), abs=0.01)


def test_a_parameter_with_no_effect_keeps_the_width_of_its_prior():
    result = fit(Regression(lambda vector: DESIGN[:, 0] * vector[0], [1, 0], [-5, 0], [9, 3]))
    assert result.errors[1] == pytest.approx(3 / np.sqrt(12), rel=0.01)


@pytest.mark.parametrize("centre", [-3.0, -0.1, 0.3])
def test_truncated_moments_in_one_dimension(centre):
    mean, covariance = truncated_moments(
        np.array([100 * centre]), np.array([[100.0]]), np.zeros(1), np.ones(1)
    )
    expected = truncnorm(-centre / 0.1, (1 - centre) / 0.1, centre, 0.1)
    assert (mean[0], covariance[0, 0]) == pytest.approx((expected.mean(), expected.var()), rel=1e-3)


def test_a_climb_learns_the_curvature_of_other_peoples_likelihoods():
    class WithOthers(Regression):
        def __call__(self, vector):
            point, others = super().__call__(vector), -0.5 * ((vector[0] - vector[1] + 1.2) / 0.002) ** 2
            return point._replace(ln_likelihood=point.ln_likelihood + others, ln_others=others)

    posterior = WithOthers(lambda vector: DESIGN @ vector, [1, 2], [-5, -5], [9, 9])
    result, tie = fisher_fit(posterior, posterior.start), np.array([1, -1]) / 0.002
    covariance = np.linalg.inv(DESIGN.T @ DESIGN + np.outer(tie, tie))
    assert result.converged
    np.testing.assert_allclose(result.peak, covariance @ (DESIGN.T @ posterior.data - 600 * tie), atol=0.01)
    np.testing.assert_allclose(result.covariance, covariance, rtol=0.3)


def test_fit_finds_the_peak_that_maxlike_finds_and_seeds_emcee(workspace):
    found = json.loads(spt_des("fit", "ini/small.ini", "--json", "--walkers", "walkers.txt").stdout)
    cosmosis(workspace, "ini/small.ini", "-p", "runtime.sampler=maxlike", "DEFAULT.chain=output/peak")
    for entry, value in zip(list(found.values())[:6], np.loadtxt("output/peak.txt"), strict=False):
        assert entry["value"] == pytest.approx(value, abs=0.03 * entry["error"])
    settings = [
        "runtime.sampler=emcee",
        "emcee.start_points=walkers.txt",
        "emcee.samples=2",
        "emcee.nsteps=2",
    ]
    assert cosmosis(workspace, "ini/small.ini", "-p", *settings).returncode == 0
    assert np.loadtxt("output/demo.txt")[:, 0].std() == pytest.approx(
        found["cosmological_parameters--omega_m"]["error"], rel=0.5
    )


def test_a_forecast_has_the_errors_of_a_typical_mock(workspace):
    fitted, forecast = (
        json.loads(spt_des("fit", "ini/small.ini", "--json", *flag).stdout) for flag in ([], ["--forecast"])
    )
    assert forecast["cosmological_parameters--sigma_8"]["value"] == 0.83
    for name, entry in forecast.items():
        assert entry["error"] == pytest.approx(fitted[name]["error"], rel=0.3)


def test_fit_on_the_real_sample_has_the_widths_of_the_chain(shared, workspace):
    found = json.loads(
        spt_des("fit", "ini/lcdm.ini", "--dataset", shared / "reference/spt_des_y3", "--json").stdout
    )
    for name, error in {
        "cosmological_parameters--omega_m": 0.032,
        "sz_relation--mass_slope": 0.08,
        "survey_depth--ecs": 0.034,
    }.items():
        assert found[name]["error"] == pytest.approx(error, rel=0.25)


def test_a_fit_slides_along_a_singular_correlation_matrix(workspace):
    run = spt_des("fit", "ini/spt_sz_2019.ini", "--json")
    assert run.exit_code == 0, run.output
    found = json.loads(run.stdout)["cosmological_parameters--sigma_8"]
    assert abs(found["value"] - 0.781) < 3 * found["error"] < 0.4
