"""The Python API: the likelihood at single points, whose values are checked and may be blinded."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from os import PathLike
from typing import Any, ClassVar, NamedTuple

import numpy as np

from spt_des_likelihood.blinding.offsets import Blinding, by_name, plugin_reaches, with_values
from spt_des_likelihood.cosmology.parameters import COSMOLOGY
from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.dataset.documents import validated
from spt_des_likelihood.dataset.folder import read_dataset
from spt_des_likelihood.errors import ImpossiblePoint
from spt_des_likelihood.likelihood.assembly import Likelihood
from spt_des_likelihood.likelihood.parameter_checks import checked
from spt_des_likelihood.likelihood.settings import Settings, salt_for
from spt_des_likelihood.likelihood.stacked.calibration import StackedCalibration, StackedResult
from spt_des_likelihood.likelihood.stacked.settings import StackSettings
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.numerics.threads import using_threads
from spt_des_likelihood.parameters import Parameters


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


class ClusterLikelihood(Likelihood):
    """ln L = sum of ln d2N / (dxi dz) - expected count + sum of ln P(follow-up | xi, z, selected), B Eq. 55.

    `dataset` is a `Dataset` or its folder. The `options` are the fields of `Settings`, as in an ini file.
    """

    _schema: ClassVar[type[Settings]] = Settings

    def __init__(self, dataset: Dataset | str | PathLike[str], **options: Any) -> None:
        settings = validated(self._schema, options, "options")
        whole = dataset if isinstance(dataset, Dataset) else read_dataset(dataset, plugins=settings.plugins)
        super().__init__(whole, settings)
        self._key, self._salt = settings.key_for(whole), salt_for(whole)
        with self.plugins.running():
            self._needed = self.sections  # this builds the calibration, so bad data are refused now
        #: How often `ln_likelihood` has returned -inf, by cause.
        self.rejections: Counter[str] = Counter()

    @property
    def is_blinded(self) -> bool:
        return self._key is not None

    def behind_blinding(
        self, values: Parameters, varied: Collection[Any] = ()
    ) -> tuple[Parameters, Callable[[str], float]]:
        """The true point that `values` stand for, and the factor with which to show each derived quantity.

        `varied` are CosmoSIS's objects for the parameters that a chain would vary.
        """
        with self.plugins.running():
            parameters = checked(values, self.observables.sections, self._needed)
        if self._key is None:
            return parameters, lambda _: 1.0
        shown = by_name(parameters)
        reaches = plugin_reaches(self.plugins, shown)
        blinding = Blinding(self._key, shown, varied, self._salt, reaches, ranges=self.halos.fit.ranges)
        true = blinding.reveal(shown).values
        return with_values(parameters, true), partial(blinding.factor, shown=shown, true=true)

    def __call__(self, values: Parameters, varied: Collection[Any] = ()) -> Evaluation:
        """At `values`, which are {section: {name: value}} as in a values file.

        Raises `InputError` for wrong names, and `ImpossiblePoint` where the likelihood is zero.
        """
        parameters, factor = self.behind_blinding(values, varied)
        solution = self.solver(parameters[COSMOLOGY])
        with using_threads(self.settings.threads), self.plugins.running(blinded=self.is_blinded):
            abundance = self.abundance(state := self.state(parameters, solution))
            calibration = self.calibration(state, abundance.ln_rates)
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


class AverageProfileLikelihood(ClusterLikelihood):
    """The same, with stacks of DES shear in the mass calibration. The `options` are those of `StackSettings`.

    In an `Evaluation`, the clusters of a stack have equal shares of its term.
    """

    _schema = StackSettings
    calibration: StackedCalibration

    def stacked(self, values: Parameters) -> StackedResult:
        """The mass calibration alone, in its parts. Blinding applies to the values and to the masses."""
        parameters, factor = self.behind_blinding(values)
        with self.plugins.running(blinded=self.is_blinded):
            result = self.calibration.in_parts(self.state(parameters))
        masses = result.masses._replace(mean=result.masses.mean + np.log(factor("mass")))
        return result._replace(masses=masses)
