"""The abundance likelihood."""

from typing import Any

import numpy as np

from spt_des_likelihood.likelihood.abundance import RateGrids
from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import ABUNDANCE
from spt_des_likelihood.stages.stage import Stage

GRIDS = "abundance_grids"


class AbundanceStage(Stage):
    name = ABUNDANCE
    options = ("save_grids",)
    has_likelihood = True

    def __init__(self, analysis: Analysis, options: Any) -> None:
        super().__init__(analysis, options)
        self.needs_stage("mass_function")
        self.will_read(self.likelihood.abundance.sections)
        observables, accuracy = self.likelihood.observables, analysis.settings.accuracy
        self._grids = RateGrids(observables, accuracy=accuracy) if options.save_grids else None

    def run(self, block: Any) -> None:
        result = self.likelihood.abundance(state := self.state(block, self.parameters(block), {}))
        terms = np.append(result.cluster_terms, result.candidate_terms)
        self.report_likelihood(block, result.ln_likelihood, terms)
        block.put_double(ABUNDANCE, "expected_count", result.expected_count)
        block.put_double_array_1d(ABUNDANCE, "field_counts", result.field_counts)
        block.put_double_array_1d(ABUNDANCE, "ln_rates", result.ln_rates)
        self.hand_on(ln_rates=result.ln_rates)
        if self._grids:
            block.put_double_array_1d(GRIDS, "z", self._grids.redshift)
            for field, grid in enumerate(self._grids(state)):
                name = self.analysis.dataset.survey.fields.name[field]
                block.put_string(GRIDS, f"field_{field}", name.encode("ascii", "backslashreplace").decode())
                block.put_double_array_1d(GRIDS, f"xi_{field}", self._grids.xi[field])
                block.put_double_array_nd(GRIDS, f"d2n_dxi_dz_{field}", grid)
