"""Long runs: killed and resumed, on several processes, and in awkward places."""

import os
import re
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from conftest import FEW_KERNELS, PROGRAMS, cosmosis, finish, on_two_ranks, spt_des

from spt_des_likelihood.chains.chain import read_chain
from spt_des_likelihood.chains.header import read_header
from spt_des_likelihood.numerics.simd.jit import callback

FIXED = [
    "-v",
    "sz_relation.mass_slope=1.63",
    "richness_relation.ln_amplitude=3.7",
    "richness_relation.mass_slope=1.18",
]
SAMPLERS = {
    "guided": ["emcee.effective_size=1000", "emcee.seed=1"],
    "emcee": ["emcee.walkers=12", "emcee.samples=700", "emcee.nsteps=10"],
    "multinest": [
        "multinest.live_points=200",
        "multinest.update_interval=20",
        "multinest.efficiency=0.15",
        "multinest.constant_efficiency=F",
    ],
    "nautilus": ["nautilus.n_live=150", "nautilus.n_eff=500", "nautilus.n_networks=0", "nautilus.seed=1"],
}
#: Takes the likelihood's place for the samplers that are not ours. PAUSE leaves time to kill the run.
NORMAL = """
import os, time
def execute(block):
    if "PAUSE" in os.environ:
        time.sleep(float(os.environ["PAUSE"]))
    x = (block["cosmological_parameters", "omega_m"] - 0.3) / 0.02
    y = (block["cosmological_parameters", "sigma_8"] - 0.8) / 0.03
    z = (block["sz_relation", "ln_amplitude"] - 0.65) / 0.1
    block["likelihoods", "normal_like"] = -(x * x + y * y + z * z) / 2
    return 0
"""
ON_NORMAL = [
    "pipeline.modules=cosmology normal",
    "normal.file=normal.py",
    "pipeline.extra_output=cosmological_parameters/s_8",
]
SHORT = ["runtime.sampler=emcee", "emcee.walkers=12", "emcee.samples=4"]


