"""The robust rule: a sum over all the points of a lattice at which the integrand matters.

It assumes no shape. From a coarse lattice it climbs to every peak that it can reach from any mass, with each
datum either followed or ignored. It spreads out from those to a fixed depth, and shortens its steps until
they resolve the integrand. The error of such a sum falls exponentially with the step.
"""

import math
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.grids import LN_MASS_MAX, LN_MASS_MIN
from spt_des_likelihood.errors import ImpossiblePoint
from spt_des_likelihood.integration.batch import Batch, BatchRoom, empty_batch_room, load_batch
from spt_des_likelihood.integration.integrand import Integrand
from spt_des_likelihood.integration.lattice_map import MASS_UNIT, evaluate_points
from spt_des_likelihood.integration.plan import Plan
from spt_des_likelihood.integration.points import POINT_FIELDS, Points
from spt_des_likelihood.integration.sites import (
    Sites,
    add_neighbours,
    add_seeds,
    empty_sites,
    highest_around,
    kept_sites,
    second_difference,
)
from spt_des_likelihood.integration.term import Guess
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.numerics.simd.jit import formula, kernel
from spt_des_likelihood.numerics.simd.lanes import WIDTH, as_lanes
from spt_des_likelihood.numerics.simd.records import named

#: Steps in the coordinates of `evaluate_points`: the first, and the longest that resolves a limit or floor.
_FIRST_STEP, _EDGE_STEP = 5.6, 1.4
#: Second differences of ln(integrand), which are (step / width)^2 for a normal: the aim, and the most.
_AIM, _RESOLVED = 1.6, 2.3
_MAX_LEVELS = 24
#: The numbers of points that there is room for, at each attempt.
_CAPACITIES = (2**16, 2**18, 2**20, 2**22)
#: No seed is further from the origin than this, in the same coordinates.
_SEED_REACH = 300.0
_CHUNK = 16 * WIDTH


def lattice_sums(plan: Plan, integrand: Integrand, places: Integers, powers: int, of_mass: bool) -> Floats:
    """Shape (1 + powers, places): ln of each integral, then the means of powers as in `Quadrature`.

    A place is a batch of the `plan` times `WIDTH`, plus a lane.
    """
    results, left = np.empty((1 + powers, len(places))), np.arange(len(places))
    for capacity in _CAPACITIES:
        points = (kept_sites if capacity == _CAPACITIES[0] else empty_sites)(capacity, plan.term.shape[1])
        results[:, left] = _integrate(plan, integrand, places[left], points, powers, of_mass)
        if not len(left := left[results[0, left] == np.inf]):
            return results
    raise ImpossiblePoint("the integral of some cluster is too narrow to be resolved")


class _Sightline(NamedTuple):
    batch: Batch
    guess: Guess
    table: Floats  #: room for a chunk of points: the fields of `Points`
    of_mass: bool


