"""The life of a stage: reading its options, running and rejecting points."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, ClassVar, Self

from cosmosis.datablock import option_section
from cosmosis.runtime import LikelihoodPipeline

from spt_des_likelihood.dataset.documents import validated
from spt_des_likelihood.dataset.variants import Variant
from spt_des_likelihood.errors import ImpossiblePoint, InputError, suggestion
from spt_des_likelihood.likelihood.settings import Settings
from spt_des_likelihood.model.population import Parameters
from spt_des_likelihood.stages import interception
from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import LIKELIHOODS, REJECTION
from spt_des_likelihood.stages.ini_checks import check_placement, check_priors_are_used
from spt_des_likelihood.stages.pipeline import GuardedPipeline
from spt_des_likelihood.stages.runs.failures import as_set_up_error

#: Options that every stage takes, and on which all must agree. They belong in [DEFAULT].
_COMMON_OPTIONS = ("dataset", "blinding_key", "accuracy", "threads", *Variant.model_fields)
_COSMOSIS_OPTIONS = ("file", "setup", "function", "cleanup")


def _adopt_importer() -> None:
    """CosmoSIS imports a pipeline's modules before it reads the values and priors, and sets them up after."""
    if pipeline := next(interception.callers(LikelihoodPipeline), None):
        GuardedPipeline.adopt(pipeline)


_adopt_importer()


def _resume_by_default(ini: Any) -> None:
    """But for the test sampler, of which CosmoSIS would remark that it cannot."""
    if not ini.has_option("runtime", "resume") and ini.get("runtime", "sampler", fallback="test") != "test":
        ini.read_dict({"runtime": {"resume": "T"}})


class StageSettings(Settings):
    dataset: str
    save_grids: bool = False


class Stage(ABC):
    """A module's shim exports `setup` and `execute` of a subclass."""

    name: ClassVar[str]
    #: The options of this stage alone.
    options: ClassVar[tuple[str, ...]] = ()
    #: The schema that holds them.
    schema: ClassVar[type[StageSettings]] = StageSettings
    #: Whether it reports a likelihood, under its `name`.
    has_likelihood: ClassVar[bool] = False

    def __init__(self, analysis: Analysis, settings: StageSettings) -> None:
        self.analysis = analysis
        self._names: dict[str, list[tuple[str, bool]]] = {}
        self._defaulted: list[tuple[str, str]] = []

    @abstractmethod
    def run(self, block: Any) -> None:
        """Read the block and write to it. May raise `ImpossiblePoint`."""

    def will_read(self, sections: Collection[str]) -> None:
        self._names = self.analysis.names(sections)
        self._defaulted = self.analysis.defaulted(sections) if self.analysis.shared else []

    def parameters(self, block: Any) -> Parameters:
        """The values in the sections given to `will_read`."""
        values = {
            section: {
                name: float(block[section, name]) if whole else block.get_double(section, name)
                for name, whole in names
            }
            for section, names in self._names.items()
        }
        for section, name in self._defaulted:  # another module may have written it
            if block.has_value(section, name):
                values.setdefault(section, {})[name] = float(block[section, name])
        return values

    def needs_stage(self, name: str) -> None:
        if name not in self.analysis.stages and not self.analysis.shared:
            raise InputError(f"[pipeline] modules: put the {name} stage before the {self.name} stage")

    def report_likelihood(self, block: Any, value: float) -> None:
        if not value < math.inf:
            raise FloatingPointError(f"the {self.name} likelihood is {value}")
        block.put_double(LIKELIHOODS, f"{self.name}_like", value)

    @classmethod
    def setup(cls, options: Any) -> Self:
        pipeline = LikelihoodPipeline.pipeline_being_set_up[-1]
        section = LikelihoodPipeline.module_being_set_up[-1]
        with as_set_up_error():
            settings = cls._read_settings(options, pipeline.options, section)
            if not hasattr(pipeline, "analysis"):
                common = Settings(**{name: getattr(settings, name) for name in _COMMON_OPTIONS[1:]})
                check_placement(pipeline.options, StageSettings.model_fields)
                GuardedPipeline.adopt(pipeline)
                pipeline.analysis = Analysis(pipeline, settings.dataset, common)
                check_priors_are_used(pipeline)
                _resume_by_default(pipeline.options)
                interception.watch(pipeline)
            analysis = pipeline.analysis
            first = {"dataset": analysis.folder} | analysis.settings.model_dump()
            for name in _COMMON_OPTIONS:
                if getattr(settings, name) != first[name]:
                    raise InputError(
                        f"[{section}] {name} differs from the earlier stages'; set it once, in [DEFAULT]"
                    )
            stage = cls(analysis, settings)
        analysis.stages.append(cls.name)
        analysis.likelihoods += [cls.name] * cls.has_likelihood
        return stage

    @classmethod
    def _read_settings(cls, options: Any, ini: Any, section: str) -> StageSettings:
        known = (*_COMMON_OPTIONS, *cls.options)
        for name, _ in ini.items(section, raw=True, defaults=False):
            if name not in known and name not in _COSMOSIS_OPTIONS:
                raise InputError(f"[{section}]: unknown option '{name}'; {suggestion(name, known)}")
        given = {name: ini.get(section, name, fallback="").strip("'\" ") for name in known}
        for name in filter(given.get, known):
            options[option_section, name]  # CosmoSIS warns about an option that was not read
        return validated(cls.schema, {name: value for name, value in given.items() if value}, f"[{section}]")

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
