"""The lensing model: the likelihood of each shear profile as a curve in the lensing mass."""

from typing import Any

from spt_des_likelihood.lensing.pointed.pointed_shear import section_of
from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import LENSING, read_background
from spt_des_likelihood.stages.stage import Stage, StageSettings


class LensingStage(Stage):
    name = "lensing"

    def __init__(self, analysis: Analysis, settings: StageSettings) -> None:
        super().__init__(analysis, settings)
        self.needs_stage("cosmology")
        self._curves = analysis.lensing
        self.will_read(list(map(section_of, analysis.dataset.pointed)))

    def run(self, block: Any) -> None:
        self.analysis.supply_cosmology(block)
        for name, curves in self._curves(self.parameters(block), read_background(block)).items():
            block.put_double_array_nd(LENSING, name, curves)
