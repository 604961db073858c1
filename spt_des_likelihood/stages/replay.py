"""Run a chain's pipeline again at its samples, to see the model that it saw.

A chain is data. Our stages are run from this package, with the options in its header. Any other module
is run only from an ini file that the user gives, and never from a file that the header names.
"""

import configparser
import io
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from cosmosis.runtime import Inifile

from spt_des_likelihood.chains.chain import Chain
from spt_des_likelihood.chains.header import Header
from spt_des_likelihood.dataset.digests import data_digest
from spt_des_likelihood.discovery import kinds_in
from spt_des_likelihood.errors import InputError, blaming
from spt_des_likelihood.likelihood.assembly import Likelihood
from spt_des_likelihood.likelihood.density import State
from spt_des_likelihood.resources import ROOT
from spt_des_likelihood.stages.internals import GuardedPipeline
from spt_des_likelihood.stages.posterior import quietly, read_ini
from spt_des_likelihood.stages.runs.chain_claim import set_options
from spt_des_likelihood.stages.stage import COMMON_OPTIONS, Stage

#: A chain's ln L must be reproduced this well, which allows for another version's quadrature.
_TOLERANCE = 0.3
_GIVE_THE_INI = "give the run's ini file with --ini"


class _ReplayedPipeline(GuardedPipeline):
    is_replay = True

    def __init__(self, settings: Any, values: str, *, skips_modules: bool) -> None:
        self.skips_modules = skips_modules
        super().__init__(settings, values=Inifile(io.StringIO(values)), priors=[])


class Replay:
    """`dataset` is for when the chain's own has moved, and `ini` for other people's modules.

    A chain whose ln L does not come out again is refused.
    """

    def __init__(self, chain: Chain, dataset: Path | None = None, ini: Path | None = None) -> None:
        if chain.blinded_by and not chain.blinding:
            raise InputError(f"{chain.path} is blinded; name its key with --key")
        self._chain, header = chain, chain.header
        modules, stages = header.options.get("pipeline", "modules", fallback="").split(), _stages_of(header)
        if not stages:
            raise InputError(f"{chain.path}: the chain is not from this package's stages")
        run = modules if ini else _needed(modules, stages, chain.path)
        settings = _settings(header, run, stages, ini)
        if dataset:
            set_options(settings, "DEFAULT", dataset=str(dataset))
        with quietly(f"{chain.path} (--dataset names the data, if they have moved)"):
            self._pipeline = _ReplayedPipeline(settings, header.values, skips_modules=run != modules)
        self._pipeline.blinding, analysis = chain.blinding, self._pipeline.analysis
        self.likelihood: Likelihood = analysis.likelihood

        with blaming(chain.path):
            if analysis.dataset.survey.manifest.blind and header.record.get("key", "none") == "none":
                raise InputError("the dataset is blind, and the chain was run without a key")
            if run == modules:
                gaps = [self._run(row) - chain.ln_likelihood[row] for row in chain.draw_rows(3)]
                is_same = np.abs(gaps).max() < _TOLERANCE
            else:  # the other modules' share of ln L is unknown
                is_same = header.record.get("data") == data_digest(analysis.dataset)
            if not is_same:
                folder = settings.get("DEFAULT", "dataset")
                other = f"other modules than {ini} has" if ini else f"its own modules; then {_GIVE_THE_INI}"
                raise InputError(f"it was run on another dataset than {folder} now holds, or with {other}")
            analysis.require(self.likelihood.observables.needed(self.likelihood.follow_up, analysis.dataset))

    def _run(self, row: int | None) -> float:
        pipeline, varied = self._pipeline, self._chain.varied_at(row)
        pipeline.analysis.rejections.clear()
        vector = [varied.get(str(each).lower(), each.start) for each in pipeline.parameters]
        return float(pipeline.likelihood(vector, all_params=True)[0])

    def state(self, row: int | None) -> State:
        """In true values, at a row of the chain or else at its mean."""
        self._run(row)
        with blaming(self._chain.path):
            return self._pipeline.analysis.last_state()


def _stages_of(header: Header) -> dict[str, Any]:
    """By module, for those that are ours."""
    if (recorded := header.record.get("stages")) is not None:
        names = {module: name for module, _, name in (each.rpartition("=") for each in recorded.split())}
    else:  # release 0.1.0 recorded only the files of its shims
        files = {name: Path(section.get("file", "")).stem for name, section in header.options.items()}
        names = {module: file.partition("spt_des_")[2] for module, file in files.items()}
    modules = header.options.get("pipeline", "modules", fallback="").split()
    stages = {stage.name: stage for stage in kinds_in(str(__package__), Stage)}
    return {module: stages[names[module]] for module in modules if names.get(module) in stages}


def _needed(modules: list[str], stages: dict[str, Any], path: Path) -> list[str]:
    """Those up to our last stage. Later ones cannot change what ours computed."""
    needed = modules[: max(map(modules.index, stages)) + 1]
    if others := [module for module in needed if module not in stages]:
        raise InputError(
            f"{path} needs the module '{others[0]}', which is not ours; to run it, {_GIVE_THE_INI}"
        )
    return needed


def _settings(header: Header, modules: list[str], stages: dict[str, Any], ini: Path | None) -> Any:
    """The user's `ini`, if any, with the chain's list of modules and its options for our stages."""
    settings, recorded = read_ini(ini) if ini else Inifile(None), configparser.ConfigParser()
    recorded.read_string(header.settings)

    def copy(source: str, target: str, names: Any) -> None:
        try:
            set_options(settings, target, **{name: recorded.get(source, name, fallback="") for name in names})
        except configparser.Error as error:
            raise InputError(f"{header.path}: the chain is damaged: {error}") from None

    for section in ("pipeline", *stages):
        settings.remove_section(section)
    copy(next(iter(stages)), "DEFAULT", COMMON_OPTIONS)
    set_options(settings, "pipeline", modules=" ".join(modules))
    if ini or set(modules) == set(recorded.get("pipeline", "modules").split()):
        copy("pipeline", "pipeline", ["likelihoods"] * recorded.has_option("pipeline", "likelihoods"))
    for module in modules:
        if stage := stages.get(module):
            copy(module, module, set(stage.options) - {"save_grids"})
            set_options(settings, module, file=f"{ROOT}/modules/{stage.name}/spt_des_{stage.name}.py")
        elif not settings.has_option(module, "file"):
            raise InputError(f"{header.path} needs the module '{module}', and {ini} has no such section")
        elif recorded.has_section(module):  # a number may have been changed on the command line
            given = recorded.items(module, raw=True)
            copy(module, module, [name for name, text in given if _is_number(text)])
    return settings


def _is_number(text: str) -> bool:
    with suppress(ValueError):
        return np.isfinite(float(text))
    return False
