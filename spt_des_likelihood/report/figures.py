"""The report's figures."""

import contextlib
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from spt_des_likelihood.chains.chain import Chain
from spt_des_likelihood.chains.plugin_record import recorded_reaches
from spt_des_likelihood.cosmology.grids import PIVOT_MASS, PIVOT_REDSHIFT
from spt_des_likelihood.cosmology.parameters import COSMOLOGY
from spt_des_likelihood.integration.relation import Relation
from spt_des_likelihood.observables.registry import declaration
from spt_des_likelihood.observables.richness import RICHNESS_RELATION
from spt_des_likelihood.observables.sz import SZ_RELATION
from spt_des_likelihood.plugin_files import NO_PLUGINS, Plugins
from spt_des_likelihood.report.checks import Comparison, RelationResiduals
from spt_des_likelihood.report.stacks import ShearStack

MODEL_COLOUR = "tab:blue"
#: From h Msun / Mpc^2 to the unit of `PHYSICAL_AXES`.
PER_SQUARE_PARSEC = 1e-12
PHYSICAL_AXES = {"xlabel": "R [Mpc/h]", "ylabel": r"$\Delta\Sigma$ [$h M_\odot$/pc$^2$]"}
RESCALED_AXES = {"xlabel": "$R / R_{200c}$", "ylabel": r"$\Delta\Sigma / (R_{200c} \rho_\mathrm{crit})$"}
#: The parameters that the triangle plot shows.
_MAIN = (
    *(f"{COSMOLOGY}--{name}" for name in ("omega_m", "sigma_8", "s_8", "w")),
    *(f"{SZ_RELATION.name}--{name}" for name in SZ_RELATION.parameters),
    *(f"{RICHNESS_RELATION.name}--{name}" for name in ("ln_amplitude", "mass_slope")),
)
_MOST_OF_PLUGINS = 6


def label_of(column: str, plugins: Plugins = NO_PLUGINS) -> str:
    """In LaTeX, for a chain's column section--name. It is the name if no label can be drawn."""
    section, _, name = column.partition("--")
    if declared := declaration(section, name, plugins=plugins) or declaration(section, name, derived=True):
        with contextlib.suppress(ValueError):
            MathTextParser("path").parse(f"${declared.label}$")
            return declared.label
    return name.replace("_", r"\_")


def _plain(text: str) -> str:
    """Keep matplotlib from reading a user's text as mathematics."""
    return text.replace("$", r"\$")


def mark_blinded(figure: Figure) -> None:
    """So that it says so wherever it is pasted."""
    figure.text(1, 1, "BLINDED", color="#b00020", size=16, weight="bold", ha="right", va="bottom")


def save(figure: Figure, folder: Path, name: str) -> None:
    for ending in ("png", "pdf"):
        figure.savefig(folder / f"{name}.{ending}", dpi=110, bbox_inches="tight")


