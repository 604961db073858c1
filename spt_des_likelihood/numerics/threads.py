"""Share a kernel's independent batches among threads. No result depends on how many there are."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

#: A thread takes at least so many batches at a time, and takes this many turns, to even out the load.
_LEAST_SHARE, _TURNS = 32, 24
_threads = ContextVar("threads", default=1)


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    token = _threads.set(count)
    try:
        yield
    finally:
        _threads.reset(token)


def one_blas_thread() -> AbstractContextManager[Any]:
    """For algebra on small matrices, where more threads only spin."""
    return _libraries().limit(limits=1, user_api="blas")


@cache
def _libraries() -> Any:
    return ThreadpoolController()


def over_batches(kernel: Callable[..., None], batches: int, *arguments: object) -> None:
    """Call `kernel(first, last, *arguments)` on ranges that together cover `batches`."""
    threads = _threads.get()
    if threads == 1 or batches < 2 * _LEAST_SHARE:
        return kernel(0, batches, *arguments)
    share = max(batches // (threads * _TURNS), _LEAST_SHARE)
    starts = reversed(range(0, batches, share))  # the costliest batches tend to be last
    turn = Lock()

    def work() -> None:
        while True:
            with turn:
                if (first := next(starts, None)) is None:
                    return
            kernel(first, min(first + share, batches), *arguments)

    helpers = [_pool(threads - 1, os.getpid()).submit(work) for _ in range(threads - 1)]
    work()
    for helper in helpers:
        helper.result()


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One for each `process`, as a fork does not inherit threads."""
    return ThreadPoolExecutor(threads)
