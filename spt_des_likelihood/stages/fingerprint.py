"""Digests of everything that decides a chain, so that it is never resumed from other inputs."""

import dataclasses
import hashlib
import os
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
from pydantic import BaseModel

from spt_des_likelihood.dataset.table import Table
from spt_des_likelihood.likelihood.blinding import SCHEME
from spt_des_likelihood.stages.pipeline import GuardedPipeline

#: Options that say where things are or how fast they run. The data and the key have digests of their own.
_PLACES = ("dataset", "blinding_key", "chain", "threads")
#: Options of samplers that say only how long to run, where to begin or how often to report.
_MAY_CHANGE = (
    *("resume", "samples", "nsteps", "start_points", "max_iterations", "tolerance", "update_interval"),
    *("feedback", "multinest_outfile_root", "n_eff", "n_like_max", "verbose"),
)


def fingerprint(pipeline: GuardedPipeline) -> dict[str, str]:
    """The package's version, and a short digest each of the data, the priors, the options and the key."""
    ini, analysis = pipeline.options, pipeline.analysis
    priors = [
        (str(each), each.limits, str(each.prior)) if each.is_varied() else (str(each), each.start)
        for each in pipeline.parameters
    ]
    modules = [
        {name: _file_or_text(text) for name, text in ini.items(module.name) if name not in _PLACES}
        for module in pipeline.modules
        if ini.has_section(module.name)
    ]
    samplers = [
        (
            sampler,
            {name: text for name, text in ini.items(sampler, defaults=False) if name not in _MAY_CHANGE},
        )
        if ini.has_section(sampler)
        else (sampler, {})
        for sampler in ini.get("runtime", "sampler", fallback="test").split()
    ]
    summed = [ini.get("pipeline", name, fallback="").split() for name in ("likelihoods", "extra_output")]
    return {
        "version": version("spt_des_likelihood"),
        "data": digest(dataclasses.replace(analysis.dataset, notes=[])),
        "kind": "mock" if analysis.dataset.survey.manifest.mock else "real",
        "priors": digest(priors),
        "options": digest([modules, samplers, summed]),
        "key": f"{analysis.key.identity} scheme {SCHEME}" if analysis.key else "none",
    }


def _file_or_text(text: str) -> str:
    """An option that names a file stands for what the file holds."""
    if not os.path.isfile(text):
        return text
    with open(text, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(thing: Any) -> str:
    state = hashlib.sha256()
    for part in _parts(thing):
        state.update(b"%d:%b" % (len(part), part))
    return state.hexdigest()[:16]


def _parts(thing: Any) -> Iterator[bytes]:
    if isinstance(thing, Table):
        thing = {name: np.asarray(thing.column(name)) for name in thing.names if thing.names.count(name) == 1}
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
