"""Distances and sigma(M, z) from another code's tables, carried onto our own grids.

Our grids reach further in redshift than most tables, and are interpolated by one polynomial each. So a
table is fitted by a polynomial whose high orders are damped, which continues it smoothly past its end.
"""

from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev

from spt_des_likelihood.cosmology.background import Background
from spt_des_likelihood.cosmology.grids import DISTANCE_GRID, REDSHIFT_GRID
from spt_des_likelihood.cosmology.parameters import Cosmology
from spt_des_likelihood.cosmology.power.variance import ln_lagrangian_radii, top_hat_ln_sigma
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.numerics.polynomials import ChebyshevGrid

MAX_REDSHIFT_STEP = 0.25
#: In h/Mpc, the least range of a spectrum; and its largest step in ln k.
WAVENUMBER_RANGE, MAX_LN_WAVENUMBER_STEP = (1e-3, 5.0), 0.08
#: The fit expects errors of this size in a table's logarithms, and orders that fall by this ratio.
_NOISE, _DECAY = 1e-5, 0.4
_MAX_MISFIT = 5e-4
_ROUNDING = 1e-6


def rows_needed(redshift: Floats, highest: float) -> slice:
    """The rows of a table that cover 0 to `highest`, if it does so finely enough."""
    if np.any(np.diff(redshift) <= 0) or abs(redshift[0]) > _ROUNDING:
        raise InputError(
            "its redshifts must rise from exactly 0; set zmin = 0, without which sigma_8 is wrong too"
        )
    if redshift[-1] < highest - _ROUNDING:
        raise InputError(
            f"its redshifts end at {redshift[-1]:g}, but this dataset needs them up to {highest:g}"
        )
    rows = slice(int(np.searchsorted(redshift, highest - _ROUNDING)) + 1)
    allowed = min(MAX_REDSHIFT_STEP, highest / 5)
    if (step := np.diff(redshift[rows]).max()) > allowed + _ROUNDING:
        raise InputError(f"its redshifts are {step:.2g} apart; make that {allowed:.2g} or less")
    return rows


def tabulated_background(
    cosmology: Cosmology, redshift: Floats, distance: Floats, expansion_rate: Floats
) -> Background:
    """A `Background` from D_M in Mpc/h and E(z), at redshifts that have passed `rows_needed`."""
    stretch = np.log1p(redshift)
    ln_ratio = _onto(DISTANCE_GRID, stretch[1:], np.log(distance[1:] / stretch[1:]))
    ln_rate = _onto(DISTANCE_GRID, stretch, np.log(expansion_rate))
    return Background(DISTANCE_GRID.nodes * np.exp(ln_ratio), ln_rate, cosmology.omega_k, cosmology.h0)


def tabulated_ln_sigma(
    cosmology: Cosmology, redshift: Floats, wavenumber: Floats, power: Floats
) -> tuple[Floats, Floats]:
    """The tables of a `MassVariance`. `power` is in (Mpc/h)^3, of shape (redshifts, wavenumbers in h/Mpc)."""
    low, high = WAVENUMBER_RANGE
    if wavenumber[0] > low * (1 + _ROUNDING) or wavenumber[-1] < high * (1 - _ROUNDING):
        raise InputError(
            f"its wavenumbers must run from {low:g} to {high:g} h/Mpc at least; raise kmax, or lower kmin"
        )
    if np.diff(np.log(wavenumber))[wavenumber[1:] > 0.01].max() > MAX_LN_WAVENUMBER_STEP:
        raise InputError(
            f"its wavenumbers must be at most {MAX_LN_WAVENUMBER_STEP:g} apart in ln k; raise nk"
        )
    if not np.all(power > 0):
        raise InputError("it must be positive everywhere")
    radii, stretch = np.exp(ln_lagrangian_radii(cosmology)) * cosmology.h0, np.log1p(redshift)
    ln_sigma, slope = top_hat_ln_sigma(wavenumber, power, radii)
    ln_sigma = _onto(REDSHIFT_GRID, stretch, ln_sigma.T).T
    return ln_sigma, -np.exp(_onto(REDSHIFT_GRID, stretch, np.log(-slope.T / 3))).T


def _onto(grid: ChebyshevGrid, points: Floats, values: Floats) -> Floats:
    """The first axis of `values` runs over `points`, and that of the result over the grid's nodes."""
    basis, fit = _damped_fit(grid, tuple(points))
    series = fit @ values
    if not np.abs(basis @ series - values).max() < _MAX_MISFIT:
        raise InputError(f"it must be finite, and smooth in redshift to {_MAX_MISFIT:g} in its logarithm")
    return chebyshev.chebvander(grid.unit_nodes, grid.size - 1) @ series


@lru_cache(maxsize=8)
def _damped_fit(grid: ChebyshevGrid, points: tuple[float, ...]) -> tuple[Floats, Floats]:
    basis = chebyshev.chebvander(grid.to_unit(np.array(points)), grid.size - 1).astype(float)
    expected_size = 10 * _DECAY ** np.arange(grid.size)
    left, singular, right = np.linalg.svd(basis * expected_size, full_matrices=False)
    return basis, expected_size[:, None] * (right.T * (singular / (singular**2 + _NOISE**2))) @ left.T
