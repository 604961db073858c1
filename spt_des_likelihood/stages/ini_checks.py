"""Slips in an ini file that CosmoSIS would pass over in silence."""

import difflib
from collections.abc import Collection
from typing import Any

from spt_des_likelihood.errors import InputError, suggestion

#: The keys of [pipeline] that may be left out, so that a misspelt one goes unnoticed.
_OPTIONAL_PIPELINE_KEYS = ("priors", "likelihoods", "extra_output", "fast_slow")
#: Names that one might guess for an option of ours.
_GUESSES = {"key": "blinding_key", "z_min": "redshift_min", "z_max": "redshift_max"}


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