def new_panels(count: int, columns: int, *, height: float = 2.9) -> tuple[Figure, list[Any]]:
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(11, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def plain_log_axis(axis: Any, ticks: Sequence[float] = (1, 2, 5)) -> None:
    axis.set_major_locator(LogLocator(subs=ticks))
    axis.set_major_formatter(ScalarFormatter())
    axis.set_minor_formatter(NullFormatter())


def triangle(chains: Sequence[Chain], labels: Sequence[str], plugins: Plugins) -> Any:
    """The main parameters that the first chain varies or derives, and the first few of its `plugins`."""
    matplotlib.use("Agg")
    from getdist import MCSamples, plots

    first = chains[0]
    varying = [name for name, column in zip(first.names, first.samples.T, strict=True) if np.ptp(column) > 0]
    added = [column for name in recorded_reaches(first.header) if (column := "--".join(name)) in varying]
    shown = [name for name in _MAIN if name in varying] + added[:_MOST_OF_PLUGINS]
    shown = shown if len(shown) > 1 else varying[:6]
    keys = {name: f"p{place}" for place, name in enumerate(shown)}
    with contextlib.redirect_stdout(io.StringIO()):
        roots = []
        for chain in chains:
            names = [name for name in shown if name in chain.names]
            rows = slice(None, None, max(len(chain.weights) // 50_000, 1) | 1)
            roots.append(
                MCSamples(
                    samples=chain.samples[rows][:, [chain.names.index(name) for name in names]],
                    weights=chain.weights[rows],
                    names=[keys[name] for name in names],
                    labels=[label_of(name, plugins) for name in names],
                    ranges={keys[name]: chain.bounds[name] for name in names if name in chain.bounds},
                    sampler="nested" if chain.r_hats is None else "mcmc",
                )
            )
        plotter = plots.get_subplot_plotter(width_inch=11)
        legend = list(map(_plain, labels))
        plotter.triangle_plot(roots, list(keys.values()), filled=True, legend_labels=legend)
    return plotter.fig


def histograms(checks: Sequence[Comparison], *, columns: int, logarithmic: bool) -> Figure:
    """A panel for each check: the data's counts, over the median and central 95% of the replicates'."""
    figure, panels = new_panels(len(checks), columns)
    for panel, check in zip(panels, checks, strict=True):
        low, middle, high = np.percentile(check.replicates, [2.5, 50, 97.5], axis=0)
        panel.stairs(
            high, check.edges, baseline=low, fill=True, color=MODEL_COLOUR, alpha=0.25, label="95% of mocks"
        )
        panel.stairs(middle, check.edges, baseline=None, color=MODEL_COLOUR)
        panel.plot((check.edges[1:] + check.edges[:-1]) / 2, check.observed, "ko", markersize=4, label="data")
        panel.set_title(f"{_plain(check.title)}, p = {check.p_value:.2g}")
        panel.set(xlabel=check.label, ylabel="clusters in bin")
        if logarithmic:
            panel.set_yscale("symlog", linthresh=2, linscale=0.4)
            panel.yaxis.set_major_formatter(ScalarFormatter())
        panel.set_ylim(bottom=-0.2)
        if check.label == "xi":
            panel.set_xscale("log")
            plain_log_axis(panel.xaxis)
    panels[0].legend(fontsize="small")
    return figure


def shear(stacks: Sequence[ShearStack]) -> Figure:
    """A panel for each stack: g_t against the radius in Mpc/h, over the central 95% of the model."""
    figure, panels = new_panels(len(stacks), 3)
    for panel, stack in zip(panels, stacks, strict=True):
        low, high = np.percentile(stack.predicted, [2.5, 97.5], axis=0)
        panel.fill_between(stack.radius, low, high, color=MODEL_COLOUR, alpha=0.35, label="model, 95%")
        panel.errorbar(stack.radius, stack.observed, stack.error, fmt="ko", markersize=4, label="data")
        panel.axhline(0, color="grey", linewidth=0.5)
        panel.set(xlabel="radius [Mpc/h]", ylabel="reduced shear $g_t$")
        panel.set_title(f"{stack.title}, p = {stack.p_value:.2g}", fontsize="medium")
    panels[0].legend(fontsize="small")
    return figure


def relations(
    residuals: RelationResiduals, lines: Sequence[dict[str, Relation]], mass_definition: str
) -> Figure:
    """Each observable against the mass, and its residual against redshift, as in S Fig. 9 and 10.

    `lines` are the relations at the pivot for samples of the chain, the first being that of `residuals`.
    """
    figure, panels = new_panels(2 * len(residuals.by_observable), 2)
    span = np.linspace(residuals.ln_mass.min(), residuals.ln_mass.max(), 30)
    for place, (observable, residual) in enumerate(residuals.by_observable.items()):
        by_mass, by_redshift = panels[2 * place : 2 * place + 2]
        low, high = np.exp(
            np.percentile([each[observable].mean(span) for each in lines], [2.5, 97.5], axis=0)
        )
        scale = PIVOT_MASS / 1e14
        observed = np.exp(residual + lines[0][observable].mean(residuals.ln_mass))
        by_mass.plot(scale * np.exp(residuals.ln_mass), observed, "k.", markersize=2, label="clusters")
        by_mass.fill_between(
            scale * np.exp(span), low, high, color=MODEL_COLOUR, alpha=0.35, label="intrinsic relation, 95%"
        )
        by_mass.set(xscale="log", xlabel=rf"$M_{{{mass_definition}}}$ [$10^{{14}} M_\odot/h$]")
        by_mass.set(yscale="log", ylabel=f"{observable}, scaled to z = {PIVOT_REDSHIFT}")
        plain_log_axis(by_mass.xaxis)
        plain_log_axis(by_mass.yaxis)
        by_redshift.plot(residuals.redshift, residual, "k.", markersize=2)
        by_redshift.axhline(0, color=MODEL_COLOUR)
        by_redshift.set(xlabel="redshift", ylabel=f"residual in ln {observable}")
    panels[0].legend(fontsize="small")
    return figure