@formula
def _map_chunk(of: _Sightline, count: int, last: int) -> Points:
    lanes = as_lanes(of.table)
    evaluate_points(of.batch, of.guess, -(-count // WIDTH), last, named(Points, lanes))
    return named(Points, of.table)


@formula
def _write_first_seeds(of: _Sightline, seeds: Floats) -> int:
    """At masses across the whole range, each latent is either at its relation or at its datum."""
    batch, count = of.batch, math.ceil((LN_MASS_MAX - LN_MASS_MIN) / (MASS_UNIT * _FIRST_STEP)) + 1
    for seed in range(count):
        seeds[seed, batch.mass] = LN_MASS_MIN / MASS_UNIT + seed * _FIRST_STEP
    for variable in range(batch.size):
        if variable == batch.mass:
            continue
        for first in range(0, count, _CHUNK):
            chunk = min(count - first, _CHUNK)
            for axis in range(batch.size):
                for seed in range(chunk):
                    value = seeds[first + seed, axis] if axis < variable or axis == batch.mass else 0.0
                    of.table[POINT_FIELDS + axis, seed] = seeds[count + first + seed, axis] = value
            at = _map_chunk(of, chunk, variable)
            for seed in range(chunk):
                seeds[first + seed, variable] = max(min(at.first[seed], _SEED_REACH), -_SEED_REACH)
                seeds[count + first + seed, variable] = max(min(at.second[seed], _SEED_REACH), -_SEED_REACH)
        count *= 2
    return count


@formula
def _evaluate(of: _Sightline, points: Sites, step: Floats, start: int, stop: int) -> float:
    """Fill in the values of these points, and return the highest."""
    highest = -np.inf
    for first in range(start, stop, _CHUNK):
        chunk = min(stop - first, _CHUNK)
        for axis in range(len(step)):
            for point in range(chunk):
                of.table[POINT_FIELDS + axis, point] = step[axis] * points.site[first + point, axis]
        at = _map_chunk(of, chunk, len(step) - 1)
        for point in range(chunk):
            points.ln_value[first + point] = at.ln_integrand[point]
            points.tracked[first + point] = at.ln_mass[point] if of.of_mass else at.latent[point]
            highest = max(highest, at.ln_integrand[point])
    return highest


@formula
def _depth(size: int) -> float:
    """How far below its peak ln(integrand) is followed. A normal then loses under 1e-4."""
    return 9 + 0.75 * size


@formula
def _spread(of: _Sightline, points: Sites, step: Floats, seeds: int) -> tuple[int, int, float]:
    """Climb from the seeds, and surround each point that matters with its neighbours.

    Returns the numbers of points met and of those queued, 0 if there is no room, and the highest value.
    """
    size, count, queued, done, evaluated, best = len(step), seeds, seeds, 0, 0, -np.inf
    while done < queued:
        wave = queued
        for place in range(done, wave):
            if count + 2 * size > len(points.key):
                return 0, 0, best
            count = add_neighbours(points, count, points.queue[place], size)
        best, evaluated = max(best, _evaluate(of, points, step, evaluated, count)), count
        for place in range(done, wave):
            uphill = highest_around(points, points.queue[place], size)
            for side in range(2 * size):
                other = points.neighbour[points.queue[place], side]
                if not points.is_queued[other] and (
                    other == uphill or points.ln_value[other] > best - _depth(size)
                ):
                    points.queue[queued], points.is_queued[other] = other, 1
                    queued += 1
        done = wave
    return count, queued, best


@formula
def _write_next_seeds(points: Sites, queued: int, best: float, step: Floats, seeds: Floats) -> int:
    """Those points that matter, each with its `weight`. A peak may be higher between the points."""
    size, count = len(step), 0
    for place in range(queued):
        point = points.queue[place]
        height = points.ln_value[point] - best
        if highest_around(points, point, size) == point:
            for axis in range(size):
                height += second_difference(points, point, axis) / 8
        if height > -_depth(size):
            points.queue[count], points.weight[count] = point, math.exp(min(height, 0.0))
            for axis in range(size):
                seeds[count, axis] = step[axis] * points.site[point, axis]
            count += 1
    return count


@formula
def _shorten(points: Sites, seeds: int, mass: int, step: Floats) -> bool:
    """Choose the next lattice's steps, and return whether it is needed."""
    is_needed = False
    for axis in range(len(step)):
        squares, total = 1e-9, 1e-9
        for seed in range(seeds):
            squares += (
                points.weight[seed] * min(abs(second_difference(points, points.queue[seed], axis)), 30.0) ** 2
            )
            total += points.weight[seed]
        typical = math.sqrt(squares / total)
        longest = _EDGE_STEP if axis in (0, mass) else _FIRST_STEP
        is_needed |= typical > _RESOLVED or step[axis] > longest
        step[axis] = max(min(step[axis] * min(math.sqrt(_AIM / typical), 1.0), longest), step[axis] / 2)
    return is_needed


class _SightlineRoom(NamedTuple):
    """For one `_Sightline` after another."""

    tables: BatchRoom
    columns: Integers
    guess: Floats
    table: Floats
    of_mass: bool


@formula
def _load_sightline(plan: Plan, integrand: Integrand, place: int, room: _SightlineRoom) -> _Sightline:
    """The same one in every lane."""
    index, lane = divmod(place, WIDTH)
    for variable in range(plan.size[index]):
        for each in range(WIDTH):
            room.columns[variable, each] = plan.column[index, variable, lane]
            for field in range(len(room.guess)):
                room.guess[field, variable * WIDTH + each] = plan.guess[index, field, variable * WIDTH + lane]
    batch = load_batch(integrand, plan.term[index, : plan.size[index]], room.columns, room.tables)
    return _Sightline(batch, named(Guess, as_lanes(room.guess)), room.table, room.of_mass)


@formula
def _write_sums(
    plan: Plan,
    integrand: Integrand,
    place: int,
    room: _SightlineRoom,
    points: Sites,
    step: Floats,
    result: Floats,
) -> None:
    """Fill `result` as a column of `lattice_sums`, unless there is no room."""
    of, seeds = _load_sightline(plan, integrand, place, room), points.seeds
    if 16 << len(step) > len(seeds):
        return
    seeded = _write_first_seeds(of, seeds)
    for _ in range(_MAX_LEVELS):
        count, queued, best = _spread(of, points, step, add_seeds(points, seeds[:seeded], step))
        if not count:
            return
        ln_cell, seeded = 0.0, _write_next_seeds(points, queued, best, step, seeds)
        for axis in range(len(step)):
            ln_cell += math.log(step[axis])
        if not _shorten(points, seeded, of.batch.mass, step):
            for power in range(len(result)):
                result[power] = 0.0
            for point in range(count):
                share = math.exp(points.ln_value[point] - best)
                for power in range(len(result)):
                    result[power] += share
                    share *= points.tracked[point]
            for power in range(1, len(result)):
                result[power] /= result[0]
            result[0] = best + ln_cell + math.log(result[0])
            return


@kernel
def _integrate(
    plan: Plan, integrand: Integrand, places: Integers, points: Sites, powers: int, of_mass: bool
) -> Floats:
    variables, results = plan.term.shape[1], np.full((len(places), 1 + powers), np.inf)
    room = _SightlineRoom(
        empty_batch_room(integrand, variables),
        np.empty((variables, WIDTH), np.int64),
        np.empty((2, variables * WIDTH)),
        np.zeros((POINT_FIELDS + variables, _CHUNK)),
        of_mass,
    )
    for number, place in enumerate(places):
        step = np.full(plan.size[place // WIDTH], _FIRST_STEP)
        _write_sums(plan, integrand, place, room, points, step, results[number])
    return results.T
