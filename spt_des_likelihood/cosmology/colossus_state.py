"""colossus keeps a global cosmology, and pickles its tables in the home folder. Neither suits a chain."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from spt_des_likelihood.cosmology.background import FIDUCIAL
from spt_des_likelihood.cosmology.parameters import Cosmology

_SIGMA_8 = 0.8


@contextmanager
def colossus_cosmology(cosmology: Cosmology = FIDUCIAL) -> Iterator[Any]:
    """Make this colossus's cosmology for a while, with sigma_8 = 0.8, and keep it off the disk."""
    from colossus.cosmology import cosmology as global_state  # slow to import
    from colossus.halo import concentration
    from colossus.utils.storage import StorageUser

    if concentration.storageUser is None:  # that module has no option for it
        concentration.storageUser = StorageUser("halo.concentration", "", str, str, None)
    previous = global_state.current_cosmo
    parameters = {
        "flat": True,
        "H0": 100 * cosmology.h0,
        "Om0": cosmology.omega_m,
        "Ob0": cosmology.ombh2 / cosmology.h0**2,
        "sigma8": _SIGMA_8,
        "ns": cosmology.n_s,
    }
    try:
        yield global_state.setCosmology("spt_des_likelihood", persistence="", **parameters)
    finally:
        global_state.setCurrent(previous)
