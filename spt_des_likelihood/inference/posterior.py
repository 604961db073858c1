"""What the fits and samplers here need of a posterior."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from spt_des_likelihood.numerics.arrays import Floats


class Point(NamedTuple):
    """At an impossible point `ln_likelihood` is -inf, and the arrays are meaningless."""

    ln_likelihood: float
    ln_prior: float
    derived: Floats
    #: Each cluster's term in ln L, then the whitened residuals of any stacks. The outer products of
    #: their gradients add up to the Fisher matrix.
    cluster_terms: Floats
    #: The part of ln L that those terms say nothing of: other people's likelihoods.
    ln_others: float = 0.0

    @property
    def ln_posterior(self) -> float:
        return self.ln_likelihood + self.ln_prior


class Posterior(ABC):
    """Call it with a vector of the varied parameters, which lie between `low` and `high`."""

    names: list[str]  #: of the varied parameters, as section--name
    derived_names: list[str]
    low: Floats
    high: Floats
    start: Floats

    @abstractmethod
    def __call__(self, vector: Floats) -> Point: ...

    @abstractmethod
    def ln_prior(self, vector: Floats) -> float: ...

    def at_each(self, vectors: Floats) -> list[Point]:
        return list(map(self, vectors))
