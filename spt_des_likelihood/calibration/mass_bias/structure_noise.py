"""The shear that unrelated large-scale structure adds to a cluster's profile (Hoekstra 2003)."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special

from spt_des_likelihood.cosmology.background import (
    CRITICAL_DENSITY_TODAY,
    FIDUCIAL,
    HUBBLE_DISTANCE,
    background,
)
from spt_des_likelihood.dataset.source_redshifts import SourceRedshifts
from spt_des_likelihood.lensing.wide.source_bins import fiducial_efficiency
from spt_des_likelihood.numerics.arrays import Floats

MULTIPOLES = np.geomspace(1, 1e6, 3000)
_REDSHIFT_STEP = 0.02
_REDSHIFTS = np.arange(_REDSHIFT_STEP / 2, 3, _REDSHIFT_STEP)
_SCALAR_AMPLITUDE = 2e-9  # sigma_8 = 0.83 in the fiducial cosmology


@cache
def _matter_power() -> Callable[[Floats, Floats], Floats]:
    """The non-linear P(z, k) of the fiducial cosmology, in (Mpc/h)^3 for k in h/Mpc."""
    import camb

    settings = camb.set_params(
        H0=100 * FIDUCIAL.h0,
        ombh2=FIDUCIAL.ombh2,
        omch2=FIDUCIAL.omch2,
        ns=FIDUCIAL.n_s,
        mnu=FIDUCIAL.mnu,
        As=_SCALAR_AMPLITUDE,
        halofit_version="takahashi",
        WantCls=False,
    )
    power = camb.get_matter_power_interpolator(settings, zs=np.linspace(0, 3, 13), kmax=20, extrap_kmax=1e3)
    return lambda z, k: power.P(z, np.clip(k, power.kmin, 1e3), grid=False) * (k < 1e3)


def convergence_power(sources: SourceRedshifts, response: Floats) -> Floats:
    """Limber's C_l = integral of W^2 P(l / chi, z) dchi, at `MULTIPOLES`, with chi the comoving distance.

    W = rho_m,0 (1 + z)^2 sum(response <1 / Sigma_crit>) / chi, where the sum is over the source bins.
    """
    distance, ln_rate = background(FIDUCIAL).at(_REDSHIFTS)
    density = FIDUCIAL.omega_m * CRITICAL_DENSITY_TODAY * (1 + _REDSHIFTS) ** 2
    kernel = density * (fiducial_efficiency(sources, _REDSHIFTS) @ response) / distance
    coarse = MULTIPOLES[::-30][::-1]
    wavenumber, redshift = np.broadcast_arrays(coarse[:, None] / distance, _REDSHIFTS)
    weight = kernel**2 * HUBBLE_DISTANCE * np.exp(-ln_rate) * _REDSHIFT_STEP
    power = _matter_power()(redshift, wavenumber) @ weight
    return np.exp(np.interp(np.log(MULTIPOLES), np.log(coarse), np.log(power)))


def ring_covariance(edges: Floats, power: Floats) -> Floats:
    """The covariance of the mean g_t in adjoining rings, integral of l C_l <J_2>_i <J_2>_j dl / (2 pi).

    <J_2> is the mean of J_2(l theta) over a ring. `edges` are in radians; `power` is C_l at `MULTIPOLES`.
    """
    x = np.outer(edges, MULTIPOLES)
    window = 2 * np.diff(-x * special.j1(x) - 2 * special.j0(x), axis=0) / np.diff(x**2, axis=0)
    step = math.log(MULTIPOLES[1] / MULTIPOLES[0])
    return window * (MULTIPOLES**2 * power * step / (2 * math.pi)) @ window.T
