import copy
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cosmosis as _  # noqa: F401  (on import it needs the real stderr, which CliRunner hides)
import pytest
from click.testing import CliRunner
from fork_server import run_forked
from hypothesis import settings

from spt_des_likelihood import ClusterLikelihood, draw_mock, read_values
from spt_des_likelihood.cli.main import main

ROOT = Path(__file__).parents[1]
PROGRAMS = Path(sys.executable).parent
DEMO = ROOT / "mocks" / "demo"
#: For a run that cannot use the cache of compiled code.
FEW_KERNELS = [
    "pipeline.modules=cosmology mass_function",
    "pipeline.extra_output=cosmological_parameters/s_8",
]
#: For a chain whose size is not what is tested.
FEW_PARAMETERS = [
    "--only",
    "cosmological_parameters--omega_m",
    "cosmological_parameters--sigma_8",
    "sz_relation--ln_amplitude",
]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """While one worker compiles the likelihood's kernels, the first is busy with tests that need none."""
    first = (
        "test_calibrate_",
        "test_cosmology",
        "test_duplicates",
        "test_source_redshifts",
        "test_table_files",
    )
    items.sort(key=lambda item: not item.path.name.startswith(first))


def changed(values, **sections):
    """A copy of `values` with some entries replaced."""
    result = copy.deepcopy(values)
    for section, entries in sections.items():
        result.setdefault(section, {}).update(entries)
    return result


def without_lensing(survey):
    """The survey whose mocks have only xi and richness."""
    return replace(survey.with_targets_scaled(0).changed(des_lensing=None), des_lensing=None)


def values_at(chain, row):
    """All parameters at a row of a chain, the fixed ones included."""
    varied = chain.varied_at(row)
    return {
        section: {name: varied.get(f"{section}--{name}", value) for name, value in given.items()}
        for section, given in chain.header.start.items()
    }


def spt_des(*arguments):
    """Run the command. An exception, which a user would see as a traceback, fails the test."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def cosmosis(folder, *arguments, **environment):
    """Run the command in a process of its own, which is spared the imports."""
    return run_forked([PROGRAMS / "cosmosis", *arguments], folder, os.environ | environment)


def on_two_ranks(*arguments):
    if not (PROGRAMS / "mpirun").exists():
        pytest.skip("this environment has no MPI")
    # MPICH would spin while it waits, and starve the other tests.
    return [
        "env",
        "MPIR_CVAR_ENABLE_HEAVY_YIELD=1",
        PROGRAMS / "mpirun",
        "-n",
        "2",
        PROGRAMS / "cosmosis",
        "--mpi",
        *arguments,
    ]


def finish(command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=400, check=False, **options)


def make_key(path, number=1):
    """The same every time, so that the tests are."""
    path.write_text(f"spt_des_likelihood blinding key, format 1\n{number:064x}\n".replace("000", "a7c"))
    path.chmod(0o600)
    return path


def mark_blind(folder):
    with (folder / "dataset.yaml").open("a") as file:
        file.write("blind: true\n")


def init(folder):
    """`spt-des init`, and the tests' own ini files."""
    assert spt_des("init", folder).exit_code == 0
    shutil.copytree(ROOT / "tests/ini", folder / "ini", dirs_exist_ok=True)


@pytest.fixture(scope="session")
def shared():
    folder = ROOT / os.environ.get("SPT_DES_SHARED", "../shared")
    if not (folder / "reference").is_dir():
        pytest.skip("the real sample is not ours to distribute; set SPT_DES_SHARED to its folder")
    return folder


@pytest.fixture(scope="session")
def truth():
    return read_values(DEMO / "truth.ini")


@pytest.fixture(scope="session")
def demo():
    return ClusterLikelihood(DEMO)


@pytest.fixture(scope="session")
def small_mock():
    return draw_mock(5, area_scale=0.05)


@pytest.fixture
def folder(small_mock, tmp_path):
    """A small dataset that a test may edit."""
    small_mock.write(tmp_path / "data")
    return tmp_path / "data"


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """A folder from `spt-des init`, as the working directory."""
    init(tmp_path / "run")
    monkeypatch.chdir(tmp_path / "run")
    yield tmp_path / "run"
    shutil.rmtree(tmp_path / "run")
