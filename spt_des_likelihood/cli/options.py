"""Option types that several subcommands share."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path)


def choice(*words: str) -> "click.Choice[str]":
    return click.Choice(words, case_sensitive=False)


power = click.option(
    "--power",
    type=choice("emulator", "camb"),
    default="emulator",
    show_default=True,
    help="The source of the power spectrum.",
)
key = click.option("--key", type=PATH, help="The file of the blinding key, which blind data need.")
allow_unconverged = click.option(
    "--allow-unconverged", is_flag=True, help="Use a chain even if it has not converged."
)
BLINDED = "These values are blinded."


def key_override(file: Path | None) -> dict[str, str]:
    """The change to an ini file that --key stands for."""
    return {"DEFAULT.blinding_key": str(file).replace("%", "%%")} if file else {}
