"""The offsets against the model, the goodness of fit and the posterior (B Fig. 6, 7 and 13)."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from spt_des_likelihood.calibration.miscentering.offset_posterior import GoodnessOfFit
from spt_des_likelihood.calibration.step import panels
from spt_des_likelihood.numerics.arrays import Floats


def miscentering_figure(fit: GoodnessOfFit, samples: Mapping[str, Floats]) -> Figure:
    """Four panels: the offsets and their ln L against the mocks', and two views of the named `samples`."""
    figure, (offsets, goodness, widths, shares) = panels(2, 2)
    observed, *mocks = fit.offsets
    edges = np.linspace(0, np.quantile(observed, 0.995) * 1.2, 26)
    low, middle, high = np.percentile([np.histogram(mock, edges)[0] for mock in mocks], [16, 50, 84], axis=0)
    offsets.stairs(high, edges, baseline=low, fill=True, alpha=0.3, label="68% of mocks")
    offsets.stairs(middle, edges, baseline=None, color="C0")
    counts, label = np.histogram(observed, edges)[0], f"data (p = {fit.shape_probability:.2g})"
    offsets.plot((edges[1:] + edges[:-1]) / 2, counts, "ko", markersize=4, label=label)
    offsets.set_yscale("symlog", linthresh=2)
    offsets.set(title="SZ-optical offsets", xlabel="offset [Mpc/h]", ylabel="clusters", ylim=(-0.2, None))
    offsets.legend()

    goodness.hist(fit.ln_likelihood[1:], 30, color="0.7", label="mocks")
    goodness.axvline(fit.ln_likelihood[0], color="k", label=f"data (p = {fit.likelihood_probability:.2g})")
    goodness.set(title="Goodness of fit", xlabel="ln L at the best sample")
    goodness.legend()

    for axes, x, y in ((widths, "sigma_sz_1", "sigma_optical_1"), (shares, "rho_sz", "rho_optical")):
        axes.plot(samples[x], samples[y], ".", markersize=2, alpha=0.4)
        axes.plot(samples[x].mean(), samples[y].mean(), "k+", markersize=12)
        axes.set(title="Posterior samples, and their mean", xlabel=x, ylabel=y)
    return figure
