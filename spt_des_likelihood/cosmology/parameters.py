"""A cosmological model, and the spellings in which users may give one."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from spt_des_likelihood.errors import ImpossiblePoint, InputError

SECTION = "cosmological_parameters"

CMB_TEMPERATURE_K = 2.7255
N_EFF = 3.044
#: omnuh2 for each eV of neutrino mass, as in CAMB and the CosmoSIS standard library.
OMNUH2_PER_EV = (N_EFF / 3) ** 0.75 / 94.064

#: Each physical quantity, with the names that can set it. A values file gives one of each.
SPELLINGS = {
    "Hubble constant": ("h0", "hubble"),
    "matter density": ("omega_m", "ommh2", "omch2", "omega_c"),
    "baryon density": ("ombh2", "omega_b"),
    "neutrino mass": ("mnu", "omnuh2", "omega_nu"),
    "spectral index": ("n_s",),
    "amplitude": ("sigma_8", "log1e10as", "a_s"),
}
_MAX_SIGMA_8 = 100
DEFAULTS = {"w": -1.0, "wa": 0.0, "omega_k": 0.0}
NAMES = (*(name for names in SPELLINGS.values() for name in names), *DEFAULTS)


class Cosmology(NamedTuple):
    """A w0-wa cosmology with one massive neutrino species, apart from its amplitude."""

    omega_m: float  #: all matter, neutrinos included
    h0: float  #: H0 / (100 km/s/Mpc)
    ombh2: float
    n_s: float
    mnu: float  #: eV
    w: float = -1.0
    wa: float = 0.0
    omega_k: float = 0.0

    @property
    def omnuh2(self) -> float:
        return self.mnu * OMNUH2_PER_EV

    @property
    def omch2(self) -> float:
        return self.omega_m * self.h0**2 - self.ombh2 - self.omnuh2

    @property
    def omega_cb(self) -> float:
        """Density parameter of the matter that forms halos: CDM and baryons."""
        return self.omega_m - self.omnuh2 / self.h0**2


def check_spellings(names: Collection[str]) -> None:
    """Raise `InputError` unless `names` set each cosmological quantity exactly once."""
    for quantity, spellings in SPELLINGS.items():
        given = [name for name in spellings if name in names]
        if len(given) != 1:
            raise InputError(
                f"[{SECTION}] must set the {quantity} with exactly one of "
                f"{', '.join(spellings)}; it has {' and '.join(given) or 'none'}"
            )


def cosmology_from(values: Mapping[str, float]) -> Cosmology:
    """Convert a [cosmological_parameters] section that has passed `check_spellings`."""
    h0 = values["h0"] if "h0" in values else values["hubble"] / 100
    if not h0 > 0:
        raise ImpossiblePoint("the Hubble constant is not positive")

    def physical_density(name: str, fraction_name: str) -> float:
        return values[name] if name in values else values[fraction_name] * h0**2

    ombh2 = physical_density("ombh2", "omega_b")
    mnu = values["mnu"] if "mnu" in values else physical_density("omnuh2", "omega_nu") / OMNUH2_PER_EV
    if "omega_m" in values:
        omega_m = values["omega_m"]
    elif "ommh2" in values:
        omega_m = values["ommh2"] / h0**2
    else:
        omega_m = (physical_density("omch2", "omega_c") + ombh2 + mnu * OMNUH2_PER_EV) / h0**2
    optional = {name: values.get(name, default) for name, default in DEFAULTS.items()}
    return Cosmology(omega_m, h0, ombh2, values["n_s"], mnu, **optional)


def amplitudes_from(values: Mapping[str, float], unit_sigma_8: float) -> tuple[float, float]:
    """Return (sigma_8, A_s), given the sigma_8 that this cosmology would have with A_s = 1."""
    if "sigma_8" in values:
        sigma_8 = values["sigma_8"]
    else:
        a_s = values["a_s"] if "a_s" in values else 1e-10 * math.exp(min(values["log1e10as"], 99.0))
        sigma_8 = unit_sigma_8 * math.sqrt(max(a_s, 0.0))
    if not 0 < sigma_8 < _MAX_SIGMA_8:
        raise ImpossiblePoint(f"the amplitude does not give a sigma_8 between 0 and {_MAX_SIGMA_8}")
    return sigma_8, (sigma_8 / unit_sigma_8) ** 2
