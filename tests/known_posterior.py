"""A blinded pipeline whose likelihood is a normal, so that its posterior and evidence are known."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import cosmosis, make_key, mark_blind, spt_des

from spt_des_likelihood.chains.chain import read_chain
from spt_des_likelihood.stages.replay import Replay

NORMAL = """
import math
def setup(options):
    return options.get_double("module_options", "centre", 0.3)
def execute(block, centre):
    centre += block.get_double("normal", "shift", 0.0)
    x = (block["cosmological_parameters", "omega_m"] - centre) / 0.02
    y = (block["cosmological_parameters", "sigma_8"] - 0.8) / 0.03
    block["likelihoods", "normal_like"] = -(x * x + y * y) / 2 - math.log(2 * math.pi * 0.02 * 0.03)
    return 0
"""
NAMES = ["cosmological_parameters--omega_m", "cosmological_parameters--sigma_8"]
MEAN, ERROR, LN_EVIDENCE = np.array([0.3, 0.8]), np.array([0.02, 0.03]), -np.log(0.3 * 0.4)
RUN = [
    *("ini/small.ini", "--only", *NAMES, "-p", "DEFAULT.dataset=data", "DEFAULT.blinding_key=key"),
    *("pipeline.modules=cosmology normal", "normal.file=normal.py"),
    "pipeline.extra_output=cosmological_parameters/s_8",
]
SETTINGS = {
    "emcee": "seed=1",
    "multinest": "random_seed=1",
    "metropolis": "samples=8000 covmat=widths.txt",
    "zeus": "walkers=6 samples=250",
    "polychord": "live_points=100 num_repeats=3 random_seed=1",
    "dynesty": "nlive=150 dlogz=0.2 min_ncall=150 min_eff=90 update_interval=1.0",
}


def options(sampler, settings=None):
    words = (SETTINGS[sampler] if settings is None else settings).split()
    return [*RUN, f"runtime.sampler={sampler}", *(f"{sampler}.{each}" for each in words)]


def set_up(mock):
    """In a folder from `init`."""
    mock.write("data")
    mark_blind(Path("data"))
    make_key(Path("key"))
    Path("normal.py").write_text(NORMAL)
    Path("normal.ini").write_text("[normal]\nfile = normal.py\n")
    np.savetxt("widths.txt", 2 * ERROR)


def run(*arguments):
    result = cosmosis(".", *arguments)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def check_unblinded(chain, mean=MEAN):
    """To four times the noise of the least effective size that `summary` accepts."""
    assert json.loads(spt_des("summary", chain, "--json").stdout)["blinded"]
    Replay(read_chain(Path(chain), Path("key")), ini=Path("normal.ini"))  # as `masses` does: it checks ln L
    assert spt_des("unblind", chain, "true.txt", "--key", "key").exit_code == 0
    found = json.loads(spt_des("summary", "true.txt", "--json").stdout)
    assert list(found["parameters"]) == [*NAMES, "cosmological_parameters--s_8"]
    moments = np.array([[found["parameters"][name][key] for name in NAMES] for key in ("mean", "error")])
    np.testing.assert_allclose((moments[0] - mean) / ERROR, 0, atol=0.28)
    np.testing.assert_allclose(moments[1], ERROR, rtol=0.2)
    s_8 = found["parameters"]["cosmological_parameters--s_8"]
    assert s_8["mean"] == pytest.approx(mean[1] * np.sqrt(mean[0] / 0.3), abs=0.3 * s_8["error"])
    return found
