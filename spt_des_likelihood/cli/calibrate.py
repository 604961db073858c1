"""`spt-des calibrate`: the steps from a shear catalogue to a calibrated dataset."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

import spt_des_likelihood as api  # which imports each step on first use
from spt_des_likelihood.cli.options import PATH, choice
from spt_des_likelihood.outputs import new_folder

_seed = click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
_max_masked = click.option(
    "--max-masked",
    type=float,
    help="Leave out optical centres with a larger masked_fraction.  [default: 1/3]",
)
_as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
_output = click.option(
    "-o", "--output", type=PATH, help="A new folder for the dataset with this result, and a figure."
)


@click.group()
def calibrate() -> None:
    """Measure a dataset's lensing inputs: shear, then miscentering, contamination and mass-bias.

    With --output, a step writes a copy of DATASET that holds its result, for the next step to start from.
    """


def _step(function: Callable[..., None]) -> click.Command:
    return calibrate.command()(_output(_as_json(function)))


def _run(step: Callable[..., Any], *, output: Path | None, as_json: bool, **options: Any) -> None:
    closing = ["Nothing was saved; --output does that."]
    # The folder is claimed first, so that a name in use is refused before the work is done.
    with new_folder(output) if output else nullcontext() as draft:
        result = step(**{name: value for name, value in options.items() if value is not None})
        if draft:
            closing = [f"Wrote {output}.", *result.write(draft)]
    if as_json:
        click.echo(json.dumps({name: each._asdict() for name, each in result.estimates.items()}, indent=1))
    account = result.notes if as_json else [str(result)]
    click.echo("\n".join([*account, *result.start.dataset.notes, *closing]), err=as_json)


@_step
@click.argument("dataset", type=PATH)
@click.argument("catalogue", type=PATH)
@click.option("--center", type=choice("optical", "sz"), help="[default: the dataset's, or optical]")
@click.option("--inner-radius", type=float, help="In Mpc/h.  [default: the dataset's, or 0.5]")
@_max_masked
@click.option("--shape-noise", type=float, help="Give each annulus this error over the root of its sources.")
def shear(**options: Any) -> None:
    """Shear profiles, from the source catalogue that the YAML file CATALOGUE describes."""
    _run(api.calibrate_shear, **options)


@_step
@click.argument("dataset", type=PATH)
@click.option("--xray", type=PATH, help="A table of X-ray centres, to fit jointly.")
@click.option(
    "--pairwise", is_flag=True, help="Count a cluster's three offsets as independent, as B App. B does."
)
@click.option(
    "--richness-exponent", type=float, help="The widths scale with richness to this power.  [default: 0]"
)
@click.option("--max-redshift", type=float, help="Fit the clusters below it.  [default: 0.95]")
@click.option("--max-offset", type=float, help="Leave out false matches, farther apart than this in Mpc/h.")
@_max_masked
@_seed
def miscentering(**options: Any) -> None:
    """The miscentering distributions, from the offsets between SZ and optical centres."""
    _run(api.calibrate_miscentering, **options)


@_step
@click.argument("dataset", type=PATH)
@click.argument("catalogue", type=PATH)
@click.option("--by-bin", is_flag=True, help="Fit each source bin too, as source-level data need.")
@click.option(
    "--summed-regularisation", is_flag=True, help="Sum B Eq. 26 over the pairs, in place of its mean."
)
@_seed
def contamination(**options: Any) -> None:
    """The cluster members among the sources, from the photo-z estimates in CATALOGUE."""
    _run(api.calibrate_contamination, **options)


@_step
@click.argument("dataset", type=PATH)
@click.argument("maps", type=PATH)
@click.argument("systematics", type=PATH)
@click.option(
    "--values", type=PATH, help="A values file with the richness and SZ relations.  [default: the mocks']"
)
@click.option("--realisations", type=int, help="Draws of the systematics.  [default: 400]")
@_seed
def mass_bias(values: Path | None, **options: Any) -> None:
    """The lensing mass against the halo mass, from an HDF5 file of MAPS and a YAML file of SYSTEMATICS."""
    _run(api.calibrate_mass_bias, values=api.read_values(values) if values else None, **options)
