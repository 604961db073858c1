"""The mass functions against their libraries, their ranges, and the refusal of one that is not smooth."""

import contextlib
import itertools
import sys
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from colossus.lss.bias import modelTinker10
from conftest import DEMO, ROOT, changed, cosmosis, make_key, without_lensing
from cosmosis.datablock import DataBlock
from cosmosis.runtime.config import CosmosisConfigurationError
from cosmosis.runtime.parameter import Parameter
from scipy.special import expit

from spt_des_likelihood import ClusterLikelihood, InputError, draw_mock, read_survey, read_values
from spt_des_likelihood.cosmology.colossus_state import colossus_cosmology
from spt_des_likelihood.cosmology.grids import MASS_GRID, MASSES, REDSHIFT_GRID, REDSHIFTS
from spt_des_likelihood.cosmology.halos import HaloModel
from spt_des_likelihood.cosmology.mass_functions.fit import MassFunction, Overdensity, mass_functions
from spt_des_likelihood.cosmology.mass_functions.from_simulations import import_library
from spt_des_likelihood.cosmology.mass_functions.ranges import check_survey
from spt_des_likelihood.cosmology.mass_functions.tinker08 import Tinker08
from spt_des_likelihood.cosmology.mass_functions.tinker10 import Tinker10, halo_bias
from spt_des_likelihood.cosmology.smoothness import check_smooth
from spt_des_likelihood.cosmology.solver import CosmologySolver
from spt_des_likelihood.errors import ImpossiblePoint
from spt_des_likelihood.stages.block import read_theory, write_cosmology
from spt_des_likelihood.stages.posterior import build_pipeline

SOLVE = CosmologySolver("emulator")
PLAIN = {"omega_m": 0.3, "h0": 0.7, "ombh2": 0.0224, "n_s": 0.965, "mnu": 0.0, "sigma_8": 0.8}
COSMOLOGY = "cosmological_parameters"
M200C = Overdensity(200)
MASS, LOG_MASS = MASSES[:, None], np.log10(MASSES[:, None])


def table_of(name, cosmology, overdensity=M200C, **sections):
    halos = HaloModel(mass_functions()[name](overdensity))
    return halos.universe(sections, SOLVE(cosmology).theory).ln_mass_function


def at(table, masses, redshift):
    in_mass = MASS_GRID.interpolation(np.log(np.asarray(masses) / 3e14))
    return in_mass @ table @ REDSHIFT_GRID.interpolation([np.log1p(redshift)])[0]


@cache
def mira_titan():
    return pytest.importorskip("MiraTitanHMFemulator").Emulator()


@pytest.mark.parametrize(
    ("overdensity", "redshift", "sigma", "expected"),
    [
        (200, 0.0, 1.0, 0.280522),
        (200, 1.0, 0.4, 1.48220e-3),
        (300, 0.5, 0.6, 4.63129e-2),
        (400, 1.5, 0.35, 4.56677e-5),
        (800, 0.5, 0.5, 3.88448e-3),
        (1600, 1.0, 0.7, 2.59688e-2),
        (3200, 0.25, 0.5, 2.15895e-4),
    ],
)
def test_tinker_2010_matches_pyccl(overdensity, redshift, sigma, expected):
    """The values of pyccl 3.3.6 with norm_all_z, which has a quadratic fit in place of the integral."""
    theory = SOLVE(PLAIN).theory
    variance = theory.variance._replace(ln_sigma=np.full_like(theory.variance.ln_sigma, np.log(sigma)))
    table = Tinker10(Overdensity(overdensity, False)).ln_multiplicity(theory._replace(variance=variance))
    assert np.exp(at(table, [3e14], redshift)) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("overdensity", [200, 650, 3200])
def test_the_halo_bias_matches_colossus(overdensity):
    heights = np.linspace(0.5, 6, 12)
    with colossus_cosmology():
        expected = modelTinker10(heights, 0.0, f"{overdensity}m")
    np.testing.assert_allclose(halo_bias(np.log(heights), np.log(overdensity)), expected, rtol=1e-4)


