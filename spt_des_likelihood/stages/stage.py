"""The life of a stage: reading its options, running and rejecting points."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar, Self, TypeVar

from cosmosis.datablock import option_section

from spt_des_likelihood.chains.plugin_record import PLUGINS
from spt_des_likelihood.cosmology.parameters import COSMOLOGY_SECTION
from spt_des_likelihood.dataset.documents import Schema, validated
from spt_des_likelihood.dataset.variants import Variant
from spt_des_likelihood.errors import ImpossiblePoint, InputError, suggestion
from spt_des_likelihood.likelihood.density import State
from spt_des_likelihood.likelihood.settings import Settings
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.parameters import Parameters, Section
from spt_des_likelihood.stages import internals
from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import (
    ABUNDANCE,
    AVERAGE_PROFILES,
    LIKELIHOODS,
    MASS_CALIBRATION,
    REJECTION,
    read_ln_rates,
    read_universe,
)
from spt_des_likelihood.stages.ini_checks import check_placement, check_priors_are_used, given_options
from spt_des_likelihood.stages.runs.failures import as_set_up_error

#: Options that every stage takes, and on which all must agree. They belong in [DEFAULT].
COMMON_OPTIONS = ("dataset", "blinding_key", "accuracy", "threads", *Variant.model_fields)
_COSMOSIS_OPTIONS = ("file", "setup", "function", "cleanup")

Written = TypeVar("Written")

internals.adopt()


class _StageOptions(Schema):
    """Those that are not the likelihood's."""

    dataset: str
    save_grids: bool = False


class Stage(ABC):
    """A module's shim exports `setup` and `execute` of a subclass. Each runs a part of one `Likelihood`."""

    name: ClassVar[str]
    #: The options of this stage alone.
    options: ClassVar[tuple[str, ...]] = ()
    #: The schema that holds them.
    schema: ClassVar[type[Settings]] = Settings
    #: Whether it reports a likelihood, under its `name`.
    has_likelihood: ClassVar[bool] = False

    def __init__(self, analysis: Analysis, options: Any) -> None:
        self.analysis, self.likelihood = analysis, analysis.likelihood
        self._earlier = analysis.stages[: analysis.stages.index(self.name)]

    @abstractmethod
    def run(self, block: Any) -> None:
        """Read the block and write to it. May raise `ImpossiblePoint`."""

    def will_read(self, sections: Collection[Section]) -> None:
        """Define `self.parameters(block)`. In a replay it has all that a report may need."""
        if self.has_likelihood:
            self.analysis.require(sections)
            if self.analysis.is_replay:
                sections = set(self.likelihood.observables.sections.values()) - {COSMOLOGY_SECTION}
        self.parameters = self.analysis.reader(sections)

    def needs_stage(self, name: str) -> None:
        if name not in self._earlier and not self.analysis.shared:
            raise InputError(f"[pipeline] modules: put the {name} stage before the {self.name} stage")

    def hand_on(self, **written: Any) -> None:
        """Keep what has just been written, which spares later stages from reading it back."""
        if self.analysis.handed is not None:
            self.analysis.handed |= written

    def take(self, block: Any, name: str, read: Callable[[Any], Written]) -> Written:
        """What an earlier stage handed on. It is `read` from the block if anything may have changed that."""
        handed = self.analysis.handed or {}
        return handed[name] if name in handed else read(block)

    def state(self, block: Any, parameters: Parameters, curves: Mapping[str, Floats]) -> State:
        state = State(parameters, self.take(block, "universe", read_universe), curves)
        self.analysis.states[self.name] = state
        return state

    def ln_rates(self, block: Any) -> Floats | None:
        """The abundance stage's, unless another module has run since, and may have changed the model."""
        earlier, are_own = self._earlier, self.analysis.are_own
        is_current = ABUNDANCE in earlier and all(are_own[earlier.index(ABUNDANCE) : len(earlier) + 1])
        return self.take(block, "ln_rates", read_ln_rates) if is_current else None

    def report_likelihood(self, block: Any, value: float, cluster_terms: Floats | None = None) -> None:
        if not value < math.inf:
            raise FloatingPointError(f"the {self.name} likelihood is {value}")
        block.put_double(LIKELIHOODS, f"{self.name}_like", value)
        if cluster_terms is not None:
            block.put_double_array_1d(self.name, "cluster_terms", cluster_terms)

    @classmethod
    def setup(cls, options: Any) -> Self:
        pipeline, section = internals.being_set_up()
        with as_set_up_error():
            if not hasattr(pipeline, "analysis"):
                _begin_analysis(pipeline)
            if cls.name not in pipeline.analysis.stages:
                raise InputError(f"[{section}]: its setup must be that of the {cls.name} stage itself")
            given, own = cls.read_options(pipeline.options, section)
            for name in given.keys() | own.model_fields_set:
                options[option_section, name]  # CosmoSIS warns about an option that was not read
            with pipeline.analysis.plugins.running():
                return cls(pipeline.analysis, own)

    @classmethod
    def read_options(cls, ini: Any, section: str) -> tuple[dict[str, str], _StageOptions]:
        """The texts of the likelihood's settings, and the stage's other options."""
        known = (*COMMON_OPTIONS, *cls.options)
        for name, _ in ini.items(section, raw=True, defaults=False):
            if name == PLUGINS:  # the commands look for it there alone
                raise InputError(f"[{section}]: move '{name}' to [DEFAULT]")
            if name not in known and name not in _COSMOSIS_OPTIONS:
                raise InputError(f"[{section}]: unknown option '{name}'; {suggestion(name, known)}")
        given = given_options(ini, section, known)
        own = {name: given.pop(name) for name in _StageOptions.model_fields if name in given}
        return given, validated(_StageOptions, own, f"[{section}]")

    @staticmethod
    def execute(block: Any, stage: "Stage") -> int:
        # An impossible point is not reported by status, because CosmoSIS would print the parameters.
        try:
            if not block.has_value(*REJECTION):
                stage.run(block)
                return 0
        except ImpossiblePoint as cause:
            stage.analysis.rejections[str(cause)] += 1
            block.put_string(*REJECTION, str(cause))
        if stage.has_likelihood:
            stage.report_likelihood(block, -math.inf)
        return 0


