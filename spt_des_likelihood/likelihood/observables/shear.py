"""A shear profile, from DES or from a pointed programme. The sightlines are the catalogue's clusters."""

from collections.abc import Sequence

import numpy as np

from spt_des_likelihood.cosmology.background import FIDUCIAL, background
from spt_des_likelihood.dataset.calibration import MassBias
from spt_des_likelihood.dataset.catalogue import DES
from spt_des_likelihood.lensing.curves import ln_shear_likelihood
from spt_des_likelihood.lensing.pointed.pointed_curves import PointedCurves
from spt_des_likelihood.lensing.pointed.pointed_shear import lensing_mass_relation
from spt_des_likelihood.lensing.wide.wide_curves import WideCurves
from spt_des_likelihood.likelihood.observable import Observable, State
from spt_des_likelihood.model.lensing_mass import LensingMassRelation
from spt_des_likelihood.numerics.arrays import Floats, Integers


class _Shear(Observable):
    """The latent variable is ln(M_WL / PIVOT_MASS)."""

    latent = "lensing"
    scatter_depends_on_mass = True

    def __init__(self, lenses: Integers, fiducial_curves: Floats, signal_to_noise: Floats) -> None:
        self.sightlines = lenses
        self.ln_likelihood = ln_shear_likelihood
        self.guess = _normal_approximation(fiducial_curves)
        self.order = np.array([4, 5, 6, 8])[np.digitize(signal_to_noise, [1.5, 2.5, 4])]
        self.mass_order = np.array([3, 4, 5, 7])[np.digitize(signal_to_noise, [1.7, 6, 14])]


class DesShear(_Shear):
    def __init__(self, shear: WideCurves, mass_bias: MassBias, redshift: Floats) -> None:
        super().__init__(shear.lenses, shear(background(FIDUCIAL)), shear.signal_to_noise)
        self._relation = LensingMassRelation(mass_bias, redshift[shear.lenses])

    def evaluate(self, state: State) -> tuple[Floats, Floats]:
        return self._relation(state.parameters), state.lensing_curves[DES]


class PointedShear(_Shear):
    """A cluster that is in several of the `programmes` takes its shear from the first."""

    def __init__(self, programmes: Sequence[PointedCurves]) -> None:
        self._lenses = {each.programme: each.lenses for each in programmes}
        self._used: Integers
        lenses, self._used = np.unique(
            np.concatenate([each.cluster for each in self._lenses.values()]), return_index=True
        )
        curves = self._joined([each({}, background(FIDUCIAL)) for each in programmes])
        super().__init__(lenses, curves, self._joined([each.signal_to_noise[None] for each in programmes])[0])

    def _joined(self, tables: Sequence[Floats]) -> Floats:
        """The columns of the lenses in use. A shorter polynomial is filled out with zeros."""
        rows = max(map(len, tables))
        whole = [
            each if len(each) == rows else np.pad(each, ((0, rows - len(each)), (0, 0))) for each in tables
        ]
        return np.concatenate(whole, axis=1).take(self._used, axis=1)

    def evaluate(self, state: State) -> tuple[Floats, Floats]:
        relation = self._joined(
            [lensing_mass_relation(state.parameters, *each) for each in self._lenses.items()]
        )
        return relation, self._joined([state.lensing_curves[name] for name in self._lenses])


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
