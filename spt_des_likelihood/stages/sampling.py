"""What happens between setting up a pipeline and sampling it: no chain is lost, or resumed wrongly.

CosmoSIS runs the files in `[runtime] import_samplers` at just that moment, and only when it is about
to sample. So the first stage lists `sampling_hook.py` there, which calls `prepare_run`.
"""

import fcntl
import json
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from cosmosis.samplers import Sampler

from spt_des_likelihood.analysis.header import RECORD_SECTION, read_header
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.outputs import replaced_file
from spt_des_likelihood.stages import processes
from spt_des_likelihood.stages.checkpoints import GUIDED_ENDING, MULTINEST_FILES, NAUTILUS_FILES, Checkpoint
from spt_des_likelihood.stages.fingerprint import fingerprint
from spt_des_likelihood.stages.pipeline import GuardedPipeline, as_set_up_error

_HOOK = Path(__file__).with_name("sampling_hook.py")
_START_AGAIN = "choose another [DEFAULT] chain, or remove that file to start again"
_latest: list["weakref.ref[GuardedPipeline]"] = []


def announce(pipeline: GuardedPipeline) -> None:
    """Ask CosmoSIS to call `prepare_run` if it goes on to sample this pipeline."""
    _latest[:] = [weakref.ref(pipeline)]
    _set(
        pipeline.options,
        "runtime",
        import_samplers=" ".join([*_other_imports(pipeline.options), _hook_path()]),
    )


def prepare_run() -> None:
    if not _latest or (pipeline := _latest.pop()()) is None:
        return
    # Here, so that a pipeline that is not sampled starts more quickly.
    from spt_des_likelihood.stages import samplers  # noqa: F401
    from spt_des_likelihood.stages.sampler_options import guided_options, stretch_walkers

    ini, pipeline.is_sampling = pipeline.options, True
    _set(ini, "runtime", import_samplers=" ".join(_other_imports(ini)))
    processes.prepare_ranks()
    processes.repair_smp(pipeline)
    Sampler.registry["metropolis"].supports_smp = False  # it would fail halfway
    *_, sampler = listed = ini.get("runtime", "sampler", fallback="test").split()
    with as_set_up_error():
        guided = {name: options for name in listed if (options := guided_options(ini, name))}
        if "emcee" in guided:
            _set(ini, "emcee", moves="guided", walkers=str(guided["emcee"].walkers))
        elif "emcee" in listed:
            _set(ini, "emcee", walkers=str(stretch_walkers(ini, pipeline.nvaried)))
        if guided and not pipeline.varied_params:
            raise InputError(
                "no parameter is varied, so there is nothing to sample; use runtime.sampler=test"
            )
    if sampler not in Sampler.registry or not Sampler.registry[sampler].needs_output:
        _set(ini, "runtime", resume="F")  # or CosmoSIS remarks on it
        return
    with as_set_up_error():
        record = fingerprint(pipeline)
        _set(ini, RECORD_SECTION, **record)
        if not (filename := ini.get("output", "filename", fallback="")):
            return
        if ini.get("output", "format", fallback="text") not in ("text", "txt"):
            raise InputError("[output] format must be text, the only one that can be resumed and unblinded")
        chain = _Chain(filename.removesuffix(".txt"), sampler, ini, is_guided=sampler in guided)
        pipeline.claimed_chain = filename.removesuffix(".txt")
        processes.on_first_rank(lambda: chain.claim(pipeline, record))


