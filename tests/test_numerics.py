import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_ndtr, roots_legendre

from spt_des_likelihood.numerics.gauss_rules import MAX_CUSTOM_ORDER, GaussWork, Rule, write_gauss_rule
from spt_des_likelihood.numerics.normal import ln_normal_cdf
from spt_des_likelihood.numerics.polynomials import ChebyshevGrid, horner
from spt_des_likelihood.numerics.simd.jit import kernel
from spt_des_likelihood.numerics.simd.lanes import WIDTH, as_lanes
from spt_des_likelihood.numerics.simd.records import scratch


@kernel
def on_lanes(x):
    result = np.empty((3, len(x)))
    source, target = as_lanes(x), as_lanes(result)
    for batch in range(len(source)):
        target[0, batch] = np.exp(source[batch])
        target[1, batch] = np.log(target[0, batch])
        target[2, batch] = ln_normal_cdf(source[batch])
    return result


@kernel
def rule_on_lanes(points, masses, order):
    nodes, weights = np.empty(order * WIDTH), np.empty(order * WIDTH)
    work = scratch(GaussWork, len(points) // WIDTH)
    write_gauss_rule(as_lanes(points), as_lanes(masses), work, Rule(as_lanes(nodes), as_lanes(weights)))
    return nodes.reshape(order, WIDTH), np.exp(weights).reshape(order, WIDTH)


def test_elementary_functions_on_lanes():
    x = np.concatenate([np.linspace(-690, 690, 100 * WIDTH), np.linspace(-6, 6, 100 * WIDTH)])
    exponential, logarithm, ln_cdf = on_lanes(x)
    np.testing.assert_allclose(exponential, np.exp(x), rtol=1e-10)
    np.testing.assert_allclose(logarithm, np.log(exponential), rtol=0, atol=1e-10)
    np.testing.assert_allclose(ln_cdf, log_ndtr(x), rtol=0, atol=2e-8)


def test_a_nan_is_not_clamped_away():
    assert np.isnan(on_lanes(np.full(WIDTH, np.nan))[0]).all()


@given(st.integers(1, MAX_CUSTOM_ORDER), st.integers(0, 1000))
def test_gauss_rule_integrates_polynomials_exactly(order, seed):
    nodes, weights = roots_legendre(40)
    points = np.repeat(4 * nodes[:, None], WIDTH, axis=1)
    masses = (
        weights[:, None]
        * np.exp(-0.5 * points**2)
        * np.random.default_rng(seed).uniform(0.2, 1, points.shape)
    )
    masses /= masses.sum(axis=0)
    rule_nodes, rule_weights = rule_on_lanes(points.ravel(), masses.ravel(), order)
    for power in range(2 * order):
        scale = (masses * np.abs(points) ** power).sum(axis=0)
        error = (rule_weights * rule_nodes**power).sum(axis=0) - (masses * points**power).sum(axis=0)
        assert np.all(np.abs(error) < 1e-6 * scale)


@given(st.lists(st.floats(-3, 3), min_size=2, max_size=12), st.floats(-1, 1))
def test_horner(coefficients, x):
    assert horner(x, coefficients) == pytest.approx(np.polyval(coefficients[::-1], x), abs=1e-12)


def test_chebyshev_grid_interpolates_differentiates_and_integrates():
    grid, x = ChebyshevGrid(1.0, 3.0, 16), np.linspace(1, 3, 7)
    values = np.sin(grid.nodes)
    for derivative, expected in ((0, np.sin(x)), (1, np.cos(x)), (-1, np.cos(1) - np.cos(x))):
        np.testing.assert_allclose(
            grid.interpolation(x, derivative=derivative) @ values, expected, atol=1e-11
        )
    np.testing.assert_allclose(horner(grid.to_unit(x), grid.to_coefficients @ values), np.sin(x), atol=1e-11)
