"""A batch: `WIDTH` sightlines with the same terms, integrated together, one in each lane.

Its variables are numbered from the outermost integral inward: the detection's latent, the other outer
latents, the mass, and last any inner latent.
"""

from typing import NamedTuple

from spt_des_likelihood.integration.integrand import Methods, write_relation
from spt_des_likelihood.numerics.arrays import Floats, Integers, LaneArray
from spt_des_likelihood.numerics.simd.jit import formula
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
