"""Find the sources around each cluster, anywhere on the sphere."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from astropy.coordinates import angular_separation
from scipy.spatial import KDTree

from spt_des_likelihood.calibration.lenses import centres_of, fiducial_distance
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.lensing.wide.source_bins import AnnulusEdges
from spt_des_likelihood.numerics.arrays import Floats, Integers, select_rows
from spt_des_likelihood.numerics.sphere import Positions

#: Bounds the memory, however much the clusters overlap.
_PAIRS_AT_ONCE = 500_000


class Pairs(NamedTuple):
    """One row for each source in each lens's annuli."""

    lens: Integers
    source: Integers
    annulus: Integers  #: a place among all the lenses' annuli
    radius: Floats  #: in Mpc/h in the fiducial cosmology


class SourceIndex:
    """A k-d tree of unit vectors, which has no edge at RA = 0 or at the poles."""

    def __init__(self, positions: Positions) -> None:
        self.positions = positions
        self._tree = KDTree(positions.unit_vectors(), leafsize=64, balanced_tree=False, compact_nodes=False)

    def near(self, centres: Positions, angle: Floats) -> Iterator[tuple[Integers, Integers]]:
        """Yield the rows of centres and of sources that are within `angle` radians of each other."""
        vectors, chord = centres.unit_vectors(), 2 * np.sin(np.minimum(angle, np.pi) / 2)
        counts = self._tree.query_ball_point(vectors, chord, return_length=True)
        found = np.flatnonzero(counts)
        part = np.cumsum(counts[found]) // _PAIRS_AT_ONCE
        for rows in np.split(found, np.flatnonzero(np.diff(part)) + 1):
            if len(rows):
                lists = self._tree.query_ball_point(vectors[rows], chord[rows], return_sorted=False)
                yield np.repeat(rows, counts[rows]), np.fromiter(chain.from_iterable(lists), np.int64)


class Apertures:
    """All the lenses' annuli, numbered in one run."""

    def __init__(self, lenses: Clusters, center: str, annuli: AnnulusEdges) -> None:
        self.centres, self._annuli, redshift = centres_of(lenses, center), annuli, lenses.redshift
        self.distance = fiducial_distance(redshift)
        self._outer = annuli.outer_radius(redshift)
        self.lens, self.ring = np.nonzero(np.diff(annuli.edges(redshift)) > 0)  #: of each annulus
        self._first = np.searchsorted(self.lens, np.arange(len(redshift)))

    def pairs(self, index: SourceIndex) -> Iterator[Pairs]:
        """Yield the pairs of a lens and a source in its annuli, a bounded number at a time."""
        for lens, source in index.near(self.centres, self._outer / self.distance):
            angle = angular_separation(*self.centres.select(lens), *index.positions.select(source))
            radius = angle * self.distance[lens]
            ring = np.floor((radius - self._annuli.inner_radius) / self._annuli.width).astype(np.int64)
            inside = (ring >= 0) & (radius < self._outer[lens] * (1 - 1e-12))
            yield select_rows(Pairs(lens, source, self._first[lens] + ring, radius), inside)
