"""The stacked shear, the null test, the errors and the efficiency ratios (B Fig. 4 and 12)."""

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from spt_des_likelihood.calibration.shear.null_tests import EfficiencyRatios, MeasuredStack
from spt_des_likelihood.calibration.shear.sums import Profiles
from spt_des_likelihood.calibration.step import panels


def shear_figure(profiles: Profiles, stack: MeasuredStack, ratios: EfficiencyRatios) -> Figure:
    """Four panels: the stack, the cross shear's pulls, the two kinds of error, and the efficiency ratios."""
    figure, (stacked, null, errors, efficiency) = panels(2, 2)
    stacked.errorbar(stack.radius, stack.g_t, stack.error, fmt="o", label="tangential")
    label = f"cross (p = {stack.null_probability:.2g})"
    stacked.errorbar(stack.radius, stack.g_x, stack.error, fmt="x", label=label)
    stacked.axhline(0, color="0.7", zorder=0)
    stacked.set(title="Stacked shear", xlabel="radius [Mpc/h]", ylabel="g")
    stacked.legend()

    pulls = np.linspace(-4.5, 4.5, 46)
    null.hist(profiles.g_x / profiles.error, pulls, density=True, color="0.7")
    null.plot(pulls, stats.norm.pdf(pulls), label="unit normal")
    null.set(title="Cross shear of each annulus", xlabel="cross shear / error")
    null.legend()

    errors.semilogx(profiles.sources, profiles.bootstrap_error / profiles.error, ".", markersize=2, alpha=0.5)
    errors.axhline(1, color="k", linewidth=1)
    errors.set(title="Errors", xlabel="sources in the annulus", ylabel="bootstrap / shape noise", ylim=(0, 2))

    for place, ratio in enumerate(ratios.ratio):
        colour, median = f"C{place}", ratios.median[place]
        label = f"bin {ratios.bins[place]} / {ratios.bins[place + 1]}"
        efficiency.plot(ratios.redshift, ratio, color=colour, label=label)
        efficiency.plot(median, np.interp(median, ratios.redshift, ratio), "o", color=colour)
        efficiency.axvline(ratios.turning_redshift[place], color=colour, linestyle=":")
    label = "lens redshift (dot: median source; dotted: turning point)"
    efficiency.set(title="Efficiency ratios", xlabel=label, ylim=(0, 1.3))
    if len(ratios.ratio):
        efficiency.legend()
    return figure
