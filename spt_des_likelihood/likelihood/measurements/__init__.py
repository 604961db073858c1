"""Kinds of measurement that a dataset holds as one table. Each file here defines one, and names it."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import ClassVar

from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.dataset.manifest import FILE_NAME, Manifest
from spt_des_likelihood.dataset.tables.table import Table
from spt_des_likelihood.errors import InputError, suggestion
from spt_des_likelihood.likelihood.observable import Observable
from spt_des_likelihood.numerics.arrays import Floats, Integers


class Measurement(Observable):
    """Its `latent` is its name, in dataset.yaml, in `follow_up` and in [scatter_correlation]."""

    #: The section of its parameters, all of which are needed.
    section: ClassVar[str]
    parameters: ClassVar[tuple[str, ...]]
    #: Those that blinding shifts, each with its largest offset.
    hidden: ClassVar[Mapping[str, float]] = {}

    @abstractmethod
    def __init__(self, sightlines: Integers, table: Table, clusters: Clusters, manifest: Manifest) -> None:
        """Check and keep `table`, which has one row for each of the `clusters` in `sightlines`."""

    @classmethod
    def plan(cls, xi: Floats, redshift: Floats, relative_error: float) -> dict[str, Floats]:
        """For mocks: a table of typical values, which must not depend on the true masses."""
        raise InputError(f"mocks cannot have '{cls.latent}'; remove its 'targets' from {FILE_NAME}")

    def observe(self, latent: Floats, deviates: Floats) -> dict[str, Floats]:
        """For mocks: the columns of `plan` that change, given the latent values and unit-normal noise."""
        raise NotImplementedError


@cache
def measurement_kinds() -> dict[str, type[Measurement]]:
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return {kind.latent: kind for kind in Measurement.__subclasses__()}


def kind_of(name: str) -> type[Measurement]:
    if name not in (kinds := measurement_kinds()):
        raise InputError(f"{FILE_NAME}: unknown kind '{name}' in 'measurements'; {suggestion(name, kinds)}")
    return kinds[name]
