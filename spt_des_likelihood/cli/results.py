"""Subcommands that look at a chain or a point."""

from pathlib import Path

import click

from spt_des_likelihood.cli.options import PATH, allow_unconverged, key, power
from spt_des_likelihood.errors import InputError, blaming, suggestion
from spt_des_likelihood.outputs import new_file, new_folder

_moved_dataset = click.option("--dataset", type=PATH, help="[default: the one in the chain's header]")
_trusted_ini = click.option(
    "--ini", type=PATH, help="The chain's ini file, if it has other people's modules. They are then run."
)
_TABLE_ENDINGS = (".ecsv", ".csv", ".fits")


@click.command()
@click.argument("chains", type=PATH, nargs=-1, required=True)
@_moved_dataset
@_trusted_ini
@key
@allow_unconverged
@click.option("--output", type=PATH, help="A new folder.  [default: the first chain's name, with _report]")
@click.option(
    "--replicates",
    type=click.IntRange(20, 5000),
    default=200,
    show_default=True,
    help="Mocks for the p-values.",
)
def report(
    chains: tuple[Path, ...],
    dataset: Path | None,
    ini: Path | None,
    key: Path | None,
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
        write_report(read, Replay(read[0], dataset, ini), draft, replicates=replicates)
    click.echo(f"Wrote {output / 'index.html'}")


@click.command()
@click.argument("source", type=PATH)
@click.argument("destination", type=PATH)
@_moved_dataset
@_trusted_ini
@key
@allow_unconverged
@click.option("--lensing/--no-lensing", default=True, show_default=True, help="Use each cluster's own shear.")
@click.option(
    "--samples", type=click.IntRange(min=1), default=200, show_default=True, help="Taken from a chain."
)
def masses(
    source: Path,
    destination: Path,
    dataset: Path | None,
    ini: Path | None,
    key: Path | None,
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
            replay = Replay(chain, dataset, ini)
            likelihood, states = replay.likelihood, (replay.state(row) for row in chain.draw_rows(samples))
            factor = chain.blinding.factor("mass", {}, {}) if chain.blinding else None
        elif dataset and not ini:
            likelihood, values = ClusterLikelihood(dataset, blinding_key=key), read_values(source)
            with blaming(source):
                point, factors = likelihood.behind_blinding(values, read_varied(source) if key else ())
            states, factor = (likelihood.state(each) for each in [point]), factors("mass") if key else None
        else:
            raise InputError(f"{source} is a values file; name the data with --dataset, and give no --ini")
        moments = mass_posteriors(
            likelihood, likelihood.follow_up if lensing else likelihood.without_shear, states
        )
        write_masses(mass_table(likelihood.dataset, moments, factor), draft)
    click.echo(f"Wrote {destination}: {'blinded ' * bool(factor)}masses in Msun/h for {likelihood.dataset}")


@click.command()
@click.argument("dataset", type=PATH)
@click.argument("values", type=PATH)
@click.argument("field")
@click.option(
    "--bin-width", type=click.FloatRange(min=0.02), default=0.1, show_default=True, help="In redshift."
)
@power
def sample_variance(dataset: Path, values: Path, field: str, bin_width: float, power: str) -> None:
    """Sample variance beside shot noise, for the counts in FIELD of DATASET at the point VALUES."""
    from spt_des_likelihood.dataset.folder import read_survey
    from spt_des_likelihood.dataset.values import read_values
    from spt_des_likelihood.report.sample_variance import count_errors

    survey, point = read_survey(dataset), read_values(values)
    names = [name.lower() for name in survey.fields.name.tolist()]
    if field.lower() not in names:
        raise InputError(f"{dataset} has no field '{field}'; {suggestion(field, names)}")
    with blaming(values):
        errors = count_errors(survey, names.index(field.lower()), point, bin_width=bin_width, power=power)
    ratio = max(errors.sample_variance / errors.shot_noise)
    click.echo(f"{'redshift':>12} {'count':>8} {'halo bias':>10} {'shot noise':>11} {'sample variance':>16}")
    for low, high, count, bias, shot, sample in zip(
        errors.edges[:-1], errors.edges[1:], *errors[1:], strict=True
    ):
        click.echo(f"{low:5.2f} - {high:4.2f} {count:8.1f} {bias:10.1f} {shot:11.1%} {sample:16.1%}")
    click.echo(f"As an rms, sample variance is at most {ratio:.2f} of the shot noise.")
