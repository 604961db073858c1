"""Sample variance against shot noise in the counts of one field, B App. C."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import j1

from spt_des_likelihood.cosmology.mass_functions.tinker10 import LN_COLLAPSE_THRESHOLD, halo_bias
from spt_des_likelihood.cosmology.parameters import COSMOLOGY
from spt_des_likelihood.cosmology.power.boltzmann import linear_spectra
from spt_des_likelihood.cosmology.solver import CosmologySolver
from spt_des_likelihood.dataset.survey import Survey
from spt_des_likelihood.likelihood.abundance import selected_density
from spt_des_likelihood.likelihood.counts import count_rule
from spt_des_likelihood.likelihood.density import State
from spt_des_likelihood.likelihood.parameter_checks import checked
from spt_des_likelihood.numerics.arrays import Floats, select_rows
from spt_des_likelihood.observables.registry import Observables
from spt_des_likelihood.parameters import Parameters


class CountErrors(NamedTuple):
    """For each bin in redshift. The errors are relative to the count."""

    edges: Floats
    expected_count: Floats
    halo_bias: Floats
    shot_noise: Floats
    sample_variance: Floats


def count_errors(
    survey: Survey, field: int, values: Parameters, *, bin_width: float, power: str
) -> CountErrors:
    """A field's counts in bins of redshift, with their relative shot noise and sample variance.

    The field is taken to be a circle on the sky, and each bin a cylinder.
    """
    observables = Observables(survey)
    parameters = checked(values, observables.sections, observables.needed())
    solution = CosmologySolver(power)(parameters[COSMOLOGY])
    universe = observables.halos.universe(parameters, solution.theory)
    ln_nu = LN_COLLAPSE_THRESHOLD - solution.variance.ln_sigma
    ln_bias = np.log(halo_bias(ln_nu, solution.theory.ln_over_mean(survey.manifest.overdensity)))
    biased = np.hstack([table + ln_bias for table in universe.tables()])
    states = State(parameters, universe), State(parameters, universe._replace(ln_mass_function=biased))
    low, high = survey.manifest.redshift_range
    edges = np.linspace(low, high, max(round((high - low) / bin_width), 1) + 1)

    counts, no_clusters = [], (np.empty(0, dtype=np.int64), np.empty(0), np.empty(0))
    alone = replace(survey, fields=select_rows(survey.fields, np.array([field])))
    for span in pairwise(edges):
        manifest = survey.manifest.model_copy(update={"redshift_range": span})
        rule = count_rule(replace(alone, manifest=manifest), 1.0)
        density = selected_density(Observables(alone), *no_clusters, accuracy=1.0, counts=rule)
        counts.append([(rule.weights @ np.exp(density(state))).item() for state in states])
    count, weighted = np.transpose(counts)

    middles, h0 = (edges[1:] + edges[:-1]) / 2, solution.cosmology.h0
    spectra = linear_spectra(solution.cosmology, np.append(0, middles))
    distance = solution.background.at(middles)[0]
    radii = distance / h0 * math.radians(math.sqrt(survey.fields.area_deg2[field] / math.pi))
    lengths = np.diff(solution.background.at(edges)[0]) / h0
    contrast = [
        cylinder_rms(spectra.wavenumber, solution.a_s * spectrum, radius, length)
        for spectrum, radius, length in zip(spectra.cdm_baryon[1:], radii, lengths, strict=True)
    ]
    return CountErrors(edges, count, weighted / count, count**-0.5, weighted / count * contrast)


def cylinder_rms(wavenumber: Floats, power: Floats, radius: float, length: float) -> float:
    """The rms density contrast in a cylinder, in any consistent units."""
    ln_power = CubicSpline(np.log(wavenumber), np.log(power))
    steps = np.arange(0.025, 60, 0.05)
    across, along = steps[:, None] / radius, 2 * steps / length
    ln_k = np.clip(np.log(np.hypot(across, along)), ln_power.x[0], ln_power.x[-1])
    window = 2 * j1(steps[:, None]) / steps[:, None] * np.sin(steps) / steps
    cell = 0.05 / radius * 0.1 / length
    return math.sqrt(np.sum(across * window**2 * np.exp(ln_power(ln_k))) * cell / (2 * math.pi**2))
