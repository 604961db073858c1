"""Slips in an ini file that CosmoSIS would pass over in silence."""

import difflib
import io
import os
from collections.abc import Collection, Iterable
from contextlib import redirect_stdout
from typing import Any, NoReturn

from cosmosis.runtime import Inifile, Parameter

from spt_des_likelihood.cosmology.parameters import COSMOLOGY
from spt_des_likelihood.errors import InputError, suggestion
from spt_des_likelihood.stages.ini_files import prior_sources

#: The keys of [pipeline] that may be left out, so that a misspelt one goes unnoticed.
_OPTIONAL_PIPELINE_KEYS = ("priors", "likelihoods", "extra_output", "fast_slow")
#: Names that one might guess for an option of ours.
_GUESSES = {"key": "blinding_key", "z_min": "redshift_min", "z_max": "redshift_max"}


def given_options(ini: Any, section: str, names: Iterable[str]) -> dict[str, str]:
    """The text of each of these options that is set and not blank, without any quotes around it."""
    return {name: text for name in names if (text := ini.get(section, name, fallback="").strip("'\" "))}


def check_placement(ini: Any, our_options: Collection[str]) -> None:
    """Refuse misspelt options outside our stages' own sections, and options where no stage reads them."""
    texts = [text.lower() for section in ini.sections() for _, text in ini.items(section, raw=True)]
    variables = {name for name in ini.defaults() if any(f"%({name})" in text for text in texts)}
    refuse_near_misses("DEFAULT", ini.defaults().keys() - variables, our_options)
    for name in _GUESSES.keys() & ini.defaults().keys() - variables:
        raise InputError(f"[DEFAULT]: unknown option '{name}'; did you mean '{_GUESSES[name]}'?")
    modules = ini.get("pipeline", "modules", fallback="").split()
    for section in set(ini.sections()) - set(modules):
        names = [name for name, _ in ini.items(section, raw=True, defaults=False)]
        if section == "pipeline":
            refuse_near_misses(section, names, _OPTIONAL_PIPELINE_KEYS)
        if "file" in names:  # a module that this pipeline leaves out
            continue
        for name in names:
            if name in our_options and (name != "seed" or difflib.get_close_matches(section, modules)):
                raise InputError(
                    f"[{section}]: no stage reads '{name}' there; move it to [DEFAULT] or its stage's section"
                )


def refuse_near_misses(section: str, names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known and (near := difflib.get_close_matches(name, known, cutoff=0.75)):
            raise InputError(f"[{section}]: unknown option '{name}'; {suggestion(name, near)}")


def check_priors_are_used(pipeline: Any) -> None:
    """CosmoSIS ignores a prior on a parameter that the values lack or fix."""
    analysis, declared = pipeline.analysis, {str(each): each for each in pipeline.parameters}
    with redirect_stdout(io.StringIO()):
        priors = ["--".join(name) for each in pipeline.priors_files for name, _ in Inifile(each)]
        in_file = Parameter.load_parameters(Inifile(pipeline.values_file or None))
    files = pipeline.options.get("pipeline", "priors", fallback="").split()

    def refuse(name: str, cause: str) -> NoReturn:
        source = prior_sources(list(filter(os.path.isfile, files))).get(name.lower(), "the priors")
        raise InputError(f"{source}: a prior on '{name}', which {cause}")

    ours = analysis.likelihood.observables.sections.keys() - {COSMOLOGY}
    bare = [name.lower() for name, each in declared.items() if each.is_varied() and name not in priors]
    for name in priors:
        # Other probes' files often hold priors for more parameters than one run has.
        is_stray = not analysis.shared or name.partition("--")[0].lower() in ours
        if name not in declared and (is_stray or _is_slip(name, bare)):
            refuse(name, f"the values lack; {suggestion(name, declared)}")
    # To fix one on the command line is deliberate, and so is to fix them all.
    if any(each.is_varied() for each in in_file):
        for name in map(str, filter(Parameter.is_fixed, in_file)):
            if name in priors and declared[name].is_fixed():
                refuse(name, f"{analysis.values_file} fixes; give it a range there, or remove the prior")


def _is_slip(name: str, bare: list[str]) -> bool:
    """Whether its section or its key is nearly that of a varied parameter that has no prior."""
    section, _, key = name.lower().partition("--")
    for other_section, _, other_key in (each.partition("--") for each in bare):
        if key == other_key and difflib.get_close_matches(section, [other_section]):
            return True
        if section == other_section and key.replace("_", "") == other_key.replace("_", ""):
            return True
    return False
