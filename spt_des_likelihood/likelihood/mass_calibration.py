"""The cluster-by-cluster mass calibration: the last term of B Eq. 55.

Each cluster adds ln P(follow-up | xi, z, selected) = ln [the density of clusters with all its data] -
ln [the density of selected clusters at its xi and z], B Eq. 56.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.errors import ImpossiblePoint
from spt_des_likelihood.integration.integrand import Layout
from spt_des_likelihood.integration.monte_carlo import MonteCarlo
from spt_des_likelihood.integration.quadrature import Quadrature
from spt_des_likelihood.integration.term import Term
from spt_des_likelihood.likelihood.abundance import selected_density
from spt_des_likelihood.likelihood.density import ClusterDensity, State
from spt_des_likelihood.likelihood.settings import Settings
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.observables.observable import Sightlines
from spt_des_likelihood.observables.registry import Observables


def joint_density(
    clusters: Clusters,
    observables: Observables,
    follow_up: Sequence[Term],
    rows: Integers,
    integrator: Callable[[Layout], Any],
) -> ClusterDensity:
    """The density of clusters with all the data of those in `rows`, which include all with `follow_up`."""
    where = Sightlines.through(observables.survey.fields, clusters.field, clusters.redshift)
    cut = np.zeros(len(clusters.xi))
    # A cluster whose richness is left out still passed its field's cut.
    cut[rows] = observables.survey.richness_cut(clusters.field[rows], clusters.redshift[rows])
    for term in follow_up:
        if term.latent == observables.confirmation.latent:
            cut[term.sightlines] = 0
    detected = observables.detection.detected(rows, where, clusters.xi[rows])
    added_variance = observables.confirmation.added_variance(clusters)
    confirmed = observables.confirmation.term(clusters.redshift, cut, added_variance, above=True)
    return ClusterDensity(clusters.redshift, [detected, confirmed, *follow_up], integrator)


class ClusterCalibration:
    """Call it for each cluster's term, which is 0 without any `follow_up`."""

    def __init__(
        self, clusters: Clusters, observables: Observables, follow_up: Sequence[Term], settings: Settings
    ) -> None:
        self._clusters, self._observables, self._accuracy = clusters, observables, settings.accuracy
        self._ln_area = np.log(observables.survey.fields.area_deg2[clusters.field])
        self._rows = rows = reduce(np.union1d, (term.sightlines for term in follow_up), np.empty(0, np.int64))
        integrator: Any = partial(Quadrature, accuracy=settings.accuracy)
        if settings.integrator == "monte-carlo":
            integrator = partial(MonteCarlo, seed=settings.seed)
        #: None if no cluster has follow-up.
        self.joint = joint_density(clusters, observables, follow_up, rows, integrator) if follow_up else None

    def __call__(self, state: State, ln_rates: Floats | None = None) -> Floats:
        """`ln_rates` are the abundance's at the same point; without them they are computed here."""
        return self.terms(self.joint(state), state, ln_rates) if self.joint else np.zeros(len(self._ln_area))

    def terms(self, ln_joint: Floats, state: State, ln_rates: Floats | None) -> Floats:
        """The same, given what `joint` has returned."""
        selected = self._selected(state) if ln_rates is None else ln_rates - self._ln_area
        terms = np.zeros(len(selected))
        terms[self._rows] = (ln_joint - selected)[self._rows]
        if terms.min() == -np.inf:
            raise ImpossiblePoint("no Monte Carlo draw of some cluster was detected")
        return terms

    @cached_property
    def _selected(self) -> ClusterDensity:
        where = self._clusters.field, self._clusters.redshift, self._clusters.xi
        added = self._observables.confirmation.added_variance(self._clusters)
        return selected_density(self._observables, *where, accuracy=self._accuracy, added_variance=added)
