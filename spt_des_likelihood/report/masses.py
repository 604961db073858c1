"""Each cluster's mass posterior, S Eq. 51: the integrand of its likelihood, as a function of the mass."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from spt_des_likelihood.cosmology.grids import PIVOT_MASS
from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.dataset.tables.files import write_table
from spt_des_likelihood.integration.moments import Moments
from spt_des_likelihood.lensing.concentration import nfw_parameters
from spt_des_likelihood.lensing.nfw import ln_mass_ratio
from spt_des_likelihood.lensing.terms import CurveTerm
from spt_des_likelihood.likelihood.assembly import Likelihood
from spt_des_likelihood.likelihood.density import State
from spt_des_likelihood.numerics.arrays import Floats

#: Each column's suffix, its distance from the median in standard deviations, and its meaning.
_QUANTILES = ("", 0, "median"), ("_low", -1, "16th percentile"), ("_high", 1, "84th percentile")


def mass_posteriors(likelihood: Likelihood, follow_up: Collection[str], states: Iterable[State]) -> Moments:
    """Of each cluster's ln(M / PIVOT_MASS), averaged over `states` such as those of a chain's samples.

    They are given its xi and z, the selection, and those of its data that `follow_up` names.
    """
    terms = likelihood.terms(follow_up)
    density, shear = likelihood.density(terms), [term for term in terms if isinstance(term, CurveTerm)]
    powers, count = np.zeros((3, len(likelihood.dataset.clusters.xi))), 0
    for parameters, universe, curves in states:
        missing = {
            term.name: term.curves(parameters, universe.background)
            for term in shear
            if term.name not in curves
        }
        powers += density.with_powers(State(parameters, universe, {**curves, **missing}), "mass")[1]
        count += 1
    return Moments.of(powers / count)


def converted(mass: Floats, redshift: Floats, given: float, wanted: float) -> Floats:
    """The mass within `wanted` times the critical density, in Msun/h, from that within `given` times it.

    The halo is NFW with the concentration of Duffy et al. (2008).
    """
    ln_m200c, concentration = nfw_parameters("duffy08", given, np.log(mass / PIVOT_MASS), redshift)
    return PIVOT_MASS * np.exp(ln_m200c + ln_mass_ratio(concentration, wanted))


def mass_table(dataset: Dataset, moments: Moments, blinding_factor: float | None = None) -> Any:
    """An astropy table of each mass's median and central 68% interval. Blinded ones are named as such."""
    from astropy.table import Table

    clusters, own = dataset.clusters, dataset.survey.manifest.overdensity
    table = Table({"name": clusters.name, "redshift": clusters.redshift, "xi": clusters.xi})
    for definition in dict.fromkeys([str(own), *["200c", "500c"] * own.is_critical]):
        for suffix, sigmas, meaning in _QUANTILES:
            mass = PIVOT_MASS * np.exp(moments.quantile(sigmas)) * (blinding_factor or 1)
            if definition != str(own):
                mass = converted(mass, clusters.redshift, own.value, float(definition[:-1]))
            # The h is in the name too, as FITS has no such unit and CSV has none at all.
            name = f"{'blinded_' * bool(blinding_factor)}m{definition}{suffix}_msun_over_h"
            table[name] = mass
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
