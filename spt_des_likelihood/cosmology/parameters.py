"""A cosmological model, and the spellings in which users may give one."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from spt_des_likelihood.errors import ImpossiblePoint, InputError
from spt_des_likelihood.parameters import Parameter, Section

COSMOLOGY = "cosmological_parameters"

CMB_TEMPERATURE_K = 2.7255
N_EFF = 3.044
#: omnuh2 for each eV of neutrino mass, as in CAMB and the CosmoSIS standard library.
OMNUH2_PER_EV = (N_EFF / 3) ** 0.75 / 94.064

_SIGMA_8 = Parameter(
    r"\sigma_8", "The rms contrast of all matter in 8 Mpc/h, today", blinding=0.08, positive=True
)
_OMEGA_M = Parameter(r"\Omega_\mathrm{m}", "The density of all matter", blinding=0.08, positive=True)
_LN_AMPLITUDE = Parameter(r"\ln 10^{10} A_\mathrm{s}", "The natural logarithm of 1e10 A_s", blinding=0.3)
#: Each physical quantity, with the parameters that can set it. A values file gives one of each.
SPELLINGS = {
    "Hubble constant": {
        "h0": Parameter("h", "H0", "100 km/s/Mpc"),
        "hubble": Parameter("H_0", "H0", "km/s/Mpc"),
    },
    "matter density": {
        "omega_m": _OMEGA_M,
        "ommh2": Parameter(r"\Omega_\mathrm{m} h^2", "omega_m h^2", blinding=0.04, positive=True),
        "omch2": Parameter(r"\Omega_\mathrm{c} h^2", "omega_c h^2", blinding=0.04, positive=True),
        "omega_c": Parameter(r"\Omega_\mathrm{c}", "The density of CDM", blinding=0.08, positive=True),
    },
    "baryon density": {
        "ombh2": Parameter(r"\Omega_\mathrm{b} h^2", "omega_b h^2"),
        "omega_b": Parameter(r"\Omega_\mathrm{b}", "The density of baryons"),
    },
    "neutrino mass": {
        "mnu": Parameter(r"\sum m_\nu", "The neutrinos' mass", "eV"),
        "omnuh2": Parameter(r"\Omega_\nu h^2", "omega_nu h^2"),
        "omega_nu": Parameter(r"\Omega_\nu", "The density of massive neutrinos"),
    },
    "spectral index": {"n_s": Parameter(r"n_\mathrm{s}", "The primordial spectral index")},
    "amplitude": {
        "sigma_8": _SIGMA_8,
        "log1e10as": _LN_AMPLITUDE,
        "a_s": Parameter(r"A_\mathrm{s}", "The primordial amplitude", blinding=6e-10, positive=True),
    },
}
_OPTIONAL = {
    "w": Parameter("w", "The equation of state of dark energy, today", default=-1.0, blinding=0.6),
    "wa": Parameter("w_a", "Its change: w(a) = w + wa (1 - a)", default=0.0),
    "omega_k": Parameter(r"\Omega_k", "The curvature", default=0.0),
}
#: Names of the standard library that may be given, and have no effect. Each has the range assumed here.
_ASSUMED = {"nnu": (N_EFF, 3.046), "num_massive_neutrinos": (0, 1), "tau": (-math.inf, math.inf)}
_DECLARED = {name: each for names in SPELLINGS.values() for name, each in names.items()} | _OPTIONAL
NAMES = tuple(_DECLARED)
COSMOLOGY_SECTION = Section(
    COSMOLOGY,
    _DECLARED | {name: Parameter(name.replace("_", r"\_"), "Accepted, with no effect") for name in _ASSUMED},
    derived={
        "sigma_8": _SIGMA_8._replace(blinding=0.1),
        "s_8": Parameter("S_8", "sigma_8 (omega_m / 0.3)^0.5", blinding=0.1),
        "log1e10as": _LN_AMPLITUDE._replace(blinding=0.1),
        "omega_m": _OMEGA_M._replace(blinding=0.25),
    },
)
_MAX_SIGMA_8 = 100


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
        """Omega_nu h^2 = (N_eff / 3)^0.75 mnu / 94.064 eV."""
        return self.mnu * OMNUH2_PER_EV

    @property
    def omch2(self) -> float:
        """Omega_c h^2 = omega_m h^2 - ombh2 - omnuh2."""
        return self.omega_m * self.h0**2 - self.ombh2 - self.omnuh2

    @property
    def omega_cb(self) -> float:
        """Density parameter of the matter that forms halos: CDM and baryons."""
        return self.omega_m - self.omnuh2 / self.h0**2

    @property
    def quantities(self) -> dict[str, float]:
        """Its fields and their other spellings, by the names of a values file, and "w + wa"."""
        physical = {"ommh2": self.omega_m * self.h0**2, "omch2": self.omch2, "omnuh2": self.omnuh2}
        fractions = {"omega_b": self.ombh2, "omega_c": self.omch2, "omega_nu": self.omnuh2}
        others = {name: each / self.h0**2 for name, each in fractions.items()}
        return self._asdict() | physical | others | {"hubble": 100 * self.h0, "w + wa": self.w + self.wa}


def check_spellings(names: Collection[str]) -> None:
    """Raise `InputError` unless `names` set each cosmological quantity exactly once."""
    for quantity, spellings in SPELLINGS.items():
        given = [name for name in spellings if name in names]
        if len(given) != 1:
            raise InputError(
                f"[{COSMOLOGY}] must set the {quantity} with exactly one of "
                f"{', '.join(spellings)}; it has {' and '.join(given) or 'none'}"
            )


def check_assumptions(given: Mapping[str, float]) -> None:
    """Raise `InputError` for values that contradict what the model assumes."""
    for name, (low, high) in _ASSUMED.items():
        if not low <= given.get(name, low) <= high:
            raise InputError(f"[{COSMOLOGY}] {name} can only be {low} to {high}; correct it, or remove it")
    if given.get("h0", 0) > 10:
        raise InputError(f"[{COSMOLOGY}] h0 is H0 / 100; for H0 in km/s/Mpc, use the name hubble")
    if given.get("num_massive_neutrinos") == 0 and any(map(given.get, SPELLINGS["neutrino mass"])):
        raise InputError(f"[{COSMOLOGY}] num_massive_neutrinos is 0, but the neutrino mass is not")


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
    optional = {name: values.get(name, default) for name, default in COSMOLOGY_SECTION.defaults.items()}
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
