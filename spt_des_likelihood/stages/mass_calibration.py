"""The cluster-by-cluster mass-calibration likelihood."""

from typing import Any

from spt_des_likelihood.dataset.catalogue import DES
from spt_des_likelihood.lensing.pointed.pointed_shear import section_of
from spt_des_likelihood.likelihood.mass_calibration import MassCalibration
from spt_des_likelihood.likelihood.parameters import OPTIONAL_SECTIONS
from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import ABUNDANCE, LENSING, MASS_CALIBRATION, read_universe
from spt_des_likelihood.stages.stage import Stage, StageSettings


class MassCalibrationStage(Stage):
    name = "mass_calibration"
    options = ("integrator", "seed", "follow_up")
    has_likelihood = True

    def __init__(self, analysis: Analysis, settings: StageSettings) -> None:
        super().__init__(analysis, settings)
        dataset = settings.applied_to(analysis.dataset)
        self._curves = [name for name in settings.follow_up_in(dataset) if name in (DES, *dataset.pointed)]
        self.needs_stage("mass_function")
        if self._curves:
            self.needs_stage("lensing")
        self._follows_abundance = "abundance" in analysis.stages
        self._calibration = MassCalibration(dataset, settings, analysis.lensing)
        analysis.require(self._calibration.sections)
        self.will_read([*self._calibration.sections, *OPTIONAL_SECTIONS, *map(section_of, dataset.pointed)])

    def run(self, block: Any) -> None:
        curves = {name: block.get_double_array_nd(LENSING, name) for name in self._curves}
        ln_rates = block.get_double_array_1d(ABUNDANCE, "ln_rates") if self._follows_abundance else None
        terms = self._calibration(self.parameters(block), read_universe(block), curves, ln_rates)
        self.report_likelihood(block, float(terms.sum()))
        block.put_double_array_1d(MASS_CALIBRATION, "cluster_terms", terms)
