"""The shear of any projected mass distribution, given as a square map."""

from functools import lru_cache

import numpy as np
from scipy import fft, ndimage

from spt_des_likelihood.numerics.arrays import Complexes, Floats, Real


class MassMap:
    """Sigma and the complex Gamma = gamma Sigma_crit, at positions x + iy from the map's centre."""

    def __init__(self, surface: Floats, pixel_size: float) -> None:
        size, kernel = len(surface), _shear_kernel(len(surface))
        self._pixel_size = pixel_size
        self._unit = float(np.abs(surface).max()) or 1.0  # so that single precision cannot overflow
        self._surface = (surface / self._unit).astype(np.float32)
        padded = fft.ifft2(fft.fft2(self._surface, kernel.shape) * kernel, overwrite_x=True)
        self._shear = padded[:size, :size]

    def at(self, position: Complexes) -> tuple[Floats, Complexes]:
        """Sigma and Gamma, interpolated linearly. `position` has the unit of `pixel_size`."""
        pixels = np.array([position.real, position.imag]) / self._pixel_size + (len(self._surface) - 1) / 2

        def sampled(plane: Real) -> Real:
            return ndimage.map_coordinates(plane, pixels, order=1, mode="nearest") * np.float64(self._unit)

        return sampled(self._surface), sampled(self._shear)


@lru_cache(maxsize=4)
def _shear_kernel(size: int) -> Complexes:
    """The transform of one pixel's shear, on a grid wide enough that the map does not wrap round."""
    padded = fft.next_fast_len(2 * size - 1)
    steps = fft.fftfreq(padded, 1 / padded)
    separation = np.subtract.outer(steps, 1j * steps)
    separation[0, 0] = 1
    kernel = -1 / (np.pi * separation**2)
    kernel[0, 0] = 0
    return fft.fft2(kernel).astype(np.complex64)


def observed_shear(surface: Floats, shear: Complexes, efficiency: Real) -> Complexes:
    """g = Gamma e / (1 - Sigma e) at efficiency e (B Eq. 5), or 1 / g* if |g| > 1: the mean ellipticity."""
    gamma, unfocused = shear * efficiency, 1 - surface * efficiency
    return gamma * (unfocused / np.maximum(unfocused**2, gamma.real**2 + gamma.imag**2))
