"""The deterministic integrator: sort sightlines into blocks, then integrate each block."""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.likelihood.integrators.block import Block
from spt_des_likelihood.likelihood.integrators.detection import MEASURE_ROWS, write_detection_rule
from spt_des_likelihood.likelihood.integrators.guide import PROBES, SITE_ROWS, Guide, fit_guide
from spt_des_likelihood.likelihood.integrators.nested import (
    COORDINATES,
    PATH_LN_WEIGHT,
    Orders,
    ln_nested_sum,
)
from spt_des_likelihood.likelihood.integrators.terms import MASS_TERM, Layout, Terms, write_cholesky
from spt_des_likelihood.likelihood.observables.sz import Detection
from spt_des_likelihood.numerics.arrays import Floats, Integers, LaneArray
from spt_des_likelihood.numerics.gauss_rules import MAX_CUSTOM_ORDER, hermite_rules, legendre_rules
from spt_des_likelihood.numerics.simd.jit import formula, kernel
from spt_des_likelihood.numerics.simd.lanes import WIDTH, as_lanes, empty_lanes, gather, in_batches, scatter
from spt_des_likelihood.numerics.threads import over_batches

#: Centre and precision of a typical mass function, which has slope -3 at the pivot mass.
_MASS_GUESS = (-3.0, 1.0)
#: With weak shear inside it, an outer observable has 3 nodes at most, however finely it is sampled. The
#: clusters' errors add up, so it has one more from each of these numbers of clusters on.
_LARGE_SAMPLES = (5000, 30_000)


class _Plan(NamedTuple):
    """All that the data fix. The first axis runs over blocks and the second over their variables."""

    size: Integers
    mass: Integers
    resolution: Integers
    term: Integers
    order: Integers  #: as `Orders.samples`
    nodes: Integers
    column: Integers  #: (blocks, variables, WIDTH)
    guess: Floats  #: (blocks, variables, 2 WIDTH)


class Quadrature:
    """Nested Gauss rules that follow each sightline's posterior. `accuracy`, which may be each one's own,
    scales every order.
    """

    def __init__(self, layout: Layout, *, accuracy: float | Floats) -> None:
        each = np.broadcast_to(accuracy, layout.column.shape[1])
        parts = [
            _plan_group(layout, terms, sightlines, each[sightlines]) for terms, sightlines in layout.groups()
        ]
        self._plan = plan = _Plan._make(np.concatenate(column) for column in zip(*parts, strict=True))
        self._layout = layout
        self._rules = hermite_rules(int(plan.order.max())), legendre_rules(int(plan.resolution.max()))
        outer = np.arange(plan.term.shape[1]) < plan.mass[:, None]
        self._max_paths = int(np.where(outer, plan.order, 1).prod(axis=1).max())

    def __call__(self, terms: Terms) -> Floats:
        """ln of the integral for each sightline."""
        layout = self._layout
        wanted = [(each.sightlines, each.moments) for each in layout.observables if each.moments is not None]
        result = np.zeros((4 if wanted else 1, layout.column.shape[1]))
        arguments = self._plan, terms, layout.address, layout.latent, *self._rules, self._max_paths, result
        over_batches(_integrate, len(self._plan.size), *arguments)
        for sightlines, moments in wanted:
            result[1:].take(sightlines, axis=1, out=moments)
        return result[0]


