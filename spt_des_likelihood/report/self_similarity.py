"""The figure of a simulation's self-similarity: S Fig. 1, 2 and 3, one in each row."""

from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure

from spt_des_likelihood.calibration.model_profile.self_similarity import SelfSimilarity
from spt_des_likelihood.report.figures import PER_SQUARE_PARSEC, PHYSICAL_AXES, RESCALED_AXES, new_panels


def self_similarity_figure(found: SelfSimilarity) -> Figure:
    """Rows of Delta Sigma in h Msun / pc^2, the same rescaled, its ratio to the mean, and its variation."""
    figure, panels = new_panels(8, 2)
    physical, rescaled, edges = found.physical, found.rescaled, np.log10(found.mass_edges)
    redshifts = [f"z = {each:g}" for each in found.redshifts]
    masses = [f"log M = {low:.2f}-{high:.2f}" for low, high in pairwise(edges)]
    middle_z, middle_mass = len(redshifts) // 2, len(masses) // 2
    columns = (
        ("redshift", redshifts, physical.by_cell[:, middle_mass], masses[middle_mass], rescaled.by_redshift),
        ("mass", masses, physical.by_cell[middle_z], redshifts[middle_z], rescaled.by_mass),
    )
    for column, (name, labels, in_physical, held, in_rescaled) in enumerate(columns):
        before, after, ratio, variation = panels[column::2]
        before.loglog(physical.radius, PER_SQUARE_PARSEC * in_physical.T)
        before.set(title=f"By {name}, at {held}", **PHYSICAL_AXES)
        before.legend(labels, fontsize="small")
        after.loglog(rescaled.radius, in_rescaled.T)
        after.set(title=f"Rescaled, by {name}", **RESCALED_AXES)
        ratio.semilogx(rescaled.radius, (in_rescaled / np.ma.masked_invalid(in_rescaled).mean(axis=0)).T)
        ratio.set(xlabel=RESCALED_AXES["xlabel"], ylabel="ratio to their mean")

        averages, axes = ((physical, PHYSICAL_AXES), (rescaled, RESCALED_AXES))[column]
        variation.semilogx(averages.radius, 100 * np.transpose(averages.variation))
        variation.set(xlabel=axes["xlabel"], ylabel="variation [%]", ylim=(0, None))
        variation.legend(["with redshift", "with mass"], fontsize="small")
    return figure
