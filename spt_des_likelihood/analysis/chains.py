"""Read a CosmoSIS text chain as weighted samples."""

import configparser
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.dataset.values import parse_values
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.model.population import Parameters
from spt_des_likelihood.numerics.arrays import Floats, Integers

#: The share of an emcee chain that is dropped as burn-in.
BURN_IN = 0.3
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


def read_chain(path: Path) -> Chain:
    """For MultiNest, nautilus and emcee."""
    lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
    comments = "\n".join(line for line in lines if line.startswith("#"))
    metadata = dict(re.findall(r"^#(\w+)=(\S+)", comments, re.MULTILINE))
    rows = [line for line in lines if line.strip() and not line.startswith("#")]
    if not rows:
        raise InputError(f"{path}: the chain is empty; let its run complete")
    if metadata.get("sampler") not in ("multinest", "nautilus", "emcee"):
        raise InputError(f"{path}: not a CosmoSIS chain from MultiNest, nautilus or emcee")
    # Under --smp, CosmoSIS fails after emcee's last step and before it marks the chain complete.
    has_every_step = len(rows) >= int(metadata.get("walkers", 1)) * float(metadata.get("samples", "inf"))
    if metadata.get("complete") != "1" and not has_every_step:
        raise InputError(f"{path}: the chain is unfinished or cut short; let its run complete")
    try:
        return _assemble(
            path, lines[0].lstrip("#").lower().split(), np.loadtxt(rows, ndmin=2), metadata, comments
        )
    except (ValueError, KeyError, configparser.Error) as error:
        raise InputError(f"{path}: the chain is damaged: {error}") from None


def _embedded_ini(comments: str, kind: str) -> str:
    inside = comments.partition(f"START_OF_{kind}_INI")[2].partition(f"END_OF_{kind}_INI")[0]
    return re.sub(r"^## ?", "", inside, flags=re.MULTILINE)


def _assemble(
    path: Path, headings: list[str], table: Floats, metadata: dict[str, str], comments: str
) -> Chain:
    sampler, varied, lengths = metadata["sampler"], int(metadata["n_varied"]), None
    if sampler == "emcee":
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
    options, values = configparser.RawConfigParser(), configparser.RawConfigParser()
    options.read_string(_embedded_ini(comments, "PARAMS"))
    values.read_string(_embedded_ini(comments, "VALUES"))
    entries = {
        f"{section.lower()}--{name}": text.split()
        for section in values
        for name, text in values[section].items()
    }
    return Chain(
        path=path,
        sampler=sampler,
        names=names,
        varied=varied,
        samples=np.column_stack([columns[name][kept] for name in names]),
        weights=weights,
        ln_likelihood=(columns["post"] - columns["prior"])[kept],
        effective_size=lengths * int(metadata["walkers"]) if lengths else 1 / np.sum(weights**2),
        autocorrelation_lengths=lengths,
        options=options,
        start=parse_values(_embedded_ini(comments, "VALUES"), path),
        bounds={
            name: (float(words[0]), float(words[-1])) for name, words in entries.items() if len(words) > 1
        },
    )
