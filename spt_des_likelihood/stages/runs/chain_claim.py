"""A chain's files: no chain is lost, written by two runs at once, or resumed from other inputs."""

import fcntl
import json
import os
import shutil
import zipfile
from pathlib import Path
from typing import IO, Any

from spt_des_likelihood.chains.files import read_trailer
from spt_des_likelihood.chains.header import read_header
from spt_des_likelihood.chains.plugin_record import PLUGINS
from spt_des_likelihood.chains.rows import SAMPLERS
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.outputs import replace_text
from spt_des_likelihood.stages.runs import checkpoints, processes
from spt_des_likelihood.stages.runs.checkpoints import Checkpoint

_START_AGAIN = "choose another [DEFAULT] chain, or remove that file to start again"
#: Where CosmoSIS's own samplers keep what they resume from.
_STATUS_ENDING = ".sampler_status"


def set_options(ini: Any, section: str, **options: str) -> None:
    ini.read_dict({section: {name: text.replace("%", "%%") for name, text in options.items()}})


def chain_base(filename: str, samplers: list[str], place: int) -> str:
    """The start of the names of one sampler's files. CosmoSIS gives `filename` itself only to the last."""
    if place < len(samplers) - 1:
        (stem, ending), name = os.path.splitext(filename), samplers[place]
        repeat = f".{samplers[:place].count(name)}" * (samplers.count(name) > 1)
        filename = f"{stem}.{name}{repeat}{ending}"
    return filename.removesuffix(".txt")


