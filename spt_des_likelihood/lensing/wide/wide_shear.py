"""The DES shear profile of a cluster of given lensing mass (B Sec. V.2)."""

from functools import partial
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import Background, fiducial_radius
from spt_des_likelihood.cosmology.grids import DISTANCE_TO_REDSHIFT_GRID, RedshiftInterpolator
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.dataset.profiles import ShearProfiles
from spt_des_likelihood.dataset.survey import LensingSurvey
from spt_des_likelihood.lensing.efficiency import LensingEfficiency
from spt_des_likelihood.lensing.nfw import Densities, Radius, nfw_scales, shapes
from spt_des_likelihood.lensing.wide.members import member_fraction
from spt_des_likelihood.lensing.wide.miscentering import miscentering_radius
from spt_des_likelihood.numerics.arrays import Floats, Real, select_rows
from spt_des_likelihood.numerics.simd.jit import formula

CONCENTRATION = 3.5


class Halo(NamedTuple):
    """An NFW halo whose surface density is flat inside `core`, the miscentering radius."""

    inverse_scale_radius: Radius
    amplitude: Real  #: 2 rho_s r_s
    core: Radius
    excess_at_core: Real  #: R_mis^2 Delta Sigma(R_mis), over `amplitude`


@formula
def miscentered_halo(ln_mass: Real, ln_expansion_rate: Real, core: Radius) -> Halo:
    """The halo of ln(M200c / PIVOT_MASS) = `ln_mass`, with c = 3.5 and R_mis = `core` in Mpc/h."""
    inverse_scale_radius, amplitude = nfw_scales(ln_mass, ln_expansion_rate, CONCENTRATION)
    excess = shapes(core, inverse_scale_radius).excess
    return Halo(inverse_scale_radius, amplitude, core, excess * core.value * core.value)


@formula
def surface_densities(halo: Halo, radius: Radius) -> Densities:
    """Sigma and Delta Sigma in h Msun / Mpc^2, at r = max(radius, R_mis) in Mpc/h (B Eq. 28 to 30).

    Sigma = Sigma_NFW(r), and Delta Sigma = Delta Sigma_NFW(r) - (R_mis / r)^2 Delta Sigma_NFW(R_mis).
    """
    outside = Radius(np.maximum(radius.value, halo.core.value), np.maximum(radius.ln, halo.core.ln))
    surface, excess = shapes(outside, halo.inverse_scale_radius)
    excess = excess - halo.excess_at_core / (outside.value * outside.value)
    return Densities(halo.amplitude * surface, halo.amplitude * excess)


@formula
def mean_reduced_shear(surface: Real, excess: Real, efficiency: Real, response: Real) -> Real:
    """g_t = sum over source bins of response Delta Sigma efficiency / (1 - Sigma efficiency) (B Eq. 5)."""
    # The sum is kept as one fraction, because a division costs as much as ten products.
    numerator, denominator = response[0] * efficiency[0], 1 - surface * efficiency[0]
    for source_bin in range(1, len(efficiency)):
        unfocused = 1 - surface * efficiency[source_bin]
        numerator = numerator * unfocused + response[source_bin] * efficiency[source_bin] * denominator
        denominator = denominator * unfocused
    return excess * numerator / denominator


class LensGeometry(NamedTuple):
    """What depends on cosmology, with one column for each lens."""

    angular_distance: Floats  #: D_A in Mpc/h
    ln_expansion_rate: Floats
    efficiency: Floats  #: <1 / Sigma_crit> in Mpc^2 / (h Msun), shape (source bins, lenses)


class WideShearModel:
    """All that the data fix: who the lenses are, their miscentering, and each annulus's response."""

    def __init__(self, lensing: LensingSurvey, clusters: Clusters, profiles: ShearProfiles) -> None:
        #: The rows of `clusters` that have shear, and each annulus's place among them.
        self.lenses, self.lens_of_annulus = np.unique(profiles.cluster, return_inverse=True)
        lenses = select_rows(clusters, self.lenses)
        self.redshift = lenses.redshift
        self.core_radius = np.maximum(miscentering_radius(lensing.calibration.miscentering, lenses), 1e-9)
        self.angle = np.radians(profiles.theta_arcmin / 60)
        redshift = lenses.redshift[self.lens_of_annulus]
        members = partial(
            member_fraction,
            radius=fiducial_radius(profiles.theta_arcmin, redshift),
            redshift=redshift,
            richness=lenses.richness[self.lens_of_annulus],
            miscentering_radius=self.core_radius[self.lens_of_annulus],
        )
        #: 1 - f_cl. This and the next two have shape (bins, annuli).
        self.purity = 1 - np.array([members(model) for model in lensing.contamination])
        #: What a unit of shear in each source bin would add to the measurement without members.
        self.share = (profiles.weight * profiles.rescale).T / profiles.weight.sum(axis=1)
        #: What it does add.
        self.response = self.share * self.purity
        self._to_lenses = RedshiftInterpolator(lenses.redshift)
        self._efficiency = LensingEfficiency(lensing.sources, lenses.redshift)

    def geometry(self, background: Background) -> LensGeometry:
        """Each lens's D_A, ln E(z) and <1 / Sigma_crit> in this universe."""
        tables = np.array([background.transverse_distance, background.ln_expansion_rate])
        distance, ln_expansion_rate = self._to_lenses(tables @ DISTANCE_TO_REDSHIFT_GRID.T)
        efficiency = self._efficiency(background, distance)
        return LensGeometry(distance / (1 + self.redshift), ln_expansion_rate, efficiency)

    def predict(self, background: Background, ln_mass: Floats) -> tuple[Floats, Floats]:
        """g_t and the greatest convergence in each annulus, given each lens's ln(M_WL / PIVOT_MASS)."""
        geometry, lens = self.geometry(background), self.lens_of_annulus
        core, radius = self.core_radius[lens], self.angle * geometry.angular_distance[lens]
        halo = miscentered_halo(ln_mass[lens], geometry.ln_expansion_rate[lens], Radius(core, np.log(core)))
        surface, excess = surface_densities(halo, Radius(radius, np.log(radius)))
        efficiency = np.where(self.response > 0, geometry.efficiency[:, lens], 0.0)
        convergence = surface * efficiency.max(axis=0)
        return mean_reduced_shear(surface, excess, efficiency, self.response), convergence
