"""What each sampler's rows mean: which are samples, with what weight, and from which Markov chain."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.chains.files import files_of, read_trailer
from spt_des_likelihood.chains.header import read_header
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats

#: The share of a Markov chain that is dropped, unless its sampler has left out the warm-up itself.
BURN_IN = 0.3
_ENSEMBLES = ("emcee", "zeus", "kombine")
_WEIGHTED = ("multinest", "polychord", "nautilus", "dynesty", "pocomc", "pmc")
SAMPLERS = (*_ENSEMBLES, "metropolis", *_WEIGHTED, "importance")
#: The entry in an importance run's record with the layout of its input. Chains of release 0.1.0 lack it.
INPUT_LAYOUT = "input_layout"


class RowLayout(NamedTuple):
    walkers: int | None = None  #: how many Markov chains take turns in a file's rows; None if there are none
    burn_in: float = 0.0
    last_rows: int | None = None  #: if only so many are samples
    gave_up: bool = False  #: whether the sampler itself found that it had not converged


def layout_of(path: Path) -> RowLayout:
    """From the chain's header and trailer. A sampler that gives no posterior samples is refused."""
    header, trailer = read_header(path), read_trailer(path)
    metadata = header.metadata
    if (sampler := metadata.get("sampler")) not in SAMPLERS:
        raise InputError(f"{path}: not a chain of posterior samples, as from {', '.join(SAMPLERS)}")
    if "guided_walkers" in trailer:
        return RowLayout(int(trailer["guided_walkers"]), gave_up=trailer["converged"] == "0")
    if sampler == "importance":  # it keeps the rows of its input, in their order
        if recorded := header.record.get(INPUT_LAYOUT):
            return RowLayout(*json.loads(recorded))
        return layout_of(_input_of(path, Path(metadata["input"])))
    if sampler in _WEIGHTED:
        return RowLayout(last_rows=int(trailer["nsample"]) if sampler == "pmc" else None)
    return RowLayout(int(metadata["walkers"]) if sampler in _ENSEMBLES else 1, BURN_IN)


def _input_of(path: Path, named: Path) -> Path:
    for place in (named, path.with_name(named.name)):
        with suppress(InputError):
            if place.resolve() != path.resolve():
                return files_of(place)[0]
    raise InputError(f"{path} reweights {named}, which says how to read it; put that chain beside it")


def samples_in(tables: list[Floats], layout: RowLayout) -> Floats:
    """The rows of each rank's table that are samples, in the shape (steps, chains, columns)."""
    tables = [table[-(layout.last_rows or 0) :] for table in tables]
    chains = [table.reshape(-1, layout.walkers or 1, table.shape[1]) for table in tables]
    steps = min(map(len, chains))
    return np.hstack([each[int(layout.burn_in * steps) - steps :] for each in chains])


def weights_of(samples: Floats, columns: list[str]) -> Floats:
    """The product of all columns of weights, earlier ones included, normalised to add up to 1."""
    kinds = np.array([name.removeprefix("old_") for name in columns])
    with np.errstate(divide="ignore"):
        ln_weights = np.log(samples[..., kinds == "weight"]).sum(axis=-1)
    ln_weights = np.nan_to_num(ln_weights + samples[..., kinds == "log_weight"].sum(axis=-1), nan=-np.inf)
    weights = np.exp(ln_weights - ln_weights.max())
    return weights / weights.sum()
