"""Whole copies of the files from which MultiNest and nautilus resume.

Both rewrite those files in place, so a job that is killed meanwhile leaves them broken. They are
whole whenever the sampler is waiting for a likelihood, and that is when the copy is made.
"""

import math
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

from spt_des_likelihood.outputs import replaced_file

#: The endings of each sampler's files. Once the first has content, there is something to resume from.
MULTINEST_FILES = (
    "ev.dat",
    "resume.dat",
    "live.points",
    "phys_live.points",
    "IS.points",
    "IS.ptprob",
    "IS.iterinfo",
)
NAUTILUS_FILES = (".sampler_status.hdf5",)
#: The ending of the file from which guided steps resume.
GUIDED_ENDING = ".guided.npz"
#: Copies are this many seconds apart at least, and take at most this share of the time.
_INTERVAL, _SHARE_OF_TIME = 1.0, 0.02


class Pacer:
    """Runs a task now and then."""

    def __init__(self, task: Callable[[], None]) -> None:
        self.task, self._due = task, -math.inf

    def run_if_due(self) -> bool:
        if is_due := (began := time.monotonic()) > self._due:
            self.task()
            self._due = began + max(_INTERVAL, (time.monotonic() - began) / _SHARE_OF_TIME)
        return is_due


class Checkpoint:
    def __init__(self, archive: Path, root: str, endings: tuple[str, ...]) -> None:
        self.archive = archive
        self._files = {ending: Path(root + ending) for ending in endings}
        self._first = self._files[endings[0]]
        self._saved: tuple[int, int] | None = None
        self.save_if_due = Pacer(self.save).run_if_due

    def restore(self) -> None:
        """Put the files back as they were at the last copy. Without one, the sampler starts afresh."""
        for path in self._files.values():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
        if not self.archive.exists():
            return
        with zipfile.ZipFile(self.archive) as copies:
            for ending in self._files.keys() & copies.namelist():
                self._files[ending].write_bytes(copies.read(ending))

    def save(self) -> None:
        status = self._first.stat() if self._first.exists() else None
        if not status or not status.st_size or (status.st_size, status.st_mtime_ns) == self._saved:
            return
        with replaced_file(self.archive) as draft, zipfile.ZipFile(draft, "w") as copies:
            for ending, path in self._files.items():
                if path.exists():
                    copies.write(path, ending)
        self._saved = status.st_size, status.st_mtime_ns
