"""Run a chain's pipeline again at its samples, to see the model that it saw.

A chain is data. Our stages are run from this package, with the options in its header. Any other module
or plugin is run only if the user names it, and never from a file that only the header names.
"""

import configparser
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from cosmosis.runtime import FunctionModule, Inifile, Module

from spt_des_likelihood.chains.chain import Chain
from spt_des_likelihood.chains.header import Header
from spt_des_likelihood.chains.plugin_record import PLUGINS, plugins_for
from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.dataset.digests import data_digest
from spt_des_likelihood.dataset.folder import read_dataset
from spt_des_likelihood.discovery import kinds_in
from spt_des_likelihood.errors import InputError, blaming
from spt_des_likelihood.likelihood.assembly import Likelihood
from spt_des_likelihood.likelihood.density import State
from spt_des_likelihood.likelihood.settings import Settings
from spt_des_likelihood.stages.block import ABUNDANCE
from spt_des_likelihood.stages.internals import GuardedPipeline
from spt_des_likelihood.stages.posterior import quietly, read_ini
from spt_des_likelihood.stages.runs.chain_claim import set_options
from spt_des_likelihood.stages.stage import COMMON_OPTIONS, Stage

#: ln L must come out again this well, which allows for another version's quadrature; and so must the count.
_TOLERANCE, _COUNT_TOLERANCE = 0.3, 0.003
_GIVE_THE_INI = "give the run's ini file with --ini"
#: An option of this form cannot name anything to run.
_HARMLESS = re.compile(r"[-+.\de ]*|t|f|true|false|y|n|yes|no", re.IGNORECASE)


class _ReplayedPipeline(GuardedPipeline):
    def __init__(self, settings: Any, modules: list[Any], values: str, data: Dataset, is_whole: bool) -> None:
        self.replayed, self.skips_modules = data, not is_whole
        super().__init__(settings, modules=modules, values=Inifile(io.StringIO(values)), priors=[])


class Replay:
    """`dataset` is for when the chain's own has moved, and `ini` for other people's modules.

    The chain's plugins must be among `plugins`, or else among those of that `ini`.
    """

    def __init__(
        self, chain: Chain, dataset: Path | None = None, ini: Path | None = None, plugins: Sequence[Path] = ()
    ) -> None:
        if chain.blinded_by and not chain.blinding:
            raise InputError(f"{chain.path} is blinded; name its key with --key")
        self._chain, settings = chain, read_ini(ini) if ini else Inifile(None)
        trusted = plugins_for(chain.header, plugins or settings.get("DEFAULT", PLUGINS, fallback=""))
        with quietly(chain.path):
            recorded = _Recorded(chain.header)
            at_hand = recorded.own | {name for name in recorded.modules if settings.has_option(name, "file")}
            if lacking := [name for name in recorded.needed if name not in at_hand]:
                remedy = f"{ini} has no such section" if ini else f"to run it, {_GIVE_THE_INI}"
                raise InputError(f"it needs the module '{lacking[0]}', which is not ours; {remedy}")
            is_whole = at_hand.issuperset(recorded.modules)
            names = recorded.modules if is_whole else recorded.needed
            recorded.copy_options(settings, names)
            set_options(settings, "DEFAULT", plugins=" ".join(str(each.path) for each in trusted))
            with blaming("(--dataset names the data, if they have moved)"):
                data = read_dataset(folder := dataset or recorded.dataset, plugins=trusted)
            modules = recorded.loaded(settings, names)
            pipeline = _ReplayedPipeline(settings, modules, chain.header.values, data, is_whole)
        self._pipeline, pipeline.blinding, analysis = pipeline, chain.blinding, pipeline.analysis
        self.likelihood: Likelihood = analysis.likelihood
        with blaming(chain.path):
            if data.survey.manifest.blind and chain.header.record.get("key", "none") == "none":
                raise InputError("the dataset is blind, and the chain was run without a key")
            if not all(self._comes_out_again(row, is_whole) for row in chain.draw_rows(3)):
                other = f"other modules than {ini} has" if ini else f"its own modules; then {_GIVE_THE_INI}"
                raise InputError(f"it was run on another dataset than {folder} now holds, or with {other}")
            analysis.require(self.likelihood.observables.needed(self.likelihood.follow_up, analysis.dataset))
        del pipeline.modules[len(recorded.needed) :]
        pipeline.likelihood_names = []

    def _comes_out_again(self, row: int, is_whole: bool) -> bool:
        """Without all the modules ln L is unknown, so the data's digest and any expected count stand in."""
        chain, analysis, ln_likelihood = self._chain, self._pipeline.analysis, self._run(row)
        if is_whole:
            return bool(abs(ln_likelihood - chain.ln_likelihood[row]) < _TOLERANCE)
        if (name := f"{ABUNDANCE}--expected_count") in chain.names and ABUNDANCE in analysis.states:
            count = self.likelihood.abundance(analysis.states[ABUNDANCE]).expected_count
            if not np.isclose(count, chain.samples[row, chain.names.index(name)], rtol=_COUNT_TOLERANCE):
                return False
        return chain.header.record.get("data") == data_digest(analysis.dataset)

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


