"""All that a guided run needs in order to go on, and its file."""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np

from spt_des_likelihood.errors import InputError
from spt_des_likelihood.inference.evidence import Evidence
from spt_des_likelihood.inference.trials import Trials, Visits, records
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.outputs import replaced_file

_TABLES = ("origins", "history", "trials")
_IMPLIED = ("vector", "height", "prior")


@dataclass
class Record:
    seed: int
    origins: Visits  #: the first points, about each peak that the search found
    peaks: Integers  #: which peak each is about
    history: Visits  #: shape (steps, walkers), warm-up included
    trials: Trials  #: the latest
    shares: Floats  #: how often to make each kind of move
    explored: int = 0  #: how many points another sampler had when it gave the starts
    rounds: int = 0
    chain_start: int = 0  #: the step at which the warm-up ended; 0 until then
    evidence: Evidence | None = None  #: of the chain as it stands

    def save(self, path: Path) -> None:
        """Without the fields that follow from the rows, as under blinding they hold true values."""
        arrays: dict[str, Any] = {each.name: getattr(self, each.name) for each in fields(self)}
        arrays["evidence"] = self.evidence or ()
        for table in _TABLES:
            columns = arrays.pop(table)
            arrays |= {
                f"{table}/{name}": columns[name] for name in columns.dtype.names if name not in _IMPLIED
            }
        with replaced_file(path) as draft, draft.open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, path: Path, behind: Callable[[Floats], Floats]) -> Self:
        """`behind` takes a row, and gives its parameters, then ln of the prior, then ln P."""
        try:
            with np.load(path) as file:
                arrays: dict[str, Any] = {name: file[name][()] for name in file}
            for table in _TABLES:
                names = [name for name in arrays if name.startswith(f"{table}/")]
                columns = {name.partition("/")[2]: arrays.pop(name) for name in names}
                implied = np.apply_along_axis(behind, -1, columns["row"])
                prior = {"prior": implied[..., -2]} if table == "trials" else {}
                vector, height, row = implied[..., :-2], implied[..., -1], columns.pop("row")
                arrays[table] = records(vector=vector, height=height, row=row, **prior, **columns)
            arrays["evidence"] = Evidence(*arrays["evidence"]) if len(arrays["evidence"]) else None
            return cls(**arrays)
        except (zipfile.BadZipFile, EOFError, ValueError, KeyError, TypeError):
            raise InputError(
                f"{path} is damaged; restore it, or remove it and the chain to start again"
            ) from None
