"""Whether the results now being computed only show the way, so that a costly refinement may be left out."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_exploring = ContextVar("is_exploring", default=False)


@contextmanager
def exploring() -> Iterator[None]:
    """Around a search for the posterior, none of whose values is reported."""
    token = _is_exploring.set(True)
    try:
        yield
    finally:
        _is_exploring.reset(token)


def is_exploring() -> bool:
    return _is_exploring.get()
