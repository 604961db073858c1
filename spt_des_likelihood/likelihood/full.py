"""The whole likelihood in one call, from the same parts that the CosmoSIS stages use."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from spt_des_likelihood.blinding.offsets import Blinding, by_name, with_values
from spt_des_likelihood.cosmology.halos import Universe
from spt_des_likelihood.cosmology.parameters import SECTION as COSMOLOGY
from spt_des_likelihood.cosmology.solver import CosmologySolver
from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.dataset.documents import validated
from spt_des_likelihood.dataset.folder import read_dataset
from spt_des_likelihood.errors import ImpossiblePoint
from spt_des_likelihood.likelihood.abundance import Abundance
from spt_des_likelihood.likelihood.lensing import LensingCurves
from spt_des_likelihood.likelihood.mass_calibration import MassCalibration
from spt_des_likelihood.likelihood.parameters import checked
from spt_des_likelihood.likelihood.settings import Settings, salt_for
from spt_des_likelihood.model.population import Parameters
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.numerics.threads import using_threads


class Evaluation(NamedTuple):
    """The likelihood at one point. Arrays follow the dataset's order of fields or clusters."""

    abundance: float
    mass_calibration: float
    expected_count: float
    sigma_8: float
    s_8: float
    field_counts: Floats
    cluster_abundance: Floats  #: ln d2N / (dxi dz)
    cluster_mass_calibration: Floats
    candidate_abundance: Floats  #: ln dN / dxi, for each unconfirmed candidate

    @property
    def ln_likelihood(self) -> float:
        return self.abundance + self.mass_calibration


class ClusterLikelihood:
    """B Eq. 55 for a dataset or its folder. The `options` are the fields of `Settings`."""

    def __init__(self, dataset: Dataset | str | PathLike[str], **options: Any) -> None:
        self.settings = settings = validated(Settings, options, "options")
        whole = dataset if isinstance(dataset, Dataset) else read_dataset(dataset)
        self.dataset = dataset = settings.applied_to(whole)
        self._key, self._salt = settings.key_for(dataset), salt_for(whole)
        #: How often `ln_likelihood` has returned -inf, by cause.
        self.rejections: Counter[str] = Counter()
        self.cosmology = CosmologySolver(settings.power)
        self.lensing = LensingCurves(dataset, settings.follow_up_in(dataset), accuracy=settings.accuracy)
        self._abundance = Abundance(dataset, accuracy=settings.accuracy)
        self._mass_calibration = MassCalibration(dataset, settings, self.lensing)

    def checked(self, values: Parameters) -> Parameters:
        return checked(values, self.dataset.survey, self._mass_calibration.sections)

    def universe(self, parameters: Parameters) -> Universe:
        """At true values that have been `checked`."""
        return self.cosmology(parameters[COSMOLOGY]).universe(self.dataset.survey.manifest.halos, parameters)

    def _calibration_terms(self, parameters: Parameters, universe: Universe, ln_rates: Floats) -> Floats:
        curves = self.lensing(parameters, universe.background)
        return self._mass_calibration(parameters, universe, curves, ln_rates)

    def behind_blinding(
        self, values: Parameters, varied: Collection[Any] = ()
    ) -> tuple[Parameters, Callable[[str], float]]:
        """The true point that `values` stand for, and the factor with which to show each derived quantity.

        `varied` are CosmoSIS's objects for the parameters that a chain would vary.
        """
        parameters = self.checked(values)
        if self._key is None:
            return parameters, lambda _: 1.0
        shown = by_name(parameters)
        blinding = Blinding(self._key, shown, varied, self._salt)
        true = blinding.reveal(shown).values
        return with_values(parameters, true), partial(blinding.factor, shown=shown, true=true)

    @property
    def is_blinded(self) -> bool:
        return self._key is not None

    def __call__(self, values: Parameters, varied: Collection[Any] = ()) -> Evaluation:
        """Raises `InputError` for wrong names, and `ImpossiblePoint` where the likelihood is zero."""
        parameters, factor = self.behind_blinding(values, varied)
        solution = self.cosmology(parameters[COSMOLOGY])
        universe = solution.universe(self.dataset.survey.manifest.halos, parameters)
        with using_threads(self.settings.threads):
            abundance = self._abundance(parameters, universe)
            calibration = self._calibration_terms(parameters, universe, abundance.ln_rates)
        if not abundance.ln_likelihood + calibration.sum() < np.inf:
            raise FloatingPointError("ln L is not a number, which is a bug; please report these values")
        return Evaluation(
            abundance=abundance.ln_likelihood,
            mass_calibration=float(calibration.sum()),
            expected_count=abundance.expected_count,
            sigma_8=solution.variance.sigma_8 * factor("sigma_8"),
            s_8=solution.s_8 * factor("s_8"),
            field_counts=abundance.field_counts,
            cluster_abundance=abundance.cluster_terms,
            cluster_mass_calibration=calibration,
            candidate_abundance=abundance.candidate_terms,
        )

    def ln_likelihood(self, values: Parameters) -> float:
        """The total, for samplers and optimisers: -inf at an impossible point."""
        try:
            return self(values).ln_likelihood
        except ImpossiblePoint as cause:
            self.rejections[str(cause)] += 1
            return -float("inf")
