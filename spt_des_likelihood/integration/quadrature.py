"""The deterministic integrator: sort sightlines into batches, then integrate each batch."""

from typing import Literal, NamedTuple

import numpy as np

from spt_des_likelihood.integration.batch import Batch
from spt_des_likelihood.integration.detection import Samples, write_detection_rule
from spt_des_likelihood.integration.integrand import MASS_TERM, Integrand, Layout, write_cholesky
from spt_des_likelihood.integration.nested import Orders, ln_nested_sum
from spt_des_likelihood.integration.paths import NestedRoom, Paths
from spt_des_likelihood.integration.sketch import Sketch, empty_sketch, fit_sketch
from spt_des_likelihood.integration.term import DetectionTerm, Guess
from spt_des_likelihood.numerics.arrays import Floats, Integers, LaneArray, Real, joined_rows
from spt_des_likelihood.numerics.gauss_rules import (
    MAX_CUSTOM_ORDER,
    GaussWork,
    Rule,
    Rules,
    hermite_rules,
    legendre_rules,
)
from spt_des_likelihood.numerics.simd.jit import formula, kernel
from spt_des_likelihood.numerics.simd.lanes import as_lanes, empty_lanes, gather, in_batches, scatter
from spt_des_likelihood.numerics.simd.records import named, scratch, table_of
from spt_des_likelihood.numerics.threads import over_batches

#: A typical mass function, which has slope -3 at the pivot mass.
_MASS_GUESS = Guess(centre=-3.0, precision=1.0)
#: With a weak inner term, an outer latent has 3 nodes at most, however finely it is sampled. The
#: clusters' errors add up, so it has one more from each of these numbers of clusters on.
_LARGE_SAMPLES = (5000, 30_000)


class _Plan(NamedTuple):
    """All that the data fix. The first axis runs over batches and the second over their variables."""

    size: Integers
    mass: Integers
    resolution: Integers
    term: Integers
    samples: Integers  #: as in `Orders`
    nodes: Integers
    column: Integers  #: (batches, variables, WIDTH)
    guess: Floats  #: (batches, fields of `Guess`, variables WIDTH)


class Quadrature:
    """Nested Gauss rules that follow each sightline's posterior.

    `accuracy`, which may be each sightline's own, multiplies the order of every rule.
    """

    def __init__(self, layout: Layout, *, accuracy: float | Floats) -> None:
        self._count = layout.column.shape[1]
        each = np.broadcast_to(accuracy, self._count)
        parts = [_plan_group(layout, terms, rows, each[rows]) for terms, rows in layout.groups()]
        self._plan = plan = joined_rows(parts)
        self._rules = hermite_rules(int(plan.samples.max())), legendre_rules(int(plan.resolution.max()))
        outer = np.arange(plan.term.shape[1]) < plan.mass[:, None]
        self._max_paths = int(np.where(outer, plan.samples, 1).prod(axis=1).max())

    def __call__(self, integrand: Integrand) -> Floats:
        """ln of the integral for each sightline."""
        return self.with_powers(integrand, None)[0]

    def with_powers(self, integrand: Integrand, of: Literal["mass", "inner"] | None) -> tuple[Floats, Floats]:
        """Also the posterior means of x, x^2 and x^3, shape (3, sightlines), for ln M or the inner latent."""
        ln_integral, powers = np.zeros(self._count), np.zeros((3 if of else 0, self._count))
        arguments = self._plan, integrand, *self._rules, self._max_paths, ln_integral, powers, of == "mass"
        over_batches(_integrate, len(self._plan.size), *arguments)
        return ln_integral, powers


