"""The evidence Z, by bridge sampling (Meng and Wong 1996) between a chain and a mixture g fitted to it.

With f = P / (P + r Z g), and r the ratio of the number of draws from g to the chain's effective size,

    the mean of f over g = the mean of (1 - f) over the chain, divided by r.

That is solved for Z. In many dimensions f is negligible at most draws. So the stand-in predicts it at all
of them, and the exact posterior is computed at a subsample, chosen by the prediction and weighted to match.
A wrong prediction raises the error, but does not bias the mean.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from spt_des_likelihood.inference.guide import Guide
from spt_des_likelihood.inference.mixture import Mixture
from spt_des_likelihood.inference.trials import Target, Visits, Workers, are_inside
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.numerics.threads import one_blas_thread

#: Each subsample, of which there is one for each walker in a round, has these many draws and exact calls.
_DRAWS, _CALLS = 2000, 20
_RATIO = 10.0
#: This share of the calls is chosen without regard to the stand-in.
_BLIND_SHARE = 0.2
_ERROR, _MAX_ROUNDS = 0.05, 40


class Evidence(NamedTuple):
    value: float  #: ln Z, for the normalised prior
    error: float


class _SubsampleTask(NamedTuple):
    mixture: Mixture
    guide: Guide
    ln_level: float  #: ln (r Z), roughly
    generator: np.random.Generator


def evidence_of(chain: Visits, guide: Guide, workers: Workers, generator: np.random.Generator) -> Evidence:
    """ln Z from a `chain` of shape (steps, walkers). Calls are added until its error is small enough."""
    # The mixture is fitted to the first half, as it would favour the very points that it was fitted to.
    early, late = np.array_split(chain, 2)
    vectors = np.concatenate(late["vector"])
    with one_blas_thread():
        mixture = _mixture_for(np.unique(np.concatenate(early["vector"]), axis=0), guide, generator)
        ln_ratios = late["height"] - mixture.ln_density(vectors).reshape(late.shape)
        guess = float(np.median(ln_ratios))
    found, ln_level = [], guess + np.log(_RATIO)
    for _ in range(_MAX_ROUNDS):
        tasks = [_SubsampleTask(mixture, guide, ln_level, each) for each in generator.spawn(chain.shape[1])]
        found += workers.map(_subsample, tasks)
        evidence, reducible = _bridge(ln_ratios - guess, *np.stack(found, axis=1) - [[[guess]], [[0]]])
        if evidence.error < _ERROR or reducible < evidence.error / 2:
            break
    return evidence._replace(value=evidence.value + guess)


def _mixture_for(points: Floats, guide: Guide, generator: np.random.Generator) -> Mixture:
    """With a part for each basin that has enough of `points`, and some of the guide's own for safety."""
    nearest = guide.homes.likeliest(points)
    groups = [points[nearest == peak] for peak in np.flatnonzero(np.bincount(nearest) > 2 * points.shape[1])]
    parts = [guide.mixture, *(Mixture.fitted(each, generator) for each in groups)]
    return Mixture.joined(parts, np.array([len(points) / 10, *map(len, groups)]))


def _subsample(target: Target, task: _SubsampleTask) -> Floats:
    """ln (P / g) at some draws from g, and weights with which they give the mean over g."""
    with one_blas_thread():
        draws = task.mixture.draw(_DRAWS, task.generator)
        draws = draws[are_inside(draws, target.low, target.high)]
        ln_densities = task.mixture.ln_density(draws)
        predicted = expit(np.nan_to_num(task.guide.heights(draws) - task.ln_level - ln_densities))
    if not len(draws):
        return np.zeros((2, _CALLS))
    predicted += 1e-100
    chances = _BLIND_SHARE / len(draws) + (1 - _BLIND_SHARE) * predicted / predicted.sum()
    chosen = task.generator.choice(len(draws), _CALLS, p=chances)
    ln_ratios = target.trials(draws[chosen])["height"] - ln_densities[chosen]
    return np.array([ln_ratios, 1 / (chances[chosen] * _DRAWS * _CALLS)])


def _bridge(in_chain: Floats, in_draws: Floats, weights: Floats) -> tuple[Evidence, float]:
    """From ln (P / g), of shapes (steps, walkers) and (subsamples, calls).

    Walkers are independent, and so are subsamples, so their scatter gives the error. Also returns the
    part of it that more subsamples would lower.
    """

    def sides(ln_z: float) -> tuple[Floats, Floats]:
        level = ln_z + np.log(_RATIO)
        by_subsample = np.sum(weights * expit(in_draws - level), axis=1)
        return by_subsample, expit(level - in_chain).mean(axis=0) / _RATIO

    def gap(ln_z: float) -> float:
        by_subsample, by_walker = sides(ln_z)
        return float(by_subsample.mean() - by_walker.mean())

    if gap(-100) <= 0:
        return Evidence(np.nan, np.inf), np.inf
    ln_z = brentq(gap, -100, 100, xtol=1e-6)
    steepness = (gap(ln_z - 1e-3) - gap(ln_z + 1e-3)) / 2e-3
    errors = [each.std(ddof=1) / np.sqrt(len(each)) / steepness for each in sides(ln_z)]
    return Evidence(ln_z, float(np.hypot(*errors))), errors[0]
