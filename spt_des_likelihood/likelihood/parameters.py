"""Which parameters exist, which of them an analysis needs, and checks on a user's choice."""

import difflib
import math
from collections.abc import Collection, Mapping
from itertools import combinations

import numpy as np

from spt_des_likelihood.cosmology import parameters as cosmology
from spt_des_likelihood.cosmology.halos import GROWTH_SECTION, NUISANCE_PARAMETERS, NUISANCE_SECTION
from spt_des_likelihood.dataset.catalogue import DES
from spt_des_likelihood.dataset.survey import Survey
from spt_des_likelihood.errors import ImpossiblePoint, InputError, suggestion
from spt_des_likelihood.lensing.pointed import pointed_shear
from spt_des_likelihood.likelihood.measurements import kind_of, measurement_kinds
from spt_des_likelihood.model import lensing_mass, richness, sz
from spt_des_likelihood.model.population import (
    CORRELATION_SECTION,
    LATENTS,
    POWER_LAW_PARAMETERS,
    Parameters,
    correlation_matrix,
    ln_scatter,
)
from spt_des_likelihood.numerics.arrays import Floats

#: Sections in which every name is needed, if the section is.
_COMPLETE_SECTIONS = {
    sz.SECTION: POWER_LAW_PARAMETERS,
    richness.SECTION: POWER_LAW_PARAMETERS,
    richness.WISE_SECTION: POWER_LAW_PARAMETERS,
    lensing_mass.SECTION: lensing_mass.PARAMETERS,
    lensing_mass.POWER_LAW_SECTION: lensing_mass.POWER_LAW_PARAMETERS,
    **{kind.section: kind.parameters for kind in measurement_kinds().values()},
}
#: A lensing programme's `structure_noise` may be left at 0, as few give an error on that.
_NEEDED_OF_PROGRAMME = ("bias", "scatter")
_CORRELATIONS = tuple(f"{a}_{b}" for a, b in combinations((*LATENTS, *sorted(measurement_kinds())), 2))
#: Their parameters default to a depth of 1 and no correlation.
OPTIONAL_SECTIONS = (sz.DEPTH_SECTION, CORRELATION_SECTION)
#: Their parameters default to the published mass function, and the usual growth.
HALO_SECTIONS = (NUISANCE_SECTION, GROWTH_SECTION)
#: So that one values file serves for any part of the SPT data.
_SPT_SURVEYS = ("sz", "ecs", "500d")
_SPT_PROGRAMMES = ("hst", "megacam")
#: Names of the standard library that may be given, but only in the range that is assumed here.
_ASSUMED = {"nnu": (cosmology.N_EFF, 3.046), "num_massive_neutrinos": (0, 1)}
_WITHOUT_EFFECT = ("tau",)


def known_parameters(survey: Survey) -> dict[str, Collection[str]]:
    surveys = dict.fromkeys(survey.fields.survey.tolist())
    # A depth for an SPT survey that the dataset lacks is harmless, unless it is there under another name.
    absent = set(_SPT_SURVEYS) - surveys.keys() if surveys.keys() <= set(_SPT_SURVEYS) else ()
    return {
        cosmology.SECTION: (*cosmology.NAMES, *_ASSUMED, *_WITHOUT_EFFECT),
        sz.DEPTH_SECTION: (*surveys, *absent),
        NUISANCE_SECTION: NUISANCE_PARAMETERS,
        GROWTH_SECTION: survey.manifest.halos.growth_parameters,
        CORRELATION_SECTION: _CORRELATIONS,
        **{
            pointed_shear.section_of(name): pointed_shear.PARAMETERS
            for name in (*_SPT_PROGRAMMES, *survey.programmes)
        },
        **_COMPLETE_SECTIONS,
    }


