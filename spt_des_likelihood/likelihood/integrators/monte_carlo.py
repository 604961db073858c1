"""The two-pass Monte Carlo integrator of B Eq. 59 and 60. Here the lanes hold draws of one cluster."""

import math
from typing import Any, NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.mass_function import LN_MASS_MAX, LN_MASS_MIN
from spt_des_likelihood.likelihood.integrators.terms import MASS_TERM, Layout, Terms, write_cholesky
from spt_des_likelihood.likelihood.observables.sz import LN_ZETA_MIN
from spt_des_likelihood.model.population import scattered
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.numerics.simd.function_pointers import apply_at
from spt_des_likelihood.numerics.simd.jit import kernel
from spt_des_likelihood.numerics.simd.lanes import as_lanes, empty_lanes

FIRST_PASS_DRAWS = 2**11
SECOND_PASS_DRAWS = 2**15
_BINS = 64
_BIN_WIDTH = (LN_MASS_MAX - LN_MASS_MIN) / _BINS
#: The share of the second pass that stays uniform, so that no mass is left out.
_UNIFORM_SHARE = 0.02
_SMOOTHING = 0.55 ** np.arange(_BINS)
_UNDETECTED = -1e300


class _Cluster(NamedTuple):
    """One sightline's terms, the SZ detection first and the mass function last."""

    term: Integers
    column: Integers
    address: Integers
    cholesky: Floats


class MonteCarlo:
    """Every call starts from the same `seed`, so the same parameters give the same result."""

    def __init__(self, layout: Layout, *, seed: int) -> None:
        self._layout, self._seed = layout, seed
        self._groups = []
        for terms, sightlines in layout.groups():
            ordered = np.array(sorted(terms, key=lambda term: term == MASS_TERM))
            self._groups.append((ordered, sightlines, layout.column[ordered][:, sightlines].T.copy()))

    def __call__(self, terms: Terms) -> Floats:
        """ln of the integral for each sightline."""
        generator = np.random.Generator(np.random.SFC64(self._seed))
        result = np.zeros(self._layout.column.shape[1])
        for ordered, sightlines, columns in self._groups:
            address, latents = self._layout.address[ordered], self._layout.latent[ordered]
            result[sightlines] = _integrate(terms, ordered, columns, address, latents, generator)
        return result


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


@kernel
def _weigh_draws(terms: Terms, cluster: _Cluster, shares: Floats, generator: Any, draws: Floats) -> float:
    """Fill draws[0] with masses and draws[1] with their weights over exp(the value returned)."""
    _draw_masses(shares, generator, draws[0], draws[1])
    lanes = as_lanes(draws)
    ln_mass, ln_weight, values, deviates = lanes[0], lanes[1], lanes[2], lanes[3:]
    for variable, term in enumerate(cluster.term):
        table = terms.data[term][:, cluster.column[variable]]
        data = empty_lanes(1, len(table))[0]
        for row in range(len(table)):
            data[row] = table[row]
        if term == MASS_TERM:
            for index in range(len(values)):
                values[index] = ln_mass[index]
        else:
            normals = draws[3 + variable]
            for index in range(len(normals)):
                normals[index] = generator.standard_normal()
            relation = terms.relations[term][:, cluster.column[variable]].copy()
            for index in range(len(values)):
                deviate = 0.0
                for other in range(variable + 1):
                    deviate += cluster.cholesky[variable, other] * deviates[other, index]
                values[index] = scattered(relation, ln_mass[index], deviate)
                if variable == 0:
                    ln_weight[index] = np.where(
                        values[index] < data[LN_ZETA_MIN], _UNDETECTED, ln_weight[index]
                    )
        apply_at(cluster.address[variable], values, data)
        for index in range(len(values)):
            ln_weight[index] += values[index]
    peak = draws[1].max()
    for index in range(len(values)):
        ln_weight[index] = np.exp(ln_weight[index] - peak)
    return float(peak)


@kernel
def _integrate(
    terms: Terms, ordered: Integers, columns: Integers, address: Integers, latents: Integers, generator: Any
) -> Floats:
    cholesky = np.zeros((len(ordered), len(ordered)))
    write_cholesky(terms.correlation, latents, cholesky)
    first = np.empty((2 + len(ordered), FIRST_PASS_DRAWS))
    second = np.empty((2 + len(ordered), SECOND_PASS_DRAWS))
    uniform = np.full(_BINS, 1 / _BINS)
    result = np.empty(len(columns))
    for index, column in enumerate(columns):
        cluster = _Cluster(ordered, column, address, cholesky)
        _weigh_draws(terms, cluster, uniform, generator, first)
        # The first pass is noisy, so its histogram is smoothed before the second draws from it.
        histogram = first[1].reshape(_BINS, -1).sum(axis=1)
        shares = np.zeros(_BINS)
        for target in range(_BINS):
            for source in range(_BINS):
                shares[target] += histogram[source] * _SMOOTHING[abs(target - source)]
        shares = (1 - _UNIFORM_SHARE) * shares / shares.sum() + _UNIFORM_SHARE * uniform
        peak = _weigh_draws(terms, cluster, shares, generator, second)
        result[index] = peak + math.log(second[1].mean()) if peak > _UNDETECTED / 2 else -np.inf
    return result
