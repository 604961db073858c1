"""The two failures that the package reports on purpose. Any other exception is a bug."""

import difflib
from collections.abc import Collection, Iterator
from contextlib import contextmanager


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


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Put `source`, such as a file's name, in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
