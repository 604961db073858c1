"""The mass-calibration likelihood of S Eq. 39 and 41."""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import FIDUCIAL, background, fiducial_radius
from spt_des_likelihood.cosmology.halos import Universe
from spt_des_likelihood.dataset.catalogue import DES, RICHNESS, Dataset
from spt_des_likelihood.dataset.profiles import ShearProfiles
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.lensing.wide.matter_profile import ProfileGrid
from spt_des_likelihood.lensing.wide.source_bins import fiducial_efficiency
from spt_des_likelihood.likelihood.lensing import LensingCurves
from spt_des_likelihood.likelihood.mass_calibration import MassCalibration
from spt_des_likelihood.likelihood.settings import Settings
from spt_des_likelihood.likelihood.stacked.binning import read_binning
from spt_des_likelihood.likelihood.stacked.estimator import Rings, StackedAnnuli
from spt_des_likelihood.likelihood.stacked.lensing_masses import (
    LensingMasses,
    UnseenLensingMass,
    reference_masses,
)
from spt_des_likelihood.likelihood.stacked.marginal import StackFit
from spt_des_likelihood.likelihood.stacked.settings import StackSettings
from spt_des_likelihood.likelihood.stacked.stacking import FixedStacks, PublishedStacks
from spt_des_likelihood.model.lensing_mass import LensingMassRelation, PowerLawLensingMass, without_mean_bias
from spt_des_likelihood.model.population import Parameters
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.numerics.normal import LN_SQRT_2PI


class StackedResult(NamedTuple):
    #: ln P(richness and any follow-up but DES shear | xi, z, selected) for each cluster, S Eq. 38.
    cluster_terms: Floats
    stack_terms: Floats  #: ln of S Eq. 40 for each stack
    fit: StackFit
    masses: LensingMasses

    @property
    def ln_likelihood(self) -> float:
        return float(self.cluster_terms.sum() + self.stack_terms.sum())


class AverageProfileCalibration:
    """DES shear enters through stacks. Other follow-up enters cluster by cluster, and informs the masses."""

    def __init__(self, dataset: Dataset, settings: Settings, options: StackSettings) -> None:
        follow_up = settings.follow_up_in(dataset)
        if not {DES, RICHNESS} <= set(follow_up):
            raise InputError(
                "average profiles need richness and DES shear, in the dataset and in any 'follow_up'"
            )
        if settings.integrator != "quadrature":
            raise InputError("average profiles need 'integrator' to be quadrature")
        follow_up.remove(DES)
        self._pointed = LensingCurves(dataset, follow_up, accuracy=settings.accuracy)
        self.annuli = annuli = StackedAnnuli(dataset, _chosen_annuli(dataset, options, self._pointed))
        lenses = annuli.model.lenses

        relation = _lensing_mass_relation(dataset, options, annuli.model.redshift)
        self._lensing_mass = UnseenLensingMass(lenses, relation)
        others = settings.model_copy(update={"follow_up": tuple(follow_up)})
        self._clusters = MassCalibration(dataset, others, self._pointed, [self._lensing_mass])
        #: The scaling relations that must be among the parameters.
        self.sections = [*self._clusters.sections, relation.section]

        self.table = ProfileGrid.read(options.profile) if options.profile else None
        stack, self.titles = read_binning(options.bins).assign(dataset.clusters, lenses)
        weighting = annuli.weighting(
            annuli.model.geometry(background(FIDUCIAL)), reference_masses(dataset, lenses)
        )
        rings = Rings.spanning(weighting.ln_radius, weighting.weight, stack[annuli.lens], options.radial_bins)
        self.stacks = (FixedStacks if options.stacking == "fixed" else PublishedStacks)(
            annuli, stack, weighting, self.table, rings=rings, accuracy=settings.accuracy
        )
        self._ln_normalisation = -LN_SQRT_2PI * np.isfinite(self.stacks.profiles.value).sum(axis=1)

    def __str__(self) -> str:
        points = np.isfinite(self.stacks.profiles.value).sum()
        return f"{len(self.stacks.stack)} clusters in {len(self.titles)} stacks, with {points} points"

    def __call__(
        self, parameters: Parameters, universe: Universe, ln_rates: Floats | None = None
    ) -> StackedResult:
        """`ln_rates` are the abundance's at the same point; without them they are computed here."""
        curves = self._pointed(parameters, universe.background)
        cluster_terms = self._clusters(parameters, universe, curves, ln_rates)
        masses = self._lensing_mass.posterior
        fit = self.stacks(universe.background, masses)
        return StackedResult(cluster_terms, fit.ln_likelihood + self._ln_normalisation, fit, masses)


def _chosen_annuli(dataset: Dataset, options: StackSettings, pointed: LensingCurves) -> ShearProfiles:
    """Those whose mean radius is in range. A cluster with pointed shear uses that alone."""
    profiles, lensing = dataset.des_profiles, dataset.survey.des_lensing
    assert profiles is not None
    assert lensing is not None
    if (options.radius_min or np.inf) < lensing.inner_radius:
        raise InputError(
            f"'radius_min' is {options.radius_min:g}, but the dataset's shear starts at "
            f"{lensing.inner_radius:g} Mpc/h; use that or more"
        )
    if options.radius_max and dataset.des_outskirts:
        profiles = profiles.joined(dataset.des_outskirts)
    redshift = dataset.clusters.redshift[profiles.cluster]
    radius = fiducial_radius(profiles.theta_arcmin, redshift)
    chosen = (radius >= (options.radius_min or 0)) & (
        radius * (1 + redshift) < (options.radius_max or np.inf)
    )
    chosen &= (fiducial_efficiency(lensing.sources, redshift) * profiles.weight).any(axis=1)
    for programme in pointed.pointed:
        chosen &= ~np.isin(profiles.cluster, programme.lenses.cluster)
    if not chosen.any():
        raise InputError("no DES shear is left to stack; widen 'radius_min' and 'radius_max', or 'follow_up'")
    return profiles.select(chosen)


def _lensing_mass_relation(
    dataset: Dataset, options: StackSettings, redshift: Floats
) -> LensingMassRelation | PowerLawLensingMass:
    if options.lensing_mass == "power-law":
        return PowerLawLensingMass(redshift)
    assert dataset.survey.des_lensing is not None
    table, definition = (
        dataset.survey.des_lensing.calibration.mass_bias,
        dataset.survey.manifest.mass_definition,
    )
    if options.lensing_mass == "unbiased":
        if definition != "200c":
            raise InputError(
                "'lensing_mass' is unbiased, but M_WL is an M200c and the dataset's masses are "
                f"M{definition}; use interpolated or power-law"
            )
        table = without_mean_bias(table)
    return LensingMassRelation(table, redshift)
