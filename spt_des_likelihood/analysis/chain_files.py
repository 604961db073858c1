"""The rows of a finished CosmoSIS text chain, and the files that hold them."""

import configparser
import itertools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.analysis.header import Header, read_header
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats

_TRAILER_BYTES = 4096


class ChainFile(NamedTuple):
    header: Header
    rows: Floats  #: shape (rows, `header.columns`)
    trailer: dict[str, str]  #: what the sampler wrote after the last row


def rank_path(path: Path, rank: int) -> Path:
    """Under MPI, metropolis writes a chain for each rank, counting from 1, in place of `path`."""
    return path.with_stem(f"{path.stem}_{rank}")


def files_of(path: Path) -> list[Path]:
    """`path` alone; or the files of all ranks, if it is one of them or the name that they stand in for."""
    if path.exists():
        ending = re.search(r"_\d+$", path.stem)
        if not ending or not _is_of_a_rank(read_header(path), ending[0]):
            return [path]
        path = path.with_stem(path.stem.removesuffix(ending[0]))
    paths = list(itertools.takewhile(Path.exists, (rank_path(path, rank) for rank in itertools.count(1))))
    if not paths or not _is_of_a_rank(read_header(paths[0]), "_1"):
        raise InputError(f"{path}: there is no such file")
    if len({tuple(read_header(each).record.items()) for each in paths}) > 1:
        raise InputError(f"{paths[0]} to {paths[-1]} are from different runs; move the older ones away")
    return paths


def _is_of_a_rank(header: Header, ending: str) -> bool:
    """As opposed to a chain that the user gave a name with that `ending`."""
    if header.metadata.get("sampler") != "metropolis":
        return False
    options = configparser.ConfigParser()
    try:
        options.read_dict(header.options)
        return not Path(options.get("output", "filename")).stem.endswith(ending)
    except (configparser.Error, ValueError):
        return False


def read_trailer(path: Path) -> dict[str, str]:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TRAILER_BYTES, 0))
        lines = file.read().decode(errors="replace").rstrip().splitlines()
    comments = "\n".join(itertools.takewhile(lambda line: line.startswith("#"), reversed(lines)))
    return dict(re.findall(r"^#(\w+)=(\S+)", comments, re.MULTILINE))


def read_files(paths: list[Path]) -> list[ChainFile]:
    """Only the first rank marks its file as complete."""
    headers, trailer = [read_header(path).checked() for path in paths], read_trailer(paths[0])
    if trailer.get("complete") != "1":
        raise InputError(f"{paths[0]}: the chain is unfinished or cut short; let its run complete")
    return [ChainFile(header, _rows(header), trailer) for header in headers]


def _rows(header: Header) -> Floats:
    try:
        rows = np.loadtxt(header.path, ndmin=2, encoding="utf-8")
        return rows.reshape(len(rows), len(header.columns))
    except ValueError as error:
        raise InputError(f"{header.path}: the chain is damaged: {error}") from None
