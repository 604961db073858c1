"""Rebuild the likelihood that a chain sampled, from the chain's own header."""

from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from spt_des_likelihood.blinding.offsets import by_name, foreign_spellings, with_values
from spt_des_likelihood.chains.chain import Chain
from spt_des_likelihood.chains.header import RECORD_SECTION
from spt_des_likelihood.cosmology.parameters import SECTION as COSMOLOGY
from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.dataset.digests import data_digest
from spt_des_likelihood.dataset.folder import read_dataset
from spt_des_likelihood.errors import InputError, blaming
from spt_des_likelihood.likelihood.full import ClusterLikelihood
from spt_des_likelihood.likelihood.parameters import known_parameters
from spt_des_likelihood.likelihood.settings import Settings
from spt_des_likelihood.likelihood.stacked.full import AllSettings, AverageProfileLikelihood
from spt_des_likelihood.model.population import Parameters

#: A chain's ln L must be reproduced this well, which allows for another version's quadrature.
_TOLERANCE = 0.3
#: The part of an `Evaluation` that each stage reports.
_OUR_LIKELIHOODS = {
    "abundance": "abundance",
    "mass_calibration": "mass_calibration",
    "average_profiles": "mass_calibration",
}


def our_values(chain: Chain, likelihood: ClusterLikelihood, row: int | None) -> Parameters:
    """`Chain.values_at`, less those of other probes. They are true values, even if it is blinded."""
    known, values = known_parameters(likelihood.dataset.survey), chain.values_at(row)
    if chain.blinding:
        values = with_values(values, chain.blinding.reveal(by_name(values)).values)
    return {
        section: {name: value for name, value in values[section].items() if name in known[section]}
        for section in values.keys() & known
    }


def likelihood_of(chain: Chain, dataset: Path | None = None) -> ClusterLikelihood:
    """`dataset` is for when the chain's own has moved. One that the chain was not run on is refused."""
    if chain.blinded_by and not chain.blinding:
        raise InputError(f"{chain.path} is blinded; name its key with --key")
    modules = chain.options.get("pipeline", "modules", fallback="").split()
    stages, options = dict[str, str](), dict[str, str]()
    for module in filter(chain.options.has_section, modules):
        section = chain.options[module]
        if (stem := Path(section.get("file", "")).stem).startswith("spt_des_"):
            stages[module] = stem.removeprefix("spt_des_")
            options |= {name: value.strip("'\" ") for name, value in section.items() if value}
    if "dataset" not in options:
        raise InputError(f"{chain.path}: the chain is not from this package's stages")
    options.pop("blinding_key", None)  # the chain's points are revealed one by one, in `our_values`
    with blaming(f"{chain.path} (--dataset names the data, if they have moved)"):
        data = read_dataset(folder := dataset or options["dataset"])
        if data.survey.manifest.blind and chain.options.get(RECORD_SECTION, "key", fallback="none") == "none":
            raise InputError("the dataset is blind, and the chain was run without a key")
        is_blind, data = data.survey.manifest.blind, _marked(data, blind=False)
        stacked = "average_profiles" in stages.values()
        known = (AllSettings if stacked else Settings).model_fields
        likelihood = (AverageProfileLikelihood if stacked else ClusterLikelihood)(
            data, **{name: options[name] for name in options.keys() & known}
        )
        if len(stages) == len(modules):
            summed = chain.options.get("pipeline", "likelihoods", fallback=" ".join(stages.values())).split()
            is_own = all(_reproduces(chain, likelihood, row, summed) for row in chain.draw_rows(3))
        else:  # another probe's share of ln L cannot be recomputed here
            is_own = _has_digest(chain, _marked(likelihood.dataset, blind=is_blind))
        if not is_own:
            raise InputError(f"the chain was run on another dataset than {folder} now holds")
    if foreign := foreign_spellings(chain.start.get(COSMOLOGY, ())):
        raise InputError(f"{chain.path}: only another module can rebuild a cosmology from '{foreign[0]}'")
    return likelihood


def _marked(dataset: Dataset, *, blind: bool) -> Dataset:
    return replace(dataset, survey=dataset.survey.changed(blind=blind))


def _reproduces(chain: Chain, likelihood: ClusterLikelihood, row: int, summed: list[str]) -> bool:
    result = likelihood(our_values(chain, likelihood, row))
    found = sum(getattr(result, part) for name, part in _OUR_LIKELIHOODS.items() if name in summed)
    if chain.blinding:
        found += chain.blinding.reveal(by_name(chain.values_at(row))).ln_weight()
    return bool(abs(found - chain.ln_likelihood[row]) < _TOLERANCE)


def _has_digest(chain: Chain, dataset: Dataset) -> bool:
    """A digest can be compared only within one version of the package."""
    made_by, digest = (chain.options.get(RECORD_SECTION, key, fallback="") for key in ("version", "data"))
    return made_by != version("spt_des_likelihood") or digest == data_digest(dataset)
