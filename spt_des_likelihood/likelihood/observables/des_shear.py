"""A DES shear profile."""

import numpy as np

from spt_des_likelihood.cosmology.background import FIDUCIAL, background
from spt_des_likelihood.dataset.calibration import MassBias
from spt_des_likelihood.likelihood.observable import Observable, State
from spt_des_likelihood.likelihood.shear import ShearLikelihood, ln_shear_likelihood
from spt_des_likelihood.model.lensing_mass import LensingMassRelation
from spt_des_likelihood.numerics.arrays import Floats

NAME = "des"


class DesShear(Observable):
    """The latent variable is ln(M_WL / PIVOT_MASS). The sightlines are the catalogue's clusters."""

    latent = "lensing"
    scatter_depends_on_mass = True

    def __init__(self, shear: ShearLikelihood, mass_bias: MassBias, redshift: Floats) -> None:
        self.sightlines = shear.lenses
        self._relation = LensingMassRelation(mass_bias, redshift[shear.lenses])
        self.ln_likelihood = ln_shear_likelihood
        self.guess = _normal_approximation(shear(background(FIDUCIAL)))
        signal_to_noise = shear.signal_to_noise
        self.order = np.array([4, 5, 6, 8])[np.digitize(signal_to_noise, [1.5, 2.5, 4])]
        self.mass_order = np.array([3, 4, 5, 7])[np.digitize(signal_to_noise, [1.7, 6, 9])]

    def evaluate(self, state: State) -> tuple[Floats, Floats]:
        return self._relation(state.parameters), state.lensing_curves[NAME]


def _normal_approximation(curves: Floats) -> Floats:
    """The normal likelihood that would move a broad prior about the pivot mass as each curve does."""
    prior_precision = 2.0
    masses = np.linspace(-3, 3, 121)
    ln_posterior = np.array([ln_shear_likelihood(x, curves) - 0.5 * prior_precision * x**2 for x in masses])
    posterior = np.exp(ln_posterior - ln_posterior.max(axis=0))
    posterior /= posterior.sum(axis=0)
    mean = np.einsum("m,ml->l", masses, posterior)
    variance = np.einsum("m,ml->l", masses**2, posterior) - mean**2 + (masses[1] - masses[0]) ** 2 / 12
    precision = np.maximum(1 / variance - prior_precision, 0.1)
    return np.array([mean * (1 + prior_precision / precision), precision])