class ChainClaim:
    """Every rank makes one, and only the first touches the files."""

    def __init__(self, base: str, kind: Any, ini: Any, record: dict[str, str], *, is_guided: bool) -> None:
        """`kind` is the sampler's class, and `record` the fingerprint of the run."""
        self._kind, self._ini, self._record = kind, ini, record
        self._lock_file: IO[bytes] | None = None
        self.path, self._record_path = Path(f"{base}.txt"), Path(f"{base}.inputs.json")
        bases = [base]
        if (world := processes.communicator()) and kind.parallel_output:
            bases = [f"{base}_{rank + 1}" for rank in range(world.size)]
        self._written = [Path(f"{each}.txt") for each in bases]
        self.guided_file, archive = Path(f"{base}{checkpoints.GUIDED_ENDING}"), Path(f"{base}.checkpoint.zip")
        statuses = [Path(f"{each}{_STATUS_ENDING}") for each in bases]
        self._archives = [self.guided_file, archive]
        self._side_files = [*self._archives, *statuses]

        self.checkpoint: Checkpoint | None = None
        self._owner: Path | None = None
        #: What a chain that has rows cannot be resumed without.
        self._needed = [self.guided_file] if is_guided else []
        if kind.name in ("zeus", "metropolis"):
            self._needed = statuses
        elif kind.name == "multinest":
            root = ini.get(kind.name, "multinest_outfile_root", fallback="") or f"{base}_multinest/"
            set_options(ini, kind.name, multinest_outfile_root=root)
            self.checkpoint, self._needed = Checkpoint(archive, root, checkpoints.MULTINEST_FILES), [archive]
        elif kind.name == "nautilus":
            self.checkpoint, self._needed = Checkpoint(archive, base, checkpoints.NAUTILUS_FILES), [archive]
        elif kind.name == "polychord":
            if not ini.get(kind.name, "polychord_outfile_root", fallback=""):
                set_options(ini, kind.name, base_dir=f"{base}_polychord", polychord_outfile_root="chain")
            folder = ini.get(kind.name, "base_dir", fallback=".")
            root = Path(folder, ini.get(kind.name, "polychord_outfile_root"))
            # Several chains may share its files, so a copy of the record says whose they are.
            self._owner, self._needed = Path(f"{root}.inputs.json"), [Path(f"{root}.resume")]

    def check(self, *, resume: bool, will_resume: bool) -> bool:
        """Lock the chain, and say whether it is one to go on with. Nothing is changed yet.

        `resume` is the user's wish, which is the default, and `will_resume` what CosmoSIS is about to do.
        """
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._lock_file = self._lock()
        present = [each for each in dict.fromkeys([self.path, *self._written]) if each.exists()]
        has_state = any(map(Path.exists, self._side_files + self._needed))
        begun = [each for each in present if each.stat().st_size or has_state]
        if not resume or not begun:
            return False
        for path in begun:
            self._check_inputs(path)
        if self._kind.supports_resume and not will_resume:
            raise InputError(
                f"{begun[0]} exists; set [runtime] resume to T to continue it, or F to replace it"
            )
        can_resume = self._kind.supports_resume or self._kind.internal_resume
        if self._kind.name in SAMPLERS and not can_resume and "complete" in read_trailer(begun[0]):
            raise InputError(f"{begun[0]} is complete, and {self._kind.name} cannot resume; {_START_AGAIN}")
        for archive in self._archives:
            if archive.exists() and not _is_whole_archive(archive):
                raise InputError(f"{archive} is damaged; restore it, or remove {begun[0]} to start again")
        if any(each.stat().st_size for each in begun):
            if lost := [each for each in self._needed if not each.exists()]:
                raise InputError(f"{begun[0]} cannot be resumed without {lost[0]}; {_START_AGAIN}")
            if not self._owns_its_state():
                raise InputError(
                    f"{begun[0]} cannot be resumed: {self._needed[0]} is another run's; {_START_AGAIN}"
                )
        return self._owns_its_state()

    def prepare(self, *, resumed: bool) -> None:
        """Leave the files ready for the sampler."""
        if not resumed:
            for path in (*self._side_files, *self._needed, self.path, *self._written):
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        elif self._kind.supports_resume and self._kind.name != "pocomc":  # these append to their files
            walkers = self._ini.getint(self._kind.name, "walkers", fallback=1)
            for path in filter(Path.exists, self._written):
                _keep_whole_steps(path, walkers)
        for path in filter(None, (self._record_path, self._owner)):
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_text(path, json.dumps(self._record, indent=1))
        if self.checkpoint:
            self.checkpoint.restore()

    def release(self) -> None:
        if self._lock_file:
            self._lock_file.close()

    def _lock(self) -> IO[bytes]:
        """CosmoSIS locks the chain too, but only once it has emptied it."""
        file = self.path.with_suffix(".lock").open("wb")
        try:
            if self._ini.getboolean("output", "lock", fallback=True):
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            raise InputError(
                f"{self.path} is in use by another run, or by ranks started without --mpi. "
                "On a file system that has no locks, set [output] lock = F"
            ) from None
        return file

    def _check_inputs(self, written: Path) -> None:
        header = read_header(written)
        # Most samplers write their header late, so there is a copy of the record beside the chain.
        earlier = header.record if header.is_whole else _record_in(self._record_path)
        if not earlier:
            raise InputError(f"{written} exists, but is not a chain that can be resumed; {_START_AGAIN}")
        parts = dict.fromkeys([*self._record, PLUGINS])  # a run without plugins records none
        if changed := [part for part in parts if earlier.get(part) != self._record.get(part)]:
            raise InputError(
                f"{written} cannot be resumed, as these have changed: {', '.join(changed)}; {_START_AGAIN}"
            )

    def _owns_its_state(self) -> bool:
        return self._owner is None or _record_in(self._owner) == self._record


def _is_whole_archive(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, EOFError):
        return False


def _record_in(path: Path) -> dict[str, str]:
    try:
        return dict(json.loads(path.read_text()))
    except (FileNotFoundError, ValueError):
        return {}


def _keep_whole_steps(path: Path, walkers: int) -> None:
    """Cut a chain after the last step that has a whole row for every walker."""
    rows = position = end = 0
    with path.open("r+b") as file:
        for line in file:
            position += len(line)
            if line.endswith(b"\n") and not line.startswith(b"#") and (rows := rows + 1) % walkers == 0:
                end = position
        file.truncate(end)
