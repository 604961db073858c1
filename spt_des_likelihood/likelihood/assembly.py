"""The likelihood, B Eq. 55, assembled from its parts. The stages, commands and Python API all use this."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial

import numpy as np

from spt_des_likelihood.cosmology.background import Background
from spt_des_likelihood.cosmology.parameters import COSMOLOGY
from spt_des_likelihood.cosmology.solver import CosmologySolver, Solution
from spt_des_likelihood.dataset.catalogue import DES, Dataset
from spt_des_likelihood.integration.quadrature import Quadrature
from spt_des_likelihood.integration.term import Term
from spt_des_likelihood.lensing.terms import LENSING_LATENT, CurveTerm
from spt_des_likelihood.likelihood.abundance import Abundance
from spt_des_likelihood.likelihood.density import ClusterDensity, State
from spt_des_likelihood.likelihood.mass_calibration import ClusterCalibration, joint_density
from spt_des_likelihood.likelihood.settings import Settings
from spt_des_likelihood.likelihood.stacked.calibration import StackedCalibration
from spt_des_likelihood.likelihood.stacked.settings import StackSettings
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.observables.registry import Observables
from spt_des_likelihood.parameters import Parameters, Section


class Likelihood:
    """ln L = abundance + mass calibration, in true values. Each part is built when first asked for.

    parameters -> `solver` -> `halos` -> universe -> `abundance`
                          \\-> `curves` ------------> `calibration`

    The calibration is by average profiles if the `settings` are `StackSettings`.
    """

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self.settings, self.dataset = settings, settings.applied_to(dataset)
        self.observables = Observables(self.dataset.survey)
        self.halos = self.observables.halos
        used = self.dataset.follow_up.intersection(settings.follow_up or self.dataset.follow_up)
        stacked = {DES} if isinstance(settings, StackSettings) else set()
        unmodelled = (
            stacked if isinstance(settings, StackSettings) and not settings.has_usual_model else set()
        )
        #: The names of the follow-up that can give each cluster a term of its own,
        self.follow_up = [name for name in self.observables.follow_up if name in used - unmodelled]
        #: and of those that do so in the calibration.
        self.unstacked = [name for name in self.follow_up if name not in stacked]
        self.without_shear = [
            name for name in self.follow_up if self.observables.follow_up[name].latent != LENSING_LATENT
        ]
        self._terms: dict[str, Term] = {}

    @cached_property
    def solver(self) -> CosmologySolver:
        return CosmologySolver(self.settings.power)

    @cached_property
    def abundance(self) -> Abundance:
        return Abundance(self.dataset, self.observables, accuracy=self.settings.accuracy)

    @cached_property
    def calibration(self) -> ClusterCalibration | StackedCalibration:
        terms = self.terms(self.unstacked)
        if isinstance(self.settings, StackSettings):
            return StackedCalibration(self.dataset, self.observables, terms, self.settings)
        return ClusterCalibration(self.dataset.clusters, self.observables, terms, self.settings)

    @cached_property
    def sections(self) -> list[Section]:
        """Those that the calibration reads, which include the abundance's."""
        stacked = [self.calibration.section] if isinstance(self.calibration, StackedCalibration) else []
        return [*self.observables.needed(self.unstacked, self.dataset), *stacked]

    def terms(self, follow_up: Iterable[str]) -> list[Term]:
        for name in (names := list(follow_up)):
            if name not in self._terms:
                self._terms[name] = self.observables.follow_up[name].measured(
                    self.dataset, self.settings.accuracy
                )
        return [self._terms[name] for name in names]

    @cached_property
    def shear(self) -> list[CurveTerm]:
        """The calibration's terms that need `curves`."""
        return [term for term in self.terms(self.unstacked) if isinstance(term, CurveTerm)]

    def curves(self, parameters: Parameters, background: Background) -> dict[str, Floats]:
        return {term.name: term.curves(parameters, background) for term in self.shear}

    def state(self, parameters: Parameters, solution: Solution | None = None) -> State:
        """At a point whose names have been checked. `solution` is the `solver`'s there, if at hand."""
        solution = solution or self.solver(parameters[COSMOLOGY])
        universe = self.halos.universe(parameters, solution.theory)
        return State(parameters, universe, self.curves(parameters, solution.background))

    def density(self, follow_up: Sequence[Term], *, accuracy: float | None = None) -> ClusterDensity:
        """Of clusters with each one's detection and its part of `follow_up`, by quadrature."""
        clusters, integrator = (
            self.dataset.clusters,
            partial(Quadrature, accuracy=accuracy or self.settings.accuracy),
        )
        return joint_density(clusters, self.observables, follow_up, np.arange(len(clusters.xi)), integrator)
