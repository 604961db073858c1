"""`spt-des train-emulator`."""

from pathlib import Path

import click

from spt_des_likelihood.cli.options import PATH
from spt_des_likelihood.outputs import new_file


@click.command()
@click.argument("destination", type=PATH)
@click.option("--spectra", type=PATH, required=True, help="A folder for CAMB's spectra; a rerun reuses them.")
@click.option("--processes", type=click.IntRange(min=1), default=1, show_default=True)
def train_emulator(destination: Path, spectra: Path, processes: int) -> None:
    """Train the sigma(M, z) emulator on CAMB, and test it on other cosmologies.

    This takes about 90 core-minutes. The package reads its own data/sigma_emulator.npz.
    """
    from spt_des_likelihood.cosmology.power.training import held_out_errors, train

    with new_file(destination) as draft:
        train(draft, spectra, processes=processes)
    click.echo(
        f"Largest held-out error\n{'region':24}{'sigma(M, z) / sigma_8':>22}{'sigma_8 / sqrt(A_s)':>22}"
    )
    for region, (shape, amplitude) in held_out_errors(destination, spectra, processes=processes).items():
        click.echo(f"{region:24}{shape:22.3%}{amplitude:22.3%}")
