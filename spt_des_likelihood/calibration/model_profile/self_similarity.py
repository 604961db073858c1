"""How much of the variation among simulated halos' average profiles the rescaling removes, S Sec. 3.1."""

from typing import Any, NamedTuple

import numpy as np

from spt_des_likelihood.calibration.model_profile.averaging import Simulation, common_radii, on_radii
from spt_des_likelihood.numerics.arrays import Floats, Integers


class Variation(NamedTuple):
    """The standard deviation of the averages over their mean, at each radius."""

    with_redshift: Floats
    with_mass: Floats


class Averages(NamedTuple):
    """Mean Delta Sigma of groups of halos, physical or rescaled (S Eq. 13, 14); NaN where there is none."""

    radius: Floats
    by_cell: Floats  #: (snapshots, mass bins, radii)
    by_redshift: Floats  #: (snapshots, radii)
    by_mass: Floats  #: (mass bins, radii)
    variation: Variation


class SelfSimilarity(NamedTuple):
    """A simulation's average profiles, before and after their rescaling by R200c and rho_crit."""

    redshifts: Floats
    mass_edges: Floats  #: Msun/h
    physical: Averages
    rescaled: Averages

    def columns(self) -> dict[str, Any]:
        """The variations at each radius, as a table (S Fig. 3)."""
        both = self.physical, self.rescaled
        return {
            "profile": np.repeat(["physical", "rescaled"], [len(each.radius) for each in both]),
            "radius": np.concatenate([each.radius for each in both]),
            "variation_with_redshift": np.concatenate([each.variation.with_redshift for each in both]),
            "variation_with_mass": np.concatenate([each.variation.with_mass for each in both]),
        }

    def summary(self) -> list[str]:
        """The variations averaged over radius, where there are enough halos to measure them."""
        lines, physical, rescaled = [], self.physical.variation, self.rescaled.variation
        for name, *pair in zip(("redshift", "mass"), physical, rescaled, strict=True):
            before, after = (np.ma.masked_invalid(each).mean() for each in pair)
            if before and after:
                change = f"{before:.1%}, and {after:.1%} rescaled; {before / after:.1f} times less"
                lines.append(f"  variation with {name}: {change}")
        return lines


def self_similarity(simulation: Simulation, mass_bins: int) -> SelfSimilarity:
    """Average the halos by snapshot and in `mass_bins` of equal numbers, and compare those averages."""
    redshifts, snapshot = np.unique([halo.redshift for halo in simulation.halos], return_inverse=True)
    mass = np.array([halo.mass for halo in simulation.halos])
    edges = np.quantile(mass, np.linspace(0, 1, mass_bins + 1))
    mass_bin = np.digitize(mass, edges[1:-1])

    found = []
    for is_rescaled in (False, True):
        halos = list(map(simulation.rescaled, simulation.halos)) if is_rescaled else simulation.halos
        radii = common_radii(halos)
        excess = on_radii(halos, radii, "delta_sigma")
        by_cell = _means(excess, snapshot * mass_bins + mass_bin, len(redshifts) * mass_bins)
        by_cell = by_cell.reshape(len(redshifts), mass_bins, -1)
        by_redshift, by_mass = _means(excess, snapshot, len(redshifts)), _means(excess, mass_bin, mass_bins)
        # S Sec. 3.1.3 fixes the other variable for physical profiles, and pools it for rescaled ones.
        pooled, fixed = (by_redshift[:, None], by_mass[:, None]), (by_cell, by_cell.swapaxes(0, 1))
        variation = Variation(*map(_variation, pooled if is_rescaled else fixed))
        found.append(Averages(radii, by_cell, by_redshift, by_mass, variation))
    return SelfSimilarity(redshifts, edges, *found)


def _means(values: np.ma.MaskedArray, group: Integers, count: int) -> Floats:
    member = (group == np.arange(count)[:, None]).astype(float)
    halos = member @ ~np.ma.getmaskarray(values)
    return member @ values.filled(0.0) / np.where(halos > 0, halos, np.nan)


def _variation(averages: Floats) -> Floats:
    """The fractional scatter along the first axis, averaged over the second. It needs two averages."""
    known = np.ma.masked_invalid(averages)
    return np.ma.filled((known.std(axis=0, ddof=1) / known.mean(axis=0)).mean(axis=0), np.nan)
