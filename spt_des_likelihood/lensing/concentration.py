"""Concentration-mass relations from colossus, tabulated once in the fiducial cosmology."""

import math
import warnings
from functools import cache

import numpy as np
from scipy.interpolate import RectBivariateSpline

from spt_des_likelihood.cosmology.colossus_state import colossus_cosmology
from spt_des_likelihood.cosmology.grids import MAX_CLUSTER_REDSHIFT, PIVOT_MASS
from spt_des_likelihood.errors import InputError, suggestion
from spt_des_likelihood.lensing.nfw import ln_mass_ratio
from spt_des_likelihood.numerics.arrays import Floats

#: In ln(M200c / PIVOT_MASS). Outside it the concentration is held at the end's value.
_LN_MASSES = np.linspace(math.log(1e11 / PIVOT_MASS), math.log(2e16 / PIVOT_MASS), 30)
_REDSHIFTS = np.linspace(0, MAX_CLUSTER_REDSHIFT, 16)


@cache
def _ln_concentration(model: str) -> RectBivariateSpline:
    from colossus.halo.concentration import concentration, models

    known = [name for name, each in models.items() if "200c" in each.mdefs]
    if model not in known:
        raise InputError(f"colossus has no concentration '{model}' for M200c; {suggestion(model, known)}")
    with colossus_cosmology(), warnings.catch_warnings(action="ignore"):  # about the range of each fit
        try:
            table = np.array(
                [concentration(PIVOT_MASS * np.exp(_LN_MASSES), "200c", z, model) for z in _REDSHIFTS]
            )
        except Exception as error:  # colossus raises no narrower kind
            raise InputError(f"the concentration '{model}' cannot be used: {error}") from None
    if not np.all(table > 0.5):
        raise InputError(f"the concentration '{model}' does not cover all masses and redshifts; use another")
    return RectBivariateSpline(_LN_MASSES, _REDSHIFTS, np.log(table).T)


def nfw_parameters(
    model: str, overdensity: float, ln_mass: Floats, redshift: Floats
) -> tuple[Floats, Floats]:
    """ln(M200c / PIVOT_MASS) and c200c, given ln(M / PIVOT_MASS) within `overdensity` times critical."""
    spline, ln_m200c = _ln_concentration(model), ln_mass
    for _ in range(1 if overdensity == 200 else 5):  # each round gains a factor of 20 or more
        concentration = np.exp(spline.ev(np.clip(ln_m200c, _LN_MASSES[0], _LN_MASSES[-1]), redshift))
        ln_m200c = ln_mass - ln_mass_ratio(concentration, overdensity)
    return ln_m200c, concentration
