"""The secret map from the values that a user sees to those at which the likelihood is computed.

Each hidden parameter is shifted by an offset that fades to nothing at the edges of its prior. So the
edges stay where they are, and give nothing away. With the map's Jacobian in the likelihood, the
posterior of the true values is exactly that of a run that was never blinded.

Stored chains depend on every number and label here. To change one is to make a new `SCHEME`.
"""

import copy
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, NamedTuple

from spt_des_likelihood.blinding.keys import Key
from spt_des_likelihood.cosmology.halos import GROWTH
from spt_des_likelihood.cosmology.mass_functions.fit import Ranges
from spt_des_likelihood.cosmology.mass_functions.ranges import room_for
from spt_des_likelihood.cosmology.parameters import COSMOLOGY, NAMES, SPELLINGS, Cosmology, cosmology_from
from spt_des_likelihood.cosmology.power.design import FULL_RANGE, MIN_OMCH2
from spt_des_likelihood.errors import ImpossiblePoint, InputError
from spt_des_likelihood.observables.registry import declaration
from spt_des_likelihood.parameters import Parameters
from spt_des_likelihood.plugin_files import Plugins

#: Scheme 2 has the offsets of scheme 1. It has more salts, and derived values follow the sampled ones.
SCHEME = 2
#: What a sampler's likelihood gains: for a density, the map's Jacobian and the change in the prior; for the
#: peak of the posterior, that change alone; for the peak of the likelihood, nothing.
Weighting = Literal["density", "prior", "none"]
#: A parameter's section and name, in lower case.
Name = tuple[str, str]

#: The largest offsets of other modules' spellings. Our own parameters declare theirs.
_FOREIGN_MATTER = {"omega_lambda": 0.08}
_FOREIGN_AMPLITUDE = {
    "sigma_8_input": 0.08,
    "sigma8_input": 0.08,
    "s_8": 0.08,
    "s_8_input": 0.08,
    "a_s_1e9": 0.6,
}
_MATTER = SPELLINGS["matter density"] | _FOREIGN_MATTER
_AMPLITUDE = SPELLINGS["amplitude"] | _FOREIGN_AMPLITUDE
#: Other spellings of those cosmological quantities, which another module may read.
_LOOKALIKE = re.compile(
    r"(sigma|s)_?(8|12)|a_?s($|_|\d)|.*10_?a_?s|om(ega)?_?(m|c|cdm|cb|de|l|matter)_?(h2)?$|w_?0"
)
#: The largest change in the logarithm of the clusters' masses.
_MASS_REACH = 0.2
#: The offset fades over this share of its reach, so the map's slope is within a factor 4.5 of 1.
_FADE = 2 / 3


class Reach(NamedTuple):
    """All that the map takes from a parameter's declaration."""

    largest_offset: float
    is_positive: bool


def plugin_reaches(plugins: Plugins, names: Iterable[Name]) -> dict[Name, Reach]:
    """Of those `names` that the plugins declare. A chain records them, to unblind without the files."""
    declared = {name: declaration(*name, plugins=plugins) for name in names if not declaration(*name)}
    return {name: Reach(float(each.blinding), bool(each.positive)) for name, each in declared.items() if each}


class _Shift(NamedTuple):
    offset: float
    fade: float
    low: float
    high: float
    #: None for a flat prior.
    ln_prior: Callable[[float], float] | None

    def apply(self, shown: float, low: float, high: float) -> tuple[float, float]:
        """The true value, and ln of the map's slope. Between `low` and `high` it maps onto the same range."""
        if not (low <= shown <= high and low < high):
            return shown, 0.0
        fade, nudge = self.fade, 1e-7 * min(self.fade, high - low)

        # The offset is added in a coordinate that stretches the range over the whole real line.
        inside = min(max(shown, low + nudge), high - nudge)
        below, above = math.expm1((low - inside) / fade), math.expm1((inside - high) / fade)
        moved = inside + fade * math.log(below / above) + self.offset
        true = moved + fade * (_softplus((low - moved) / fade) - _softplus((moved - high) / fade))
        room = math.expm1((low - true) / fade) * math.expm1((true - high) / fade)
        return true, math.log(room / (below * above))


def _softplus(x: float) -> float:
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))


class Revealed(NamedTuple):
    values: dict[Name, float]  #: the true values of the hidden parameters
    ln_slope: float  #: of the map
    ln_prior_ratio: float  #: the prior there over the prior at the values shown

    def ln_weight(self, weighting: Weighting = "density") -> float:
        """What the sampler's likelihood gains, so that it follows the posterior of the true values."""
        return self.ln_slope * (weighting == "density") + self.ln_prior_ratio * (weighting != "none")


