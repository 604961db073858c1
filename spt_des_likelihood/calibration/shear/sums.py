"""The running sums from which shear profiles follow, so that no source need be kept (B Eq. 7 to 12)."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from astropy.coordinates import position_angle

from spt_des_likelihood.calibration.pairs import Apertures, Pairs
from spt_des_likelihood.calibration.source_catalogue import SourceChunk
from spt_des_likelihood.lensing.wide.source_bins import effective_radius, inverse_or_zero
from spt_des_likelihood.numerics.arrays import Floats, Integers, Mask

#: The rows of `ShearSums.sums`. The first three also have their products summed.
_TANGENTIAL, _RESPONSE, _WEIGHT, _CROSS, _CROSS_SQUARED, _INVERSE_ROOT, _COUNT = range(7)
_PRODUCTS = list(combinations_with_replacement(range(3), 2))


class Profiles(NamedTuple):
    """One row for each annulus that has sources."""

    lens: Integers
    ring: Integers
    radius: Floats
    g_t: Floats
    g_x: Floats
    error: Floats  #: from shape noise
    bootstrap_error: Floats
    sources: Integers
    weight: Floats  #: sum(R w) / rescale^2, shape (annuli, bins); with n(z), it gives B Eq. 13
    rescale: Floats


class ShearSums:
    def __init__(self, apertures: Apertures, rescale: Floats) -> None:
        """`rescale` is B Eq. 11, with shape (lenses, bins) and 0 for a bin that a lens does not use."""
        self._apertures, self._rescale = apertures, rescale
        self._usable = np.pad(rescale > 0, ((0, 0), (0, 1)))  # the last column is for bin -1
        self._shape = len(apertures.lens), rescale.shape[1]
        self._sums = np.zeros((_COUNT + 1 + len(_PRODUCTS), np.prod(self._shape)))
        self._sheared = np.zeros((2, 4))  # the sums of w e and of w, for each sheared image
        self._by_component = np.zeros((2, 2))  # the sums of the signal and of its square, for e_1 and e_2

    def add(self, sources: SourceChunk, pairs: Pairs) -> None:
        for image in range(1, len(sources.bin)):
            chosen = pairs.source[self._usable[pairs.lens, sources.bin[image, pairs.source]]]
            component = sources.ellipticity.real if image <= 2 else sources.ellipticity.imag
            weight = sources.weight[image, chosen]
            self._sheared[:, image - 1] += weight @ component[chosen], weight.sum()

        pairs = pairs.select(self._usable[pairs.lens, sources.bin[0, pairs.source]])
        source_bin, weight = sources.bin[0, pairs.source], sources.weight[0, pairs.source]
        # The direction of the lens as seen at the source, where the ellipticity's axes are defined.
        bearing = position_angle(
            *sources.positions.select(pairs.source), *self._apertures.centres.select(pairs.lens)
        )
        rotation, ellipticity = np.exp(-2j * bearing.radian), sources.ellipticity[pairs.source]
        rotated = ellipticity * rotation
        terms = [
            weight * rotated.real,
            weight * sources.response[pairs.source],
            weight,
            weight * rotated.imag,
        ]
        terms += [terms[_CROSS] ** 2, weight / np.sqrt(pairs.radius), np.ones(len(weight))]
        terms += [terms[a] * terms[b] for a, b in _PRODUCTS]
        cell = pairs.annulus * self._shape[1] + source_bin
        for total, term in zip(self._sums, terms, strict=True):
            np.add.at(total, cell, term)

        signal = np.array([ellipticity.real * rotation.real, -ellipticity.imag * rotation.imag])
        signal *= weight / self._rescale[pairs.lens, source_bin]
        self._by_component += signal.sum(axis=1), (signal**2).sum(axis=1)

    @property
    def sums(self) -> Floats:
        return self._sums.reshape(-1, *self._shape)

    def covered(self) -> Mask:
        """Which lenses have any source."""
        return np.bincount(self._apertures.lens, self.sums[_COUNT].sum(axis=1), len(self._rescale)) > 0

    def selection_response(self, shear_step: float) -> float:
        """B Eq. 9."""
        means = self._sheared[0] * inverse_or_zero(self._sheared[1])
        return float(means @ [1, -1, 1, -1] / (4 * shear_step))

    def mean_response(self) -> Floats:
        """Of each bin, or 0 for one with no sources."""
        return self.sums[_RESPONSE].sum(axis=0) * inverse_or_zero(self.sums[_WEIGHT].sum(axis=0))

    def component_significance(self) -> Floats:
        """The signal-to-noise of the tangential shear that e_1 alone gives, and e_2 alone."""
        return self._by_component[0] * inverse_or_zero(np.sqrt(self._by_component[1]))

    def profiles(self, own_share: float, added_response: Floats) -> Profiles:
        """B Eq. 12. A source's response is `own_share` of its own, plus its bin's `added_response`."""
        filled = self.sums[_COUNT].any(axis=1)
        sums, lens = self.sums[:, filled], self._apertures.lens[filled]
        inverse = inverse_or_zero(self._rescale[lens])
        weight = (own_share * sums[_RESPONSE] + added_response * sums[_WEIGHT]) * inverse**2
        normalisation = inverse_or_zero(weight.sum(axis=1))

        def combined(values: Floats) -> Floats:
            return (values * inverse).sum(axis=1) * normalisation

        g_t = combined(sums[_TANGENTIAL])
        # Weights are inverse variances, up to a factor for each bin that the cross shear measures.
        factor = sums[_CROSS_SQUARED].sum(axis=0) * inverse_or_zero(sums[_WEIGHT].sum(axis=0))
        variance = combined(factor * sums[_WEIGHT] * inverse) * normalisation
        # Over endless resamplings of the sources, a ratio's variance tends to the sum of the squares of
        # each source's numerator less g_t times its denominator.
        pull = [inverse, -g_t[:, None] * own_share * inverse**2, -g_t[:, None] * added_response * inverse**2]
        spread = sum(
            (2 - (a == b)) * pull[a] * pull[b] * product
            for (a, b), product in zip(_PRODUCTS, sums[_COUNT + 1 :], strict=True)
        )
        inverse_root = (sums[_INVERSE_ROOT] * inverse**2).sum(axis=1) / (sums[_WEIGHT] * inverse**2).sum(
            axis=1
        )
        return Profiles(
            lens=lens,
            ring=self._apertures.ring[filled],
            radius=effective_radius(inverse_root),
            g_t=g_t,
            g_x=combined(sums[_CROSS]),
            error=np.sqrt(variance),
            bootstrap_error=np.sqrt(np.maximum(np.sum(spread, axis=1), 0)) * normalisation,
            sources=sums[_COUNT].sum(axis=1).astype(np.int64),
            weight=weight,
            rescale=self._rescale[lens],
        )
