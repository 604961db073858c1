"""Time a whole posterior by each sampler, and compare what they find."""

import json
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spt_des_likelihood.chains.chain import Chain, read_chain
from spt_des_likelihood.dataset.documents import read_text
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.stages.posterior import Overrides
from spt_des_likelihood.timing.calls import yardstick
from spt_des_likelihood.timing.commands import Cost, time_command


class Contender(NamedTuple):
    settings: str  #: changes to the ini file
    ranks: int = 1


_GUIDED = "runtime.sampler=emcee emcee.moves=guided emcee.seed={seed}"
CONTENDERS = {
    "guided": Contender(_GUIDED),
    "guided-mpi": Contender(_GUIDED, ranks=2),
    "multinest": Contender("runtime.sampler=multinest multinest.random_seed={seed}"),
    "nautilus": Contender("runtime.sampler=nautilus nautilus.seed={seed}"),
    "stretch": Contender("runtime.sampler=emcee emcee.moves=stretch emcee.a=1.5 emcee.samples=6000"),
}
HEADINGS = (
    *("Sampler", "Seed", "Clock", "CPU", "Yardsticks", "Least effective size", "R-hat"),
    *("Furthest mean", "Widths on average", "Furthest width", "ln Z"),
)


class Answer(NamedTuple):
    moments: dict[str, tuple[float, float]]  #: each parameter's mean and error
    ln_evidence: float

    @classmethod
    def of(cls, chain: Chain) -> "Answer":
        return cls(chain.moments(), chain.evidence.value if chain.evidence else np.nan)

    @classmethod
    def read(cls, path: Path) -> "Answer":
        """From what `summary --json` prints. `ln_evidence` may also be a plain number."""
        try:
            content: Any = json.loads(read_text(path))
            evidence = content["ln_evidence"]
            evidence = evidence["value"] if isinstance(evidence, dict) else evidence
            moments = {name: (each["mean"], each["error"]) for name, each in content["parameters"].items()}
        except (json.JSONDecodeError, KeyError, TypeError, AttributeError):
            raise InputError(f"{path}: expected what `spt-des summary --json` prints") from None
        return cls(moments, np.nan if evidence is None else evidence)


def time_sampler(ini: Path, overrides: Overrides, name: str, seed: int) -> tuple[Cost, Chain]:
    settings, ranks = CONTENDERS[name]
    with tempfile.TemporaryDirectory() as scratch:
        overrides = {**overrides, "output.filename": f"{scratch}/chain.txt"}
        changes = [*(f"{key}={text}" for key, text in overrides.items()), *settings.format(seed=seed).split()]
        cost = time_command("cosmosis", *["--mpi"] * (ranks > 1), str(ini), "-p", *changes, ranks=ranks)
        return cost, read_chain(Path(scratch, "chain.txt"))


def cells(cost: Cost, chain: Chain, reference: Answer) -> list[str]:
    """Those of `HEADINGS` after the first two. The last four are differences from the `reference`."""
    found = Answer.of(chain)
    if not (names := [name for name in chain.names if reference.moments.get(name, (0, 0))[1] > 0]):
        raise InputError("the reference has none of the chain's parameters")
    mean, error = np.transpose([found.moments[name] for name in names])
    expected, width = np.transpose([reference.moments[name] for name in names])
    widths, gap = error / width - 1, found.ln_evidence - reference.ln_evidence
    return [
        f"{cost.seconds:.1f} s",
        f"{cost.cpu_seconds:.0f} s",
        f"{cost.cpu_seconds / yardstick():,.0f}",
        f"{chain.effective_sizes.min():,.0f}",
        "" if chain.r_hats is None else f"{chain.r_hats.max():.3f}",
        f"{np.max(np.abs(mean - expected) / width):.2f} sigma",
        f"{widths.mean():+.1%}",
        f"{max(widths, key=abs):+.1%}",
        "" if np.isnan(gap) else f"{gap:+.2f}",
    ]
