"""The whole likelihood in one call, with average profiles as its mass calibration."""

from os import PathLike
from typing import Any

import numpy as np

from spt_des_likelihood.cosmology.halos import Universe
from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.dataset.documents import validated
from spt_des_likelihood.likelihood.full import ClusterLikelihood
from spt_des_likelihood.likelihood.parameters import checked
from spt_des_likelihood.likelihood.settings import Settings
from spt_des_likelihood.likelihood.stacked.calibration import AverageProfileCalibration, StackedResult
from spt_des_likelihood.likelihood.stacked.settings import StackSettings
from spt_des_likelihood.model.population import Parameters
from spt_des_likelihood.numerics.arrays import Floats


class AllSettings(Settings, StackSettings):
    """So that a misspelt option is compared with the names of both."""


class AverageProfileLikelihood(ClusterLikelihood):
    """The `options` are the fields of `Settings` and of `StackSettings`.

    In an `Evaluation`, the clusters of a stack have equal shares of its term.
    """

    def __init__(self, dataset: Dataset | str | PathLike[str], **options: Any) -> None:
        self.options = validated(AllSettings, options, "options")
        super().__init__(dataset, **{name: options[name] for name in options.keys() & Settings.model_fields})
        self.calibration = AverageProfileCalibration(self.dataset, self.settings, self.options)
        if not self.options.has_usual_model:  # then there is no model for one cluster's DES shear
            self.lensing.des = None

    def checked(self, values: Parameters) -> Parameters:
        return checked(values, self.dataset.survey, self.calibration.sections)

    def stacked(self, values: Parameters) -> StackedResult:
        """The mass calibration alone, in its parts. Blinding applies to the values and to the masses."""
        parameters, factor = self.behind_blinding(values)
        result = self.calibration(parameters, self.universe(parameters))
        return result._replace(
            masses=result.masses._replace(mean=result.masses.mean + np.log(factor("mass")))
        )

    def _calibration_terms(self, parameters: Parameters, universe: Universe, ln_rates: Floats) -> Floats:
        result, stack = self.calibration(parameters, universe, ln_rates), self.calibration.stacks.stack
        result.cluster_terms[self.calibration.annuli.model.lenses] += (
            result.stack_terms / np.bincount(stack)
        )[stack]
        return result.cluster_terms