def _plan_group(layout: Layout, terms: list[int], sightlines: Integers, accuracy: Floats) -> _Plan:
    variables = len(layout.latents) + 1
    order = np.ones((variables, len(sightlines)), dtype=np.int64)
    guess = np.zeros((variables, 2, len(sightlines)))
    column = np.zeros_like(order)
    column[: len(terms)] = layout.column[terms][:, sightlines]
    mass = terms.index(MASS_TERM)
    # An observable outside the mass narrows the mass's distribution, which then needs fewer nodes.
    order[mass], guess[mass] = 5 if mass == 1 else 3, np.reshape(_MASS_GUESS, (2, 1))
    for variable, term in enumerate(terms):
        if term != MASS_TERM:
            observable = layout.observables[term - 1]
            order[variable] = observable.order[column[variable]]
            guess[variable] = observable.guess[:, column[variable]]
            if observable.mass_order is not None:
                order[mass] = np.maximum(order[mass], observable.mass_order[column[variable]])
    detection = layout.observables[terms[0] - 1]
    assert isinstance(detection, Detection)
    resolution = np.ceil(accuracy * detection.resolution[column[0]]).astype(np.int64)
    order = np.ceil(accuracy * order).astype(np.int64)
    order[0] = np.minimum(order[0], MAX_CUSTOM_ORDER)
    nodes = order.copy()
    if mass < len(terms) - 1:
        most = 3 + np.searchsorted(_LARGE_SAMPLES, layout.column.shape[1])
        # Sharp shear needs every node, and interpolating through many would give negative weights.
        is_thinned = (order[mass] <= most + 1) & (accuracy == 1)
        nodes[1:mass] = np.where(is_thinned, np.minimum(order[1:mass], most), order[1:mass])

    # A block takes its lanes' highest orders. Sorting on the data as well keeps the result
    # independent of the order of the catalogue's rows.
    members = in_batches(np.lexsort((*guess[:, 0], *order)))
    blocks = len(members)
    return _Plan(
        size=np.full(blocks, len(terms)),
        mass=np.full(blocks, mass),
        resolution=resolution[members].max(axis=1),
        term=np.tile(np.pad(terms, (0, variables - len(terms))), (blocks, 1)),
        order=order[:, members].max(axis=2).T.copy(),
        nodes=nodes[:, members].max(axis=2).T.copy(),
        column=column[:, members].transpose(1, 0, 2).copy(),
        guess=guess[:, :, members].transpose(2, 0, 1, 3).reshape(blocks, variables, 2 * WIDTH).copy(),
    )


@formula
def _load(table: Floats, columns: Integers, lanes: LaneArray) -> None:
    for row in range(len(table)):
        lanes[row] = gather(table[row], columns)


@formula
def _write_whitening(correlation: Floats, latents: Integers, mass: int, whitening: Floats) -> None:
    write_cholesky(correlation, latents, whitening)
    for row in range(len(latents)):  # invert the triangle in place
        diagonal = 1 / whitening[row, row]
        for column in range(row):
            total = 0.0
            for inner in range(column, row):
                total -= whitening[row, inner] * whitening[inner, column]
            whitening[row, column] = total * diagonal
        whitening[row, row] = diagonal
    whitening[mass, mass] = 0.0


@kernel
def _integrate(
    first: int,
    last: int,
    plan: _Plan,
    terms: Terms,
    addresses: Integers,
    latents: Integers,
    hermite: Floats,
    legendre: Floats,
    max_paths: int,
    result: Floats,
) -> None:
    """Fill the first row of `result` with ln of the integrals, and any others with `Observable.moments`."""
    variables = plan.term.shape[1]
    moments = empty_lanes(1, len(result))[0, 1:]
    relation = empty_lanes(variables, 4)
    data = empty_lanes(variables, max([len(table) for table in terms.data]))
    data_rows, address, latent = np.zeros((3, variables), dtype=np.int64)
    whitening = np.zeros((variables, variables))
    guide = Guide(
        empty_lanes(SITE_ROWS, variables),
        empty_lanes(variables, variables),
        empty_lanes(variables, variables),
        empty_lanes(1, PROBES)[0],
    )
    scratch = empty_lanes(MEASURE_ROWS, len(legendre))
    paths = empty_lanes(COORDINATES + variables, max_paths | 1)  # odd, to spread over the cache
    guesses = as_lanes(plan.guess)

    for index in range(first, last):
        block = Block(plan.size[index], plan.mass[index], relation, data, data_rows, address, whitening)
        for variable in range(block.size):
            term, columns = plan.term[index, variable], plan.column[index, variable]
            address[variable], latent[variable] = addresses[term], latents[term]
            data_rows[variable] = len(terms.data[term])
            _load(terms.data[term], columns, data[variable])
            if term != MASS_TERM:
                _load(terms.relations[term], columns, relation[variable])
        _write_whitening(terms.correlation, latent[: block.size], block.mass, whitening)

        orders, resolution = Orders(plan.nodes[index], plan.order[index]), plan.resolution[index]
        rest, measure = fit_guide(block, guide, guesses[index], legendre, resolution, scratch)
        nodes, ln_weights = paths[COORDINATES, : orders.nodes[0]], paths[PATH_LN_WEIGHT, : orders.nodes[0]]
        write_detection_rule(rest, measure, resolution, scratch, nodes, ln_weights)
        sightlines = plan.column[index, block.mass]
        scatter(result[0], sightlines, ln_nested_sum(block, guide, orders, hermite, paths, moments))
        for power in range(len(moments)):
            scatter(result[1 + power], sightlines, moments[power])
