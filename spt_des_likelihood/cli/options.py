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
