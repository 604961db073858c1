"""The cluster-by-cluster mass calibration: the last term of B Eq. 55."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from spt_des_likelihood.cosmology.halos import Universe
from spt_des_likelihood.dataset.catalogue import DES, RICHNESS, Dataset
from spt_des_likelihood.errors import ImpossiblePoint
from spt_des_likelihood.likelihood.abundance import selected_density
from spt_des_likelihood.likelihood.density import ClusterDensity
from spt_des_likelihood.likelihood.integrators.monte_carlo import MonteCarlo
from spt_des_likelihood.likelihood.integrators.quadrature import Quadrature
from spt_des_likelihood.likelihood.lensing import LensingCurves
from spt_des_likelihood.likelihood.measurements import kind_of
from spt_des_likelihood.likelihood.observable import Observable
from spt_des_likelihood.likelihood.observables.richness import Richness
from spt_des_likelihood.likelihood.observables.shear import DesShear, PointedShear
from spt_des_likelihood.likelihood.observables.sz import Detection
from spt_des_likelihood.likelihood.parameters import needed_sections
from spt_des_likelihood.likelihood.settings import Settings
from spt_des_likelihood.model.population import Parameters, Sightlines
from spt_des_likelihood.numerics.arrays import Floats, Integers


def follow_up_of(dataset: Dataset, settings: Settings, lensing: LensingCurves | None) -> list[Observable]:
    """The measurements, other than SZ, that an analysis uses. The sightlines are the catalogue's rows.

    Without `lensing` there is no shear. Pointed shear comes before DES's, and so takes its place.
    """
    survey, clusters = dataset.survey, dataset.clusters
    measured = np.flatnonzero(np.isfinite(clusters.richness) & settings.uses(RICHNESS))
    follow_up: list[Observable] = [Richness(measured, clusters.redshift, clusters.richness, survey.manifest)]
    for name, (rows, table) in dataset.measurements.items():
        if settings.uses(name):
            follow_up.append(kind_of(name)(rows, table, clusters, survey.manifest))
    if lensing and (programmes := [each for each in lensing.pointed if settings.uses(each.programme)]):
        follow_up.append(PointedShear(programmes))
    if lensing and lensing.des and survey.des_lensing and settings.uses(DES):
        follow_up.append(DesShear(lensing.des, survey.des_lensing.calibration.mass_bias, clusters.redshift))
    return follow_up


def joint_density(
    dataset: Dataset, settings: Settings, follow_up: Sequence[Observable], rows: Integers
) -> ClusterDensity:
    """The numerator of B Eq. 56 for the clusters in `rows`, which include all that have `follow_up`."""
    survey, clusters = dataset.survey, dataset.clusters
    # A cluster whose richness is left out still passed its field's cut.
    cut = survey.richness_cuts.at(survey.fields.richness_cut[clusters.field], clusters.redshift)
    for observable in follow_up:
        if observable.latent == Richness.latent:
            cut[observable.sightlines] = 0
    where = Sightlines.through(survey.fields, clusters.field, clusters.redshift)
    observables = [
        Detection(rows, where, clusters.xi[rows], zeta_min=survey.manifest.zeta_min),
        Richness(rows[cut[rows] > 0], clusters.redshift, cut, survey.manifest, above=True),
        *follow_up,
    ]
    if settings.integrator == "monte-carlo":
        return ClusterDensity(clusters.redshift, observables, partial(MonteCarlo, seed=settings.seed))
    return ClusterDensity(clusters.redshift, observables, partial(Quadrature, accuracy=settings.accuracy))


class MassCalibration:
    """ln P(follow-up data | xi, z, selected) for each cluster, B Eq. 56. It is 0 without any."""

    def __init__(
        self, dataset: Dataset, settings: Settings, lensing: LensingCurves, extra: Sequence[Observable] = ()
    ) -> None:
        """`extra` observables join those of the dataset."""
        survey, clusters = dataset.survey, dataset.clusters
        follow_up = [*follow_up_of(dataset, settings, lensing), *extra]
        with_richness = clusters.redshift[follow_up[0].sightlines]
        #: The scaling relations that must be among the parameters.
        self.sections = needed_sections(
            survey, richness_redshifts=with_richness, follow_up=settings.follow_up_in(dataset)
        )
        self._followed = np.unique(np.concatenate([observable.sightlines for observable in follow_up]))
        self._joint = (
            joint_density(dataset, settings, follow_up, self._followed) if len(self._followed) else None
        )
        self._selected = selected_density(
            survey, clusters.field, clusters.redshift, clusters.xi, accuracy=settings.accuracy
        )
        self._ln_area = np.log(survey.fields.area_deg2[clusters.field])

    def __call__(
        self,
        parameters: Parameters,
        universe: Universe,
        lensing_curves: Mapping[str, Floats],
        ln_rates: Floats | None = None,
    ) -> Floats:
        """`ln_rates` are the abundance's at the same point; without them they are computed here."""
        terms = np.zeros(len(self._ln_area))
        if self._joint:
            selected = self._selected(parameters, universe) if ln_rates is None else ln_rates - self._ln_area
            terms[self._followed] = (self._joint(parameters, universe, lensing_curves) - selected)[
                self._followed
            ]
        if terms.min() == -np.inf:
            raise ImpossiblePoint("no Monte Carlo draw of some cluster was detected")
        return terms
