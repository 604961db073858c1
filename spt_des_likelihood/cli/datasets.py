"""Subcommands that write new inputs: a folder to work in, imported data and mocks."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import spt_des_likelihood as api  # which imports each function on first use
from spt_des_likelihood.cli.options import PATH, plugins, power
from spt_des_likelihood.errors import blaming
from spt_des_likelihood.outputs import new_folder
from spt_des_likelihood.resources import ROOT

if TYPE_CHECKING:
    from spt_des_likelihood.dataset.catalogue import Dataset
    from spt_des_likelihood.mocks.draw import Mock

_POSITIVE = click.FloatRange(min=0, min_open=True)
#: In Mpc/h, as in Singh et al., Sec. 5.1.
_SOURCE_RADIUS = 10.0
_scale = partial(click.option, default=1.0, show_default=False)
_seed = click.option(
    "--seed", type=click.IntRange(min=0), required=True, help="The same seed gives the same files."
)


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
            "mocks/more_follow_up/*",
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
        click.Option(["--blind/--no-blind"], default=True, help="Mark the results as hidden."),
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
@_scale("--area-scale", type=_POSITIVE, help="Multiplies every field's area.")
@_scale("--shape-noise-scale", type=_POSITIVE, help="Multiplies the shear errors.")
@click.option("--sources", is_flag=True, help="Write single DES sources in place of binned profiles.")
@click.option(
    "--source-radius",
    type=_POSITIVE,
    help=f"How far the sources reach, in Mpc/h. It implies --sources.  [default: {_SOURCE_RADIUS:g}]",
)
@click.option("--profile", type=PATH, help="A model profile for the sources.  [default: miscentered NFW]")
@click.option("--mass-function", help="[default: the survey's]")
@plugins
@power
def mock(destination: Path, sources: bool, source_radius: float | None, **options: Any) -> None:
    """Draw a mock dataset, halo by halo. Its truth is saved beside it, in truth.ini."""
    radius = source_radius or (_SOURCE_RADIUS if sources else None)
    drawn = _draw_from_files(destination, source_radius=radius, **options)
    drawn.write(destination)
    click.echo(f"Wrote {destination}: {drawn.dataset}")


def _draw_from_files(
    destination: Path,
    seed: int,
    values: Path | None,
    like: Path | None,
    plugins: tuple[Path, ...],
    **options: Any,
) -> "Mock":
    """`draw_mock`, with the truth, the survey and the files that --values, --like and --plugins name."""
    from spt_des_likelihood.dataset.folder import BUILT_IN_SURVEY
    from spt_des_likelihood.observables.registry import declared_sections

    truth = api.read_values(values) if values else None
    survey = api.read_survey(like or BUILT_IN_SURVEY, plugins=plugins)
    declared_sections(survey.manifest.plugins)  # so that no fault of theirs is laid to the values
    with blaming(values or destination):
        return api.draw_mock(seed, values=truth, survey=survey, **options)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, ())}


@click.command()
@click.argument("destination", type=PATH)
@_seed
@click.option("--values", type=PATH, help="A values file with the truth.")
@click.option("--like", type=PATH, help="A dataset whose footprint, n(z) and contamination to use.")
@_scale("--area-scale", type=float, help="Multiplies the number of clusters.")
@_scale("--shape-noise-scale", type=float, help="Multiplies the ellipticity noise.")
@click.option("--source-density", type=float, help="Per arcmin^2, in each bin.  [default: 1.5]")
@click.option("--field-sources", type=int, help="Sources of blank sky.  [default: as many as near clusters]")
@click.option("--members-by-bin", is_flag=True, help="Give each source bin its own member contamination.")
@plugins
def mock_sky(destination: Path, seed: int, values: Path | None, like: Path | None, **options: Any) -> None:
    """Draw clusters and a source catalogue on the sky, for `calibrate` to measure."""
    of_mock = {name: options.pop(name) for name in ("area_scale", "shape_noise_scale", "plugins")}
    drawn = _draw_from_files(destination, seed, values, like, **of_mock)
    count = api.write_mock_sky(drawn, destination, **_given(options))
    click.echo(f"Wrote {destination}: {len(drawn.true_mass)} mock clusters and {count} sources")


@click.command()
@click.argument("destination", type=PATH)
@_seed
@click.option(
    "--redshift",
    "redshifts",
    type=float,
    multiple=True,
    help="A snapshot; repeat for more.  [default: B Table 4's]",
)
@click.option("--halos", type=int, help="In each snapshot.  [default: 200]")
@click.option("--mass-range", type=(float, float), help="M200c in Msun/h.  [default: 1.56e14 1.5e15]")
@click.option("--concentration", type=float, help="The median.  [default: 3.5]")
@click.option("--concentration-scatter", type=float, help="In its logarithm.  [default: 0.3]")
@click.option(
    "--axis-ratio", type=float, help="The median of minor over major; 1 for spheres.  [default: 0.6]"
)
def mock_halos(destination: Path, seed: int, **options: Any) -> None:
    """Write SYNTHETIC mass maps of triaxial NFW halos to an HDF5 file, to try `calibrate mass-bias`."""
    api.write_synthetic_halos(destination, seed, **_given(options))
    click.echo(f"Wrote {destination}. Its halos are synthetic: use them for tests, and not for real data.")
