"""The deterministic integrator: Gauss rules about one peak, and a lattice wherever those are in doubt."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from spt_des_likelihood.integration.batch import BatchRoom, empty_batch_room, load_batch
from spt_des_likelihood.integration.bends import SPANNING_ORDER, bend_degree, bend_of
from spt_des_likelihood.integration.detection import Samples, write_detection_rule
from spt_des_likelihood.integration.doubt import FULL_DOUBT, SOME_DOUBT, Doubt, doubt_of
from spt_des_likelihood.integration.integrand import Integrand, Layout, Part, summed
from spt_des_likelihood.integration.lattice import lattice_sums
from spt_des_likelihood.integration.nested import Orders, ln_nested_sum
from spt_des_likelihood.integration.paths import NestedRoom, Paths
from spt_des_likelihood.integration.plan import BENT, OUTLYING, STRAIGHT, Plan, plan_batches
from spt_des_likelihood.integration.points import POINT_FIELDS, Points
from spt_des_likelihood.integration.scans import SCAN_ROOM
from spt_des_likelihood.integration.sketch import Sketch, empty_sketch, fit_sketch
from spt_des_likelihood.integration.term import Guess
from spt_des_likelihood.numerics.arrays import Floats, Integers, LaneArray
from spt_des_likelihood.numerics.effort import is_exploring
from spt_des_likelihood.numerics.gauss_rules import GaussWork, Rule, Rules, hermite_rules, legendre_rules
from spt_des_likelihood.numerics.simd.jit import formula, kernel
from spt_des_likelihood.numerics.simd.lanes import as_lanes, empty_lanes, gather, in_every_lane, scatter
from spt_des_likelihood.numerics.simd.records import named, scratch
from spt_des_likelihood.numerics.threads import over_batches

#: With more doubtful sightlines than this, a search is far from the data, and does without the lattice.
_MOST_WHEN_EXPLORING = 3
#: Where the rows of a `Doubt` begin, from the end of a table.
_DOUBT = -len(Doubt._fields)


class Quadrature:
    """Nested Gauss rules that follow each sightline's posterior. `accuracy` is as in `plan_batches`."""

    def __init__(self, layout: Layout, *, accuracy: float | Floats) -> None:
        self._count, self._plan = layout.column.shape[1], (plan := plan_batches(layout, accuracy))
        self._rules = (
            hermite_rules(int(plan.samples.max())),
            legendre_rules(max(int(plan.resolution.max()), SPANNING_ORDER)),
        )
        outer = np.arange(plan.term.shape[1]) < plan.mass[:, None]
        self._max_paths = int(np.where(outer[:, None], plan.samples, 1).prod(axis=2).max())
        #: Of each sightline, as in `lattice_sums`.
        self._place = np.zeros(self._count, np.int64)
        sightlines = plan.column[np.arange(len(plan.mass)), plan.mass].ravel()
        self._place[sightlines] = np.arange(len(sightlines))

    def __call__(self, parts: Sequence[Part], of: Literal["mass", "inner"] | None = None) -> Floats:
        """A row with ln of each sightline's integral, summed over the `parts`.

        Three more may follow: the posterior means of x, x^2 and x^3, `of` ln M or the inner latent.
        """
        tables = [self._by_gauss_rules(part.integrand, of) for part in parts]
        for part, table in zip(parts, tables, strict=True):
            if not (score := Doubt(*table[_DOUBT:]).score).max() <= SOME_DOUBT:
                rows = np.flatnonzero(~(score <= SOME_DOUBT))
                with np.errstate(invalid="ignore", over="ignore"):  # the Gauss rules may fail outright
                    total = summed([each.of(rows) for each in parts], [each[:1, rows] for each in tables])
                    self._mend(part, table, rows, total[0], of == "mass")
        return summed(parts, [table[:_DOUBT] for table in tables])

    def _mend(self, part: Part, table: Floats, rows: Integers, ln_total: Floats, of_mass: bool) -> None:
        """Blend in the lattice's results for these `rows`, the more as their doubt grows."""
        results, doubt = table[:_DOUBT], Doubt(*table[_DOUBT:, rows])
        # A part that adds little may be wrong, as long as one with a better peak would add little too.
        ln_reach = part.of(rows).ln_share + results[0, rows] - ln_total + 0.5 * doubt.misfit
        trust = (FULL_DOUBT - doubt.score * np.exp(np.minimum(ln_reach, 0))) / (FULL_DOUBT - SOME_DOUBT)
        rows, trust = rows[~(trust >= 1)], trust[~(trust >= 1)]
        if is_exploring() and len(rows) > _MOST_WHEN_EXPLORING:
            rows = rows[~np.isfinite(results[0, rows])]
            trust = np.zeros(len(rows))
        if len(rows):
            robust = lattice_sums(self._plan, part.integrand, self._place[rows], len(results) - 1, of_mass)
            change = trust * trust * (3 - 2 * trust) * (results[:, rows] - robust)
            results[:, rows] = robust + np.where(trust > 0, change, 0)

    def _by_gauss_rules(self, integrand: Integrand, of: str | None) -> Floats:
        """The same rows for one part, and then those of a `Doubt`."""
        table = np.zeros((1 + 3 * bool(of) + len(Doubt._fields), self._count))
        arguments = self._plan, integrand, *self._rules, self._max_paths, table, of == "mass"
        over_batches(_integrate, len(self._plan.size), *arguments)
        return table


