"""The two-pass Monte Carlo integrator: I = <n(m) L_1(x_1) ... L_k(x_k) / q(m)> (B Eq. 59 and 60).

Masses are drawn from q, which is uniform in the first pass, and in the second follows the first's weights.
The latents are drawn from their relations. Here the lanes hold draws of one cluster.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.grids import LN_MASS_MAX, LN_MASS_MIN
from spt_des_likelihood.integration.integrand import (
    FAR_BELOW,
    MASS_TERM,
    Integrand,
    Layout,
    Part,
    summed,
    write_cholesky,
    write_relation,
)
from spt_des_likelihood.integration.relation import Outliers
from spt_des_likelihood.numerics.arrays import Floats, Integers, LaneArray
from spt_des_likelihood.numerics.simd.jit import allocating, kernel
from spt_des_likelihood.numerics.simd.lanes import as_lanes, empty_lanes
from spt_des_likelihood.numerics.simd.records import Rows, apply_at, named

FIRST_PASS_DRAWS = 2**11
SECOND_PASS_DRAWS = 2**15
_BINS = 64
_BIN_WIDTH = (LN_MASS_MAX - LN_MASS_MIN) / _BINS
#: The share of the second pass that stays uniform, so that no mass is left out.
_UNIFORM_SHARE = 0.02
_SMOOTHING = 0.55 ** np.arange(_BINS)
_UNDETECTED = -1e300


class _Cluster(NamedTuple):
    """One sightline's terms, the detection first and the mass function last."""

    term: Integers
    column: Integers
    cholesky: Floats


class _Draws(NamedTuple):
    ln_mass: Floats
    weight: Floats  #: first as its logarithm
    values: Floats  #: of a latent, then of its log-likelihood
    ln_width: Floats
    normals: Rows  #: independent ones, for each latent


_DRAW_FIELDS = len(_Draws._fields)


class MonteCarlo:
    """Every call starts from the same `seed`, so the same parameters give the same result."""

    def __init__(self, layout: Layout, *, seed: int) -> None:
        self._count, self._seed = layout.column.shape[1], seed
        self._groups = []
        for terms, sightlines in layout.groups():
            ordered = np.array(sorted(terms, key=lambda term: term == MASS_TERM))
            self._groups.append((ordered, sightlines, layout.column[ordered][:, sightlines].T.copy()))

    def __call__(self, parts: Sequence[Part]) -> Floats:
        """A row with ln of each sightline's integral, summed over the `parts`."""
        generator = np.random.Generator(np.random.SFC64(self._seed))
        results = np.zeros((len(parts), 1, self._count))
        for part, result in zip(parts, results, strict=True):
            for ordered, sightlines, columns in self._groups:
                result[0, sightlines] = _integrate(part.integrand, ordered, columns, generator)
        return summed(parts, list(results))


@kernel
def _draw_masses(shares: Floats, generator: Any, ln_mass: Floats, ln_weight: Floats) -> None:
    """Stratified draws from a histogram in ln M, each with minus the log of its density."""
    count, draw, below = len(ln_mass), 0, 0.0
    offset = generator.random()
    for index, share in enumerate(shares):
        last = count if index == _BINS - 1 else min(count, math.ceil((below + share) * count - offset))
        ln_inverse_density, stride = math.log(_BIN_WIDTH / share), _BIN_WIDTH / (share * count)
        start = LN_MASS_MIN + index * _BIN_WIDTH + (offset - below * count) * stride
        for each in range(draw, last):
            ln_mass[each], ln_weight[each] = start + each * stride, ln_inverse_density
        draw, below = last, below + share


@allocating
def _in_every_lane(column: Floats) -> LaneArray:
    lanes = empty_lanes(1, len(column))[0]
    for row in range(len(column)):
        lanes[row] = column[row]
    return lanes


@kernel
def _weigh_draws(
    integrand: Integrand, cluster: _Cluster, shares: Floats, generator: Any, table: Floats
) -> float:
    """Fill a `table` of `_Draws` with masses, and their weights over exp(the value returned)."""
    draws, lanes, methods = named(_Draws, table), named(_Draws, as_lanes(table)), integrand.methods
    _draw_masses(shares, generator, draws.ln_mass, draws.weight)
    values, weight = lanes.values, lanes.weight
    for variable, term in enumerate(cluster.term):
        data = _in_every_lane(integrand.data[term][:, cluster.column[variable]])
        if term == MASS_TERM:
            for index in range(len(values)):
                values[index] = lanes.ln_mass[index]
        else:
            normals = draws.normals[variable]
            for index in range(len(normals)):
                normals[index] = generator.standard_normal()
            relation = _in_every_lane(integrand.relations[term][:, cluster.column[variable]])
            write_relation(methods, term, relation, lanes.ln_mass, values, lanes.ln_width)
            for index in range(len(values)):
                deviate = 0.0
                for other in range(variable + 1):
                    deviate += cluster.cholesky[variable, other] * lanes.normals[other, index]
                values[index] += np.exp(lanes.ln_width[index]) * deviate
            if integrand.latent[term] == integrand.outlying:
                outliers = named(Outliers, integrand.outliers[:, cluster.column[-1]])
                for index in range(len(draws.values)):
                    draws.values[index] += outliers.shift + outliers.scatter * generator.standard_normal()
        if variable == 0:
            floor = _in_every_lane(np.array([FAR_BELOW]))
            apply_at(methods.latent_at[term], floor, data)
            for index in range(len(values)):
                weight[index] = np.where(values[index] < floor[0], _UNDETECTED, weight[index])
        apply_at(methods.ln_likelihood[term], values, data)
        for index in range(len(values)):
            weight[index] += values[index]
    peak = draws.weight.max()
    for index in range(len(values)):
        weight[index] = np.exp(weight[index] - peak)
    return float(peak)


@kernel
def _integrate(integrand: Integrand, ordered: Integers, columns: Integers, generator: Any) -> Floats:
    cholesky, rows = np.zeros((len(ordered), len(ordered))), _DRAW_FIELDS + len(ordered)
    write_cholesky(integrand.correlation, integrand.latent[ordered], cholesky)
    first, second = np.empty((rows, FIRST_PASS_DRAWS)), np.empty((rows, SECOND_PASS_DRAWS))
    uniform = np.full(_BINS, 1 / _BINS)
    result = np.empty(len(columns))
    for index, column in enumerate(columns):
        cluster = _Cluster(ordered, column, cholesky)
        _weigh_draws(integrand, cluster, uniform, generator, first)
        # The first pass is noisy, so its histogram is smoothed before the second draws from it.
        histogram = named(_Draws, first).weight.reshape(_BINS, -1).sum(axis=1)
        shares = np.zeros(_BINS)
        for target in range(_BINS):
            for source in range(_BINS):
                shares[target] += histogram[source] * _SMOOTHING[abs(target - source)]
        shares = (1 - _UNIFORM_SHARE) * shares / shares.sum() + _UNIFORM_SHARE * uniform
        peak = _weigh_draws(integrand, cluster, shares, generator, second)
        mean = named(_Draws, second).weight.mean()
        result[index] = peak + math.log(mean) if peak > _UNDETECTED / 2 else -np.inf
    return result
