"""Run many trials, saving each as it finishes so that a killed run resumes."""

import hashlib
import json
from concurrent.futures import Executor, as_completed
from pathlib import Path

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from spt_des_likelihood.dataset.folder import BUILT_IN_SURVEY
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.observables.registry import declared_sections
from spt_des_likelihood.outputs import UNFINISHED, replace_text
from spt_des_likelihood.plugin_files import Plugins
from spt_des_likelihood.stages.posterior import read_ini, read_prior, read_variant
from spt_des_likelihood.validation.recipe import Recipe
from spt_des_likelihood.validation.trial import TRIAL_TYPES, Trial, run_trial


def run_trials(recipe: Recipe, mode: str, count: int, folder: Path, executor: Executor | None) -> list[Trial]:
    """The trials with seeds 0 to `count` - 1. Those that `folder` holds are not run again."""
    plugins = _plugins_of(recipe)
    declared_sections(plugins)  # a broken one must not claim the folder
    _claim(folder, _fingerprint(recipe, mode, plugins))
    paths = [folder / f"mock_{seed:05d}.json" for seed in range(count)]
    jobs = [
        (recipe, mode, seed, path, plugins.digests) for seed, path in enumerate(paths) if not path.exists()
    ]
    with tqdm(total=count, initial=count - len(jobs), unit="mock", mininterval=1) as progress:
        if executor is None:
            for job in jobs:
                _run_and_save(*job)
                progress.update()
        else:
            try:
                for future in as_completed([executor.submit(_run_and_save, *job) for job in jobs]):
                    future.result()
                    progress.update()
            finally:
                executor.shutdown(cancel_futures=True)
    return [TRIAL_TYPES[mode](**json.loads(path.read_text())) for path in paths]


def _run_and_save(recipe: Recipe, mode: str, seed: int, path: Path, plugin_digests: list[str]) -> None:
    def require_same_plugins() -> None:
        if _plugins_of(recipe).digests != plugin_digests:
            raise InputError("a plugin was edited during the run; restore it, or choose another --output")

    require_same_plugins()
    with threadpool_limits(1):
        trial = run_trial(recipe, mode, seed)
    require_same_plugins()
    replace_text(path, json.dumps(trial._asdict()))


def _plugins_of(recipe: Recipe) -> Plugins:
    return Plugins.read(read_variant(Path(recipe.analysis.ini), recipe.analysis.options).plugins)


def _fingerprint(recipe: Recipe, mode: str, plugins: Plugins) -> str:
    """A digest of everything that decides a trial's result, apart from this package's code."""
    ini, side = Path(recipe.analysis.ini), recipe.analysis
    parameters = read_prior(ini, side.options, side.values)
    prior = [(str(each), each.start, each.limits, str(each.prior)) for each in parameters]
    options = list(read_ini(ini, side.options))
    digest = hashlib.sha256(
        repr((recipe, TRIAL_TYPES[mode]._fields, options, prior, plugins.digests)).encode()
    )
    tables = [text for (_, name), text in options if name in ("bins", "profile")]
    tables.append(recipe.mock.profile or "")
    for path in [*sorted(Path(recipe.mock.like or BUILT_IN_SURVEY).glob("*")), *map(Path, tables)]:
        digest.update(path.read_bytes() if path.is_file() else b"")
    return digest.hexdigest()


def _claim(folder: Path, fingerprint: str) -> None:
    marker = folder / "fingerprint.txt"
    folder.mkdir(parents=True, exist_ok=True)
    if all(path.suffix == UNFINISHED for path in folder.iterdir()):
        replace_text(marker, fingerprint)
    if not marker.exists() or marker.read_text() != fingerprint:
        raise InputError(
            f"{folder} holds the results of another recipe, analysis, survey or plugin; "
            "choose another --output"
        )
