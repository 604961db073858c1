"""The Tinker mass function."""

from typing import Any

from spt_des_likelihood.cosmology.mass_function import tinker_mass_function
from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import MASS_FUNCTION, VARIANCE, read_background, read_variance
from spt_des_likelihood.stages.stage import Stage, StageSettings


class MassFunctionStage(Stage):
    name = "mass_function"

    def __init__(self, analysis: Analysis, settings: StageSettings) -> None:
        super().__init__(analysis, settings)
        self.needs_stage("cosmology")

    def run(self, block: Any) -> None:
        self.analysis.supply_cosmology(block)
        ln_mass_function = tinker_mass_function(
            read_variance(block),
            read_background(block),
            omega_m=block.get_double(VARIANCE, "omega_m"),
            omega_cb=block.get_double(VARIANCE, "omega_cb"),
            overdensity=self.analysis.dataset.survey.manifest.overdensity,
        )
        block.put_double_array_nd(MASS_FUNCTION, "ln_dndlnm", ln_mass_function)
