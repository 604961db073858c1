"""Turn a source catalogue into shear profiles and an n(z), and check them (B Sec. IV.1, IV.2 and App. A)."""

from itertools import pairwise
from typing import Any

import numpy as np

from spt_des_likelihood.calibration.inputs import RECORDS, Location, StepInput, read_input
from spt_des_likelihood.calibration.lenses import MAX_MASKED_FRACTION, Selection
from spt_des_likelihood.calibration.pairs import Apertures, SourceIndex
from spt_des_likelihood.calibration.shear.figure import shear_figure
from spt_des_likelihood.calibration.shear.null_tests import EfficiencyRatios, MeasuredStack
from spt_des_likelihood.calibration.shear.sums import Profiles, ShearSums
from spt_des_likelihood.calibration.source_catalogue import SourceCatalogue
from spt_des_likelihood.calibration.step import CalibrationStep, Columns, Estimate
from spt_des_likelihood.dataset.documents import read_yaml, validated
from spt_des_likelihood.dataset.manifest import DesLensingManifest
from spt_des_likelihood.dataset.source_redshifts import SourceRedshifts, written_entry
from spt_des_likelihood.dataset.sources import MEAN_RESPONSE_RANGE, WRONG_SIGN
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.lensing.wide.source_bins import AnnulusEdges, rescale_factors
from spt_des_likelihood.numerics.arrays import Floats

_FAILED_NULL = 0.001
_PROFILES_FILE, _REDSHIFTS_FILE = "des_profiles.csv", "des_source_redshifts.csv"


def calibrate_shear(
    dataset: Location,
    catalogue: Location,
    *,
    center: str | None = None,
    inner_radius: float | None = None,
    max_masked: float = MAX_MASKED_FRACTION,
    shape_noise: float | None = None,
) -> CalibrationStep:
    """Measure each cluster's reduced tangential shear, g_t = sum(w e_t) / sum(w R), in annuli (B Eq. 12).

    dataset: a folder or manifest, whose clusters have centres and richnesses.
    catalogue: the YAML file that describes the sources; see docs/calibration.md.
    center: "optical" or "sz"; by default the dataset's, or else optical.
    inner_radius: in Mpc/h; by default the dataset's, or else 0.5.
    max_masked: optical centres with a larger `masked_fraction` are left out.
    shape_noise: if given, an annulus's error is this over the root of its number of sources, as in B.
    """
    if shape_noise is not None and not 0 < shape_noise <= 5:
        raise InputError(f"the shape noise is {shape_noise:g}; give that of one source, such as 0.375")
    start, sources = read_input(dataset), SourceCatalogue(catalogue)
    lensing = _new_lensing(start, sources.redshifts, center, inner_radius)
    annuli, bins = AnnulusEdges(lensing.inner_radius), sources.redshifts.bins
    selection = Selection(start)
    behind = sources.redshifts.usable(selection.clusters.redshift).any(axis=1)
    selection.leave_out(~behind, "beyond every source bin's median redshift")
    selection.need("richness")
    selection.need_centre(lensing.center, max_masked)
    too_small = annuli.outer_radius(selection.clusters.redshift) <= annuli.inner_radius
    selection.leave_out(too_small, "outer radius inside the inner one")
    lenses = selection.clusters
    apertures = Apertures(lenses, lensing.center, annuli)

    sums = ShearSums(apertures, rescale_factors(sources.redshifts, lenses.redshift))
    for chunk in sources.chunks(shapes=True):
        for pairs in apertures.pairs(SourceIndex(chunk.positions)):
            sums.add(chunk, pairs)
    sources.check_coverage(covered := sums.covered())
    selection.leave_out(~covered, "no sources")
    _check_signs(sums, sources)

    described, response = sources.description, sums.mean_response()
    selection_response = described.selection_response
    if selection_response is None:
        selection_response = sums.selection_response(described.shear_step)
    averaged = float(described.average_response)
    profiles = sums.profiles(1 - averaged, averaged * response + selection_response)
    _check_responses(profiles, response, sources)
    measured_noise = np.sqrt(np.average(profiles.error**2 * profiles.sources, weights=profiles.sources))
    if shape_noise is not None:
        profiles = profiles._replace(error=shape_noise / np.sqrt(profiles.sources))

    stack, ratios = MeasuredStack.of(profiles), EfficiencyRatios.of(sources.all_redshifts)
    chi2 = (profiles.g_x / profiles.error) ** 2
    estimates = {
        **{f"response_{n}": Estimate(float(value)) for n, value in zip(bins, response, strict=True)},
        "selection_response": Estimate(selection_response),
        "shape_noise": Estimate(float(measured_noise)),
        "signal_to_noise": Estimate(stack.signal_to_noise),
        "cross_shear_probability": Estimate(stack.null_probability),
        "cross_shear_chi2_per_annulus": Estimate(float(chi2.mean()), (2 / len(chi2)) ** 0.5),
    }
    notes = [
        f"Measured {len(profiles.g_t)} annuli about the {lensing.center} centres of {len(selection.rows)} "
        f"clusters, from {profiles.sources.sum()} cluster-source pairs.",
        *sources.notes(),
        *selection.notes(),
        *_warnings(stack, ratios, bins, int(covered[apertures.lens].sum()) - len(profiles.g_t)),
    ]

    def by_bin(kind: str, rows: Floats) -> Columns:
        return {f"{kind}_{number}": row for number, row in zip(bins, rows, strict=True)}

    profile_table = {
        "cluster": lenses.name[profiles.lens],
        "theta_arcmin": np.degrees(profiles.radius / apertures.distance[profiles.lens]) * 60,
        "g_t": profiles.g_t,
        "g_t_error": profiles.error,
        **by_bin("weight", profiles.weight.T),
        **by_bin("rescale", profiles.rescale.T),
        "g_x": profiles.g_x,
        "bootstrap_error": profiles.bootstrap_error,
        "sources": profiles.sources,
    }
    redshift_table = {"redshift": sources.redshifts.redshift, **by_bin("bin", sources.redshifts.counts)}
    ratio_table = {"redshift": ratios.redshift}
    for (nearer, farther), ratio in zip(pairwise(ratios.bins), ratios.ratio, strict=True):
        ratio_table[f"bin_{nearer}_over_{farther}"] = ratio
    return CalibrationStep(
        "shear",
        start,
        estimates,
        notes,
        lambda: shear_figure(profiles, stack, ratios),
        tables={"stack": stack._asdict(), "efficiency_ratios": ratio_table, "left_out": selection.table()},
        parts=_parts_that_hold(start, lensing),
        lensing=lensing.model_dump(exclude_none=True, exclude_unset=True),
        lensing_tables={_PROFILES_FILE: profile_table, _REDSHIFTS_FILE: redshift_table},
    )


