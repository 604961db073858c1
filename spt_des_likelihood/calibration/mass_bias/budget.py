"""Turn realisations of the systematics into B Table 4 and the error budget of B Fig. 10."""

from pathlib import Path

import numpy as np
from tqdm import tqdm

from spt_des_likelihood.calibration.inputs import Location, read_input
from spt_des_likelihood.calibration.mass_bias.figure import mass_bias_figure
from spt_des_likelihood.calibration.mass_bias.halo_observables import (
    POWER_LAW_PARAMETERS,
    SECTIONS,
    Relations,
)
from spt_des_likelihood.calibration.mass_bias.lensing_masses import LN_RATIOS, RelationFit
from spt_des_likelihood.calibration.mass_bias.maps import MapFile
from spt_des_likelihood.calibration.mass_bias.realisations import Experiment
from spt_des_likelihood.calibration.mass_bias.systematics import EFFECTS, Uncertainties
from spt_des_likelihood.calibration.step import CalibrationStep, Estimate, rounded
from spt_des_likelihood.dataset.calibration import MassBias, read_calibration
from spt_des_likelihood.dataset.manifest import DesLensingManifest
from spt_des_likelihood.dataset.profiles import ShearProfiles
from spt_des_likelihood.dataset.values import read_values
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.lensing.wide.source_bins import inverse_or_zero
from spt_des_likelihood.mocks.draw import DEFAULT_TRUTH
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.observables.wide_lensing import BARYON_ERROR
from spt_des_likelihood.parameters import Parameters

MIN_REALISATIONS, MAX_REALISATIONS = 100, 100_000
_IMPLAUSIBLE_LN_BIAS = 0.25
#: Each effect's own share of the budget takes this fraction of the realisations.
_BUDGET_SHARE = 0.2
_SYNTHETIC = "The mass bias is from SYNTHETIC halos, not a simulation: it is for tests, not for real data."


def calibrate_mass_bias(
    dataset: Location,
    maps: Location,
    systematics: Location,
    *,
    values: Parameters | None = None,
    realisations: int = 400,
    seed: int = 0,
) -> CalibrationStep:
    """Fit the mean and scatter of ln M_WL, given mass and redshift, to simulated halos (B Eq. 36 to 38).

    dataset: a folder or manifest with shear profiles, whose sources and shear model are used.
    maps: an HDF5 file of the halos' surface densities; see docs/calibration.md.
    systematics: a YAML file of the errors on the n(z) and the shear.
    values: the halos' richness and SZ relations, as `read_values` gives; by default, those of the mocks.
    realisations: how many times to draw all the systematics.
    seed: of every draw.
    """
    if not MIN_REALISATIONS <= realisations <= MAX_REALISATIONS:
        raise InputError(
            f"there are {realisations} realisations; ask for {MIN_REALISATIONS} to {MAX_REALISATIONS}"
        )
    start = read_input(dataset)
    declared, lensing = start.lensing()
    uncertain, file = Uncertainties(Path(systematics), start), MapFile(Path(maps))
    if file.attributes.mass_definition != start.manifest.mass_definition:
        raise InputError(
            f"{file.path}: the masses are M{file.attributes.mass_definition} and the dataset's are "
            f"M{start.manifest.mass_definition}; give those, and say so in the attribute 'mass_definition'"
        )
    if not (profiles := start.dataset.des_profiles) or not len(profiles.cluster):
        raise InputError(f"{start.path}: there are no shear profiles; run `calibrate shear` first")
    generator = np.random.default_rng(seed)
    experiment = Experiment(file, lensing, _bin_density(profiles), uncertain, _relations(values), generator)

    few = round(_BUDGET_SHARE * realisations)
    runs = realisations + few * len(EFFECTS)
    with tqdm(total=runs, desc="realisations", disable=None, leave=False) as progress:
        fits = experiment.run(EFFECTS, realisations, generator, progress)
        alone = {name: experiment.run([name], few, generator, progress) for name in EFFECTS}
    budget = {name: each.ln_ratio[:, :-1].std(axis=0) for name, each in alone.items()}
    table, total = _as_table(file.snapshots, fits), fits.ln_ratio[:, :-1].std(axis=0)
    budget["baryons"] = np.full(len(total), BARYON_ERROR["bias_1"])
    budget["total"] = np.hypot(total, budget["baryons"])

    labels = [f"z={redshift:g}" for redshift in table.redshifts]

    def by_snapshot(name: str, errors: list[float]) -> dict[str, Estimate]:
        values = getattr(table, name)
        return {f"{name}({z})": Estimate(*pair) for z, *pair in zip(labels, values, errors, strict=True)}

    estimates = {
        **by_snapshot("ln_bias", total.tolist()),
        "mass_slope": Estimate(table.mass_slope, table.mass_slope_error),
        **by_snapshot("ln_variance", table.ln_variance_error),
        "variance_slope": Estimate(table.variance_slope, table.variance_slope_error),
    }
    notes = [
        f"{'The error on ln_bias':20}" + "".join(f"{label:>10}" for label in labels),
        *(f"  {name:18}" + "".join(f"{error:10.4f}" for error in errors) for name, errors in budget.items()),
        f"Fitted {len(file.mass)} maps of {file.halo.max() + 1} halos, in {realisations} realisations.",
        f"The maps were taken to have omega_m = {file.attributes.omega_m:g}.",
        *uncertain.notes,
        *_warnings(file, table, experiment.fitted_share, start.dataset.clusters.redshift[profiles.cluster]),
    ]
    by_map = {"redshift": file.redshift, "mass": file.mass, "ln_ratio": experiment.central.mean}
    return CalibrationStep(
        "mass_bias",
        start,
        estimates,
        notes,
        lambda: mass_bias_figure(table, budget, _published(declared, start.path), file.attributes.synthetic),
        tables={"budget": {"redshift": file.snapshots, **budget}, "maps": by_map},
        parts=start.own_parts | {"mass_bias": rounded(table.model_dump())},
        heading=f"# {_SYNTHETIC}\n" * file.attributes.synthetic,
    )


