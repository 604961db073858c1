"""What the fits and samplers here need of a posterior."""

from typing import NamedTuple, Protocol

from spt_des_likelihood.numerics.arrays import Floats


class Point(NamedTuple):
    """At an impossible point `ln_likelihood` is -inf, and the arrays are meaningless."""

    ln_likelihood: float
    ln_prior: float
    derived: Floats
    #: Each cluster's term in ln L, then the whitened residuals of any stacks. The outer products of
    #: their gradients add up to the Fisher matrix.
    cluster_terms: Floats

    @property
    def ln_posterior(self) -> float:
        return self.ln_likelihood + self.ln_prior


class Posterior(Protocol):
    names: list[str]  #: of the varied parameters, as section--name
    derived_names: list[str]
    low: Floats
    high: Floats
    start: Floats

    def __call__(self, vector: Floats) -> Point: ...

    def ln_prior(self, vector: Floats) -> float: ...
