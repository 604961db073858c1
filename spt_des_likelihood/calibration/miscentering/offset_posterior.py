"""Sample the miscentering parameters, and test the fit against mocks (B Sec. IV.3.1)."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from spt_des_likelihood.calibration.miscentering.offsets import (
    KAPPA,
    NAMES,
    NAMES_WITHOUT_XRAY,
    PLACES,
    OffsetModel,
    Offsets,
)
from spt_des_likelihood.dataset.calibration import Miscentering
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.inference.posterior import Point
from spt_des_likelihood.inference.sampler import Goal, sample
from spt_des_likelihood.inference.trials import Target, Trials, new_trials, projection
from spt_des_likelihood.lensing.wide.miscentering import draw_offsets
from spt_des_likelihood.numerics.arrays import Floats, Real

#: Uniform priors, in Mpc/h for the widths. In sigma_1's place is its excess over sigma_0.
_LOW, _HIGH = np.zeros((2, len(NAMES)))
_MIXTURES = np.array(list(PLACES.values()))
_LOW[_MIXTURES], _HIGH[_MIXTURES], _HIGH[KAPPA] = (0.5, 1e-5, 0.0), (1.0, 0.2, 0.5), 3.0
#: Beyond this lies under 1e-8 of a prior.
_WIDEST_LOGIT = 20.0
_GOAL, _STARTS, _KEPT = Goal(effective_size=500, walkers=32), 32, 4000
_MOCKS, _TRIED = 1000, 1000
#: In Mpc/h. Centres that coincide to their printed digits would otherwise have no likelihood.
_RESOLUTION = 1e-4
#: Points are evaluated in groups of about this many clusters' terms, which stay in the processor's cache.
_TERMS_AT_ONCE = 12_000


def _unfolded(logits: Floats) -> Floats:
    """Shape (points, parameters), in the order of `NAMES`."""
    size = logits.shape[1]
    points = _LOW[:size] + (_HIGH - _LOW)[:size] * special.expit(logits)
    _, sigma_0, sigma_1 = _MIXTURES[_MIXTURES.max(axis=1) < size].T
    points[:, sigma_1] += points[:, sigma_0]
    return points


class _OffsetPosterior(Target):
    """In the logit of each prior's range, where its corners open out."""

    is_vectorised = True

    def __init__(self, model: OffsetModel, offsets: Offsets, pairwise: bool) -> None:
        self._terms = partial(model.cluster_terms, offsets=offsets, pairwise=pairwise)
        self._at_once = max(1, _TERMS_AT_ONCE // len(offsets.sz_optical))
        self.start = np.zeros(len(NAMES if len(offsets.xray_rows) else NAMES_WITHOUT_XRAY))
        self.low, self.high = self.start - _WIDEST_LOGIT, self.start + _WIDEST_LOGIT

    def ln_prior(self, vector: Floats) -> Real:
        """Of one vector, or of each row."""
        ln_prior = (special.log_expit(vector) + special.log_expit(-vector)).sum(axis=-1)
        return np.where(np.abs(vector).max(axis=-1) > _WIDEST_LOGIT, -np.inf, ln_prior)[()]

    def __call__(self, vector: Floats) -> Point:
        (terms,) = self._terms(_unfolded(vector[None]))
        return Point(terms.sum(), self.ln_prior(vector), np.empty(0), terms)

    def trials(self, vectors: Floats) -> Trials:
        points, ln_prior = _unfolded(vectors), self.ln_prior(vectors)
        groups = np.split(points, range(self._at_once, len(points), self._at_once))
        terms = np.vstack([self._terms(each) for each in groups])
        ln_posterior = ln_prior + terms.sum(axis=1)
        return new_trials(vectors, ln_posterior, ln_prior, np.zeros(len(points)), projection(terms), points)


class OffsetSamples(NamedTuple):
    """Equally weighted samples of the miscentering parameters."""

    points: Floats  #: shape (samples, parameters), in the order of `NAMES`
    effective_size: float
    converged: bool


def sample_posterior(
    model: OffsetModel, offsets: Offsets, generator: np.random.Generator, *, pairwise: bool
) -> OffsetSamples:
    """Sample the parameters. Without X-ray centres either centre could be off, so half swap their roles."""
    posterior = _OffsetPosterior(model, offsets, pairwise)
    starts = generator.logistic(size=(_STARTS, len(posterior.start)))
    sampler = sample(posterior, starts, _GOAL, int(generator.integers(2**31)))
    samples = generator.permutation(np.concatenate(sampler.chain["row"]))
    samples = np.resize(samples, (_KEPT, samples.shape[1]))
    if not len(offsets.xray_rows):
        sz, optical = PLACES["sz"], PLACES["optical"]
        samples[1::2] = samples[::2]
        samples[1::2, sz + optical] = samples[::2, optical + sz]
    return OffsetSamples(samples, float(sampler.mixing.effective_size.min()), sampler.has_converged)


def centre_model(samples: Floats, centre: str, richness_exponent: float) -> Miscentering:
    """One distribution for all these samples, with their mean of rho sigma_0 + (1 - rho) sigma_1 (B Eq. 18).

    Each width is weighted by its component's share. A plain mean would join one mode's large share
    to another's large width.
    """
    rho, narrow, wide = samples[:, PLACES[centre]].T
    return Miscentering(
        rho=rho.mean(),
        sigma_0=np.average(narrow, weights=rho),
        sigma_1=np.average(wide, weights=1 - rho + 1e-12),
        kappa=samples[:, KAPPA].mean() if centre == "sz" else None,
        richness_exponent=richness_exponent,
    )


class GoodnessOfFit(NamedTuple):
    """Of the SZ-optical offsets, against mocks of the best sample. The data come first in each array."""

    offsets: Floats  #: shape (1 + mocks, clusters)
    ln_likelihood: Floats  #: of the density in radius, as in B Fig. 6
    misfit: Floats  #: Anderson and Darling's, of each offset's rank in its own cluster's distribution

    @property
    def likelihood_probability(self) -> float:
        """The share of the mocks whose ln L is below the data's."""
        return float(np.mean(self.ln_likelihood[1:] < self.ln_likelihood[0]))

    @property
    def shape_probability(self) -> float:
        """The share of the mocks whose misfit is above the data's."""
        return float(np.mean(self.misfit[1:] > self.misfit[0]))


def goodness_of_fit(
    clusters: Clusters, observed: Floats, samples: Floats, exponent: float, generator: np.random.Generator
) -> GoodnessOfFit:
    """Compare the `observed` offsets, in Mpc/h, with mocks; the widths scale as richness^`exponent`."""
    model = OffsetModel(clusters, exponent)
    best = samples[[np.argmax(np.log(model.sz_optical_density(samples[:_TRIED], observed)).sum(axis=1))]]
    sz, optical = (centre_model(best, centre, exponent) for centre in ("sz", "optical"))
    drawn = draw_offsets(sz, clusters, generator, _MOCKS) - draw_offsets(optical, clusters, generator, _MOCKS)
    offsets = np.maximum(np.vstack([observed, np.abs(drawn)]), _RESOLUTION)
    ln_likelihood = np.log(2 * np.pi * offsets * model.sz_optical_density(best, offsets)).sum(axis=1)
    rank = np.sort(stats.rankdata(offsets, axis=0) - 0.5, axis=1) / len(offsets)
    odd = 2 * np.arange(len(observed)) + 1
    misfit = -len(observed) - np.mean(odd * np.log(rank * (1 - rank[:, ::-1])), axis=1)
    return GoodnessOfFit(offsets, ln_likelihood, misfit)
