"""Blinding hides the true values everywhere, and changes nothing once it is taken off."""

import json
import re
import shutil
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from conftest import PROGRAMS, ROOT, cosmosis, make_key, mark_blind, spt_des, values_at
from cosmosis.runtime import Inifile, Parameter
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import qmc

from spt_des_likelihood import ClusterLikelihood, InputError, draw_mock, read_values
from spt_des_likelihood.blinding.keys import Key
from spt_des_likelihood.blinding.offsets import Blinding, by_name, name_of
from spt_des_likelihood.chains.chain import read_chain
from spt_des_likelihood.chains.header import read_header
from spt_des_likelihood.cosmology.parameters import OMNUH2_PER_EV
from spt_des_likelihood.numerics.effort import exploring
from spt_des_likelihood.stages.posterior import build_pipeline

OMEGA_M, SIGMA_8 = (("cosmological_parameters", name) for name in ("omega_m", "sigma_8"))
NUMBER = re.compile(r"-?\d+\.\d{5,}(?:[eE][+-]?\d+)?")


@pytest.fixture
def blind(workspace):
    """Options for a blinded run on a copy of a small mock, which is also there unblinded as `open`."""
    draw_mock(4, area_scale=0.15).write("open")
    mark_blind(shutil.copytree(workspace / "open", workspace / "blind"))
    return {"DEFAULT.dataset": "blind", "DEFAULT.blinding_key": make_key(workspace / "secret").name}


def flags(options):
    return ["-p", *(f"{name}={value}" for name, value in options.items())]


def blinding_for(key, ranges, priors=None, salt="data", scheme=2):
    values = {"cosmological_parameters": {"omega_m": 0.3, "sigma_8": 0.8} | ranges}
    given = Parameter.load_parameters(
        Inifile(values), priors and [Inifile({"cosmological_parameters": priors})]
    )
    start = {name_of(each): each.start for each in given}
    return Blinding(key, start, [each for each in given if each.is_varied()], salt, {}, scheme)


@pytest.fixture(scope="module")
def key(tmp_path_factory):
    return Key(make_key(tmp_path_factory.mktemp("keys") / "key"))


def test_a_key_is_private_and_never_replaced(tmp_path):
    run = spt_des("keygen", tmp_path / "key")
    text = (tmp_path / "key").read_text()
    assert stat.S_IMODE((tmp_path / "key").stat().st_mode) == 0o600
    assert text.split()[-1] not in run.output
    assert "never replaced" in spt_des("keygen", tmp_path / "key").stderr
    assert (tmp_path / "key").read_text() == text
    spt_des("keygen", tmp_path / "other")
    assert Key(tmp_path / "key").identity != Key(tmp_path / "other").identity


def test_a_bad_key_is_refused_without_being_shown(tmp_path):
    secret = make_key(tmp_path / "key").read_text().split()[-1]
    make_key(tmp_path / "open").chmod(0o644)
    make_key(tmp_path / "short").write_text((tmp_path / "key").read_text()[:-5])
    cases = {
        secret: "not typed in",
        tmp_path / "open": "chmod 600",
        tmp_path / "short": "not a whole",
        "none": "keygen",
    }
    for path, message in cases.items():
        with pytest.raises(InputError, match=message) as refusal:
            Key(path)
        assert secret[:20] not in str(refusal.value)


def test_nothing_runs_on_blind_data_without_a_key(blind):
    for command in (
        ["evaluate", "blind", "open/truth.ini"],
        ["fit", "ini/small.ini", "--dataset", "blind"],
        ["masses", "open/truth.ini", "masses.csv", "--dataset", "blind"],
    ):
        run = spt_des(*command)
        assert (run.exit_code, run.stdout) == (1, "")
        assert "spt-des keygen" in run.stderr


@pytest.mark.parametrize("scheme", [1, 2])
def test_the_offsets_of_format_1_never_change(key, scheme):
    """Stored chains are unblinded with these."""
    blinding = blinding_for(key, {"omega_m": "0.232 0.3 0.4", "sigma_8": "0.6 0.8 1"}, scheme=scheme)
    shown = {OMEGA_M: 0.3, SIGMA_8: 0.8}
    true = blinding.reveal(shown).values
    assert [key.identity, *true.values(), blinding.factor("log1e10as", shown, true)] == pytest.approx(
        ["b4aad6c252077561", 0.27685942, 0.74378461, 0.96538629]
    )


