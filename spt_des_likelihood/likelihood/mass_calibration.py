"""The cluster-by-cluster mass calibration: the last term of B Eq. 55."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from spt_des_likelihood.cosmology.solver import Universe
from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.errors import ImpossiblePoint
from spt_des_likelihood.likelihood.abundance import selected_density
from spt_des_likelihood.likelihood.density import ClusterDensity, Integrator
from spt_des_likelihood.likelihood.integrators.monte_carlo import MonteCarlo
from spt_des_likelihood.likelihood.integrators.quadrature import Quadrature
from spt_des_likelihood.likelihood.integrators.terms import Layout
from spt_des_likelihood.likelihood.observable import Observable
from spt_des_likelihood.likelihood.observables.des_shear import DesShear
from spt_des_likelihood.likelihood.observables.richness import Richness
from spt_des_likelihood.likelihood.observables.sz import Detection
from spt_des_likelihood.likelihood.settings import Settings
from spt_des_likelihood.likelihood.shear import ShearLikelihood
from spt_des_likelihood.model.parameters import needed_sections
from spt_des_likelihood.model.population import Parameters, Sightlines
from spt_des_likelihood.numerics.arrays import Floats


class MassCalibration:
    """ln P(richness, g_t | xi, z, selected) for each cluster, B Eq. 56. It is 0 without either."""

    def __init__(self, dataset: Dataset, settings: Settings, shear: ShearLikelihood | None) -> None:
        survey, clusters = dataset.survey, dataset.clusters
        follow_up: list[Observable] = []
        measured = np.isfinite(clusters.richness) & settings.uses("richness")
        follow_up.append(
            Richness(np.flatnonzero(measured), clusters.redshift, clusters.richness, survey.manifest)
        )
        if shear and survey.des_lensing:
            follow_up.append(DesShear(shear, survey.des_lensing.calibration.mass_bias, clusters.redshift))
        #: The scaling relations that must be among the parameters.
        self.sections = needed_sections(
            survey, richness_redshifts=clusters.redshift[measured], des_shear=bool(shear)
        )
        self._followed = np.unique(np.concatenate([observable.sightlines for observable in follow_up]))

        # A cluster whose richness is left out still passed its field's cut.
        cut = survey.richness_cuts.at(survey.fields.richness_cut[clusters.field], clusters.redshift)
        only_cut = self._followed[((cut > 0) & ~measured)[self._followed]]
        where = Sightlines.through(survey.fields, clusters.field, clusters.redshift)
        observables = [
            Detection(self._followed, where, clusters.xi[self._followed], zeta_min=survey.manifest.zeta_min),
            Richness(only_cut, clusters.redshift, cut, survey.manifest, above=True),
            *follow_up,
        ]
        integrator: Callable[[Layout], Integrator] = partial(Quadrature, accuracy=settings.accuracy)
        if settings.integrator == "monte-carlo":
            integrator = partial(MonteCarlo, seed=settings.seed)
        self._joint = (
            ClusterDensity(clusters.redshift, observables, integrator) if len(self._followed) else None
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