@pytest.mark.parametrize(
    "theirs",
    [
        {
            "Ommh2": 0.147,
            "Ombh2": 0.0224,
            "Omnuh2": 0.0006,
            "n_s": 0.965,
            "h": 0.7,
            "sigma_8": 0.8,
            "w_0": -1.0,
            "w_a": 0.0,
        },
        {
            "Ommh2": 0.125,
            "Ombh2": 0.0232,
            "Omnuh2": 0.005,
            "n_s": 1.02,
            "h": 0.6,
            "sigma_8": 0.88,
            "w_0": -0.8,
            "w_a": -0.7,
        },
    ],
)
def test_mira_titan_matches_its_library(theirs):
    names = "ommh2", "ombh2", "omnuh2", "n_s", "h0", "sigma_8", "w", "wa"
    library = mira_titan()
    table = table_of("mira_titan", dict(zip(names, theirs.values(), strict=True)))
    masses = np.geomspace(1e13, 1e16, 40)
    expected = library.predict(dict(theirs), library.z_arr_asc, masses, get_errors=False)[0]
    for redshift, density in zip(library.z_arr_asc, expected, strict=True):
        for least, tolerance in ((1e-7, 0.015), (1e-9, 0.04)):
            common = density > least
            np.testing.assert_allclose(
                at(table, masses[common], redshift), np.log(density[common]), atol=tolerance
            )


@pytest.mark.parametrize(
    ("name", "model", "overdensity", "ours", "theirs"),
    [
        ("emantis_wcdm", "wCDM", 500, {"w": -1.2}, {"sigma8": 0.85, "w": -1.2}),
        ("emantis_fr", "fR", 200, {}, {"sigma8_lcdm": 0.85, "logfR0": 4.7}),
    ],
)
def test_emantis_matches_its_library_and_follows_tinker_beyond_it(name, model, overdensity, ours, theirs):
    kind = pytest.importorskip("emantis.halo_mass_function").HMFEmulator
    library = kind(model, f"{overdensity}c", verbose=False, use_persistent_storage=False)
    theirs = theirs | {"Omega_m": 0.33, "Omega_b": 0.0224 / 0.66**2, "h": 0.66, "n_s": 0.94}
    ours = PLAIN | ours | {"omega_m": 0.33, "h0": 0.66, "n_s": 0.94, "sigma_8": 0.85}
    table = table_of(name, ours, Overdensity(overdensity), f_r_gravity={"log10_fr0": -4.7})
    ratio = table - table_of("tinker08", ours, Overdensity(overdensity))
    snapshots = mass_functions()[name](Overdensity(overdensity))._emulator(theirs)
    for scale, snapshot in zip(library.aexp_nodes[4::5], snapshots[4::5], strict=True):  # each takes training
        redshift, heaviest = 1 / scale - 1, library.range("mass_halo", aexp=scale)[1]
        masses = np.geomspace(1e13, heaviest, len(snapshot))[1:-2]
        with warnings.catch_warnings():
            expected = np.log(library.predict_hmf(masses, theirs, scale))
        np.testing.assert_allclose(snapshot[1:-2], expected, atol=1e-7)
        misfit = at(table, masses, redshift) - expected  # its snapshots jitter by 1%, and our table is smooth
        assert abs(misfit.mean()) < 0.01
        assert np.abs(misfit).max() < 0.03
        assert np.ptp(at(ratio, np.geomspace(heaviest, 1e16, 20), redshift)) < 0.25


