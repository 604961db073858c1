"""Optical richness, which confirms the clusters. The latent is ln(intrinsic richness)."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.integration.relation import PowerLaw
from spt_des_likelihood.integration.term import Guess, Noise, Term
from spt_des_likelihood.numerics.arrays import Floats, Real
from spt_des_likelihood.numerics.normal import ln_normal_cdf, ln_normal_pdf
from spt_des_likelihood.numerics.simd.jit import formula
from spt_des_likelihood.numerics.simd.records import record
from spt_des_likelihood.observables.observable import Observable, evolution, power_law
from spt_des_likelihood.parameters import Parameters, Section

_WORDS = "ln richness", "ln[(1 + z) / 1.6]"
RICHNESS_RELATION = Section("richness_relation", power_law(r"\lambda", *_WORDS, blinding=0.25))
#: From the dataset's `wise_redshift` up.
WISE_RELATION = Section("wise_richness_relation", power_law(r"\mathrm{WISE}", *_WORDS, blinding=0.5))


class RichnessRelation:
    """<ln richness> = ln A + B m + C ln[(1 + z) / 1.6], B Eq. 44, for halos at these redshifts."""

    def __init__(self, redshift: Floats, wise_redshift: float | None) -> None:
        is_wise = redshift >= (wise_redshift or np.inf)
        #: The sections that these redshifts need.
        self.sections = [RICHNESS_RELATION] * bool(np.any(~is_wise)) + [WISE_RELATION] * bool(np.any(is_wise))
        self._section = (is_wise & (len(self.sections) > 1)).astype(np.int64)
        self._evolution = evolution(redshift)

    def __call__(self, parameters: Parameters) -> PowerLaw:
        table = [
            (each["ln_amplitude"], each["mass_slope"], each["redshift_slope"], math.log(each["scatter"]))
            for each in (section.read(parameters) for section in self.sections)
        ]
        ln_amplitude, mass_slope, redshift_slope, ln_scatter = np.array(table).T.take(self._section, axis=1)
        return PowerLaw(ln_amplitude + redshift_slope * self._evolution, mass_slope, ln_scatter)


@formula
def _lognormal_deviate(ln_richness: Real, ln_intrinsic: Real) -> Real:
    return (ln_richness - ln_intrinsic) * np.exp(0.5 * ln_intrinsic)


@record
class _Lognormal(NamedTuple):
    richness: Real
    ln_richness: Real

    def ln_likelihood(self, ln_intrinsic: Real) -> Real:
        """ln[Normal(ln richness | ln intrinsic, 1 / sqrt(intrinsic)) / richness]."""
        deviate = _lognormal_deviate(self.ln_richness, ln_intrinsic)
        return ln_normal_pdf(deviate) + 0.5 * ln_intrinsic - self.ln_richness


@record
class _LognormalAbove(NamedTuple):
    cut: Real
    ln_cut: Real

    def ln_likelihood(self, ln_intrinsic: Real) -> Real:
        return ln_normal_cdf(-_lognormal_deviate(self.ln_cut, ln_intrinsic))


@formula
def _gaussian_deviate(richness: Real, ln_intrinsic: Real) -> Real:
    width = np.exp(0.5 * ln_intrinsic)
    return richness / width - width


@record
class _Gaussian(NamedTuple):
    richness: Real
    ln_richness: Real

    def ln_likelihood(self, ln_intrinsic: Real) -> Real:
        """ln Normal(richness | intrinsic, sqrt(intrinsic))."""
        return ln_normal_pdf(_gaussian_deviate(self.richness, ln_intrinsic)) - 0.5 * ln_intrinsic


@record
class _GaussianAbove(NamedTuple):
    cut: Real
    ln_cut: Real

    def ln_likelihood(self, ln_intrinsic: Real) -> Real:
        return ln_normal_cdf(-_gaussian_deviate(self.cut, ln_intrinsic))


class NoiseModel(NamedTuple):
    """One model serves for a cluster's own term, the richness cut and the mocks."""

    measured: Callable[[Floats, Floats], Noise]  #: a density in richness; from that, and its logarithm
    above: Callable[[Floats, Floats], Noise]  #: the probability of passing a cut
    observe: Callable[[Floats, Floats], Floats]  #: the richness, from the latent and a unit-normal deviate


NOISE_MODELS = {
    # B Eq. 45: ln(richness) has variance 1 / intrinsic richness.
    "lognormal": NoiseModel(
        _Lognormal, _LognormalAbove, lambda x, deviate: np.exp(x + deviate * np.exp(-x / 2))
    ),
    # S Eq. 25: richness has variance equal to the intrinsic richness.
    "gaussian": NoiseModel(_Gaussian, _GaussianAbove, lambda x, deviate: np.exp(x) + deviate * np.exp(x / 2)),
}


class Richness(Observable):
    name = latent = "richness"
    sections = (RICHNESS_RELATION, WISE_RELATION)

    def needs(self, redshift: Floats) -> Sequence[Section]:
        return self.relation(redshift).sections

    def relation(self, redshift: Floats) -> RichnessRelation:
        return RichnessRelation(redshift, self.survey.manifest.wise_redshift)

    def measured(self, dataset: Dataset, accuracy: float) -> Term:
        return self.term(dataset.clusters.redshift, dataset.clusters.richness, above=False)

    def term(self, redshift: Floats, richness: Floats, *, above: bool) -> Term:
        """On each sightline where `richness` is positive: that was measured or, with `above`, exceeded."""
        rows, kind = np.flatnonzero(richness > 0), self.survey.manifest.richness_noise
        richness, relation, noise = richness[rows], self.relation(redshift[rows]), NOISE_MODELS[kind]
        order = np.full(len(rows), 6 if above else 4)
        if not above and kind == "lognormal":  # it has a long tail to low richness
            order = np.array([7, 6, 5])[np.digitize(richness, [40, 75])]
        return Term(
            latent=self.latent,
            sightlines=rows,
            relation=lambda at: relation(at.parameters),
            data=(noise.above if above else noise.measured)(richness, np.log(richness)),
            guess=Guess(np.log(richness), 0.0 if above else richness),
            order=order,
        )

    def observe(self, latent: Floats, generator: np.random.Generator) -> Floats:
        """For mocks: each halo's measured richness."""
        noise = NOISE_MODELS[self.survey.manifest.richness_noise]
        return noise.observe(latent, generator.standard_normal(len(latent)))
