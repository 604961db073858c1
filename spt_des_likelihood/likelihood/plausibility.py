"""Refuse a measurement that no plausible point of the prior can explain."""

from contextlib import suppress

import numpy as np

from spt_des_likelihood.cosmology.background import FIDUCIAL, background
from spt_des_likelihood.cosmology.grids import LN_MASS_MAX, LN_MASS_MIN
from spt_des_likelihood.errors import ImpossiblePoint, InputError
from spt_des_likelihood.integration.term import Conditions, Term
from spt_des_likelihood.lensing.terms import CurveTerm
from spt_des_likelihood.likelihood.assembly import Likelihood
from spt_des_likelihood.numerics.arrays import Floats, Integers, Mask
from spt_des_likelihood.observables.observable import Sightlines
from spt_des_likelihood.parameters import Parameters

#: In standard deviations: a refused datum is beyond the first at the start, and beyond the second even
#: with the widest scatters that the prior allows.
_AT_START, _AT_WIDEST = 8.0, 5.0
#: The median size of a unit normal.
_TYPICAL = 0.6745
_MASSES = np.linspace(LN_MASS_MIN, LN_MASS_MAX, 70)


def check_plausible(likelihood: Likelihood, start: Parameters, highest: Parameters) -> None:
    """`start` is the point that a run starts from, and `highest` has the upper limits of its prior."""
    clusters, detection = likelihood.dataset.clusters, likelihood.observables.detection
    where = Sightlines.through(detection.survey.fields, clusters.field, clusters.redshift)
    widest = {
        section: {
            name: highest[section][name] if name == "scatter" else value for name, value in values.items()
        }
        for section, values in start.items()
    }
    geometry = background(FIDUCIAL)
    at_start = Conditions(start, geometry, *geometry.at(clusters.redshift), {})
    for name, term in zip(likelihood.unstacked, likelihood.terms(likelihood.unstacked), strict=True):
        terms = detection.detected(term.sightlines, where, clusters.xi[term.sightlines]), term
        groups = clusters.redshift[term.sightlines] >= (detection.survey.manifest.wise_redshift or np.inf)
        with suppress(ImpossiblePoint):
            tension = _tensions(*terms, at_start, groups)
            is_absurd = tension > _AT_START
            if term.outliers and (outliers := term.outliers(highest)):
                is_absurd &= (outliers.fraction == 0) | ((outliers.scatter == 0) & (outliers.shift == 0))
            if is_absurd.any():
                is_absurd &= _tensions(*terms, at_start._replace(parameters=widest), groups) > _AT_WIDEST
            if is_absurd.any():
                raise _refusal(
                    name, term, clusters.name[term.sightlines].tolist(), tension, np.flatnonzero(is_absurd)
                )


def _tensions(detection: Term, term: Term, at: Conditions, groups: Mask) -> Floats:
    """How far each sightline's datum is from what its detection implies, in standard deviations.

    If the typical cluster fits badly too, the point is at fault, and all are scaled down. That is
    judged in each of the two `groups` too, as they may have relations of their own.
    """
    signal, relation = detection.relation(at), term.relation(at)
    place = sum(signal.mean(each) < detection.guess.centre for each in _MASSES[1:-1])
    ln_mass, step = _MASSES[place] + 0.5 * np.diff(_MASSES)[0], 0.3
    signal_slope, slope = (
        (each.mean(ln_mass + step) - each.mean(ln_mass)) / step for each in (signal, relation)
    )
    signal_variance = np.exp(2 * signal.ln_width(ln_mass)) + 1 / detection.guess.precision
    variance = np.exp(2 * relation.ln_width(ln_mass)) + slope**2 * signal_variance / (signal_slope**2 + 0.01)
    mean, alone, with_relation = relation.mean(ln_mass), -np.inf, -np.inf
    for share in np.linspace(0, 1, 30):  # of the way from the relation to the datum
        offset = share * (term.guess.centre - mean)
        alone = np.maximum(alone, ln_likelihood := term.data.ln_likelihood(mean + offset))
        with_relation = np.maximum(with_relation, ln_likelihood - 0.5 * offset**2 / variance)
    tension = np.sqrt(2 * (alone - with_relation))
    typical = max(np.median(tension), _TYPICAL)
    for group in filter(np.any, (groups, ~groups)):
        tension[group] *= _TYPICAL / max(np.median(tension[group]), typical)
    return tension


def _refusal(name: str, term: Term, clusters: list[str], tension: Floats, rows: Integers) -> InputError:
    worst, *others = sorted(rows, key=lambda row: -tension[row])
    more = f" (so is that of {', '.join(clusters[row] for row in others[:5])}{', ...' * (len(others) > 5)})"
    model = ", or free outlier_fraction, outlier_shift and outlier_scatter in the section of its relation"
    datum = f"{name} shear" if isinstance(term, CurveTerm) else name
    return InputError(
        f"the {datum} of {clusters[worst]} is {tension[worst]:.0f} standard deviations from what its xi "
        f"implies{more * bool(others)}, and no plausible point of the prior explains it; "
        f"mend it, or exclude it by removing its rows{model * bool(term.outliers)}"
    )
