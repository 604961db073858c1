"""Histograms of the sources' photo-z estimates, about each cluster and in the field."""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.calibration.lenses import centres_of, fiducial_distance
from spt_des_likelihood.calibration.pairs import Apertures, SourceIndex
from spt_des_likelihood.calibration.source_catalogue import SourceCatalogue
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.lensing.wide.source_bins import inverse_or_zero
from spt_des_likelihood.numerics.arrays import Floats, Integers, select_rows
from spt_des_likelihood.numerics.sphere import Positions

#: The field is whatever lies farther than this from every cluster, in Mpc/h.
FIELD_RADIUS = 5.0
PHOTO_Z_STEP = 0.04


class Histograms(NamedTuple):
    """One row for each annulus that has sources."""

    edges: Floats  #: in photo-z, between the columns; the first and last columns are open-ended
    lens: Integers
    radius: Floats
    counts: Floats  #: weighted, and scaled so that a lens's total is its effective number of sources
    variance: Floats  #: of the counts
    field: Floats  #: P_field for each lens's mix of source bins, shape (lenses, columns)


class PhotoZCounts:
    """One pass through a catalogue: its weights summed by annulus or field, source bin and photo-z."""

    def __init__(self, catalogue: SourceCatalogue, apertures: Apertures, avoid: Clusters, top: float) -> None:
        """The field has no source near a cluster to `avoid`. `top` is the last edge in photo-z."""
        discs = _discs_to_avoid(avoid)
        self._lens = apertures.lens
        self._edges = np.arange(PHOTO_Z_STEP, top + PHOTO_Z_STEP, PHOTO_Z_STEP)
        bins, columns = len(catalogue.redshifts.bins), len(self._edges) + 1
        self._counts, self._squares = np.zeros((2, len(self._lens), bins, columns))
        self._field, self._radii = np.zeros((bins, columns)), np.zeros((len(self._lens), bins))
        self._field_response = np.zeros(bins)
        self.field_sources = np.zeros(bins, dtype=np.int64)
        for sources in catalogue.chunks(shapes=False):
            index, source_bin, weight = SourceIndex(sources.positions), sources.bin, sources.weight
            column = np.clip(sources.photo_z // PHOTO_Z_STEP, 0, columns - 1).astype(np.int64)
            for pairs in apertures.pairs(index):
                pairs = select_rows(pairs, source_bin[pairs.source] >= 0)
                cell, paired = pairs.annulus * bins + source_bin[pairs.source], weight[pairs.source]
                np.add.at(self._counts.reshape(-1), cell * columns + column[pairs.source], paired)
                np.add.at(self._squares.reshape(-1), cell * columns + column[pairs.source], paired**2)
                np.add.at(self._radii.reshape(-1), cell, paired * pairs.radius)
            far = source_bin >= 0
            for _, near in index.near(*discs):
                far[near] = False
            np.add.at(self._field.reshape(-1), (source_bin * columns + column)[far], weight[far])
            self._field_response += np.bincount(source_bin[far], (weight * sources.response)[far], bins)
            self.field_sources += np.bincount(source_bin[far], minlength=bins)

    def histograms(self, bin_weight: Floats) -> Histograms:
        """Combine the source bins as they count in a shear profile: by response, and by `bin_weight`.

        That has shape (lenses, bins), and is 0 for a bin that a lens does not use.
        """
        field_weight = self._field.sum(axis=1)
        bin_weight = bin_weight * self._field_response * inverse_or_zero(field_weight)
        factor = bin_weight[self._lens]
        counts = np.einsum("ab,abz->az", factor, self._counts)
        total, squares = counts.sum(axis=1), np.einsum("ab,abz->az", factor**2, self._squares)
        scale = np.bincount(self._lens, total) * inverse_or_zero(np.bincount(self._lens, squares.sum(axis=1)))
        # Half a source in each column, or one stray photo-z could only be explained as a member.
        field = bin_weight @ (self._field + 0.5 * (field_weight / np.maximum(self.field_sources, 1))[:, None])
        filled = total > 0
        return Histograms(
            self._edges,
            self._lens[filled],
            (factor * self._radii).sum(axis=1)[filled] / total[filled],
            (counts * scale[self._lens, None])[filled],
            (squares * scale[self._lens, None] ** 2)[filled],
            field * inverse_or_zero(field.sum(axis=1, keepdims=True)),
        )


def _discs_to_avoid(clusters: Clusters) -> tuple[Positions, Floats]:
    """The centre of every cluster that has one, and FIELD_RADIUS there in radians."""
    optical, sz = (np.array(centres_of(clusters, centre)) for centre in ("optical", "sz"))
    centres = np.where(np.isfinite(optical).all(axis=0), optical, sz)
    placed = np.isfinite(centres).all(axis=0)
    return Positions(*centres[:, placed]), FIELD_RADIUS / fiducial_distance(clusters.redshift[placed])
