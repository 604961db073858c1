"""Subcommands that make synthetic inputs for `spt-des calibrate`."""

from pathlib import Path
from typing import Any

import click

import spt_des_likelihood as api  # which imports each function on first use
from spt_des_likelihood.cli.datasets import draw_from_files
from spt_des_likelihood.cli.options import PATH

_seed = click.option(
    "--seed", type=click.IntRange(min=0), required=True, help="The same seed gives the same files."
)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, ())}


@click.command()
@click.argument("destination", type=PATH)
@_seed
@click.option("--values", type=PATH, help="A values file with the truth.")
@click.option("--like", type=PATH, help="A dataset whose footprint, n(z) and contamination to use.")
@click.option("--area-scale", type=float, default=1.0, help="Multiplies the number of clusters.")
@click.option("--shape-noise-scale", type=float, default=1.0, help="Multiplies the ellipticity noise.")
@click.option("--source-density", type=float, help="Per arcmin^2, in each bin.  [default: 1.5]")
@click.option("--field-sources", type=int, help="Sources of blank sky.  [default: as many as near clusters]")
@click.option("--members-by-bin", is_flag=True, help="Give each source bin its own member contamination.")
def mock_sky(destination: Path, seed: int, values: Path | None, like: Path | None, **options: Any) -> None:
    """Draw clusters and a source catalogue on the sky, for `calibrate` to measure."""
    scales = {name: options.pop(name) for name in ("area_scale", "shape_noise_scale")}
    drawn = draw_from_files(destination, seed, values, like, **scales)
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
