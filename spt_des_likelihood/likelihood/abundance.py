"""The Poisson likelihood of the clusters in signal and redshift: the first two terms of B Eq. 55.

ln L = sum over clusters of ln d2N / (dxi dz), minus the expected count.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.integration.quadrature import Quadrature
from spt_des_likelihood.integration.term import Term
from spt_des_likelihood.likelihood.counts import CountRule, count_rule
from spt_des_likelihood.likelihood.density import ClusterDensity, State
from spt_des_likelihood.likelihood.redshifts import photometric_rule, unconfirmed_rule
from spt_des_likelihood.numerics.arrays import Floats, Integers, joined_rows
from spt_des_likelihood.observables.observable import Sightlines
from spt_des_likelihood.observables.registry import Observables


def selected_density(
    observables: Observables,
    field: Integers,
    redshift: Floats,
    xi: Floats,
    *,
    accuracy: float | Floats,
    counts: CountRule | None = None,
    catalogued: Floats | None = None,
    added_variance: Floats | None = None,
) -> ClusterDensity:
    """ln d2N / (dxi dz dOmega) with the richness cut applied (B Eq. 58), at each (field, redshift, xi).

    The nodes of `counts` follow, where the result is integrated over xi as well. The richness is
    selected at the `catalogued` redshifts, if those differ from the true ones, and with the
    `added_variance` of the first sightlines, which are clusters.
    """
    where = Sightlines.through(observables.survey.fields, field, redshift)
    catalogued = redshift if catalogued is None else catalogued
    cut = observables.survey.richness_cut(field, catalogued)
    terms: list[Term] = [observables.detection.detected(np.arange(len(xi)), where, xi)]
    if counts is not None:
        where, cut = joined_rows([where, counts.sightlines]), np.append(cut, counts.richness_min)
        nodes = np.arange(len(xi), len(cut))
        terms.append(observables.detection.detected(nodes, where, counts.xi_min, above=True))
        catalogued = np.append(catalogued, counts.sightlines.redshift)
    added = np.zeros(len(cut))
    if added_variance is not None:
        added[: len(added_variance)] = added_variance
    terms.append(observables.confirmation.term(catalogued, cut, added, above=True))
    return ClusterDensity(where.redshift, terms, partial(Quadrature, accuracy=accuracy))


class AbundanceResult(NamedTuple):
    ln_likelihood: float
    expected_count: float
    field_counts: Floats
    ln_rates: Floats  #: each cluster's ln d2N / (dxi dz) at its catalogued redshift, for its whole field
    cluster_terms: Floats  #: the same, over any error in that redshift
    candidate_terms: Floats  #: each unconfirmed candidate's ln dN / dxi


class Abundance:
    """Call it with a `State`."""

    def __init__(self, dataset: Dataset, observables: Observables, *, accuracy: float) -> None:
        survey, clusters = dataset.survey, dataset.clusters
        self.sections = observables.needed()
        # The error in ln L is that of the expected count, so a larger sample needs a finer rule.
        count_accuracy = accuracy * (1 + 0.6 * math.log10(max(len(clusters.xi) / 1500, 1)))
        self._rule = rule = count_rule(survey, count_accuracy)
        self._photometric = photometric_rule(dataset, accuracy)
        self._unconfirmed = unconfirmed_rule(dataset, accuracy)
        candidates = dataset.candidates
        self._ln_false_rates = observables.detection.ln_false_rate(candidates.field, candidates.xi)

        # The sightlines are the clusters, then the nodes of each rule.
        blurred, hidden = self._photometric.row_of_node, self._unconfirmed.row_of_node
        field = np.r_[clusters.field, clusters.field[blurred], candidates.field[hidden]]
        self._ends = np.cumsum([len(clusters.xi), len(blurred), len(hidden)])
        self._ln_area = np.log(survey.fields.area_deg2[field])
        added_variance = observables.confirmation.added_variance(clusters)
        self._density = selected_density(
            observables,
            field,
            np.r_[clusters.redshift, self._photometric.redshift, self._unconfirmed.redshift],
            np.r_[clusters.xi, clusters.xi[blurred], candidates.xi[hidden]],
            accuracy=np.repeat([accuracy, count_accuracy], [len(field), len(rule.xi_min)]),
            counts=rule,
            catalogued=np.r_[clusters.redshift, clusters.redshift[blurred], self._unconfirmed.redshift],
            added_variance=np.r_[added_variance, added_variance[blurred]],
        )

    def __call__(self, state: State) -> AbundanceResult:
        ln_density, (clusters, blurred, hidden) = self._density(state), self._ends
        ln_rates = ln_density[:hidden] + self._ln_area
        cluster_terms, candidate_terms = ln_rates[:clusters].copy(), self._ln_false_rates.copy()
        if blurred > clusters:
            cluster_terms[self._photometric.rows] = self._photometric.ln_integrals(ln_rates[clusters:blurred])
        if hidden > blurred:
            rows, distant = self._unconfirmed.rows, self._unconfirmed.ln_integrals(ln_rates[blurred:])
            candidate_terms[rows] = np.logaddexp(candidate_terms[rows], distant)
        field_counts = np.maximum(self._rule.weights @ np.exp(ln_density[hidden:]), 0.0)
        expected_count = float(field_counts.sum())
        total = float(cluster_terms.sum() + candidate_terms.sum()) - expected_count
        return AbundanceResult(
            total, expected_count, field_counts, ln_rates[:clusters], cluster_terms, candidate_terms
        )


class RateGrids:
    """d2N / (dxi dz) for each field, area included, on grids in xi and redshift."""

    def __init__(self, observables: Observables, *, accuracy: float) -> None:
        survey = observables.survey
        low, high = survey.manifest.redshift_range
        xi_min = survey.fields.xi_min
        self.redshift = np.linspace(low, high, round((high - low) / 0.02) + 2)
        #: Shape (fields, points): from each field's cut to 20 times that.
        self.xi = np.geomspace(xi_min, 20 * xi_min, 40, axis=1)
        field, xi, redshift = np.broadcast_arrays(
            np.arange(len(xi_min))[:, None, None], self.xi[..., None], self.redshift
        )
        self._area = survey.fields.area_deg2[field]
        self._density = selected_density(
            observables, field.ravel(), redshift.ravel(), xi.ravel(), accuracy=accuracy
        )

    def __call__(self, state: State) -> Floats:
        """Shape (fields, xi, redshift)."""
        return self._area * np.exp(self._density(state)).reshape(self._area.shape)
