"""The lensing model: the likelihood of each shear profile as a curve in the lensing mass."""

from typing import Any

from spt_des_likelihood.likelihood.observables import des_shear
from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import LENSING, read_background
from spt_des_likelihood.stages.stage import Stage, StageSettings


class LensingStage(Stage):
    name = "lensing"

    def __init__(self, analysis: Analysis, settings: StageSettings) -> None:
        super().__init__(analysis, settings)
        self.needs_stage("cosmology")
        self._shear = analysis.shear if des_shear.NAME in analysis.dataset.follow_up else None

    def run(self, block: Any) -> None:
        if self._shear:
            block.put_double_array_nd(LENSING, des_shear.NAME, self._shear(read_background(block)))