def _published(lensing: DesLensingManifest, path: Path) -> MassBias:
    """The column of B Table 4 that is nearest to this dataset, to draw beside its own."""
    nearest = {"calibration": None, "inner_radius": 0.5 if lensing.inner_radius < 0.65 else 0.8}
    return read_calibration(lensing.model_copy(update=nearest), path).mass_bias


def _relations(values: Parameters | None) -> Relations:
    values = read_values(DEFAULT_TRUTH) if values is None else values
    for section in SECTIONS:
        given = values.get(section, {})
        if not set(POWER_LAW_PARAMETERS) <= set(given) or not given["scatter"] > 0:
            raise InputError(
                f"the values need [{section}] with {', '.join(POWER_LAW_PARAMETERS)}, the last above 0"
            )
    return Relations({section: values[section] for section in SECTIONS})


def _bin_density(profiles: ShearProfiles) -> Floats:
    """Each bin's sum of response times weight, over that of the bin which most clusters use."""
    sums = np.zeros((profiles.cluster.max() + 1, profiles.weight.shape[1]))
    np.add.at(sums, profiles.cluster, profiles.weight * profiles.rescale**2)
    reference = sums[:, np.argmax((sums > 0).sum(axis=0))] @ (sums > 0)
    return np.divide(sums.sum(axis=0), reference, out=np.zeros(len(reference)), where=reference > 0)


def _as_table(redshifts: Floats, fits: RelationFit) -> MassBias:
    """B Eq. 38 keeps the first two principal components of the realisations' biases.

    They are stretched to carry all of the error at each redshift, which they would otherwise understate.
    """
    (bias, variance), (bias_error, variance_error) = np.mean(fits, axis=1), np.std(fits, axis=1)
    _, spread, axes = np.linalg.svd(fits.ln_ratio[:, :-1] - bias[:-1], full_matrices=False)
    components = np.pad(spread[:, None] * axes, ((0, 1), (0, 0)))[:2] / np.sqrt(len(fits.ln_ratio))
    components *= bias_error[:-1] * inverse_or_zero(np.hypot(*components))
    components *= np.where(components.sum(axis=1) > 0, [-1, 1], [1, -1])[:, None]  # the signs of B Table 4
    return MassBias(
        redshifts=redshifts.tolist(),
        ln_bias=bias[:-1].tolist(),
        bias_error_1=components[0].tolist(),
        bias_error_2=components[1].tolist(),
        mass_slope=1 + bias[-1],
        mass_slope_error=bias_error[-1],
        ln_variance=variance[:-1].tolist(),
        ln_variance_error=variance_error[:-1].tolist(),
        variance_slope=variance[-1],
        variance_slope_error=variance_error[-1],
    )


def _warnings(file: MapFile, table: MassBias, fitted: Floats, lens_redshift: Floats) -> list[str]:
    notes = []
    if fitted.min() < 0.9995:
        low, high = np.exp(LN_RATIOS[[0, -1]])
        shares = ", ".join(f"{1 - share:.1%}" for share in fitted)
        notes.append(
            f"Left out, M_WL not within {low:.2f} to {high:.1f} times the mass: {shares} of each snapshot."
        )
    first, last = file.snapshots[[0, -1]]
    if outside := np.mean((lens_redshift < first - 0.05) | (lens_redshift > last + 0.05)):
        notes.append(
            f"WARNING: {outside:.0%} of the annuli are outside the snapshots' redshifts, "
            "and get the nearest's bias."
        )
    if max(map(abs, table.ln_bias)) > _IMPLAUSIBLE_LN_BIAS:
        notes.append("WARNING: so large a bias suggests comoving lengths, or a missing h, in the maps.")
    if file.attributes.synthetic:
        notes.append(_SYNTHETIC)
    return notes
