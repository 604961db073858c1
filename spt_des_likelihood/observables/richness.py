"""Optical richness, which confirms the clusters. The latent is ln(intrinsic richness)."""

from collections.abc import Sequence

import numpy as np

from spt_des_likelihood.dataset.catalogue import Clusters, Dataset
from spt_des_likelihood.integration.relation import Outliers, Relation, scattered
from spt_des_likelihood.integration.term import Guess, Term
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.observables.forms import RelationForm
from spt_des_likelihood.observables.observable import Observable, evolution
from spt_des_likelihood.observables.richness_noise import NOISE_MODELS, NoiseModel
from spt_des_likelihood.observables.scaling import Scaling, scaling_parameters
from spt_des_likelihood.parameters import Parameter, Parameters, Section


def _section(name: str, symbol: str, *, blinding: float) -> Section:
    def of_outliers(letter: str, meaning: str, low: float, high: float) -> Parameter:
        return Parameter(rf"{letter}^\mathrm{{out}}_{symbol}", meaning, default=0.0, limits=(low, high))

    parameters = scaling_parameters(symbol, "ln richness", "ln[(1 + z) / 1.6]", blinding=blinding) | {
        "outlier_fraction": of_outliers(
            "f", "The share of halos whose ln richness has a further offset", 0, 1
        ),
        "outlier_shift": of_outliers(r"\mu", "The mean of that offset", -5, 5),
        "outlier_scatter": of_outliers(r"\sigma", "Its standard deviation", 0, 5),
    }
    return Section(name, parameters)


RICHNESS_RELATION = _section("richness_relation", r"\lambda", blinding=0.25)
_OUTLIER_NAMES = tuple(f"outlier_{name}" for name in Outliers._fields)
#: From the dataset's `wise_redshift` up.
WISE_RELATION = _section("wise_richness_relation", r"\mathrm{WISE}", blinding=0.5)


class RichnessRelation:
    """The `Scaling` of ln richness with x = ln[(1 + z) / 1.6], B Eq. 44, for halos at these redshifts."""

    def __init__(
        self, redshift: Floats, wise_redshift: float | None, forms: tuple[RelationForm, ...] = ()
    ) -> None:
        is_wise = redshift >= (wise_redshift or np.inf)
        #: The sections that these redshifts need.
        self.sections = [RICHNESS_RELATION] * bool(np.any(~is_wise)) + [WISE_RELATION] * bool(np.any(is_wise))
        self._scaling = Scaling(self.sections, is_wise.astype(np.int64), forms=forms)
        self._evolution = evolution(redshift)

    def __call__(self, parameters: Parameters) -> Relation:
        return self._scaling(parameters, self._evolution)

    def outliers(self, parameters: Parameters) -> Outliers | None:
        """None if no halo is one."""
        if not any(parameters[section.name].get("outlier_fraction") for section in self.sections):
            return None
        values = self._scaling.values(parameters, _OUTLIER_NAMES)
        return Outliers(*(values[name] for name in _OUTLIER_NAMES))

    def draw(
        self, parameters: Parameters, ln_mass: Floats, deviate: Floats, generator: np.random.Generator
    ) -> Floats:
        """Each halo's latent, given its scatter in standard deviations. Some become outliers."""
        latent = scattered(self(parameters), ln_mass, deviate)
        if outliers := self.outliers(parameters):
            offset = outliers.shift + outliers.scatter * generator.standard_normal(len(latent))
            latent += offset * (generator.random(len(latent)) < outliers.fraction)
        return latent


class Richness(Observable):
    name = latent = "richness"
    sections = (RICHNESS_RELATION, WISE_RELATION)

    @property
    def noise(self) -> NoiseModel:
        return NOISE_MODELS[self.survey.manifest.richness_noise]

    def needs(self, redshift: Floats) -> Sequence[Section]:
        return self.relation(redshift).sections

    def relation(self, redshift: Floats) -> RichnessRelation:
        return RichnessRelation(redshift, self.survey.manifest.wise_redshift, self.forms)

    def added_variance(self, clusters: Clusters) -> Floats:
        """What each cluster's `richness_error` adds to the variance of the noise model."""
        return np.nan_to_num(self.noise.added_variance(clusters.richness, clusters.richness_error))

    def measured(self, dataset: Dataset, accuracy: float) -> Term:
        clusters = dataset.clusters
        return self.term(clusters.redshift, clusters.richness, self.added_variance(clusters), above=False)

    def term(self, redshift: Floats, richness: Floats, added_variance: Floats, *, above: bool) -> Term:
        """On each sightline where `richness` is positive: that was measured or, with `above`, exceeded."""
        rows, is_lognormal = np.flatnonzero(richness > 0), self.survey.manifest.richness_noise == "lognormal"
        richness, added_variance, relation = (
            richness[rows],
            added_variance[rows],
            self.relation(redshift[rows]),
        )
        precision = 1 / (1 / richness + added_variance / (1 if is_lognormal else richness**2))
        order = np.full(len(rows), 6 if above else 4)
        if not above and is_lognormal:  # it has a long tail to low richness
            order = np.array([8, 7, 6, 5])[np.digitize(richness, [17, 40, 75])]
        elif not above:  # and so has a normal error in richness itself
            order[added_variance > richness] = 7
        return Term(
            latent=self.latent,
            sightlines=rows,
            relation=lambda at: relation(at.parameters),
            outliers=relation.outliers,
            data=self.noise.data(richness, added_variance, above=above),
            guess=Guess(np.log(richness), 0.0 if above else precision),
            order=order,
        )

    def observe(self, latent: Floats, generator: np.random.Generator) -> Floats:
        """For mocks: each halo's measured richness."""
        return self.noise.observe(latent, generator.standard_normal(len(latent)))
