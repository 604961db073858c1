"""`spt-des model-profile`."""

from pathlib import Path

import click

from spt_des_likelihood.cli.options import PATH
from spt_des_likelihood.errors import InputError, blaming
from spt_des_likelihood.outputs import new_folder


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
    "--miscenter/--no-miscenter",
    default=True,
    show_default=True,
    help="Blur the model by the offsets of optical centres.",
)
@click.option("--like", type=PATH, help="A dataset whose miscentering to use.  [default: the published one]")
@click.option(
    "--mass-bins", type=click.IntRange(2, 20), default=4, show_default=True, help="For the self-similarity."
)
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

    from spt_des_likelihood.calibration.model_profile.self_similarity import self_similarity
    from spt_des_likelihood.calibration.model_profile import averaging
    from spt_des_likelihood.dataset.folder import BUILT_IN_SURVEY, read_survey
    from spt_des_likelihood.dataset.halo_profiles import read_halo_profiles
    from spt_des_likelihood.dataset.profile_table import write_profile_table
    from spt_des_likelihood.dataset.tables.files import write_table
    from spt_des_likelihood.report.figures import save
    from spt_des_likelihood.report.self_similarity import self_similarity_figure

    if len(omega_m) not in (1, len(halos)):
        raise InputError(f"there are {len(halos)} tables; give --omega-m once, or once for each")
    lensing = read_survey(like or BUILT_IN_SURVEY).des_lensing
    if miscenter and (lensing is None or lensing.calibration.miscentering.kappa is not None):
        raise InputError(
            f"{like} has no DES shear about optical centres; miscenter the halos, and use --no-miscenter"
        )
    lines = []
    with new_folder(destination) as draft:
        simulations = []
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
            lines += [
                f"{path}: {len(simulation.halos)} halos at {len(found.redshifts)} redshifts",
                *found.summary(),
            ]
        with blaming(", ".join(map(str, halos))):
            profile = averaging.model_profile(
                simulations, lensing.calibration.miscentering if lensing and miscenter else None
            )
            write_profile_table(draft / "profile.csv", profile)
    click.echo("\n".join([*lines, f"Wrote {destination / 'profile.csv'}"]))
