"""The two failures that the package reports on purpose. Any other exception is a bug."""

import difflib
from collections.abc import Collection


class InputError(ValueError):
    """A file, option or parameter is wrong. The message names it and the remedy."""


class ImpossiblePoint(Exception):
    """The likelihood is zero at this parameter point. The message is the cause, free of values."""


def suggestion(given: str, known: Collection[str]) -> str:
    """The end of a message about the unknown name `given`: the nearest known one, or a list."""
    if nearest := difflib.get_close_matches(given, known, n=1):
        return f"did you mean '{nearest[0]}'?"
    listed = ", ".join(list(known)[:12]) + (", ..." if len(known) > 12 else "")
    return f"use one of: {listed}" if known else "remove it"