class _Room(NamedTuple):
    """What one batch after another works in."""

    tables: BatchRoom
    sketch: Sketch
    samples: Samples
    gauss_work: GaussWork
    sums: NestedRoom
    points: Points


@formula
def _integrate_batch(
    index: int,
    plan: Plan,
    integrand: Integrand,
    hermite: Rules,
    legendre: Rules,
    room: _Room,
    results: LaneArray,
) -> None:
    """Fill in `results`, which are the rows of a table. Slightly bent relations take a share of two rules."""
    batch = load_batch(integrand, plan.term[index, : plan.size[index]], plan.column[index], room.tables)
    resolution, sums, degree = plan.resolution[index], room.sums, bend_degree(batch, room.points)
    samples = Samples(room.samples.points[:resolution], room.samples.weights[:resolution])
    guess = named(Guess, as_lanes(plan.guess[index]))
    for row in range(len(results)):
        results[row] = 0.0
    for chosen in range(STRAIGHT, OUTLYING + 1):
        share = degree if chosen == BENT else 1 - degree if chosen == STRAIGHT else in_every_lane(1.0)
        if (chosen == OUTLYING) != (batch.outlying >= 0) or not np.any(share > 0):
            continue
        orders = Orders(plan.nodes[index, chosen], plan.samples[index, chosen])
        rest, measure = fit_sketch(batch, room.sketch, guess, legendre.of_order(resolution), samples)
        rule = Rule(sums.coordinates[0, : orders.nodes[0]], sums.paths.ln_weight[: orders.nodes[0]])
        write_detection_rule(rest, measure, samples, room.gauss_work, rule)
        bend = bend_of(batch, room.sketch, degree, room.points)
        ln_integral = ln_nested_sum(batch, room.sketch, orders, hermite, legendre, bend, sums)
        results[0] += share * ln_integral
        for power in range(len(sums.moments)):
            results[1 + power] += share * sums.moments[power]
        for field, value in enumerate(doubt_of(batch, room.sketch, guess, bend, ln_integral, room.points)):
            results[_DOUBT + field] += share * value


@kernel
def _integrate(
    first: int,
    last: int,
    plan: Plan,
    integrand: Integrand,
    hermite: Rules,
    legendre: Rules,
    max_paths: int,
    results: Floats,
    powers_are_of_mass: bool,
) -> None:
    variables, samples = plan.term.shape[1], len(legendre.nodes)
    paths = max_paths | 1  # odd, to spread over the cache
    outer, moments = empty_lanes(2 * variables, paths), empty_lanes(1, len(results) + _DOUBT)[0, 1:]
    room = _Room(
        empty_batch_room(integrand, variables),
        empty_sketch(variables),
        scratch(Samples, samples),
        scratch(GaussWork, samples),
        NestedRoom(scratch(Paths, paths), outer[:variables], outer[variables:], moments, powers_are_of_mass),
        named(Points, empty_lanes(POINT_FIELDS + variables, SCAN_ROOM | 1)),
    )
    lanes = empty_lanes(1, len(results))[0]
    for index in range(first, last):
        sightlines = plan.column[index, plan.mass[index]]
        if integrand.outlying >= 0 and not np.any(gather(integrand.outliers[0], sightlines) > 0):
            continue
        _integrate_batch(index, plan, integrand, hermite, legendre, room, lanes)
        for row in range(len(results)):
            scatter(results[row], sightlines, lanes[row])
