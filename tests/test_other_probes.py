"""Our stages after another module's cosmology."""

import re
import sys
from pathlib import Path

import pytest
from conftest import ROOT, changed
from test_blinding import make_key, mark_blind

from spt_des_likelihood import ClusterLikelihood, read_values
from spt_des_likelihood.stages.posterior import build_pipeline
from spt_des_likelihood.stages.runs import processes

INI = Path("ini/examples/with_other_probes.ini")
MODULES = "camb mass_function abundance lensing mass_calibration"
COARSEST = {
    "camb.zmax": 2.0,
    "camb.nz": 9,
    "camb.nz_background": 21,
    "camb.kmax": 5.0,
    "camb.kmin": 1e-3,
    "camb.nk": 108,
}


def run(options=(), **cosmology):
    options = {"pipeline.modules": MODULES, "camb.file": ROOT / "tests/standard_camb.py", **dict(options)}
    pipeline = build_pipeline(
        INI, options, {f"cosmological_parameters.{name}": each for name, each in cosmology.items()}
    )
    return pipeline.run_results(pipeline.start_vector())


@pytest.mark.parametrize(
    ("cosmology", "options"),
    [
        ({"h0": 0.55, "mnu": 0.3, "log1e10as": 4.25}, {}),
        ({"h0": 0.85, "mnu": 0.3, "log1e10as": 2.38, "w": -1.3}, {}),
        ({"mnu": 0.0, "log1e10as": 3.09}, {"camb.power_spectra": "delta_tot"}),
    ],
)
def test_the_standard_sections_give_our_own_likelihood(workspace, cosmology, options):
    values = changed(read_values("ini/values/with_other_probes.ini"), cosmological_parameters=cosmology)
    expected = ClusterLikelihood("mocks/demo", power="camb")(values)
    assert 700 < expected.expected_count < 1400
    for grids in ({}, COARSEST):
        found = run(options | grids, **cosmology)
        assert found.like == pytest.approx(expected.ln_likelihood, abs=0.1)
        assert found.extra[0] == pytest.approx(expected.sigma_8, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"camb.power_spectra": "delta_tot"}, "set power_spectra = delta_tot delta_nonu"),
        ({"camb.zmin": 0.25}, "set zmin = 0"),
        ({"camb.zmax": 1.5}, "end at 1.5, but this dataset needs them up to 1.79"),
        ({"camb.zmax_background": 3.0}, "zmax_background.*needs them up to 3.95"),
        ({"camb.nz": 6}, "0.6 apart"),
        ({"camb.kmax": 2.0}, "raise kmax"),
        ({"camb.nk": 50}, "raise nk"),
        ({"camb.length_unit": 0.7}, "d_m must be in Mpc"),
        ({"camb.rescale": 1.02}, "must rescale this one"),
        ({"pipeline.modules": "mass_function camb abundance"}, "no earlier module wrote 'distances'"),
    ],
)
def test_a_table_that_would_give_a_wrong_answer_stops_the_run(
    workspace, monkeypatch, capsys, options, message
):
    monkeypatch.setattr(processes, "abort", sys.exit)
    with pytest.raises(SystemExit):
        run(options)
    assert re.search(message, capsys.readouterr().err)


def test_the_other_module_works_with_true_values_and_shows_none(workspace):
    mark_blind(workspace / "mocks/demo")
    options = {"DEFAULT.blinding_key": make_key(workspace / "key")}
    found = run(options)
    own = run(options | {"pipeline.modules": "camb cosmology mass_function abundance"})
    assert found.extra == pytest.approx(own.extra, rel=2e-3)
    assert not {"distances", "matter_power_lin", "cdm_baryon_power_lin"} & set(found.block.sections())
    assert found.block["cosmological_parameters", "omega_m"] == 0.28
