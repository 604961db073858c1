"""The estimators of the average profile, S Eq. 15 to 21.

They are sums over sources, but all the sources of one annulus and source bin share their factors.
So the sums here run over annuli. One whose bins are already combined counts as a single source bin.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.dataset.profiles import ShearProfiles
from spt_des_likelihood.lensing.wide.matter_profile import halo_units
from spt_des_likelihood.lensing.wide.wide_shear import LensGeometry, WideShearModel
from spt_des_likelihood.numerics.arrays import Floats, Integers

#: The radial bins divide the range that leaves out this share of a stack's weight at each end.
_TAIL = 0.02


class Rings(NamedTuple):
    """Radial bins, evenly spaced in ln radius but for the open-ended outermost. Arrays run over stacks."""

    size: int
    ln_start: Floats
    ln_width: Floats

    @classmethod
    def spanning(cls, ln_radius: Floats, weight: Floats, stack: Integers, count: int) -> "Rings":
        """`count` rings over the central 96% of each stack's weight. The arrays run over annuli."""
        order = np.argsort(stack, kind="stable")
        by_stack = np.split(order, np.flatnonzero(np.diff(stack[order])) + 1)
        span = partial(np.quantile, q=[_TAIL, 1 - _TAIL], method="inverted_cdf")
        low, high = np.transpose([span(ln_radius[rows], weights=weight[rows]) for rows in by_stack])
        # The margin keeps the annuli that set the range, or evenly spaced ones, off the edges.
        return cls(count, low - 0.011, (high - low + 0.023) / count)

    def of(self, ln_radius: Floats, stack: Integers) -> Integers:
        """The radial bin of each annulus."""
        place = (ln_radius - self.ln_start[stack]) / self.ln_width[stack]
        return np.clip(place, 0, self.size - 1).astype(np.int64)


class AverageProfiles(NamedTuple):
    """Shape (stacks, radial bins), with NaN where a bin is empty."""

    radius: Floats  #: sum(weight radius) / sum(weight) (S Eq. 21)
    value: Floats  #: sum(coefficient g_t) / sum(weight) (S Eq. 15 or 18)
    error: Floats  #: sqrt(sum((coefficient g_t_error)^2)) / sum(weight) (S Eq. 17 or 20)


class AnnulusWeights(NamedTuple):
    """How each annulus enters an average: as `coefficient` times its g_t, over the sum of `weight`."""

    weight: Floats
    coefficient: Floats
    ln_radius: Floats


class StackedAnnuli:
    """A dataset's shear, ordered by lens and radius."""

    def __init__(self, dataset: Dataset, profiles: ShearProfiles) -> None:
        assert dataset.survey.des_lensing is not None
        self.profiles = profiles = profiles.select(np.lexsort((profiles.theta_arcmin, profiles.cluster)))
        self.model = WideShearModel(dataset.survey.des_lensing, dataset.clusters, profiles)
        self.lens = self.model.lens_of_annulus
        self._source_weight, self._ln_angle = profiles.weight.sum(axis=1), np.log(self.model.angle)

    def weighting(self, geometry: LensGeometry, ln_mass: Floats | None = None) -> AnnulusWeights:
        """For Delta Sigma in h Msun / Mpc^2 against R in Mpc/h (S Eq. 16).

        With gain = (1 - f_cl) / Sigma_crit, weight = the sources' weight x gain^2 / Sigma_crit, and
        coefficient = weight / gain. Given each lens's ln(M / PIVOT_MASS), it is for the rescaled profile
        against R / R200c, and the gain has a further factor R200c rho_crit (S Eq. 19).
        """
        efficiency = geometry.efficiency[:, self.lens]
        # g_t for a unit of the profile, which is (1 - f_cl) / Sigma_crit before any rescaling.
        gain = np.einsum("ba,ba->a", self.model.response, efficiency)
        ln_radius = self._ln_angle + np.log(geometry.angular_distance)[self.lens]
        if ln_mass is not None:
            ln_r200c, unit = halo_units(ln_mass, geometry.ln_expansion_rate)
            gain, ln_radius = gain * unit[self.lens], ln_radius - ln_r200c[self.lens]
        coefficient = self._source_weight * np.einsum("ba,ba->a", self.model.share, efficiency) * gain
        return AnnulusWeights(coefficient * gain, coefficient, ln_radius)

    def average(self, weighting: AnnulusWeights, stack: Integers, rings: Rings) -> AverageProfiles:
        """Sum the annuli in each ring of each stack. `stack` is each lens's."""
        shape, stack = (len(rings.ln_start), rings.size), stack[self.lens]
        place = stack * rings.size + rings.of(weighting.ln_radius, stack)

        def total(values: Floats) -> Floats:
            return np.bincount(place, values, shape[0] * shape[1]).reshape(shape)

        weight = total(weighting.weight)
        weight[weight == 0] = np.nan
        return AverageProfiles(
            radius=total(weighting.weight * np.exp(weighting.ln_radius)) / weight,
            value=total(weighting.coefficient * self.profiles.g_t) / weight,
            error=np.sqrt(total((weighting.coefficient * self.profiles.g_t_error) ** 2)) / weight,
        )
