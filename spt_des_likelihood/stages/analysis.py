"""What the stages of one pipeline share: the dataset, the parameters and the rejections."""

import itertools
from collections import Counter
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

from spt_des_likelihood.blinding.offsets import is_derived
from spt_des_likelihood.cosmology.halos import GROWTH_SECTION
from spt_des_likelihood.cosmology.parameters import DEFAULTS, NAMES, check_spellings, cosmology_from
from spt_des_likelihood.cosmology.parameters import SECTION as COSMOLOGY
from spt_des_likelihood.cosmology.power import design
from spt_des_likelihood.dataset.digests import digest, file_or_text
from spt_des_likelihood.dataset.folder import read_dataset
from spt_des_likelihood.errors import ImpossiblePoint, InputError, blaming, suggestion
from spt_des_likelihood.lensing.pointed.pointed_shear import section_of
from spt_des_likelihood.likelihood import parameters
from spt_des_likelihood.likelihood.lensing import LensingCurves
from spt_des_likelihood.likelihood.settings import Settings, salt_for
from spt_des_likelihood.model.population import CORRELATION_SECTION, Parameters
from spt_des_likelihood.stages.block import ABUNDANCE, DERIVED, DISTANCES, LIKELIHOODS, write_cosmology
from spt_des_likelihood.stages.standard_library import StandardCosmology


def _stage_name(module: Any) -> str | None:
    """None for a module that is not ours."""
    is_ours = str(getattr(module.setup_function, "__module__", "")).startswith(f"{__package__}.")
    return module.setup_function.__self__.name if is_ours else None


def _others_digest(pipeline: Any) -> str:
    """Of the modules that are not ours, with their options."""
    ini, names = pipeline.options, [each.name for each in pipeline.modules if not _stage_name(each)]
    ours = {*Settings.model_fields, "dataset", "chain"}
    shared = {option: text for option, text in ini.items("DEFAULT") if option not in ours}
    sections = [
        shared | dict(ini.items(name, defaults=False) if ini.has_section(name) else []) for name in names
    ]
    options = [{option: file_or_text(text) for option, text in each.items()} for each in sections]
    return digest([names, options, ini.get("pipeline", "likelihoods", fallback="").split()])


class Analysis:
    """Made by the first stage to be set up. It checks the pipeline's parameters as a whole."""

    def __init__(self, pipeline: Any, folder: str, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        self.dataset = settings.applied_to(whole := read_dataset(folder))
        self.key = settings.key_for(self.dataset)
        print(f"Dataset {folder}: {self.dataset}", *self.dataset.notes, sep="\n")
        self.rejections: Counter[str] = Counter()
        #: The names of the stages set up so far, and of those that report a likelihood.
        self.stages: list[str] = []
        self.likelihoods: list[str] = []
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
        #: Those parameters of the values file that are in our sections.
        self.given = {
            (section, name)
            for section, names in self.names(parameters.known_parameters(self.dataset.survey)).items()
            for name, _ in names
        }
        #: Whether modules of other packages may read parameters too.
        self.shared = not all(map(_stage_name, pipeline.modules))
        #: Which offsets blind this pipeline. A published probe would give them away, so it gets its own.
        self.salt = salt_for(whole) + f"-with-{_others_digest(pipeline)}" * self.shared
        #: Whether one of them must supply the cosmology, by whatever parameters it likes.
        self.external_cosmology = self.shared and "cosmology" not in map(_stage_name, pipeline.modules)
        with blaming(self.values_file):
            parameters.check_names(self._given, self.dataset.survey, shared=self.shared)
            lowest, highest = (
                self._point(lambda each: each.limits[0]),
                self._point(lambda each: each.limits[1]),
            )
            if not self.external_cosmology:
                check_spellings(self._given.get(COSMOLOGY, ()))
                parameters.check_values(lowest)
                parameters.check_values(highest)
            parameters.check_possible(highest, with_correlations=self.is_fixed(CORRELATION_SECTION))
        self._check_extra_output()

    @cached_property
    def lensing(self) -> LensingCurves:
        return LensingCurves(self.dataset, self.dataset.follow_up, accuracy=self.settings.accuracy)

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

    def require(self, sections: Collection[str]) -> None:
        with blaming(self.values_file):
            parameters.check_complete(self._given, sections)

    def wants(self, section: str, name: str) -> bool:
        """Whether to write this derived parameter. Under blinding, only an extra output can be concealed."""
        return self.key is None or self.shared or (section, name) in self.extra_output

    def names(self, sections: Collection[str]) -> dict[str, list[tuple[str, bool]]]:
        """Our parameters in those `sections` that exist, each with whether it is given as an integer."""
        known = parameters.known_parameters(self.dataset.survey)
        return {
            section: [
                (name, isinstance(each.start, int)) for name, each in given.items() if name in known[section]
            ]
            for section, given in self._given.items()
            if section in sections
        }

    def defaulted(self, sections: Collection[str]) -> list[tuple[str, str]]:
        """The parameters in `sections` that have a default, and that the values leave out."""
        known = parameters.known_parameters(self.dataset.survey)
        sections_with_defaults = (
            *parameters.OPTIONAL_SECTIONS,
            *parameters.HALO_SECTIONS,
            *map(section_of, self.dataset.pointed),
        )
        optional = {COSMOLOGY: DEFAULTS.keys()} | {
            section: known[section] for section in sections_with_defaults
        }
        return [
            (section, name)
            for section in optional.keys() & sections
            for name in optional[section]
            if name not in self._given.get(section, ())
        ]

    @property
    def start(self) -> Parameters:
        """The point that the values file starts from."""
        return self._point(lambda each: each.start)

    def _point(self, pick: Callable[[Any], float]) -> Parameters:
        ours = self.names(parameters.known_parameters(self.dataset.survey))
        return {
            section: {name: float(pick(self._given[section][name])) for name, _ in names}
            for section, names in ours.items()
        }

    def is_fixed(self, section: str) -> bool:
        return all(parameter.is_fixed() for parameter in self._given.get(section, {}).values())

    def check_emulator_range(self) -> None:
        """Every derived parameter is monotonic in the given ones, so the corners of the prior decide."""
        limits = {
            name: set(map(float, p.limits)) for name, p in self._given[COSMOLOGY].items() if name in NAMES
        }
        with blaming(self.values_file):
            for corner in itertools.product(*limits.values()):
                try:
                    design.check_range(cosmology_from(dict(zip(limits, corner, strict=True))))
                except ImpossiblePoint as cause:
                    raise InputError(f"in a corner of the prior {cause}; narrow the prior") from None

    def _check_extra_output(self) -> None:
        """CosmoSIS fills the column of a misspelt name with NaN."""
        known = [*DERIVED, *(f"{section}/{name}" for section, names in self._given.items() for name in names)]
        bins = len(self.dataset.survey.manifest.halos.growth_parameters)
        known += [f"{GROWTH_SECTION}/sigma_8_{number + 1}" for number in range(bins)]
        for section, name in self.extra_output:
            entry, is_given = f"{section}/{name}", name in self._given.get(section, ())
            shows_only_the_fit = section in (LIKELIHOODS, ABUNDANCE) or name.endswith("_chi2")
            if entry not in known and not name.endswith(("_terms", "_counts", "_rates")) and not self.shared:
                raise InputError(
                    f"[pipeline] extra_output: no stage writes '{entry}'; {suggestion(entry, known)}"
                )
            if self.key and not (is_given or shows_only_the_fit or is_derived((section, name))):
                raise InputError(f"[pipeline] extra_output: '{entry}' could give true values away; remove it")
