"""Time a command from outside, as a user waits for it."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from spt_des_likelihood.errors import InputError
from spt_des_likelihood.stages.posterior import Overrides

_ENTRY_POINTS = {"spt-des": "spt_des_likelihood.cli.main", "cosmosis": "cosmosis.main"}
_MEGABYTES_IN_RUSAGE = 1e-6 if sys.platform == "darwin" else 1024e-6
#: A process's peak memory starts from its parent's, so a small one stands between.
_LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float  #: by the clock
    cpu_seconds: float
    megabytes: float  #: at the peak

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:.0f} MB"


def time_command(program: str, *arguments: str, folder: Path | None = None, ranks: int = 1) -> Cost:
    """Run `spt-des` or `cosmosis` from this installation, with one thread for its libraries."""
    code = f"from {_ENTRY_POINTS[program]} import main; raise SystemExit(main())"
    mpirun = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
    run = subprocess.run(
        [sys.executable, "-c", _LAUNCHER, *mpirun, sys.executable, "-c", code, *arguments],
        cwd=folder,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    if run.returncode:
        raise InputError(f"{program} {' '.join(arguments)} failed:\n{run.stderr}")
    seconds, cpu_seconds, peak = map(float, run.stdout.split())
    return Cost(seconds, cpu_seconds, peak * _MEGABYTES_IN_RUSAGE)


def time_start_up(ini: Path, overrides: Overrides) -> Cost:
    """From starting `cosmosis` to its first likelihood."""
    with tempfile.TemporaryDirectory() as scratch:
        overrides = {**overrides, "runtime.sampler": "test", "test.save_dir": scratch}
        options = (f"{name}={text}" for name, text in overrides.items())
        return time_command("cosmosis", str(ini), "-p", *options)
