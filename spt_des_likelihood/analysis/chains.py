"""Read a CosmoSIS text chain as weighted samples."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats

#: The share of an emcee chain that is dropped as burn-in.
BURN_IN = 0.3
_SAMPLER_COLUMNS = ("prior", "like", "post", "weight", "log_weight")


class Chain(NamedTuple):
    names: list[str]  #: section--name, in lower case
    samples: Floats  #: shape (samples, names)
    weights: Floats  #: they add up to 1
    effective_size: float
    #: For emcee, the kept steps over the longest autocorrelation time.
    autocorrelation_lengths: float | None

    def mean_and_error(self) -> tuple[Floats, Floats]:
        mean = self.weights @ self.samples
        return mean, np.sqrt(self.weights @ (self.samples - mean) ** 2)


def read_chain(path: Path) -> Chain:
    """For MultiNest, nautilus and emcee."""
    with path.open(encoding="utf-8", errors="replace") as file:
        lines = file.readlines()
    comments = "".join(line for line in lines if line.startswith("#"))
    settings = dict(re.findall(r"^#(\w+)=(\S+)", comments, re.MULTILINE))
    if settings.get("sampler") not in ("multinest", "nautilus", "emcee"):
        raise InputError(f"{path}: not a CosmoSIS chain from MultiNest, nautilus or emcee")
    rows = [line for line in lines if line.strip() and not line.startswith("#")]
    if settings.get("complete") != "1" or not rows:
        raise InputError(f"{path}: the chain is unfinished; let its run complete")
    headings = lines[0].lstrip("#").lower().split()
    try:
        columns = dict(zip(headings, np.loadtxt(rows, ndmin=2).T, strict=True))
    except ValueError as error:
        raise InputError(f"{path}: the chain is damaged: {error}") from None
    names = [name for name in columns if name not in _SAMPLER_COLUMNS]
    samples = np.column_stack([columns[name] for name in names])

    if settings["sampler"] == "emcee":
        from emcee.autocorr import integrated_time

        steps = samples.reshape(-1, int(settings["walkers"]), len(names))
        steps = steps[int(BURN_IN * len(steps)) :]
        lengths = len(steps) / integrated_time(steps[:, :, : int(settings["n_varied"])], tol=0).max()
        samples = steps.reshape(-1, len(names))
        return Chain(
            names, samples, np.full(len(samples), 1 / len(samples)), lengths * steps.shape[1], lengths
        )
    weights = (
        columns["weight"]
        if "weight" in columns
        else np.exp(columns["log_weight"] - columns["log_weight"].max())
    )
    kept = weights > 0
    weights = weights[kept] / weights.sum()
    return Chain(names, samples[kept], weights, 1 / np.sum(weights**2), None)