def _new_lensing(
    start: StepInput, redshifts: SourceRedshifts, center: str | None, inner_radius: float | None
) -> DesLensingManifest:
    earlier = start.manifest.des_lensing
    keys = {
        "profiles": _PROFILES_FILE,
        "source_redshifts": written_entry(_REDSHIFTS_FILE, [(redshifts.redshift, redshifts.counts)]),
        "center": center or (earlier.center if earlier else "optical"),
        "photo_z": earlier.photo_z if earlier else "dnf",
        "inner_radius": (earlier.inner_radius if earlier else 0.5) if inner_radius is None else inner_radius,
    }
    return validated(DesLensingManifest, keys, "calibrate shear")


def _parts_that_hold(start: StepInput, lensing: DesLensingManifest) -> dict[str, Any]:
    """Of the dataset's own calibration, what applies to the new centre and inner radius."""
    earlier, parts = start.manifest.des_lensing, {}
    if earlier and earlier.center == lensing.center:
        parts = dict(start.own_parts)
        if earlier.inner_radius != lensing.inner_radius:
            parts.pop("mass_bias", None)
    fitted = start.folder / RECORDS / f"miscentering_{lensing.center}.yaml"
    return (read_yaml(fitted) if fitted.exists() else {}) | parts


def _check_signs(sums: ShearSums, sources: SourceCatalogue) -> None:
    significance = dict(zip(("e_1", "e_2"), sums.component_significance(), strict=True))
    if wrong := [name for name, value in significance.items() if value < WRONG_SIGN]:
        keys = [f"flip_{name}" for name in wrong]
        remedy = (f"'{key}: {'false' if getattr(sources.description, key) else 'true'}'" for key in keys)
        raise InputError(
            f"{sources.path}: {' and '.join(wrong)} would align the sources radially, at "
            f"{-min(significance.values()):.0f} sigma, so the sign convention differs; "
            f"set {' and '.join(remedy)}"
        )


def _check_responses(profiles: Profiles, response: Floats, sources: SourceCatalogue) -> None:
    column = ", ".join(sources.description.columns.response)
    (low, high), in_use = MEAN_RESPONSE_RANGE, profiles.rescale.any(axis=0)
    for number, mean, used in zip(sources.redshifts.bins, response, in_use, strict=True):
        if used and mean != 0 and not low < mean < high:
            raise InputError(
                f"{sources.path}: the mean of '{column}' in bin {number} is {mean:.3g}; is it a response?"
            )
    if unfit := np.sum((profiles.weight < 0).any(axis=1) | ~profiles.weight.any(axis=1)):
        raise InputError(
            f"{sources.path}: in {unfit} annuli, '{column}' does not sum to above 0; "
            "use a smooth response, or set 'average_response: true'"
        )
    if not profiles.error.all():
        raise InputError(f"{sources.path}: the ellipticities have no scatter; check 'columns.e_1' and 'e_2'")


def _warnings(stack: MeasuredStack, ratios: EfficiencyRatios, bins: list[int], empty: int) -> list[str]:
    notes = [f"Annuli of those clusters that have no sources: {empty}."] * bool(empty)
    if stack.signal_to_noise < 3:
        notes.append(
            "WARNING: no tangential shear is detected; "
            "check the centres, and whether e_1 and e_2 are swapped."
        )
    if stack.null_probability < _FAILED_NULL:
        notes.append(
            "WARNING: the cross shear is not 0; check the ellipticities' axes, and for additive bias."
        )
    for number, median, turning in zip(ratios.bins, ratios.median, ratios.turning_redshift, strict=False):
        if number in bins and turning < median:
            notes.append(
                f"WARNING: bin {number} is used up to z = {median:.2f}, but its efficiency over the next "
                f"bin's stops falling at {turning:.2f}, so the tail of its n(z) matters."
            )
    return notes
