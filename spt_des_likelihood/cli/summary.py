"""`spt-des summary`."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from spt_des_likelihood.cli.options import BLINDED, PATH, allow_unconverged

if TYPE_CHECKING:
    from spt_des_likelihood.chains.chain import Chain
    from spt_des_likelihood.parameters import Parameters


@click.command()
@click.argument("chain", type=PATH)
@click.option(
    "--truth", type=PATH, help="A values file to set beside the result, such as a mock's truth.ini."
)
@allow_unconverged
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def summary(chain: Path, truth: Path | None, allow_unconverged: bool, as_json: bool) -> None:
    """The mean and standard deviation of each parameter in CHAIN, and the evidence."""
    from spt_des_likelihood.chains.chain import read_chain
    from spt_des_likelihood.dataset.values import read_values

    result = read_chain(chain).if_converged(or_not=allow_unconverged)
    if as_json:
        click.echo(json.dumps(_layout(result), indent=1))
    else:
        _print_table(result, read_values(truth) if truth else None)
    if result.shortfall:
        click.echo(f"NOT CONVERGED: {result.shortfall}.", err=as_json)
    if result.blinded_by:
        click.echo(BLINDED, err=as_json)


def _layout(chain: "Chain") -> dict[str, Any]:
    mean, error = chain.mean_and_error()
    columns = {"mean": mean, "error": error, "effective_size": chain.effective_sizes, "r_hat": chain.r_hats}
    return {
        "parameters": {
            name: {key: None if each is None else _number(each[place]) for key, each in columns.items()}
            for place, name in enumerate(chain.names)
        },
        "ln_evidence": dict(
            zip(("value", "error"), map(_number, chain.evidence or [math.nan] * 2), strict=True)
        ),
        "sampler": chain.sampler,
        "converged": not chain.shortfall,
        "blinded": bool(chain.blinded_by),
    }


def _number(value: float) -> float | None:
    """JSON has no NaN."""
    return float(value) if math.isfinite(value) else None


def _print_table(chain: "Chain", truth: "Parameters | None") -> None:
    width = max(map(len, chain.names))
    click.echo(
        f"{'parameter':{width}} {'mean':>10} {'error':>9}" + (f" {'truth':>9} {'sigmas':>7}" if truth else "")
    )
    for column, mean, error in zip(chain.names, *chain.mean_and_error(), strict=True):
        section, _, name = column.partition("--")
        style = ".3e" if 0 < error < 1e-3 and abs(mean) < 0.01 else ".4f"
        line = f"{column:{width}} {mean:10{style}} {error:9{style}}"
        if (true := (truth or {}).get(section, {}).get(name)) is not None:
            line += f" {true:9{style}} {(mean - true) / error:+7.1f}"
        click.echo(line)
    r_hat = "" if chain.r_hats is None else f", R-hat {chain.r_hats.max():.3f}"
    click.echo(f"{chain.effective_sizes.min():.0f} effective samples{r_hat}")
    if chain.evidence:
        click.echo(f"ln Z = {chain.evidence.value:.2f} +- {chain.evidence.error:.2f}")
