"""The mass-calibration likelihood from average matter profiles."""

from typing import Any

from spt_des_likelihood.errors import blaming
from spt_des_likelihood.likelihood.settings import Settings
from spt_des_likelihood.likelihood.stacked.calibration import StackedCalibration
from spt_des_likelihood.likelihood.stacked.settings import StackSettings
from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import AVERAGE_PROFILES, read_background
from spt_des_likelihood.stages.stage import Stage


class AverageProfilesStage(Stage):
    name = AVERAGE_PROFILES
    options = ("follow_up", *sorted(StackSettings.model_fields.keys() - Settings.model_fields.keys()))
    schema = StackSettings
    has_likelihood = True

    def __init__(self, analysis: Analysis, options: Any) -> None:
        super().__init__(analysis, options)
        self.needs_stage("mass_function")
        with blaming(f"[{self.name}]"):
            stacked = self.likelihood.calibration
        assert isinstance(stacked, StackedCalibration)
        self._stacked = stacked
        print(f"Average profiles: {stacked}")
        self.will_read(self.likelihood.sections)
        analysis.check_data()

    def run(self, block: Any) -> None:
        parameters = self.parameters(block)
        curves = self.likelihood.curves(parameters, self.take(block, "background", read_background))
        result = self._stacked.in_parts(self.state(block, parameters, curves), self.ln_rates(block))
        self.report_likelihood(block, result.ln_likelihood, result.cluster_terms)
        block.put_double_array_1d(AVERAGE_PROFILES, "stack_terms", result.stack_terms)
        block.put_double_array_1d(AVERAGE_PROFILES, "residuals", result.fit.whitened.ravel())
