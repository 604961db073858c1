"""The e-MANTIS emulators: Saez-Casares et al. (2024), arXiv:2410.05226, from emantis (under the GPL)."""

import math
import os
import warnings
from collections.abc import Mapping
from functools import cache
from typing import ClassVar

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import block_diag

from spt_des_likelihood.cosmology.mass_functions.fit import LinearTheory, MassFunction, Overdensity, Ranges
from spt_des_likelihood.cosmology.mass_functions.from_simulations import (
    SnapshotFit,
    import_library,
    sample_masses,
)
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.parameters import Parameter, Section

F_R = Section(
    "f_r_gravity",
    {
        "log10_fr0": Parameter(
            r"\log_{10} |f_{R0}|", "log10 |f_R0|, for mass_function = emantis_fr", blinding=1.0
        )
    },
)
_SHARED_RANGES = {
    "omega_m": (0.155, 0.465),
    "sigma_8": (0.6083, 1.014),
    "h0": (0.55, 0.85),
    "omega_b": (0.037, 0.062),
    "n_s": (0.72, 1.2),
    "mnu": (0.0, 0.0),
    "wa": (0.0, 0.0),
    "omega_k": (0.0, 0.0),
}


@cache
class _MaternProcesses:
    """The means of the library's Gaussian processes, all at once. Its own call takes them one by one.

    Each is sum_i w_i (1 + s + s^2 / 3) exp(-s), where s / sqrt(5) is the distance to simulation i in that
    process's lengths. They are the coefficients of each snapshot's B-spline of log10(dn/dln M) in log10 M.
    """

    def __init__(self, model: str, overdensity: Overdensity) -> None:
        kind = import_library("emantis.halo_mass_function", "1.2.2", "emantis").HMFEmulator
        # Its store is a pickle among its own files, which the ranks of a run would all write at once.
        library = kind(model, str(overdensity), random_seed=0, verbose=False, use_persistent_storage=False)
        from unittest.mock import patch  # slow to import

        with warnings.catch_warnings(), patch.dict(os.environ):  # training changes both
            library.train_all()
        nodes = [library._emulator_nodes[each] for each in library.aexp_nodes]
        processes = [each for node in nodes for each in node._gp_regressor_list]
        self._names, self._design = list(library.params_range), nodes[0]._params
        lengths = nodes[0]._params_scaler.scale_ * [each.kernel_.k2.length_scale for each in processes]
        self._rates = 5 / lengths**2
        self._weights = np.array(
            [each.alpha_ * each.kernel_.k1.constant_value * each._y_train_std for each in processes]
        )
        self._means = np.ravel([each._y_train_mean for each in processes])

        masses = sample_masses(
            np.array([library.range("mass_halo", aexp=each)[1] for each in library.aexp_nodes])
        )
        splines = (
            BSpline(node._data_bins, np.eye(len(node._gp_regressor_list)), node._bspline_degree)
            for node in nodes
        )
        self._to_curves = math.log(10) * block_diag(
            *(each(at) for each, at in zip(splines, np.log10(masses), strict=True))
        )
        self._shape = masses.shape
        self.snapshots = SnapshotFit(overdensity, 1 / np.array(library.aexp_nodes) - 1, masses, noise=0.01)

    def __call__(self, values: Mapping[str, float]) -> Floats:
        """ln(dn/dln M) of the snapshots, at parameters with the library's names."""
        offsets = np.array([values[name] for name in self._names]) - self._design
        squared = self._rates @ offsets.T**2
        distance = np.sqrt(squared)
        coefficients = (
            np.vecdot((1 + distance + squared / 3) * np.exp(-distance), self._weights) + self._means
        )
        return (self._to_curves @ coefficients).reshape(self._shape)


class _Emantis(MassFunction):
    """Gravity alone, with no massive neutrinos."""

    model: ClassVar[str]
    max_redshift = 2.0
    definitions = ("200c", "500c")
    caveat = (
        "e-MANTIS ends at 3e14 to 7e14 Msun/h at z = 0.6. Heavier clusters, of which SPT has many, "
        "follow Tinker 2008 times its ratio there; see docs/mass-functions.md"
    )

    def __init__(self, overdensity: Overdensity) -> None:
        super().__init__(overdensity)
        self._emulator = _MaternProcesses(self.model, overdensity)

    def _emulated(self, theory: LinearTheory, **others: float) -> Floats:
        model = theory.cosmology
        values = {
            "Omega_m": model.omega_m,
            "Omega_b": model.ombh2 / model.h0**2,
            "h": model.h0,
            "n_s": model.n_s,
        }
        return self._emulator.snapshots.table(theory, self._emulator(values | others))


class EmantisWcdm(_Emantis):
    """Dark energy with a constant w."""

    name, model = "emantis_wcdm", "wCDM"
    ranges: ClassVar[Ranges] = _SHARED_RANGES | {"w": (-1.5, -0.5)}

    def ln_density(self, theory: LinearTheory) -> Floats:
        return self._emulated(theory, sigma8=theory.variance.sigma_8, w=theory.cosmology.w)


class EmantisFr(_Emantis):
    """Hu-Sawicki f(R) gravity with n = 1. sigma_8 is that of LCDM with the same primordial spectrum."""

    name, model = "emantis_fr", "fR"
    sections = (F_R,)
    ranges: ClassVar[Ranges] = _SHARED_RANGES | {"w": (-1.0, -1.0), "log10_fr0": (-7.0, -4.0)}

    def ln_density(self, theory: LinearTheory) -> Floats:
        log10_fr0 = F_R.read(theory.parameters)["log10_fr0"]
        return self._emulated(theory, sigma8_lcdm=theory.variance.sigma_8, logfR0=-log10_fr0)
