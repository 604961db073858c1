"""The projected profiles of simulated halos: a table with one row for each halo and radius."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.dataset.profile_table import MAX_REDSHIFTS, read_densities
from spt_des_likelihood.dataset.tables.files import read_table
from spt_des_likelihood.dataset.tables.units import LENGTH, MASS, SURFACE_DENSITY
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats

_MIN_RADII = 5


class HaloProfile(NamedTuple):
    """About the halo's true centre, by increasing radius."""

    redshift: float
    mass: float  #: M200c in Msun/h
    radius: Floats  #: physical Mpc/h
    sigma: Floats  #: h Msun / Mpc^2, physical; NaN if the table lacks it
    delta_sigma: Floats


def read_halo_profiles(path: Path) -> list[HaloProfile]:
    """Each halo's profile, by increasing redshift. A halo's name need only be unique within its snapshot."""
    table = read_table(path, "delta_sigma")
    table.label = "halo"
    name = np.unique(np.char.lower(table.text("halo")), return_inverse=True)[1]
    redshift = table.numbers("redshift", within=(0, 10))
    mass = table.numbers("mass", unit=MASS, within=(1e12, 1e17))
    radius = table.numbers("radius", unit=LENGTH, above=0, within=(0, 100))
    excess, surface = read_densities(table, SURFACE_DENSITY)
    if not 0 < (snapshots := len(np.unique(redshift))) <= MAX_REDSHIFTS:
        raise InputError(
            f"{path}: there are {snapshots} redshifts; give the halos of 1 to {MAX_REDSHIFTS} snapshots"
        )

    _, first, halo = np.unique(np.c_[redshift, name], axis=0, return_index=True, return_inverse=True)
    halo = halo.ravel()
    table.require(
        mass == mass[first][halo], "'mass' differs from the halo's earlier rows; give each halo its own name"
    )
    order = table.require_distinct([halo, radius], "the halo has this radius in an earlier row; keep one")
    counts = np.bincount(halo)
    table.require(
        counts[halo] >= _MIN_RADII,
        f"the halo has fewer than {_MIN_RADII} radii at this redshift; give more, or remove it",
    )
    return [
        HaloProfile(float(redshift[rows[0]]), float(mass[rows[0]]), radius[rows], surface[rows], excess[rows])
        for rows in np.split(order, np.cumsum(counts)[:-1])
    ]
