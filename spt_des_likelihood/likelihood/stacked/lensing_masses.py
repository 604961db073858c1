"""Each lens's M_WL given its other measurements, S Eq. 36."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.likelihood.observable import Observable, State
from spt_des_likelihood.model.population import Parameters
from spt_des_likelihood.model.sz import ln_zeta_for
from spt_des_likelihood.numerics.arrays import Floats, Integers, Real
from spt_des_likelihood.numerics.simd.jit import formula


class LensingMasses(NamedTuple):
    """The posterior of ln(M_WL / PIVOT_MASS) for each lens."""

    mean: Floats
    width: Floats
    skewness: Floats


@formula
def _flat(ln_lensing_mass: Real, data: Real) -> Real:
    return 0 * ln_lensing_mass


class UnseenLensingMass(Observable):
    """A lensing mass with no data of its own. It leaves an integral as it was, and notes its posterior."""

    latent = "lensing"
    scatter_depends_on_mass = True
    moments: Floats

    def __init__(self, lenses: Integers, relation: Callable[[Parameters], Floats]) -> None:
        self.sightlines, self._relation, self.ln_likelihood = lenses, relation, _flat
        # Two nodes hold the first three moments of a normal exactly.
        self.guess, self.order = np.zeros((2, len(lenses))), np.full(len(lenses), 2)
        self.moments = np.empty((3, len(lenses)))

    def evaluate(self, state: State) -> tuple[Floats, Floats]:
        return self._relation(state.parameters), self.guess

    @property
    def posterior(self) -> LensingMasses:
        """At the point where the integral was last evaluated."""
        mean, square, cube = self.moments
        variance = np.maximum(square - mean * mean, 1e-8)
        width = np.sqrt(variance)
        skewness = (cube - mean * (3 * variance + mean * mean)) / (variance * width)
        return LensingMasses(mean, width, np.clip(skewness, -1.0, 1.0))


def reference_masses(dataset: Dataset, lenses: Integers) -> Floats:
    """A rough ln(M / PIVOT_MASS) from xi and richness alone, by the relations of S Table 2.

    It only chooses how the shear is binned and weighted. An error in it costs precision, but adds no bias.
    """
    clusters, gamma = dataset.clusters, dataset.survey.fields.gamma
    ln_zeta = ln_zeta_for(clusters.xi[lenses], 0.0) - np.log(gamma[clusters.field[lenses]])
    return ((ln_zeta - 0.586) / 1.79 + np.log(clusters.richness[lenses] / 37.6) / 1.27) / 2
