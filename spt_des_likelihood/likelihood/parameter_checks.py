"""Checks on a user's parameters, against the `known` sections."""

import difflib
import math
from collections.abc import Collection, Iterable, Mapping

from spt_des_likelihood.cosmology.parameters import COSMOLOGY, check_assumptions, check_spellings
from spt_des_likelihood.errors import ImpossiblePoint, InputError, suggestion
from spt_des_likelihood.observables.correlation import correlation_matrix
from spt_des_likelihood.observables.formed_section import FormedSection
from spt_des_likelihood.parameters import IdleSection, Parameters, Section
from spt_des_likelihood.plugin_files import OR_A_PLUGIN


def check_names(
    given: Mapping[str, Collection[str]], known: Mapping[str, Section], *, shared: bool = False
) -> None:
    """Refuse unknown sections and names.

    If the values are `shared` with other probes, unknown ones pass unless they look like ours.
    """
    for section, names in given.items():
        if section not in known:
            if not shared or difflib.get_close_matches(section, known, cutoff=0.85):
                raise InputError(f"unknown section [{section}]; {suggestion(section, known)}{OR_A_PLUGIN}")
            continue
        if isinstance(idle := known[section], IdleSection):
            raise InputError(f"[{section}] would have no effect; set {idle.remedy}, or remove the section")
        if not (own := known[section].parameters):
            raise InputError(f"[{section}] needs bins; set growth_edges, the redshifts between them")
        for name in names:
            if name not in own and not (shared and section == COSMOLOGY and not _resembles(name, own)):
                raise InputError(
                    f"unknown parameter '{name}' in [{section}]; {suggestion(name, own)}{OR_A_PLUGIN}"
                )


def _resembles(name: str, known: Collection[str]) -> bool:
    letters = str.maketrans("", "", "_0")
    return name.translate(letters) in {each.translate(letters) for each in known}


def check_complete(given: Mapping[str, Collection[str]], sections: Iterable[Section]) -> None:
    """Refuse values that lack any parameter of `sections` that has no default."""
    for section in sections:
        at_hand = {*given.get(section.name, ()), *section.defaults}
        if missing := [name for name in section.parameters if name not in at_hand]:
            raise InputError(f"[{section.name}] lacks {', '.join(missing)}; this dataset needs them")


def check_values(parameters: Parameters) -> None:
    """Refuse a value that is not finite, or a cosmology that is not fully and clearly given."""
    check_spellings(parameters.get(COSMOLOGY, ()))
    for section, values in parameters.items():
        for name, value in values.items():
            if not math.isfinite(value):
                raise InputError(f"[{section}] {name} is {value}; it must be finite")
    check_assumptions(parameters[COSMOLOGY])


def check_limits(point: Parameters, known: Mapping[str, Section]) -> None:
    """Refuse a value that its parameter cannot have."""
    for section, values in point.items():
        for name, value in values.items():
            if (limits := known[section].parameters[name].limits) and not limits[0] <= value <= limits[1]:
                raise InputError(
                    f"[{section}] {name} reaches {value:g}; keep it from {limits[0]:g} to {limits[1]:g}"
                )


def check_forms(point: Parameters, known: Mapping[str, Section]) -> None:
    """Refuse values that do not suit the plugins' forms that they call for."""
    for section in known.values():
        if isinstance(section, FormedSection):
            section.check(point)


def check_possible(highest: Parameters, known: Mapping[str, Section], *, with_correlations: bool) -> None:
    """Refuse a prior, given by its upper limits, in which every point would be rejected."""
    try:
        for section in highest:
            known[section].read(highest)
        if with_correlations:
            correlation_matrix(highest)
    except ImpossiblePoint as cause:
        raise InputError(f"{cause}, anywhere in the prior") from None


def checked(values: Parameters, known: Mapping[str, Section], needed: Iterable[Section]) -> Parameters:
    """One point in lower case and floats, once it has passed every check."""
    parameters = {
        section.lower(): {name.lower(): float(value) for name, value in entries.items()}
        for section, entries in values.items()
    }
    check_names(parameters, known)
    check_values(parameters)
    check_complete(parameters, needed)
    check_limits(parameters, known)
    check_forms(parameters, known)
    return parameters