@given(st.floats(0.2321, 0.3999), st.floats(0.6001, 0.9999))
def test_the_map_stays_in_the_prior_and_its_weight_is_its_jacobian(key, omega_m, sigma_8):
    blinding = blinding_for(
        key, {"omega_m": "0.232 0.3 0.4", "sigma_8": "0.6 0.8 1"}, {"sigma_8": "oneoverx 0.6 1"}
    )
    below, middle, above = (
        blinding.reveal({OMEGA_M: omega_m + h, SIGMA_8: sigma_8 + h}) for h in (-1e-6, 0, 1e-6)
    )
    assert 0.232 < middle.values[OMEGA_M] < 0.4
    assert 0.6 < middle.values[SIGMA_8] < 1
    slopes = [(above.values[name] - below.values[name]) / 2e-6 for name in (OMEGA_M, SIGMA_8)]
    assert middle.ln_weight() == pytest.approx(
        np.log(np.prod(slopes) * sigma_8 / middle.values[SIGMA_8]), abs=1e-5
    )


@given(st.floats(0.11, 0.49), st.floats(-1.9, -0.4))
def test_the_inverse_map_gives_back_the_values_shown(key, omega_m, w):
    rest = {"h0": 0.7, "ombh2": 0.022, "mnu": 0.06, "n_s": 0.96, "wa": 0.5}
    blinding = blinding_for(key, rest | {"omega_m": "0.1 0.3 0.5", "w": "-2 -1 -0.33"})
    shown = {OMEGA_M: omega_m, ("cosmological_parameters", "w"): w}
    assert blinding.inverse.reveal(blinding.reveal(shown).values).values == pytest.approx(shown, abs=1e-7)


def test_offsets_are_shared_unless_they_could_be_read_off(key):
    def offset(*arguments, **options):
        return blinding_for(key, *arguments, **options).reveal({SIGMA_8: 0.8}).values[SIGMA_8] - 0.8

    wide = {"sigma_8": "0.4 0.8 1.2"}
    usual = offset(wide)
    assert 0.3 * 0.08 < abs(usual) < 0.08
    assert offset({"sigma_8": "0.3 0.7 1.5"}, {"sigma_8": "oneoverx 0.3 1.5"}) == pytest.approx(
        usual, rel=0.01
    )
    assert offset(wide, salt="mock") != pytest.approx(usual, rel=0.05)
    assert offset(wide, {"sigma_8": "gaussian 0.8 0.06"}) != pytest.approx(usual, rel=0.05)
    assert blinding_for(key, wide | {"w": -1.2}).hidden == [SIGMA_8]


@pytest.mark.parametrize("ini", sorted(path.name for path in (ROOT / "ini").glob("*.ini")))
@exploring()  # so far from the data, the lattice is slow
def test_each_ini_rejects_the_same_points_with_any_key(workspace, ini):
    dataset = Inifile(f"ini/{ini}").get("DEFAULT", "dataset")
    plain = build_pipeline(Path("ini", ini))
    mark_blind(workspace / dataset)
    units = np.clip(qmc.Sobol(plain.nvaried, seed=0).random(64) * 1.2 - 0.1, 0, 1)
    points = [plain.denormalize_vector(each, raise_exception=False) for each in units]
    points = [plain.start_vector(), *np.clip(points, plain.min_vector(), plain.max_vector())]
    expected = np.array([plain.run_results(point).like for point in points])
    for number in (1, 2, 3):
        blinded = build_pipeline(
            Path("ini", ini), {"DEFAULT.blinding_key": make_key(workspace / "key", number)}
        )
        found = np.array([blinded.run_results(point).like for point in points])
        np.testing.assert_array_equal(np.isfinite(found), np.isfinite(expected))
        assert abs(found[0] - expected[0]) > 0.01
        assert blinded.analysis.rejections == plain.analysis.rejections


def leaks(texts, true_values, secret):
    """The names of the `texts` that hold the key, or a true value to seven digits."""
    true_values = np.sort(np.abs(true_values))

    def has_true_value(text):
        numbers = np.abs(np.array(NUMBER.findall(text), dtype=float))
        nearest = np.searchsorted(true_values, numbers * (1 - 1e-9)).clip(max=len(true_values) - 1)
        return np.count_nonzero(np.abs(true_values[nearest] - numbers) < 1e-9 * numbers) > len(numbers) // 500

    return [name for name, text in texts.items() if secret in text or has_true_value(text)]


