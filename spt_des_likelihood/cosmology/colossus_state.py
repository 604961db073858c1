"""colossus keeps a global cosmology, and pickles its tables in the home folder. Neither suits a chain."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from spt_des_likelihood.cosmology.background import FIDUCIAL

_SIGMA_8 = 0.8


@contextmanager
def in_colossus(cosmology: Any) -> Iterator[None]:
    """Make this object colossus's cosmology for a while."""
    from colossus.cosmology import cosmology as global_state  # slow to import

    previous = global_state.current_cosmo
    global_state.setCurrent(cosmology)
    try:
        yield
    finally:
        global_state.setCurrent(previous)


@contextmanager
def colossus_cosmology() -> Iterator[None]:
    """Use the fiducial cosmology for a while, with sigma_8 = 0.8, and keep it off the disk."""
    from colossus.cosmology.cosmology import Cosmology  # slow to import
    from colossus.halo import concentration
    from colossus.utils.storage import StorageUser

    if concentration.storageUser is None:  # that module has no option for it
        concentration.storageUser = StorageUser("halo.concentration", "", str, str, None)
    densities = {"Om0": FIDUCIAL.omega_m, "Ob0": FIDUCIAL.ombh2 / FIDUCIAL.h0**2}
    spectrum = {"H0": 100 * FIDUCIAL.h0, "sigma8": _SIGMA_8, "ns": FIDUCIAL.n_s}
    with in_colossus(Cosmology("fiducial", flat=True, persistence="", **densities, **spectrum)):
        yield
