"""`spt-des validate`."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from spt_des_likelihood.cli.options import PATH, choice

if TYPE_CHECKING:
    from spt_des_likelihood.validation.verdict import Verdict


@click.command()
@click.argument("recipe", type=PATH, default="mocks/fiducial.yaml")
@click.option("--mocks", type=click.IntRange(2, 100_000), default=200, show_default=True)
@click.option(
    "--mode",
    type=choice("quick", "full"),
    default="quick",
    show_default=True,
    help="Gradients at the truth, or posteriors.",
)
@click.option(
    "--output", type=PATH, help="Keeps each mock's result, to resume from.  [default: output/RECIPE_MODE]"
)
@click.option("--processes", type=click.IntRange(min=1), default=1, show_default=True)
@click.option("--mpi", is_flag=True, help="Share the mocks among the ranks of mpirun.")
def validate(recipe: Path, mocks: int, mode: str, output: Path | None, processes: int, mpi: bool) -> None:
    """Draw and analyse mocks as RECIPE says (default mocks/fiducial.yaml), and test for bias.

    The exit status is 1 if the test fails.
    """
    from spt_des_likelihood.errors import blaming
    from spt_des_likelihood.validation.campaign import process_pool, run_trials
    from spt_des_likelihood.validation.recipe import read_recipe
    from spt_des_likelihood.validation.verdict import judge

    plan = read_recipe(recipe)
    workers: Any = nullcontext()
    if mpi:
        from mpi4py.futures import MPICommExecutor

        workers = MPICommExecutor()
    elif processes > 1:
        workers = process_pool(processes)
    with workers as executor:
        if mpi and executor is None:  # a rank that has finished its share
            return
        with blaming(recipe):
            verdict = judge(
                run_trials(plan, mode, mocks, output or Path(f"output/{recipe.stem}_{mode}"), executor)
            )
    _show(verdict, mocks)
    if not verdict.passed:
        raise click.exceptions.Exit(1)


def _show(verdict: "Verdict", mocks: int) -> None:
    from spt_des_likelihood.validation.verdict import FALSE_ALARM_RATE

    width = max(map(len, verdict.names))
    click.echo(
        f"{f'{mocks} mocks':{width}} {'bias / sigma':>16} {'pull width':>11} {'in 68%':>7} {'in 95%':>7}"
    )
    rows = zip(
        verdict.names, verdict.bias, verdict.bias_error, verdict.pull_width, *verdict.coverage, strict=True
    )
    for name, bias, error, pulls, inner, outer in rows:
        click.echo(f"{name:{width}} {bias:+7.3f} +- {error:5.3f} {pulls:11.2f} {inner:7.1%} {outer:7.1%}")
    click.echo(f"{verdict.test}: p = {verdict.p_value:.2g}")
    for miss in verdict.misses:
        click.echo(f"Missed: {miss}")
    click.echo(f"{'PASSED' if verdict.passed else 'FAILED'}, at a false-alarm rate of {FALSE_ALARM_RATE:.0%}")
