"""`spt-des summary`."""

from pathlib import Path

import click

from spt_des_likelihood.cli.options import PATH


@click.command()
@click.argument("chain", type=PATH)
@click.option(
    "--truth", type=PATH, help="A values file to set beside the result, such as a mock's truth.ini."
)
def summary(chain: Path, truth: Path | None) -> None:
    """The mean and standard deviation of each parameter in CHAIN."""
    from spt_des_likelihood.analysis.chains import read_chain
    from spt_des_likelihood.dataset.values import read_values

    result = read_chain(chain)
    values = read_values(truth) if truth else {}
    width = max(map(len, result.names))
    click.echo(
        f"{'parameter':{width}} {'mean':>10} {'error':>9}" + (f" {'truth':>9} {'sigmas':>7}" if truth else "")
    )
    for key, mean, error in zip(result.names, *result.mean_and_error(), strict=True):
        section, _, name = key.partition("--")
        line = f"{key:{width}} {mean:10.4f} {error:9.4f}"
        if (true := values.get(section, {}).get(name)) is not None:
            line += f" {true:9.4f} {(mean - true) / error:+7.1f}"
        click.echo(line)
    lengths = result.autocorrelation_lengths
    click.echo(
        f"{result.effective_size:.0f} effective samples"
        + (f", {lengths:.0f} autocorrelation times long" if lengths else "")
    )
