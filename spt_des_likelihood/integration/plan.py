"""Sort sightlines into batches, and choose the order of each rule."""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.integration.integrand import MASS_TERM, Layout
from spt_des_likelihood.integration.term import DetectionTerm, Guess
from spt_des_likelihood.numerics.arrays import Floats, Integers, joined_rows
from spt_des_likelihood.numerics.gauss_rules import MAX_CUSTOM_ORDER
from spt_des_likelihood.numerics.simd.lanes import in_batches
from spt_des_likelihood.numerics.simd.records import named, table_of

#: A typical mass function, which has slope -3 at the pivot mass.
_MASS_GUESS = Guess(centre=-3.0, precision=1.0)
#: With a weak inner term, an outer latent has half as many nodes as samples, and 3 at least. The
#: clusters' errors add up, so that is one more from each of these numbers of clusters on.
_LARGE_SAMPLES = (5000, 30_000)
#: The sets of orders: for straight relations, for bent ones, and for outliers with either.
STRAIGHT = 0
BENT = 1
OUTLYING = 2


class Plan(NamedTuple):
    """All that the data fix. The first axis runs over batches and the second over their variables."""

    size: Integers
    mass: Integers
    resolution: Integers
    term: Integers
    samples: Integers  #: as in `Orders`, shape (batches, sets, variables)
    nodes: Integers
    column: Integers  #: (batches, variables, WIDTH)
    guess: Floats  #: (batches, fields of `Guess`, variables WIDTH)


def plan_batches(layout: Layout, accuracy: float | Floats) -> Plan:
    """`accuracy`, which may be each sightline's own, multiplies the order of every rule."""
    each = np.broadcast_to(accuracy, layout.column.shape[1])
    return joined_rows([_plan_group(layout, terms, rows, each[rows]) for terms, rows in layout.groups()])


def _order_sets(samples: Integers, mass: int, is_summed: bool, accuracy: Floats, count: int) -> Integers:
    """From the samples for straight relations, shape (variables, sightlines), to both kinds of order for each
    set: shape (samples or nodes, sets, variables, sightlines). `count` is the number of all sightlines."""
    bent, outlying = samples.copy(), samples.copy()
    has_inner = (samples[mass + 1 :] > 1).any(axis=0)
    step = np.rint(accuracy).astype(np.int64)
    bent[mass] += step * np.where(has_inner, 1, 2 + is_summed)
    bent[1:mass] += step * np.where(has_inner, 0, 2)
    outlying[mass] += 1
    if is_summed:  # a relative error there counts once for each cluster
        bent[0] = np.minimum(samples[0] + 1, MAX_CUSTOM_ORDER)
        outlying[1:mass] *= 3  # a cut is sharp beside an outlier's offset
    else:
        bent[0] -= samples[0] > 3 * accuracy
    nodes = (sets := np.array([samples, bent, outlying])).copy()

    # A sharp inner term needs every node, and interpolating through many would give negative weights.
    few = 3 + np.searchsorted(_LARGE_SAMPLES, count)
    is_thinned = has_inner & (samples[mass] <= few + 1) & (accuracy == 1)
    for own, most in ((STRAIGHT, np.maximum(samples[1:mass] // 2, few)), (BENT, 5)):
        nodes[own, 1:mass] = np.where(is_thinned, np.minimum(sets[own, 1:mass], most), sets[own, 1:mass])
    # An outlier's offset loosens the ties between the nested integrals.
    outer = slice(int(is_summed), mass)
    nodes[OUTLYING, outer] = np.where(accuracy == 1, np.minimum(outlying[outer], few), outlying[outer])
    return np.array([sets, nodes])


def _plan_group(layout: Layout, terms: list[int], sightlines: Integers, accuracy: Floats) -> Plan:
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
    orders = _order_sets(samples, mass, detection.is_summed, accuracy, layout.column.shape[1])

    # A batch takes its lanes' highest orders. Sorting on the data as well keeps the result
    # independent of the order of the catalogue's rows.
    members = in_batches(np.lexsort((*named(Guess, guess).centre, *samples)))
    batches, by_batch = len(members), orders[..., members].max(axis=-1).transpose(0, 3, 1, 2)
    return Plan(
        size=np.full(batches, len(terms)),
        mass=np.full(batches, mass),
        resolution=resolution[members].max(axis=1),
        term=np.tile(np.pad(terms, (0, variables - len(terms))), (batches, 1)),
        samples=by_batch[0].copy(),
        nodes=by_batch[1].copy(),
        column=column[:, members].transpose(1, 0, 2).copy(),
        guess=guess[:, :, members].transpose(2, 0, 1, 3).reshape(batches, len(guess), -1).copy(),
    )
