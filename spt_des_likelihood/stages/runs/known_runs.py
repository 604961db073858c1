"""Which runs are known to be right. Any other is refused before it has touched a file."""

import contextlib
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
from cosmosis.runtime import Inifile, Parameter

from spt_des_likelihood.blinding.offsets import Weighting, name_of
from spt_des_likelihood.chains.files import files_of
from spt_des_likelihood.chains.header import Header, read_header
from spt_des_likelihood.chains.rows import INPUT_LAYOUT, SAMPLERS, layout_of
from spt_des_likelihood.chains.unblinding import blinding_of
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.stages.internals import is_smp

#: The others place their points by the blinded values, so what they find would depend on the key.
_BLINDABLE = (*SAMPLERS, "maxlike", "list", "test")
#: The option that names the chain from which a sampler takes its points.
INPUT_OPTIONS = {"importance": "input", "list": "filename", "emcee": "start_points"}
_PROBES = 50


def check_sampler(pipeline: Any, ini: Any, sampler: str, pool: Any) -> None:
    if sampler == "metropolis" and is_smp(pool):
        raise InputError("the metropolis sampler does not support the --smp flag; use --mpi")
    if sampler == "fisher" and pipeline.our_likelihoods:
        raise InputError(
            "the fisher sampler needs a data vector, which a catalogue of clusters lacks; "
            "use 'spt-des fit', or 'spt-des fit --forecast'"
        )
    if pipeline.blinding and sampler not in _BLINDABLE:
        raise InputError(f"the {sampler} sampler cannot be blinded; use one of: {', '.join(_BLINDABLE)}")
    if pipeline.blinding and ini.getboolean(sampler, "add_to_likelihood", fallback=False):
        raise InputError(
            f"[{sampler}] add_to_likelihood cannot be blinded; put both likelihoods in the pipeline"
        )


def weighting_for(ini: Any, sampler: str) -> Weighting:
    if sampler != "maxlike":
        return "density"
    return "prior" if ini.getboolean(sampler, "max_posterior", fallback=False) else "none"


def input_of(ini: Any, sampler: str) -> Path | None:
    name = ini.get(sampler, INPUT_OPTIONS[sampler], fallback="") if sampler in INPUT_OPTIONS else ""
    return Path(name) if name else None


def check_input(pipeline: Any, ini: Any, sampler: str) -> dict[str, str]:
    """Points taken from a chain must be blinded just as this pipeline is, or not at all.

    Returns what the run's record must say of that chain.
    """
    if sampler == "emcee" or not (path := input_of(ini, sampler)):  # its points are only starts
        return {}
    header = read_header(files_of(path)[0])
    if header.is_blinded and not pipeline.blinding:
        raise InputError(f"{path} is blinded, and this run is not; give its key, or unblind it first")
    if pipeline.blinding and not (header.is_blinded and _has_the_same_map(pipeline, header)):
        raise InputError(
            f"{path} is not blinded as this run is, so its points would be misread; start from a "
            "chain with this key, these other modules, and the same priors on the hidden parameters"
        )
    if sampler == "list" or not header.is_whole:
        return {}
    varied = {str(each).lower() for each in pipeline.varied_params}
    if differing := varied ^ set(header.columns[: header.varied]):
        raise InputError(
            f"'{min(differing)}' is varied in only one of {path} and this run, which no weights "
            "can make up for; run a chain of its own"
        )
    is_samples = header.metadata.get("sampler") in SAMPLERS
    return {INPUT_LAYOUT: json.dumps(layout_of(header.path))} if is_samples else {}


def _has_the_same_map(pipeline: Any, header: Header) -> bool:
    ours, theirs = pipeline.blinding, blinding_of(header, pipeline.analysis.settings.blinding_key)
    if theirs is None or theirs.label != ours.label or set(theirs.hidden) != set(ours.hidden):
        return False
    names = list(map(name_of, pipeline.varied_params))
    for unit in np.random.default_rng(0).random((_PROBES, len(names))):
        shown = dict(zip(names, pipeline.denormalize_vector(unit), strict=True))
        found, expected = theirs.reveal(shown).values, ours.reveal(shown).values
        if not np.allclose([found[name] for name in expected], list(expected.values()), rtol=1e-9, atol=0):
            return False
    return True


def check_header(pipeline: Any, ini: Any, values: Any, overrides: Any) -> None:
    """CosmoSIS writes a chain's header from the run's arguments, which need not be the pipeline's."""
    remedy = "so the chain's header would be wrong; give run_cosmosis what the pipeline was built from"
    for section in ("pipeline", *(module.name for module in pipeline.modules)):
        given, own = (
            dict(each.items(section)) if each.has_section(section) else {} for each in (ini, pipeline.options)
        )
        if given | {"chain": ""} != own | {"chain": ""}:
            raise InputError(f"[{section}] differs between the run's ini and the pipeline's, {remedy}")
    with contextlib.redirect_stdout(io.StringIO()):
        written = Inifile(pipeline.values_filename, override=overrides) if values is None else Inifile(values)
    stated = {name_of(each): each for each in Parameter.load_parameters(written, pipeline.priors_files)}
    for each in pipeline.parameters:
        if (other := stated.get(name_of(each))) is None:
            is_same = name_of(each) not in pipeline.analysis.given  # a module may have made it
        else:
            is_same = other.limits == each.limits if each.is_varied() else other.start == each.start
        if not is_same:
            raise InputError(f"{each} differs between the run's values and the pipeline's, {remedy}")
