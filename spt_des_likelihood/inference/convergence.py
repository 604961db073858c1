"""Whether Markov chains have converged, by the tests of Vehtari et al. (2021) as ArviZ computes them."""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.numerics.arrays import Floats

#: With fewer effective samples, a mean is uncertain by over 0.07 sigma and a width by over 5%.
LEAST_EFFECTIVE_SIZE = 200
#: ArviZ splits each chain in two, and needs a variance from each half.
_LEAST_STEPS = 4


class Mixing(NamedTuple):
    """An entry for each column. One that is constant, or not always a number, counts as mixed."""

    #: The rank-normalised, split R-hat: the spread over all chains, over that within one. It falls to 1.
    r_hat: Floats
    effective_size: Floats  #: rank-normalised, for the bulk
    effective_size_of_width: Floats  #: lower where a walker has stuck in a tail

    @property
    def least_size(self) -> float:
        return float(min(self.effective_size.min(), self.effective_size_of_width.min()))


def mixing_of(chains: Floats) -> Mixing:
    """R-hat and the effective sizes of each column of `chains`, of shape (steps, chains, columns)."""
    steps, count, columns = chains.shape
    if steps < 2 * _LEAST_STEPS:
        return Mixing(np.full(columns, np.inf), *np.ones((2, columns)))
    from arviz_stats.base import array_stats  # slow to import

    r_hat, sizes = np.ones(columns), np.full((2, columns), float(steps * count))
    if (varying := np.isfinite(chains).all(axis=(0, 1)) & (chains != chains[0, 0]).any(axis=(0, 1))).any():
        series = chains.T[varying]
        if count == 1:  # R-hat needs two
            series = series[..., steps % 2 :].reshape(len(series), 2, -1)
        with np.errstate(all="ignore"):  # a walker may never have moved
            r_hat[varying] = np.nan_to_num(array_stats.rhat(series), nan=np.inf, posinf=np.inf)
            sizes[:, varying] = [array_stats.ess(series, method=method) for method in ("bulk", "sd")]
    return Mixing(r_hat, *sizes)
