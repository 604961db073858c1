"""Read a CosmoSIS text chain as weighted samples."""

import configparser
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.blinding.offsets import Blinding
from spt_des_likelihood.chains.files import files_of, read_rows, read_trailer
from spt_des_likelihood.chains.header import Header, read_header
from spt_des_likelihood.chains.rows import layout_of, samples_in, weights_of
from spt_des_likelihood.chains.unblinding import blinding_of
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.inference.convergence import LEAST_EFFECTIVE_SIZE, mixing_of
from spt_des_likelihood.inference.evidence import Evidence
from spt_des_likelihood.numerics.arrays import Floats, Integers

#: A Markov chain must be about ten autocorrelation times long to have an R-hat below this.
_LARGEST_R_HAT = 1.1


class Chain(NamedTuple):
    path: Path
    sampler: str
    names: list[str]  #: section--name in lower case: the varied parameters, then the derived ones
    varied: int
    samples: Floats  #: shape (samples, names)
    weights: Floats  #: they add up to 1
    ln_likelihood: Floats
    effective_sizes: Floats  #: for each of `names`
    r_hats: Floats | None  #: the same, for Markov chains. `samples` then holds one chain after another.
    gave_up: bool  #: whether the sampler itself found that it had not converged
    evidence: Evidence | None
    burn_in: float  #: the share of the steps that was dropped
    header: Header
    bounds: dict[str, tuple[float, float]]  #: of the varied parameters
    blinded_by: str | None  #: tells its key from others
    blinding: Blinding | None  #: if that key was given

    @property
    def shortfall(self) -> str | None:
        """Why the chain has not converged, if it has not."""
        if self.r_hats is not None and not self.r_hats.max() < _LARGEST_R_HAT:
            r_hat, name = self.r_hats.max(), self.names[self.r_hats.argmax()]
            return f"R-hat is {r_hat:.2f} for {name}, and must be under {_LARGEST_R_HAT}"
        if (size := self.effective_sizes.min()) < LEAST_EFFECTIVE_SIZE:
            return f"it has {size:.0f} effective samples, and needs {LEAST_EFFECTIVE_SIZE}"
        return "its sampler reached the limit of steps first" if self.gave_up else None

    def if_converged(self, *, or_not: bool = False) -> "Chain":
        if self.shortfall and not or_not:
            raise InputError(
                f"{self.path} has not converged: {self.shortfall}. Run it for longer, "
                "or give --allow-unconverged to see it all the same"
            )
        return self

    def mean_and_error(self) -> tuple[Floats, Floats]:
        """The weighted mean and standard deviation of each of `names`, in that parameter's own unit."""
        mean = self.weights @ self.samples
        return mean, np.sqrt(self.weights @ (self.samples - mean) ** 2)

    def moments(self) -> dict[str, tuple[float, float]]:
        """The same, by name."""
        return dict(zip(self.names, zip(*self.mean_and_error(), strict=True), strict=True))

    def draw_rows(self, count: int) -> Integers:
        """Rows that stand for the posterior with equal weights; always the same ones."""
        return np.random.default_rng(0).choice(len(self.weights), count, p=self.weights)

    def varied_at(self, row: int | None) -> dict[str, float]:
        """The varied parameters at a row, or else at the posterior mean."""
        vector = self.mean_and_error()[0] if row is None else self.samples[row]
        return dict(zip(self.names[: self.varied], vector.tolist(), strict=False))


def read_chain(path: Path, key_file: Path | None = None) -> Chain:
    """From any sampler that gives posterior samples. Given its key, a blinded chain has its `blinding`."""
    paths = files_of(path)
    header = read_header(paths[0]).checked()
    blinding = blinding_of(header, key_file) if key_file else None
    try:
        return _assemble(path, paths, header, blinding)
    except InputError:
        raise
    except (ValueError, KeyError, configparser.Error) as error:
        raise InputError(f"{path}: the chain is damaged: {error}") from None


def _assemble(path: Path, paths: list[Path], header: Header, blinding: Blinding | None) -> Chain:
    layout, trailer = layout_of(header.path), read_trailer(header.path)
    headings, table = header.columns, samples_in(read_rows(paths), layout)
    weights = weights_of(table, headings)
    # Importance sampling repeats its input's columns between the new parameters and the new prior.
    names = [name for name in dict.fromkeys(headings) if "--" in name]
    samples = table[..., list(map(headings.index, names))]
    last = dict(zip(headings, np.moveaxis(table, -1, 0), strict=True))
    sizes, r_hats = np.full(len(names), 1 / np.sum(weights**2)), None
    if layout.walkers:
        r_hats, unweighted, _ = mixing_of(samples)
        sizes *= unweighted / weights.size
    kept = weights.T > 0
    ln_likelihood = last["post"].T[kept] - last["prior"].T[kept]
    if header.metadata.get("add_to_likelihood") == "True":
        ln_likelihood -= last["old_post"].T[kept]
    has_evidence = "log_z" in trailer and np.isfinite(float(trailer["log_z"]))
    return Chain(
        path=path,
        sampler=header.metadata["sampler"],
        names=names,
        varied=header.varied,
        samples=samples.swapaxes(0, 1)[kept],
        weights=weights.T[kept],
        ln_likelihood=ln_likelihood,
        effective_sizes=sizes,
        r_hats=r_hats,
        gave_up=layout.gave_up,
        evidence=Evidence(float(trailer["log_z"]), float(trailer["log_z_error"])) if has_evidence else None,
        burn_in=layout.burn_in,
        header=header,
        bounds={str(each).lower(): each.limits for each in header.varied_parameters()},
        blinded_by=header.record["key"] if header.is_blinded else None,
        blinding=blinding,
    )