def everything_in(folder):
    return {str(path): path.read_text(errors="replace") for path in Path(folder).rglob("*") if path.is_file()}


def test_an_unblinded_chain_is_a_plain_one_and_the_blinded_run_leaks_nothing(workspace, blind):
    sampler = {"runtime.sampler": "multinest", "multinest.random_seed": 1, "multinest.feedback": "T"}
    sampler["multinest.live_points"] = 30
    run = cosmosis(workspace, "ini/small.ini", *flags(blind | sampler | {"runtime.verbosity": "standard"}))
    assert run.returncode == 0, run.stdout + run.stderr
    chain, original = workspace / "output/demo.txt", (workspace / "output/demo.txt").read_bytes()
    texts = {"stdout": run.stdout, "stderr": run.stderr}
    for command in (
        ["summary", chain],
        ["report", chain, "--key", "secret", "--replicates", 20],
        ["masses", chain, "output/masses.csv", "--key", "secret", "--samples", 10],
    ):
        result = spt_des(*command)
        assert result.exit_code == 0, result.stderr
        texts[command[0]] = result.output
    texts |= everything_in("output")
    with np.load("output/demo.guided.npz") as record:
        texts |= {name: str(record[name].ravel()[:9999].tolist()) for name in record if "sketch" not in name}
    assert "blinded" in texts["summary"]
    assert "are blinded" in texts["output/demo_report/index.html"]
    assert not list(Path("output/demo_report").glob("relations.*"))
    assert "output/demo_multinest/ev.dat" in texts

    make_key(workspace / "wrong", 2)
    assert "another key" in spt_des("unblind", chain, "--key", "wrong").stderr
    assert "--key" in spt_des("report", chain, "--output", "keyless").stderr
    assert spt_des("unblind", chain, "true.txt", "--key", "secret").exit_code == 0
    assert chain.read_bytes() == original
    assert "already exists" in spt_des("unblind", chain, "true.txt", "--key", "secret").stderr
    assert "not blinded" in spt_des("unblind", "true.txt", "--key", "secret").stderr
    assert (
        "show the offsets"
        in spt_des("report", chain, "true.txt", "--key", "secret", "--output", "both").stderr
    )

    shown, true = read_chain(chain), read_chain(workspace / "true.txt")
    hidden = [place for place, name in enumerate(true.names) if re.search("omega_m|_8|amplitude", name)]
    secret = (workspace / "secret").read_text().split()[-1]
    assert len(hidden) == 5
    assert leaks(texts, true.samples[:, hidden].ravel(), secret) == []
    planted = {
        "chain": (workspace / "true.txt").read_text(),
        "log": f"at {true.samples[9, 0]:.12e}",
        "key": secret,
    }
    assert leaks(planted, true.samples[:, hidden].ravel(), secret) == list(planted)
    assert np.all(np.abs(shown.mean_and_error()[0] - true.mean_and_error()[0])[hidden[:4]] > 0.01)

    likelihood = ClusterLikelihood("open")
    for row in true.draw_rows(5):
        result = likelihood(values_at(true, row))
        assert [true.ln_likelihood[row], *true.samples[row, -2:]] == pytest.approx(
            [result.ln_likelihood, result.s_8, result.expected_count], rel=1e-9
        )
    options = {"DEFAULT.dataset": "open", "DEFAULT.chain": "plain/chain", "emcee.seed": 1}
    assert cosmosis(workspace, "ini/small.ini", *flags(options)).returncode == 0
    (mean, error), (expected, width) = (
        true.mean_and_error(),
        read_chain(workspace / "plain/chain.txt").mean_and_error(),
    )
    assert np.all(np.abs(mean - expected) < 0.3 * width)
    np.testing.assert_allclose(error, width, rtol=0.2)

    spt_des("masses", "true.txt", "true.csv", "--samples", 10)
    ratio = (
        Table.read("output/masses.csv")["blinded_m200c_msun_over_h"]
        / Table.read("true.csv")["m200c_msun_over_h"]
    )
    assert 0.05 < abs(np.log(ratio[0])) < 0.21
    np.testing.assert_allclose(ratio, ratio[0])


