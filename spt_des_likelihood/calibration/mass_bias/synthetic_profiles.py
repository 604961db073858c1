"""The shear profiles that a survey would measure of the simulated halos of one snapshot (B Eq. 31)."""

from collections.abc import Callable

import numpy as np

from spt_des_likelihood.calibration.lenses import fiducial_distance
from spt_des_likelihood.calibration.mass_bias.maps import MapFile
from spt_des_likelihood.calibration.mass_bias.structure_noise import convergence_power, ring_covariance
from spt_des_likelihood.calibration.mass_bias.systematics import TrueSources
from spt_des_likelihood.cosmology.grids import MAX_SOURCE_REDSHIFT
from spt_des_likelihood.dataset.calibration import Miscentering
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.dataset.profiles import ShearProfiles
from spt_des_likelihood.dataset.source_redshifts import SourceRedshifts
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.lensing.mass_maps import observed_shear
from spt_des_likelihood.lensing.wide.miscentering import offset_widths
from spt_des_likelihood.lensing.wide.source_bins import (
    AnnulusEdges,
    effective_radius,
    inverse_or_zero,
    rescale_factors,
    source_efficiency,
)
from spt_des_likelihood.numerics.arrays import Floats

#: The distances, in Mpc/h, between a halo's true centre and those about which it is measured.
OFFSETS = np.array([0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0])
_CIRCLES, _AZIMUTHS = 3, 32  # in each annulus
#: g / efficiency is nearly linear in the efficiency, so so few values of it stand for all source redshifts.
_EFFICIENCIES = 6


def offset_shares(model: Miscentering, clusters: Clusters) -> Floats:
    """The chance that each of `OFFSETS` is the nearest to a cluster's; shape (clusters, offsets)."""
    widths = np.maximum(offset_widths(model, clusters), 1e-6)
    beyond = np.exp(-0.5 * ((OFFSETS[1:] + OFFSETS[:-1]) / 2 / widths[..., None]) ** 2)
    return -np.diff(model.rho * beyond[0] + (1 - model.rho) * beyond[1], prepend=1.0, append=0.0)


class SnapshotProfiles:
    """One snapshot's maps, in the annuli and source bins of `calibrate shear`, for evenly spread sources."""

    def __init__(
        self, maps: MapFile, snapshot: int, sources: SourceRedshifts, bin_density: Floats, inner_radius: float
    ) -> None:
        """`bin_density` is each source bin's sum of response times weight, for any one area."""
        self._maps, self._sources = maps, sources
        self.rows = np.flatnonzero(maps.snapshot == snapshot)
        redshift = maps.snapshots[[snapshot]]
        self.redshift = np.repeat(redshift, len(self.rows))
        self._edges = np.unique(AnnulusEdges(inner_radius).edges(redshift))
        # A snapshot just beyond the last lens, which B has too, keeps the farthest bin.
        median = np.where(bin_density > 0, sources.median, 0)
        usable = (sources.usable(redshift) & (bin_density > 0)) | (median == median.max())
        self._rescale = rescale_factors(sources, redshift, usable)[0]
        if len(self._edges) < 2 or redshift[0] > median.max() + 0.15:
            raise InputError(
                f"{maps.path}: the survey has no shear at the snapshot z = {redshift[0]:g}; remove its maps"
            )
        self._weight = bin_density * inverse_or_zero(self._rescale) ** 2
        self._response = self._weight * self._rescale / self._weight.sum()
        self._distance = float(fiducial_distance(redshift)[0])
        self._stretch = float(maps.background.at(redshift)[0][0] / (1 + redshift[0])) / self._distance

        nodes, weights = np.polynomial.legendre.leggauss(_CIRCLES)
        self._circles = self._edges[:-1, None] + np.diff(self._edges)[:, None] * (nodes + 1) / 2
        self._circle_share = self._circles * weights / (self._circles @ weights)[:, None]
        #: Of each annulus, in Mpc/h in the fiducial cosmology.
        self.radius = effective_radius((self._circle_share / np.sqrt(self._circles)).sum(axis=1))
        self.error = np.diff(self._edges**2) ** -0.5  #: from shape noise, in proportion
        self._source_grid = redshift + (MAX_SOURCE_REDSHIFT - redshift) * np.linspace(0, 1, 300) ** 3
        self._efficiency = np.maximum(source_efficiency(self._source_grid, redshift, maps.background)[0], 0)
        self._nodes = np.linspace(1e-6, 1, _EFFICIENCIES) ** 1.5 * self._efficiency[-1]
        self._per_efficiency = np.empty(0)

    def measure(self, offsets: Floats, generator: np.random.Generator, on_map: Callable[[], object]) -> None:
        """Read the maps, and average each one's shear over azimuth about centres at these `offsets`."""
        # Each circle's points fall between those of the others.
        turns = (np.arange(_AZIMUTHS) + np.arange(_CIRCLES)[:, None] / _CIRCLES) / _AZIMUTHS
        direction = np.exp(2j * np.pi * turns)
        points = self._stretch * self._circles[..., None] * direction
        share = np.broadcast_to(self._circle_share[..., None] / _AZIMUTHS, points.shape)
        profiles = []
        for each in self._maps.read(self.rows, self._stretch * self._edges[-1] + offsets[-1]):
            centres = offsets * np.exp(2j * np.pi * generator.random(len(offsets)))
            surface, shear = each.at(np.add.outer(centres, points))
            # Sources are averaged only after the shear is reduced, which is what B Eq. 31 stresses.
            reduced = observed_shear(surface, -shear / direction**2, self._nodes.reshape(-1, 1, 1, 1, 1)).real
            profiles.append(np.einsum("korca,rca->ork", reduced, share) / self._nodes)
            on_map()
        self._per_efficiency = np.array(profiles)

    def shear(self, sources: TrueSources) -> Floats:
        """g_t = the mean over sources and azimuth of Gamma_t / (Sigma_crit - Sigma) (B Eq. 31).

        It has the shear bias, but no contamination or noise. The shape is (maps, offsets, annuli).
        """
        efficiency = np.interp(sources.redshift, self._source_grid, self._efficiency).ravel()
        weight = (self._response[:, None] * sources.share).ravel() * efficiency
        at_nodes = [weight @ np.interp(efficiency, self._nodes, node) for node in np.identity(_EFFICIENCIES)]
        shear = np.tensordot(self._per_efficiency, at_nodes, 1)
        return shear * (1 + sources.nonlinear_bias * shear**2)

    def structure_covariance(self) -> Floats:
        """The covariance of the g_t that unrelated structure adds; shape (annuli, annuli)."""
        return ring_covariance(self._edges / self._distance, convergence_power(self._sources, self._response))

    def layout(self) -> ShearProfiles:
        """The annuli of all the maps, with no shear in them."""
        maps, annuli = len(self.rows), len(self.radius)
        return ShearProfiles(
            cluster=np.repeat(np.arange(maps), annuli),
            theta_arcmin=np.tile(np.degrees(self.radius / self._distance) * 60, maps),
            g_t=np.zeros(maps * annuli),
            g_t_error=np.tile(self.error, maps),
            weight=np.tile(self._weight, (maps * annuli, 1)),
            rescale=np.tile(self._rescale, (maps * annuli, 1)),
        )
