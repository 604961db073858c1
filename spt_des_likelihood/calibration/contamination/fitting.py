"""Fit the member contamination of B Table 3, and the same for each source bin (S Sec. 4.4.2)."""

import numpy as np
from scipy import stats
from tqdm import tqdm

from spt_des_likelihood.calibration.contamination.decomposition import Decomposition, Lenses
from spt_des_likelihood.calibration.contamination.figure import contamination_figure
from spt_des_likelihood.calibration.contamination.member_excess import Excess, excess_table, member_excess
from spt_des_likelihood.calibration.contamination.photo_z_counts import FIELD_RADIUS, PhotoZCounts
from spt_des_likelihood.calibration.inputs import Location, read_input
from spt_des_likelihood.calibration.lenses import CENTRE_COLUMNS, Selection
from spt_des_likelihood.calibration.pairs import Apertures
from spt_des_likelihood.calibration.source_catalogue import SourceCatalogue
from spt_des_likelihood.calibration.step import CalibrationStep, Estimate, rounded
from spt_des_likelihood.errors import InputError, blaming
from spt_des_likelihood.lensing.wide.miscentering import miscentering_radius
from spt_des_likelihood.lensing.wide.source_bins import (
    ANNULUS_WIDTH,
    AnnulusEdges,
    inverse_or_zero,
    rescale_factors,
)
from spt_des_likelihood.numerics.arrays import Mask

MIN_FIELD_SOURCES = 1000  # in each bin
MAX_CLUSTERS = 50_000  # whose histograms take 7 GB
_FAILED_CHECK = 0.001
_ALL_BINS = ""


def calibrate_contamination(
    dataset: Location,
    catalogue: Location,
    *,
    by_bin: bool = False,
    summed_regularisation: bool = False,
    seed: int = 0,
) -> CalibrationStep:
    """Fit the members' share of the sources, f_cl(radius, z, richness), to the photo-z (B Eq. 19 to 27).

    dataset: a folder or manifest. Its clusters that have shear profiles are fitted.
    catalogue: the YAML file that describes the sources, which must include blank sky.
    by_bin: fit each source bin too. Source-level data always get this.
    summed_regularisation: sum B Eq. 26 over the pairs of amplitudes, in place of its mean.
    seed: of the posterior samples.
    """
    start, sources = read_input(dataset), SourceCatalogue(catalogue)
    declared, lensing = start.lensing()
    if sources.redshifts.bins != sorted(lensing.sources.bins):
        raise InputError(
            f"{sources.path}: the bins are {sources.redshifts.bins}, but the dataset's are "
            f"{lensing.sources.bins}; list those under 'bins'"
        )
    selection, profiles = Selection(start), start.dataset.des_profiles
    selection.leave_out(~np.isin(selection.rows, profiles.cluster if profiles else []), "no shear profile")
    selection.need(*CENTRE_COLUMNS[declared.center])
    clusters = selection.clusters
    if len(clusters.name) > MAX_CLUSTERS:
        raise InputError(
            f"{start.path}: {len(clusters.name)} clusters have shear; fit a sample of up to {MAX_CLUSTERS}"
        )
    # The members' density falls steeply, so these rings are finer than the profiles'.
    annuli = AnnulusEdges(declared.inner_radius, width=ANNULUS_WIDTH / 2)
    apertures = Apertures(clusters, declared.center, annuli)
    counts = PhotoZCounts(sources, apertures, start.dataset.clusters, top=clusters.redshift.max() + 1)

    bin_weight = inverse_or_zero(rescale_factors(sources.redshifts, clusters.redshift)) ** 2
    _check_field(counts, bin_weight.any(axis=0), sources)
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

    core = miscentering_radius(lensing.calibration.miscentering, clusters)
    lenses, generator = Lenses(clusters.redshift, clusters.richness, core), np.random.default_rng(seed)
    with tqdm(desc="decomposition", unit="step", disable=None, leave=False) as bar, blaming(sources.path):
        fits = {
            name: Decomposition(each, lenses, summed=summed_regularisation).fit(generator, bar.update)
            for name, each in histograms.items()
        }
    excess = {name: member_excess(fit) for name, fit in fits.items()}

    estimates, tables, notes = {}, {"left_out": selection.table()}, []
    for name, fit in fits.items():
        prefix, errors, used = name and f"bin_{name}_", fit.errors(), histograms[name]
        for key, value in fit.model.named(fit.peak).items():
            estimates[prefix + key] = Estimate(value, errors[key])
        samples = [fit.model.named(each) for each in fit.samples]
        tables[f"{prefix}samples"] = {key: [each[key] for each in samples] for key in errors}
        tables[f"{prefix}model_free"] = excess_table(excess[name])
        notes.append(
            f"{f'Bin {name}' if name else 'All bins'}: {len(np.unique(used.lens))} clusters with "
            f"{used.counts.sum():.0f} effective sources; {_model_free_verdict(excess[name])}."
        )
    in_field = counts.field_sources.sum()
    notes.append(f"The field has {in_field} sources, over {FIELD_RADIUS:g} Mpc/h from any cluster.")
    if in_field < 2 * histograms[_ALL_BINS].counts.sum():
        notes.append("WARNING: so small a field adds noise that the errors leave out.")

    peaks = {name: rounded(dict(fit.model.contamination(fit.peak))) for name, fit in fits.items()}
    parts = start.own_parts | {"contamination": peaks.pop(_ALL_BINS)}
    parts.pop("contamination_by_bin", None)
    if peaks:
        parts["contamination_by_bin"] = peaks
    curves = {f"bin {name}" if name else "all bins": fit for name, fit in fits.items()}
    return CalibrationStep(
        "contamination",
        start,
        estimates,
        [*notes, *sources.notes(), *selection.notes()],
        lambda: contamination_figure(curves, excess[_ALL_BINS], histograms[_ALL_BINS].edges),
        tables,
        parts,
    )


def _model_free_verdict(stacks: list[Excess]) -> str:
    if not stacks:
        return "WARNING: too few sources lie far behind the clusters for the model-free check"
    chi2 = sum(((each.fraction - each.model_fraction) / each.error) ** 2 for each in stacks)
    probability = stats.chi2.sf(chi2, len(stacks))
    verdict = "; WARNING: they disagree, so see the figure" * bool(probability < _FAILED_CHECK)
    return f"the model-free check has chi2 = {chi2:.1f} for {len(stacks)} stacks{verdict}"


def _check_field(counts: PhotoZCounts, in_use: Mask, sources: SourceCatalogue) -> None:
    for number, found, used in zip(sources.redshifts.bins, counts.field_sources, in_use, strict=True):
        if used and found < MIN_FIELD_SOURCES:
            raise InputError(
                f"{sources.path}: bin {number} has {found} sources over {FIELD_RADIUS:g} Mpc/h from every "
                f"cluster, and the field's P(z) needs {MIN_FIELD_SOURCES}; add blank sky to the catalogue"
            )
