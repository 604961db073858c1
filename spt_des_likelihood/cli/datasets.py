"""Subcommands that write a new folder."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from spt_des_likelihood.cli.options import PATH, power
from spt_des_likelihood.outputs import new_folder
from spt_des_likelihood.resources import ROOT

if TYPE_CHECKING:
    from spt_des_likelihood.dataset.catalogue import Dataset
    from spt_des_likelihood.mocks.draw import Mock

_POSITIVE = click.FloatRange(min=0, min_open=True)
#: In Mpc/h, as in Singh et al., Sec. 5.1.
_SOURCE_RADIUS = 10.0


@click.command()
@click.argument("directory", type=PATH)
def init(directory: Path) -> None:
    """Write a folder that is ready to run: ini files, CosmoSIS modules and a mock."""
    with new_folder(directory) as draft:
        for pattern in (
            "ini/**/*.ini",
            "ini/*.slurm",
            "modules/*/*.py",
            "modules/*/*.yaml",
            "mocks/*.yaml",
            "mocks/demo/*",
            "mocks/spt_sz/*",
            "mocks/next_generation/*",
        ):
            # Only contents are copied: an installation may be read-only, and these are for editing.
            for source in ROOT.glob(pattern):
                target = draft / source.relative_to(ROOT)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target)
    click.echo(f"Wrote {directory}. In that folder, run: cosmosis ini/demo.ini")


@click.group("import")
def import_data() -> None:
    """Convert a collaboration's files to a dataset."""


def _importer(name: str) -> Callable[[Callable[..., None]], click.Command]:
    parameters = [
        click.Argument(["source"], type=PATH),
        click.Argument(["destination"], type=PATH),
        click.Option(
            ["--blind/--no-blind"], default=True, show_default=True, help="Mark the results as hidden."
        ),
    ]
    return import_data.command(name, params=parameters)


def _save(dataset: "Dataset", destination: Path) -> None:
    from spt_des_likelihood.dataset.folder import write_dataset

    with new_folder(destination) as draft:
        write_dataset(dataset, draft)
    blind = " (blind)" * dataset.survey.manifest.blind
    click.echo("\n".join([f"Wrote {destination}{blind}: {dataset}", *dataset.notes]))


@_importer("spt-des-y3")
def spt_des_y3(source: Path, destination: Path, blind: bool) -> None:
    """The SPT x DES Y3 sample of Bocquet et al. (2024), from the folder SOURCE."""
    from spt_des_likelihood.dataset.importers.spt_des_y3 import import_spt_des_y3

    _save(import_spt_des_y3(source, blind=blind), destination)


@_importer("spt-sz-2019")
def spt_sz_2019(source: Path, destination: Path, blind: bool) -> None:
    """The public SPT-SZ sample of Bocquet et al. (2019), from a clone of its repository in SOURCE."""
    from spt_des_likelihood.dataset.importers.spt_sz_2019 import import_spt_sz_2019

    _save(import_spt_sz_2019(source, blind=blind), destination)


@click.command()
@click.argument("destination", type=PATH)
@click.option("--seed", type=click.IntRange(min=0), required=True, help="The same seed gives the same mock.")
@click.option("--values", type=PATH, help="A values file with the truth.  [default: the built-in one]")
@click.option("--like", type=PATH, help="A dataset whose footprint to use.  [default: the built-in survey]")
@click.option("--area-scale", type=_POSITIVE, default=1.0, help="Multiplies every field's area.")
@click.option("--shape-noise-scale", type=_POSITIVE, default=1.0, help="Multiplies the shear errors.")
@click.option("--sources", is_flag=True, help="Write single DES sources in place of binned profiles.")
@click.option(
    "--source-radius",
    type=_POSITIVE,
    help=f"How far the sources reach, in Mpc/h. It implies --sources.  [default: {_SOURCE_RADIUS:g}]",
)
@click.option("--profile", type=PATH, help="A model profile for the sources.  [default: miscentered NFW]")
@power
def mock(destination: Path, sources: bool, source_radius: float | None, **options: Any) -> None:
    """Draw a mock dataset, halo by halo. Its truth is saved beside it, in truth.ini."""
    radius = source_radius or (_SOURCE_RADIUS if sources else None)
    drawn = draw_from_files(destination, source_radius=radius, **options)
    drawn.write(destination)
    click.echo(f"Wrote {destination}: {drawn.dataset}")


def draw_from_files(
    destination: Path, seed: int, values: Path | None, like: Path | None, **options: Any
) -> "Mock":
    """`draw_mock`, with the truth and the survey that --values and --like name."""
    from spt_des_likelihood.dataset.folder import read_survey
    from spt_des_likelihood.dataset.values import read_values
    from spt_des_likelihood.errors import blaming
    from spt_des_likelihood.mocks.draw import draw_mock

    truth, survey = read_values(values) if values else None, read_survey(like) if like else None
    with blaming(values or destination):
        return draw_mock(seed, values=truth, survey=survey, **options)
