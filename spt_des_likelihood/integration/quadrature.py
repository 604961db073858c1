"""The deterministic integrator: Gauss rules about one peak, and a lattice wherever those are in doubt."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from spt_des_likelihood.integration.batch import BatchRoom, empty_batch_room, load_batch
from spt_des_likelihood.integration.bends import SPANNING_ORDER, bend_of
from spt_des_likelihood.integration.detection import Samples, write_detection_rule
from spt_des_likelihood.integration.doubt import Doubt, doubt_of
from spt_des_likelihood.integration.integrand import Integrand, Layout, Part, summed
from spt_des_likelihood.integration.lattice import lattice_sums
from spt_des_likelihood.integration.mending import may_need_mending, mend
from spt_des_likelihood.integration.nested import Orders, ln_nested_sum
from spt_des_likelihood.integration.paths import NestedRoom, Paths
from spt_des_likelihood.integration.plan import BENT, OUTLYING, STRAIGHT, Plan, plan_batches
from spt_des_likelihood.integration.points import POINT_FIELDS, Points
from spt_des_likelihood.integration.scans import SCAN_ROOM
from spt_des_likelihood.integration.sketch import Sketch, empty_sketch, fit_sketch
from spt_des_likelihood.integration.term import Guess
from spt_des_likelihood.numerics.arrays import Floats, Integers, LaneArray
from spt_des_likelihood.numerics.gauss_rules import GaussWork, Rule, Rules, hermite_rules, legendre_rules
from spt_des_likelihood.numerics.simd.jit import formula, kernel
from spt_des_likelihood.numerics.simd.lanes import as_lanes, empty_lanes, gather, in_every_lane, scatter
from spt_des_likelihood.numerics.simd.records import named, scratch
from spt_des_likelihood.numerics.threads import over_batches

#: Where the rows of a `Doubt` begin, from the end of a table.
_DOUBT = -len(Doubt._fields)


class Quadrature:
    """Nested Gauss rules that follow each sightline's posterior. `accuracy` is as in `plan_batches`."""

    def __init__(self, layout: Layout, *, accuracy: float | Floats) -> None:
        self._count, self._plan = layout.column.shape[1], (plan := plan_batches(layout, accuracy))
        self._strictness = np.square(
            accuracy
        )  # rules of high order differ little, even where both fall short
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
        results, doubts = [each[:_DOUBT] for each in tables], [Doubt(*each[_DOUBT:]) for each in tables]
        np.multiply(doubts[0].unresolved, self._strictness, out=doubts[0].unresolved)
        if any(map(may_need_mending, doubts)):
            with np.errstate(all="ignore"):  # the Gauss rules may fail outright
                ln_total = summed(parts, results)[0].copy()
                for part, result, doubt in zip(parts, results, doubts, strict=True):
                    # What troubles the rules for the ordinary halos may do so for the outliers.
                    np.maximum(doubt.unresolved, doubts[0].unresolved, out=doubt.unresolved)
                    if may_need_mending(doubt):
                        lattice = partial(self._by_lattice, part.integrand, of)
                        mend(result, doubt, part.ln_share + result[0] - ln_total, lattice)
        return summed(parts, results)

    def _by_lattice(self, integrand: Integrand, of: str | None, sightlines: Integers) -> Floats:
        return lattice_sums(self._plan, integrand, self._place[sightlines], 3 * bool(of), of == "mass")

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
    resolution, sums = plan.resolution[index], room.sums
    samples = Samples(room.samples.points[:resolution], room.samples.weights[:resolution])
    guess = named(Guess, as_lanes(plan.guess[index]))
    rest, measure = fit_sketch(batch, room.sketch, guess, legendre.of_order(resolution), samples)
    bend, is_ordinary = bend_of(batch, room.sketch, room.points), batch.outlying < 0
    # Without an inner latent the coarser rule is cheap, and shows whether a bend has been resolved.
    is_checked = is_ordinary and batch.mass == batch.size - 1 and np.any(bend.degree > 0)
    for row in range(len(results)):
        results[row] = 0.0
    disagreement = in_every_lane(0.0)
    for chosen in range(STRAIGHT, OUTLYING) if is_ordinary else range(OUTLYING, OUTLYING + 1):
        share = bend.degree if chosen == BENT else 1 - bend.degree if is_ordinary else in_every_lane(1.0)
        if not (is_checked or np.any(share > 0)):
            continue
        orders = Orders(plan.nodes[index, chosen], plan.samples[index, chosen])
        rule = Rule(sums.coordinates[0, : orders.nodes[0]], sums.paths.ln_weight[: orders.nodes[0]])
        write_detection_rule(rest, measure, samples, room.gauss_work, rule)
        ln_integral = ln_nested_sum(batch, room.sketch, orders, hermite, legendre, bend, sums)
        results[0] += share * ln_integral
        for power in range(len(sums.moments)):
            results[1 + power] += share * sums.moments[power]
        if is_checked:
            disagreement = ln_integral - disagreement
    doubt = doubt_of(batch, room.sketch, guess, bend, results[0], abs(disagreement), room.points)
    for field, value in enumerate(doubt):
        results[_DOUBT + field] = value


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
