"""The model-free check of the member contamination (B Sec. IV.4, last part)."""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.calibration.contamination.decomposition import DecompositionFit
from spt_des_likelihood.numerics.arrays import Floats

#: No member has a photo-z this far behind its cluster.
_BEHIND = 0.5
_RADIUS_EDGES = (0.8, 1.4)  # Mpc/h


class Excess(NamedTuple):
    """A stack of annuli. Its excess is its P(z) less the field's, matched far behind the clusters."""

    redshift: float  #: these three are means
    richness: float
    radius: float
    fraction: float
    error: float
    model_fraction: float
    histogram: Floats  #: the excess in each column of photo-z
    model_histogram: Floats


def member_excess(fit: DecompositionFit) -> list[Excess]:
    """f_cl = 1 - (sources far behind the lens) / (those that the field's P(z) would put there).

    The stacks are thirds of the annuli in redshift, halves in richness, and three ranges of radius.
    """
    histograms, lenses = fit.model.histograms, fit.model.lenses
    lens, counts = histograms.lens, histograms.counts
    redshift, richness, total = lenses.redshift[lens], lenses.richness[lens], counts.sum(axis=1)
    field, behind = histograms.field[lens], np.append(0, histograms.edges) >= redshift[:, None] + _BEHIND
    found, expected = (counts * behind).sum(axis=1), total * (field * behind).sum(axis=1)
    members = (total * fit.model.fraction(fit.peak))[:, None] * fit.model.members(fit.peak)[lens]
    third = np.digitize(redshift, np.quantile(redshift, [1 / 3, 2 / 3]))
    groups = third, richness > np.median(richness), np.digitize(histograms.radius, _RADIUS_EDGES)
    stack, stacks = np.ravel_multi_index(groups, (3, 2, 3)), []
    for rows in stack == np.unique(stack)[:, None]:
        if min(expected[rows].sum(), found[rows].sum(), (total - found)[rows].sum()) < 10:
            continue  # too few to match the two distributions by
        weight, field_share = total[rows], found[rows].sum() / expected[rows].sum()
        chance = found[rows].sum() / weight.sum()
        variance = np.sum(histograms.variance[rows] * (behind[rows] - chance) ** 2)
        stacks.append(
            Excess(
                redshift=np.average(redshift[rows], weights=weight),
                richness=np.average(richness[rows], weights=weight),
                radius=np.average(histograms.radius[rows], weights=weight),
                fraction=1 - field_share,
                error=np.sqrt(variance) / expected[rows].sum(),
                model_fraction=members[rows].sum() / weight.sum(),
                histogram=(counts[rows].sum(axis=0) - field_share * weight @ field[rows]) / weight.sum(),
                model_histogram=members[rows].sum(axis=0) / weight.sum(),
            )
        )
    return stacks


def excess_table(stacks: list[Excess]) -> dict[str, list[float]]:
    """A column for each field but the histograms."""
    return {name: [getattr(x, name) for x in stacks] for name in Excess._fields if "histogram" not in name}
