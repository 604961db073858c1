"""The deterministic integrator: Gauss rules about one peak, and a lattice wherever those are in doubt."""

from typing import Literal, NamedTuple

import numpy as np

from spt_des_likelihood.integration.batch import BatchRoom, empty_batch_room, load_batch
from spt_des_likelihood.integration.detection import Samples, write_detection_rule
from spt_des_likelihood.integration.integrand import Integrand, Layout
from spt_des_likelihood.integration.nested import Orders, ln_nested_sum
from spt_des_likelihood.integration.paths import NestedRoom, Paths
from spt_des_likelihood.integration.plan import Plan, plan_batches
from spt_des_likelihood.integration.sketch import Sketch, empty_sketch, fit_sketch
from spt_des_likelihood.integration.term import Guess
from spt_des_likelihood.numerics.arrays import Floats, Real
from spt_des_likelihood.numerics.gauss_rules import GaussWork, Rule, Rules, hermite_rules, legendre_rules
from spt_des_likelihood.numerics.simd.jit import formula, kernel
from spt_des_likelihood.numerics.simd.lanes import as_lanes, empty_lanes, scatter
from spt_des_likelihood.numerics.simd.records import named, scratch
from spt_des_likelihood.numerics.threads import over_batches


class Quadrature:
    """Nested Gauss rules that follow each sightline's posterior. `accuracy` is as in `plan_batches`."""

    def __init__(self, layout: Layout, *, accuracy: float | Floats) -> None:
        self._count, self._plan = layout.column.shape[1], (plan := plan_batches(layout, accuracy))
        self._rules = hermite_rules(int(plan.samples.max())), legendre_rules(int(plan.resolution.max()))
        outer = np.arange(plan.term.shape[1]) < plan.mass[:, None]
        self._max_paths = int(np.where(outer, plan.samples, 1).prod(axis=1).max())
        #: Of each sightline, as in `lattice_sums`.
        self._place = np.zeros(self._count, np.int64)
        sightlines = plan.column[np.arange(len(plan.mass)), plan.mass].ravel()
        self._place[sightlines] = np.arange(len(sightlines))

    def __call__(self, integrand: Integrand, of: Literal["mass", "inner"] | None = None) -> Floats:
        """A row with ln of each sightline's integral.

        Three more may follow: the posterior means of x, x^2 and x^3, `of` ln M or the inner latent.
        """
        results = np.zeros((4 if of else 1, self._count))
        arguments = self._plan, integrand, *self._rules, self._max_paths, results, of == "mass"
        over_batches(_integrate, len(self._plan.size), *arguments)
        return results


class _Room(NamedTuple):
    """What one batch after another works in."""

    tables: BatchRoom
    sketch: Sketch
    samples: Samples
    gauss_work: GaussWork
    sums: NestedRoom


@formula
def _integrate_batch(
    index: int, plan: Plan, integrand: Integrand, hermite: Rules, legendre: Rules, room: _Room
) -> Real:
    batch = load_batch(integrand, plan.term[index, : plan.size[index]], plan.column[index], room.tables)
    orders = Orders(plan.nodes[index], plan.samples[index])
    resolution = plan.resolution[index]
    sums = room.sums
    samples = Samples(room.samples.points[:resolution], room.samples.weights[:resolution])
    guess = named(Guess, as_lanes(plan.guess[index]))
    rest, measure = fit_sketch(batch, room.sketch, guess, legendre.of_order(resolution), samples)
    rule = Rule(sums.coordinates[0, : orders.nodes[0]], sums.paths.ln_weight[: orders.nodes[0]])
    write_detection_rule(rest, measure, samples, room.gauss_work, rule)
    return ln_nested_sum(batch, room.sketch, orders, hermite, sums)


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
    outer, moments = empty_lanes(2 * variables, paths), empty_lanes(1, len(results))[0, 1:]
    room = _Room(
        empty_batch_room(integrand, variables),
        empty_sketch(variables),
        scratch(Samples, samples),
        scratch(GaussWork, samples),
        NestedRoom(scratch(Paths, paths), outer[:variables], outer[variables:], moments, powers_are_of_mass),
    )
    for index in range(first, last):
        sightlines = plan.column[index, plan.mass[index]]
        scatter(results[0], sightlines, _integrate_batch(index, plan, integrand, hermite, legendre, room))
        for power in range(len(moments)):
            scatter(results[1 + power], sightlines, moments[power])
