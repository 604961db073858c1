"""`calibrate contamination`: B Table 3, and the same for each source bin (S Sec. 4.4.2)."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from tqdm import tqdm

from spt_des_likelihood.calibration.contamination.decomposition import Decomposition, DecompositionFit, Lenses
from spt_des_likelihood.calibration.contamination.figure import contamination_figure
from spt_des_likelihood.calibration.contamination.member_excess import Excess, member_excess
from spt_des_likelihood.calibration.contamination.photo_z_counts import FIELD_RADIUS, PhotoZCounts
from spt_des_likelihood.calibration.inputs import Location, read_input
from spt_des_likelihood.calibration.lenses import CENTRE_COLUMNS, Selection, centres_of, fiducial_distance
from spt_des_likelihood.calibration.pairs import Apertures
from spt_des_likelihood.calibration.source_catalogue import SourceCatalogue
from spt_des_likelihood.calibration.step import CalibrationStep, Columns, Estimate, rounded
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.errors import InputError, blaming
from spt_des_likelihood.lensing.wide.miscentering import miscentering_radius
from spt_des_likelihood.lensing.wide.source_bins import (
    ANNULUS_WIDTH,
    AnnulusEdges,
    inverse_or_zero,
    rescale_factors,
)
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.numerics.sphere import Positions

MIN_FIELD_SOURCES = 1000  # in each bin
MAX_CLUSTERS = 50_000  # whose histograms take 7 GB
_FAILED_CHECK = 0.001
_ALL_BINS = ""


class _Result(NamedTuple):
    fit: DecompositionFit
    excess: list[Excess]

    def calibration(self) -> dict[str, Any]:
        return rounded(dict(self.fit.model.contamination(self.fit.peak)))

    def sample_table(self) -> Columns:
        rows = [self.fit.model.named(sample) for sample in self.fit.samples]
        return {name: [row[name] for row in rows] for name in rows[0]}

    def excess_table(self) -> Columns:
        return {name: [getattr(each, name) for each in self.excess] for name in Excess._fields[:-2]}

    def check(self) -> str:
        if not self.excess:
            return "WARNING: too few sources lie far behind the clusters for the model-free check"
        chi2 = sum(((each.fraction - each.model_fraction) / each.error) ** 2 for each in self.excess)
        probability = stats.chi2.sf(chi2, len(self.excess))
        verdict = "; WARNING: they disagree, so see the figure" * bool(probability < _FAILED_CHECK)
        return f"the model-free check has chi2 = {chi2:.1f} for {len(self.excess)} stacks{verdict}"


def calibrate_contamination(
    dataset: Location,
    catalogue: Location,
    *,
    by_bin: bool = False,
    summed_regularisation: bool = False,
    seed: int = 0,
) -> CalibrationStep:
    """Fit the contamination of the clusters that have shear profiles; with `by_bin`, in each bin too."""
    start, sources = read_input(dataset), SourceCatalogue(catalogue)
    declared, lensing = start.lensing()
    if sources.redshifts.bins != sorted(lensing.sources.bins):
        raise InputError(
            f"{sources.path}: the bins are {sources.redshifts.bins}, but the dataset's are "
            f"{lensing.sources.bins}; list those under 'bins'"
        )
    everyone, profiles = start.dataset.clusters, start.dataset.des_profiles
    selection = Selection(everyone, start.path)
    selection.leave_out(~np.isin(selection.rows, profiles.cluster if profiles else []), "no shear profile")
    selection.need(*CENTRE_COLUMNS[declared.center])
    clusters = selection.clusters
    if len(clusters.name) > MAX_CLUSTERS:
        raise InputError(
            f"{start.path}: {len(clusters.name)} clusters have shear; fit a sample of up to {MAX_CLUSTERS}"
        )
    # The members' density falls steeply, so these rings are finer than the profiles'.
    annuli = AnnulusEdges(declared.inner_radius, width=ANNULUS_WIDTH / 2)
    apertures = Apertures(centres_of(clusters, declared.center), clusters.redshift, annuli)
    counts = PhotoZCounts(sources, apertures, *_discs_to_avoid(everyone), top=clusters.redshift.max() + 1)

    bin_weight = inverse_or_zero(rescale_factors(sources.redshifts, clusters.redshift)) ** 2
    _check_field(counts, bin_weight, sources)
    choices = {_ALL_BINS: bin_weight}
    for place, number in enumerate(sources.redshifts.bins if by_bin or lensing.bins_apart else []):
        choices[str(number)] = bin_weight * (np.arange(bin_weight.shape[1]) == place)
    histograms = {name: counts.histograms(weight) for name, weight in choices.items()}
    covered = np.isin(np.arange(len(clusters.name)), histograms[_ALL_BINS].lens)
    sources.check_coverage(covered)
    selection.leave_out(~covered, "no sources")
    if unused := [name for name, each in histograms.items() if not len(each.lens)]:
        raise InputError(
            f"{sources.path}: no cluster has sources of bin {unused[0]} behind it; remove that bin"
        )

    lenses = Lenses(
        clusters.redshift, clusters.richness, miscentering_radius(lensing.calibration.miscentering, clusters)
    )
    generator, results = np.random.default_rng(seed), {}
    with (
        tqdm(desc="decomposition", unit="step", disable=None, leave=False) as progress,
        blaming(sources.path),
    ):
        for name, each in histograms.items():
            fit = Decomposition(each, lenses, summed=summed_regularisation).fit(generator, progress.update)
            results[name] = _Result(fit, member_excess(fit))

    estimates, tables, notes = {}, {"left_out": selection.table()}, []
    for name, result in results.items():
        prefix, errors = name and f"bin_{name}_", result.fit.errors()
        for key, value in result.fit.model.named(result.fit.peak).items():
            estimates[prefix + key] = Estimate(value, errors[key])
        tables |= {f"{prefix}samples": result.sample_table(), f"{prefix}model_free": result.excess_table()}
        used = histograms[name]
        notes.append(
            f"{f'Bin {name}' if name else 'All bins'}: {len(np.unique(used.lens))} clusters with "
            f"{used.counts.sum():.0f} effective sources; {result.check()}."
        )
    notes.append(
        f"The field has {counts.field_sources.sum()} sources, over {FIELD_RADIUS:g} Mpc/h from any cluster."
    )
    if counts.field_sources.sum() < 2 * histograms[_ALL_BINS].counts.sum():
        notes.append("WARNING: so small a field adds noise that the errors leave out.")

    parts = start.own_parts | {"contamination": results[_ALL_BINS].calibration()}
    parts.pop("contamination_by_bin", None)
    if len(results) > 1:
        parts["contamination_by_bin"] = {name: each.calibration() for name, each in results.items() if name}
    curves = {f"bin {name}" if name else "all bins": each.fit for name, each in results.items()}
    return CalibrationStep(
        "contamination",
        start,
        estimates,
        [*notes, *sources.notes(), *selection.notes()],
        lambda: contamination_figure(curves, results[_ALL_BINS].excess, histograms[_ALL_BINS].edges),
        tables,
        parts,
    )


def _discs_to_avoid(clusters: Clusters) -> tuple[Positions, Floats]:
    """About every cluster that has a position, lensed or not."""
    optical, sz = (np.array(centres_of(clusters, centre)) for centre in ("optical", "sz"))
    centres = np.where(np.isfinite(optical).all(axis=0), optical, sz)
    placed = np.isfinite(centres).all(axis=0)
    return Positions(*centres[:, placed]), FIELD_RADIUS / fiducial_distance(clusters.redshift[placed])


def _check_field(counts: PhotoZCounts, bin_weight: Floats, sources: SourceCatalogue) -> None:
    for number, found, used in zip(
        sources.redshifts.bins, counts.field_sources, bin_weight.any(axis=0), strict=True
    ):
        if used and found < MIN_FIELD_SOURCES:
            raise InputError(
                f"{sources.path}: bin {number} has {found} sources over {FIELD_RADIUS:g} Mpc/h from every "
                f"cluster, and the field's P(z) needs {MIN_FIELD_SOURCES}; add blank sky to the catalogue"
            )
