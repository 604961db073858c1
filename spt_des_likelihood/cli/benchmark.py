"""`spt-des benchmark` and `spt-des benchmark-all`."""

import tempfile
from pathlib import Path

import click

from spt_des_likelihood.cli.options import PATH, key, plugins
from spt_des_likelihood.errors import InputError, suggestion


@click.command()
@click.argument("ini", type=PATH, default="ini/lcdm.ini")
@click.option("--dataset", type=PATH, help="[default: the ini file's]")
@key
@plugins
@click.option("--calls", type=click.IntRange(min=2), help="[default: as many as take 4 s]")
@click.option("--threads", type=click.IntRange(min=1), default=1)
def benchmark(
    ini: Path,
    dataset: Path | None,
    key: Path | None,
    plugins: tuple[Path, ...],
    calls: int | None,
    threads: int,
) -> None:
    """Time one CosmoSIS call of INI (default ini/lcdm.ini), each stage, and the start-up.

    The speed-up is against the collaboration's pipeline on the real sample.
    """
    from spt_des_likelihood.stages.posterior import dataset_override
    from spt_des_likelihood.timing.calls import time_calls
    from spt_des_likelihood.timing.commands import time_start_up

    overrides = dataset_override(dataset, key, plugins) | {"DEFAULT.threads": str(threads)}
    timings = time_calls(ini, overrides, calls=calls)
    overhead = timings.call - sum(timings.stages.values())
    costs = timings.stages | {"CosmoSIS itself": overhead, "whole call": timings.call}
    for name, cost in costs.items():
        click.echo(f"{name:28}{1e3 * cost:10.3f} ms")
    click.echo(f"{'reference pipeline here':28}{timings.reference_call:10.1f} s")
    click.echo(f"{'speed-up':28}{timings.reference_call / timings.call:10.0f}")
    start_up = time_start_up(ini, overrides)
    click.echo(f"{'start to first likelihood':28}{start_up.seconds:10.1f} s")
    click.echo(f"{'peak memory':28}{start_up.megabytes:10.0f} MB")


@click.command()
@click.argument("tasks", nargs=-1)
@click.option(
    "--area-scale",
    "scales",
    type=click.FloatRange(0.1, 100),
    multiple=True,
    default=(0.3, 10),
    help="The size of the mocks, where 1 is about 1,000 clusters. Repeat it for more columns.",
)
@click.option("--seed", type=click.IntRange(min=0), default=1)
def benchmark_all(tasks: tuple[str, ...], scales: tuple[float, ...], seed: int) -> None:
    """Time every command and ini file on fresh mocks, start-up included, and print a Markdown table.

    TASKS, such as fit or lcdm.ini, choose some of the rows.
    """
    from spt_des_likelihood.timing.suite import TASKS, Workspace

    for name in tasks:
        if name not in TASKS:
            raise InputError(f"there is no task '{name}'; {suggestion(name, list(TASKS))}")
    with tempfile.TemporaryDirectory() as scratch:
        workspaces = [Workspace(Path(scratch, str(n)), scale, seed) for n, scale in enumerate(scales)]
        click.echo(" | ".join(["| Task", *(f"Area x {scale:g}" for scale in scales)]) + " |")
        click.echo("|---" * (1 + len(scales)) + "|")
        for name in tasks or TASKS:
            click.echo(" | ".join([f"| `{name}`", *(each.measure(name) for each in workspaces)]) + " |")


@click.command()
@click.argument("samplers", nargs=-1)
@click.option("--ini", type=PATH, default="ini/lcdm.ini")
@click.option("--dataset", type=PATH, help="[default: the ini file's]")
@key
@plugins
@click.option("--reference", type=PATH, help="The summary --json of a long chain.  [default: the first run]")
@click.option("--seeds", type=click.IntRange(min=1), default=1, help="Runs of each sampler.")
def benchmark_samplers(
    samplers: tuple[str, ...],
    ini: Path,
    dataset: Path | None,
    key: Path | None,
    plugins: tuple[Path, ...],
    reference: Path | None,
    seeds: int,
) -> None:
    """Time a whole posterior by each sampler, and print a Markdown table of their costs and errors.

    SAMPLERS are any of guided, guided-mpi, multinest, nautilus and stretch; all of them take about an hour.
    """
    from spt_des_likelihood.stages.posterior import dataset_override
    from spt_des_likelihood.timing.samplers import CONTENDERS, HEADINGS, Answer, cells, time_sampler

    for name in samplers:
        if name not in CONTENDERS:
            raise InputError(f"there is no sampler '{name}'; {suggestion(name, list(CONTENDERS))}")
    answer = Answer.read(reference) if reference else None
    click.echo(f"| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|")
    for name in samplers or CONTENDERS:
        for seed in range(1, seeds + 1):
            cost, chain = time_sampler(ini, dataset_override(dataset, key, plugins), name, seed)
            answer = answer or Answer.of(chain)
            click.echo(f"| {' | '.join([name, str(seed), *cells(cost, chain, answer)])} |")
