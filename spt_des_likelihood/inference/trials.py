"""Points at which the exact posterior has been computed, as the sampler keeps them."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from spt_des_likelihood.inference.posterior import Point, Posterior
from spt_des_likelihood.numerics.arrays import Floats, Mask

#: A structured array with the fields `vector` (the parameters), `height` (ln P) and `row` (what a chain
#: shows of the point: its parameters first).
Visits = NDArray[np.void]
#: The same, and what a stand-in learns from: `prior`, `others` and `projection` (see `Point`).
Trials = NDArray[np.void]

#: Far more than the number of ways in which the terms can change, which is about twice the parameters.
_PROJECTED_SIZE = 256


class Target(Posterior):
    """A posterior to be sampled. It is zero outside its bounds."""

    #: Whether `trials` is quicker for many points together than one by one.
    is_vectorised = False

    def trials(self, vectors: Floats) -> Trials:
        """The exact posterior at `vectors`, of shape (points, parameters)."""
        points, rows = zip(*map(self.point_and_row, vectors), strict=True)
        heights, priors, others = np.array(
            [(each.ln_posterior, each.ln_prior, each.ln_others) for each in points]
        ).T
        projections = np.array([projection(each.cluster_terms) for each in points])
        return new_trials(vectors, heights, priors, others, projections, np.array(rows))

    def point_and_row(self, vector: Floats) -> tuple[Point, Floats]:
        return self(vector), vector


class Workers(Protocol):
    """Processes that each hold a copy of the target."""

    def map(self, function: Callable[[Any, Any], Any], tasks: Sequence[Any]) -> list[Any]:
        """`function(target, task)` for each task."""


class ThisProcess:
    def __init__(self, target: Target) -> None:
        self._target = target

    def map(self, function: Callable[[Any, Any], Any], tasks: Sequence[Any]) -> list[Any]:
        return [function(self._target, task) for task in tasks]


def new_trials(
    vectors: Floats, heights: Floats, priors: Floats, others: Floats, projections: Floats, rows: Floats
) -> Trials:
    """`Trials` from its fields. The first axis of each array runs over the points."""
    single = projections.astype(np.float32)
    return records(vector=vectors, height=heights, row=rows, prior=priors, others=others, projection=single)


def visits_of(trials: Trials) -> Visits:
    return records(**{name: trials[name] for name in ("vector", "height", "row")})


def records(**columns: NDArray[Any]) -> NDArray[np.void]:
    """A structured array with the shape of the column `height`."""
    shape = columns["height"].shape
    table = np.empty(shape, [(name, each.dtype, each.shape[len(shape) :]) for name, each in columns.items()])
    for name, each in columns.items():
        table[name] = each
    return table


def projection(terms: Floats) -> Floats:
    """Sums of the terms with fixed random signs: shape (..., any number) becomes (..., 256).

    This keeps the distances between points to about 10%, in a size that does not grow with the sample.
    """
    signs = _signs(terms.shape[-1])
    padded = np.zeros((*terms.shape[:-1], signs.size))
    padded[..., : terms.shape[-1]] = terms
    return (padded.reshape(*terms.shape[:-1], *signs.shape) * signs).sum(axis=-2)


@cache
def _signs(count: int) -> Floats:
    return np.sign(np.random.default_rng(0).standard_normal((count // _PROJECTED_SIZE + 1, _PROJECTED_SIZE)))


def are_inside(vectors: Floats, low: Floats, high: Floats) -> Mask:
    return np.all((vectors > low) & (vectors < high), axis=-1)
