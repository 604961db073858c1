"""Run `cosmosis` in forks of a process that has done the slow imports and loaded the kernels.

A fork has its own folder, environment, output and exit status, and ends as any Python process does.
What acts at start-up, such as PYTHONPATH, HOME or a number of threads, needs a new process instead.
"""

import atexit
import gc
import os
import runpy
import subprocess
import sys
import tempfile
from functools import cache
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

PRELOADED = (
    "cosmosis.main",
    "dulwich.repo",
    "emcee",
    "arviz_stats.base",
    "sklearn.mixture",
    "spt_des_likelihood.stages.runs.sampling",
)


def run_forked(command, folder, environment):
    """As `subprocess.run` with captured text, for a `command` whose program is a Python script."""
    command = list(map(str, command))
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [Path(scratch, name) for name in ("stdout", "stderr")]
        _server().send((command, Path(folder).absolute(), dict(environment), outputs))
        status = _server().recv()
        return subprocess.CompletedProcess(command, status, *(path.read_text() for path in outputs))


@cache
def _server():
    ours, theirs = Pipe()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, __file__, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            env=os.environ | {"JE_ARROW_MALLOC_CONF": "background_thread:false"},  # no thread before a fork
        )
    atexit.register(process.wait)
    atexit.register(ours.close)  # runs first, and ends the server
    return ours


def _warm_up():
    from spt_des_likelihood import ClusterLikelihood, read_values

    for name in PRELOADED:
        import_module(name)
    demo = Path(__file__).parents[1] / "mocks/demo"
    ClusterLikelihood(demo)(read_values(demo / "truth.ini"))
    sys.stdout.flush()
    gc.collect()
    gc.freeze()  # or each fork would copy every page to collect it


def _serve(tests):
    """Returns only in a fork, with its request."""
    while True:
        try:
            request = tests.recv()
        except EOFError:
            sys.exit()
        if not (fork := os.fork()):
            tests.close()
            return request
        tests.send(os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]))


def _become(command, folder, environment, outputs):
    for descriptor, path in enumerate(outputs, start=1):
        with path.open("w") as file:
            os.dup2(file.fileno(), descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    import_module("numpy.random").seed()  # or all forks would draw alike, and hide a seed that is ignored
    sys.argv, sys.path[0] = command, os.path.dirname(command[0])
    runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    _warm_up()
    _become(*_serve(Connection(int(sys.argv[1]))))
