"""A batch: `WIDTH` sightlines with the same terms, integrated together, one in each lane.

Its variables are numbered from the outermost integral inward: the detection's latent, the other outer
latents, the mass, and last any inner latent.
"""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.integration.integrand import (
    MASS_TERM,
    Integrand,
    Methods,
    write_cholesky,
    write_relation,
)
from spt_des_likelihood.integration.relation import Outliers
from spt_des_likelihood.numerics.arrays import Floats, Integers, LaneArray
from spt_des_likelihood.numerics.simd.jit import allocating, formula
from spt_des_likelihood.numerics.simd.lanes import empty_lanes, gather, in_every_lane
from spt_des_likelihood.numerics.simd.records import apply_at


class Batch(NamedTuple):
    size: int  #: the number of variables
    mass: int  #: which of them is the mass
    term: Integers  #: of each variable
    methods: Methods
    relation: LaneArray  #: (variables, rows)
    relation_rows: Integers
    data: LaneArray  #: the same
    data_rows: Integers
    whitening: Floats  #: the inverse Cholesky factor of the correlations; 0 for the mass
    outlying: int  #: the outer variable that has an outlier's offset, or -1
    outliers: Outliers


class BatchRoom(NamedTuple):
    """For the tables of one batch after another."""

    tables: tuple[LaneArray, Integers, LaneArray, Integers, Floats]  #: as in `Batch`
    latents: Integers


@allocating
def empty_batch_room(integrand: Integrand, variables: int) -> BatchRoom:
    """For batches of so many variables at most."""
    rows = max([len(table) for table in integrand.data + integrand.relations])
    relation_rows, data_rows, latents = np.zeros((3, variables), dtype=np.int64)
    relation, data = empty_lanes(variables, rows), empty_lanes(variables, rows)
    return BatchRoom((relation, relation_rows, data, data_rows, np.zeros((variables, variables))), latents)


@formula
def load_batch(integrand: Integrand, terms: Integers, columns: Integers, room: BatchRoom) -> Batch:
    """With these `columns` of each term's tables in the lanes, shape (variables, WIDTH)."""
    relation, relation_rows, data, data_rows, whitening = room.tables
    mass, outlying = 0, -1
    for variable, term in enumerate(terms):
        room.latents[variable] = integrand.latent[term]
        data_rows[variable] = _load(integrand.data[term], columns[variable], data[variable])
        if term == MASS_TERM:
            mass = variable
        else:
            relation_rows[variable] = _load(integrand.relations[term], columns[variable], relation[variable])
            outlying = variable if integrand.latent[term] == integrand.outlying else outlying
    write_cholesky(integrand.correlation, room.latents[: len(terms)], whitening)
    _invert_lower_triangle(whitening, len(terms))
    whitening[mass, mass] = 0.0
    outliers = Outliers(in_every_lane(0.0), in_every_lane(0.0), in_every_lane(0.0))
    if outlying >= 0:
        table, own = integrand.outliers, columns[mass]
        outliers = Outliers(gather(table[0], own), gather(table[1], own), gather(table[2], own))
    return Batch(
        len(terms),
        mass,
        terms,
        integrand.methods,
        relation,
        relation_rows,
        data,
        data_rows,
        whitening,
        outlying,
        outliers,
    )


@formula
def _load(table: Floats, columns: Integers, lanes: LaneArray) -> int:
    for row in range(len(table)):
        lanes[row] = gather(table[row], columns)
    return len(table)


@formula
def _invert_lower_triangle(matrix: Floats, size: int) -> None:
    for row in range(size):
        diagonal = 1 / matrix[row, row]
        for column in range(row):
            total = 0.0
            for inner in range(column, row):
                total -= matrix[row, inner] * matrix[inner, column]
            matrix[row, column] = total * diagonal
        matrix[row, row] = diagonal


@formula
def apply_to_data(batch: Batch, method: Integers, variable: int, values: LaneArray) -> None:
    """Replace `values` by the results of one of `batch.methods`, for the data of a variable."""
    apply_at(method[batch.term[variable]], values, batch.data[variable, : batch.data_rows[variable]])


@formula
def apply_ln_likelihood(batch: Batch, variable: int, values: LaneArray) -> None:
    """Replace values of a variable by their log-likelihood; for the mass, by ln(dn/dln M)."""
    apply_to_data(batch, batch.methods.ln_likelihood, variable, values)


@formula
def apply_relation(
    batch: Batch, variable: int, ln_mass: LaneArray, mean: LaneArray, ln_width: LaneArray
) -> None:
    """Fill `mean` and `ln_width` with those of a latent at each `ln_mass`."""
    relation = batch.relation[variable, : batch.relation_rows[variable]]
    write_relation(batch.methods, batch.term[variable], relation, ln_mass, mean, ln_width)


@formula
def is_power_law(batch: Batch, variable: int) -> bool:
    """If so, named(PowerLaw, batch.relation[variable]) is the variable's relation."""
    return bool(batch.methods.is_power_law[batch.term[variable]])
