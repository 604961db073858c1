"""The rows of a finished CosmoSIS text chain, and the files that hold them."""

import itertools
import re
from pathlib import Path

import numpy as np

from spt_des_likelihood.chains.header import Header, read_header
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats

#: The entry in a record that says how many ranks each wrote a file.
RANKS = "ranks"
_TRAILER_BYTES = 4096


def rank_path(path: Path, rank: int) -> Path:
    """Under MPI, metropolis writes a chain for each rank, counting from 1, in place of `path`."""
    return path.with_stem(f"{path.stem}_{rank}")


def files_of(path: Path) -> list[Path]:
    """`path` alone; or the files of all ranks, if it is one of them or the name that they stand in for."""
    member = path if path.exists() else rank_path(path, 1)
    record = read_header(member).record if member.exists() else {}
    if not (ending := re.search(r"_\d+$", member.stem)) or RANKS not in record:
        if not path.exists():
            raise InputError(f"{path}: there is no such file")
        return [path]
    base = member.with_stem(member.stem.removesuffix(ending[0]))
    paths = [rank_path(base, rank + 1) for rank in range(int(record[RANKS]))]
    for each in paths:
        if not each.exists() or read_header(each).record != record:
            raise InputError(f"{each} is missing, or from another run than {member}")
    return paths


def read_trailer(path: Path) -> dict[str, str]:
    """What the sampler wrote after the last row."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TRAILER_BYTES, 0))
        lines = file.read().decode(errors="replace").rstrip().splitlines()
    comments = "\n".join(itertools.takewhile(lambda line: line.startswith("#"), reversed(lines)))
    return dict(re.findall(r"^#(\w+)=(\S+)", comments, re.MULTILINE))


def read_rows(paths: list[Path]) -> list[Floats]:
    """Each file's table, of shape (rows, columns). Only the first rank marks its file as complete."""
    headers = [read_header(path).checked() for path in paths]
    if read_trailer(paths[0]).get("complete") != "1":
        raise InputError(f"{paths[0]}: the chain is unfinished or cut short; let its run complete")
    return list(map(_rows, headers))


def _rows(header: Header) -> Floats:
    try:
        rows = np.loadtxt(header.path, ndmin=2, encoding="utf-8")
        return rows.reshape(len(rows), len(header.columns))
    except ValueError as error:
        raise InputError(f"{header.path}: the chain is damaged: {error}") from None
