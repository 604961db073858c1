"""Positions on the sky."""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.numerics.arrays import Floats, Integers, Mask


class Positions(NamedTuple):
    """In radians."""

    ra: Floats
    dec: Floats

    def select(self, rows: Integers | Mask | int) -> "Positions":
        return Positions(self.ra[rows], self.dec[rows])

    def unit_vectors(self) -> Floats:
        ring = np.cos(self.dec)
        return np.stack([ring * np.cos(self.ra), ring * np.sin(self.ra), np.sin(self.dec)], axis=1)
