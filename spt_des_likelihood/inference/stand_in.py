"""A cheap stand-in for ln P, and Hamiltonian paths on it.

    ln Q(x) = top + p_0(x) + sum_k sign_k p_k(x)^2 / 2

The p_k are polynomials in the standardised parameters x, on one list of monomials.
`stand_in_fit.py` explains why this form suits a likelihood that is a sum over clusters.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.numerics.simd.jit import kernel

_LEAPFROG_STEPS = 10
#: A path that meets more bounds than this in one step is given up.
_MAX_BOUNCES = 50


class StandIn(NamedTuple):
    centre: Floats  #: x = (parameters - centre) / scale
    scale: Floats
    #: The first monomial is 1. Each other is an earlier one, its parent, times x[its variable - 1].
    parents: NDArray[np.uint16]
    variables: NDArray[np.uint16]
    coefficients: NDArray[np.float32]  #: shape (polynomials, monomials)
    signs: Floats  #: one for each polynomial; the first is not used
    top: float  #: the highest ln P that it was fitted to
    #: This far above that, the polynomials have left their points behind, and Q is taken to be 0.
    headroom: float


class Dynamics(NamedTuple):
    """How paths move. A velocity is drawn from a normal with the covariance `root` `root`^T."""

    root: Floats
    low: Floats
    high: Floats
    step: float  #: the longest leapfrog step, in standard deviations


@kernel
def _height_and_slope(stand_in: StandIn, vector: Floats, slope: Floats) -> float:
    """ln Q at `vector`. Its gradient is written to `slope`."""
    factors = np.ones(len(vector) + 1)
    for j in range(len(vector)):
        factors[j + 1] = (vector[j] - stand_in.centre[j]) / stand_in.scale[j]
    parents, variables = stand_in.parents, stand_in.variables
    values = np.ones(len(parents), np.float32)
    for m in range(1, len(parents)):
        values[m] = values[parents[m]] * factors[variables[m]]

    by_polynomial = stand_in.coefficients @ values  # their values, and then the derivatives of ln Q
    height = float(by_polynomial[0])
    by_polynomial[0] = 1
    for k in range(1, len(by_polynomial)):
        height += 0.5 * stand_in.signs[k] * by_polynomial[k] ** 2
        by_polynomial[k] *= stand_in.signs[k]

    by_value, by_factor = by_polynomial @ stand_in.coefficients, np.zeros(len(factors))
    for m in range(len(parents) - 1, 0, -1):
        by_value[parents[m]] += by_value[m] * factors[variables[m]]
        by_factor[variables[m]] += by_value[m] * values[parents[m]]
    for j in range(len(slope)):
        slope[j] = by_factor[j + 1] / stand_in.scale[j]
    return stand_in.top + height if height < stand_in.headroom else -math.inf


@kernel
def heights(stand_in: StandIn, vectors: Floats) -> Floats:
    """ln Q at `vectors` of shape (points, parameters)."""
    result, slope = np.empty(len(vectors)), np.empty(vectors.shape[1])
    for point in range(len(vectors)):
        result[point] = _height_and_slope(stand_in, vectors[point], slope)
    return result


@kernel
def _drift(dynamics: Dynamics, vector: Floats, momentum: Floats, time: float) -> bool:
    """Move `vector` in a straight line, and bounce off the bounds. False if it is given up."""
    for _ in range(_MAX_BOUNCES):
        velocity, leg, wall = dynamics.root @ momentum, time, -1
        for j in range(len(vector)):
            reach = ((dynamics.high[j] if velocity[j] > 0 else dynamics.low[j]) - vector[j]) / velocity[j]
            if velocity[j] != 0 and reach < leg:
                leg, wall = reach, j
        for j in range(len(vector)):
            vector[j] += leg * velocity[j]
        if wall < 0:
            return True
        normal = dynamics.root[wall]
        mirrored = 2 * velocity[wall] / (normal @ normal)
        for j in range(len(vector)):
            momentum[j] -= mirrored * normal[j]
        time -= leg
    return False


@kernel
def _follow(
    stand_in: StandIn, dynamics: Dynamics, power: float, vector: Floats, momentum: Floats, step: float
) -> float:
    """Take leapfrog steps on Q^power, changing `vector` and `momentum`. Returns ln Q at the end."""
    slope, height = np.empty(len(vector)), -math.inf
    for leap in range(_LEAPFROG_STEPS + 1):
        if leap and not _drift(dynamics, vector, momentum, step):
            return -math.inf
        height = _height_and_slope(stand_in, vector, slope)
        if height == -math.inf:
            break
        kick = power * step * (0.5 if leap % _LEAPFROG_STEPS == 0 else 1.0)
        force = slope @ dynamics.root
        for j in range(len(vector)):
            momentum[j] += kick * force[j]
    return height


def travel(
    stand_in: StandIn,
    dynamics: Dynamics,
    power: float,
    vectors: Floats,
    paths: int,
    generator: np.random.Generator,
) -> tuple[Floats, Floats, float]:
    """Take `paths` steps of Hamiltonian Monte Carlo on Q^power from each of `vectors`.

    The steps are alike and each is reversible, so the whole journey is a proposal whose Hastings
    factor is (Q(start) / Q(end))^power. Returns the ends, ln of that factor, and the share of paths taken.
    """
    shape = len(vectors), paths
    momenta = generator.standard_normal((*shape, vectors.shape[1]))
    steps = dynamics.step * generator.uniform(0.3, 1, shape) ** 2
    ends = np.array(vectors)
    falls, taken = _travel(stand_in, dynamics, power, ends, momenta, steps, generator.exponential(size=shape))
    return ends, power * falls, taken / max(steps.size, 1)


@kernel
def _travel(
    stand_in: StandIn,
    dynamics: Dynamics,
    power: float,
    vectors: Floats,
    momenta: Floats,
    steps: Floats,
    allowances: Floats,
) -> tuple[Floats, int]:
    """Moves `vectors`. A path is taken if it gains less energy than its allowance."""
    starts, falls, taken = heights(stand_in, vectors), np.zeros(len(vectors)), 0
    for walker in range(len(vectors)):
        height = starts[walker]
        for path in range(steps.shape[1]):
            end, momentum = vectors[walker].copy(), momenta[walker, path]
            energy = momentum @ momentum / 2 - power * height
            reached = _follow(stand_in, dynamics, power, end, momentum, steps[walker, path])
            if momentum @ momentum / 2 - power * reached - energy < allowances[walker, path]:
                for j in range(len(end)):
                    vectors[walker, j] = end[j]
                height, falls[walker], taken = reached, starts[walker] - reached, taken + 1
    return falls, taken
