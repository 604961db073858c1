"""Mass functions from emulators of simulations, which give dn/dln M at some redshifts, up to some mass."""

from importlib import import_module, metadata
from types import ModuleType

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from spt_des_likelihood.cosmology.grids import MASS_GRID, PIVOT_MASS, REDSHIFT_GRID
from spt_des_likelihood.cosmology.mass_functions.fit import LinearTheory, Overdensity
from spt_des_likelihood.cosmology.mass_functions.tinker08 import Tinker08
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats

#: The masses taken from each snapshot, and those at which its ratio is held beyond them.
_INSIDE, _BEYOND = 32, 24
#: The misfit in ln(dn/dln M) that the polynomial may have at the latter.
_MISFIT_BEYOND = 0.15
#: Its orders in mass and in redshift, and the ratios by which their sizes are expected to fall.
_ORDERS, _DECAY = (14, 14), (0.8, 0.7)


def import_library(module: str, version: str, extra: str) -> ModuleType:
    """Only this `version` will do, as we read the fitted numbers that it keeps to itself."""
    library = module.partition(".")[0]
    try:
        if metadata.version(library) == version:
            return import_module(module)
    except ImportError:
        pass
    raise InputError(
        f"this mass_function needs version {version} of the library {library}; "
        f'in the folder of the source of spt_des_likelihood, run: pip install ".[{extra}]"'
    )


def sample_masses(heaviest: Floats) -> Floats:
    """Shape (snapshots, masses): even in ln M, from 1e13 Msun/h to the `heaviest` of each snapshot."""
    return np.geomspace(1e13, heaviest, _INSIDE, axis=1)


class SnapshotFit:
    """ln(dn/dln M) = Tinker 2008 + r(ln M, ln(1 + z)), where the polynomial r is fitted to the snapshots.

    They are at `redshifts`, and known at the `masses` of `sample_masses` to within `noise` in the logarithm.
    Above a snapshot's heaviest mass, r is drawn to its value there. The fit is linear, and so a matrix.
    """

    def __init__(self, overdensity: Overdensity, redshifts: Floats, masses: Floats, *, noise: float) -> None:
        self._guide = Tinker08(overdensity)
        ln_mass, stretch = np.log(masses / PIVOT_MASS), np.log1p(redshifts)
        self._to_redshifts = REDSHIFT_GRID.interpolation(stretch)
        self._to_masses = MASS_GRID.interpolation(ln_mass)

        beyond = np.linspace(ln_mass[:, -1], MASS_GRID.high, _BEYOND + 1, axis=1)[:, 1:]
        in_mass = chebvander(MASS_GRID.to_unit(np.hstack([ln_mass, beyond])), _ORDERS[0] - 1)
        in_redshift = chebvander(REDSHIFT_GRID.to_unit(stretch), _ORDERS[1] - 1)
        sizes = np.outer(*(decay ** np.arange(count) for decay, count in zip(_DECAY, _ORDERS, strict=True)))
        basis = (in_mass[..., None] * in_redshift[:, None, None] * sizes).reshape(*in_mass.shape[:2], -1)
        weights = np.repeat([noise, _MISFIT_BEYOND], [_INSIDE, _BEYOND])[:, None] ** -2.0
        weighted = weights * basis
        precision = np.tensordot(weighted, basis, ((0, 1), (0, 1))) + np.eye(sizes.size)
        weighted[:, _INSIDE - 1] += weighted[:, _INSIDE:].sum(axis=1)
        pulls = weighted[:, :_INSIDE].reshape(-1, sizes.size)
        self._to_series = sizes.reshape(-1, 1) * np.linalg.solve(precision, pulls.T)
        self._on_masses = chebvander(MASS_GRID.unit_nodes, _ORDERS[0] - 1)
        self._on_redshifts = chebvander(REDSHIFT_GRID.unit_nodes, _ORDERS[1] - 1).T

    def table(self, theory: LinearTheory, ln_density: Floats) -> Floats:
        """On `MASS_GRID` by `REDSHIFT_GRID`, from the snapshots' `ln_density` in (h/Mpc)^3 at the masses."""
        guide = self._guide.ln_density(theory)
        ratio = ln_density - (self._to_masses @ (self._to_redshifts @ guide.T)[..., None])[..., 0]
        series = (self._to_series @ ratio.ravel()).reshape(_ORDERS)
        return guide + self._on_masses @ series @ self._on_redshifts
