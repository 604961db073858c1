"""The mass-calibration likelihood from average matter profiles."""

from typing import Any

from cosmosis.runtime import LikelihoodPipeline

from spt_des_likelihood.errors import InputError, blaming
from spt_des_likelihood.lensing.pointed.pointed_shear import section_of
from spt_des_likelihood.likelihood.parameters import OPTIONAL_SECTIONS
from spt_des_likelihood.likelihood.stacked.calibration import AverageProfileCalibration
from spt_des_likelihood.likelihood.stacked.settings import StackSettings
from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import ABUNDANCE, AVERAGE_PROFILES, read_universe
from spt_des_likelihood.stages.mass_calibration import MassCalibrationStage
from spt_des_likelihood.stages.stage import Stage, StageSettings


class _Settings(StageSettings, StackSettings):
    pass


class AverageProfilesStage(Stage):
    name = "average_profiles"
    options = ("follow_up", *StackSettings.model_fields)
    schema = _Settings
    has_likelihood = True

    def __init__(self, analysis: Analysis, settings: _Settings) -> None:
        super().__init__(analysis, settings)
        modules = LikelihoodPipeline.pipeline_being_set_up[-1].modules
        if any(module.setup_function == MassCalibrationStage.setup for module in modules):
            raise InputError(
                "[pipeline] modules: the mass_calibration and average_profiles stages use the same richness "
                "and shear, which would count twice; keep one"
            )
        self.needs_stage("mass_function")
        self._follows_abundance = "abundance" in analysis.stages
        dataset = settings.applied_to(analysis.dataset)
        with blaming(f"[{self.name}]"):
            self._calibration = AverageProfileCalibration(dataset, settings, settings)
        print(f"Average profiles: {self._calibration}")
        analysis.require(self._calibration.sections)
        self.will_read([*self._calibration.sections, *OPTIONAL_SECTIONS, *map(section_of, dataset.pointed)])

    def run(self, block: Any) -> None:
        ln_rates = block.get_double_array_1d(ABUNDANCE, "ln_rates") if self._follows_abundance else None
        result = self._calibration(self.parameters(block), read_universe(block), ln_rates)
        self.report_likelihood(block, result.ln_likelihood)
        block.put_double_array_1d(AVERAGE_PROFILES, "cluster_terms", result.cluster_terms)
        block.put_double_array_1d(AVERAGE_PROFILES, "stack_terms", result.stack_terms)
        block.put_double_array_1d(AVERAGE_PROFILES, "residuals", result.fit.whitened.ravel())
