"""Measure the offsets between centres, and fit B Table 2 to them, or Table 5 if there are X-ray centres."""

import math
from pathlib import Path

import numpy as np
from astropy.coordinates import angular_separation
from scipy.spatial import KDTree

from spt_des_likelihood.calibration.inputs import Location, read_input
from spt_des_likelihood.calibration.lenses import (
    CENTRE_COLUMNS,
    MAX_MASKED_FRACTION,
    Selection,
    centres_of,
    fiducial_distance,
)
from spt_des_likelihood.calibration.miscentering.figure import miscentering_figure
from spt_des_likelihood.calibration.miscentering.offset_posterior import (
    centre_model,
    goodness_of_fit,
    sample_posterior,
)
from spt_des_likelihood.calibration.miscentering.offsets import NAMES, OffsetModel, Offsets
from spt_des_likelihood.calibration.step import CalibrationStep, Estimate, rounded
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.dataset.tables.files import read_table
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.numerics.sphere import Positions

MIN_CLUSTERS, MAX_CLUSTERS = 10, 20_000
_IMPOSSIBLE_OFFSET = 5.0  # Mpc/h
_XRAY_MATCH_ARCMIN = 3.0
_POOR_FIT = 0.005


def calibrate_miscentering(
    dataset: Location,
    *,
    xray: Location | None = None,
    pairwise: bool = False,
    richness_exponent: float = 0.0,
    max_redshift: float = 0.95,
    max_masked: float = MAX_MASKED_FRACTION,
    max_offset: float = math.inf,
    seed: int = 0,
) -> CalibrationStep:
    """Fit each centre's P(offset) = rho Rayleigh(sigma_0) + (1 - rho) Rayleigh(sigma_1) (B Eq. 14 to 17).

    dataset: a folder or manifest, whose clusters have SZ and optical centres.
    xray: a table of X-ray centres, with `ra_deg` and `dec_deg`, to fit jointly.
    pairwise: count a cluster's three offsets as independent, as B App. B does.
    richness_exponent: the widths scale as (richness / 60) to this power.
    max_redshift: only the clusters below it are fitted.
    max_masked: optical centres with a larger `masked_fraction` are left out.
    max_offset: in Mpc/h; SZ and optical centres farther apart are left out, as false matches.
    seed: of the sampler and of the mocks that test the fit.
    """
    if not -2 <= richness_exponent <= 2:
        raise InputError(f"the richness exponent is {richness_exponent}; it must be from -2 to 2")
    if not (max_redshift > 0 and max_offset > 0):
        raise InputError("the largest redshift and the largest offset must be above 0")
    if pairwise and xray is None:
        raise InputError("the pairwise likelihood is for X-ray centres; give a table of them")
    start = read_input(dataset)
    selection = Selection(start)
    selection.need_centre("sz", max_masked)
    selection.leave_out(selection.clusters.redshift >= max_redshift, f"beyond redshift {max_redshift:g}")
    selection.need("richness")
    selection.need_centre("optical", max_masked)
    selection.leave_out(_sz_optical(selection.clusters) > max_offset, f"offset over {max_offset:g} Mpc/h")
    clusters = selection.clusters
    if not MIN_CLUSTERS <= len(clusters.name) <= MAX_CLUSTERS:
        raise InputError(
            f"{start.path}: {len(clusters.name)} clusters have both centres; the fit takes "
            f"{MIN_CLUSTERS} to {MAX_CLUSTERS}. {' '.join(selection.notes())}"
        )
    offsets, notes = _measure_offsets(clusters, start.path, xray)

    generator, model = np.random.default_rng(seed), OffsetModel(clusters, richness_exponent)
    posterior = sample_posterior(model, offsets, generator, pairwise=pairwise)
    samples = dict(zip(NAMES, posterior.points.T, strict=False))
    fit = goodness_of_fit(clusters, offsets.sz_optical, posterior.points, richness_exponent, generator)
    models = {centre: centre_model(posterior.points, centre, richness_exponent) for centre in CENTRE_COLUMNS}
    widths = ", ".join(f"{each.sigma_1:.3f} ({centre})" for centre, each in models.items())
    notes = [
        f"Fitted {len(clusters.name)} clusters, with {posterior.effective_size:.0f} independent samples.",
        f"Goodness of fit: of {len(fit.offsets) - 1} mocks, {fit.likelihood_probability:.1%} have a lower "
        f"likelihood and {fit.shape_probability:.1%} a worse shape.",
        f"For the shear model, sigma_1 is weighted by 1 - rho, which keeps the mean offset: {widths}.",
        *notes,
        *selection.notes(),
    ]
    if not posterior.converged:
        notes.append("WARNING: the chain has not converged; compare with another seed.")
    if min(fit.likelihood_probability, fit.shape_probability) < _POOR_FIT:
        notes.append("WARNING: the model does not describe these offsets; see the figure.")

    documents = {
        centre: {"miscentering": rounded(each.model_dump(exclude_none=True))}
        for centre, each in models.items()
    }
    lensing = start.manifest.des_lensing
    return CalibrationStep(
        "miscentering",
        start,
        {name: Estimate(float(each.mean()), float(each.std())) for name, each in samples.items()},
        notes,
        lambda: miscentering_figure(fit, samples),
        tables={"samples": samples, "left_out": selection.table()},
        parts=start.own_parts | (documents[lensing.center] if lensing else {}),
        documents=documents,
    )


