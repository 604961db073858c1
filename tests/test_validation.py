import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, spt_des
from scipy.special import ndtr

from spt_des_likelihood.validation.recipe import read_recipe
from spt_des_likelihood.validation.trial import FullTrial
from spt_des_likelihood.validation.verdict import judge

RECIPE = "mock: {area_scale: 0.3}\nanalysis: {ini: ini/small.ini}\n"


def trials(seed, *, bias=0.0, spread=1.0, converged=True):
    pulls = bias + spread * np.random.default_rng(seed).standard_normal((200, 4))
    return [FullTrial(list("abcd"), [0] * 4, row, [1] * 4, ndtr(-row), converged) for row in pulls]


def test_the_false_alarm_rate_is_as_stated():
    assert sum(not judge(trials(seed)).passed for seed in range(200)) <= 5


@pytest.mark.parametrize(
    ("fault", "miss"),
    [
        ({"bias": 0.45}, "bias"),
        ({"spread": 1.4}, "coverage"),
        ({"spread": 0.65}, "coverage"),
        ({"converged": False}, "convergence"),
    ],
)
def test_each_kind_of_fault_fails(fault, miss):
    verdict = judge(trials(0, **fault))
    assert not verdict.passed
    assert miss in " ".join(verdict.misses)


@pytest.mark.parametrize("recipe", sorted((ROOT / "mocks").glob("*.yaml")), ids=lambda path: path.stem)
def test_the_shipped_recipes_pass_or_fail_as_they_should(workspace, recipe):
    assert Path(read_recipe(recipe).analysis.ini).exists()
    if read_recipe(
        recipe
    ).mock.source_radius:  # a campaign takes minutes; test_average_profiles_sources runs a trial
        return
    mocks = 25 if recipe.stem == "no_contamination" else 45  # so large a bias must show sooner
    run = spt_des("validate", f"mocks/{recipe.name}", "--mocks", mocks)
    must_fail = "Must fail" in recipe.read_text()
    assert (run.exit_code, run.stdout.splitlines()[-1][:6]) == ((1, "FAILED") if must_fail else (0, "PASSED"))


def test_a_run_resumes_and_gives_the_same_table_on_processes(workspace):
    Path("small.yaml").write_text(RECIPE)
    whole = spt_des("validate", "small.yaml", "--mode", "full", "--mocks", 4)
    folder = workspace / "output/small_full"
    (folder / "mock_00002.json").rename(folder / "mock_00002.unfinished")
    (folder / "mock_00003.json").unlink()
    kept = (folder / "mock_00000.json").stat().st_mtime_ns
    assert (
        spt_des("validate", "small.yaml", "--mode", "full", "--mocks", 4, "--processes", 2).stdout
        == whole.stdout
    )
    assert (folder / "mock_00000.json").stat().st_mtime_ns == kept

    values = workspace / "ini/values/quick.ini"
    values.write_text(values.read_text().replace("0.15 0.28", "0.2 0.28"))
    assert "another recipe" in spt_des("validate", "small.yaml", "--mode", "full", "--mocks", 4).stderr


def test_mpi_ranks_give_the_same_table(workspace):
    programs = Path(sys.executable).parent
    if not (programs / "mpirun").exists():
        pytest.skip("this environment has no MPI")
    Path("small.yaml").write_text(RECIPE)
    command = [
        programs / "mpirun",
        "-n",
        "2",
        programs / "spt-des",
        "validate",
        "small.yaml",
        "--mocks",
        "10",
        "--mpi",
    ]
    run = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300)
    assert run.stdout == spt_des("validate", "small.yaml", "--mocks", 10, "--output", "serial").stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mock: {area_scales: 2}\nanalysis: {ini: ini/small.ini}", "did you mean 'area_scale'"),
        ("analysis: {ini: ini/none.ini}", "ini/none.ini"),
        (
            "mock: {values: {sz_relation.slope: 1}}\nanalysis: {ini: ini/small.ini}",
            "unknown parameter 'slope'",
        ),
        (
            "analysis: {ini: ini/small.ini, calibration: {contamination: {offset: 1}}}",
            "unknown key 'contamination.offset'",
        ),
        (RECIPE, "needs at least 8 mocks"),
    ],
)
def test_a_bad_recipe_is_named(workspace, text, message):
    Path("bad.yaml").write_text(text)
    run = spt_des("validate", "bad.yaml", "--mocks", 2)
    assert run.exit_code == 1
    assert message in run.stderr
