"""The member contamination against redshift, and its model-free check (B Fig. 9)."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from spt_des_likelihood.calibration.contamination.decomposition import DecompositionFit
from spt_des_likelihood.calibration.contamination.member_excess import Excess, excess_table
from spt_des_likelihood.calibration.step import panels
from spt_des_likelihood.lensing.wide.members import member_fraction
from spt_des_likelihood.lensing.wide.miscentering import PIVOT_RICHNESS
from spt_des_likelihood.numerics.arrays import Floats


def contamination_figure(fits: Mapping[str, DecompositionFit], stacks: list[Excess], edges: Floats) -> Figure:
    """Draw f_cl(z) of the `fits`, by their labels, and the `stacks`, whose histograms have these `edges`."""
    figure, (evolution, check, members) = panels(1, 3)
    for label, fit in fits.items():
        lenses = fit.model.lenses.redshift[fit.model.histograms.lens]
        redshift, ones = np.linspace(lenses.min(), lenses.max(), 80), np.ones(80)
        where = {"radius": ones, "richness": PIVOT_RICHNESS * ones, "miscentering_radius": 0 * ones}
        models = map(fit.model.contamination, fit.samples[::5])
        curves = [member_fraction(each, redshift=redshift, **where) for each in models]
        low, middle, high = np.percentile(curves, [2.5, 50, 97.5], axis=0)
        (line,) = evolution.plot(redshift, middle, label=label)
        evolution.fill_between(redshift, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    evolution.set_title("At 1 Mpc/h and richness 60 (95% bands)")
    evolution.set(xlabel="cluster redshift", ylabel="member fraction", ylim=(0, None))
    evolution.legend()

    columns = excess_table(stacks)
    check.errorbar(columns["model_fraction"], columns["fraction"], columns["error"], fmt="o", markersize=4)
    check.axline((0, 0), slope=1, color="0.7", zorder=0)
    check.set_title("Stacks in redshift, richness and radius")
    check.set(xlabel="fitted fraction", ylabel="model-free fraction")

    edges = np.append(0, edges)
    widths = np.diff(edges)
    for place, each in enumerate(sorted(stacks, key=lambda stack: -stack.model_fraction / stack.error)[:3]):
        label = f"z = {each.redshift:.2f}, richness {each.richness:.0f}, {each.radius:.1f} Mpc/h"
        members.stairs(each.histogram[:-1] / widths, edges, color=f"C{place}", label=label)
        fitted = each.model_histogram[:-1] / widths
        members.plot(edges[1:] - widths / 2, fitted, color=f"C{place}", linewidth=0.8)
    members.set(title="Model-free (steps) and fitted (lines)", xlabel="photo-z", ylabel="members' P(z)")
    if stacks:
        members.legend(fontsize="small")
    return figure
