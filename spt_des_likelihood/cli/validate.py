"""`spt-des validate`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from spt_des_likelihood.cli.options import PATH, choice, plugins
from spt_des_likelihood.errors import blaming


@click.command()
@click.argument("recipe", type=PATH, default="mocks/fiducial.yaml")
@click.option("--mocks", type=click.IntRange(2, 100_000), default=200)
@click.option(
    "--mode", type=choice("quick", "full"), default="quick", help="Gradients at the truth, or posteriors."
)
@click.option(
    "--output", type=PATH, help="Keeps each mock's result, to resume from.  [default: output/RECIPE_MODE]"
)
@click.option("--processes", type=click.IntRange(min=1), default=1)
@click.option("--mpi", is_flag=True, help="Share the mocks among the ranks of mpirun.")
@plugins
def validate(
    recipe: Path,
    mocks: int,
    mode: str,
    output: Path | None,
    processes: int,
    mpi: bool,
    plugins: tuple[Path, ...],
) -> None:
    """Draw and analyse mocks as RECIPE says (default mocks/fiducial.yaml), and test for bias.

    The exit status is 1 if the test fails.
    """
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    from spt_des_likelihood.validation.campaign import run_trials
    from spt_des_likelihood.validation.recipe import read_recipe
    from spt_des_likelihood.validation.verdict import judge

    plan, output = read_recipe(recipe, plugins), output or Path(f"output/{recipe.stem}_{mode}")
    workers: Any = nullcontext()
    if mpi:
        from mpi4py.futures import MPICommExecutor

        workers = MPICommExecutor()
    elif processes > 1:
        workers = ProcessPoolExecutor(processes, get_context("spawn"))
    with workers as executor:
        if mpi and executor is None:  # a rank that has finished its share
            return
        with blaming(recipe):
            verdict = judge(run_trials(plan, mode, mocks, output, executor))
    click.echo(verdict.table(mocks))
    if not verdict.passed:
        raise click.exceptions.Exit(1)
