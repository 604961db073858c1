"""What each observable provides, and what it is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import Background
from spt_des_likelihood.cosmology.grids import PIVOT_REDSHIFT
from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.dataset.manifest import MockRecord, Targets
from spt_des_likelihood.dataset.sources import Sources
from spt_des_likelihood.dataset.survey import Fields, Survey
from spt_des_likelihood.integration.term import Term
from spt_des_likelihood.lensing.wide.matter_profile import ProfileGrid
from spt_des_likelihood.numerics.arrays import Floats, Integers, Real, Strings
from spt_des_likelihood.observables.forms import RelationForm, relation_forms
from spt_des_likelihood.parameters import Parameters, Section


class Sightlines(NamedTuple):
    """Where halos are: each at a redshift, behind a patch of the SZ survey."""

    redshift: Floats
    survey: Strings
    gamma: Floats
    redshift_slope_offset: Floats

    @classmethod
    def through(cls, fields: Fields, field: Integers, redshift: Floats) -> "Sightlines":
        return cls(redshift, fields.survey[field], fields.gamma[field], fields.redshift_slope_offset[field])


@dataclass
class Population:
    """A mock's clusters, with what lies behind them. Each observable adds its data to `dataset`."""

    dataset: Dataset
    truth: Parameters
    background: Background
    ln_mass: Floats  #: ln(M / PIVOT_MASS)
    deviates: dict[str, Floats]  #: the intrinsic scatter of each latent, in standard deviations
    options: MockRecord
    profile: ProfileGrid | None = None  #: in place of the NFW profile
    sources: Sources | None = None

    def chosen(self, targets: Targets) -> Integers:
        """The clusters of highest xi in the redshift range. That choice biases no mass calibration."""
        (low, high), clusters = targets.redshift_range, self.dataset.clusters
        rows = np.flatnonzero((clusters.redshift > low) & (clusters.redshift < high))
        return np.sort(rows[np.argsort(-clusters.xi[rows])[: targets.count]])


class Observable:
    """One kind of measurement, as one `survey` makes it."""

    #: In dataset.yaml and in `follow_up`.
    name: str
    #: The name of what scatters, in [scatter_correlation].
    latent: str
    #: All of its parameters.
    sections: ClassVar[tuple[Section, ...]]
    #: Which of a mock's random streams it draws from. Adding data in one leaves the others' as they were.
    stream: ClassVar[str] = "measurements"

    def __init__(self, survey: Survey) -> None:
        self.survey = survey

    @property
    def forms(self) -> tuple[RelationForm, ...]:
        """Those that the run's plugins define."""
        return relation_forms(self.survey.manifest.plugins)

    @classmethod
    def sections_in(cls, survey: Survey) -> Sequence[Section]:
        """Those that a values file may have for this survey, with their placeholders filled."""
        return cls.sections

    def needs(self, redshift: Floats) -> Sequence[Section]:
        """Those that it reads for clusters at these redshifts."""
        return self.sections_in(self.survey)

    def measured(self, dataset: Dataset, accuracy: float) -> Term:
        """As follow-up: the term of the clusters that have it. Its sightlines are rows of the catalogue."""
        raise NotImplementedError

    @property
    def is_drawn(self) -> bool:
        """Whether `draw` needs its parameters."""
        return False

    def draw(self, population: Population, generator: np.random.Generator) -> None:
        """Add its data to a mock, unless they were drawn with the catalogue."""


def evolution(redshift: Real) -> Real:
    """ln[(1 + z) / (1 + z_pivot)], the usual variable for a relation's change with redshift."""
    return np.log((1 + redshift) / (1 + PIVOT_REDSHIFT))