def kill_once(command, has_progressed):
    """SIGKILL the launcher and every rank, as a scheduler does."""
    job = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while not has_progressed():
        assert job.poll() is None
        time.sleep(0.02)
    family = [job.pid]
    for pid in family:
        family += map(int, finish(["pgrep", "-P", str(pid)]).stdout.split())
    for pid in reversed(family):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    job.wait()


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_killed_run_on_two_ranks_resumes_to_the_same_posterior(workspace, folder, sampler):
    options = [
        "ini/small.ini",
        *FIXED,
        "-p",
        f"DEFAULT.dataset={folder}",
        f"runtime.sampler={sampler.replace('guided', 'emcee')}",
        *SAMPLERS[sampler],
        *ON_NORMAL * (sampler != "guided"),
    ]
    (workspace / "normal.py").write_text(NORMAL)
    slowly = ["env", "PAUSE=0.001", *on_two_ranks(*options)]
    chain, checkpoint = workspace / "output/demo.txt", workspace / "output/demo.checkpoint.zip"
    if sampler in ("guided", "emcee"):
        size = 300_000 if sampler == "emcee" else 30_000
        kill_once(slowly, lambda: chain.exists() and chain.stat().st_size > size)
        kept = chain.read_bytes()[: size * 5 // 6]
        os.truncate(chain, chain.stat().st_size - 333)  # as if it had been killed in the middle of a row
    else:
        kill_once(slowly, lambda: checkpoint.exists() and checkpoint.stat().st_size > 150_000)
        kept = zipfile.Path(checkpoint, "ev.dat").read_bytes() if sampler == "multinest" else b""
        for path in [*workspace.glob("output/demo_multinest/*"), *workspace.glob("output/*.hdf5")]:
            os.truncate(path, path.stat().st_size // 2)
    assert "let its run complete" in spt_des("summary", chain).stderr

    resumed = finish(on_two_ranks(*options))
    assert resumed.returncode == 0, resumed.stdout + resumed.stderr
    whole = cosmosis(workspace, *options, "DEFAULT.chain=output/whole")
    calls = [
        int(re.search(r"Total posterior evaluations = (\d+)", run.stdout)[1]) for run in (resumed, whole)
    ]
    if sampler == "multinest":  # on two ranks it makes more calls than on one
        assert (workspace / "output/demo_multinest/ev.dat").read_bytes().startswith(kept)
    else:
        assert calls[0] < calls[1]
    (mean, error), (expected, width) = (
        read_chain(path).mean_and_error() for path in (chain, chain.with_stem("whole"))
    )
    assert np.all(np.abs(mean - expected) < 0.5 * width)
    np.testing.assert_allclose(error, width, rtol=0.3)
    if sampler in ("guided", "emcee"):
        assert chain.read_bytes().startswith(kept)
    if sampler == "emcee":
        assert len(np.loadtxt(chain)) == 12 * 700

    samples = read_chain(chain).samples  # a finished run stays as it is
    assert cosmosis(workspace, *options).returncode == 0
    np.testing.assert_allclose(read_chain(chain).samples, samples)


def test_a_chain_is_neither_resumed_nor_lost_once_its_inputs_change(workspace, folder):
    options = ["ini/small.ini", "-p", f"DEFAULT.dataset={folder}", *SHORT]
    assert cosmosis(workspace, *options).returncode == 0
    chain = workspace / "output/demo.txt"
    before, record = chain.read_bytes(), read_header(chain).record
    assert {"version", "data", "priors", "options", "key"} <= record.keys()

    spt_des("keygen", "key")
    clusters, manifest = folder / "clusters.csv", folder / "dataset.yaml"
    for change, edit, cause in (
        (["-v", "cosmological_parameters.omega_m=0.2 0.28 0.45"], None, "priors"),
        (["--only", "cosmological_parameters--omega_m"], None, "priors"),
        (["mass_calibration.follow_up=des"], None, "options"),
        (["runtime.sampler=multinest"], None, "options"),
        ([], (clusters, lambda text: re.sub(r",0\.(\d\d\d)\d", r",0.\g<1>", text, count=1)), "data"),
        (["DEFAULT.blinding_key=key"], (manifest, lambda text: text + "blind: true\n"), "data, key"),
    ):
        if edit:
            edit[0].write_text(edit[1](original := edit[0].read_text()))
        run = cosmosis(workspace, *options, *change)
        assert (run.returncode, chain.read_bytes()) == (1, before)
        assert f"these have changed: {cause};" in run.stdout
        if edit:
            edit[0].write_text(original)

    moved = folder.rename(folder.with_name("moved"))
    assert cosmosis(workspace, *options, f"DEFAULT.dataset={moved}", "emcee.samples=7").returncode == 0
    assert len(np.loadtxt(chain)) == 12 * 7
    assert cosmosis(workspace, "ini/small.ini", "-p", *SHORT, "runtime.resume=F").returncode == 0
    assert len(np.loadtxt(chain)) == 12 * 4


OTHER_PROBE = """
import os
def execute(block):
    omega_m, fault = block["cosmological_parameters", "omega_m"], os.environ.get("FAULT")
    if omega_m > 0.2803 and fault == "exception":
        raise KeyError("a slip")
    block["likelihoods", "other_like"] = float("nan") if omega_m > 0.2803 and fault == "nan" else 0.0
    return int(omega_m > 0.2803 and fault == "status")
"""


@pytest.mark.parametrize("launch", ["serial", "smp", "mpi"])
def test_failures_are_counted_and_bugs_stop_the_run(workspace, folder, launch):
    (workspace / "other.py").write_text(OTHER_PROBE)
    options = [
        "ini/small.ini",
        "-p",
        f"DEFAULT.dataset={folder}",
        *SHORT,
        "emcee.samples=20",
        "runtime.resume=F",
    ]
    options += ["pipeline.modules=cosmology mass_function abundance other", "other.file=other.py"]

    def run_with(fault):
        if launch == "mpi":
            return finish(on_two_ranks(*options), env=os.environ | {"FAULT": fault})
        return cosmosis(workspace, *options, *["--smp", "2"] * (launch == "smp"), FAULT=fault)

    run = run_with("status")
    assert run.returncode == 0, run.stderr
    total, successes = map(int, re.findall(r"posterior evaluations = (\d+)", run.stdout))
    assert re.findall("Rejected.*", run.stdout) == [
        f"Rejected {total - successes} points: the module other returned a failure"
    ]
    assert read_chain(workspace / "output/demo.txt").sampler == "emcee"
    for fault, message in (("exception", "KeyError: 'a slip'"), ("nan", "'other' is nan")):
        run = run_with(fault)
        assert run.returncode != 0
        assert message in run.stderr


def test_smp_does_not_hang_after_threads_have_run(workspace, folder):
    options = [
        "ini/small.ini",
        "--smp",
        "2",
        "--only",
        "cosmological_parameters--sigma_8",
        "-p",
        f"DEFAULT.dataset={folder}",
    ]
    options += ["runtime.sampler=emcee", "emcee.walkers=2", "emcee.samples=1", "cosmology.power=camb"]
    run = finish([PROGRAMS / "cosmosis", *options], env=os.environ | {"OMP_NUM_THREADS": "2"})
    assert run.returncode == 0, run.stderr


def test_ranks_start_with_no_cache_and_a_home_that_cannot_be_written(workspace, folder):
    (workspace / "home").write_text("a file, so that not even root can write under it")
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    run = finish(
        on_two_ranks("ini/small.ini", "-p", f"DEFAULT.dataset={folder}", *SHORT, *FEW_KERNELS),
        env=environment | {"HOME": str(workspace / "home")},
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert not list(Path(sys.modules["spt_des_likelihood"].__file__).parent.rglob("*.nbi"))


def test_a_callback_too_compiles_where_no_cache_can_be_written(tmp_path, monkeypatch):
    def double(x):
        return 2 * x

    (tmp_path / "cache").write_text("a file")
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    assert callback("float64(float64)", double, double).ctypes(3) == 6
    assert not list(Path(__file__).parent.rglob("*.nbi"))


def test_metropolis_refuses_smp_before_it_samples(workspace, folder):
    run = cosmosis(
        workspace,
        "ini/small.ini",
        "--smp",
        "2",
        "-p",
        f"DEFAULT.dataset={folder}",
        "runtime.sampler=metropolis",
    )
    assert run.returncode == 1
    assert "does not support the --smp flag" in run.stdout


def test_ranks_that_do_not_know_of_one_another_cannot_share_a_chain(workspace, folder):
    """As when the launcher is of another MPI than the environment's, or --mpi is left out."""
    options = ["ini/small.ini", "-p", f"DEFAULT.dataset={folder}", *SHORT, "emcee.samples=1000000"]
    chain, second = workspace / "output/demo.txt", []

    def another_has_tried():
        if chain.exists() and chain.stat().st_size:
            second.append(cosmosis(workspace, *options))
        return second

    kill_once([PROGRAMS / "cosmosis", *options], another_has_tried)
    assert second[0].returncode == 1
    assert "in use by another run, or by ranks started without --mpi" in second[0].stdout


THREAD_COUNTER = """
from threadpoolctl import threadpool_info
def execute(block):
    block["threads", "most"] = float(max(pool["num_threads"] for pool in threadpool_info()))
    return 0
"""


def test_each_rank_has_one_thread_and_colossus_writes_nothing(workspace, folder):
    (workspace / "other.py").write_text(THREAD_COUNTER)
    (home := workspace / "home").mkdir()
    options = ["pipeline.modules=cosmology mass_function abundance other", "other.file=other.py"]
    options += ["pipeline.extra_output=threads/most", "DEFAULT.mass_function=despali16", *SHORT]
    environment = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    cache = environment.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    run = finish(
        on_two_ranks("ini/small.ini", "-p", f"DEFAULT.dataset={folder}", *options),
        env=environment | {"HOME": str(home), "XDG_CACHE_HOME": cache},
    )
    assert run.returncode == 0, run.stdout + run.stderr
    chain = read_chain(workspace / "output/demo.txt")
    assert set(chain.samples[:, chain.names.index("threads--most")]) == {1}
    assert not list(home.glob(".colossus/**/*.*"))


def test_a_run_leaves_the_files_of_other_runs_alone(workspace, folder):
    options = ["ini/small.ini", "-p", f"DEFAULT.dataset={folder}", *SHORT]
    for name in ("run_1", "run"):
        assert cosmosis(workspace, *options, f"DEFAULT.chain=output/{name}").returncode == 0

    checkpoint = workspace / "output/demo.checkpoint.zip"
    kill_once([PROGRAMS / "cosmosis", *options, "runtime.sampler=multinest"], checkpoint.exists)
    assert "have changed: options" in cosmosis(workspace, *options).stdout
    assert checkpoint.exists()
