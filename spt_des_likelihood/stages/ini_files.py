"""Read values and priors files as people save them, and name what is wrong with one.

CosmoSIS itself ends in a traceback on a byte-order mark or a decimal comma, and keeps the last of two priors.
"""

import configparser
import io
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from cosmosis.runtime import Inifile, Parameter
from cosmosis.runtime.prior import Prior

from spt_des_likelihood.dataset.documents import read_text
from spt_des_likelihood.dataset.values import parse_values
from spt_des_likelihood.errors import InputError

_MAX_INCLUDE_DEPTH = 20


def values_in(path: str) -> Any:
    """A checked `Inifile`."""
    text = "\n".join(line for _, line in _lines(path))
    parse_values(text, path)
    return Inifile(io.StringIO(text))


def priors_in(paths: list[str]) -> list[Any]:
    """A checked `Inifile` for each file."""
    sources: dict[str, str] = {}
    return [_priors_of(path, sources) for path in paths]


def prior_sources(paths: list[str]) -> dict[str, str]:
    """The file that holds each prior, by section--name in lower case."""
    sources: dict[str, str] = {}
    for path in paths:
        _priors_of(path, sources)
    return sources


def _priors_of(path: str, sources: dict[str, str]) -> Any:
    """`sources` has the file of each prior so far, and gains those of this one."""
    lines, section = list(_lines(path)), ""
    for source, line in lines:
        if heading := re.match(r"\[(.+?)\]", line):
            section = heading[1]
        elif entry := re.match(r"(\w+)\s*[=:]", line):
            if (name := f"{section}--{entry[1]}".lower()) in sources:
                raise InputError(
                    f"{source}: a second prior on '{name}', after that in {sources[name]}; keep one"
                )
            sources[name] = source
    try:
        priors = Inifile(io.StringIO("\n".join(line for _, line in lines)))
        entries = list(priors)
    except configparser.Error as error:
        raise InputError(f"{path}: not a valid ini file: {error}") from None
    for (section, key), text in entries:
        _check_prior(text, f"{sources.get(f'{section}--{key}'.lower(), path)}: [{section}] {key} is '{text}'")
    return priors


def _check_prior(text: str, blame: str) -> None:
    try:
        with np.errstate(all="ignore"):
            prior = Prior.parse_prior(text)
        is_tabulated = hasattr(prior, "function_filename")
        is_sound = is_tabulated or all(math.isfinite(float(x)) for x in text.split()[1:])
    except (ValueError, OSError):
        is_sound = False
    if not is_sound or not getattr(prior, "sigma", 1) > 0 or not math.isfinite(getattr(prior, "norm", 0)):
        raise InputError(
            f"{blame}; write a prior like 'gaussian 0.7 0.05', with decimal points and a width above 0, "
            "or 'tabulated FILE', with two columns of numbers in that file"
        )


def check_overlap(values: Any, priors: list[Any], overrides: Any) -> None:
    """A prior that lies outside its parameter's range ends in a traceback, or is infinite."""
    given = Prior.load_priors(priors)
    for each in Parameter.load_parameters(values, None, overrides):
        if each.is_varied() and (prior := given.get((each.section, each.name))):
            try:
                with np.errstate(all="ignore"):
                    overlaps = math.isfinite(getattr(prior.truncate(*each.limits), "norm", 0))
            except ValueError:
                overlaps = False
            if not overlaps:
                raise InputError(
                    f"the prior on '{each}', {prior}, lies outside its range {each.limits}; change one"
                )


def _lines(path: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    """Each line with its file, through any `%include`, and with single spaces between its words."""
    if depth > _MAX_INCLUDE_DEPTH:
        raise InputError(f"{path} includes itself; remove that %include")
    for line in read_text(Path(path)).replace("\N{MINUS SIGN}", "-").splitlines():
        if (words := os.path.expandvars(line).split()) and words[0].lower() == "%include" and words[1:]:
            yield from _lines(words[1].strip("'\""), depth + 1)
        else:
            yield path, " ".join(words)
