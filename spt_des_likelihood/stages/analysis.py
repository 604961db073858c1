"""What the stages of one pipeline share: the likelihood, the parameters and the rejections."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from spt_des_likelihood.blinding.offsets import is_derived
from spt_des_likelihood.cosmology.parameters import COSMOLOGY, NAMES, cosmology_from
from spt_des_likelihood.cosmology.power import design
from spt_des_likelihood.dataset.digests import digest, file_or_text
from spt_des_likelihood.dataset.folder import read_dataset
from spt_des_likelihood.errors import ImpossiblePoint, InputError, blaming, suggestion
from spt_des_likelihood.likelihood.assembly import Likelihood
from spt_des_likelihood.likelihood.density import State
from spt_des_likelihood.likelihood.parameter_checks import (
    check_complete,
    check_forms,
    check_limits,
    check_names,
    check_possible,
    check_values,
)
from spt_des_likelihood.likelihood.plausibility import check_plausible
from spt_des_likelihood.likelihood.settings import Settings, salt_for
from spt_des_likelihood.observables.correlation import CORRELATION
from spt_des_likelihood.parameters import Parameters, Section
from spt_des_likelihood.stages.block import ABUNDANCE, DISTANCES, LIKELIHOODS, OUTPUTS, write_cosmology
from spt_des_likelihood.stages.standard_library import StandardCosmology


class Analysis:
    """Made by the first stage to be set up. It checks the pipeline's parameters as a whole.

    `stages` has the stage that each module sets up, if any. `own_modules` are those that do nothing else.
    """

    def __init__(
        self,
        pipeline: Any,
        folder: str,
        settings: Settings,
        stages: Mapping[str, Any],
        own_modules: list[str],
    ) -> None:
        self.settings = settings
        named = " ".join(f"{module}={each.name}" for module, each in stages.items() if each)
        #: For the chain's header, so that a replay need not guess.
        self.record = {"stages": named, "own_modules": " ".join(own_modules)}
        whole = pipeline.replayed or read_dataset(folder, plugins=settings.plugins)
        self.likelihood = Likelihood(whole, settings)
        self.plugins = self.likelihood.plugins
        self.dataset, self._known = self.likelihood.dataset, self.likelihood.observables.sections
        self.is_replay = pipeline.replayed is not None
        self.key = None if self.is_replay else settings.key_for(whole)
        print(f"Dataset {folder}: {self.dataset}", *self.dataset.notes, sep="\n")
        for plugin in self.plugins:
            print(f"Plugin {plugin.path}: {plugin.digest}")
        self.rejections: Counter[str] = Counter()
        #: What each stage that reports a likelihood was last given.
        self.states: dict[str, State] = {}
        #: While a run of our stages alone is under way, what they have written. See `Stage.take`.
        self.handed: dict[str, Any] | None = None
        #: For each module in turn, the name of its stage or None; and those that report a likelihood.
        self.stages = [each and each.name for each in stages.values()]
        self.likelihoods = [each.name for each in stages.values() if each and each.has_likelihood]
        self.are_own = [module in own_modules for module in stages]
        #: Whether modules of other packages may read and write the block too.
        self.shared = not all(self.are_own) or pipeline.skips_modules
        #: Which offsets blind this pipeline. A published probe would give them away, so it gets its own.
        others = [module for module in stages if module not in own_modules]
        self.salt = salt_for(whole) + f"-with-{_digest_of(pipeline.options, others)}" * self.shared

        entries = pipeline.options.get("pipeline", "extra_output", fallback="").lower().split()
        self.extra_output = [
            (section, name)
            for section, _, name in (each.partition("#")[0].partition("/") for each in entries)
        ]
        self.values_file = (
            pipeline.options.get("pipeline", "values") if pipeline.values_filename else "the values"
        )
        self._given: dict[str, dict[str, Any]] = {}
        for parameter in pipeline.parameters:
            self._given.setdefault(parameter.section.lower(), {})[parameter.name.lower()] = parameter
        #: Those parameters of the values file that are ours.
        self.given = {(section, name) for section, names in self.start.items() for name in names}
        self._check_values()
        self._check_extra_output()

    @cached_property
    def _standard_cosmology(self) -> StandardCosmology:
        return StandardCosmology(self.dataset)

    def supply_cosmology(self, block: Any) -> None:
        """Where no module has written our sections, make them from the standard library's."""
        if self.shared and not block.has_section(DISTANCES):
            solution = self._standard_cosmology(block)
            write_cosmology(block, solution)
            if block.has_value(COSMOLOGY, "sigma_8") and not block.has_value(COSMOLOGY, "s_8"):
                block[COSMOLOGY, "s_8"] = solution.s_8

    def last_state(self) -> State:
        """The model that our likelihoods were last given, whichever modules made it."""
        for cause in self.rejections:
            raise ImpossiblePoint(cause)
        if not self.states:
            raise InputError("the pipeline has none of our likelihoods, and so no model of the clusters")
        first, last = self.states[self.likelihoods[0]], self.states[self.likelihoods[-1]]
        tables = ((each.universe.ln_mass_function, *each.universe.background[:2]) for each in (first, last))
        parameters = {**first.parameters, **last.parameters}
        if parameters != {**parameters, **first.parameters} or not all(map(np.array_equal, *tables)):
            raise InputError(
                "a module changes the model between the abundance and the mass calibration, "
                "so there is no one model to show; put it before both"
            )
        return State(parameters, last.universe, {**first.curves, **last.curves})

    def require(self, sections: Iterable[Section]) -> None:
        with blaming(self.values_file):
            check_complete(self._given, sections)

    def check_data(self) -> None:
        """Refuse a datum that the prior cannot explain, unless a finished chain has had it."""
        if not self.is_replay:
            check_plausible(self.likelihood, self.start, self.limits[1])

    def wants(self, section: str, name: str) -> bool:
        """Whether to write this derived parameter. Under blinding, only an extra output can be concealed."""
        return self.key is None or self.shared or (section, name) in self.extra_output

    def reader(self, sections: Iterable[Section]) -> Callable[[Any], Parameters]:
        """What takes the values of these `sections` from a block."""
        sections = list(sections)
        is_whole = self._point(lambda each: isinstance(each.start, int))
        given = {each.name: list(is_whole[each.name].items()) for each in sections if each.name in is_whole}
        # Another module may write a parameter that the values leave at its default.
        defaulted = [(each.name, name) for each in sections for name in each.defaults if self.shared]
        optional = [name for name in defaulted if name not in self.given]

        def read(block: Any) -> Parameters:
            known = {} if self.handed is None else self.handed.setdefault("sections", {})
            for section in given.keys() - known.keys():
                known[section] = {
                    name: float(block[section, name]) if whole else block.get_double(section, name)
                    for name, whole in given[section]
                }
            values = {section: known[section] for section in given}
            for section, name in optional:
                if block.has_value(section, name):
                    values.setdefault(section, {})[name] = float(block[section, name])
            return values

        return read

    @property
    def start(self) -> Parameters:
        """The point that the values file starts from."""
        return self._point(lambda each: each.start)

    @property
    def limits(self) -> tuple[Parameters, Parameters]:
        """The lowest and the highest value of each of our parameters."""
        return self._point(lambda each: each.limits[0]), self._point(lambda each: each.limits[1])

    @property
    def is_emulated(self) -> bool:
        return "cosmology" in self.stages and self.settings.power == "emulator"

    def _point(self, pick: Callable[[Any], float]) -> Parameters:
        return {
            section: {
                name: float(pick(each))
                for name, each in given.items()
                if name in self._known[section].parameters
            }
            for section, given in self._given.items()
            if section in self._known
        }

    def _check_values(self) -> None:
        with blaming(self.values_file):
            check_names(self._given, self._known, shared=self.shared)
            lowest, highest = self.limits
            if "cosmology" in self.stages or not self.shared:  # else another module may spell it as it likes
                check_values(lowest)
                check_values(highest)
            check_limits(lowest, self._known)
            check_limits(highest, self._known)
            are_fixed = all(each.is_fixed() for each in self._given.get(CORRELATION, {}).values())
            check_possible(highest, self._known, with_correlations=are_fixed)
            with self.plugins.running():
                check_forms(self.start, self._known)

    def cosmological_corners(self) -> list[dict[str, float]]:
        """Of the prior. Every derived parameter is monotonic in the given ones, so these bound its range."""
        given = self._given.get(COSMOLOGY, {})
        limits = {name: set(map(float, each.limits)) for name, each in given.items() if name in NAMES}
        return [dict(zip(limits, corner, strict=True)) for corner in itertools.product(*limits.values())]

    def check_emulator_range(self) -> None:
        with blaming(self.values_file):
            for corner in self.cosmological_corners():
                try:
                    design.check_range(cosmology_from(corner))
                except ImpossiblePoint as cause:
                    raise InputError(f"in a corner of the prior {cause}; narrow the prior") from None

    def _check_extra_output(self) -> None:
        """CosmoSIS fills the column of a misspelt name with NaN."""
        known = [*OUTPUTS, *(f"{section}/{name}" for section, names in self._given.items() for name in names)]
        known += [f"{section}/{name}" for section, each in self._known.items() for name in each.derived]
        for section, name in self.extra_output:
            entry, is_given = f"{section}/{name}", name in self._given.get(section, ())
            shows_only_the_fit = section in (LIKELIHOODS, ABUNDANCE) or name.endswith("_chi2")
            if entry not in known and not name.endswith(("_terms", "_counts", "_rates")) and not self.shared:
                raise InputError(
                    f"[pipeline] extra_output: no stage writes '{entry}'; {suggestion(entry, known)}"
                )
            if self.key and not (is_given or shows_only_the_fit or is_derived((section, name))):
                raise InputError(f"[pipeline] extra_output: '{entry}' could give true values away; remove it")


def _digest_of(ini: Any, names: list[str]) -> str:
    """Of these modules, with their options."""
    ours = {*Settings.model_fields, "dataset", "chain"}
    shared = {option: text for option, text in ini.items("DEFAULT") if option not in ours}
    sections = [
        shared | dict(ini.items(name, defaults=False) if ini.has_section(name) else []) for name in names
    ]
    options = [{option: file_or_text(text) for option, text in each.items()} for each in sections]
    return digest([names, options, ini.get("pipeline", "likelihoods", fallback="").split()])
