"""The tables of Tinker et al., which give a fit's parameters at nine overdensities."""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import CubicSpline

from spt_des_likelihood.numerics.arrays import Floats

_LN_OVERDENSITIES = np.log([200, 300, 400, 600, 800, 1200, 1600, 2400, 3200])
#: Past the table's end the spline soon turns wild, so ln(overdensity) levels off within this distance.
_OVERSHOOT = 0.5


class TinkerTable:
    """A not-a-knot spline, as SPT's, through each of the `rows`, against ln(overdensity over the mean)."""

    def __init__(self, *rows: Sequence[float]) -> None:
        self._spline = CubicSpline(_LN_OVERDENSITIES, rows, axis=1)

    def __call__(self, ln_delta: Floats) -> Floats:
        """Shape (rows, `ln_delta`)."""
        beyond = np.maximum(ln_delta - _LN_OVERDENSITIES[-1], 0)
        return self._spline(ln_delta - beyond + _OVERSHOOT * np.tanh(beyond / _OVERSHOOT))
