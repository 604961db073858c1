"""A user's model profile: Delta Sigma / (R200c rho_crit) against R / R200c and redshift (S Eq. 11)."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.dataset.tables.files import read_table, write_table
from spt_des_likelihood.dataset.tables.table import Table, is_sentinel
from spt_des_likelihood.errors import InputError, blaming
from spt_des_likelihood.numerics.arrays import Floats

#: Every redshift's rows must span this range of R / R200c, which holds most of the lensing signal.
NEEDED_RANGE = (0.4, 2.0)
MAX_REDSHIFTS = 200
_MIN_RADII = 4
#: An NFW halo has about 220 at R200c, whatever its mass. Far from that, the table is in other units.
_PLAUSIBLE_AT_R200C = (80.0, 600.0)


class ScaledProfile(NamedTuple):
    """The profile at one redshift, by increasing radius. Its fields are the table's columns."""

    redshift: float
    scaled_radius: Floats
    delta_sigma: Floats
    sigma: Floats  #: in the same units; NaN if the table lacks it


def write_profile_table(path: Path, profiles: Sequence[ScaledProfile]) -> None:
    for profile in profiles:
        _check(profile)
    columns = np.hstack([np.broadcast_arrays(*profile) for profile in profiles])
    write_table(path, dict(zip(ScaledProfile._fields, columns, strict=True)))


def read_profile_table(path: Path) -> list[ScaledProfile]:
    """Read and check a model profile, by increasing redshift."""
    table = read_table(path, "scaled_radius")
    redshift = table.numbers("redshift", within=(0, 10))
    radius = table.numbers("scaled_radius", above=0, within=(0, 1000))
    excess, surface = read_densities(table)
    order = table.require_distinct([redshift, radius], "this redshift and radius are in an earlier row")
    if not 0 < len(redshifts := np.unique(redshift)) <= MAX_REDSHIFTS:
        raise InputError(f"{path}: there are {len(redshifts)} redshifts; give 1 to {MAX_REDSHIFTS}")

    profiles = []
    for each in redshifts:
        rows = order[redshift[order] == each]
        profiles.append(ScaledProfile(float(each), radius[rows], excess[rows], surface[rows]))
        with blaming(path):
            _check(profiles[-1])
    return profiles


def read_densities(table: Table, unit: str = "") -> tuple[Floats, Floats]:
    """The columns delta_sigma and, if it is there, sigma."""
    densities = table.numbers("delta_sigma", unit=unit), table.numbers("sigma", unit=unit, optional=True)
    missing = np.isnan(densities[1])
    table.require(~missing | missing.all(), "'sigma' is missing; give it in every row or in none")
    for name, values in zip(("delta_sigma", "sigma"), densities, strict=True):
        table.require((values > 0) | ~is_sentinel(values), f"'{name}' is a sentinel; remove the row")
    return densities


def _check(profile: ScaledProfile) -> None:
    where, radius, (low, high) = f"at redshift {profile.redshift:g}", profile.scaled_radius, NEEDED_RANGE
    if len(radius) < _MIN_RADII or radius[0] > low or radius[-1] < high:
        raise InputError(
            f"{where}, 'scaled_radius' has {len(radius)} values from {radius[0]:g} to {radius[-1]:g}; "
            f"give at least {_MIN_RADII} that span {low:g} to {high:g}"
        )
    at_r200c = np.interp(1.0, radius, profile.delta_sigma)
    if not _PLAUSIBLE_AT_R200C[0] < at_r200c < _PLAUSIBLE_AT_R200C[1]:
        raise InputError(
            f"{where}, Delta Sigma / (R200c rho_crit) is {at_r200c:.3g} at R200c, where a halo has "
            "about 220; check the units of 'delta_sigma'"
        )
    if (ratio := np.interp(1.0, radius, profile.sigma) / at_r200c) < 0.15 or ratio > 1.3:
        raise InputError(
            f"{where}, Sigma is {ratio:.3g} times Delta Sigma at R200c, where a halo has about 0.6; "
            "check the units of 'sigma', and that the two are not swapped"
        )
