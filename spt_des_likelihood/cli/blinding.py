"""`spt-des keygen` and `spt-des unblind`."""

from pathlib import Path

import click

from spt_des_likelihood.cli.options import PATH


@click.command()
@click.argument("file", type=PATH)
def keygen(file: Path) -> None:
    """Make a secret blinding key in the new FILE."""
    from spt_des_likelihood.blinding.keys import write_key

    write_key(file)
    click.echo(f"Wrote {file}. Keep a copy: without it, no chain that it blinds can be unblinded.")


@click.command()
@click.argument("chain", type=PATH)
@click.argument("destination", type=PATH, required=False)
@click.option("--key", type=PATH, required=True, help="The file of the key that blinded CHAIN.")
@click.option(
    "--plugins",
    "--plugin",
    "plugins",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="Check that CHAIN was run with these files. They are not needed, and are not run.",
)
def unblind(chain: Path, destination: Path | None, key: Path, plugins: tuple[Path, ...]) -> None:
    """Write the true values of CHAIN to DESTINATION (default: its name, with _unblinded).

    The two chains side by side show the offsets, and so unblind every chain that shares them.
    """
    from spt_des_likelihood.chains.unblinding import write_unblinded

    destination = destination or chain.with_stem(f"{chain.stem}_unblinded")
    for path in write_unblinded(chain, key, destination, plugins):
        click.echo(f"Wrote {path}, which holds the true values")
