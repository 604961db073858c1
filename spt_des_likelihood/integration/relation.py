"""How a latent depends on the mass. `ln_mass` is ln(M / PIVOT_MASS) throughout."""

from typing import NamedTuple, Protocol

import numpy as np

from spt_des_likelihood.numerics.arrays import Real
from spt_des_likelihood.numerics.simd.records import record


class Relation(Protocol):
    """Any `@record` with these two smooth methods. Each field is one number, or one for each sightline."""

    def mean(self, ln_mass: Real) -> Real:
        """Of the latent, at this mass."""

    def ln_width(self, ln_mass: Real) -> Real:
        """ln of the standard deviation of the latent, which is normal."""


@record
class PowerLaw(NamedTuple):
    """The `Relation` with mean = intercept + slope m, and ln(width) = ln_scatter + scatter_slope m."""

    intercept: Real
    slope: Real
    ln_scatter: Real
    scatter_slope: Real = 0.0

    def mean(self, ln_mass: Real) -> Real:
        return self.intercept + self.slope * ln_mass

    def ln_width(self, ln_mass: Real) -> Real:
        return self.ln_scatter + self.scatter_slope * ln_mass


class Outliers(NamedTuple):
    """A share of halos whose latent gains a normal offset, which is independent of all else."""

    fraction: Real
    shift: Real  #: the offset's mean
    scatter: Real  #: its standard deviation


def scattered(relation: Relation, ln_mass: Real, deviate: Real) -> Real:
    """The latent that lies `deviate` standard deviations from the mean: mean(m) + width(m) deviate."""
    return relation.mean(ln_mass) + np.exp(relation.ln_width(ln_mass)) * deviate
