"""Blend the lattice's results into those of the Gauss rules, the more as the doubt grows.

Two things call for it. One sightline may be far off. Or a tail to light halos may leave each of them a
little short, which is as bad once a thousand are added up, and which a sampler would seek out.
"""

from collections.abc import Callable

import numpy as np

from spt_des_likelihood.integration.doubt import FULL_DOUBT, SOME_DOUBT, Doubt
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.numerics.effort import is_exploring

#: With more doubtful sightlines than this, a search is far from the data, and does without the lattice.
_MOST_WHEN_EXPLORING = 3
#: The lattice begins to take over where the tails leave a mean error of this in ln(integral).
_MEAN_ERROR = 3e-4
#: That error is measured on a few tails, against their scanned size. It is at most so many times that.
_AUDITED, _MOST_PER_TAIL = 2, 3.0
#: A larger tail makes its own sightline doubtful, and a smaller one does not matter.
_LARGEST_TAIL, _LEAST_TAIL = 0.03, 3e-5


def may_need_mending(doubt: Doubt) -> bool:
    """A quick test, which passes over nothing that `mend` would change."""
    is_sure = np.maximum(doubt.score, doubt.unresolved).max() <= SOME_DOUBT
    return not (is_sure and doubt.tail.sum() * _MOST_PER_TAIL <= _MEAN_ERROR * len(doubt.tail))


def mend(results: Floats, doubt: Doubt, ln_share: Floats, lattice: Callable[[Integers], Floats]) -> None:
    """Change one part's `results` in place. `ln_share` is that part's in each sightline's whole integral.

    `lattice` gives the same rows for some sightlines.
    """
    robust, is_known = np.zeros_like(results), np.zeros(results.shape[1], dtype=bool)

    def robust_at(rows: Integers) -> Floats:
        if len(new := rows[~is_known[rows]]):
            robust[:, new], is_known[new] = lattice(new), True
        return robust[:, rows]

    # A part that adds little may be wrong, as long as one with a better peak would add little too.
    relevance = np.exp(np.minimum(ln_share + 0.5 * doubt.misfit, 0))
    need = _rising(
        np.maximum(doubt.score * relevance, doubt.unresolved * np.exp(ln_share)), SOME_DOUBT, FULL_DOUBT
    )
    tail = np.fmin(doubt.tail * np.exp(ln_share), _LARGEST_TAIL)
    if is_exploring():
        need = need if np.count_nonzero(need) <= _MOST_WHEN_EXPLORING else 1.0 - np.isfinite(results[0])
    elif (mean_tail := tail.mean()) * _MOST_PER_TAIL > _MEAN_ERROR:
        # Tails near the largest tell most. The next best sets the weights' zero, so that none jumps.
        size = np.append(
            np.fmin(doubt.tail * (2 * _LARGEST_TAIL) / (doubt.tail**2 + _LARGEST_TAIL**2), 1),
            [0.0] * _AUDITED,
        )
        rows = _largest(size, _AUDITED + 1)
        weight, rows = size[rows[:-1]] - size[rows[-1]] + 1e-12, np.minimum(rows[:-1], len(tail) - 1)
        error = np.fmin(abs(robust_at(rows)[0] - results[0, rows]) / doubt.tail[rows], _MOST_PER_TAIL)
        alarm = _rising(mean_tail * (weight @ error) / weight.sum(), _MEAN_ERROR, 2 * _MEAN_ERROR)
        if alarm:
            need = np.maximum(need, alarm * _rising(tail, _LEAST_TAIL, 2 * _LEAST_TAIL))
    rows = np.flatnonzero(need)
    trust = 1 - need[rows]
    results[:, rows] = robust_at(rows) + np.where(trust > 0, trust * (results[:, rows] - robust[:, rows]), 0)


def _largest(values: Floats, count: int) -> Integers:
    """Their places, from the largest down."""
    places = np.argpartition(-values, count - 1)[:count]
    return places[np.argsort(-values[places])]


def _rising(x: Floats, start: float, end: float) -> Floats:
    """From 0 at `start` to 1 at `end`, with no kink. It is 1 for NaN."""
    share = np.maximum(np.fmin((x - start) / (end - start), 1.0), 0.0)
    return share * share * (3 - 2 * share)
