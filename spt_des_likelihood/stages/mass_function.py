"""The halo mass function."""

from typing import Any

from spt_des_likelihood.cosmology.halos import GROWTH
from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import read_theory, write_mass_function
from spt_des_likelihood.stages.stage import Stage


class MassFunctionStage(Stage):
    name = "mass_function"

    def __init__(self, analysis: Analysis, options: Any) -> None:
        super().__init__(analysis, options)
        self.needs_stage("cosmology")
        self.will_read(self.likelihood.halos.sections)

    def run(self, block: Any) -> None:
        self.analysis.supply_cosmology(block)
        parameters = self.parameters(block)
        theory = self.take(block, "theory", read_theory)
        halos = self.likelihood.halos
        write_mass_function(block, universe := halos.universe(parameters, theory))
        self.hand_on(universe=universe)
        if halos.growth_edges:
            span = self.analysis.dataset.survey.manifest.redshift_range
            binned = halos.binned_sigma_8(parameters, theory.variance, span)
            for name, sigma_8 in zip(halos.growth.derived, binned, strict=True):
                if self.analysis.wants(GROWTH.name, name):
                    block.put_double(GROWTH.name, name, sigma_8)
