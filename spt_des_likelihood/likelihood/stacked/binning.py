"""Which clusters share a stack: bins in redshift, each divided by richness and xi."""

from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.dataset.documents import Positive, Schema, read_yaml, validated
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Integers


def _increasing(edges: list[float]) -> list[float]:
    if np.any(np.diff(edges) <= 0):
        raise ValueError("the edges must increase")
    return edges


def _nested(edges: Any) -> Any:
    return [edges] if isinstance(edges, list) and not any(isinstance(each, list) for each in edges) else edges


_Edges = Annotated[list[Positive], Field(max_length=100), AfterValidator(_increasing)]
_EdgesByRedshift = Annotated[list[_Edges], BeforeValidator(_nested)]


class Binning(Schema):
    """The edges between bins; the outermost bins are open-ended. A value on an edge is in the bin above."""

    redshift: _Edges = Field(default_factory=list)
    #: One list for all redshift bins, or one for each.
    richness: _EdgesByRedshift = Field(default_factory=lambda: [list[float]()])
    xi: _EdgesByRedshift = Field(default_factory=lambda: [list[float]()])

    @model_validator(mode="after")
    def _one_list_for_each(self) -> Self:
        for name in ("richness", "xi"):
            if len(getattr(self, name)) not in (1, count := len(self.redshift) + 1):
                raise ValueError(
                    f"'{name}' needs one list of edges, or one for each of the {count} redshift bins; "
                    "give only the edges between bins, as the outermost bins are open-ended"
                )
        return self

    def assign(self, clusters: Clusters, rows: Integers) -> tuple[Integers, list[str]]:
        """The stack of each cluster in `rows`, and each stack's title. An empty bin makes no stack."""
        places = np.zeros((len(rows), 3), dtype=np.int64)
        places[:, 0] = np.digitize(clusters.redshift[rows], self.redshift)
        for z_bin in range(len(self.redshift) + 1):
            chosen = places[:, 0] == z_bin
            for axis, values in ((1, clusters.richness), (2, clusters.xi)):
                places[chosen, axis] = np.digitize(values[rows[chosen]], self._edges(z_bin)[axis])
        occupied, stack = np.unique(places, axis=0, return_inverse=True)
        return stack.ravel(), [self._title(each) for each in occupied]

    def _edges(self, z_bin: int) -> tuple[list[float], list[float], list[float]]:
        return self.redshift, self.richness[z_bin % len(self.richness)], self.xi[z_bin % len(self.xi)]

    def _title(self, place: Integers) -> str:
        parts = []
        for name, edges, index in zip(("z", "richness", "xi"), self._edges(place[0]), place, strict=True):
            if 0 < index < len(edges):
                parts.append(f"{name} {edges[index - 1]:g}-{edges[index]:g}")
            elif edges:
                parts.append(f"{name} > {edges[-1]:g}" if index else f"{name} < {edges[0]:g}")
        return ", ".join(parts) or "all clusters"


PUBLISHED = {
    # S Eq. 50.
    "fine": Binning(
        redshift=[0.33, 0.43], richness=[[60, 120], [75, 120], [65, 110]], xi=[[5, 7], [6.5, 8.5], [5, 7]]
    ),
    # S Eq. 52.
    "coarse": Binning(redshift=[0.33, 0.43], richness=[[80], [95], [85]], xi=[[6], [7.5], [6]]),
}


def read_binning(name: str) -> Binning:
    """One of `PUBLISHED`, or the file of that name."""
    if name.lower() in PUBLISHED:
        return PUBLISHED[name.lower()]
    if not (path := Path(name).expanduser()).is_file():
        raise InputError(
            f"'bins' is '{name}'; use {', '.join(PUBLISHED)}, or the name of a YAML file of edges"
        )
    return validated(Binning, read_yaml(path), path)