def test_the_ranges_are_those_of_the_libraries():
    ours, theirs = mass_functions()["mira_titan"].ranges, mira_titan().param_limits
    assert list(ours.values())[:7] == list(theirs.values())[:7]
    assert [(-end) ** 0.25 for end in ours["w + wa"][::-1]] == pytest.approx(theirs["w_b"])
    names = {"h": "h0", "sigma8": "sigma_8", "sigma8_lcdm": "sigma_8"}
    for name, model in (("emantis_wcdm", "wCDM"), ("emantis_fr", "fR")):
        library = pytest.importorskip("emantis.halo_mass_function").HMFEmulator(model, "200c", verbose=False)
        ours = mass_functions()[name].ranges | {"logfr0": (4, 7)}
        for parameter in library.params_range:
            assert ours[names.get(parameter, parameter.lower())] == library.range(parameter)


@pytest.mark.parametrize("version", ["0.1.1", "0.0.1"])
def test_a_missing_or_other_library_gives_the_command_that_installs_it(monkeypatch, version):
    if version == "0.1.1":
        monkeypatch.setitem(sys.modules, "MiraTitanHMFemulator", None)
    with pytest.raises(InputError, match=r'pip install "\.\[mira-titan\]"'):
        import_library("MiraTitanHMFemulator", version, "mira-titan")


def test_the_data_block_carries_the_whole_cosmology():
    solution = SOLVE(PLAIN | {"mnu": 0.2, "w": -0.9, "wa": -0.3})
    write_cosmology(block := DataBlock(), solution)
    assert read_theory(block).cosmology == pytest.approx(solution.cosmology, rel=1e-12)


@pytest.mark.parametrize("name", ["mira_titan", "emantis_fr"])
def test_an_ini_gives_what_python_gives_with_another_module_in_the_pipeline(workspace, name):
    Path("idle.py").write_text("def execute(block):\n    return 0\n")
    options = {"pipeline.modules": "cosmology idle mass_function abundance", "idle.file": "idle.py"}
    options |= {"DEFAULT.mass_function": name, "pipeline.values": f"ini/values/{name}.ini"}
    pipeline = build_pipeline(Path("ini/lcdm.ini"), options, {})
    found = pipeline.run_results(pipeline.start_vector())
    expected = ClusterLikelihood(DEMO, mass_function=name)(read_values(f"ini/values/{name}.ini"))
    assert found.like == pytest.approx(expected.abundance, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "options", "values", "message"),
    [
        (
            "mira_titan",
            {"pipeline.values": "ini/values/lcdm.ini"},
            {},
            "ommh2 from 0.12 to 0.155 and sigma_8 from",
        ),
        (
            "mira_titan",
            {"pipeline.values": "ini/values/mass_calibration.ini", "pipeline.priors": ""},
            {},
            "sigma_8 from 0.7 to 0.9",
        ),
        ("mira_titan", {}, {f"{COSMOLOGY}.w": "-1.4 -1 -0.8"}, "needs w from -1.3 to -0.7;"),
        (
            "mira_titan",
            {"DEFAULT.growth_edges": "0.6"},
            {"growth.amplitude_2": "1 1 1.1"},
            "amplitude_2 times",
        ),
        ("emantis_fr", {}, {"f_r_gravity.log10_fr0": "-8 -6 -4"}, "needs log10_fr0 from -7 to -4;"),
        ("emantis_fr", {}, {f"{COSMOLOGY}.mnu": "0.06"}, "needs mnu = 0;"),
        (
            "emantis_fr",
            {"pipeline.values": "ini/values/emantis_wcdm.ini"},
            {},
            r"\[f_r_gravity\] lacks log10_fr0",
        ),
    ],
)
def test_a_prior_outside_the_range_is_refused_at_set_up(workspace, name, options, values, message):
    options = {"DEFAULT.mass_function": name, "pipeline.values": f"ini/values/{name}.ini"} | options
    with pytest.raises((InputError, CosmosisConfigurationError), match=message):
        build_pipeline(Path("ini/lcdm.ini"), options, values)


