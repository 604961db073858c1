"""The running sums from which shear profiles follow, so that no source need be kept (B Eq. 7 to 12)."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from astropy.coordinates import position_angle

from spt_des_likelihood.calibration.pairs import Apertures, Pairs
from spt_des_likelihood.calibration.source_catalogue import SourceChunk
from spt_des_likelihood.lensing.wide.source_bins import effective_radius, inverse_or_zero
from spt_des_likelihood.numerics.arrays import Floats, Integers, Mask, select_rows

#: The pairs, among w e_t, w R and w, whose products are summed for the bootstrap error.
_PRODUCTS = list(combinations_with_replacement(range(3), 2))


class _SourceSums(NamedTuple):
    """Over the sources of each annulus and bin, which have weights w; shape (annuli, bins)."""

    tangential: Floats  #: of w e_t
    response: Floats  #: of w R
    weight: Floats
    cross: Floats  #: of w e_x
    cross_squared: Floats  #: of (w e_x)^2
    inverse_root: Floats  #: of w / sqrt(radius)
    sources: Floats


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
    """Running sums over the pairs of a lens and a source.

    `rescale` is f = <1 / Sigma_crit> of a lens's most efficient bin over that of each bin (B Eq. 11),
    with shape (lenses, bins) and 0 for a bin that the lens does not use.
    """

    def __init__(self, apertures: Apertures, rescale: Floats) -> None:
        self._apertures, self._rescale = apertures, rescale
        self._usable = np.pad(rescale > 0, ((0, 0), (0, 1)))  # the last column is for bin -1
        shape = len(apertures.lens), rescale.shape[1]
        self._sums = _SourceSums._make(np.zeros(shape) for _ in _SourceSums._fields)
        self._products = np.zeros((len(_PRODUCTS), *shape))
        self._sheared_sum, self._sheared_weight = np.zeros((2, 4))  # of w e and w, in each sheared image
        self._signal, self._signal_squared = np.zeros((2, 2))  # summed, from e_1 alone and from e_2 alone

    def add(self, sources: SourceChunk, pairs: Pairs) -> None:
        """Add these pairs. e_t + i e_x = (e_1 + i e_2) exp(-2 i phi), with phi the lens's position angle."""
        for image, (source_bin, weight) in enumerate(sources.sheared):
            chosen = pairs.source[self._usable[pairs.lens, source_bin[pairs.source]]]
            component = sources.ellipticity.real if image < 2 else sources.ellipticity.imag
            weight = weight[chosen]
            self._sheared_sum[image] += weight @ component[chosen]
            self._sheared_weight[image] += weight.sum()

        pairs = select_rows(pairs, self._usable[pairs.lens, sources.bin[pairs.source]])
        source_bin, weight = sources.bin[pairs.source], sources.weight[pairs.source]
        # The direction of the lens as seen at the source, where the ellipticity's axes are defined.
        centres = self._apertures.centres.select(pairs.lens)
        rotation = np.exp(-2j * position_angle(*sources.positions.select(pairs.source), *centres).radian)
        ellipticity = sources.ellipticity[pairs.source]
        rotated = ellipticity * rotation
        linear = weight * rotated.real, weight * sources.response[pairs.source], weight
        cross = weight * rotated.imag
        terms = _SourceSums(*linear, cross, cross**2, weight / np.sqrt(pairs.radius), np.ones(len(weight)))
        products = [linear[a] * linear[b] for a, b in _PRODUCTS]
        cell = pairs.annulus * self._rescale.shape[1] + source_bin
        for total, term in zip([*self._sums, *self._products], [*terms, *products], strict=True):
            np.add.at(total.reshape(-1), cell, term)

        signal = np.array([ellipticity.real * rotation.real, -ellipticity.imag * rotation.imag])
        signal *= weight / self._rescale[pairs.lens, source_bin]
        self._signal += signal.sum(axis=1)
        self._signal_squared += (signal**2).sum(axis=1)

    def covered(self) -> Mask:
        """Which lenses have any source."""
        return np.bincount(self._apertures.lens, self._sums.sources.sum(axis=1), len(self._rescale)) > 0

    def selection_response(self, shear_step: float) -> float:
        """R_sel = (<e_1>+ - <e_1>- + <e_2>+ - <e_2>-) / (4 step), as each image selects (B Eq. 9)."""
        means = self._sheared_sum * inverse_or_zero(self._sheared_weight)
        return float(means @ [1, -1, 1, -1] / (4 * shear_step))

    def mean_response(self) -> Floats:
        """sum(w R) / sum(w) in each bin, or 0 for one with no sources."""
        return self._sums.response.sum(axis=0) * inverse_or_zero(self._sums.weight.sum(axis=0))

    def component_significance(self) -> Floats:
        """The signal-to-noise of the tangential shear that e_1 alone gives, and e_2 alone."""
        return self._signal * inverse_or_zero(np.sqrt(self._signal_squared))

    def profiles(self, own_share: float, added_response: Floats) -> Profiles:
        """g_t = sum(w e_t / f) / sum(w R / f^2), over the sources of all the bins in an annulus (B Eq. 12).

        A source's R is `own_share` of its own response, plus its bin's entry in `added_response`.
        """
        filled = self._sums.sources.any(axis=1)
        sums, lens = select_rows(self._sums, filled), self._apertures.lens[filled]
        inverse = inverse_or_zero(self._rescale[lens])
        weight = (own_share * sums.response + added_response * sums.weight) * inverse**2
        normalisation = inverse_or_zero(weight.sum(axis=1))

        def combined(values: Floats) -> Floats:
            return (values * inverse).sum(axis=1) * normalisation

        g_t = combined(sums.tangential)
        # Weights are inverse variances, up to a factor for each bin that the cross shear measures.
        factor = sums.cross_squared.sum(axis=0) * inverse_or_zero(sums.weight.sum(axis=0))
        variance = combined(factor * sums.weight * inverse) * normalisation
        # Over endless resamplings of the sources, a ratio's variance tends to the sum of the squares of
        # each source's numerator less g_t times its denominator.
        slope = [inverse, *(-g_t[:, None] * each * inverse**2 for each in (own_share, added_response))]
        spread = sum(
            (2 - (a == b)) * slope[a] * slope[b] * product
            for (a, b), product in zip(_PRODUCTS, self._products[:, filled], strict=True)
        )
        inverse_root = (sums.inverse_root * inverse**2).sum(axis=1) / (sums.weight * inverse**2).sum(axis=1)
        return Profiles(
            lens=lens,
            ring=self._apertures.ring[filled],
            radius=effective_radius(inverse_root),
            g_t=g_t,
            g_x=combined(sums.cross),
            error=np.sqrt(variance),
            bootstrap_error=np.sqrt(np.maximum(np.sum(spread, axis=1), 0)) * normalisation,
            sources=sums.sources.sum(axis=1).astype(np.int64),
            weight=weight,
            rescale=self._rescale[lens],
        )
