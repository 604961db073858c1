"""The halo mass function."""

from typing import Any

from spt_des_likelihood.cosmology.halos import GROWTH_SECTION
from spt_des_likelihood.likelihood.parameters import HALO_SECTIONS
from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import VARIANCE, read_background, read_variance, write_mass_function
from spt_des_likelihood.stages.stage import Stage, StageSettings


class MassFunctionStage(Stage):
    name = "mass_function"

    def __init__(self, analysis: Analysis, settings: StageSettings) -> None:
        super().__init__(analysis, settings)
        self.needs_stage("cosmology")
        self.will_read(HALO_SECTIONS)
        manifest = analysis.dataset.survey.manifest
        self._halos, self._span = manifest.halos, manifest.redshift_range

    def run(self, block: Any) -> None:
        self.analysis.supply_cosmology(block)
        parameters, variance = self.parameters(block), read_variance(block)
        omega_m, omega_cb = block.get_double(VARIANCE, "omega_m"), block.get_double(VARIANCE, "omega_cb")
        universe = self._halos.universe(
            parameters, variance, read_background(block), omega_m=omega_m, omega_cb=omega_cb
        )
        write_mass_function(block, universe)
        if self._halos.growth_edges:
            for number, sigma_8 in enumerate(
                self._halos.binned_sigma_8(parameters, variance, self._span), start=1
            ):
                if self.analysis.wants(GROWTH_SECTION, f"sigma_8_{number}"):
                    block.put_double(GROWTH_SECTION, f"sigma_8_{number}", sigma_8)
