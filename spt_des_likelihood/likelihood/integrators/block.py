"""A block: `WIDTH` sightlines with the same observables, integrated together, one in each lane.

Its variables are numbered from the outermost integral inward: ln zeta, the observables of constant
scatter, the mass, and last any observable whose scatter depends on the mass.
"""

from typing import NamedTuple

from spt_des_likelihood.numerics.arrays import Floats, Integers, LaneArray
from spt_des_likelihood.numerics.simd.function_pointers import apply_at
from spt_des_likelihood.numerics.simd.jit import formula


class Block(NamedTuple):
    size: int  #: the number of variables
    mass: int  #: which of them is the mass
    relation: LaneArray  #: (variables, 4)
    data: LaneArray  #: (variables, rows)
    data_rows: Integers
    address: Integers  #: of each variable's log-likelihood
    whitening: Floats  #: the inverse Cholesky factor of the correlations; 0 for the mass


@formula
def apply_ln_likelihood(block: Block, variable: int, values: LaneArray) -> None:
    """Replace values of a variable by their log-likelihood; for the mass, by ln(dn/dln M)."""
    apply_at(block.address[variable], values, block.data[variable, : block.data_rows[variable]])
