"""`spt-des benchmark`."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from spt_des_likelihood.cli.options import PATH, key, key_override

_RUN_COSMOSIS = "from cosmosis.main import main; raise SystemExit(main())"


@click.command()
@click.argument("ini", type=PATH, default="ini/lcdm.ini")
@click.option("--dataset", type=PATH, help="[default: the ini file's]")
@key
@click.option("--calls", type=click.IntRange(min=2), default=2000, show_default=True)
def benchmark(ini: Path, dataset: Path | None, key: Path | None, calls: int) -> None:
    """Time one CosmoSIS call of INI (default ini/lcdm.ini), each stage, and the start-up.

    The speed-up is against the collaboration's pipeline on the real sample.
    """
    from spt_des_likelihood.stages.benchmark import time_pipeline
    from spt_des_likelihood.stages.posterior import dataset_override

    overrides = dataset_override(dataset) | key_override(key)
    timings = time_pipeline(ini, overrides, calls=calls)
    costs = timings.stages | {
        "CosmoSIS itself": timings.call - sum(timings.stages.values()),
        "whole call": timings.call,
    }
    for name, cost in costs.items():
        click.echo(f"{name:28}{1e3 * cost:10.3f} ms")
    click.echo(f"{'reference pipeline here':28}{timings.reference_call:10.1f} s")
    click.echo(f"{'speed-up':28}{timings.reference_call / timings.call:10.0f}")

    with tempfile.TemporaryDirectory() as scratch:
        overrides |= {"runtime.sampler": "test", "test.save_dir": scratch}
        settings = [f"{name}={value}" for name, value in overrides.items()]
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-c", _RUN_COSMOSIS, str(ini), "-p", *settings],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        click.echo(f"{'start to first likelihood':28}{time.perf_counter() - began:10.1f} s")
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    click.echo(f"{'peak memory':28}{peak / 1e6:10.0f} MB")
