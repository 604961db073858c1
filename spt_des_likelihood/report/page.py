"""Put the checks and figures for a chain on one self-contained page."""

import base64
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from spt_des_likelihood.blinding.offsets import is_derived
from spt_des_likelihood.chains.chain import Chain
from spt_des_likelihood.cosmology.parameters import COSMOLOGY
from spt_des_likelihood.dataset.catalogue import DES, RICHNESS
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.likelihood.assembly import Likelihood
from spt_des_likelihood.likelihood.settings import Settings
from spt_des_likelihood.likelihood.stacked.settings import StackSettings
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.report import checks, figures
from spt_des_likelihood.report.average_profiles import ProfileReport
from spt_des_likelihood.report.stacks import predicted_shear, shear_stacks, shear_tensions
from spt_des_likelihood.stages.replay import Replay

_OUTLIERS = 10


def write_report(chains: Sequence[Chain], replay: Replay, folder: Path, *, replicates: int) -> None:
    """Write index.html, and each figure as PNG and PDF. The goodness of fit is the first's `replay`."""
    if len({chain.blinded_by for chain in chains}) > 1:
        raise InputError(
            "side by side, these chains would mislead, or show the offsets; all must be blinded by one key, "
            "for one dataset and the same other modules, or none of them"
        )
    labels, blinded = [chain.path.stem for chain in chains], bool(chains[0].blinded_by)
    if len(set(labels)) < len(labels):
        labels = [str(chain.path) for chain in chains]
    likelihood, central = replay.likelihood, replay.state(None)
    dataset, states = likelihood.dataset, []
    for state in map(replay.state, chains[0].draw_rows(replicates)):  # the wide survey's curves are large
        states.append(
            state._replace(curves={name: each for name, each in state.curves.items() if name != DES})
        )

    mocks = checks.replicate(likelihood, states)
    counts = checks.count_checks([dataset, *mocks])
    plain = Settings(accuracy=likelihood.settings.accuracy)  # the mocks are of the variant already
    residuals = [
        checks.relation_residuals(each, central, RICHNESS in likelihood.follow_up)
        for each in itertools.chain([likelihood], (Likelihood(mock, plain) for mock in mocks))
    ]
    scatter = checks.residual_checks(residuals)
    shear = predicted_shear(likelihood, states)
    stacks = shear_stacks(dataset, shear)
    tensions = {
        "richness": checks.richness_tensions(likelihood, central),
        "shear": shear_tensions(dataset, shear),
    }

    drawn = {
        "triangle": figures.triangle(chains, labels, likelihood.plugins),
        "counts": figures.histograms(counts, columns=2, logarithmic=True),
        "residuals": figures.histograms(scatter, columns=4, logarithmic=False),
    } | ({"shear": figures.shear(stacks)} if stacks else {})
    if not blinded:  # it shows masses, and the relations' amplitudes
        lines = [checks.pivot_relations(likelihood.observables, each) for each in (central, *states)]
        drawn["relations"] = figures.relations(residuals[0], lines, dataset.survey.manifest.mass_definition)
    profiles = None
    if isinstance(likelihood.settings, StackSettings):
        profiles = ProfileReport(likelihood, [central, *states])
        if not blinded:  # radii over R200c would give the masses away
            drawn |= profiles.figures()
    for name, figure in drawn.items():
        if blinded:
            figures.mark_blinded(figure)
        figures.save(figure, folder, name)

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = templates.get_template("page.html").render(
        dataset=dataset,
        labels=labels,
        blinded=blinded,
        constraints=_constraints(chains),
        chains=list(zip(labels, chains, strict=True)),
        replicates=replicates,
        p_values=[(each.title, each.p_value) for group in (counts, stacks, scatter) for each in group],
        profiles=profiles,
        outliers=_outliers(tensions),
        images={name: base64.b64encode((folder / f"{name}.png").read_bytes()).decode() for name in drawn},
    )
    (folder / "index.html").write_text(page, encoding="utf-8")


def _constraints(chains: Sequence[Chain]) -> dict[str, list[str]]:
    """For each parameter, a cell for each chain, with its shift in units of the first chain's error."""
    first, results = chains[0], [chain.moments() for chain in chains]

    def is_comparable(name: str, chain: Chain) -> bool:
        """The blinding of a derived parameter depends on which cosmological ones are hidden."""
        section, _, key = name.partition("--")
        if not (chain.blinding and first.blinding):
            return True
        if not is_derived((section, key)):  # that of a plugin's parameter depends on its declaration
            reaches = {each.reaches.get((section, key)) for each in (chain.blinding, first.blinding)}
            return name not in results[0] or len(reaches) == 1
        differing = set(chain.blinding.hidden) ^ set(first.blinding.hidden)
        is_varied = all(name in each.names[: each.varied] for each in (chain, first))
        return is_varied or not any(each[0] == COSMOLOGY for each in differing)

    def cell(name: str, chain: Chain, result: dict[str, Any]) -> str:
        if name not in result:
            return ""
        mean, error = result[name]
        digits = int(np.clip(1 - np.floor(np.log10(error)), 0, 14)) if error > 0 else 4
        text = f"{mean:.{digits}f} ± {error:.{digits}f}"
        if not is_comparable(name, chain):
            return f"{text} (blinded differently)"
        if result is not results[0] and results[0].get(name, (0, 0))[1] > 0:
            text += f" ({(mean - results[0][name][0]) / results[0][name][1]:+.2f} sigma)"
        return text

    return {
        name: [cell(name, *each) for each in zip(chains, results, strict=True)]
        for chain in chains
        for name in chain.names
    }


def _outliers(tensions: dict[str, Floats]) -> list[tuple[int, str, float]]:
    """The largest tensions, each after its cluster's row and the name of its measurement."""
    found = [
        (abs(tension), row, name, tension)
        for name, column in tensions.items()
        for row, tension in enumerate(column)
        if tension
    ]
    return [each[1:] for each in sorted(found, reverse=True)[:_OUTLIERS]]
