"""Posterior-predictive checks: how the data compare with replicates drawn at samples of the chain.

A p-value is the share of replicates that fit worse than the data. As the data also shaped the
chain, these p-values crowd toward 0.5, so a small one is the more telling.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from tqdm import tqdm

from spt_des_likelihood.cosmology.parameters import SECTION as COSMOLOGY
from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.likelihood.full import ClusterLikelihood
from spt_des_likelihood.likelihood.mass_calibration import joint_density
from spt_des_likelihood.likelihood.observables.richness import Richness
from spt_des_likelihood.likelihood.settings import Settings
from spt_des_likelihood.mocks.draw import draw_mock
from spt_des_likelihood.model.population import Parameters, Sightlines, relation_mean
from spt_des_likelihood.model.richness import RichnessRelation
from spt_des_likelihood.model.sz import SzRelation, ln_zeta_for
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.report.masses import MassPosteriors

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


def p_value(observed: Floats | float, replicated: Floats) -> float:
    """Never 0, as the data count as one more replicate."""
    return float((1 + np.sum(replicated >= observed)) / (1 + len(replicated)))


def compare_histograms(title: str, label: str, edges: Floats, samples: Sequence[Floats]) -> Comparison:
    """`samples` holds the data, then each replicate. The outer bins are open-ended."""
    counts = np.array(
        [np.histogram(np.clip(each, edges[0], edges[-1]), edges)[0] for each in samples], dtype=float
    )
    # The square root evens out the variance of Poisson counts, down to nearly empty bins.
    roots = np.sqrt(counts + 3 / 8)
    distance = np.sum((roots - roots.mean(axis=0)) ** 2, axis=1)
    return Comparison(title, label, edges, counts[0], counts[1:], p_value(distance[0], distance[1:]))


def replicate(likelihood: ClusterLikelihood, points: Sequence[Parameters]) -> list[Dataset]:
    """A mock catalogue at each point, without shear."""
    survey, power = likelihood.dataset.survey.without_lensing(), likelihood.settings.power
    progress = tqdm(points, desc="replicates", disable=None)
    return [
        draw_mock(seed, values=point, survey=survey, power=power).dataset
        for seed, point in enumerate(progress)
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


def relation_residuals(
    likelihood: ClusterLikelihood, values: Parameters, with_richness: bool
) -> RelationResiduals:
    """With the masses of S Eq. 51, from xi and richness. Selection and Eddington bias shift these."""
    survey, clusters = likelihood.dataset.survey, likelihood.dataset.clusters
    ln_mass = MassPosteriors(likelihood, ["richness"] if with_richness else [])([values]).mean
    background = likelihood.cosmology(values[COSMOLOGY]).background
    where = Sightlines.through(survey.fields, clusters.field, clusters.redshift)
    sz = SzRelation(where)(values, background, background.at(clusters.redshift)[1])
    residuals = {"zeta": ln_zeta_for(clusters.xi, -np.inf) - relation_mean(sz, ln_mass)}
    if with_richness and (measured := np.isfinite(clusters.richness)).any():
        richness = RichnessRelation(clusters.redshift[measured], survey.manifest.wise_redshift)(values)
        residuals["richness"] = np.log(clusters.richness)
        residuals["richness"][measured] -= relation_mean(richness, ln_mass[measured])
    return RelationResiduals(ln_mass, clusters.redshift, residuals)


def residual_checks(residuals: Sequence[RelationResiduals]) -> list[Comparison]:
    """S Fig. 11 and 12: residuals in two halves by mass and by redshift. The data come first."""
    data, checks = residuals[0], []
    for observable in data.by_observable:
        # The bins come from all the catalogues alike, so that they do not favour the data.
        pooled = np.concatenate([each.by_observable.get(observable, np.empty(0)) for each in residuals])
        edges = np.linspace(np.nanpercentile(pooled, 0.5), np.nanpercentile(pooled, 99.5), _RESIDUAL_BINS + 1)
        for column, word in (("ln_mass", "mass"), ("redshift", "redshift")):
            split = np.median(getattr(data, column))
            for half, is_high in (("low", False), ("high", True)):
                chosen = (
                    each.by_observable.get(observable, np.nan * each.ln_mass)[
                        (getattr(each, column) > split) == is_high
                    ]
                    for each in residuals
                )
                samples = [each[np.isfinite(each)] for each in chosen]
                checks.append(
                    compare_histograms(
                        f"{observable}: {half} {word}", f"residual in ln {observable}", edges, samples
                    )
                )
    return checks


def richness_tensions(likelihood: ClusterLikelihood, values: Parameters) -> Floats:
    """Where each richness lies among those that its xi and redshift allow, in standard deviations; else 0."""
    dataset, clusters = likelihood.dataset, likelihood.dataset.clusters
    settings, rows = Settings(accuracy=3), np.arange(len(clusters.xi))
    measured = np.isfinite(clusters.richness) & likelihood.settings.uses("richness")
    richer = Richness(
        rows[measured], clusters.redshift, clusters.richness, dataset.survey.manifest, above=True
    )
    universe = likelihood.universe(values)
    ln_richer, ln_all = (
        joint_density(dataset, settings, each, rows)(values, universe) for each in ([richer], [])
    )
    return np.where(measured, -ndtri(np.clip(np.exp(ln_richer - ln_all), 1e-12, 1 - 1e-5)), 0.0)
