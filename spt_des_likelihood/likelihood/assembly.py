"""The likelihood, B Eq. 55, assembled from its parts. The stages, commands and Python API all use this."""

from collections.abc import Collection, Sequence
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
        self.halos, self.plugins = self.observables.halos, self.dataset.survey.manifest.plugins
        chosen, stacks = settings.follow_up_in(self.dataset), isinstance(settings, StackSettings)
        if isinstance(settings, StackSettings) and not settings.has_usual_model:
            chosen -= {DES}  # there is then no model for one cluster's shear
        usable = [each for name, each in self.observables.follow_up.items() if name in chosen]
        #: The names of the follow-up that can give each cluster a term of its own,
        self.follow_up = [each.name for each in usable]
        #: of those that do so in the calibration, and of those that are not lensing.
        self.unstacked = [name for name in self.follow_up if not (stacks and name == DES)]
        self.without_shear = [each.name for each in usable if each.latent != LENSING_LATENT]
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

    def terms(self, follow_up: Collection[str]) -> list[Term]:
        """Those of the follow-up with these names. Each is built once."""
        for name in set(follow_up) - self._terms.keys():
            observable = self.observables.follow_up[name]
            self._terms[name] = observable.measured(self.dataset, self.settings.accuracy)
        return [self._terms[name] for name in follow_up]

    @cached_property
    def shear(self) -> list[CurveTerm]:
        """The calibration's terms that need `curves`."""
        return [term for term in self.terms(self.unstacked) if isinstance(term, CurveTerm)]

    def curves(self, parameters: Parameters, background: Background) -> dict[str, Floats]:
        """For each kind of shear, a table of ln P(g_t | M_WL) with the fields of `Curve`."""
        return {term.name: term.curves(parameters, background) for term in self.shear}

    def state(self, parameters: Parameters, solution: Solution | None = None) -> State:
        """At a point whose names have been checked. `solution` is the `solver`'s there, if at hand."""
        solution = solution or self.solver(parameters[COSMOLOGY])
        universe = self.halos.universe(parameters, solution.theory)
        return State(parameters, universe, self.curves(parameters, solution.background))

    def density(self, follow_up: Sequence[Term], *, accuracy: float | None = None) -> ClusterDensity:
        """Of clusters with each one's detection and its part of `follow_up`, by quadrature."""
        clusters = self.dataset.clusters
        integrator = partial(Quadrature, accuracy=accuracy or self.settings.accuracy)
        return joint_density(clusters, self.observables, follow_up, np.arange(len(clusters.xi)), integrator)
