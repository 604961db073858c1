"""The SZ detection, which every sightline has."""

import math

import numpy as np

from spt_des_likelihood.dataset.survey import MAX_XI
from spt_des_likelihood.likelihood.observable import Observable, State
from spt_des_likelihood.model import sz
from spt_des_likelihood.model.population import Sightlines
from spt_des_likelihood.numerics.arrays import Floats, Integers, Real
from spt_des_likelihood.numerics.simd.jit import formula

#: The rows of a detection's data. The integrators apply the floor, and use the range to place nodes.
XI_LOW, XI_HIGH, LN_ZETA_MIN = range(3)


class Detection(Observable):
    """A measured xi or, with `above`, any xi higher than that. Halos under `zeta_min` are never seen."""

    latent = "sz"

    def __init__(
        self, sightlines: Integers, where: Sightlines, xi: Floats, *, zeta_min: float, above: bool = False
    ) -> None:
        self.sightlines = sightlines
        self._relation = sz.SzRelation(where.select(sightlines))
        self._data = np.array(
            [xi, np.full(len(xi), MAX_XI) if above else xi, np.full(len(xi), math.log(zeta_min))]
        )
        self.ln_likelihood = _xi_exceeds if above else _xi_density
        centre = sz.ln_zeta_for(xi, self._data[LN_ZETA_MIN])
        self.guess = np.array([centre, np.full(len(xi), 3.0) if above else np.exp(4 * centre) / xi**2])
        self.order = np.full(len(xi), 6) if above else np.array([5, 4, 3])[np.digitize(xi, [6, 7])]
        #: The number of nodes on which the likelihood is sampled to make its Gauss rule.
        self.resolution = np.full(len(xi), 28 if above else 18)

    def evaluate(self, state: State) -> tuple[Floats, Floats]:
        ln_expansion_rate = state.ln_expansion_rate[self.sightlines]
        return self._relation(state.parameters, state.background, ln_expansion_rate), self._data


@formula
def _xi_density(ln_zeta: Real, data: Real) -> Real:
    return sz.ln_xi_density(ln_zeta, data[XI_LOW])


@formula
def _xi_exceeds(ln_zeta: Real, data: Real) -> Real:
    return sz.ln_xi_exceeds(ln_zeta, data[XI_LOW])
