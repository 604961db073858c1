"""What the stages of one pipeline share: the dataset, the parameters and the rejections."""

import itertools
from collections import Counter
from collections.abc import Collection
from functools import cached_property
from typing import Any

from cosmosis.runtime import Inifile

from spt_des_likelihood.cosmology import design
from spt_des_likelihood.cosmology.parameters import NAMES, cosmology_from
from spt_des_likelihood.cosmology.parameters import SECTION as COSMOLOGY
from spt_des_likelihood.dataset.folder import read_dataset
from spt_des_likelihood.errors import ImpossiblePoint, InputError, blaming, suggestion
from spt_des_likelihood.likelihood.settings import Settings
from spt_des_likelihood.likelihood.shear import ShearLikelihood
from spt_des_likelihood.model import parameters
from spt_des_likelihood.model.population import Parameters


def _is_ours(module: Any) -> bool:
    return str(getattr(module.setup_function, "__module__", "")).startswith(f"{__package__}.")


class Analysis:
    """Made by the first stage to be set up. It checks the pipeline's parameters as a whole."""

    def __init__(self, pipeline: Any, folder: str, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        self.dataset = settings.applied_to(read_dataset(folder))
        print(f"Dataset {folder}: {self.dataset}", *self.dataset.notes, sep="\n")
        self.rejections: Counter[str] = Counter()
        #: The names of the stages set up so far.
        self.stages: list[str] = []
        self.values_file = pipeline.values_filename or "the values"
        self._given: dict[str, dict[str, Any]] = {}
        for parameter in pipeline.parameters:
            self._given.setdefault(parameter.section.lower(), {})[parameter.name.lower()] = parameter
        #: Whether modules of other packages may read parameters too.
        self.shared = not all(map(_is_ours, pipeline.modules))
        with blaming(self.values_file):
            parameters.check_names(self._given, self.dataset.survey, shared=self.shared)
            parameters.check_complete(self._given, ())
            for end in (0, 1):
                limits = {section: {name: each.limits[end] for name, each in given.items()} for section, given in self._given.items()}
                parameters.check_values(limits)
        self._check_priors(pipeline)

    @cached_property
    def shear(self) -> ShearLikelihood:
        return ShearLikelihood(self.dataset, accuracy=self.settings.accuracy)

    def require(self, sections: Collection[str]) -> None:
        with blaming(self.values_file):
            parameters.check_complete(self._given, sections)

    def names(self, sections: Collection[str]) -> dict[str, list[tuple[str, bool]]]:
        """Our parameters in those `sections` that exist, each with whether it is given as an integer."""
        known = parameters.known_parameters(self.dataset.survey)
        return {
            section: [(name, isinstance(each.start, int)) for name, each in given.items() if name in known[section]]
            for section, given in self._given.items()
            if section in sections
        }

    @property
    def start(self) -> Parameters:
        """The point that the values file starts from."""
        known = parameters.known_parameters(self.dataset.survey)
        return {s: {n: float(self._given[s][n].start) for n, _ in names} for s, names in self.names(known).items()}

    def is_fixed(self, section: str) -> bool:
        return all(parameter.is_fixed() for parameter in self._given.get(section, {}).values())

    def check_emulator_range(self) -> None:
        """Every derived parameter is monotonic in the given ones, so the corners of the prior decide."""
        limits = {name: set(map(float, p.limits)) for name, p in self._given[COSMOLOGY].items() if name in NAMES}
        with blaming(self.values_file):
            for corner in itertools.product(*limits.values()):
                try:
                    design.check_range(cosmology_from(dict(zip(limits, corner, strict=True))))
                except ImpossiblePoint as cause:
                    raise InputError(f"in a corner of the prior {cause}; narrow the prior") from None

    def _check_priors(self, pipeline: Any) -> None:
        """CosmoSIS ignores a prior on a parameter that the values lack, so a slip would go unseen."""
        declared = [f"{parameter.section}--{parameter.name}" for parameter in pipeline.parameters]
        known = parameters.known_parameters(self.dataset.survey)
        for source in pipeline.priors_files:
            for (section, name), _ in Inifile(source, print_include_messages=False):
                key = f"{section}--{name}"
                if key not in declared and (not self.shared or section.lower() in known.keys() - {COSMOLOGY}):
                    raise InputError(f"{source}: a prior on '{key}', which is not in the values; {suggestion(key, declared)}")
