"""The Mira-Titan emulator: Bocquet et al. (2020), arXiv:2003.12116, from MiraTitanHMFemulator."""

from functools import cache
from typing import ClassVar

import numpy as np

from spt_des_likelihood.cosmology.mass_functions.fit import LinearTheory, MassFunction, Overdensity, Ranges
from spt_des_likelihood.cosmology.mass_functions.from_simulations import (
    SnapshotFit,
    import_library,
    sample_masses,
)
from spt_des_likelihood.numerics.arrays import Floats


@cache
class _GaussianProcesses:
    """The means of the library's Gaussian processes, all at once. Its own call takes them point by point.

    Each is sum_i w_i prod_d rho_d^(4 (x_d - x_id)^2) over the simulations i, in the unit cube of parameters.
    Scaled, they weight the principal components of each snapshot's ln(dn/dln M).
    """

    def __init__(self) -> None:
        library = import_library("MiraTitanHMFemulator", "0.1.1", "mira-titan").Emulator()
        fitted = {name.removeprefix("_Emulator__"): each for name, each in vars(library).items()}
        self._low, self._high = np.transpose([library.param_limits[name] for name in library.param_names])
        processes = fitted["GPreg"]
        self._design = processes[0].x
        self._rates = 4 * np.log([each.corr_rho for each in processes])
        weights = [each.Krig_basis.reshape(each.N_output, -1) / each.prec_f[:, None] for each in processes]
        self._weights, self._means = weights * fitted["GP_std"][..., None], fitted["GP_means"]

        # The curves are tabulated from 1e13 Msun/h in steps of 0.001 dex.
        grids = [13 + np.arange(len(each)) / 1000 for each in fitted["PCA_means"]]
        masses = sample_masses(10 ** np.array([each[-1] for each in grids]))
        curves = zip(np.log10(masses), grids, fitted["PCA_means"], fitted["PCA_transform"], strict=True)
        sampled = np.array(
            [[np.interp(at, grid, each) for each in (mean, *others)] for at, grid, mean, others in curves]
        )
        self._mean_curves, self._components = sampled[:, 0], sampled[:, 1:]
        self.snapshots = SnapshotFit(Overdensity(200), library.z_arr, masses, noise=0.002)

    def __call__(self, point: Floats) -> Floats:
        """ln(dn/dln M) of the snapshots, at parameters in the library's order."""
        offsets = (point - self._low) / (self._high - self._low) - self._design
        amounts = np.vecdot(np.exp(self._rates @ offsets.T**2), self._weights) + self._means
        return self._mean_curves + (amounts[:, None] @ self._components)[:, 0]


class MiraTitan(MassFunction):
    """Gravity alone, with massive neutrinos and w0-wa dark energy. omega_m and sigma_8 are of all matter."""

    name = "mira_titan"
    ranges: ClassVar[Ranges] = {
        "ommh2": (0.12, 0.155),
        "ombh2": (0.0215, 0.0235),
        "omnuh2": (0.0, 0.01),
        "n_s": (0.85, 1.05),
        "h0": (0.55, 0.85),
        "sigma_8": (0.7, 0.9),
        "w": (-1.3, -0.7),
        "w + wa": (-(1.3**4), -(0.3**4)),
        "omega_k": (0.0, 0.0),
    }
    max_redshift = 2.02
    definitions = ("200c",)

    def __init__(self, overdensity: Overdensity) -> None:
        super().__init__(overdensity)
        self._emulator = _GaussianProcesses()

    def ln_density(self, theory: LinearTheory) -> Floats:
        model = theory.cosmology
        densities = model.omega_m * model.h0**2, model.ombh2, model.omnuh2
        dark_energy = model.w, (-model.w - model.wa) ** 0.25
        point = np.array([*densities, model.n_s, model.h0, theory.variance.sigma_8, *dark_energy])
        return self._emulator.snapshots.table(theory, self._emulator(point))