def _begin_analysis(pipeline: Any) -> None:
    """Gather the options of all of a pipeline's stages, and build their one likelihood."""
    ini, stages, own_modules = pipeline.options, dict[str, Any](), list[str]()
    for module in pipeline.modules:
        setup, execute = internals.entry_points(module)
        owner: Any = getattr(setup, "__self__", None)
        stage = owner if isinstance(owner, type) and issubclass(owner, Stage) else None
        if stage and stage.name in (each.name for each in stages.values() if each):
            raise InputError(f"[pipeline] modules: the {stage.name} stage is there twice; keep one")
        stages[module.name] = stage
        if stage and execute is Stage.execute and stage.__module__.startswith(f"{__package__}."):
            own_modules.append(module.name)
    ours = {section: stage for section, stage in stages.items() if stage}
    if {MASS_CALIBRATION, AVERAGE_PROFILES} <= {stage.name for stage in ours.values()}:
        raise InputError(
            "[pipeline] modules: the mass_calibration and average_profiles stages use the same richness "
            "and shear, which would count twice; keep one"
        )
    schema, merged, first = Settings, dict[str, Any](), dict[str, Any]()
    for section, stage in ours.items():
        given, own = stage.read_options(ini, section)
        values = dict(validated(stage.schema, given, f"[{section}]")) | dict(own)
        first, merged = first or values, merged | given
        schema = stage.schema if issubclass(stage.schema, schema) else schema
        for name in COMMON_OPTIONS:
            if values[name] != first[name]:
                raise InputError(
                    f"[{section}] {name} differs from the earlier stages'; set it once, in [DEFAULT]"
                )
    if not first:
        raise InputError("[pipeline] modules: a module's setup must be that of one of our stages itself")
    check_placement(ini, [*Settings.model_fields, *_StageOptions.model_fields])
    internals.adopt(pipeline)
    if not any("follow_up" in stage.options for stage in ours.values()):  # it still says what `masses` uses
        merged["follow_up"] = given_options(ini, "DEFAULT", ["follow_up"]).get("follow_up")
    settings = validated(schema, merged, "options")
    pipeline.analysis = Analysis(pipeline, first["dataset"], settings, stages, own_modules)
    check_priors_are_used(pipeline)
    # The test sampler would remark that it cannot resume.
    if not ini.has_option("runtime", "resume") and ini.get("runtime", "sampler", fallback="test") != "test":
        ini.read_dict({"runtime": {"resume": "T"}})
    internals.watch(pipeline)
