"""`spt-des fit`."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import click

from spt_des_likelihood.cli.options import BLINDED, PATH, key, plugins
from spt_des_likelihood.errors import InputError, blaming
from spt_des_likelihood.outputs import new_file

#: A forecast's mock has about this many clusters, which fixes each error to about 1%.
_FORECAST_CLUSTERS = 30_000


@click.command()
@click.argument("ini", type=PATH)
@click.option("--dataset", type=PATH, help="[default: the ini file's]")
@key
@plugins
@click.option(
    "--forecast",
    is_flag=True,
    help="Give the errors expected of the dataset's survey, at the starting values.",
)
@click.option(
    "--walkers", type=PATH, help="Write starting points for emcee's start_points option to this new file."
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def fit(
    ini: Path,
    dataset: Path | None,
    key: Path | None,
    plugins: tuple[Path, ...],
    forecast: bool,
    walkers: Path | None,
    as_json: bool,
) -> None:
    """The peak of INI's posterior, and its Laplace errors."""
    import numpy as np

    from spt_des_likelihood.inference import fit as fitting
    from spt_des_likelihood.stages.posterior import FitPosterior, dataset_override
    from spt_des_likelihood.stages.runs.sampler_options import stretch_walkers

    options = dataset_override(dataset, key, plugins)
    if forecast:
        posterior, oversampling = _oversampled(ini, options)
        result = fitting.forecast(posterior, oversampling)
        scale = [oversampling if name.endswith("expected_count") else 1 for name in posterior.derived_names]
        result = result._replace(derived=result.derived / scale, derived_errors=result.derived_errors / scale)
    else:
        posterior = FitPosterior.of_ini(ini, options)
        with blaming(ini):
            result = fitting.fit(posterior)
    if not result.converged:
        raise click.ClickException("the fit did not reach a peak; move the starting values nearer to it")
    is_blinded = bool(posterior.pipeline.blinding)
    if walkers:
        count = stretch_walkers(posterior.pipeline.options, len(result.peak))
        points = list(map(posterior.shown, result.draw(posterior, count, np.random.default_rng(0))[0]))
        with new_file(walkers) as draft:
            np.savetxt(draft, points, header=" ".join(posterior.names) + f"\n{BLINDED}" * is_blinded)

    names = posterior.names + posterior.derived_names
    values = np.append(posterior.shown(result.peak), result.derived)
    errors = np.append(posterior.shown_errors(result.mean, result.errors), result.derived_errors)
    if is_blinded:
        click.echo(BLINDED, err=as_json)
    if as_json:
        mark = {"blinded": True} if is_blinded else {}
        entries = {n: {"value": v, "error": e} | mark for n, v, e in zip(names, values, errors, strict=True)}
        click.echo(json.dumps(entries, indent=1))
        return
    width, bounded = max(map(len, names)), np.compress(result.at_bound, posterior.names)
    click.echo(f"{'parameter':{width}} {'assumed' if forecast else 'peak':>11} {'error':>10}")
    for name, value, error in zip(names, values, errors, strict=True):
        click.echo(f"{name:{width}} {value:11.5g} {error:10.3g}{'  at a bound' * (name in bounded)}")


def _oversampled(ini: Path, options: dict[str, str]) -> tuple[Any, float]:
    """The posterior for a large mock of the survey at the starting values, and how large it is."""
    from spt_des_likelihood.dataset.folder import read_survey
    from spt_des_likelihood.mocks.draw import draw_mock
    from spt_des_likelihood.stages import posterior

    settings = posterior.read_ini(ini, options)
    if not (folder := settings.get("DEFAULT", "dataset", fallback="")):
        raise InputError(f"{ini}: [DEFAULT] has no dataset; give --dataset")
    variant = posterior.read_variant(ini, options)
    survey = variant.of_survey(read_survey(folder, plugins=variant.plugins))
    truth = posterior.values_of(posterior.read_prior(ini, options))
    power = settings.get("cosmology", "power", fallback="emulator").lower()
    with blaming(ini):
        draw = partial(draw_mock, 0, values=truth, survey=survey, power=power)
        first = posterior.PipelinePosterior.of_mock(draw(), ini, options)
        first(first.start)  # other people's modules may change the model
        state = first.pipeline.analysis.last_state()
        oversampling = max(_FORECAST_CLUSTERS / len(draw(state=state).true_mass), 1.0)
        mock = draw(state=state, area_scale=oversampling)
    return posterior.PipelinePosterior.of_mock(mock, ini, options), oversampling
