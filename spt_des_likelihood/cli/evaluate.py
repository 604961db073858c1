"""`spt-des evaluate`."""

import json
from pathlib import Path
from typing import Any

import click

from spt_des_likelihood.cli.options import BLINDED, PATH, choice, key, plugins, power
from spt_des_likelihood.errors import blaming

_FOLLOW_UP = "--follow-up"


class _Evaluate(click.Command):
    """Lets `--follow-up` take several names, which click cannot do by itself."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        expanded: list[str] = []
        for argument in args:
            is_after_a_name = expanded[-2:-1] == [_FOLLOW_UP]
            if is_after_a_name and argument.isalnum() and not Path(argument, "dataset.yaml").exists():
                expanded.append(_FOLLOW_UP)
            expanded.append(argument)
        return super().parse_args(ctx, expanded)


@click.command(cls=_Evaluate)
@click.argument("dataset", type=PATH)
@click.argument("values", type=PATH)
@key
@plugins
@power
@click.option("--integrator", type=choice("quadrature", "monte-carlo"), default="quadrature")
@click.option("--richness-noise", type=choice("lognormal", "gaussian"), help="[default: the dataset's]")
@click.option(
    _FOLLOW_UP,
    multiple=True,
    metavar="NAME...",
    help="Any of richness, des and the dataset's programmes and measurements.  [default: all]",
)
@click.option("--accuracy", type=float, default=1.0, help="Multiplies the quadrature orders; 1 to 4.")
@click.option("--seed", type=int, default=0, help="For the Monte Carlo integrator.")
@click.option(
    "--set",
    "variant",
    multiple=True,
    metavar="NAME=VALUE",
    help="An option of an ini file's [DEFAULT], such as xi_min=5 or photo_z=bpz.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with each field and cluster.")
def evaluate(
    dataset: Path,
    values: Path,
    key: Path | None,
    plugins: tuple[Path, ...],
    follow_up: tuple[str, ...],
    variant: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """The likelihood of DATASET at the point in the ini file VALUES."""
    from spt_des_likelihood.dataset.values import read_values, read_varied
    from spt_des_likelihood.likelihood.single_point import ClusterLikelihood

    point = read_values(values)
    for name, _, text in (each.partition("=") for each in variant):
        options[name.strip().lower()] = text
    options = {"blinding_key": key, "plugins": plugins, "follow_up": " ".join(follow_up) or None} | options
    likelihood = ClusterLikelihood(dataset, **options)
    with blaming(values):
        result = likelihood(point, read_varied(values) if key else ())
    survey, clusters = likelihood.dataset.survey, likelihood.dataset.clusters
    for note in likelihood.dataset.notes:
        click.echo(note, err=True)
    if likelihood.is_blinded:
        click.echo(BLINDED, err=as_json)
    totals = {name: getattr(result, name) for name in ("expected_count", "abundance", "mass_calibration")}
    if not as_json:
        click.echo(str(likelihood.dataset))
        totals |= {"ln_likelihood": result.ln_likelihood, "sigma_8": result.sigma_8, "s_8": result.s_8}
        for name, value in totals.items():
            click.echo(f"{name:18}{value:12.4f}")
        return
    terms = zip(
        [*clusters.name.tolist(), *likelihood.dataset.candidates.name.tolist()],
        [*result.cluster_abundance.tolist(), *result.candidate_abundance.tolist()],
        result.cluster_mass_calibration.tolist() + [0.0] * len(result.candidate_abundance),
        strict=True,
    )
    report = {
        "richness_noise": survey.manifest.richness_noise,
        **totals,
        "fields": dict(zip(survey.fields.name.tolist(), result.field_counts.tolist(), strict=True)),
        "clusters": {
            name: {"abundance": rate, "mass_calibration": calibration} for name, rate, calibration in terms
        },
    }
    click.echo(json.dumps(report | ({"blinded": True} if likelihood.is_blinded else {}), indent=1))
