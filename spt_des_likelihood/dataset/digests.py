"""Short digests that tell one dataset, or any other input, from another."""

import dataclasses
import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel

from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.dataset.tables.table import Table


def data_digest(dataset: Dataset) -> str:
    """The `digest` of all that a dataset holds, but for its notes.

    Chains hold it, so the last column, `richness_error`, counts only where it is given.
    """
    clusters = dataset.clusters if np.any(dataset.clusters.richness_error > 0) else dataset.clusters[:-1]
    return digest(vars(dataset) | {"clusters": clusters, "notes": []})


def prior_files_digest(parameters: Iterable[Any]) -> str:
    """Digests of the tables behind CosmoSIS's priors. Chains hold this, so it must never change."""
    files = (getattr(each.prior, "function_filename", None) for each in parameters if each.is_varied())
    return " ".join(sorted(file_or_text(name)[:16] for name in files if name)) or "none"


def file_or_text(text: str) -> str:
    """The SHA-256 of the file that an option names, or else the option's own text."""
    if not os.path.isfile(text):
        return text
    with open(text, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(thing: Any) -> str:
    """16 hex digits of the SHA-256 of any nest of tables, schemas, containers and arrays."""
    state = hashlib.sha256()
    for part in _parts(thing):
        state.update(b"%d:%b" % (len(part), part))
    return state.hexdigest()[:16]


def _parts(thing: Any) -> Iterator[bytes]:
    if isinstance(thing, Table):
        thing = {name: np.asarray(thing.column(name)) for name in thing.plain_names}
    elif isinstance(thing, BaseModel) or dataclasses.is_dataclass(thing):
        thing = vars(thing)
    if isinstance(thing, Mapping):
        thing = sorted(thing.items(), key=lambda item: str(item[0]))
    if isinstance(thing, list | tuple):
        yield b"%d items" % len(thing)
        for each in thing:
            yield from _parts(each)
    elif isinstance(thing, np.ndarray) and thing.dtype.kind == "f":
        # In single precision, as sums made while reading may differ in their last bits between machines.
        yield np.nan_to_num(thing, nan=-np.inf, neginf=-np.inf).astype("<f4").tobytes()
    else:
        yield repr(thing.tolist() if isinstance(thing, np.ndarray) else thing).encode()
