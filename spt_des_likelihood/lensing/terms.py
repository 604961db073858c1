"""The terms of a lensing mass. Their latent is ln(M_WL / PIVOT_MASS), and their sightlines are lenses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import FIDUCIAL, Background, background
from spt_des_likelihood.integration.relation import Relation
from spt_des_likelihood.integration.term import Conditions, Guess, Term
from spt_des_likelihood.lensing.curves import Curve
from spt_des_likelihood.numerics.arrays import Floats, Integers, Real
from spt_des_likelihood.numerics.simd.records import named, record
from spt_des_likelihood.parameters import Parameters, Section

LENSING_LATENT = "lensing"


@dataclass(kw_only=True, eq=False)
class CurveTerm(Term):
    """Shear. Its data are a table of curves, which change with the cosmology."""

    name: str  #: of that table in `Conditions.curves`
    curves: Callable[[Parameters, Background], Floats]
    curve_sections: Sequence[Section] = ()  #: those that `curves` reads

    def table(self, conditions: Conditions) -> Floats:
        return conditions.curves[self.name]


def shear_term(
    name: str,
    lenses: Integers,
    relation: Callable[[Parameters], Relation],
    curves: Callable[[Parameters, Background], Floats],
    signal_to_noise: Floats,
) -> CurveTerm:
    """With as many nodes as each lens's `signal_to_noise` calls for."""
    fiducial = named(Curve, curves({}, background(FIDUCIAL)))
    return CurveTerm(
        name=name,
        latent=LENSING_LATENT,
        sightlines=lenses,
        relation=lambda at: relation(at.parameters),
        curves=curves,
        data=fiducial,
        guess=_normal_approximation(fiducial),
        order=np.array([4, 5, 6, 8])[np.digitize(signal_to_noise, [1.5, 2.5, 4])],
        mass_order=np.array([3, 4, 5, 7])[np.digitize(signal_to_noise, [1.7, 6, 14])],
        is_inner=True,
    )


def _normal_approximation(curve: Curve) -> Guess:
    """The normal likelihood that would move a broad prior about the pivot mass as each curve does."""
    prior_precision = 2.0
    masses = np.linspace(-3, 6, 181)
    ln_likelihood = np.array([curve.ln_likelihood(x) for x in masses])
    ln_posterior = ln_likelihood - 0.5 * prior_precision * masses[:, None] ** 2
    posterior = np.exp(ln_posterior - ln_posterior.max(axis=0))
    posterior /= posterior.sum(axis=0)
    mean = np.einsum("m,ml->l", masses, posterior)
    variance = np.einsum("m,ml->l", masses**2, posterior) - mean**2 + (masses[1] - masses[0]) ** 2 / 12
    precision = np.maximum(1 / variance - prior_precision, 0.1)
    centre = mean * (1 + prior_precision / precision)
    # A curve that is still steepening would put that centre beyond its own peak.
    highest = np.maximum(masses[ln_likelihood.argmax(axis=0)], mean + 0.5)
    is_beyond = centre > highest
    precision = np.where(is_beyond, prior_precision * mean / (highest - mean), precision)
    return Guess(np.minimum(centre, highest), precision)


@record
class _Unseen(NamedTuple):
    zero: Real = 0.0

    def ln_likelihood(self, ln_mass: Real) -> Real:
        return self.zero


def unseen_term(lenses: Integers, relation: Callable[[Parameters], Relation]) -> Term:
    """A lensing mass with no data. It leaves an integral as it was, which can then give its posterior."""
    return Term(
        latent=LENSING_LATENT,
        sightlines=lenses,
        relation=lambda at: relation(at.parameters),
        data=_Unseen(),
        guess=Guess(0.0, 0.0),
        order=np.full(len(lenses), 2),  # two nodes hold the first three moments of a normal exactly
        is_inner=True,
    )
