"""Stacked shear in bins of xi and redshift, against what xi and richness alone predict."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import fiducial_radius
from spt_des_likelihood.dataset.catalogue import DES, Dataset
from spt_des_likelihood.integration.moments import Moments
from spt_des_likelihood.lensing.terms import unseen_term
from spt_des_likelihood.lensing.wide.wide_shear import WideShearModel
from spt_des_likelihood.likelihood.assembly import Likelihood
from spt_des_likelihood.likelihood.density import State
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.observables.wide_lensing import LensingMassRelation
from spt_des_likelihood.report.checks import p_value

_RADIAL_BINS = 6


class ShearStack(NamedTuple):
    title: str
    radius: Floats  #: Mpc/h in the fiducial cosmology
    observed: Floats
    error: Floats
    predicted: Floats  #: shape (points, radii), without shape noise
    p_value: float


def predicted_shear(likelihood: Likelihood, states: Sequence[State]) -> Floats:
    """g_t, shape (states, annuli), with each M_WL drawn given the cluster's data other than shear."""
    dataset, lensing = likelihood.dataset, likelihood.dataset.survey.des_lensing
    if DES not in likelihood.follow_up or lensing is None or dataset.des_profiles is None:
        return np.empty((len(states), 0))
    generator = np.random.default_rng(0)
    model = WideShearModel(lensing, dataset.clusters, dataset.des_profiles)
    unseen = unseen_term(model.lenses, LensingMassRelation(lensing.calibration.mass_bias, model.redshift))
    density, predicted = likelihood.density([*likelihood.terms(likelihood.without_shear), unseen]), []
    for state in states:
        masses = Moments.of(density.with_powers(state, "inner")[1][:, model.lenses])
        ln_mass = generator.normal(masses.mean, masses.width)
        predicted.append(model.predict(state.universe.background, ln_mass)[0])
    return np.array(predicted)


def shear_tensions(dataset: Dataset, predicted: Floats) -> Floats:
    """How far each profile's amplitude is from `predicted_shear`, in standard deviations; else 0."""
    count, profiles = len(dataset.clusters.xi), dataset.des_profiles
    if profiles is None or not predicted.size:
        return np.zeros(count)
    weight = predicted.mean(axis=0) / profiles.g_t_error**2
    by_cluster = partial(np.bincount, profiles.cluster, minlength=count)
    observed, *expected = (by_cluster(weight * shear) for shear in (profiles.g_t, *predicted))
    variance = np.var(expected, axis=0) + by_cluster((weight * profiles.g_t_error) ** 2)
    return (observed - np.mean(expected, axis=0)) / np.sqrt(np.maximum(variance, 1e-300))


def shear_stacks(dataset: Dataset, predicted: Floats) -> list[ShearStack]:
    """Halves in xi by thirds in redshift, each an inverse-variance mean in bins of radius."""
    clusters, profiles = dataset.clusters, dataset.des_profiles
    if profiles is None or not predicted.size:
        return []
    replicated = np.random.default_rng(1).normal(predicted, profiles.g_t_error)
    xi, redshift = clusters.xi[profiles.cluster], clusters.redshift[profiles.cluster]
    radius = fiducial_radius(profiles.theta_arcmin, redshift)

    def binned(values: Floats, count: int) -> tuple[Floats, Integers]:
        edges = np.quantile(values, np.linspace(0, 1, count + 1))
        return edges, np.digitize(values, edges[1:-1])

    (xi_edges, xi_bin), (z_edges, z_bin) = binned(xi, 2), binned(redshift, 3)
    ring = np.digitize(radius, np.linspace(radius.min(), radius.max(), _RADIAL_BINS + 1)[1:-1])
    stacks = []
    for i, j in np.unique(np.c_[xi_bin, z_bin], axis=0):
        member = (xi_bin == i) & (z_bin == j)
        weights = (ring == np.unique(ring[member])[:, None]) * member / profiles.g_t_error**2
        error = weights.sum(axis=1) ** -0.5
        average = (weights * error[:, None] ** 2).T
        model, observed = predicted @ average, profiles.g_t @ average
        pulls = (np.vstack([observed, replicated @ average]) - model.mean(axis=0)) / error
        title = f"xi {xi_edges[i]:.1f} to {xi_edges[i + 1]:.1f}, z {z_edges[j]:.2f} to {z_edges[j + 1]:.2f}"
        stacks.append(ShearStack(title, radius @ average, observed, error, model, p_value(pulls)))
    return stacks
