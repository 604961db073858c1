"""How a run ends when it cannot go on: with a message, a non-zero status, and no rank left waiting."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from cosmosis.runtime.config import CosmosisConfigurationError

from spt_des_likelihood.errors import InputError
from spt_des_likelihood.stages.runs import processes


@contextlib.contextmanager
def as_set_up_error() -> Iterator[None]:
    """CosmoSIS prints this kind of error without a traceback, and exits with 1."""
    try:
        yield
    except (InputError, OSError) as error:
        raise CosmosisConfigurationError(f"error: {error}") from None


@contextlib.contextmanager
def stopping_all_ranks() -> Iterator[None]:
    """The same, for an error that one rank meets alone."""
    with as_set_up_error():
        try:
            yield
        except (InputError, OSError) as error:
            if processes.communicator():
                stop(f"error: {error}")
            raise


def stopping_on_full_disk(method: Callable[..., Any]) -> Callable[..., Any]:
    """It ends the process, as MultiNest and PolyChord would ignore an exception and sample on."""

    @functools.wraps(method)
    def guarded(*arguments: Any) -> Any:
        try:
            return method(*arguments)
        except OSError as error:
            stop(
                f"error: a file cannot be read or written: {error}. Mend that, and run the same command again"
            )

    return guarded


def stop(message: str) -> NoReturn:
    with contextlib.suppress(OSError):  # the log may be on the same full disk
        processes.flush_output()
    with contextlib.suppress(OSError):
        print(message, file=sys.stderr, flush=True)
    processes.abort()
