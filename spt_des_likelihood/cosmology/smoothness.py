"""Refuse a table that one polynomial cannot follow. A step would make it ring, at every mass and redshift."""

import numpy as np

from spt_des_likelihood.cosmology.grids import MASS_GRID, REDSHIFT_GRID
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats

#: The largest that the two highest orders may be. A step between two of n nodes gives them 1 / (n - 1) of it.
LN_DENSITY_TOLERANCE, LN_SIGMA_TOLERANCE = 4e-3, 2e-4
#: For each axis: those orders, and the size of the values above which the tolerance grows with them. Where
#: halos are that rare, the published fits are themselves no smoother.
_AXES = (
    (
        "mass",
        MASS_GRID.to_highest_orders,
        200.0,
        "spread each step or bend over a factor of 4 or more in mass",
    ),
    (
        "redshift",
        REDSHIFT_GRID.to_highest_orders,
        13.0,
        "spread each step or bend over 0.5 or more in redshift, or put it at one of the growth_edges",
    ),
)


def check_smooth(table: Floats, subject: str, tolerance: float = LN_DENSITY_TOLERANCE) -> None:
    """Raise `InputError` unless `table`, on `MASS_GRID` by `REDSHIFT_GRID`, is finite and smooth."""
    if (shape := np.shape(table)) != (needed := (MASS_GRID.size, REDSHIFT_GRID.size)):
        raise InputError(f"{subject} has the shape {shape}; it must be {needed}, our masses by our redshifts")
    if not np.isfinite(table).all():
        raise InputError(
            f"{subject} is not finite everywhere; compute it in logarithms, "
            "as the rarest halos are rarer than a float can say, and do not cut it off"
        )
    for (axis, to_highest, size, remedy), values in zip(_AXES, (table, table.T), strict=True):
        if np.any(np.abs(to_highest @ values) > tolerance * np.maximum(np.abs(values).max(axis=0) / size, 1)):
            raise InputError(
                f"{subject} changes too sharply with {axis} for the one polynomial that holds it, "
                f"so the counts would be wrong; {remedy}"
            )
