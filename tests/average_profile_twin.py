"""Singh et al. as printed: sums over single sources, and a plain Monte Carlo over the masses."""

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from spt_des_likelihood.cosmology.background import fiducial_radius
from spt_des_likelihood.cosmology.grids import MASS_GRID, REDSHIFT_GRID
from spt_des_likelihood.lensing.efficiency import LensingEfficiency
from spt_des_likelihood.lensing.wide.members import member_fraction
from spt_des_likelihood.lensing.wide.miscentering import miscentering_radius
from spt_des_likelihood.observables.wide_lensing import LensingMassRelation

CRITICAL_DENSITY = 2.77536627e11


def r200c_and_density(ln_mass, ln_expansion_rate):
    density = CRITICAL_DENSITY * np.exp(2 * ln_expansion_rate)
    return np.cbrt(3e14 * np.exp(ln_mass) / (4 / 3 * np.pi * 200 * density)), density


def source_averages(mock, background, ln_mass, shape_noise, place_of):
    """S Eq. 18 to 21, or 15 to 17 without `ln_mass`. `place_of(cluster, radius)` numbers the bins."""
    lensing, clusters = mock.dataset.survey.des_lensing, mock.dataset.clusters
    k, theta, b, e, w, response = (np.asarray(each, dtype=each.dtype.kind + "8") for each in mock.sources)
    z, fiducial = clusters.redshift[k], theta * fiducial_radius(1.0, clusters.redshift)[k]
    distance, ln_rate = background.at(clusters.redshift)
    sigma_crit = 1 / LensingEfficiency(lensing.sources, clusters.redshift)(background, distance)[b, k]
    core = miscentering_radius(lensing.calibration.miscentering, clusters)[k]
    members = [
        member_fraction(
            model, radius=fiducial, redshift=z, richness=clusters.richness[k], miscentering_radius=core
        )
        for model in lensing.calibration.contamination_by_bin.values()
    ]
    f_cl = np.choose(b, members)
    r200c, density = (1, 1) if ln_mass is None else (each[k] for each in r200c_and_density(ln_mass, ln_rate))
    radius = np.radians(theta / 60) * distance[k] / (1 + z) / r200c
    weight = (fiducial < 3.2 / (1 + z)) * w * (density * r200c * (1 - f_cl) / sigma_crit) ** 2 / sigma_crit
    factor = weight * sigma_crit / (density * r200c * (1 - f_cl))

    def total(values):
        return np.bincount(place_of(k, radius), values)

    return (
        total(weight * radius) / total(weight),
        total(factor * e) / total(weight * response),
        np.sqrt(total((factor * shape_noise) ** 2)) / total(weight),
    )


def lensing_mass_draws(dataset, values, universe, row, count, generator):
    """Draws of ln M_WL with their weights under S Eq. 36, for lognormal richness noise."""
    clusters, fields = dataset.clusters, dataset.survey.fields
    z, field, sz, rich = (
        clusters.redshift[row],
        clusters.field[row],
        values["sz_relation"],
        values["richness_relation"],
    )
    rho = {"sz_lensing": 0, "sz_richness": 0, "lensing_richness": 0} | values.get("scatter_correlation", {})
    correlation = [
        [1, rho["sz_lensing"], rho["sz_richness"]],
        [rho["sz_lensing"], 1, rho["lensing_richness"]],
        [rho["sz_richness"], rho["lensing_richness"], 1],
    ]
    deviates = generator.multivariate_normal(np.zeros(3), correlation, count).T
    ln_rate = universe.background.at([z, 0.6])[1]
    sz_intercept = (
        sz["ln_amplitude"]
        + np.log(fields.gamma[field] * values["survey_depth"].get(fields.survey[field], 1))
        + (sz["redshift_slope"] + fields.redshift_slope_offset[field]) * (ln_rate[0] - ln_rate[1])
    )
    # Uniform in ln zeta, and so in ln M at fixed scatter.
    ln_zeta = generator.uniform(np.log(max(clusters.xi[row] - 5, 1)), np.log(clusters.xi[row] + 5), count)
    m = (ln_zeta - sz_intercept - sz["scatter"] * deviates[0]) / sz["mass_slope"]
    ln_richness = (
        rich["ln_amplitude"] + rich["mass_slope"] * m + rich["redshift_slope"] * np.log((1 + z) / 1.6)
    )
    ln_richness += rich["scatter"] * deviates[2]
    grid = np.linspace(MASS_GRID.low, MASS_GRID.high, 400)
    halos = (
        MASS_GRID.interpolation(grid)
        @ universe.ln_mass_function
        @ REDSHIFT_GRID.interpolation([np.log1p(z)])[0]
    )
    ln_weight = np.interp(m, grid, halos) - 0.5 * (clusters.xi[row] - np.sqrt(np.exp(2 * ln_zeta) + 3)) ** 2
    ln_weight += norm.logpdf(np.log(clusters.richness[row]), ln_richness, np.exp(-ln_richness / 2))
    relation = LensingMassRelation(dataset.survey.des_lensing.calibration.mass_bias, np.array([z]))(values)
    width = np.exp(relation.ln_scatter + relation.scatter_slope * m)
    return relation.intercept + relation.slope * m + width * deviates[1], softmax(ln_weight)


def stack_terms(stacks, background, ln_masses, ln_reference=None):
    """S Eq. 31 and 40, less the normalisation, for `ln_masses` of shape (draws, lenses).

    The stacks are rebuilt for each draw, unless `ln_reference` gives the masses and the background to keep.
    """
    annuli, shape = stacks.annuli, stacks.profiles.value.shape
    shear, error, stack = annuli.profiles.g_t, annuli.profiles.g_t_error, stacks.stack[annuli.lens]
    geometry = annuli.model.geometry(background)
    fixed = ln_reference and annuli.weighting(annuli.model.geometry(ln_reference[1]), ln_reference[0])
    terms = []
    for ln_mass in ln_masses:
        weight, coefficient, ln_radius = fixed or annuli.weighting(geometry, ln_mass)
        place = stack * shape[1] + stacks.rings.of(ln_radius, stack)
        filled = np.unique(place)
        slope = coefficient / np.bincount(place, weight)[place]  # S Eq. 33
        residual = np.bincount(place, slope * (shear - annuli.model.predict(background, ln_mass)[0]))[filled]
        sigma = np.sqrt(np.bincount(place, (slope * error) ** 2))[filled]
        jacobian = np.sqrt(np.bincount(place, (slope * error) ** 2))[filled]  # S Eq. 34, for unit noise
        each = norm.logpdf(residual, 0, sigma) + np.log(jacobian) - norm.logpdf(0)
        terms.append(np.bincount(filled // shape[1], each, shape[0]))
    return logsumexp(terms, axis=0) - np.log(len(terms))