class Blinding:
    """`given` are the starting values of all parameters, and `varied` CosmoSIS's objects for the free ones.

    A fixed parameter is an assumption, and is not shifted. But at a single point, where none is free,
    all hidden ones are, except for w = -1. Each `salt` has offsets of its own. `reaches` are the plugins'.
    A single point stays within the mass function's `ranges`.
    """

    def __init__(
        self,
        key: Key,
        given: Mapping[Name, float],
        varied: Collection[Any],
        salt: str,
        reaches: Mapping[Name, Reach],
        scheme: int = SCHEME,
        *,
        ranges: Ranges | None = None,
    ) -> None:
        self.key, self.reaches, self._salt, self._scheme = key, reaches, salt, scheme
        self._fixed = {name: value for (section, name), value in given.items() if section == COSMOLOGY}
        _check_spellings(self._fixed)
        self._shifts: dict[Name, _Shift] = {}
        for parameter in varied:
            if self._reach(name := name_of(parameter)).largest_offset:
                self._shifts[name] = self._within_prior(name, parameter)
            elif name[0] == COSMOLOGY and _LOOKALIKE.match(name[1]):
                raise InputError(
                    f"[{COSMOLOGY}] {name[1]} cannot be blinded; "
                    f"vary w or one of {', '.join(_MATTER | _AMPLITUDE)}"
                )
        for name in () if varied else given:
            reach, is_positive = self._reach(name)
            if reach and (given[name] != -1 or name != (COSMOLOGY, "w")):
                self._shifts[name] = self._shift(name, reach, "", *_widest_range(name, is_positive), None)
        # Only a cosmology in our own spellings can be on the emulator, whose two priors are edges too.
        self._has_emulator_priors = all(self._fixed.keys() & each.keys() for each in SPELLINGS.values())
        self._fixed = {name: value for name, value in self._fixed.items() if name in NAMES}
        self._factors: dict[str, float] = {}
        if ranges and not varied:
            cosmology = self._cosmology({}) if self._has_emulator_priors else None
            for name, shift in self._shifts.items():
                low, high = room_for(name[1], ranges, cosmology)
                self._shifts[name] = shift._replace(low=max(low, shift.low), high=min(high, shift.high))

    @property
    def hidden(self) -> list[Name]:
        return list(self._shifts)

    @property
    def label(self) -> str:
        """For a chain's record. It tells one set of offsets from another, and says nothing of them."""
        return f"{self.key.identity} scheme {self._scheme} for {self._salt}"

    @cached_property
    def inverse(self) -> "Blinding":
        """Its `reveal` takes true values, and gives those that are shown."""
        inverse = copy.copy(self)
        inverse._shifts = {name: each._replace(offset=-each.offset) for name, each in self._shifts.items()}
        return inverse

    def _reach(self, name: Name) -> Reach:
        if name in self.reaches:
            return self.reaches[name]
        if declared := declaration(*name):
            return Reach(declared.blinding, declared.positive)
        return Reach((_FOREIGN_MATTER | _FOREIGN_AMPLITUDE).get(name[1], 0.0) * (name[0] == COSMOLOGY), True)

    def _shift(self, name: Name, reach: float, label: str, *prior: Any) -> _Shift:
        if name in self.reaches:  # or else the same chain with an edited reach would give the offset away
            label += f" up to {self.reaches[name].largest_offset!r}"
        offset = reach * self.key.number(f"{self._salt} {name[0]} {name[1]}{label}")
        return _Shift(offset, _FADE * reach, *prior)

    def _within_prior(self, name: Name, parameter: Any) -> _Shift:
        prior, reach, label = parameter.prior, self._reach(name).largest_offset, ""
        if type(prior).__name__ == "UniformPrior":
            return self._shift(name, reach, label, float(prior.a), float(prior.b), None)
        low = float(getattr(prior, "lower", parameter.limits[0]))
        high = float(getattr(prior, "upper", parameter.limits[1]))
        spread = float(prior.denormalize_from_prior(0.84) - prior.denormalize_from_prior(0.16)) / 2
        if spread < reach:  # the result is known from the prior, and so would be the offset: it gets its own
            reach = min(reach, 1.5 * spread)
            label = f" within {prior.denormalize_from_prior(0.5):.3g} {spread:.2g}"
        return self._shift(name, reach, label, low, high, prior)

    def reveal(self, shown: Mapping[Name, float]) -> Revealed:
        """`shown` holds every parameter that is free or hidden."""
        values, ln_slope, ln_prior_ratio = {}, 0.0, 0.0
        for name, shift in self._shifts.items():
            low, high = shift.low, shift.high
            if name[0] == COSMOLOGY and self._has_emulator_priors:
                low, high = self._within_emulator_priors(name[1], shown, low, high)
            values[name], slope = shift.apply(float(shown[name]), low, high)
            ln_slope += slope
            if shift.ln_prior and values[name] != shown[name]:
                ln_prior_ratio += shift.ln_prior(values[name]) - shift.ln_prior(shown[name])
        return Revealed(values, ln_slope, ln_prior_ratio)

    def _within_emulator_priors(
        self, name: str, shown: Mapping[Name, float], low: float, high: float
    ) -> tuple[float, float]:
        """So the same points are rejected whatever the key."""
        if name == "w":
            return low, min(high, -shown.get((COSMOLOGY, "wa"), self._fixed.get("wa", 0.0)))
        if name not in SPELLINGS["matter density"]:
            return low, high
        try:
            cosmology = self._cosmology(shown)
        except ImpossiblePoint:
            return low, high
        spare = (cosmology.omch2 - MIN_OMCH2) / (1 if name.endswith("h2") else cosmology.h0**2)
        return max(low, float(shown[COSMOLOGY, name]) - spare), high

    def factor(self, quantity: str, shown: Mapping[Name, float], true: Mapping[Name, float]) -> float:
        """A derived `quantity`, or "mass", as shown over its true value. `true` is `Revealed.values`."""
        if self._scheme > 1 and (implied := self._implied_factor(quantity, shown, true)):
            return implied
        if quantity == "s_8" and (COSMOLOGY, quantity) not in true:
            return self.factor("sigma_8", shown, true) * math.sqrt(self.factor("omega_m", shown, true))
        if (name := (COSMOLOGY, quantity)) in true:
            return shown[name] / true[name] if true[name] > 0 else 1.0
        if quantity in self._fixed:
            return 1.0
        if quantity not in self._factors:
            # Assumptions may fix a quantity, and so show its factor. Each set of free ones has its own.
            free = " ".join(sorted(name for section, name in self._shifts if section == COSMOLOGY))
            number = self.key.number(f"{self._salt} derived {quantity} from {free}")
            declared = declaration(COSMOLOGY, quantity, derived=True)
            declared = declared or declaration(GROWTH.name, quantity, derived=True)
            self._factors[quantity] = math.exp(number * (declared.blinding if declared else _MASS_REACH))
        return self._factors[quantity]

    def _implied_factor(
        self, quantity: str, shown: Mapping[Name, float], true: Mapping[Name, float]
    ) -> float | None:
        """If it follows from the values shown, as where another spelling of it is sampled."""
        pairs = {name[1]: (shown[name], value) for name, value in true.items() if name[0] == COSMOLOGY}
        ratios = {name: one / other for name, (one, other) in pairs.items() if other > 0}
        s_8 = ratios.get("s_8") or ratios.get("s_8_input")
        if quantity in pairs:
            return None
        if quantity == "s_8":
            return s_8
        if quantity == "sigma_8":
            if s_8:
                return s_8 / math.sqrt(self.factor("omega_m", shown, true))
            return ratios.get("sigma_8_input") or ratios.get("sigma8_input")
        if quantity == "log1e10as":
            for name, unit in (("a_s", 1e10), ("a_s_1e9", 10)):
                if name in ratios:
                    return math.log(unit * pairs[name][0]) / math.log(unit * pairs[name][1])
        if quantity == "omega_m" and "omega_lambda" in pairs:
            flat = 1 - shown.get((COSMOLOGY, "omega_k"), self._fixed.get("omega_k", 0.0))
            return (flat - pairs["omega_lambda"][0]) / (flat - pairs["omega_lambda"][1])
        if quantity == "omega_m" and pairs.keys() & _MATTER.keys():
            with suppress(KeyError, ImpossiblePoint):  # another module may spell the rest in its own way
                return self._cosmology(shown).omega_m / self._cosmology({**shown, **true}).omega_m
        return None

    def _cosmology(self, values: Mapping[Name, float]) -> Cosmology:
        given = {key: float(values.get((COSMOLOGY, key), value)) for key, value in self._fixed.items()}
        return cosmology_from(given)


