"""Option types that several subcommands share."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path)


def choice(*words: str) -> "click.Choice[str]":
    return click.Choice(words, case_sensitive=False)


power = click.option(
    "--power", type=choice("emulator", "camb"), default="emulator", help="The source of the power spectrum."
)
key = click.option("--key", type=PATH, help="The file of the blinding key, which blind data need.")
plugins = click.option(
    "--plugins",
    "--plugin",
    "plugins",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="A Python file that adds to the model, and is run. Repeat it for more. They replace an ini file's.",
)
allow_unconverged = click.option(
    "--allow-unconverged", is_flag=True, help="Use a chain even if it has not converged."
)
BLINDED = "These values are blinded."
