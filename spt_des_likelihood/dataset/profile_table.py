"""A user's model profile: Delta Sigma / (R200c rho_crit) against R / R200c and redshift (S Eq. 11)."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.dataset.table_files import read_table
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats

#: Every redshift's rows must span this range of R / R200c, which holds most of the lensing signal.
NEEDED_RANGE = (0.4, 2.0)
MAX_REDSHIFTS = 200
_MIN_RADII = 4
#: An NFW halo has about 42 at R200c, whatever its mass. Far from that, the table is in other units.
_PLAUSIBLE_AT_R200C = (15.0, 120.0)


class ScaledProfile(NamedTuple):
    """The profile at one redshift, by increasing radius. Its fields are the table's columns."""

    redshift: float
    scaled_radius: Floats
    delta_sigma: Floats
    sigma: Floats  #: in the same units; NaN if the table lacks it


def read_profile_table(path: Path) -> list[ScaledProfile]:
    """By increasing redshift."""
    table = read_table(path, "scaled_radius")
    redshift = table.numbers("redshift", within=(0, 10))
    radius = table.numbers("scaled_radius", above=0, within=(0, 1000))
    excess, surface = table.numbers("delta_sigma"), table.numbers("sigma", optional=True)
    table.require(
        np.isfinite(surface) | np.isnan(surface).all(), "'sigma' is missing; give it in every row or in none"
    )
    _, order = np.unique(np.c_[redshift, radius], axis=0, return_index=True)
    table.require(np.isin(np.arange(len(table)), order), "this redshift and radius are in an earlier row")
    if not 0 < len(redshifts := np.unique(redshift)) <= MAX_REDSHIFTS:
        raise InputError(f"{path}: there are {len(redshifts)} redshifts; give 1 to {MAX_REDSHIFTS}")

    profiles = []
    for each in redshifts:
        rows = order[redshift[order] == each]
        if len(rows) < _MIN_RADII or radius[rows[0]] > NEEDED_RANGE[0] or radius[rows[-1]] < NEEDED_RANGE[1]:
            raise InputError(
                f"{path}: at redshift {each:g}, 'scaled_radius' has {len(rows)} values from "
                f"{radius[rows[0]]:g} to {radius[rows[-1]]:g}; give at least {_MIN_RADII} that span "
                f"{NEEDED_RANGE[0]:g} to {NEEDED_RANGE[1]:g}"
            )
        at_r200c = np.interp(1.0, radius[rows], excess[rows])
        if not _PLAUSIBLE_AT_R200C[0] < at_r200c < _PLAUSIBLE_AT_R200C[1]:
            raise InputError(
                f"{path}: at redshift {each:g}, 'delta_sigma' is {at_r200c:.3g} at R200c, where a halo has "
                "about 40; give Delta Sigma / (R200c rho_crit), which has no unit"
            )
        profiles.append(ScaledProfile(float(each), radius[rows], excess[rows], surface[rows]))
    return profiles
