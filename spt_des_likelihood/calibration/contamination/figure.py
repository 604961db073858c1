"""The member contamination against redshift, and its model-free check (B Fig. 9)."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from spt_des_likelihood.calibration.contamination.decomposition import DecompositionFit
from spt_des_likelihood.calibration.contamination.member_excess import Excess
from spt_des_likelihood.calibration.panels import panels
from spt_des_likelihood.lensing.wide.members import member_fraction
from spt_des_likelihood.lensing.wide.miscentering import PIVOT_RICHNESS
from spt_des_likelihood.numerics.arrays import Floats


def contamination_figure(
    fits: Mapping[str, DecompositionFit], stacks: Sequence[Excess], edges: Floats
) -> Figure:
    """`fits` are by the label of their curve, and `edges` are those of the stacks' histograms."""
    figure, (evolution, check, members) = panels(1, 3)
    for label, fit in fits.items():
        lenses = fit.model.lenses.redshift[fit.model.histograms.lens]
        redshift, ones = np.linspace(lenses.min(), lenses.max(), 80), np.ones(80)
        where = {
            "radius": ones,
            "redshift": redshift,
            "richness": PIVOT_RICHNESS * ones,
            "miscentering_radius": 0 * ones,
        }
        curves = [member_fraction(fit.model.contamination(each), **where) for each in fit.samples[::5]]
        low, middle, high = np.percentile(curves, [2.5, 50, 97.5], axis=0)
        (line,) = evolution.plot(redshift, middle, label=label)
        evolution.fill_between(redshift, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    evolution.set(
        title="At 1 Mpc/h and richness 60 (95% bands)", xlabel="cluster redshift", ylabel="member fraction"
    )
    evolution.set_ylim(bottom=0)
    evolution.legend()

    model, measured, error = (
        [getattr(each, key) for each in stacks] for key in ("model_fraction", "fraction", "error")
    )
    check.errorbar(model, measured, error, fmt="o", markersize=4)
    check.axline((0, 0), slope=1, color="0.7", zorder=0)
    check.set(
        title="Stacks in redshift, richness and radius",
        xlabel="fitted fraction",
        ylabel="model-free fraction",
    )

    edges = np.append(0, edges)
    for place, each in enumerate(sorted(stacks, key=lambda stack: -stack.model_fraction / stack.error)[:3]):
        label = f"z = {each.redshift:.2f}, richness {each.richness:.0f}, {each.radius:.1f} Mpc/h"
        members.stairs(each.histogram[:-1] / np.diff(edges), edges, color=f"C{place}", label=label)
        members.plot(
            edges[1:] - np.diff(edges) / 2,
            each.model_histogram[:-1] / np.diff(edges),
            color=f"C{place}",
            linewidth=0.8,
        )
    members.set(title="Model-free (steps) and fitted (lines)", xlabel="photo-z", ylabel="members' P(z)")
    if stacks:
        members.legend(fontsize="small")
    return figure
