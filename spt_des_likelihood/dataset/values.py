"""Parameter values in CosmoSIS's ini format."""

import configparser
import io
import math
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from spt_des_likelihood.dataset.documents import read_text
from spt_des_likelihood.errors import InputError


def read_values(path: str | PathLike[str]) -> dict[str, dict[str, float]]:
    """The point that CosmoSIS would start from: for a `min start max` line, its middle number."""
    return parse_values(read_text(Path(path)), path)


def read_varied(path: Path) -> list[Any]:
    """CosmoSIS's objects for the parameters that have a range, in a file that `read_values` has passed."""
    from cosmosis.runtime import Inifile, Parameter  # slow to import

    try:
        given = Parameter.load_parameters(Inifile(io.StringIO(read_text(path)), print_include_messages=False))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    return [each for each in given if each.is_varied()]


def parse_values(text: str, source: object) -> dict[str, dict[str, float]]:
    from cosmosis.runtime import Inifile, Parameter  # slow to import

    try:
        entries = list(Inifile(io.StringIO(text), print_include_messages=False))
    except (configparser.Error, ValueError) as error:
        raise InputError(f"{source}: not a valid ini file: {error}") from None
    values: dict[str, dict[str, float]] = {}
    for (section, name), entry in entries:
        try:
            value = float(Parameter.parse_parameter(entry)[0])
        except (ValueError, OverflowError):
            value = math.nan
        if not math.isfinite(value):
            raise InputError(
                f"{source}: [{section}] {name} is '{entry}'; give a number like 0.25, or 'min start max'"
            )
        values.setdefault(section.strip().lower(), {})[name] = value
    return values


def format_values(values: Mapping[str, Mapping[str, float]]) -> str:
    return "\n".join(
        f"[{section}]\n" + "".join(f"{name} = {float(value)!r}\n" for name, value in entries.items())
        for section, entries in values.items()
    )
