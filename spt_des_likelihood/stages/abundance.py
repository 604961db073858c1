"""The abundance likelihood."""

from typing import Any

from spt_des_likelihood.likelihood.abundance import Abundance, RateGrids
from spt_des_likelihood.likelihood.parameters import OPTIONAL_SECTIONS
from spt_des_likelihood.stages.analysis import Analysis
from spt_des_likelihood.stages.block import ABUNDANCE, read_universe
from spt_des_likelihood.stages.stage import Stage, StageSettings

GRIDS = "abundance_grids"


class AbundanceStage(Stage):
    name = "abundance"
    options = ("save_grids",)
    has_likelihood = True

    def __init__(self, analysis: Analysis, settings: StageSettings) -> None:
        super().__init__(analysis, settings)
        self.needs_stage("mass_function")
        dataset = analysis.dataset
        self._abundance = Abundance(dataset, accuracy=settings.accuracy)
        self._grids = RateGrids(dataset.survey, accuracy=settings.accuracy) if settings.save_grids else None
        analysis.require(self._abundance.sections)
        self.will_read([*self._abundance.sections, *OPTIONAL_SECTIONS])

    def run(self, block: Any) -> None:
        parameters, universe = self.parameters(block), read_universe(block)
        result = self._abundance(parameters, universe)
        self.report_likelihood(block, result.ln_likelihood)
        block.put_double(ABUNDANCE, "expected_count", result.expected_count)
        block.put_double_array_1d(ABUNDANCE, "field_counts", result.field_counts)
        block.put_double_array_1d(ABUNDANCE, "ln_rates", result.ln_rates)
        if self._grids:
            block.put_double_array_1d(GRIDS, "z", self._grids.redshift)
            for field, grid in enumerate(self._grids(parameters, universe)):
                name = self.analysis.dataset.survey.fields.name[field]
                block.put_string(GRIDS, f"field_{field}", name.encode("ascii", "backslashreplace").decode())
                block.put_double_array_1d(GRIDS, f"xi_{field}", self._grids.xi[field])
                block.put_double_array_nd(GRIDS, f"d2n_dxi_dz_{field}", grid)
