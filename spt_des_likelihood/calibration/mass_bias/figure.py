"""The lensing mass bias, its error budget and its scatter (B Fig. 10)."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from spt_des_likelihood.calibration.step import panels
from spt_des_likelihood.dataset.calibration import MassBias
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.observables.wide_lensing import BARYON_ERROR

_PUBLISHED = {"color": "0.4", "linestyle": "--", "label": "published, DES Y3"}


def mass_bias_figure(
    table: MassBias, budget: Mapping[str, Floats], published: MassBias, synthetic: bool
) -> Figure:
    """Three panels against redshift, each with the `published` curve: the bias, its errors, the scatter."""
    figure, (bias, errors, scatter) = panels(1, 3)
    figure.suptitle("At 2e14 Msun/h, from " + ("SYNTHETIC halos" if synthetic else "simulated halos"))
    redshift = table.redshifts
    bias.errorbar(redshift, table.ln_bias, budget["total"], fmt="o-", capsize=3, label="these halos")
    bias.plot(published.redshifts, published.ln_bias, **_PUBLISHED)
    bias.set(xlabel="redshift", ylabel="ln bias")

    for name, error in budget.items():
        colour = "k" if name == "total" else None
        errors.plot(redshift, error, ".-", label=name.replace("_", " "), color=colour)
    total = np.hypot(np.hypot(published.bias_error_1, published.bias_error_2), BARYON_ERROR["bias_1"])
    errors.plot(published.redshifts, total, **_PUBLISHED)
    errors.set(xlabel="redshift", ylabel="error on ln bias")

    width = np.exp(np.divide(table.ln_variance, 2))
    width_error = width * np.hypot(table.ln_variance_error, BARYON_ERROR["scatter"]) / 2
    scatter.errorbar(redshift, width, width_error, fmt="o-", capsize=3, label="these halos")
    scatter.plot(published.redshifts, np.exp(np.divide(published.ln_variance, 2)), **_PUBLISHED)
    scatter.set(xlabel="redshift", ylabel="scatter in ln lensing mass", ylim=(0, None))
    for axes in (bias, errors, scatter):
        axes.legend(fontsize="small")
    return figure