def test_a_point_outside_the_range_is_refused(truth):
    values, message = changed(truth, **{COSMOLOGY: {"sigma_8": 0.95}}), "sigma_8 from 0.7 to 0.9"
    with pytest.raises(InputError, match=message):
        ClusterLikelihood(DEMO, mass_function="mira_titan").ln_likelihood(values)
    with pytest.raises(InputError, match=message):
        draw_mock(0, values=values, survey=read_survey().changed(mass_function="mira_titan"))


def test_a_survey_outside_the_range_is_refused():
    with pytest.raises(InputError, match=r"holds only up to 2\.02; set redshift_max"):
        check_survey(mass_functions()["mira_titan"], M200C, (0.15, 2.5))
    with pytest.raises(InputError, match="500c, but the mass function mira_titan is only for 200c"):
        check_survey(mass_functions()["mira_titan"], Overdensity(500), (0.25, 2.0))


def test_a_misspelt_range_is_refused():
    kind = type("Misspelt", (Tinker08,), {"ranges": {"sigma8": (0.7, 0.9)}})
    with pytest.raises(InputError, match="did you mean 'sigma_8'"):
        check_survey(kind, M200C, (0.25, 2.0))


@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_a_blinded_point_stays_inside_the_range(truth, tmp_path, number):
    key = make_key(tmp_path / "key", number)
    values = changed(truth, **{COSMOLOGY: {"omega_m": 0.3, "h0": 0.7, "sigma_8": 0.89}})
    true = ClusterLikelihood(DEMO, mass_function="mira_titan", blinding_key=key).behind_blinding(values)[0]
    assert 0.12 < true[COSMOLOGY]["omega_m"] * 0.49 < 0.155
    assert 0.7 < true[COSMOLOGY]["sigma_8"] < 0.9
    assert true[COSMOLOGY]["omega_m"] != 0.3


def test_a_mass_functions_own_parameter_is_blinded_and_mocked(tmp_path):
    values = changed(read_values(ROOT / "ini/values/emantis_fr.ini"), f_r_gravity={"log10_fr0": -4.2})
    survey = without_lensing(read_survey()).changed(mass_function="emantis_fr")
    dataset = draw_mock(0, values=values, survey=survey, area_scale=3).dataset
    likelihood, count = ClusterLikelihood(dataset), len(dataset.clusters.xi)
    assert abs(count - likelihood(values).expected_count) < 3 * np.sqrt(count)
    assert likelihood(changed(values, f_r_gravity={"log10_fr0": -7})).expected_count < 0.8 * count
    blinded = ClusterLikelihood(dataset, blinding_key=make_key(tmp_path / "key"))
    true = blinded.behind_blinding(values)[0]["f_r_gravity"]["log10_fr0"]
    assert -7 < true < -4
    assert true != -4.2


def test_growth_in_a_bin_is_an_emulators_sigma_8_in_that_bin():
    halos = HaloModel(mass_functions()["mira_titan"](M200C), (0.6,))
    tables = halos.universe({"growth": {"amplitude_2": 1.1}}, SOLVE(PLAIN).theory).tables()
    expected = [table_of("mira_titan", PLAIN | {"sigma_8": each}) for each in (0.8, 0.88)]
    np.testing.assert_allclose(tables, expected, atol=1e-9)


def edited(edit):
    class Edited(MassFunction):
        name = "edited"

        def ln_density(self, theory):
            return edit(Tinker08(self.overdensity).ln_density(theory))

    return HaloModel(Edited(M200C)).universe({}, SOLVE(PLAIN).theory).ln_mass_function


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda table: table - 5 * (LOG_MASS > 15.8), "sharply with mass"),
        (lambda table: table - 60 * (LOG_MASS > 15.7), "sharply with mass"),
        (lambda table: table + 0.07 * (LOG_MASS > 14.5), "sharply with mass"),
        (lambda table: np.maximum(table, -100), "sharply with mass"),
        (lambda table: table - 0.1 * (REDSHIFTS > 1), "sharply with redshift"),
        (lambda table: table - 0.3 * (np.abs(REDSHIFTS - 0.8) < 0.3), "sharply with redshift"),
        (lambda table: np.where(MASS > 5e15, -np.inf, table), "not finite"),
        (lambda table: table.T, r"has the shape \(20, 16\)"),
    ],
)
def test_a_class_that_the_polynomial_cannot_follow_is_refused(edit, message):
    with pytest.raises(InputError, match=f"the mass function edited .*{message}"):
        edited(edit)


