"""Sample the miscentering parameters, and test the fit against mocks (B Sec. IV.3.1)."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from spt_des_likelihood.calibration.mode_sampler import WALKERS, Chain, sample_modes
from spt_des_likelihood.calibration.offsets import CENTRES, KAPPA, NAMES, PLACES, OffsetModel, Offsets
from spt_des_likelihood.dataset.calibration import Miscentering
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.model.miscentering import draw_offsets
from spt_des_likelihood.numerics.arrays import Floats

#: Uniform priors, in Mpc/h for the widths. In sigma_1's place is its excess over sigma_0.
_LOW, _HIGH = np.zeros((2, len(NAMES)))
_LOW[PLACES], _HIGH[PLACES], _HIGH[KAPPA] = (0.5, 1e-5, 0.0), (1.0, 0.2, 0.5), 3.0
_KEPT = 4000
_MOCKS, _TRIED = 1000, 1000
#: In Mpc/h. Centres that coincide to their printed digits would otherwise have no likelihood.
_RESOLUTION = 1e-4
#: Points are evaluated in blocks of about this many clusters, which stay in the processor's cache.
_BLOCK = 12_000


def _with_full_widths(points: Floats) -> Floats:
    places = PLACES[PLACES[:, 0] < points.shape[1]]
    points = points.copy()
    points[:, places[:, 2]] += points[:, places[:, 1]]
    return points


def sample_posterior(
    model: OffsetModel, offsets: Offsets, generator: np.random.Generator, *, pairwise: bool = False
) -> Chain:
    """Samples in the order of `NAMES`.

    SZ-optical offsets alone cannot tell which centre is off, so a point's mirror image is as likely.
    The walkers then keep to one half of the posterior, and the samples are mirrored into the other.
    """
    mirrored = not len(offsets.xray_rows)
    size = PLACES[2, 0] if mirrored else len(NAMES)
    low, span = _LOW[:size], (_HIGH - _LOW)[:size]
    block = max(1, _BLOCK // len(offsets.sz_optical))

    # The walkers move in the logit of each prior's range, where its corners open out.
    def unfolded(logits: Floats) -> Floats:
        return _with_full_widths(low + span * special.expit(logits))

    def ln_posterior(logits: Floats) -> Floats:
        parts = np.split(unfolded(logits), range(block, len(logits), block))
        total = np.concatenate([model.ln_likelihood(part, offsets, pairwise=pairwise) for part in parts])
        total += (special.log_expit(logits) + special.log_expit(-logits)).sum(axis=1)
        return np.where(mirrored & (logits[:, PLACES[0, 0]] < logits[:, PLACES[1, 0]]), -np.inf, total)

    trials = generator.logistic(size=(20 * WALKERS, size))
    chain = sample_modes(ln_posterior, trials[np.argsort(ln_posterior(trials))[-WALKERS:]], generator)
    samples = unfolded(generator.choice(chain.points, _KEPT, replace=False))
    if mirrored:
        images = samples[::2].copy()
        images[:, PLACES[:2]] = images[:, PLACES[1::-1]]
        samples[1::2] = images
    return chain._replace(points=samples)


def centre_model(samples: Floats, centre: str, richness_exponent: float) -> Miscentering:
    """One distribution to stand for all these samples, with their mean offset (B Eq. 18).

    Each width is weighted by its component's share. A plain mean would join one mode's large share
    to another's large width.
    """
    rho, narrow, wide = samples[:, PLACES[CENTRES.index(centre)]].T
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
        """That a mock fits worse than the data."""
        return float(np.mean(self.ln_likelihood[1:] < self.ln_likelihood[0]))

    @property
    def shape_probability(self) -> float:
        return float(np.mean(self.misfit[1:] > self.misfit[0]))


def goodness_of_fit(
    clusters: Clusters, observed: Floats, samples: Floats, exponent: float, generator: np.random.Generator
) -> GoodnessOfFit:
    model = OffsetModel(clusters, exponent)
    best = samples[[np.argmax(np.log(model.sz_optical_density(samples[:_TRIED], observed)).sum(axis=1))]]
    sz, optical = (centre_model(best, centre, exponent) for centre in CENTRES[:2])
    drawn = draw_offsets(sz, clusters, generator, _MOCKS) - draw_offsets(optical, clusters, generator, _MOCKS)
    offsets = np.maximum(np.vstack([observed, np.abs(drawn)]), _RESOLUTION)
    ln_likelihood = np.log(2 * np.pi * offsets * model.sz_optical_density(best, offsets)).sum(axis=1)
    rank = np.sort(stats.rankdata(offsets, axis=0) - 0.5, axis=1) / len(offsets)
    odd = 2 * np.arange(len(observed)) + 1
    misfit = -len(observed) - np.mean(odd * np.log(rank * (1 - rank[:, ::-1])), axis=1)
    return GoodnessOfFit(offsets, ln_likelihood, misfit)
