"""The guided sampler, on posteriors whose moments and evidence are known."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import ndtr
from scipy.stats import norm, truncnorm

from spt_des_likelihood.errors import InputError
from spt_des_likelihood.inference import guide_fit, stand_in, stand_in_fit
from spt_des_likelihood.inference.convergence import mixing_of
from spt_des_likelihood.inference.mixture import Mixture
from spt_des_likelihood.inference.posterior import Point
from spt_des_likelihood.inference.record import Record
from spt_des_likelihood.inference.sampler import Goal, GuidedSampler, sample
from spt_des_likelihood.inference.search import covering_starts, points_about_peaks, spread_starts
from spt_des_likelihood.inference.trials import Target, ThisProcess


class Toy(Target):
    """A density within bounds, as another person's likelihood: it has no cluster terms."""

    is_vectorised = True  # one party of walkers, which is quicker

    def __init__(self, ln_density, low, high, start=None):
        self._ln_density, self.low, self.high = ln_density, np.array(low, float), np.array(high, float)
        self.start = np.array(start or (self.low + self.high) / 2, float)

    def ln_prior(self, vector):
        return 0.0 if ((vector >= self.low) & (vector <= self.high)).all() else -np.inf

    def __call__(self, vector):
        value = self._ln_density(vector)
        return Point(value, self.ln_prior(vector), np.empty(0), np.empty(0), value)


class Known(NamedTuple):
    toy: Toy
    mean: list
    error: list
    ln_evidence: float


def ln_normal(x, mean, width):
    return float(np.sum(-0.5 * ((x - mean) / width) ** 2 - np.log(width * np.sqrt(2 * np.pi))))


def ridge():
    """x1 follows x0 squared to 0.1."""
    toy = Toy(lambda x: ln_normal(x, [0, x[0] ** 2, x[1]], np.array([1, 0.1, 1])), [-6, -1, -7], [6, 37, 43])
    return Known(toy, [0, 1, 1], np.sqrt([1, 2.01, 3.01]), 0.0)


def funnel():
    """The width of x1 to x3 is exp(x0), and x0 is a unit normal cut at +-2."""
    toy = Toy(
        lambda x: ln_normal(x, 0, np.exp([0, x[0], x[0], x[0]])),
        [-2, -40, -40, -40],
        [2, 40, 40, 40],
        [0, 1, 1, 1],
    )
    mass = ndtr(2) - ndtr(-2)
    spread = np.sqrt(quad(lambda v: np.exp(2 * v) * norm.pdf(v), -2, 2)[0] / mass)
    return Known(toy, [0] * 4, [truncnorm(-2, 2).std(), *[spread] * 3], np.log(mass))


def against_a_bound():
    """The peak of x0 lies a sigma outside its range, x1 is tied to x0, and x2 has no effect."""
    toy = Toy(lambda x: ln_normal(x[:2], [-1, x[0]], np.array([1, 0.2])), [0, -5, 0], [9, 14, 2])
    cut = truncnorm(1, 10, loc=-1)
    errors = [cut.std(), np.hypot(cut.std(), 0.2), 2 / np.sqrt(12)]
    return Known(toy, [cut.mean(), cut.mean(), 1], errors, np.log(2 * ndtr(-1)))


def two_modes(size):
    """Forty sigma apart in x0. The lighter is half as wide, and the start lies in it."""

    def ln_density(x):
        places = np.identity(size)[0] * 2
        light, heavy = ln_normal(x, -places, np.full(size, 0.05)), ln_normal(x, places, np.full(size, 0.1))
        return np.logaddexp(np.log(0.3) + light, np.log(0.7) + heavy)

    inner = 0.3 * 0.05**2 + 0.7 * 0.1**2
    toy = Toy(ln_density, [-3] + [-0.6] * (size - 1), [3] + [0.6] * (size - 1), [-2] + [0] * (size - 1))
    return Known(toy, [0.8] + [0] * (size - 1), np.sqrt([inner + 4 - 0.64] + [inner] * (size - 1)), 0.0)


def run(toy, seed=0, **goal):
    return sample(toy, spread_starts(toy, np.random.default_rng(seed)), Goal(**goal), seed)


def check(known, sampler):
    """To about four times the noise of 1,000 effective samples, with the funnel's heavy tails."""
    samples, evidence = np.concatenate(sampler.chain["vector"]), sampler.evidence()
    assert sampler.has_converged
    np.testing.assert_allclose((samples.mean(axis=0) - known.mean) / known.error, 0, atol=0.12)
    np.testing.assert_allclose(samples.std(axis=0), known.error, rtol=0.15)
    assert evidence.error < 0.07
    assert evidence.value == pytest.approx(known.ln_evidence, abs=4 * evidence.error)


@pytest.mark.parametrize("known", [ridge, funnel, against_a_bound])
def test_moments_and_evidence(known):
    check(known(), run(known().toy))


@pytest.mark.parametrize("known", [ridge, funnel, against_a_bound])
def test_a_wrong_stand_in_does_not_bias_them(known, monkeypatch):
    def wrong(trials, earlier):
        """A sigma off in every parameter, and half as wide."""
        right, monomials = stand_in_fit.fit_stand_in(trials, earlier)
        return right._replace(centre=right.centre + right.scale, scale=right.scale / 2), monomials

    monkeypatch.setattr(guide_fit, "fit_stand_in", wrong)
    check(known(), run(known().toy))


@pytest.mark.parametrize("size", [2, 10])
def test_separate_modes_get_their_shares(size):
    check(two_modes(size), run(two_modes(size).toy))


