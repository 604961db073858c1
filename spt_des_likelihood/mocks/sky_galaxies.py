"""Mock Metacalibration galaxies: field sources, sheared or not, and the members of clusters."""

from typing import Any

import numpy as np

from spt_des_likelihood.dataset.source_redshifts import SourceRedshifts
from spt_des_likelihood.lensing.wide.mock_profiles import SHAPE_NOISE
from spt_des_likelihood.numerics.arrays import Complexes, Floats, Integers
from spt_des_likelihood.numerics.sphere import Positions

MEAN_RESPONSE, _RESPONSE_SCATTER = 0.7, 0.1
#: A galaxy is kept with probability exp(-_SELECTION |e|^2 / 2 sigma^2), which narrows the
#: distribution of e about 0, and so lowers the response by the factor 1 / (1 + _SELECTION).
_SELECTION = 0.02
SELECTION_RESPONSE = -MEAN_RESPONSE * _SELECTION / (1 + _SELECTION)
SHEAR_STEP = 0.01
#: The bin of each galaxy in the unsheared image, and in the four sheared ones.
BIN_COLUMNS = {"bin": 0, "bin_1p": 1, "bin_1m": -1, "bin_2p": 1j, "bin_2m": -1j}
_WEIGHT_SCATTER = 0.4
_PHOTO_Z_SCATTER = 0.08  # times 1 + z


class Galaxies:
    """Draws galaxies from a survey's n(z), and measures them with `noise_scale` times its shape noise."""

    def __init__(self, sources: SourceRedshifts, noise_scale: float, generator: np.random.Generator) -> None:
        self._sources, self._generator = sources, generator
        self._noise = noise_scale * SHAPE_NOISE * MEAN_RESPONSE
        # One search then finds the redshifts of all bins.
        below = np.cumsum(sources.counts, axis=1)
        self._cumulative = (below / below[:, -1:] + np.arange(len(below))[:, None]).ravel()

    def field(self, count: int) -> tuple[Integers, Integers, Floats]:
        """Each source's place among the bins and among the tabulated redshifts, and its photo-z."""
        draws = self._generator.uniform(0, len(self._sources.bins), count)
        source_bin, row = np.divmod(np.searchsorted(self._cumulative, draws), len(self._sources.redshift))
        redshift = self._sources.redshift[row]
        photo_z = redshift + _PHOTO_Z_SCATTER * (1 + redshift) * self._generator.standard_normal(count)
        return source_bin, row, photo_z

    def observe(
        self, where: Positions, source_bin: Integers, photo_z: Floats, shear: Complexes | float = 0.0
    ) -> dict[str, Any]:
        """The catalogue's columns: e = R shear + noise of variance 1 / weight, and each image's selection.

        `shear` has x to the west and y to the north.
        """
        generator, count = self._generator, len(photo_z)
        weight = generator.lognormal(-0.5 * _WEIGHT_SCATTER**2, _WEIGHT_SCATTER, count) / self._noise**2
        response = generator.normal(MEAN_RESPONSE, _RESPONSE_SCATTER, count)
        ellipticity = response * shear + generator.standard_normal(2 * count).view(complex) / np.sqrt(weight)
        limit = generator.exponential(2 / _SELECTION, count) / weight
        number = np.array(self._sources.bins, dtype=np.int16)[source_bin]
        measured = {"e_1": ellipticity.real, "e_2": ellipticity.imag, "weight": weight, "response": response}
        return {
            "ra": np.degrees(where.ra) % 360,
            "dec": np.degrees(where.dec),
            **{name: values.astype(np.float32) for name, values in measured.items()},
            "photo_z": np.maximum(photo_z, 0).astype(np.float32),
            **{
                name: np.where(np.abs(ellipticity + response * SHEAR_STEP * step) ** 2 < limit, number, -1)
                for name, step in BIN_COLUMNS.items()
            },
        }
