"""The halo mass function."""

import itertools
from contextlib import suppress
from typing import Any

from spt_des_likelihood.cosmology.halos import GROWTH
from spt_des_likelihood.cosmology.parameters import cosmology_from
from spt_des_likelihood.errors import ImpossiblePoint, blaming
from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import read_theory, write_mass_function
from spt_des_likelihood.stages.stage import Stage


class MassFunctionStage(Stage):
    name = "mass_function"

    def __init__(self, analysis: Analysis, options: Any) -> None:
        super().__init__(analysis, options)
        self.needs_stage("cosmology")
        halos = self.likelihood.halos
        analysis.require(halos.fit.sections)
        self.will_read(halos.sections)
        if halos.fit.caveat:
            print(f"Mass function {halos.fit.name}: {halos.fit.caveat}")
        if halos.fit.ranges:
            with blaming(analysis.values_file):
                known = map(self._known_at, analysis.cosmological_corners())
                halos.check_range("the prior", itertools.product(analysis.limits, known))

    def _known_at(self, corner: dict[str, float]) -> dict[str, float]:
        """The cosmological quantities that follow from these values, without running a Boltzmann code."""
        known = corner
        with suppress(KeyError, ImpossiblePoint):  # another module may spell the cosmology in its own way
            known = cosmology_from(corner).quantities | corner
            if self.analysis.is_emulated and "sigma_8" not in corner:
                known["sigma_8"] = self.likelihood.solver(corner).variance.sigma_8
        return known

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
