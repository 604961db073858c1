"""Bias, pulls and coverage over many trials, and a joint test of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.validation.trial import FullTrial, QuickTrial, Trial

#: A correct analysis fails with at most this probability.
FALSE_ALARM_RATE = 0.01
#: In standard deviations.
TOLERATED_BIAS = 0.1
LEVELS = (0.68, 0.95)


class Verdict(NamedTuple):
    names: list[str]
    bias: Floats  #: the mean pull, (estimate - truth) / error
    bias_error: Floats
    pull_width: Floats
    coverage: Floats  #: shape (LEVELS, names), of equal-tailed intervals
    test: str
    p_value: float
    #: What the test objects to, if it can tell.
    misses: list[str]

    @property
    def passed(self) -> bool:
        return self.p_value >= FALSE_ALARM_RATE and not self.misses

    def table(self, mocks: int) -> str:
        """As `validate` prints it, for this number of mocks."""
        width = max(map(len, self.names))
        lines = [f"{f'{mocks} mocks':{width}}     bias / sigma  pull width  in 68%  in 95%"]
        rows = zip(self.names, self.bias, self.bias_error, self.pull_width, *self.coverage, strict=True)
        for name, bias, error, pulls, inner, outer in rows:
            lines += [f"{name:{width}} {bias:+7.3f} +- {error:5.3f} {pulls:11.2f} {inner:7.1%} {outer:7.1%}"]
        lines += [f"{self.test}: p = {self.p_value:.2g}", *(f"Missed: {miss}" for miss in self.misses)]
        outcome = "PASSED" if self.passed else "FAILED"
        return "\n".join([*lines, f"{outcome}, at a false-alarm rate of {FALSE_ALARM_RATE:.0%}"])


def judge(trials: Sequence[Trial]) -> Verdict:
    """Test quick trials for a mean gradient of 0, or full ones for each parameter's bias and coverage."""
    if quick := [trial for trial in trials if isinstance(trial, QuickTrial)]:
        return _judge_quick(quick)
    return _judge_full([trial for trial in trials if isinstance(trial, FullTrial)])


def _summarise(names: list[str], pulls: Floats, ranks: Floats) -> Verdict:
    """Both arrays have shape (trials, names). The test is left for the caller to fill in."""
    width = pulls.std(axis=0, ddof=1)
    coverage = np.array([np.mean(np.abs(ranks - 0.5) < level / 2, axis=0) for level in LEVELS])
    return Verdict(names, pulls.mean(axis=0), width / np.sqrt(len(pulls)), width, coverage, "", 0.0, [])


def _judge_quick(trials: list[QuickTrial]) -> Verdict:
    """The pulls are those of one Newton step from the truth.

    The step uses the mean Fisher matrix: a mock's own is correlated with its gradient, and would bias it.
    """
    gradients = np.array([trial.gradient for trial in trials])
    fisher = np.mean([trial.fisher for trial in trials], axis=0)
    prior = np.mean([trial.prior_precision for trial in trials], axis=0)
    derived = np.mean([trial.derived_slopes for trial in trials], axis=0)
    response = np.linalg.inv(fisher + prior)
    response = np.vstack([response, derived.T @ response])
    error = np.sqrt(np.einsum("ap,pq,aq->a", response, fisher, response))
    pulls = gradients @ response.T / np.maximum(error, 1e-300)  # 0 for a parameter with no effect
    test = "Hotelling's test that the mean gradient of ln L at the truth is zero"
    summary = _summarise(trials[0].names, pulls, stats.norm.sf(pulls))
    return summary._replace(test=test, p_value=_mean_is_zero(gradients))


def _judge_full(trials: list[FullTrial]) -> Verdict:
    pulls = np.array([np.subtract(trial.mean, trial.truth) / trial.error for trial in trials])
    summary = _summarise(trials[0].names, pulls, np.array([trial.rank for trial in trials]))
    count, excess = len(trials), (np.abs(summary.bias) - TOLERATED_BIAS) / summary.bias_error
    p_values = {"bias": 2 * stats.t.sf(excess, count - 1)}
    for level, shares in zip(LEVELS, summary.coverage, strict=True):
        p_values[f"{level:.0%} coverage"] = [
            stats.binomtest(round(count * share), count, level).pvalue for share in shares
        ]
    tests = len(p_values) * len(summary.names)
    corrected = {
        f"{kind} of {name}": min(p * tests, 1.0)
        for kind, column in p_values.items()
        for name, p in zip(summary.names, column, strict=True)
    }
    misses = [name for name, p in corrected.items() if p < FALSE_ALARM_RATE]
    if short := sum(not trial.converged for trial in trials):
        misses.append(f"convergence in {short} mocks")
    test = f"Bonferroni's test that each bias is under {TOLERATED_BIAS} sigma and each coverage is as stated"
    return summary._replace(test=test, p_value=float(min(corrected.values())), misses=misses)


def _mean_is_zero(samples: Floats) -> float:
    samples = samples[:, samples.std(axis=0) > 0]
    count, size = samples.shape
    if count <= size + 1:
        raise InputError(f"the quick test of {size} parameters needs at least {size + 2} mocks")
    scaled = samples / samples.std(axis=0)
    mean = scaled.mean(axis=0)
    statistic = count * mean @ np.linalg.solve(np.atleast_2d(np.cov(scaled.T)), mean)
    return float(stats.f.sf(statistic * (count - size) / (size * (count - 1)), size, count - size))
