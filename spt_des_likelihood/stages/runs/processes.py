"""Running on several processes: MPI ranks, or the forks of `cosmosis --smp`."""

import ctypes
import multiprocessing
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache, lru_cache
from itertools import repeat
from typing import Any, NoReturn

from dllist import dllist
from threadpoolctl import threadpool_limits

_THREAD_VARIABLE = "OMP_NUM_THREADS"


_communicator: Any = None


def communicator() -> Any:
    """That of the run's pool, if it has several MPI ranks. A script's ranks may instead each have a run."""
    return _communicator


def on_first_rank(task: Callable[[], Any]) -> Any:
    """Run `task` on one rank, and give all of them its result or its exception."""
    if (world := communicator()) is None:
        return task()
    outcome = None
    if world.rank == 0:
        try:
            outcome = task()
        except Exception as error:
            outcome = error
    if isinstance(outcome := world.bcast(outcome), Exception):
        raise outcome
    return outcome


def summed_over_ranks(counts: Counter[str]) -> Counter[str]:
    """The total on the first rank, and nothing on the others."""
    world = communicator()
    return sum(world.gather(counts) or [], Counter()) if world else counts


def abort() -> NoReturn:
    """End every rank at once. The others would wait for this one until the job's time ran out."""
    if world := communicator():
        time.sleep(1)  # the launcher drops any message that it has not yet passed on
        world.Abort(1)
    os._exit(1)


def join_ranks(world: Any) -> None:
    global _communicator
    _communicator = world
    if _communicator:
        _prepare_ranks()


@cache
def _prepare_ranks() -> None:
    """Give each rank one thread, unless the user chose a number, and let no rank fail alone."""
    if _THREAD_VARIABLE not in os.environ:
        _use_one_thread()
    report = sys.excepthook

    def report_and_abort(*failure: Any) -> None:
        report(*failure)
        flush_output()
        abort()

    sys.excepthook = report_and_abort


def _use_one_thread() -> None:
    os.environ[_THREAD_VARIABLE] = "1"  # for libraries that are not loaded yet
    threadpool_limits(1)


def flush_output() -> None:
    """Empty the buffers of Python, C and gfortran."""
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        if stream:
            stream.flush()
    for flush in _native_flushes(len(sys.modules)):
        flush(None)


@lru_cache(maxsize=1)
def _native_flushes(modules: int) -> list[Any]:
    """Sought again when the number of `modules` changes, as each wheel may bring its own libgfortran."""
    fortran = [ctypes.CDLL(path) for path in dllist() if "libgfortran" in os.path.basename(path)]
    return [ctypes.CDLL(None).fflush, *(library._gfortran_flush_i4 for library in fortran)]


#: The pipeline that forked workers run, which they inherit; their number; and those that have begun.
_pipeline: Any = None
_fork_count, _forks = 0, list[ProcessPoolExecutor]()


def use_forks(pipeline: Any, count: int) -> None:
    global _pipeline, _fork_count
    _pipeline, _fork_count = pipeline, count


def end_forks() -> None:
    while _forks:
        _forks.pop().shutdown(cancel_futures=True)


def map_on_forks(function: Callable[[Any], Any], tasks: list[Any]) -> list[Any]:
    """The workers last until `end_forks`, and their counts of runs and rejections join the pipeline's."""
    if not _forks:
        flush_output()
        _forks.append(ProcessPoolExecutor(_fork_count, multiprocessing.get_context("fork"), _start_worker))
    if _pipeline.checkpoint:
        _pipeline.checkpoint.save_if_due()
    results: list[Any] = [None] * len(tasks)
    shares = [tasks[first::_fork_count] for first in range(_fork_count)]
    try:
        for first, outcome in enumerate(_forks[0].map(_run_share, repeat(function), shares)):
            results[first::_fork_count], rejections, runs, successes = outcome
            _pipeline.analysis.rejections += rejections
            _pipeline.run_count += runs
            _pipeline.run_count_ok += successes
    except BrokenProcessPool:
        raise SystemExit("error: a worker process stopped") from None
    return results


def _start_worker() -> None:
    _use_one_thread()  # OpenMP's other threads did not survive the fork
    _pipeline.checkpoint = None

    def end_with_parent(parent: Any) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=end_with_parent, args=[multiprocessing.parent_process()], daemon=True).start()


def _run_share(function: Callable[[Any], Any], tasks: list[Any]) -> tuple[list[Any], Counter[str], int, int]:
    _pipeline.analysis.rejections.clear()
    _pipeline.run_count = _pipeline.run_count_ok = 0
    results = list(map(function, tasks))
    return results, _pipeline.analysis.rejections, _pipeline.run_count, _pipeline.run_count_ok