NOSY = """
import ctypes, os, sys
def execute(block):
    omega_m = block["cosmological_parameters", "omega_m"]
    print(omega_m); print(omega_m, file=sys.stderr); os.write(1, repr(omega_m).encode())
    ctypes.CDLL(None).printf(repr(omega_m).encode())
    block["cosmological_parameters", "omega_lambda"] = 1 - omega_m
    block["distances", "copy"] = omega_m
    block["likelihoods", "nosy_like"] = -1000 * omega_m**2
    open("seen.txt", "w").write(repr(omega_m))
    if block["nosy", "fails"]:
        raise ValueError(f"bad omega_m {omega_m}")
    return 0
"""


@pytest.mark.parametrize("with_other_probe", [False, True])
@pytest.mark.parametrize("ini", ["lcdm", "mass_calibration"])
def test_the_saved_block_holds_no_true_value(workspace, blind, ini, with_other_probe):
    (workspace / "nosy.py").write_text(NOSY)
    options, values = blind | {"runtime.sampler": "test", "runtime.verbosity": "debug"}, {}
    if with_other_probe:
        modules = "nosy cosmology mass_function lensing mass_calibration"
        options |= {
            "pipeline.modules": modules,
            "nosy.file": "nosy.py",
            "pipeline.extra_output": "cosmological_parameters/s_8",
        }
        values = {"nosy.fails": 0}
    run = cosmosis(workspace, f"ini/{ini}.ini", *flags(options), *["-v", "nosy.fails=0"] * with_other_probe)
    assert run.returncode == 0, run.stdout + run.stderr

    pipeline = build_pipeline(Path(f"ini/{ini}.ini"), options, values)
    true = pipeline.blinding.reveal(by_name(read_values(f"ini/values/{ini}.ini"))).values
    plain = build_pipeline(
        Path(f"ini/{ini}.ini"), options | {"DEFAULT.dataset": "open", "DEFAULT.blinding_key": ""}, values
    )
    result = plain.run_results([true.get(name_of(each), each.start) for each in plain.varied_params])
    numbers = [*true.values(), 1 - true[OMEGA_M]]
    numbers += [result.block["cosmological_parameters", name] for name in ("sigma_8", "s_8")]
    texts = everything_in("output") | {"stdout": run.stdout, "stderr": run.stderr}
    assert leaks(texts, numbers, "no key") == []
    assert all(
        f"{number:.6f}"[:-1] not in text
        for number in numbers
        for name, text in texts.items()
        if "values" in name
    )
    saved = {path.name for path in Path("output", ini).iterdir()}
    assert not saved & {
        "distances",
        "cluster_distances",
        "mass_variance",
        "cluster_mass_function",
        "cluster_lensing",
    }
    assert (
        f"{result.block['likelihoods', 'mass_calibration_like']}"
        in texts[f"output/{ini}/likelihoods/values.txt"]
    )
    if with_other_probe:
        assert float((workspace / "seen.txt").read_text()) == true[OMEGA_M]
        failed = cosmosis(workspace, f"ini/{ini}.ini", *flags(options), "-v", "nosy.fails=1")
        assert failed.returncode == 1
        assert "nosy.py" in failed.stderr
        assert leaks({"output": failed.stdout + failed.stderr}, numbers, "no key") == []


def test_an_extra_output_that_would_leak_is_refused(blind):
    with pytest.raises(InputError, match="'mass_variance/sigma_8' could give true values away"):
        build_pipeline(Path("ini/small.ini"), blind | {"pipeline.extra_output": "mass_variance/sigma_8"})


def test_fast_slow_caching_changes_no_blinded_bit(blind):
    plain = build_pipeline(Path("ini/lcdm.ini"), blind)
    cached = build_pipeline(
        Path("ini/lcdm.ini"), blind | {"pipeline.fast_slow": "T", "pipeline.first_fast_module": "abundance"}
    )
    cached.setup_fast_subspaces()
    for index in (0, 4, 1, 9, 4, 0):
        point = plain.start_vector() + 0.01 * (np.arange(plain.nvaried) == index)
        found, expected = cached.run_results(point), plain.run_results(point)
        assert (found.like, found.extra) == (expected.like, expected.extra)


