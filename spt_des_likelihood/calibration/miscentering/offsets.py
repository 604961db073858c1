"""The likelihood of the offsets between a cluster's measured centres (B Eq. 14 to 17 and App. B)."""

import math
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.calibration.lenses import fiducial_distance
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.lensing.wide.miscentering import richness_scaling, spt_position_error
from spt_des_likelihood.numerics.arrays import Floats, Integers

#: For each centre, the names of rho, sigma_0 and sigma_1, and their places in a vector of parameters.
_MIXTURES = {c: (f"rho_{c}", f"sigma_{c}_0", f"sigma_{c}_1") for c in ("sz", "optical", "xray")}
NAMES_WITHOUT_XRAY = (*_MIXTURES["sz"], "kappa", *_MIXTURES["optical"])
NAMES = (*NAMES_WITHOUT_XRAY, *_MIXTURES["xray"])
PLACES = {centre: [NAMES.index(name) for name in names] for centre, names in _MIXTURES.items()}
KAPPA = NAMES.index("kappa")
_TINY = 1e-300


class Component(NamedTuple):
    """One Rayleigh distribution of a centre about the true one."""

    share: Floats  #: shape (points, 1)
    variance: Floats  #: along each axis, in (Mpc/h)^2; shape (points, clusters)


class Offsets(NamedTuple):
    """Separations in Mpc/h."""

    sz_optical: Floats
    xray_rows: Integers  #: the clusters that have an X-ray centre, which the next two follow
    sz_xray: Floats
    optical_xray: Floats


def pair_density(first: list[Component], second: list[Component], offset: Floats) -> Floats:
    """The density of two centres' `offset` r, per (Mpc/h)^2; B Eq. 16 over 2 pi r.

    It sums share_a share_b exp(-r^2 / (2 v)) / (2 pi v) over pairs of components, with v = v_a + v_b.
    """
    total = np.full((), _TINY)
    for a, b in product(first, second):
        precision = 1 / (a.variance + b.variance)
        total = total + a.share * b.share / (2 * math.pi) * precision * np.exp(-0.5 * offset**2 * precision)
    return total


def triangle_density(centres: list[list[Component]], opposite_sides: list[Floats]) -> Floats:
    """The joint density of two centres' places about a third, with the true centre integrated out.

    It sums share_a share_b share_c exp(-sum(v_i side_i^2) / (2 d)) / (4 pi^2 d) over triples of
    components, with d = v_a v_b + v_a v_c + v_b v_c. Side i, in Mpc/h, joins the other two centres.
    """
    total = np.full((), _TINY)
    for three in product(*centres):
        determinant = sum(a.variance * b.variance for a, b in combinations(three, 2))
        spread = sum(each.variance * side**2 for each, side in zip(three, opposite_sides, strict=True))
        share = math.prod(each.share for each in three)
        total = total + share / (4 * math.pi**2 * determinant) * np.exp(-0.5 * spread / determinant)
    return total


class OffsetModel:
    """The offsets' likelihood at many `points` at once, each a row in the order of `NAMES`."""

    def __init__(self, clusters: Clusters, richness_exponent: float) -> None:
        self._clusters = clusters
        self._scaling = richness_scaling(clusters.richness, richness_exponent) ** 2
        self._per_arcmin = fiducial_distance(clusters.redshift) * math.radians(1 / 60)

    def _mixture(self, points: Floats, centre: str, rows: Integers | slice = slice(None)) -> list[Component]:
        rho, narrow, wide = points[:, PLACES[centre]].T[..., None]
        noise: Floats | float = 0.0
        if centre == "sz":
            xi, core = self._clusters.xi[rows], self._clusters.theta_core_arcmin[rows]
            noise = (spt_position_error(points[:, [KAPPA]], xi, core) * self._per_arcmin[rows]) ** 2
        scaling = self._scaling[rows]
        return [Component(rho, narrow**2 * scaling + noise), Component(1 - rho, wide**2 * scaling + noise)]

    def sz_optical_density(self, points: Floats, offset: Floats) -> Floats:
        """The `pair_density` of each cluster's SZ and optical centres; shape (points, clusters)."""
        return pair_density(self._mixture(points, "sz"), self._mixture(points, "optical"), offset)

    def cluster_terms(self, points: Floats, offsets: Offsets, *, pairwise: bool) -> Floats:
        """The logarithm of each cluster's density, whose sum is ln L (B Eq. 17); shape (points, clusters).

        With `pairwise`, a cluster's three offsets count as independent, as in B App. B.
        """
        density = self.sz_optical_density(points, offsets.sz_optical)
        if len(rows := offsets.xray_rows):
            sz, optical, xray = (self._mixture(points, centre, rows) for centre in PLACES)
            if pairwise:
                sz_xray = pair_density(sz, xray, offsets.sz_xray)
                optical_xray = pair_density(optical, xray, offsets.optical_xray)
                density[:, rows] = density[:, rows] * (sz_xray * optical_xray) + _TINY
            else:
                sides = [offsets.optical_xray, offsets.sz_xray, offsets.sz_optical[rows]]
                density[:, rows] = triangle_density([sz, optical, xray], sides)
        return np.log(density)
