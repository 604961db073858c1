"""Digests of everything that decides a chain, so that it is never resumed from other inputs."""

from importlib.metadata import version
from typing import Any

from spt_des_likelihood.blinding.offsets import name_of
from spt_des_likelihood.chains.plugin_record import plugin_record
from spt_des_likelihood.dataset.digests import data_digest, digest, file_or_text, prior_files_digest
from spt_des_likelihood.stages.runs.known_runs import INPUT_OPTIONS

#: Options that say where things are or how fast they run. What they name has a digest of its own.
_PLACES = ("dataset", "blinding_key", "plugins", "chain", "threads")
#: Options of samplers that say only how long to run, where to begin or how often to report.
_MAY_CHANGE = (
    *("resume", "samples", "nsteps", "start_points", "max_iterations", "tolerance", "update_interval"),
    *("feedback", "multinest_outfile_root", "n_eff", "n_like_max", "verbose", "effective_size"),
)


def fingerprint(pipeline: Any, ini: Any) -> dict[str, str]:
    """The package's version, and a short digest each of the data, the priors, options, key and plugins."""
    analysis = pipeline.analysis
    priors = [
        (str(each), each.limits, str(each.prior)) if each.is_varied() else (str(each), each.start)
        for each in pipeline.parameters
    ]
    modules = [
        {name: file_or_text(text) for name, text in ini.items(module.name) if name not in _PLACES}
        for module in pipeline.modules
        if ini.has_section(module.name)
    ]
    listed = ini.get("runtime", "sampler", fallback="test").split()
    samplers = [(sampler, _sampler_options(ini, sampler, is_alone=len(listed) == 1)) for sampler in listed]
    summed = [ini.get("pipeline", name, fallback="").split() for name in ("likelihoods", "extra_output")]
    return {
        "version": version("spt_des_likelihood"),
        "data": data_digest(analysis.dataset),
        "priors": digest(priors),
        "prior_files": prior_files_digest(pipeline.parameters),
        "options": digest([modules, samplers, summed]),
        "key": pipeline.blinding.label if pipeline.blinding else "none",
        **plugin_record(analysis.plugins, map(name_of, pipeline.parameters)),
    }


def _sampler_options(ini: Any, sampler: str, *, is_alone: bool) -> dict[str, str]:
    """Those that decide its chain. Among several samplers, one's input may be yet to come."""
    given = dict(ini.items(sampler, defaults=False)) if ini.has_section(sampler) else {}
    # Stretch moves forget where they began, but the starts of a guided run decide which peaks it finds.
    kept = ("start_points",) if given.get("moves") == "guided" else ()
    return {
        name: file_or_text(text) if name == INPUT_OPTIONS.get(sampler) and is_alone else text
        for name, text in given.items()
        if name not in _MAY_CHANGE or name in kept
    }
