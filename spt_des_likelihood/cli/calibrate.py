"""Subcommands that make the model's tables: `calibrate`, `model-profile` and `train-emulator`."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

import spt_des_likelihood as api  # which imports each step on first use
from spt_des_likelihood.cli.options import PATH, choice
from spt_des_likelihood.errors import InputError, blaming
from spt_des_likelihood.outputs import new_file, new_folder

_seed = click.option("--seed", type=click.IntRange(min=0), default=0)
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


@click.command()
@click.argument("halos", type=PATH, nargs=-1, required=True)
@click.argument("destination", type=PATH)
@click.option(
    "--omega-m",
    type=click.FloatRange(0.05, 1),
    multiple=True,
    required=True,
    help="Of the simulations: once, or once for each table.",
)
@click.option(
    "--miscenter/--no-miscenter", default=True, help="Blur the model by the offsets of optical centres."
)
@click.option("--like", type=PATH, help="A dataset whose miscentering to use.  [default: the published one]")
@click.option("--mass-bins", type=click.IntRange(2, 20), default=4, help="For the self-similarity.")
def model_profile(
    halos: tuple[Path, ...],
    destination: Path,
    omega_m: tuple[float, ...],
    miscenter: bool,
    like: Path | None,
    mass_bins: int,
) -> None:
    """Average simulated halos into a model profile for average_profiles, and measure their self-similarity.

    Each of HALOS is one simulation's table, with the columns halo, redshift, mass (M200c in Msun/h),
    radius (physical Mpc/h), and delta_sigma and sigma (h Msun / Mpc^2). DESTINATION is a new folder.
    """
    import numpy as np

    from spt_des_likelihood.calibration.model_profile import averaging
    from spt_des_likelihood.calibration.model_profile.self_similarity import self_similarity
    from spt_des_likelihood.dataset.folder import BUILT_IN_SURVEY, read_survey
    from spt_des_likelihood.dataset.halo_profiles import read_halo_profiles
    from spt_des_likelihood.dataset.profile_table import write_profile_table
    from spt_des_likelihood.dataset.tables.files import write_table
    from spt_des_likelihood.report.figures import save
    from spt_des_likelihood.report.self_similarity import self_similarity_figure

    if len(omega_m) not in (1, len(halos)):
        raise InputError(f"there are {len(halos)} tables; give --omega-m once, or once for each")
    lensing = read_survey(like or BUILT_IN_SURVEY).des_lensing
    offsets = lensing.calibration.miscentering if lensing and miscenter else None
    if miscenter and (offsets is None or offsets.kappa is not None):
        raise InputError(
            f"{like} has no DES shear about optical centres; miscenter the halos, and use --no-miscenter"
        )
    lines, simulations = [], []
    with new_folder(destination) as draft:
        for number, (path, density) in enumerate(zip(halos, omega_m * len(halos), strict=False), start=1):
            simulations.append(simulation := averaging.Simulation(read_halo_profiles(path), density))
            if miscenter and np.isnan(simulation.halos[0].sigma[0]):
                raise InputError(
                    f"{path}: miscentering needs the column 'sigma'; add it, or use --no-miscenter"
                )
            with blaming(path):
                found = self_similarity(simulation, mass_bins)
            name = "self_similarity" + f"_{number}" * (len(halos) > 1)
            save(self_similarity_figure(found), draft, name)
            write_table(draft / f"{name}.csv", found.columns())
            lines.append(f"{path}: {len(simulation.halos)} halos at {len(found.redshifts)} redshifts")
            lines += found.summary()
        with blaming(", ".join(map(str, halos))):
            write_profile_table(draft / "profile.csv", averaging.model_profile(simulations, offsets))
    click.echo("\n".join([*lines, f"Wrote {destination / 'profile.csv'}"]))


@click.command()
@click.argument("destination", type=PATH)
@click.option("--spectra", type=PATH, required=True, help="A folder for CAMB's spectra; a rerun reuses them.")
@click.option("--processes", type=click.IntRange(min=1), default=1)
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