class _Chain:
    """A chain's file, and those beside it that resuming needs."""

    def __init__(self, base: str, sampler: str, ini: Any, *, is_guided: bool) -> None:
        self._guided, self._is_guided = Path(f"{base}{GUIDED_ENDING}"), is_guided
        self._path, self._record = Path(f"{base}.txt"), Path(f"{base}.inputs.json")
        self._sampler, self._ini = sampler, ini
        self._resume = ini.getboolean("runtime", "resume", fallback=True) or ini.getboolean(
            sampler, "resume", fallback=False
        )
        kind = Sampler.registry[sampler]
        _set(
            ini,
            "runtime",
            resume="T" if self._resume and (kind.supports_resume or kind.internal_resume) else "F",
        )
        self._has_a_file_for_each_rank = kind.parallel_output and processes.communicator() is not None
        self._archive, self._checkpoint = Path(f"{base}.checkpoint.zip"), None
        if sampler == "multinest":
            root = ini.get(sampler, "multinest_outfile_root", fallback="") or f"{base}_multinest/"
            _set(ini, sampler, multinest_outfile_root=root)
            self._checkpoint = Checkpoint(self._archive, root, MULTINEST_FILES)
        elif sampler == "nautilus":
            self._checkpoint = Checkpoint(self._archive, base, NAUTILUS_FILES)

    def claim(self, pipeline: GuardedPipeline, record: dict[str, str]) -> None:
        """Check that the chain may be resumed or begun, and leave its files ready for either."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        pipeline.chain_lock = self._lock()
        first_rank = [self._path.with_stem(f"{self._path.stem}_1")] * self._has_a_file_for_each_rank
        written = next(filter(Path.exists, [self._path, *first_rank]), None)
        if (
            self._resume
            and written
            and (written.stat().st_size or any(map(Path.exists, (self._archive, self._guided))))
        ):
            self._check(written, record)
            if self._sampler == "emcee":
                _keep_whole_steps(self._path, self._ini.getint("emcee", "walkers"))
        else:
            for path in (self._archive, self._guided, self._path):
                path.unlink(missing_ok=True)
        with replaced_file(self._record) as draft:
            draft.write_text(json.dumps(record, indent=1))
        if self._checkpoint:
            self._checkpoint.restore()
            pipeline.checkpoint = self._checkpoint

    def _lock(self) -> IO[bytes]:
        """CosmoSIS locks the chain too, but only once it has emptied it."""
        file = self._path.with_suffix(".lock").open("wb")
        try:
            if self._ini.getboolean("output", "lock", fallback=True):
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            raise InputError(
                f"{self._path} is in use by another run, or by ranks started without --mpi. "
                "On a file system that has no locks, set [output] lock = F"
            ) from None
        return file

    def _check(self, written: Path, record: dict[str, str]) -> None:
        header = read_header(written)
        # MultiNest and nautilus write their header late, so there is a copy of the record beside the chain.
        earlier = header.record
        if not header.is_whole and self._record.exists():
            earlier = json.loads(self._record.read_text())
        if not earlier:
            raise InputError(f"{written} exists, but is not a chain that can be resumed; {_START_AGAIN}")
        if changed := [part for part in record if earlier.get(part) != record[part] and part != "kind"]:
            raise InputError(
                f"{written} cannot be resumed, as these have changed: {', '.join(changed)}; {_START_AGAIN}"
            )
        needed = self._archive if self._checkpoint else self._guided if self._is_guided else written
        if written.stat().st_size and not needed.exists():
            raise InputError(f"{written} cannot be resumed without {needed}; {_START_AGAIN}")


def _keep_whole_steps(path: Path, walkers: int) -> None:
    """Cut a chain after the last step that has a whole row for every walker."""
    with path.open("r+b") as file:
        file.truncate(max(_step_ends(file, walkers), default=0))


def _step_ends(file: IO[bytes], walkers: int) -> Iterator[int]:
    rows = position = 0
    for line in file:
        position += len(line)
        if line.endswith(b"\n") and not line.startswith(b"#") and (rows := rows + 1) % walkers == 0:
            yield position


def _set(ini: Any, section: str, **options: str) -> None:
    ini.read_dict({section: {name: text.replace("%", "%%") for name, text in options.items()}})


def _other_imports(ini: Any) -> list[str]:
    return [
        each
        for each in ini.get("runtime", "import_samplers", fallback="").split()
        if not each.endswith(_HOOK.name)
    ]


def _hook_path() -> str:
    if len(str(_HOOK).split()) > 1:
        raise InputError(
            f"CosmoSIS cannot load {_HOOK}; install the package in a folder with no space in its path"
        )
    return str(_HOOK)
