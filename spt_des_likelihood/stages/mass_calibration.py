"""The cluster-by-cluster mass-calibration likelihood."""

from typing import Any

from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import LENSING, MASS_CALIBRATION
from spt_des_likelihood.stages.stage import Stage


class MassCalibrationStage(Stage):
    name = MASS_CALIBRATION
    options = ("integrator", "seed", "follow_up")
    has_likelihood = True

    def __init__(self, analysis: Analysis, options: Any) -> None:
        super().__init__(analysis, options)
        self.needs_stage("mass_function")
        if self.likelihood.shear:
            self.needs_stage("lensing")
        self.will_read(self.likelihood.sections)
        analysis.check_data()

    def _read_curves(self, block: Any) -> dict[str, Floats]:
        return {term.name: block.get_double_array_nd(LENSING, term.name) for term in self.likelihood.shear}

    def run(self, block: Any) -> None:
        state = self.state(block, self.parameters(block), self.take(block, "curves", self._read_curves))
        terms = self.likelihood.calibration(state, self.ln_rates(block))
        self.report_likelihood(block, float(terms.sum()), terms)
