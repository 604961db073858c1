"""The points of a lattice that have been met, in a hash table, each with its neighbours."""

import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.numerics.simd.jit import formula

#: A point's key is its site times these, modulo 2^64.
_KEY_FACTORS = np.random.default_rng(0).integers(2**62, size=32) * 2 + 1


class Sites(NamedTuple):
    """Each field has room for the same number of points, but for `slots`, which has twice that."""

    site: Integers  #: (capacity, variables): its coordinates, in steps
    key: Integers
    slots: Integers  #: a hash table of the points' numbers, or -1
    slot: Integers  #: each point's place in it; -1 after the last
    neighbour: Integers  #: (capacity, 2 variables): the numbers of those below and above on each axis
    is_queued: Integers
    queue: Integers  #: those whose neighbours are wanted, in order
    ln_value: Floats
    tracked: Floats  #: the variable whose moments are wanted
    weight: Floats
    seeds: Floats  #: (capacity, variables): coordinates from which to begin the next lattice


def empty_sites(capacity: int, variables: int) -> Sites:
    """`capacity` is a power of 2."""
    key, is_queued, queue = np.empty((3, capacity), np.int64)
    site, neighbour = (np.empty((capacity, size), np.int64) for size in (variables, 2 * variables))
    slots, slot = np.full(2 * capacity, -1), np.full(capacity + 1, -1)
    ln_value, tracked, weight = np.empty((3, capacity))
    return Sites(
        site,
        key,
        slots,
        slot,
        neighbour,
        is_queued,
        queue,
        ln_value,
        tracked,
        weight,
        np.empty((capacity, variables)),
    )


def kept_sites(capacity: int, variables: int) -> Sites:
    """The same, but kept for this thread's next call: fresh memory would cost more than a few integrals."""
    return _kept_sites(capacity, variables, threading.get_ident())


@lru_cache(maxsize=8)
def _kept_sites(capacity: int, variables: int, thread: int) -> Sites:
    return empty_sites(capacity, variables)


@formula
def _find_or_add(points: Sites, count: int, key: int) -> int:
    """The number of the point with this key. If that is `count` it is new, and needs its site."""
    mask = len(points.slots) - 1
    slot = (key >> 36) & mask
    while points.slots[slot] >= 0:
        if points.key[points.slots[slot]] == key:
            return points.slots[slot]
        slot = (slot + 1) & mask
    points.slots[slot], points.key[count], points.is_queued[count] = count, key, 0
    points.slot[count], points.slot[count + 1] = slot, -1
    return count


@formula
def add_seeds(points: Sites, seeds: Floats, step: Floats) -> int:
    """Begin a lattice with the points nearest to `seeds`, shape (seeds, variables). Returns how many."""
    count = 0
    for slot in points.slot:
        if slot < 0:
            break
        points.slots[slot] = -1
    for seed in range(len(seeds)):
        key = 0
        for axis in range(len(step)):
            points.site[count, axis] = round(seeds[seed, axis] / step[axis])
            key += points.site[count, axis] * _KEY_FACTORS[axis]
        if _find_or_add(points, count, key) == count:
            points.queue[count], points.is_queued[count] = count, 1
            count += 1
    return count


@formula
def add_neighbours(points: Sites, count: int, point: int, size: int) -> int:
    """Link a point to them, adding any that are new to the `count` so far. Returns the new count."""
    for side in range(2 * size):
        axis, sign = side // 2, 2 * (side % 2) - 1
        found = _find_or_add(points, count, points.key[point] + sign * _KEY_FACTORS[axis])
        points.neighbour[point, side] = found
        if found == count:
            for other in range(size):
                points.site[count, other] = points.site[point, other] + sign * (other == axis)
            count += 1
    return count


@formula
def highest_around(points: Sites, point: int, size: int) -> int:
    """The highest of a point and its neighbours."""
    highest = point
    for side in range(2 * size):
        if points.ln_value[points.neighbour[point, side]] > points.ln_value[highest]:
            highest = points.neighbour[point, side]
    return highest


@formula
def second_difference(points: Sites, point: int, axis: int) -> float:
    """Of -ln(integrand), at a point whose neighbours are known."""
    below, above = points.neighbour[point, 2 * axis], points.neighbour[point, 2 * axis + 1]
    return 2 * points.ln_value[point] - points.ln_value[below] - points.ln_value[above]
