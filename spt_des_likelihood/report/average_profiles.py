"""A chain's average matter profiles against the model: S Fig. 4, 5, 8 and 13."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from spt_des_likelihood.likelihood.assembly import Likelihood
from spt_des_likelihood.likelihood.density import State
from spt_des_likelihood.likelihood.stacked.calibration import StackedCalibration
from spt_des_likelihood.likelihood.stacked.estimator import AnnulusWeights, Rings, StackedAnnuli
from spt_des_likelihood.likelihood.stacked.stacking import FixedStacks
from spt_des_likelihood.numerics.arrays import Floats, Integers, Mask, joined_rows
from spt_des_likelihood.report.figures import (
    MODEL_COLOUR,
    PER_SQUARE_PARSEC,
    PHYSICAL_AXES,
    RESCALED_AXES,
    new_panels,
    plain_log_axis,
)

_TREND_RADIAL_BINS, _OVERALL_RADIAL_BINS = 4, 14
_RADIUS_TICKS = (1, 1.5, 2, 3, 5, 7)


class StackCheck(NamedTuple):
    """One stack at the posterior mean. Arrays run over its radial bins that are not empty."""

    title: str
    clusters: int
    radius: Floats  #: R / R200c
    value: Floats
    error: Floats  #: from shape noise
    model: Floats  #: shape (points, radii), the posterior mean first
    #: With the covariance from the clusters' unknown masses as well as the shape noise.
    chi_squared: float

    @property
    def p_value(self) -> float:
        """The chance of a larger chi^2, with one degree of freedom for each radial bin."""
        return float(stats.chi2.sf(self.chi_squared, len(self.value)))


class ProfileReport:
    """The stacks are rebuilt for the masses at the first of `states`, which is the posterior mean."""

    def __init__(self, likelihood: Likelihood, states: Sequence[State]) -> None:
        calibration = likelihood.calibration
        assert isinstance(calibration, StackedCalibration)
        self._dataset, self._calibration = likelihood.dataset, calibration
        self._states = [(each.universe.background, calibration.in_parts(each).masses) for each in states]
        self.stacks = self._checks(
            calibration.annuli, calibration.stacks.stack, calibration.titles, calibration.radial_bins
        )
        self.chi_squared = sum(each.chi_squared for each in self.stacks)
        self.size = sum(len(each.value) for each in self.stacks)
        self.p_value = float(stats.chi2.sf(self.chi_squared, self.size))
        together = np.zeros_like(calibration.stacks.stack)
        (self.overall,) = self._checks(
            self._to_outskirts(), together, ["all clusters"], _OVERALL_RADIAL_BINS, to_outskirts=True
        )
        self.signal_to_noise = float(np.linalg.norm(self.overall.model[0] / self.overall.error))

    def _weighting(self, annuli: StackedAnnuli, *, rescaled: bool = True) -> AnnulusWeights:
        background, masses = self._states[0]
        return annuli.weighting(annuli.model.geometry(background), masses.mean if rescaled else None)

    def _checks(
        self,
        annuli: StackedAnnuli,
        stack: Integers,
        titles: list[str],
        radial_bins: int,
        *,
        to_outskirts: bool = False,
    ) -> list[StackCheck]:
        table = self._calibration.table
        weighting = self._weighting(annuli)
        # Out to large radii nearly all the weight is far out, so the bins are laid by its density instead.
        density = weighting.weight * np.exp(-2 * weighting.ln_radius) if to_outskirts else weighting.weight
        rings = Rings.spanning(weighting.ln_radius, density, stack[annuli.lens], radial_bins)
        stacks = FixedStacks(annuli, stack, weighting, table, rings=rings)
        fits, (radius, value, error) = [stacks(*state) for state in self._states], stacks.profiles
        model = value - np.array([fit.pulls for fit in fits]) * error
        return [
            StackCheck(
                title,
                int(np.sum(stack == place)),
                radius[place, filled],
                value[place, filled],
                error[place, filled],
                model[:, place, filled],
                float(fits[0].chi_squared[place]),
            )
            for place, (title, filled) in enumerate(zip(titles, np.isfinite(value), strict=True))
        ]

    def _to_outskirts(self) -> StackedAnnuli:
        """The annuli in use, and all that the dataset has beyond them."""
        dataset, used = self._dataset, self._calibration.annuli.profiles
        profiles = dataset.des_profiles
        assert profiles is not None
        if dataset.des_outskirts:
            profiles = joined_rows([profiles, dataset.des_outskirts])
        innermost = np.full(len(dataset.clusters.xi), np.inf)
        np.minimum.at(innermost, used.cluster, used.theta_arcmin)
        return StackedAnnuli(dataset, profiles.select(profiles.theta_arcmin >= innermost[profiles.cluster]))

    def figures(self) -> dict[str, Figure]:
        """By name: the trends with redshift and richness, each stack, and all clusters together."""
        stacks, panels = new_panels(len(self.stacks), min(len(self.stacks), 3))
        for panel, check in zip(panels, self.stacks, strict=True):
            _draw(panel, check)
        panels[0].legend(fontsize="small")
        overall, (panel,) = new_panels(1, 1, height=5)
        _draw(panel, self.overall)
        if np.all(self.overall.value > self.overall.error):
            panel.set_yscale("log")
            plain_log_axis(panel.yaxis)
        panel.legend()
        return {"profile_trends": self._trends(), "profile_stacks": stacks, "profile_overall": overall}

    def _trends(self) -> Figure:
        """Physical profiles at a similar richness or redshift, above the rescaled ones of all clusters."""
        annuli, clusters = self._calibration.annuli, self._dataset.clusters
        redshift, richness = clusters.redshift[annuli.model.lenses], clusters.richness[annuli.model.lenses]
        poor, rich = np.quantile(richness, [0.2, 0.8])
        nearby = np.quantile(redshift, 1 / 3)
        columns = (
            ("z", redshift, (richness >= poor) & (richness <= rich), f"richness {poor:.0f} to {rich:.0f}"),
            ("richness", richness, redshift <= nearby, f"z up to {nearby:.2f}"),
        )
        figure, panels = new_panels(4, 2, height=3.6)
        for column, (name, values, similar, description) in enumerate(columns):
            physical, rescaled = panels[column::2]
            self._draw_thirds(physical, name, values, similar, rescaled=False)
            physical.set(title=description, **PHYSICAL_AXES)
            self._draw_thirds(rescaled, name, values, values > 0, rescaled=True)
            rescaled.set(title="all clusters, rescaled", **RESCALED_AXES)
        return figure

    def _draw_thirds(self, panel: Any, name: str, values: Floats, chosen: Mask, *, rescaled: bool) -> None:
        """The averages of the `chosen` lenses, in thirds by their `values`."""
        annuli, unit = self._calibration.annuli, 1.0 if rescaled else PER_SQUARE_PARSEC
        weighting = self._weighting(annuli, rescaled=rescaled)
        edges = np.quantile(values[chosen] if chosen.any() else values, [0, 1 / 3, 2 / 3, 1])
        thirds, stack = np.unique(np.where(chosen, np.digitize(values, edges[1:-1]), 3), return_inverse=True)
        rings = Rings.spanning(weighting.ln_radius, weighting.weight, stack[annuli.lens], _TREND_RADIAL_BINS)
        found = annuli.average(weighting, stack, rings)
        for third, radius, value, error in zip(thirds[thirds < 3], *found, strict=False):
            filled = np.isfinite(radius)
            radius, value, error = radius[filled], unit * value[filled], unit * error[filled]
            label = f"{name} {edges[third]:.3g} to {edges[third + 1]:.3g}"
            panel.plot(radius, value, "o-", markersize=3, label=label)
            panel.fill_between(radius, value - error, value + error, alpha=0.25)
        panel.set_xscale("log")
        plain_log_axis(panel.xaxis, _RADIUS_TICKS)
        panel.legend(fontsize="small")


def _draw(panel: Any, check: StackCheck) -> None:
    low, high = np.percentile(check.model[1:], [2.5, 97.5], axis=0)
    panel.fill_between(check.radius, low, high, color=MODEL_COLOUR, alpha=0.3, label="model, 95%")
    panel.plot(check.radius, check.model[0], color=MODEL_COLOUR)
    panel.errorbar(check.radius, check.value, check.error, fmt="ko", markersize=4, label="data")
    panel.set(xscale="log", **RESCALED_AXES)
    fit = f"N = {check.clusters}, $\\chi^2$ = {check.chi_squared:.1f} for {len(check.value)} points"
    panel.set_title(f"{check.title}\n{fit}", fontsize="medium")
    plain_log_axis(panel.xaxis, _RADIUS_TICKS)
