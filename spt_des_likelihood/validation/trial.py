"""Draw one mock and analyse it."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.mass_functions.fit import mass_functions
from spt_des_likelihood.dataset.folder import BUILT_IN_SURVEY, read_survey
from spt_des_likelihood.dataset.variants import Variant
from spt_des_likelihood.inference.derivatives import possible, slopes
from spt_des_likelihood.inference.sampler import Goal, sample
from spt_des_likelihood.mocks.draw import Mock, draw_mock
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.stages.posterior import PipelinePosterior, keyed, read_prior, read_variant, values_of
from spt_des_likelihood.validation.recipe import Recipe, recalibrated

EFFECTIVE_SIZE = 200


class QuickTrial(NamedTuple):
    """The gradient of ln L at the truth, and what is needed to read it as a shift in each parameter."""

    names: list[str]  #: varied, then derived
    gradient: list[float]
    fisher: list[list[float]]
    #: Steadies the directions that the data do not constrain, but does not pull on them.
    prior_precision: list[list[float]]
    derived_slopes: list[list[float]]  #: shape (varied, derived)


class FullTrial(NamedTuple):
    """The lists follow `names`."""

    names: list[str]
    truth: list[float]
    mean: list[float]
    error: list[float]
    #: The posterior probability below the truth.
    rank: list[float]
    converged: bool


Trial = QuickTrial | FullTrial
TRIAL_TYPES: dict[str, type[Trial]] = {"quick": QuickTrial, "full": FullTrial}


def run_trial(recipe: Recipe, mode: str, seed: int) -> Trial:
    for_truth, for_sampler = np.random.default_rng([seed, 1]).spawn(2)
    mock, analysis = _draw(recipe, seed, for_truth), recipe.analysis
    posterior = PipelinePosterior.of_mock(mock, Path(analysis.ini), analysis.options, analysis.values)
    truth = posterior.vector_of(mock.truth)
    return _quick(posterior, truth) if mode == "quick" else _full(posterior, truth, for_sampler)


def _draw(recipe: Recipe, seed: int, generator: np.random.Generator) -> Mock:
    """The mock's dataset has the analysis's calibration, whichever it was drawn with."""
    side, analysis = recipe.mock, recipe.analysis
    prior = read_prior(Path(analysis.ini), analysis.options, analysis.values)
    truth = values_of(prior, generator if side.truth == "prior" else None)
    for (section, name), value in keyed(side.values).items():
        truth.setdefault(section, {})[name] = float(value)
    chosen = read_variant(Path(analysis.ini), analysis.options)
    survey = read_survey(side.like or BUILT_IN_SURVEY, plugins=chosen.plugins)
    # The truth may have the analysis's bins of growth, and the parameters of its mass function.
    fit = mass_functions(survey.manifest.plugins).get(chosen.mass_function or "")
    survey = Variant(
        richness_noise=side.richness_noise,
        mass_function=side.mass_function or (fit.name if fit and fit.sections else None),
        growth_edges=chosen.growth_edges,
    ).of_survey(survey)
    mock = draw_mock(
        seed,
        values=truth,
        survey=recalibrated(survey, side.calibration),
        area_scale=side.area_scale,
        shape_noise_scale=side.shape_noise_scale,
        source_radius=side.source_radius,
        profile=side.profile,
    )
    lensing = survey.with_source_level(side.source_radius is not None).des_lensing
    analysed = recalibrated(replace(mock.dataset.survey, des_lensing=lensing), analysis.calibration)
    return replace(mock, dataset=replace(mock.dataset, survey=analysed))


def _quick(posterior: PipelinePosterior, truth: Floats) -> QuickTrial:
    found = slopes(posterior, truth)
    prior_precision = found.prior_precision + np.diag((posterior.high - posterior.low) ** -2.0)
    columns = found.likelihood, found.fisher, prior_precision, found.derived
    return QuickTrial(posterior.names + posterior.derived_names, *(each.tolist() for each in columns))


def _full(posterior: PipelinePosterior, truth: Floats, generator: np.random.Generator) -> FullTrial:
    """One climb from the truth stands in for the search for peaks."""
    sampler = sample(posterior, truth[None], Goal(EFFECTIVE_SIZE), int(generator.integers(2**31)))
    names = posterior.names + posterior.derived_names
    truth = np.append(truth, possible(posterior, truth).derived)
    columns = [name.lower() for name in posterior.pipeline.output_names()]
    samples = np.concatenate(sampler.chain["row"])[:, list(map(columns.index, names))]
    mean, error, rank = samples.mean(axis=0), samples.std(axis=0), np.mean(samples < truth, axis=0)
    return FullTrial(
        names, truth.tolist(), mean.tolist(), error.tolist(), rank.tolist(), sampler.has_converged
    )