def _sz_optical(clusters: Clusters) -> Floats:
    angle = angular_separation(*centres_of(clusters, "sz"), *centres_of(clusters, "optical"))
    return angle * fiducial_distance(clusters.redshift)


def _measure_offsets(clusters: Clusters, source: Path, xray: Location | None) -> tuple[Offsets, list[str]]:
    between = _sz_optical(clusters)
    if between.max() > _IMPOSSIBLE_OFFSET:
        raise InputError(
            f"{source}: the centres of {clusters.name[between.argmax()]} are {between.max():.3g} Mpc/h "
            "apart; correct them, in degrees, or leave the optical one empty"
        )
    if np.median(between) < 0.005:  # SPT's astrometry alone scatters centres by over 0.01 Mpc/h
        raise InputError(f"{source}: the SZ and optical centres all but coincide; are they in degrees?")
    largest = (f"{between[row]:.2f} ({clusters.name[row]})" for row in np.argsort(-between)[:3])
    notes = [f"The largest offsets, in Mpc/h: {', '.join(largest)}."]
    if xray is None:
        return Offsets(between, np.empty(0, dtype=np.int64), np.empty(0), np.empty(0)), notes
    sz, optical = centres_of(clusters, "sz"), centres_of(clusters, "optical")
    rows, centres, note = _match_xray(Path(xray), sz)
    distance = fiducial_distance(clusters.redshift[rows])
    to_xray = [angular_separation(*each.select(rows), *centres) * distance for each in (sz, optical)]
    if len(copied := rows[np.minimum(*to_xray) < 1e-5]):
        raise InputError(
            f"{xray}: the X-ray centre of {clusters.name[copied[0]]} copies another of its centres; remove it"
        )
    return Offsets(between, rows, *to_xray), [*notes, note]


def _match_xray(path: Path, sz: Positions) -> tuple[Integers, Positions, str]:
    """The clusters that have an X-ray centre near their SZ one, and those centres."""
    table = read_table(path, "ra_deg", "alpha_x")
    ra, dec = ("alpha_x", "delta_x") if table.has("alpha_x") else ("ra_deg", "dec_deg")  # as Chiu et al. 2018
    centres = Positions(
        np.radians(table.numbers(ra, unit="deg", within=(-360, 360))),
        np.radians(table.numbers(dec, unit="deg", within=(-90, 90))),
    )
    if not len(table):
        raise InputError(f"{path}: the table has no rows")
    separation, rows = KDTree(sz.unit_vectors()).query(centres.unit_vectors())
    order = np.argsort(separation)
    nearest = order[np.unique(rows[order], return_index=True)[1]]
    matched = nearest[separation[nearest] < np.radians(_XRAY_MATCH_ARCMIN / 60)]
    near = f"within {_XRAY_MATCH_ARCMIN:g} arcmin of a fitted cluster"
    if not len(matched):
        raise InputError(f"{path}: no X-ray centre is {near}; are they in degrees?")
    note = f"X-ray centres: {len(matched)} of {len(table)} are the nearest {near}; the rest are not used."
    return rows[matched], centres.select(matched), note