def test_evaluate_and_fit_are_blinded_as_a_chain_is(blind):
    def evaluate(dataset, values, *key):
        found = json.loads(spt_des("evaluate", dataset, values, *key, "--json").stdout)
        return found["abundance"] + found["mass_calibration"]

    for values in ("ini/values/quick.ini", "open/truth.ini"):  # with ranges, and a single point
        pipeline = build_pipeline(Path("ini/small.ini"), blind | {"pipeline.values": values})
        block = pipeline.run_results(pipeline.start_vector()).block
        found = evaluate("blind", values, "--key", "secret")
        assert found == pytest.approx(sum(block[name] for name in block.keys("likelihoods")))
        assert abs(found - evaluate("open", values)) > 1
    assert re.search(
        r"(?s)blinded.*sigma_8 +0.8300",
        spt_des("evaluate", "blind", "open/truth.ini", "--key", "secret").stdout,
    )

    shown, true = (
        json.loads(spt_des("fit", "ini/small.ini", "--dataset", *data, "--json").stdout)
        for data in (["blind", "--key", "secret"], ["open"])
    )
    for name in true:
        assert shown[name].pop("blinded")
        if re.search("omega_m|sigma_8|amplitude", name):
            assert abs(shown[name]["value"] - true[name]["value"]) > 0.1 * true[name]["error"]
        elif "s_8" not in name:
            assert shown[name] == pytest.approx(true[name], rel=1e-3)
    assert "blinded" in spt_des("fit", "ini/small.ini", "--dataset", "blind", "--key", "secret").stdout


def test_a_key_blinds_data_that_claim_to_be_a_mock(blind):
    key = {"DEFAULT.blinding_key": "secret"}
    unmarked, another = (
        build_pipeline(Path("ini/small.ini"), key | {"DEFAULT.dataset": name})
        for name in ("open", "mocks/demo")
    )
    assert len(unmarked.blinding.hidden) == 4
    assert unmarked.blinding.label != another.blinding.label  # or a true mock would show the offsets


def test_a_pipeline_with_other_modules_has_offsets_of_its_own(blind):
    Path("other.py").write_text("def execute(block):\n    return 0\n")
    joint = blind | {"pipeline.modules": "cosmology mass_function abundance other", "other.file": "other.py"}
    variants = blind, blind | {"DEFAULT.redshift_min": 0.4}, joint, joint | {"other.data": "planck"}
    shown = by_name(read_values("ini/values/quick.ini"))
    true = [
        build_pipeline(Path("ini/small.ini"), each).blinding.reveal(shown).values[SIGMA_8]
        for each in variants
    ]
    assert true[0] == true[1]
    assert len(set(true)) == 3


@pytest.mark.parametrize(
    ("matter", "amplitude"),
    [
        ("omega_m", "s_8"),
        ("omch2", "s_8_input"),
        ("omega_lambda", "sigma_8_input"),
        ("omega_c", "a_s"),
        ("ommh2", "sigma_8"),
    ],
)
def test_blinded_columns_agree_with_one_another(key, matter, amplitude):
    def derived(values):
        """As other modules would, for a cosmology whose sigma_8 is 0.8 at an A_s of 2e-9."""
        x, y = values.values()
        rest = (0.022 + 0.06 * OMNUH2_PER_EV) / 0.49
        omega_m = {
            "omch2": x / 0.49 + rest,
            "omega_c": x + rest,
            "ommh2": x / 0.49,
            "omega_lambda": 1 - x,
        }.get(matter, x)
        if amplitude == "a_s":
            return {"omega_m": omega_m, "log1e10as": np.log(1e10 * y)}
        sigma_8 = y / np.sqrt(omega_m / 0.3) if amplitude.startswith("s_8") else y
        return {"omega_m": omega_m, "sigma_8": sigma_8, "s_8": sigma_8 * np.sqrt(omega_m / 0.3)}

    ranges = {matter: "0.05 0.25 0.9", amplitude: "5e-10 2e-9 5e-9" if amplitude == "a_s" else "0.5 0.8 1.1"}
    given = {"h0": 0.7, "ombh2": 0.022, "mnu": 0.06, "n_s": 0.96} | ranges
    parameters = Parameter.load_parameters(Inifile({"cosmological_parameters": given}))
    start = {name_of(each): each.start for each in parameters}
    blinding = Blinding(key, start, parameters[-2:], "data", {})
    shown = dict(list(start.items())[-2:])
    true = blinding.reveal(shown).values
    found = {name: value * blinding.factor(name, shown, true) for name, value in derived(true).items()}
    assert found == pytest.approx(derived(shown))


LOUD_CAMB = """
import camb
def execute(block):
    camb.set_feedback_level(1)
    omega_m = block["cosmological_parameters", "omega_m"]
    camb.get_background(camb.set_params(H0=100, ombh2=0.02, omch2=omega_m - 0.02, mnu=0))
    return 0
"""


