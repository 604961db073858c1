"""Distances and sigma(M, z)."""

import math
from typing import Any

from spt_des_likelihood.cosmology.parameters import COSMOLOGY, COSMOLOGY_SECTION
from spt_des_likelihood.errors import ImpossiblePoint, InputError, blaming
from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import write_cosmology
from spt_des_likelihood.stages.stage import Stage


class CosmologyStage(Stage):
    name = "cosmology"
    options = ("power",)

    def __init__(self, analysis: Analysis, options: Any) -> None:
        super().__init__(analysis, options)
        self.will_read([COSMOLOGY_SECTION])
        if analysis.is_emulated:
            analysis.check_emulator_range()
        with blaming(analysis.values_file):
            try:
                self.likelihood.solver(analysis.start[COSMOLOGY])
            except ImpossiblePoint as cause:
                raise InputError(f"[{COSMOLOGY}] starts at an impossible point: {cause}") from None

    def run(self, block: Any) -> None:
        values = self.parameters(block)[COSMOLOGY]
        solution = self.likelihood.solver(values)
        write_cosmology(block, solution)
        self.hand_on(theory=solution.theory, background=solution.background)
        derived = {
            "sigma_8": solution.variance.sigma_8,
            "s_8": solution.s_8,
            "log1e10as": math.log(1e10 * solution.a_s),
            "omega_m": solution.cosmology.omega_m,
        }
        for name in derived.keys() - values.keys():
            if self.analysis.wants(COSMOLOGY, name) and not (
                self.analysis.shared and block.has_value(COSMOLOGY, name)
            ):
                block[COSMOLOGY, name] = derived[name]
