"""Hold a mass function to its declared range. No message has a value, which may be blind."""

import math
from collections.abc import Mapping

from spt_des_likelihood.cosmology.background import FIDUCIAL, background
from spt_des_likelihood.cosmology.mass_functions.fit import MassFunction, Overdensity, Ranges
from spt_des_likelihood.cosmology.parameters import SPELLINGS, Cosmology
from spt_des_likelihood.errors import InputError, suggestion
from spt_des_likelihood.parameters import Parameters

_ROUNDING = 1e-9


def check_survey(kind: type[MassFunction], overdensity: Overdensity, redshifts: tuple[float, float]) -> None:
    """Refuse a span of `redshifts`, or a mass definition (in the fiducial cosmology), outside the range."""
    if kind.definitions and str(overdensity) not in kind.definitions:
        raise InputError(
            f"'mass_definition' is {overdensity}, but the mass function {kind.name} is only for "
            f"{', '.join(kind.definitions)}; use another mass_function"
        )
    (low, high), ln_rate = kind.overdensities, background(FIDUCIAL).at(redshifts[:1])[1][0]
    ln_highest = overdensity.ln_over_mean(FIDUCIAL.omega_m, math.log1p(redshifts[0]), ln_rate)
    if overdensity.value < low or ln_highest > math.log(high) + _ROUNDING:
        raise InputError(
            f"'mass_definition' is {overdensity}, but the mass function holds only for {low} to "
            f"{high} times the mean density; use one that stays inside that over the redshift_range"
        )
    if redshifts[1] > kind.max_redshift:
        raise InputError(
            f"'redshift_range' reaches {redshifts[1]:g}, but the mass function {kind.name} holds only up to "
            f"{kind.max_redshift:g}; set redshift_max = {kind.max_redshift:g}, or use another mass_function"
        )
    known = [*FIDUCIAL.quantities, "sigma_8", *(name for each in kind.sections for name in each.parameters)]
    for name in kind.ranges.keys() - known:
        raise InputError(f"the mass function {kind.name} has '{name}' in ranges; {suggestion(name, known)}")


def room_for(name: str, ranges: Ranges, cosmology: Cosmology | None) -> tuple[float, float]:
    """The lowest and highest that `ranges` allow one parameter, with the rest of a `cosmology` held."""
    spans = [ranges.get(name, (-math.inf, math.inf))]
    if cosmology:
        now, matter = cosmology.quantities, SPELLINGS["matter density"]
        units = {each: cosmology.h0**2 if each.endswith("h2") else 1.0 for each in matter}
        units = units if name in matter else {"w": 1.0, "w + wa": 1.0}
        for other in ranges.keys() & units.keys() if name in units else ():
            low, high = (now[name] + (end - now[other]) * units[name] / units[other] for end in ranges[other])
            spans.append((low, high))
    return max(low for low, _ in spans), min(high for _, high in spans)


def own_values(fit: MassFunction, parameters: Parameters) -> dict[str, float]:
    """Those of the fit's own parameters, by name, with the defaults."""
    sections = ({**each.defaults, **parameters.get(each.name, {})} for each in fit.sections)
    return {name: value for each in sections for name, value in each.items()}


def breaches(fit: MassFunction, values: Mapping[str, float]) -> list[str]:
    """Each of the fit's `ranges` that these `values` leave, in words."""
    return [
        f"{name} from {low:g} to {high:g}" if low < high else f"{name} = {low:g}"
        for name, (low, high) in fit.ranges.items()
        if not low - _ROUNDING <= values.get(name, low) <= high + _ROUNDING
    ]
