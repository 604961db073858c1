"""Read a CosmoSIS text chain as weighted samples."""

import configparser
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.analysis.header import Header, read_header
from spt_des_likelihood.analysis.unblinding import blinding_of
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.likelihood.blinding import Blinding
from spt_des_likelihood.model.population import Parameters
from spt_des_likelihood.numerics.arrays import Floats, Integers

#: The share of an emcee chain that is dropped as burn-in.
BURN_IN = 0.3
_TRAILER_BYTES = 4096
_SAMPLER_COLUMNS = ("prior", "like", "post", "weight", "log_weight")


class Chain(NamedTuple):
    path: Path
    sampler: str
    names: list[str]  #: section--name in lower case: the varied parameters, then the derived ones
    varied: int
    samples: Floats  #: shape (samples, names)
    weights: Floats  #: they add up to 1
    ln_likelihood: Floats
    effective_size: float
    #: For emcee, the kept steps over the longest autocorrelation time.
    autocorrelation_lengths: float | None
    #: The run's own ini file, and the starting point in its values file.
    options: configparser.RawConfigParser
    start: Parameters
    bounds: dict[str, tuple[float, float]]  #: of the varied parameters
    blinded_by: str | None  #: tells its key from others
    blinding: Blinding | None  #: if that key was given

    def mean_and_error(self) -> tuple[Floats, Floats]:
        mean = self.weights @ self.samples
        return mean, np.sqrt(self.weights @ (self.samples - mean) ** 2)

    def draw_rows(self, count: int) -> Integers:
        """Rows that stand for the posterior with equal weights; always the same ones."""
        return np.random.default_rng(0).choice(len(self.weights), count, p=self.weights)

    def values_at(self, row: int | None) -> Parameters:
        """All parameters, the fixed ones included, at a row or else at the posterior mean."""
        vector = self.mean_and_error()[0] if row is None else self.samples[row]
        varied = dict(zip(self.names[: self.varied], vector.tolist(), strict=False))
        return {
            section: {name: varied.get(f"{section}--{name}", value) for name, value in given.items()}
            for section, given in self.start.items()
        }


def read_chain(path: Path, key_file: Path | None = None) -> Chain:
    """For MultiNest, nautilus and emcee. Given its key, a blinded chain has its `blinding`."""
    header = read_header(path).checked()
    if header.metadata.get("sampler") not in ("multinest", "nautilus", "emcee"):
        raise InputError(f"{path}: not a CosmoSIS chain from MultiNest, nautilus or emcee")
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TRAILER_BYTES, 0))
        if not re.search(rb"^#complete=1\s*(#.*\s*)*\Z", file.read(), re.MULTILINE):
            raise InputError(f"{path}: the chain is unfinished or cut short; let its run complete")
    blinding = blinding_of(header, key_file) if key_file else None
    try:
        return _assemble(header, np.loadtxt(path, ndmin=2, encoding="utf-8"), blinding)
    except (ValueError, KeyError, configparser.Error) as error:
        raise InputError(f"{path}: the chain is damaged: {error}") from None


def _assemble(header: Header, table: Floats, blinding: Blinding | None) -> Chain:
    metadata, headings, varied, lengths = header.metadata, header.columns, header.varied, None
    if metadata["sampler"] == "emcee":
        steps = table.reshape(-1, int(metadata["walkers"]), len(headings))
        steps = steps[int(BURN_IN * len(steps)) :]
        # From the spread of the walkers' means. Summing each walker's autocorrelation instead gives
        # about ten lengths for any chain that is too short.
        sampled = steps[:, :, :varied]
        lengths = float(np.min(sampled.var(axis=(0, 1)) / sampled.mean(axis=0).var(axis=0, ddof=1)))
        table = steps.reshape(-1, len(headings))
    columns = dict(zip(headings, table.T, strict=True))
    weights = columns.get("weight", np.ones(len(table)))
    if "log_weight" in columns:
        weights = np.exp(columns["log_weight"] - columns["log_weight"].max())
    kept = weights > 0
    weights = weights[kept] / weights.sum()
    names = [name for name in columns if name not in _SAMPLER_COLUMNS]
    return Chain(
        path=header.path,
        sampler=metadata["sampler"],
        names=names,
        varied=varied,
        samples=np.column_stack([columns[name][kept] for name in names]),
        weights=weights,
        ln_likelihood=(columns["post"] - columns["prior"])[kept],
        effective_size=lengths * int(metadata["walkers"]) if lengths else 1 / np.sum(weights**2),
        autocorrelation_lengths=lengths,
        options=header.options,
        start=header.start,
        bounds={str(each).lower(): each.limits for each in header.varied_parameters()},
        blinded_by=header.record["key"] if header.is_blinded else None,
        blinding=blinding,
    )
