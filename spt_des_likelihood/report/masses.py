"""Each cluster's mass posterior, S Eq. 51.

Tilting the mass function by M^t and integrating again gives the mean of M^t. A few tilts give the
moments of ln M, from the same quadrature as the likelihood.
"""

from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.grids import MASS_GRID, PIVOT_MASS
from spt_des_likelihood.dataset.catalogue import DES
from spt_des_likelihood.dataset.tables.files import write_table
from spt_des_likelihood.lensing.concentration import nfw_parameters
from spt_des_likelihood.lensing.nfw import ln_mass_ratio
from spt_des_likelihood.likelihood.full import ClusterLikelihood
from spt_des_likelihood.likelihood.mass_calibration import follow_up_of, joint_density
from spt_des_likelihood.likelihood.settings import Settings
from spt_des_likelihood.model.population import Parameters
from spt_des_likelihood.numerics.arrays import Floats

TILTS = np.array([-1.5, -0.75, 0.0, 0.75, 1.5])
#: From ln <exp(t x)> at `TILTS` to the cumulants of x.
_TO_CUMULANTS = np.linalg.inv(np.vander(TILTS, increasing=True) / [1, 1, 2, 6, 24])


class Moments(NamedTuple):
    """Of a logarithm, such as ln(M / PIVOT_MASS), for each cluster."""

    mean: Floats
    width: Floats
    skewness: Floats

    @classmethod
    def of(cls, ln_tilted: Floats) -> "Moments":
        """`ln_tilted` has shape (TILTS, clusters), and may be off by a constant for each cluster."""
        _, mean, variance, third, _ = _TO_CUMULANTS @ ln_tilted
        return cls(mean, np.sqrt(variance), third / variance**1.5)

    def quantile(self, sigmas: float) -> Floats:
        """By the Cornish-Fisher expansion: 0 for the median, and -1 and 1 for the central 68%."""
        return self.mean + self.width * (sigmas + self.skewness * (sigmas**2 - 1) / 6)


class MassPosteriors:
    """Given xi, z, the selection, and those of the analysis's follow-up data that are in `follow_up`."""

    def __init__(self, likelihood: ClusterLikelihood, follow_up: Iterable[str]) -> None:
        self._likelihood, dataset = likelihood, likelihood.dataset
        used = tuple(filter(likelihood.settings.uses, follow_up))
        settings = Settings(accuracy=likelihood.settings.accuracy).model_copy(update={"follow_up": used})
        self._lensed = not {DES, *dataset.pointed}.isdisjoint(used)
        observables = follow_up_of(dataset, settings, likelihood.lensing)
        self._density = joint_density(dataset, settings, observables, np.arange(len(dataset.clusters.xi)))

    def __call__(self, points: Iterable[Parameters]) -> Moments:
        """Averaged over `points`, such as samples from a chain."""
        return Moments.of(reduce(np.logaddexp, map(self._ln_tilted, points)))

    def _ln_tilted(self, values: Parameters) -> Floats:
        parameters = self._likelihood.checked(values)
        universe = self._likelihood.universe(parameters)
        curves = self._likelihood.lensing(parameters, universe.background) if self._lensed else {}
        tilted = universe.ln_mass_function + TILTS[:, None, None] * MASS_GRID.nodes[:, None]
        ln_density = np.array(
            [self._density(parameters, universe._replace(ln_mass_function=each), curves) for each in tilted]
        )
        return ln_density - ln_density[len(TILTS) // 2]


def converted(mass: Floats, redshift: Floats, given: float, wanted: float) -> Floats:
    """The mass within `wanted` times the critical density, in Msun/h, from that within `given` times it.

    The halo is NFW with the concentration of Duffy et al. (2008).
    """
    ln_m200c, concentration = nfw_parameters("duffy08", given, np.log(mass / PIVOT_MASS), redshift)
    return PIVOT_MASS * np.exp(ln_m200c + ln_mass_ratio(concentration, wanted))


def mass_table(likelihood: ClusterLikelihood, moments: Moments, blinding_factor: float | None = None) -> Any:
    """An astropy table of each mass's median and central 68% interval. Blinded ones are named as such."""
    from astropy.table import Table

    clusters, own = likelihood.dataset.clusters, likelihood.dataset.survey.manifest.overdensity
    table = Table({"name": clusters.name, "redshift": clusters.redshift, "xi": clusters.xi})
    for definition in dict.fromkeys([str(own), *["200c", "500c"] * own.is_critical]):
        for suffix, sigmas, meaning in (
            ("", 0, "median"),
            ("_low", -1, "16th percentile"),
            ("_high", 1, "84th percentile"),
        ):
            mass = PIVOT_MASS * np.exp(moments.quantile(sigmas)) * (blinding_factor or 1)
            # The h is in the name too, as FITS has no such unit and CSV has none at all.
            name = f"{'blinded_' * bool(blinding_factor)}m{definition}{suffix}_msun_over_h"
            table[name] = (
                mass
                if definition == str(own)
                else converted(mass, clusters.redshift, own.value, float(definition[:-1]))
            )
            table[name].unit = "solMass"
            table[name].description = f"The {meaning} of M{definition}, times h"
    table[f"ln_m{own}_error"] = moments.width
    return table


def write_masses(table: Any, path: Path) -> None:
    """As ECSV, CSV or FITS, by the ending of `path`."""
    if path.suffix == ".csv":
        return write_table(path, table.columns)
    if path.suffix == ".fits":  # it has no text but bytes
        table["name"] = np.strings.encode(table["name"].data, "utf-8")
    table.write(path)
