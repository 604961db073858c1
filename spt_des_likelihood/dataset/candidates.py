"""SZ detections that follow-up has not confirmed: each is noise, or a cluster too distant to be seen."""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.dataset.survey import Survey
from spt_des_likelihood.dataset.tables.table import Table
from spt_des_likelihood.numerics.arrays import Floats, Integers, Strings


class Candidates(NamedTuple):
    name: Strings
    field: Integers
    xi: Floats
    redshift_limit: Floats  #: a cluster below this redshift would have been confirmed


NO_CANDIDATES = Candidates(np.empty(0, dtype=str), np.empty(0, dtype=np.int64), np.empty(0), np.empty(0))


def read_candidates(table: Table, survey: Survey, cluster_names: Strings) -> Candidates:
    """Check the table of candidates against the survey's fields and the confirmed clusters."""
    table.label = "name"
    fields = survey.fields
    field = table.references("field", fields.name, "field")
    candidates = Candidates(
        table.unique_text("name"),
        field,
        survey.selected_xi(table, field),
        table.numbers("redshift_limit", within=(0, 10)),
    )
    table.require(
        ~np.isin(np.char.lower(candidates.name), np.char.lower(cluster_names)),
        "this name is among the clusters too; remove or rename one",
    )
    table.require(
        fields.richness_cut[field] < 0, "the field selects on richness, so it has no unconfirmed candidates"
    )
    table.require(
        np.isfinite(fields.false_alpha[field] * fields.false_beta[field]),
        "the field has no rate of false detections; give it 'false_alpha' and 'false_beta'",
    )
    table.require(
        (fields.false_alpha[field] > 0) | (candidates.redshift_limit < survey.manifest.redshift_range[1]),
        "the candidate can be neither false nor a cluster in the redshift_range; remove it",
    )
    return candidates