def _plan_group(layout: Layout, terms: list[int], sightlines: Integers, accuracy: Floats) -> _Plan:
    variables, mass = len(layout.latents) + 1, terms.index(MASS_TERM)
    samples = np.ones((variables, len(sightlines)), dtype=np.int64)
    guess = np.zeros((len(Guess._fields), variables, len(sightlines)))
    column = np.zeros_like(samples)
    column[: len(terms)] = layout.column[terms][:, sightlines]
    # A second outer latent narrows the mass's distribution, which then needs fewer nodes.
    samples[mass], guess[:, mass] = 5 if mass == 1 else 3, table_of(_MASS_GUESS, 1)
    for variable, number in enumerate(terms):
        if number != MASS_TERM:
            term, own = layout.terms[number - 1], column[variable]
            samples[variable] = term.order[own]
            guess[:, variable] = table_of(term.guess, len(term.sightlines))[:, own]
            if term.mass_order is not None:
                samples[mass] = np.maximum(samples[mass], term.mass_order[own])
    detection = layout.terms[terms[0] - 1]
    assert isinstance(detection, DetectionTerm)
    resolution = np.ceil(accuracy * detection.resolution[column[0]]).astype(np.int64)
    samples = np.ceil(accuracy * samples).astype(np.int64)
    samples[0] = np.minimum(samples[0], MAX_CUSTOM_ORDER)
    nodes = samples.copy()
    if mass < len(terms) - 1:
        most = 3 + np.searchsorted(_LARGE_SAMPLES, layout.column.shape[1])
        # A sharp inner term needs every node, and interpolating through many would give negative weights.
        is_thinned = (samples[mass] <= most + 1) & (accuracy == 1)
        nodes[1:mass] = np.where(is_thinned, np.minimum(samples[1:mass], most), samples[1:mass])

    # A batch takes its lanes' highest orders. Sorting on the data as well keeps the result
    # independent of the order of the catalogue's rows.
    members = in_batches(np.lexsort((*named(Guess, guess).centre, *samples)))
    batches = len(members)
    return _Plan(
        size=np.full(batches, len(terms)),
        mass=np.full(batches, mass),
        resolution=resolution[members].max(axis=1),
        term=np.tile(np.pad(terms, (0, variables - len(terms))), (batches, 1)),
        samples=samples[:, members].max(axis=2).T.copy(),
        nodes=nodes[:, members].max(axis=2).T.copy(),
        column=column[:, members].transpose(1, 0, 2).copy(),
        guess=guess[:, :, members].transpose(2, 0, 1, 3).reshape(batches, len(guess), -1).copy(),
    )


@formula
def _load(table: Floats, columns: Integers, lanes: LaneArray) -> int:
    for row in range(len(table)):
        lanes[row] = gather(table[row], columns)
    return len(table)


@formula
def _fill(batch: Batch, integrand: Integrand, columns: Integers, latents: Integers) -> None:
    """Put these columns of each term's tables into the lanes, and invert the Cholesky factor in place."""
    for variable in range(batch.size):
        term, own = batch.term[variable], columns[variable]
        latents[variable] = integrand.latent[term]
        batch.data_rows[variable] = _load(integrand.data[term], own, batch.data[variable])
        if term != MASS_TERM:
            batch.relation_rows[variable] = _load(integrand.relations[term], own, batch.relation[variable])
    whitening = batch.whitening
    write_cholesky(integrand.correlation, latents[: batch.size], whitening)
    for row in range(batch.size):
        diagonal = 1 / whitening[row, row]
        for column in range(row):
            total = 0.0
            for inner in range(column, row):
                total -= whitening[row, inner] * whitening[inner, column]
            whitening[row, column] = total * diagonal
        whitening[row, row] = diagonal
    whitening[batch.mass, batch.mass] = 0.0


class _Room(NamedTuple):
    """What one batch after another works in."""

    tables: tuple[LaneArray, Integers, LaneArray, Integers, Floats]  #: the last fields of a `Batch`
    latents: Integers
    sketch: Sketch
    samples: Samples
    gauss_work: GaussWork
    sums: NestedRoom


@formula
def _integrate_batch(
    index: int, plan: _Plan, integrand: Integrand, hermite: Rules, legendre: Rules, room: _Room
) -> Real:
    batch = Batch(plan.size[index], plan.mass[index], plan.term[index], integrand.methods, *room.tables)
    _fill(batch, integrand, plan.column[index], room.latents)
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
    plan: _Plan,
    integrand: Integrand,
    hermite: Rules,
    legendre: Rules,
    max_paths: int,
    ln_integral: Floats,
    powers: Floats,
    powers_are_of_mass: bool,
) -> None:
    variables, samples = plan.term.shape[1], len(legendre.nodes)
    rows = max([len(table) for table in integrand.data + integrand.relations])
    relation_rows, data_rows, latents = np.zeros((3, variables), dtype=np.int64)
    relation, data = empty_lanes(variables, rows), empty_lanes(variables, rows)
    paths = max_paths | 1  # odd, to spread over the cache
    outer, moments = empty_lanes(2 * variables, paths), empty_lanes(1, 1 + len(powers))[0, 1:]
    room = _Room(
        (relation, relation_rows, data, data_rows, np.zeros((variables, variables))),
        latents,
        empty_sketch(variables),
        scratch(Samples, samples),
        scratch(GaussWork, samples),
        NestedRoom(scratch(Paths, paths), outer[:variables], outer[variables:], moments, powers_are_of_mass),
    )
    for index in range(first, last):
        sightlines = plan.column[index, plan.mass[index]]
        scatter(ln_integral, sightlines, _integrate_batch(index, plan, integrand, hermite, legendre, room))
        for power in range(len(powers)):
            scatter(powers[power], sightlines, moments[power])