class _Recorded:
    """The pipeline that a chain's header describes."""

    def __init__(self, header: Header) -> None:
        self._ini = ini = configparser.ConfigParser()
        ini.read_string(header.settings)
        self.modules = ini.get("pipeline", "modules", fallback="").split()
        if "stages" in header.record:
            names = dict(each.split("=") for each in header.record["stages"].split())
            own = header.record["own_modules"].split()
        else:  # release 0.1.0 recorded only the files of its shims
            own = self.modules
            names = {
                name: Path(ini.get(name, "file", fallback="")).stem.partition("spt_des_")[2] for name in own
            }
        kinds = {stage.name: stage for stage in kinds_in(str(__package__), Stage)}
        #: The stage that each module sets up, if any, and those of them that do nothing else.
        self._stages = {name: kinds[names[name]] for name in self.modules if names.get(name) in kinds}
        self.own = self._stages.keys() & own
        if not self._stages:
            raise InputError("the chain is not from this package's stages")
        #: Those up to our last stage. Later ones cannot change what ours computed.
        self.needed = self.modules[: max(map(self.modules.index, self._stages)) + 1]
        self._first = next(iter(self._stages))
        self.dataset = ini.get(self._first, "dataset").strip("'\" ")

    def copy_options(self, settings: Any, modules: list[str]) -> None:
        """Give the user's `settings` the chain's options for these `modules`, or refuse one that differs."""
        ini = self._ini

        def copy(source: str, target: str, names: Iterable[str]) -> None:
            texts = {name: ini.get(source, name, fallback="") for name in names if name != PLUGINS}
            set_options(settings, target, **texts)

        settings.remove_section("pipeline")
        set_options(settings, "pipeline", modules=" ".join(modules))
        is_listed = modules == self.modules and ini.has_option("pipeline", "likelihoods")
        copy("pipeline", "pipeline", ["likelihoods"] * is_listed)
        copy("DEFAULT", "DEFAULT", ["follow_up"])
        copy(self._first, "DEFAULT", COMMON_OPTIONS)
        ours = {*Settings.model_fields, *COMMON_OPTIONS, "chain", "file"}
        for module in modules:
            if stage := self._stages.get(module):
                copy(self._first, module, COMMON_OPTIONS)
                copy(module, module, stage.options)
                continue
            then, now = dict(ini.items(module)), dict(settings.items(module))
            for name in (then.keys() | now.keys()) - (ours & {*ini.defaults(), *settings.defaults(), "file"}):
                if name in then and _HARMLESS.fullmatch(then[name]):  # it may have come from the command line
                    copy(module, module, [name])
                elif name not in then or Path(then[name]).name != Path(now.get(name, "")).name:
                    raise InputError(
                        f"[{module}] {name} differs between the chain and the ini; make it the chain's"
                    )

    def loaded(self, settings: Any, modules: list[str]) -> list[Any]:
        """From the user's `settings` where those name a file, and else from this package."""
        root = settings.get("runtime", "root", fallback=None)
        return [
            Module.from_options(name, settings, root)
            if settings.has_option(name, "file")
            else FunctionModule(name, self._stages[name].setup, self._stages[name].execute)
            for name in modules
        ]
