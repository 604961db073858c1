"""Posterior-predictive checks: how the data compare with replicates drawn at samples of the chain.

A p-value is the share of replicates that fit worse than the data. As the data also shaped the
chain, these p-values crowd toward 0.5, so a small one is the more telling.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from tqdm import tqdm

from spt_des_likelihood.cosmology.grids import PIVOT_REDSHIFT
from spt_des_likelihood.dataset.catalogue import RICHNESS, Dataset
from spt_des_likelihood.integration.relation import Relation
from spt_des_likelihood.likelihood.assembly import Likelihood
from spt_des_likelihood.likelihood.density import State
from spt_des_likelihood.mocks.draw import draw_clusters
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.observables.observable import Sightlines
from spt_des_likelihood.observables.registry import Observables
from spt_des_likelihood.observables.richness import RICHNESS_RELATION, WISE_RELATION, RichnessRelation
from spt_des_likelihood.observables.sz import ln_zeta_for
from spt_des_likelihood.report.masses import mass_posteriors

_RESIDUAL_BINS = 12


class Comparison(NamedTuple):
    """One panel: binned data, and the same bins in each replicate."""

    title: str
    label: str  #: of the binned quantity
    edges: Floats
    observed: Floats
    replicates: Floats  #: shape (replicates, bins)
    p_value: float


class RelationResiduals(NamedTuple):
    """Each cluster's ln(observed) less the relation's mean at the cluster's own mean ln M."""

    ln_mass: Floats
    redshift: Floats
    by_observable: dict[str, Floats]  #: NaN where it was not measured


def p_value(residuals: Floats) -> float:
    """From each row's sum of squares, the data's being first. Never 0, as they count as a replicate."""
    distance = np.sum(residuals**2, axis=1)
    return float((1 + np.sum(distance[1:] >= distance[0])) / len(distance))


def compare_histograms(title: str, label: str, edges: Floats, samples: Sequence[Floats]) -> Comparison:
    """`samples` holds the data, then each replicate. The outer bins are open-ended."""
    counts = np.array([np.histogram(np.clip(each, edges[0], edges[-1]), edges)[0] for each in samples], float)
    # The square root evens out the variance of Poisson counts, down to nearly empty bins.
    roots = np.sqrt(counts + 3 / 8)
    return Comparison(title, label, edges, counts[0], counts[1:], p_value(roots - roots.mean(axis=0)))


def replicate(likelihood: Likelihood, states: Sequence[State]) -> list[Dataset]:
    """A mock catalogue at each state, without shear."""
    progress, survey = tqdm(states, desc="replicates", disable=None), likelihood.dataset.survey
    return [
        Dataset(survey, draw_clusters(seed, likelihood.observables, each))
        for seed, each in enumerate(progress)
    ]


def count_checks(datasets: Sequence[Dataset]) -> list[Comparison]:
    """Counts against redshift and xi for each survey. `datasets` holds the data, then the replicates."""
    fields, checks = datasets[0].survey.fields, []
    for survey in dict.fromkeys(fields.survey.tolist()):
        lowest = fields.xi_min[fields.survey == survey].min()
        axes = {
            "redshift": np.linspace(*datasets[0].survey.manifest.redshift_range, 11),
            "xi": np.geomspace(lowest, 6 * lowest, 11),
        }
        for column, edges in axes.items():
            samples = [
                getattr(each.clusters, column)[fields.survey[each.clusters.field] == survey]
                for each in datasets
            ]
            checks.append(compare_histograms(f"{survey}: counts in {column}", column, edges, samples))
    return checks


def relation_residuals(likelihood: Likelihood, state: State, with_richness: bool) -> RelationResiduals:
    """With each cluster's mass from its xi and richness alone. Selection and Eddington bias shift these."""
    clusters, observables = likelihood.dataset.clusters, likelihood.observables
    parameters, background = state.parameters, state.universe.background
    measured = np.isfinite(clusters.richness) & with_richness
    ln_mass = mass_posteriors(likelihood, [RICHNESS] * bool(measured.any()), [state]).mean
    where = Sightlines.through(observables.survey.fields, clusters.field, clusters.redshift)
    sz = observables.detection.relation(where)(parameters, background, background.at(clusters.redshift)[1])
    residuals = {"zeta": ln_zeta_for(clusters.xi, -np.inf) - sz.mean(ln_mass)}
    if measured.any():
        richness = observables.confirmation.relation(clusters.redshift[measured])(parameters)
        residuals[RICHNESS] = np.log(clusters.richness)
        residuals[RICHNESS][measured] -= richness.mean(ln_mass[measured])
    return RelationResiduals(ln_mass, clusters.redshift, residuals)


def pivot_relations(observables: Observables, state: State) -> dict[str, Relation]:
    """At the pivot redshift and unit depth. Richness follows the first of its relations that is given."""
    redshift, (parameters, universe, _) = np.array([PIVOT_REDSHIFT]), state
    where, ln_rate = (
        Sightlines(redshift, np.array([""]), np.ones(1), np.zeros(1)),
        universe.background.at(redshift)[1],
    )
    lines = {"zeta": observables.detection.relation(where)(parameters, universe.background, ln_rate)}
    for section, wise_redshift in ((WISE_RELATION, PIVOT_REDSHIFT), (RICHNESS_RELATION, None)):
        if section.parameters.keys() <= {*parameters.get(section.name, ()), *section.defaults}:
            lines[RICHNESS] = RichnessRelation(redshift, wise_redshift, observables.confirmation.forms)(
                parameters
            )
    return lines


def residual_checks(residuals: Sequence[RelationResiduals]) -> list[Comparison]:
    """S Fig. 11 and 12: residuals in two halves by mass and by redshift. The data come first."""
    data, checks = residuals[0], []
    for observable in data.by_observable:
        values = [each.by_observable.get(observable, np.nan * each.ln_mass) for each in residuals]
        # The bins come from all the catalogues alike, so that they do not favour the data.
        pooled = np.concatenate(values)
        edges = np.linspace(np.nanpercentile(pooled, 0.5), np.nanpercentile(pooled, 99.5), _RESIDUAL_BINS + 1)
        for column, word in (("ln_mass", "mass"), ("redshift", "redshift")):
            split = np.median(getattr(data, column))
            for half, is_high in (("low", False), ("high", True)):
                chosen = ((getattr(each, column) > split) == is_high for each in residuals)
                samples = [each[rows & np.isfinite(each)] for each, rows in zip(values, chosen, strict=True)]
                title, label = f"{observable}: {half} {word}", f"residual in ln {observable}"
                checks.append(compare_histograms(title, label, edges, samples))
    return checks


def richness_tensions(likelihood: Likelihood, state: State) -> Floats:
    """Where each richness lies among those that its xi and redshift allow, in standard deviations; else 0."""
    clusters = likelihood.dataset.clusters
    richness = np.nan_to_num(clusters.richness) * (RICHNESS in likelihood.follow_up)
    confirmation = likelihood.observables.confirmation
    richer = confirmation.term(clusters.redshift, richness, confirmation.added_variance(clusters), above=True)
    ln_richer, ln_all = (likelihood.density(each, accuracy=3)(state) for each in ([richer], []))
    return np.where(richness > 0, -ndtri(np.clip(np.exp(ln_richer - ln_all), 1e-12, 1 - 1e-5)), 0.0)
