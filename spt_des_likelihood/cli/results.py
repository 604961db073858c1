"""Subcommands that look at a chain or a point."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from spt_des_likelihood.cli.options import BLINDED, PATH, allow_unconverged, key, plugins, power
from spt_des_likelihood.errors import InputError, blaming, suggestion
from spt_des_likelihood.outputs import new_file, new_folder

if TYPE_CHECKING:
    from spt_des_likelihood.chains.chain import Chain
    from spt_des_likelihood.parameters import Parameters

_moved_dataset = click.option("--dataset", type=PATH, help="[default: the one in the chain's header]")
_trusted_ini = click.option(
    "--ini",
    type=PATH,
    help="The chain's ini file, if it has other people's modules. They and its plugins are run.",
)
_TABLE_ENDINGS = (".ecsv", ".csv", ".fits")


@click.command()
@click.argument("chains", type=PATH, nargs=-1, required=True)
@_moved_dataset
@_trusted_ini
@key
@plugins
@allow_unconverged
@click.option("--output", type=PATH, help="A new folder.  [default: the first chain's name, with _report]")
@click.option("--replicates", type=click.IntRange(20, 5000), default=200, help="Mocks for the p-values.")
def report(
    chains: tuple[Path, ...],
    dataset: Path | None,
    ini: Path | None,
    key: Path | None,
    plugins: tuple[Path, ...],
    allow_unconverged: bool,
    output: Path | None,
    replicates: int,
) -> None:
    """One HTML page of constraints and goodness of fit for the first of CHAINS, with the others overlaid."""
    from spt_des_likelihood.chains.chain import read_chain
    from spt_des_likelihood.report.page import write_report
    from spt_des_likelihood.stages.replay import Replay

    output = output or chains[0].with_name(f"{chains[0].stem}_report")
    with new_folder(output) as draft:
        read = [read_chain(path, key).if_converged(or_not=allow_unconverged) for path in chains]
        replay = Replay(read[0], dataset, ini, plugins)
        with replay.likelihood.plugins.running(blinded=bool(key)):
            write_report(read, replay, draft, replicates=replicates)
    click.echo(f"Wrote {output / 'index.html'}")


@click.command()
@click.argument("source", type=PATH)
@click.argument("destination", type=PATH)
@_moved_dataset
@_trusted_ini
@key
@plugins
@allow_unconverged
@click.option("--lensing/--no-lensing", default=True, help="Use each cluster's own shear.")
@click.option("--samples", type=click.IntRange(min=1), default=200, help="Taken from a chain.")
def masses(
    source: Path,
    destination: Path,
    dataset: Path | None,
    ini: Path | None,
    key: Path | None,
    plugins: tuple[Path, ...],
    allow_unconverged: bool,
    lensing: bool,
    samples: int,
) -> None:
    """Write each cluster's M200c and M500c to DESTINATION (.ecsv, .csv or .fits).

    SOURCE is a chain to average over, or a values file (.ini), which needs --dataset.
    """
    from spt_des_likelihood.chains.chain import read_chain
    from spt_des_likelihood.dataset.values import read_values, read_varied
    from spt_des_likelihood.likelihood.single_point import ClusterLikelihood
    from spt_des_likelihood.report.masses import mass_posteriors, mass_table, write_masses
    from spt_des_likelihood.stages.replay import Replay

    if destination.suffix not in _TABLE_ENDINGS:
        raise InputError(f"{destination} must end in one of {', '.join(_TABLE_ENDINGS)}")
    with new_file(destination) as draft:
        if source.suffix.lower() != ".ini":
            chain = read_chain(source, key).if_converged(or_not=allow_unconverged)
            replay = Replay(chain, dataset, ini, plugins)
            likelihood, states = replay.likelihood, (replay.state(row) for row in chain.draw_rows(samples))
            factor = chain.blinding.factor("mass", {}, {}) if chain.blinding else None
        elif dataset and not ini:
            likelihood = ClusterLikelihood(dataset, blinding_key=key, plugins=plugins)
            values = read_values(source)
            with blaming(source):
                point, factors = likelihood.behind_blinding(values, read_varied(source) if key else ())
            states, factor = (likelihood.state(each) for each in [point]), factors("mass") if key else None
        else:
            raise InputError(f"{source} is a values file; name the data with --dataset, and give no --ini")
        follow_up = likelihood.follow_up if lensing else likelihood.without_shear
        with likelihood.plugins.running(blinded=bool(key)):
            moments = mass_posteriors(likelihood, follow_up, states)
        write_masses(mass_table(likelihood.dataset, moments, factor), draft)
    click.echo(f"Wrote {destination}: {'blinded ' * bool(factor)}masses in Msun/h for {likelihood.dataset}")


@click.command()
@click.argument("dataset", type=PATH)
@click.argument("values", type=PATH)
@click.argument("field")
@click.option("--bin-width", type=click.FloatRange(min=0.02), default=0.1, help="In redshift.")
@plugins
@power
def sample_variance(
    dataset: Path, values: Path, field: str, bin_width: float, plugins: tuple[Path, ...], power: str
) -> None:
    """Sample variance beside shot noise, for the counts in FIELD of DATASET at the point VALUES."""
    from spt_des_likelihood.dataset.folder import read_survey
    from spt_des_likelihood.dataset.values import read_values
    from spt_des_likelihood.report.sample_variance import count_errors

    survey, point = read_survey(dataset, plugins=plugins), read_values(values)
    names = [name.lower() for name in survey.fields.name.tolist()]
    if field.lower() not in names:
        raise InputError(f"{dataset} has no field '{field}'; {suggestion(field, names)}")
    with blaming(values), survey.manifest.plugins.running():
        errors = count_errors(survey, names.index(field.lower()), point, bin_width=bin_width, power=power)
    ratio = max(errors.sample_variance / errors.shot_noise)
    click.echo(f"{'redshift':>12} {'count':>8} {'halo bias':>10} {'shot noise':>11} {'sample variance':>16}")
    rows = zip(errors.edges[:-1], errors.edges[1:], *errors[1:], strict=True)
    for low, high, count, bias, shot, sample in rows:
        click.echo(f"{low:5.2f} - {high:4.2f} {count:8.1f} {bias:10.1f} {shot:11.1%} {sample:16.1%}")
    click.echo(f"As an rms, sample variance is at most {ratio:.2f} of the shot noise.")


@click.command()
@click.argument("chain", type=PATH)
@click.option(
    "--truth", type=PATH, help="A values file to set beside the result, such as a mock's truth.ini."
)
@allow_unconverged
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def summary(chain: Path, truth: Path | None, allow_unconverged: bool, as_json: bool) -> None:
    """The mean and standard deviation of each parameter in CHAIN, and the evidence."""
    from spt_des_likelihood.chains.chain import read_chain
    from spt_des_likelihood.dataset.values import read_values

    result = read_chain(chain).if_converged(or_not=allow_unconverged)
    if as_json:
        click.echo(json.dumps(_layout(result), indent=1))
    else:
        _print_table(result, read_values(truth) if truth else None)
    if result.shortfall:
        click.echo(f"NOT CONVERGED: {result.shortfall}.", err=as_json)
    if result.blinded_by:
        click.echo(BLINDED, err=as_json)


def _layout(chain: "Chain") -> dict[str, Any]:
    mean, error = chain.mean_and_error()
    columns = {"mean": mean, "error": error, "effective_size": chain.effective_sizes, "r_hat": chain.r_hats}
    ln_z, ln_z_error = chain.evidence or (math.nan, math.nan)
    return {
        "parameters": {
            name: {key: None if each is None else _number(each[place]) for key, each in columns.items()}
            for place, name in enumerate(chain.names)
        },
        "ln_evidence": {"value": _number(ln_z), "error": _number(ln_z_error)},
        "sampler": chain.sampler,
        "converged": not chain.shortfall,
        "blinded": bool(chain.blinded_by),
    }


def _number(value: float) -> float | None:
    """JSON has no NaN."""
    return float(value) if math.isfinite(value) else None


def _print_table(chain: "Chain", truth: "Parameters | None") -> None:
    width = max(map(len, chain.names))
    beside = f" {'truth':>9} {'sigmas':>7}" if truth else ""
    click.echo(f"{'parameter':{width}} {'mean':>10} {'error':>9}{beside}")
    for column, mean, error in zip(chain.names, *chain.mean_and_error(), strict=True):
        section, _, name = column.partition("--")
        style = ".3e" if 0 < error < 1e-3 and abs(mean) < 0.01 else ".4f"
        line = f"{column:{width}} {mean:10{style}} {error:9{style}}"
        if (true := (truth or {}).get(section, {}).get(name)) is not None:
            line += f" {true:9{style}} {(mean - true) / error:+7.1f}"
        click.echo(line)
    r_hat = "" if chain.r_hats is None else f", R-hat {chain.r_hats.max():.3f}"
    click.echo(f"{chain.effective_sizes.min():.0f} effective samples{r_hat}")
    if chain.evidence:
        click.echo(f"ln Z = {chain.evidence.value:.2f} +- {chain.evidence.error:.2f}")