@pytest.mark.parametrize(
    "change",
    [
        lambda log_mass, z: 0.3 * (log_mass - 14.5) ** 2 - 0.5 * z,
        lambda log_mass, z: -0.3 * expit((log_mass - 14.5) / 0.15) + 0 * z,
        lambda log_mass, z: 0.2 * np.exp(-0.5 * ((log_mass - 14.3) / 0.3) ** 2) / (1 + z),
        lambda log_mass, z: -0.3 * expit((z - 1) / 0.125) + 0 * log_mass,
        lambda log_mass, z: -(10 ** (log_mass - 15)) + 0 * z,
    ],
)
def test_a_smooth_change_passes_and_is_followed(change):
    difference = edited(lambda table: table + change(LOG_MASS, REDSHIFTS)) - table_of("tinker08", PLAIN)
    log_mass = np.linspace(13, 16, 61)
    for redshift in np.linspace(0, 3, 31):
        np.testing.assert_allclose(
            at(difference, 10**log_mass, redshift), change(log_mass, redshift), atol=4e-3
        )


@pytest.mark.parametrize(
    ("order", "entry", "step", "message"),
    [
        ("mass_function edit", "cluster_mass_function/ln_dndlnm", "5 * (mass > 10**15.8)", "mass"),
        ("mass_function edit", "cluster_mass_function/ln_dndlnm", "0.2 * (z > 0.7)", "redshift"),
        ("edit mass_function", "mass_variance/ln_sigma", "0.01 * (z > 0.7)", "redshift"),
    ],
)
def test_a_module_that_the_polynomial_cannot_follow_is_refused(workspace, order, entry, step, message):
    Path("edit.py").write_text(
        "def execute(block):\n"
        "    mass, z = block['mass_variance', 'm_h'][:, None], block['mass_variance', 'z']\n"
        f"    block[{tuple(entry.split('/'))}] -= {step}\n"
        "    return 0\n"
    )
    options = f"pipeline.modules=cosmology {order} abundance", "edit.file=edit.py", "runtime.sampler=test"
    ended = cosmosis(workspace, "ini/lcdm.ini", "-p", *options)
    assert ended.returncode == 1
    assert f"{entry} changes too sharply with {message}" in ended.stderr


@pytest.mark.parametrize("name", mass_functions())
def test_no_shipped_mass_function_is_refused_in_a_corner_of_a_shipped_prior(name):
    kind, checked = mass_functions()[name], 0
    definitions = (
        [Overdensity(500)] if name == "emantis_wcdm" else [M200C] + [Overdensity(500)] * (not kind.ranges)
    )
    files = [f"{name}.ini"] if kind.ranges else ["wcdm.ini", "spt_sz_2019.ini", "with_other_probes.ini"]
    for file, overdensity in itertools.product(files, definitions):
        fit = kind(overdensity)
        for corner in corners_of(file):
            try:
                theory = SOLVE(corner).theory._replace(parameters={"f_r_gravity": corner})
            except ImpossiblePoint:
                continue
            check_smooth(fit.ln_density(theory), name)
            checked += 1
    assert checked >= 16


@cache
def corners_of(file):
    with contextlib.chdir(ROOT):
        given = Parameter.load_parameters(f"ini/values/{file}")
    limits = {each.name: set(each.limits) for each in given if each.section in (COSMOLOGY, "f_r_gravity")}
    return [
        dict(zip(limits, map(float, corner), strict=True)) for corner in itertools.product(*limits.values())
    ]