def needed_sections(
    survey: Survey, *, richness_redshifts: Floats | None = None, follow_up: Collection[str] = ()
) -> list[str]:
    """Those of the selection, of richnesses measured at these redshifts, and of the other `follow_up`.

    A mock's lensing programmes need none, as their calibration is exact unless its truth says otherwise.
    """
    redshifts = np.empty(0) if richness_redshifts is None else richness_redshifts
    if np.any(survey.fields.richness_cut >= 0):
        redshifts = np.append(redshifts, survey.manifest.redshift_range)
    relation = richness.RichnessRelation(redshifts, survey.manifest.wise_redshift)
    manifest = survey.manifest
    sections = {DES: lensing_mass.SECTION} | {name: kind_of(name).section for name in manifest.measurements}
    sections |= {name: pointed_shear.section_of(name) for name in survey.programmes if not manifest.mock}
    return [sz.SECTION, *relation.sections, *(sections[name] for name in follow_up if name in sections)]


def check_names(given: Mapping[str, Collection[str]], survey: Survey, *, shared: bool = False) -> None:
    """Refuse unknown sections and names.

    If the values are `shared` with other probes, unknown ones pass unless they look like ours.
    """
    known = known_parameters(survey)
    for section, names in given.items():
        if section not in known:
            if not shared or difflib.get_close_matches(section, known, cutoff=0.85):
                raise InputError(f"unknown section [{section}]; {suggestion(section, known)}")
            continue
        if section == GROWTH_SECTION and not known[section]:
            raise InputError(f"[{section}] needs bins; set growth_edges, the redshifts between them")
        for name in names:
            foreign = shared and section == cosmology.SECTION and not _resembles(name, known[section])
            if name not in known[section] and not foreign:
                raise InputError(
                    f"unknown parameter '{name}' in [{section}]; {suggestion(name, known[section])}"
                )


def _resembles(name: str, known: Collection[str]) -> bool:
    letters = str.maketrans("", "", "_0")
    return name.translate(letters) in {each.translate(letters) for each in known}


def check_complete(given: Mapping[str, Collection[str]], sections: Collection[str]) -> None:
    """Refuse values that lack any name in `sections`."""
    for section in sections:
        needed = _COMPLETE_SECTIONS.get(section, _NEEDED_OF_PROGRAMME)
        if missing := [name for name in needed if name not in given.get(section, ())]:
            raise InputError(f"[{section}] lacks {', '.join(missing)}; this dataset needs them")


def check_values(parameters: Parameters) -> None:
    for section, values in parameters.items():
        for name, value in values.items():
            if not math.isfinite(value):
                raise InputError(f"[{section}] {name} is {value}; it must be finite")
    given = parameters[cosmology.SECTION]
    for name, (low, high) in _ASSUMED.items():
        if not low <= given.get(name, low) <= high:
            raise InputError(
                f"[{cosmology.SECTION}] {name} can only be {low} to {high}; correct it, or remove it"
            )
    if given.get("h0", 0) > 10:
        raise InputError(f"[{cosmology.SECTION}] h0 is H0 / 100; for H0 in km/s/Mpc, use the name hubble")
    if given.get("num_massive_neutrinos") == 0 and any(map(given.get, cosmology.SPELLINGS["neutrino mass"])):
        raise InputError(f"[{cosmology.SECTION}] num_massive_neutrinos is 0, but the neutrino mass is not")


def check_possible(highest: Parameters, *, with_correlations: bool) -> None:
    """Refuse a prior, given by its upper limits, in which every point would be rejected."""
    try:
        for section in highest.keys() & _COMPLETE_SECTIONS.keys() - {lensing_mass.SECTION}:
            if "scatter" in highest[section]:
                ln_scatter(highest, section)
        sz.ln_depths(highest, list(highest.get(sz.DEPTH_SECTION, ())))
        if with_correlations:
            correlation_matrix(highest)
    except ImpossiblePoint as cause:
        raise InputError(f"{cause}, anywhere in the prior") from None


def checked(values: Parameters, survey: Survey, sections: Collection[str]) -> Parameters:
    """One point in lower case and floats, once it has passed every check."""
    parameters = {
        section.lower(): {name.lower(): float(value) for name, value in entries.items()}
        for section, entries in values.items()
    }
    check_names(parameters, survey)
    cosmology.check_spellings(parameters.get(cosmology.SECTION, ()))
    check_complete(parameters, sections)
    check_values(parameters)
    return parameters
