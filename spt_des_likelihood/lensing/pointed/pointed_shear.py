"""The shear profile of a cluster with pointed lensing, given its lensing mass (B Sec. V.1)."""

from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import Background
from spt_des_likelihood.cosmology.grids import DISTANCE_GRID
from spt_des_likelihood.dataset.pointed import PointedData, Programme
from spt_des_likelihood.lensing.concentration import nfw_parameters
from spt_des_likelihood.lensing.efficiency import FOUR_PI_G_OVER_C2, DistanceRatios
from spt_des_likelihood.lensing.nfw import Radius, nfw_scales, shapes
from spt_des_likelihood.numerics.arrays import Floats, Real, select_rows
from spt_des_likelihood.numerics.simd.jit import formula

#: The magnification tables are for sources with this <beta>.
_TABULATED_BETA = 0.3


class SourcePlane(NamedTuple):
    """A source sample as one lens sees it, with beta = D_ls / D_s."""

    efficiency: Real  #: <1 / Sigma_crit> in Mpc^2 / (h Msun)
    spread: Real  #: <beta^2> / <beta>^2 - 1
    to_table: Real  #: 0.3 / <beta>


@formula
def magnification_factor(x: Real, knots: Real, steps: Real) -> Real:
    """Linear interpolation with level ends: the slope changes by steps[k] at each knot but the first."""
    factor = steps[0]
    for knot in range(1, len(knots)):
        factor = factor + steps[knot] * np.maximum(x, knots[knot])
    return factor


@formula
def reduced_shear(surface: Real, excess: Real, sources: SourcePlane, knots: Real, steps: Real) -> Real:
    """g_t for Sigma and Delta Sigma in h Msun / Mpc^2, with the spread in beta and the magnification."""
    convergence, shear = surface * sources.efficiency, excess * sources.efficiency
    unfocused = np.maximum(1 - convergence, 1e-3)
    determinant = np.maximum(unfocused * unfocused - shear * shear, 1e-3)
    inverse = 1 / (unfocused * determinant)  # one division serves for two
    reduced, magnification = shear * determinant * inverse, unfocused * inverse
    correction = magnification_factor(0.5 * sources.to_table * (magnification - 1), knots, steps)
    return reduced * (1 + convergence * sources.spread) * correction


class PointedGeometry(NamedTuple):
    """What depends on cosmology."""

    angular_distance: Floats  #: each lens's D_A in Mpc/h
    ln_expansion_rate: Floats
    sources: SourcePlane  #: for each pair of a lens and one of its samples


class PointedShearModel:
    """A centred NFW halo for each lens of one programme."""

    def __init__(self, programme: Programme, data: PointedData, redshift: Floats, overdensity: float) -> None:
        """`redshift` covers all of the clusters. Masses are within `overdensity` times critical."""
        self._concentration, self._overdensity = programme.concentration, overdensity
        self.redshift = redshift[data.lenses.cluster]
        lens_of_cluster = np.zeros(len(redshift), dtype=np.int64)
        lens_of_cluster[data.lenses.cluster] = np.arange(len(self.redshift))
        self.lens_of_point = lens_of_cluster[data.profiles.cluster]
        self.angle = np.radians(data.profiles.theta_arcmin / 60)
        pairs, self.pair_of_point = np.unique(
            np.c_[self.lens_of_point, data.profiles.sample], axis=0, return_inverse=True
        )
        self._lens_of_pair, samples = pairs[:, 0], [programme.samples[place] for place in pairs[:, 1]]
        self._ratios = DistanceRatios(samples, self.redshift[self._lens_of_pair])
        self._to_lenses = DISTANCE_GRID.interpolation(np.log1p(self.redshift))

        most_knots = max(sample.magnification.shape[1] for sample in samples)
        #: The arguments of `magnification_factor`, shape (pairs, knots).
        self.knots, self.steps = np.zeros((2, len(samples), 1 + most_knots))
        self.steps[:, 0] = 1
        for pair, (at, factor) in enumerate(sample.magnification for sample in samples):
            if len(at):
                self.knots[pair, 1 : 1 + len(at)] = at
                slope_changes = np.diff(np.diff(factor) / np.diff(at), prepend=0, append=0)
                self.steps[pair, : 1 + len(at)] = factor[0] - slope_changes @ at, *slope_changes

    def halos(self, ln_mass: Floats) -> tuple[Floats, Floats]:
        """ln(M200c / PIVOT_MASS) and concentration for `ln_mass`, whose last axis is the lenses."""
        return nfw_parameters(self._concentration, self._overdensity, ln_mass, self.redshift)

    def geometry(self, background: Background) -> PointedGeometry:
        """Each lens's D_A and ln E(z), and each pair's <1 / Sigma_crit> = (4 pi G / c^2) D_A <beta>."""
        distance = self._to_lenses.dot(background.transverse_distance)
        beta, beta_squared = self._ratios(background, distance[self._lens_of_pair])
        angular_distance = distance / (1 + self.redshift)
        efficiency = FOUR_PI_G_OVER_C2 * angular_distance[self._lens_of_pair] * beta
        sources = SourcePlane(efficiency, beta_squared / beta**2 - 1, _TABULATED_BETA / beta)
        return PointedGeometry(angular_distance, self._to_lenses.dot(background.ln_expansion_rate), sources)

    def predict(self, background: Background, ln_mass: Floats) -> tuple[Floats, Floats]:
        """g_t at each point and the mean convergence inside it, given each lens's ln(M_WL / PIVOT_MASS)."""
        geometry, lens, pair = self.geometry(background), self.lens_of_point, self.pair_of_point
        ln_m200c, concentration = (each[lens] for each in self.halos(ln_mass))
        inverse_scale, amplitude = nfw_scales(ln_m200c, geometry.ln_expansion_rate[lens], concentration)
        radius = self.angle * geometry.angular_distance[lens]
        surface, excess = amplitude * np.array(shapes(Radius(radius, np.log(radius)), inverse_scale))
        sources = select_rows(geometry.sources, pair)
        shear = reduced_shear(surface, excess, sources, self.knots[pair].T, self.steps[pair].T)
        return shear, (surface + excess) * sources.efficiency