def test_walkers_that_cannot_cross_between_modes_do_not_converge(monkeypatch):
    monkeypatch.setattr(guide_fit, "_shares", lambda record: np.array([0.5, 0.5, 0, 0, 0]))
    sampler = run(two_modes(2).toy, steps=200)
    assert sampler.is_finished
    assert not sampler.has_converged
    assert sampler.mixing.r_hat[0] > 1.5


@pytest.mark.parametrize("size", [2, 27])
def test_starts_from_another_samplers_points_reach_a_light_mode(size):
    samples = np.random.default_rng(0).standard_normal((2000, size))
    samples[:40, 0] += 30
    assert (covering_starts(samples, np.linspace(1, 2, 2000), 32)[:, 0] > 20).any()


def test_a_climb_that_meets_a_cliff_does_not_end_the_search():
    class Cliff(Toy):
        def __call__(self, vector):
            terms = -(vector**2) / 2 - [1e17 * max(vector.sum() - 6, 0), 0]
            return Point(terms.sum(), self.ln_prior(vector), np.empty(0), terms)

    toy, starts = Cliff(None, [-5, -5], [5, 5]), np.array([[4.0, 4.0], [1.0, -2.0]])
    (points,) = points_about_peaks(toy, starts, ThisProcess(toy), np.random.default_rng(0))
    assert np.all(np.abs(points.mean(axis=0)) < 2)


def test_a_posterior_that_is_zero_everywhere_is_refused():
    with pytest.raises(InputError, match="zero at or next to every starting point"):
        run(Toy(lambda x: -np.inf, [0], [1]))


def test_a_record_goes_on_from_its_file_and_holds_only_rows(tmp_path):
    toy, file = against_a_bound().toy, tmp_path / "record.npz"
    first = run(toy, effective_size=200)
    first.record.save(file)
    assert not [name for name in np.load(file) if name.endswith(("vector", "height", "prior"))]

    def behind(row):
        return np.append(row, [0, toy(row).ln_posterior])

    second = GuidedSampler(toy, Record.load(file, behind), Goal(), ThisProcess(toy))
    while not second.is_finished:
        second.advance()
    assert len(second.chain) > len(first.chain)
    np.testing.assert_array_equal(second.chain["vector"][: len(first.chain)], first.chain["vector"])

    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        Record.load(file, behind)


class Regression(Target):
    """300 unit-normal data about a line whose slope and intercept are curved functions of the parameters."""

    low, high = np.full(3, -2.0), np.full(3, 2.0)
    design = np.vander(np.linspace(-1, 1, 300), 2) / 5
    data = np.random.default_rng(0).standard_normal(300)

    def ln_prior(self, vector):
        return -0.5 * vector[2] ** 2

    def __call__(self, vector):
        terms = -0.5 * (self.data - self.design @ [vector[0] * vector[2], vector[1] + vector[0] ** 2]) ** 2
        return Point(terms.sum(), self.ln_prior(vector), np.empty(0), terms)


@pytest.fixture(scope="module")
def fitted():
    trials = Regression().trials(np.random.default_rng(1).normal(0, 0.4, (800, 3)))
    return stand_in_fit.fit_stand_in(trials[:400])[0], trials[400:]


def test_the_stand_in_predicts_points_that_it_has_not_seen(fitted):
    found, unseen = fitted
    assert np.std(unseen["height"]) > 1
    assert (
        np.percentile(np.abs(stand_in.heights(found, unseen["vector"].copy()) - unseen["height"]), 90) < 0.05
    )


@given(st.integers(0, 10**6))
def test_a_path_keeps_its_energy_and_its_bounds_and_can_be_retraced(fitted, seed):
    generator = np.random.default_rng(seed)
    root = np.linalg.cholesky([[0.2, 0.1, 0], [0.1, 0.2, 0], [0, 0, 1]])
    dynamics = stand_in.Dynamics(root, np.full(3, -0.3), np.full(3, 0.3), 0.03)
    start, push = generator.uniform(-0.3, 0.3, 3), generator.standard_normal(3)
    vector, momentum = start.copy(), push.copy()
    height = stand_in._follow(fitted[0], dynamics, 1.0, vector, momentum, dynamics.step)
    gained = height - stand_in.heights(fitted[0], start[None])[0]
    assert gained == pytest.approx((momentum @ momentum - push @ push) / 2, abs=0.1)
    assert np.abs(vector).max() <= 0.3
    momentum *= -1
    stand_in._follow(fitted[0], dynamics, 1.0, vector, momentum, dynamics.step)
    np.testing.assert_allclose([vector, -momentum], [start, push], atol=1e-5)


def test_a_mixture_draws_from_its_own_density():
    generator = np.random.default_rng(0)
    covariances = np.array([[[1, 0.8], [0.8, 1]], [[0.3, 0], [0, 2]]])
    mixture = Mixture.of(np.array([0.3, 0.7]), np.array([[0.0, 0], [2, 1]]), covariances)
    draws = mixture.draw(100_000, generator)
    in_square = (np.abs(draws - 0.5) < 1).all(axis=1)
    assert np.mean(in_square * np.exp(-mixture.ln_density(draws))) == pytest.approx(4, rel=0.02)


@pytest.mark.parametrize("correlation_time", [1, 20])
def test_the_effective_size_is_the_length_over_the_autocorrelation_time(correlation_time):
    memory, generator = (correlation_time - 1) / (correlation_time + 1), np.random.default_rng(0)
    steps = [generator.standard_normal(30)]
    for _ in range(1999):
        steps.append(memory * steps[-1] + np.sqrt(1 - memory**2) * generator.standard_normal(30))
    found = mixing_of(np.stack([steps, np.ones((2000, 30))], axis=-1))
    assert found.effective_size == pytest.approx([60_000 / correlation_time, 60_000], rel=0.1)
    assert found.r_hat == pytest.approx([1 + (correlation_time - 1) / 2000, 1], abs=0.004)
