"""The lensing model: the likelihood of each shear profile as a curve in the lensing mass."""

from typing import Any

from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import LENSING, read_background
from spt_des_likelihood.stages.stage import Stage


class LensingStage(Stage):
    name = "lensing"

    def __init__(self, analysis: Analysis, options: Any) -> None:
        super().__init__(analysis, options)
        self.needs_stage("cosmology")
        self.will_read([section for term in self.likelihood.shear for section in term.curve_sections])

    def run(self, block: Any) -> None:
        self.analysis.supply_cosmology(block)
        curves = self.likelihood.curves(
            self.parameters(block), self.take(block, "background", read_background)
        )
        for name, table in curves.items():
            block.put_double_array_nd(LENSING, name, table)
        self.hand_on(curves=curves)
