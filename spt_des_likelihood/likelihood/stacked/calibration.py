"""The mass calibration by average profiles, S Eq. 39 and 41.

ln L = sum over clusters of ln P(unstacked follow-up | xi, z, selected) + sum over stacks of ln P(profile).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import FIDUCIAL, background, fiducial_radius
from spt_des_likelihood.dataset.catalogue import DES, RICHNESS, Dataset
from spt_des_likelihood.dataset.profiles import ShearProfiles
from spt_des_likelihood.dataset.survey import Survey
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.integration.moments import Moments
from spt_des_likelihood.integration.term import Term
from spt_des_likelihood.lensing.terms import LENSING_LATENT, unseen_term
from spt_des_likelihood.lensing.wide.matter_profile import ProfileGrid
from spt_des_likelihood.lensing.wide.source_bins import fiducial_efficiency
from spt_des_likelihood.likelihood.density import State
from spt_des_likelihood.likelihood.mass_calibration import ClusterCalibration
from spt_des_likelihood.likelihood.stacked.binning import read_binning
from spt_des_likelihood.likelihood.stacked.estimator import Rings, StackedAnnuli
from spt_des_likelihood.likelihood.stacked.marginal import StackFit
from spt_des_likelihood.likelihood.stacked.settings import StackSettings
from spt_des_likelihood.likelihood.stacked.stacking import FixedStacks, PublishedStacks
from spt_des_likelihood.numerics.arrays import Floats, Integers, joined_rows
from spt_des_likelihood.numerics.normal import LN_SQRT_2PI
from spt_des_likelihood.observables.registry import Observables
from spt_des_likelihood.observables.sz import ln_zeta_for
from spt_des_likelihood.observables.wide_lensing import (
    FreeLensingMass,
    LensingMassRelation,
    without_mean_bias,
)


class StackedResult(NamedTuple):
    #: ln P(richness and any follow-up but DES shear | xi, z, selected) for each cluster, S Eq. 38.
    cluster_terms: Floats
    stack_terms: Floats  #: ln of S Eq. 40 for each stack
    fit: StackFit
    masses: Moments  #: of ln(M_WL / PIVOT_MASS) for each lens, given its other data (S Eq. 36)

    @property
    def ln_likelihood(self) -> float:
        """The sum of the clusters' terms and the stacks'."""
        return float(self.cluster_terms.sum() + self.stack_terms.sum())


class StackedCalibration:
    """DES shear enters through stacks. Other follow-up enters cluster by cluster, and informs the masses."""

    def __init__(
        self, dataset: Dataset, observables: Observables, follow_up: Sequence[Term], options: StackSettings
    ) -> None:
        if not {DES, RICHNESS} <= options.follow_up_in(dataset):
            raise InputError(
                "average profiles need richness and DES shear, in the dataset and in any 'follow_up'"
            )
        if options.integrator != "quadrature":
            raise InputError("average profiles need 'integrator' to be quadrature")
        self.annuli = annuli = StackedAnnuli(dataset, _chosen_annuli(dataset, options, follow_up))
        lenses = annuli.model.lenses
        relation = _lensing_mass_relation(dataset.survey, options, annuli.model.redshift)
        #: The parameters of the lensing mass.
        self.section, self.radial_bins = relation.section, options.radial_bins
        terms = [*follow_up, unseen_term(lenses, relation)]
        self._clusters = ClusterCalibration(dataset.clusters, observables, terms, options)

        self.table = ProfileGrid.read(options.profile) if options.profile else None
        stack, self.titles = read_binning(options.bins).assign(dataset.clusters, lenses)
        fiducial = annuli.model.geometry(background(FIDUCIAL))
        weighting = annuli.weighting(fiducial, reference_masses(dataset, lenses))
        rings = Rings.spanning(weighting.ln_radius, weighting.weight, stack[annuli.lens], options.radial_bins)
        kind = FixedStacks if options.stacking == "fixed" else PublishedStacks
        self.stacks = kind(annuli, stack, weighting, self.table, rings, options.accuracy)
        self._ln_normalisation = -LN_SQRT_2PI * np.isfinite(self.stacks.profiles.value).sum(axis=1)

    def __str__(self) -> str:
        points = np.isfinite(self.stacks.profiles.value).sum()
        return f"{len(self.stacks.stack)} clusters in {len(self.titles)} stacks, with {points} points"

    def in_parts(self, state: State, ln_rates: Floats | None = None) -> StackedResult:
        """`ln_rates` are the abundance's at the same point; without them they are computed here."""
        assert self._clusters.joint is not None
        ln_joint, powers = self._clusters.joint.with_powers(state, "inner")
        masses = Moments.of(powers.take(self.annuli.model.lenses, axis=1))
        fit = self.stacks(state.universe.background, masses)
        cluster_terms = self._clusters.terms(ln_joint, state, ln_rates)
        return StackedResult(cluster_terms, fit.ln_likelihood + self._ln_normalisation, fit, masses)

    def __call__(self, state: State, ln_rates: Floats | None = None) -> Floats:
        """Each cluster's term, with an equal share of its stack's."""
        result, stack = self.in_parts(state, ln_rates), self.stacks.stack
        result.cluster_terms[self.annuli.model.lenses] += (result.stack_terms / np.bincount(stack))[stack]
        return result.cluster_terms


def _chosen_annuli(dataset: Dataset, options: StackSettings, follow_up: Sequence[Term]) -> ShearProfiles:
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
        profiles = joined_rows([profiles, dataset.des_outskirts])
    redshift = dataset.clusters.redshift[profiles.cluster]
    radius = fiducial_radius(profiles.theta_arcmin, redshift)
    chosen = radius >= (options.radius_min or 0)
    chosen &= radius * (1 + redshift) < (options.radius_max or np.inf)
    chosen &= (fiducial_efficiency(lensing.sources, redshift) * profiles.weight).any(axis=1)
    for term in follow_up:
        if term.latent == LENSING_LATENT:
            chosen &= ~np.isin(profiles.cluster, term.sightlines)
    if not chosen.any():
        raise InputError("no DES shear is left to stack; widen 'radius_min' and 'radius_max', or 'follow_up'")
    return profiles.select(chosen)


def reference_masses(dataset: Dataset, lenses: Integers) -> Floats:
    """A rough ln(M / PIVOT_MASS) from xi and richness alone, by the relations of S Table 2.

    It only chooses how the shear is binned and weighted. An error in it costs precision, but adds no bias.
    """
    clusters, gamma = dataset.clusters, dataset.survey.fields.gamma
    ln_zeta = ln_zeta_for(clusters.xi[lenses], 0.0) - np.log(gamma[clusters.field[lenses]])
    return ((ln_zeta - 0.586) / 1.79 + np.log(clusters.richness[lenses] / 37.6) / 1.27) / 2


def _lensing_mass_relation(
    survey: Survey, options: StackSettings, redshift: Floats
) -> LensingMassRelation | FreeLensingMass:
    if options.lensing_mass == "power-law":
        return FreeLensingMass(redshift)
    assert survey.des_lensing is not None
    table, definition = survey.des_lensing.calibration.mass_bias, survey.manifest.mass_definition
    if options.lensing_mass == "unbiased":
        if definition != "200c":
            raise InputError(
                "'lensing_mass' is unbiased, but M_WL is an M200c and the dataset's masses are "
                f"M{definition}; use interpolated or power-law"
            )
        table = without_mean_bias(table)
    return LensingMassRelation(table, redshift)