def test_what_camb_prints_from_its_own_fortran_library_stays_out_of_a_log(workspace, blind):
    Path("loud.py").write_text(LOUD_CAMB)
    options = {"runtime.sampler": "test", "pipeline.modules": "cosmology loud", "loud.file": "loud.py"}
    options["pipeline.extra_output"] = ""
    for data, is_printed in ((blind, False), ({"DEFAULT.dataset": "open"}, True)):
        with open("log", "w") as log:
            subprocess.run(
                [PROGRAMS / "cosmosis", "ini/small.ini", *flags(data | options)], stdout=log, check=True
            )
        assert ("Om_m" in Path("log").read_text()) == is_printed


SHORT = {"runtime.sampler": "emcee", "emcee.samples": 3}


def test_no_spelling_of_a_hidden_quantity_is_sampled_in_the_clear(key):
    for name in ("sigma8_input", "s_8"):
        assert ("cosmological_parameters", name) in blinding_for(key, {name: "0.6 0.8 1"}).hidden
    for name in ("sigma8", "s8", "omegam", "omega_cdm", "ln10as", "w0"):
        with pytest.raises(InputError, match=f"{name} cannot be blinded"):
            blinding_for(key, {name: "0.1 0.5 1"})
    assert not blinding_for(
        key, dict.fromkeys(["omega_b", "omega_k", "omnuh2", "wa", "tau"], "0 0.1 1")
    ).hidden


def test_a_tabulated_prior_is_unblinded_and_may_not_change(workspace, blind):
    grid = np.linspace(0.1, 0.5, 50)
    np.savetxt("table.txt", np.c_[grid, np.exp(-0.5 * ((grid - 0.3) / 0.1) ** 2)])
    Path("priors.ini").write_text(
        "[cosmological_parameters]\nomega_m = tabulated table.txt\nsigma_8 = gaussian 0.8 0.1\n"
    )
    run = ["ini/small.ini", *flags(blind | SHORT | {"pipeline.priors": "priors.ini"})]
    assert cosmosis(workspace, *run).returncode == 0
    assert spt_des("unblind", "output/demo.txt", "true.txt", "--key", "secret").exit_code == 0
    assert spt_des("masses", "true.txt", "masses.csv", "--samples", 2, "--allow-unconverged").exit_code == 0

    np.savetxt("table.txt", np.c_[grid, grid])
    assert "prior has changed" in spt_des("unblind", "output/demo.txt", "--key", "secret").stderr
    assert "have changed: prior_files" in cosmosis(workspace, *run).stdout


def test_the_list_samplers_columns_are_unblinded_by_name(workspace, blind):
    assert cosmosis(workspace, "ini/small.ini", *flags(blind | SHORT)).returncode == 0
    again = {"runtime.sampler": "list", "list.filename": "output/demo.txt", "DEFAULT.chain": "output/list"}
    assert cosmosis(workspace, "ini/small.ini", *flags(blind | again)).returncode == 0
    tables = []
    for name in ("demo", "list"):
        assert spt_des("unblind", f"output/{name}.txt", f"{name}.txt", "--key", "secret").exit_code == 0
        tables.append(
            dict(zip(read_header(Path(f"{name}.txt")).columns, np.loadtxt(f"{name}.txt").T, strict=True))
        )
    for name in ("sz_relation--ln_amplitude", "cosmological_parameters--omega_m", "post"):
        np.testing.assert_allclose(tables[1][name], tables[0][name], rtol=1e-9)


def test_a_chain_with_other_probes_opens_its_own_data_alone(workspace, blind):
    Path("other.py").write_text("def execute(block):\n    return 0\n")
    shared = {"pipeline.modules": "cosmology mass_function abundance other", "other.file": "other.py"}
    for name, options in (("plain", {"DEFAULT.dataset": "open"}), ("blinded", blind)):
        chain = {"DEFAULT.chain": f"output/{name}"}
        assert cosmosis(workspace, "ini/small.ini", *flags(options | SHORT | shared | chain)).returncode == 0
        masses = [
            "masses",
            f"output/{name}.txt",
            f"{name}.csv",
            "--samples",
            2,
            "--key",
            "secret",
            "--allow-unconverged",
        ]
        assert "another dataset" in spt_des(*masses, "--dataset", "mocks/demo").stderr
        if name == "plain":
            assert "the dataset is blind" in spt_des(*masses, "--dataset", "blind").stderr
        assert spt_des(*masses).exit_code == 0
