"""The command group, and how it reports bad input."""

from typing import Any

import click

from spt_des_likelihood.cli import benchmark, blinding, calibrate, datasets, evaluate, fit, results, validate
from spt_des_likelihood.errors import ImpossiblePoint, InputError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from None
        except ImpossiblePoint as cause:
            raise click.ClickException(f"the likelihood is zero at these values: {cause}") from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="spt_des_likelihood")
def main() -> None:
    """Cosmology from SPT galaxy clusters, with masses calibrated by weak lensing."""


for _command in (
    datasets.init,
    datasets.import_data,
    datasets.mock,
    datasets.mock_sky,
    datasets.mock_halos,
    calibrate.calibrate,
    evaluate.evaluate,
    fit.fit,
    blinding.keygen,
    blinding.unblind,
    validate.validate,
    results.summary,
    results.report,
    results.masses,
    results.sample_variance,
    calibrate.model_profile,
    benchmark.benchmark,
    benchmark.benchmark_all,
    benchmark.benchmark_samplers,
    calibrate.train_emulator,
):
    main.add_command(_command)
