"""The choices that define an analysis. Ini files, the command line and Python share these names."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from spt_des_likelihood.blinding.keys import HOW_TO_GET_A_KEY, Key
from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.dataset.digests import digest
from spt_des_likelihood.dataset.documents import AnyCase, Words
from spt_des_likelihood.dataset.manifest import FILE_NAME
from spt_des_likelihood.dataset.variants import Variant
from spt_des_likelihood.errors import InputError, suggestion


class Settings(Variant):
    blinding_key: Path | None = None
    power: Annotated[Literal["emulator", "camb"], AnyCase] = "emulator"
    integrator: Annotated[Literal["quadrature", "monte-carlo"], AnyCase] = "quadrature"
    #: Multiplies the order of every quadrature rule.
    accuracy: Annotated[float, Field(ge=1, le=4)] = 1.0
    #: For one call. They pay only with many thousands of clusters.
    threads: Annotated[int, Field(ge=1, le=256)] = 1
    #: For the Monte Carlo integrator.
    seed: Annotated[int, Field(ge=0)] = 0
    #: The measurements in the mass calibration; by default all that the dataset has.
    follow_up: Annotated[
        Annotated[tuple[Annotated[str, AnyCase], ...], Field(min_length=1)] | None, Words
    ] = None

    def follow_up_in(self, dataset: Dataset) -> set[str]:
        return dataset.follow_up.intersection(self.follow_up or dataset.follow_up)

    def key_for(self, dataset: Dataset) -> Key | None:
        """A key blinds any dataset, marked or not."""
        if dataset.survey.manifest.blind and not self.blinding_key:
            raise InputError(
                f"{FILE_NAME} has 'blind: true', so nothing runs without a key; {HOW_TO_GET_A_KEY}"
            )
        return Key(self.blinding_key) if self.blinding_key else None

    def applied_to(self, dataset: Dataset) -> Dataset:
        """The dataset as this analysis sees it. Raises `InputError` if the two do not go together."""
        dataset = self.of_dataset(dataset)
        if absent := set(self.follow_up or ()) - dataset.follow_up:
            raise InputError(
                f"follow_up names '{min(absent)}', but the dataset has no such measurement; "
                f"{suggestion(min(absent), dataset.followed)}"
            )
        return dataset


def salt_for(dataset: Dataset) -> str:
    """Which offsets a dataset gets, before any cut. A mock's can be read off, so each has its own."""
    return f"mock-{digest(dataset.clusters.xi)}" if dataset.survey.manifest.mock else "data"
