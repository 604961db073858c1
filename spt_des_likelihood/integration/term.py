"""What an integrator needs to know of one observable's data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

from spt_des_likelihood.cosmology.background import Background
from spt_des_likelihood.integration.relation import Outliers, Relation
from spt_des_likelihood.numerics.arrays import Floats, Integers, Real
from spt_des_likelihood.numerics.simd.records import table_of
from spt_des_likelihood.parameters import Parameters


class Conditions(NamedTuple):
    """One point in parameter space, as the terms see it."""

    parameters: Parameters
    background: Background
    distance: Floats  #: D_M in Mpc/h for each sightline of the integral
    ln_expansion_rate: Floats  #: ln E(z) for each
    curves: Mapping[str, Floats]  #: the tables of any terms whose data change with the parameters


class Noise(Protocol):
    """A `@record` of what was measured. Each field is one number, or one for each sightline."""

    def ln_likelihood(self, latent: Real) -> Real:
        """ln P(the measurement | latent)."""


class Guess(NamedTuple):
    """A rough normal approximation to a likelihood, as a function of its latent."""

    centre: Real
    precision: Real


@dataclass(kw_only=True, eq=False)
class Term:
    """A latent that is normal about a relation, seen through a likelihood. Arrays follow `sightlines`."""

    #: Its name. Of two terms with the same latent, a sightline keeps the earlier.
    latent: str
    #: Those of the integral that have this measurement.
    sightlines: Integers
    relation: Callable[[Conditions], Relation]
    #: Gives None at a point where there are none. Only one latent may have them, and not an inner one.
    outliers: Callable[[Parameters], Outliers | None] | None = None
    data: Noise
    guess: Guess
    #: The number of quadrature nodes in the latent at `accuracy = 1`.
    order: Integers
    #: The number of nodes in mass that this term calls for, if more than the usual.
    mass_order: Integers | None = None
    #: Whether to integrate it inside the mass, which suits a weak measurement. A sightline has one at most.
    is_inner: bool = False

    def table(self, conditions: Conditions) -> Floats:
        """The fields of `data`, shape (rows, sightlines)."""
        return self._fixed_table

    @cached_property
    def _fixed_table(self) -> Floats:
        return table_of(self.data, len(self.sightlines))


class DetectionNoise(Noise, Protocol):
    """For a signal that was measured, or is known to lie in a range. Its mean rises with the latent."""

    def misfit(self, latent: Real) -> Real:
        """By how many standard deviations the mean signal misses that range."""

    def latent_at(self, misfit: Real) -> Real:
        """The inverse: below the range for a negative `misfit`, and never under the floor.

        The floor is the latent below which no halo is detected.
        """


@dataclass(kw_only=True, eq=False)
class DetectionTerm(Term):
    """The term that every sightline has one of. It is integrated outermost."""

    data: DetectionNoise
    #: The number of points at which its likelihood is sampled, to make a Gauss rule of `order` nodes.
    resolution: Integers
    #: Whether its integrals are added up to an expected count, where their errors matter most.
    is_summed: bool = False