def name_of(parameter: Any) -> Name:
    """Of one of CosmoSIS's objects."""
    return parameter.section.lower(), parameter.name.lower()


def with_values(values: Parameters, changes: Mapping[Name, float]) -> Parameters:
    """A copy of `values`, with `changes` to those parameters that it has."""
    return {
        section: {name: changes.get((section, name), value) for name, value in entries.items()}
        for section, entries in values.items()
    }


def by_name(values: Parameters) -> dict[Name, float]:
    return {(section, name): value for section, entries in values.items() for name, value in entries.items()}


def is_derived(name: Name) -> bool:
    """Whether our stages may derive it from hidden parameters, so that it takes a `Blinding.factor`."""
    return declaration(*name, derived=True) is not None


def _widest_range(name: Name, is_positive: bool) -> tuple[float, float]:
    if name[0] == COSMOLOGY and name[1] in FULL_RANGE:
        return FULL_RANGE[name[1]]
    return 0.0 if is_positive else -math.inf, math.inf


def _check_spellings(names: Iterable[str]) -> None:
    for quantity, spellings in (("matter density", _MATTER), ("amplitude", _AMPLITUDE)):
        if spellings.keys().isdisjoint(names):
            raise InputError(
                f"to be blinded, [{COSMOLOGY}] must set the {quantity} by one of {', '.join(spellings)}"
            )
