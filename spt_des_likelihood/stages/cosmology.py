"""Distances and sigma(M, z)."""

import math
from typing import Any

from spt_des_likelihood.cosmology.parameters import SECTION
from spt_des_likelihood.cosmology.solver import CosmologySolver
from spt_des_likelihood.errors import ImpossiblePoint, InputError, blaming
from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import write_cosmology
from spt_des_likelihood.stages.stage import Stage, StageSettings


class CosmologyStage(Stage):
    name = "cosmology"
    options = ("power",)

    def __init__(self, analysis: Analysis, settings: StageSettings) -> None:
        super().__init__(analysis, settings)
        self.will_read([SECTION])
        self._solve = CosmologySolver(settings.power)
        self.is_emulated = settings.power == "emulator"
        if self.is_emulated:
            analysis.check_emulator_range()
        with blaming(analysis.values_file):
            try:
                self._solve(analysis.start[SECTION])
            except ImpossiblePoint as cause:
                raise InputError(f"[{SECTION}] starts at an impossible point: {cause}") from None

    def run(self, block: Any) -> None:
        values = self.parameters(block)[SECTION]
        solution = self._solve(values)
        write_cosmology(block, solution)
        derived = {
            "sigma_8": solution.variance.sigma_8,
            "s_8": solution.s_8,
            "log1e10as": math.log(1e10 * solution.a_s),
            "omega_m": solution.cosmology.omega_m,
        }
        for name in derived.keys() - values.keys():
            if self.analysis.wants(SECTION, name) and not (
                self.analysis.shared and block.has_value(SECTION, name)
            ):
                block[SECTION, name] = derived[name]
