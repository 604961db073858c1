"""Plugins. Those that work are the manual's own examples."""

import json
import os
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from brute_force import BruteForce, gauss, norm
from conftest import (
    DEMO,
    ROOT,
    changed,
    cosmosis,
    finish,
    init,
    make_key,
    on_two_ranks,
    spt_des,
    values_at,
    without_lensing,
)

from spt_des_likelihood import (
    ClusterLikelihood,
    InputError,
    draw_mock,
    read_dataset,
    read_survey,
    read_values,
)
from spt_des_likelihood.chains.chain import read_chain
from spt_des_likelihood.cosmology.grids import REDSHIFTS
from spt_des_likelihood.cosmology.solver import CosmologySolver
from spt_des_likelihood.dataset.digests import data_digest
from spt_des_likelihood.dataset.values import format_values, parse_values
from spt_des_likelihood.plugin_files import Plugins
from spt_des_likelihood.report.checks import pivot_relations
from spt_des_likelihood.report.figures import label_of

MANUAL = (ROOT / "docs/extending.md").read_text()
EXAMPLES = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", MANUAL, re.DOTALL))
BROKEN, STARS, FIT = EXAMPLES.values()
VALUES = "\n".join(re.findall(r"```ini\n(.*?)```", MANUAL, re.DOTALL))
TARGETS = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[0]
NAMED = [word for name in EXAMPLES for word in ("--plugins", name)]
RELATIONS = SZ, RICHNESS, WISE = "sz_relation", "richness_relation", "wise_richness_relation"
TRUTH = read_values(DEMO / "truth.ini")
BENT = changed(TRUTH, richness_relation={"slope_change": -0.3})
SECOND_FORM = """
from spt_des_likelihood.plugin import Parameter, PowerLaw, RelationForm

class Steeper(RelationForm):
    name = "steeper"
    parameters = {"more_slope": Parameter("S", "Added to the slope")}

    def relation(self, values, ours, evolution):
        return PowerLaw(ours.intercept, ours.slope + values["more_slope"], ours.ln_scatter)
"""


def written(folder, text, name="my_model.py"):
    (folder / name).write_text(text)
    return folder / name


def edited(text, old, new):
    assert old in text
    return text.replace(old, new)


def with_targets(folder):
    """The built-in survey, with the manual's measurement in place of lensing."""
    survey = shutil.copytree(ROOT / "data/survey", folder / "survey") / "dataset.yaml"
    survey.write_text(survey.read_text().partition("des_lensing:")[0] + TARGETS)
    return survey


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    return written(tmp_path_factory.mktemp("a folder"), BROKEN)


def mean_and_width(given, m, x):
    """The manual's broken power law, written from its description."""
    given = dict.fromkeys(["slope_change", "ln_break", "mass_curvature", "scatter_mass_slope"], 0) | given
    width = given.get("break_width", 0.3)
    bend = np.logaddexp(0, (m - given["ln_break"]) / width) - np.logaddexp(0, -given["ln_break"] / width)
    mean = given["ln_amplitude"] + given["redshift_slope"] * x + given["mass_slope"] * m
    mean += given["mass_curvature"] * m**2 + given["slope_change"] * width * bend
    return mean, given["scatter"] * np.exp(given["scatter_mass_slope"] * m)


def plain_sum(twin, cluster):
    """ln d2N / (dxi dz drichness) of one cluster, with uncorrelated scatters."""
    clusters, fields, values = twin.dataset.clusters, twin.survey.fields, twin.values
    field, z, xi, richness = (each[cluster] for each in clusters[1:5])
    m, x = twin.ln_mass[:, None] - np.log(3e14), np.log(twin.cosmology.efunc(z) / twin.cosmology.efunc(0.6))
    mean, width = mean_and_width(values[SZ], m, x)
    mean += np.log(fields.gamma[field] * values["survey_depth"].get(fields.survey[field], 1))
    ln_zeta, weight = gauss(np.log(max(1, xi - 8)), np.log(xi + 8), 100)
    of_xi = norm.pdf(ln_zeta, mean + fields.redshift_slope_offset[field] * x, width) @ (
        weight * norm.pdf(xi, np.sqrt(np.exp(2 * ln_zeta) + 3))
    )
    given = values[WISE if z >= 1.1 else RICHNESS]
    mean, width = mean_and_width(given, m, np.log((1 + z) / 1.6))
    latent, weight = gauss(np.log(richness) - 4, np.log(richness) + 2, 400)
    share, shift, more = (given.get(f"outlier_{name}", 0) for name in ("fraction", "shift", "scatter"))
    density = (1 - share) * norm.pdf(latent, mean, width)
    density += share * norm.pdf(latent, mean + shift, np.hypot(width, more))
    of_richness = density @ (weight * norm.pdf(np.log(richness), latent, np.exp(-latent / 2)) / richness)
    volume = twin.cosmology.differential_comoving_volume(z).to_value("Mpc3 / deg2") * twin.h**3
    halos = twin.mass_weight * np.exp(twin.ln_mass_function(np.log1p(z))) * volume * fields.area_deg2[field]
    return np.log(halos @ (of_xi * of_richness))


@pytest.mark.parametrize("sections", [[SZ], [RICHNESS], [WISE], RELATIONS], ids=" ".join)
def test_a_form_agrees_with_a_plain_sum_beside_curvature_and_outliers(small_mock, broken, sections):
    values = changed(
        TRUTH,
        scatter_correlation={"sz_richness": 0},
        sz_relation={"mass_curvature": -0.04},
        richness_relation={"outlier_fraction": 0.05, "outlier_shift": -0.5, "outlier_scatter": 0.4},
        wise_richness_relation={"mass_curvature": 0.05, "scatter_mass_slope": -0.2},
    )
    for place, section in enumerate(sections):
        values[section] |= {"slope_change": -0.4 + 0.3 * place, "ln_break": 0.2 - 0.3 * place}
    clusters, twin = small_mock.dataset.clusters, BruteForce(small_mock.dataset, values)
    result = ClusterLikelihood(small_mock.dataset, plugins=broken, follow_up="richness")(values)
    rows = np.flatnonzero(np.isfinite(clusters.richness))
    assert clusters.redshift[rows].min() < 1.1 < clusters.redshift[rows].max()
    found = (result.cluster_abundance + result.cluster_mass_calibration)[rows]
    assert found == pytest.approx([plain_sum(twin, row) for row in rows], abs=5e-3)


def test_each_richness_section_may_have_another_form(small_mock, broken, tmp_path):
    likelihood = ClusterLikelihood(small_mock.dataset, plugins=[broken, written(tmp_path, SECOND_FORM)])
    found = likelihood(changed(BENT, wise_richness_relation={"more_slope": 0.2}))
    expected = likelihood(
        changed(BENT, wise_richness_relation={"mass_slope": TRUTH[WISE]["mass_slope"] + 0.2})
    )
    assert found.ln_likelihood == pytest.approx(expected.ln_likelihood, abs=1e-7)
    for given, message in (
        ({"more_slope": 0.2, "slope_change": 0.1}, "has parameters of both the form"),
        (
            {"more_slope": 0.2, "mass_curvature": 0.1},
            "has mass_curvature, which the form 'steeper'.* ignores",
        ),
        ({"ln_break": 0.2}, "lacks slope_change, which the form 'broken' of the plugin .*my_model.py needs"),
    ):
        with pytest.raises(InputError, match=message):
            likelihood(changed(TRUTH, sz_relation=given))
    assert likelihood.ln_likelihood(changed(BENT, richness_relation={"break_width": -1})) == -np.inf


def test_mocks_and_the_report_follow_a_form(broken):
    values = changed(
        BENT, sz_relation={"slope_change": 0.8, "ln_break": -0.5}, richness_relation={"slope_change": 1}
    )
    mock = draw_mock(2, values=values, survey=without_lensing(read_survey()), area_scale=16, plugins=broken)
    likelihood, clusters = ClusterLikelihood(mock.dataset), mock.dataset.clusters
    expected = likelihood(values).expected_count
    assert len(clusters.xi) == pytest.approx(expected, abs=3 * expected**0.5)
    assert abs(likelihood(TRUTH).expected_count - expected) > 10 * expected**0.5

    m = np.log(mock.true_mass / 3e14)
    rows = (m > 0.5) & (clusters.redshift < 1.1) & np.isfinite(clusters.richness)  # far above the cut
    mean, width = mean_and_width(values[RICHNESS], m[rows], np.log((1 + clusters.redshift[rows]) / 1.6))
    pulls = (np.log(clusters.richness[rows]) - mean) / np.hypot(width, np.exp(-mean / 2))
    assert (pulls.mean(), pulls.std()) == pytest.approx((0, 1), abs=3 * rows.sum() ** -0.5)

    lines, m = pivot_relations(likelihood.observables, likelihood.state(values)), np.linspace(-1, 1, 5)
    for name, section in (("zeta", SZ), ("richness", RICHNESS)):
        assert lines[name].mean(m) == pytest.approx(mean_and_width(values[section], m, 0)[0])


def test_the_manual_s_mass_function_is_that_of_colossus(tmp_path):
    from colossus.lss.mass_function import modelSheth99

    from spt_des_likelihood.cosmology.colossus_state import colossus_cosmology

    theory = CosmologySolver("emulator")(TRUTH["cosmological_parameters"]).theory
    likelihood = ClusterLikelihood(DEMO, plugins=written(tmp_path, FIT), mass_function="sheth_tormen")
    found = likelihood.halos.fit.ln_multiplicity(theory._replace(parameters={"sheth_tormen": {"p": 0.3}}))
    with colossus_cosmology():
        sigma = np.exp(theory.variance.ln_sigma[:, 0])
        expected = modelSheth99(sigma, REDSHIFTS[0], deltac_args={"corrections": False})
    assert found[:, 0] == pytest.approx(np.log(expected), rel=1e-3)  # its threshold is 1.68647
    with pytest.raises(InputError, match=r"\[sheth_tormen\] lacks p"):
        likelihood(TRUTH)
    flat = written(tmp_path, edited(FIT, "ln_sigma", "ln_sigma[0]"), "flat.py")
    with pytest.raises(InputError, match="sheth_tormen gives the shape"):
        ClusterLikelihood(DEMO, plugins=flat, mass_function="sheth_tormen")(
            changed(TRUTH, sheth_tormen={"p": 0.3})
        )
    with pytest.raises(InputError, match="no effect; set mass_function = sheth_tormen"):
        ClusterLikelihood(DEMO, plugins=tmp_path / "my_model.py")(changed(TRUTH, sheth_tormen={"p": 0.3}))


def test_a_plugin_changes_no_other_likelihood_and_no_digest(small_mock, broken, folder):
    before = ClusterLikelihood(small_mock.dataset)(TRUTH).ln_likelihood
    extended = ClusterLikelihood(small_mock.dataset, plugins=broken)
    assert extended(TRUTH).ln_likelihood == before != extended(BENT).ln_likelihood
    assert data_digest(read_dataset(folder, plugins=broken)) == data_digest(read_dataset(folder))
    copy = pickle.loads(pickle.dumps(extended.dataset))
    assert ClusterLikelihood(copy)(BENT).ln_likelihood == extended(BENT).ln_likelihood
    for other in (ClusterLikelihood(small_mock.dataset), ClusterLikelihood(copy, plugins=[])):
        with pytest.raises(InputError, match=r"unknown parameter 'slope_change'.*--plugins"):
            other(BENT)


def test_no_stale_code_is_run(small_mock, tmp_path):
    """An edit keeps the file's size and time. It doubles the bend in the record, and nowhere else."""
    results = []
    for factor in (1, 2):
        text = edited(BROKEN, "* m + bend", f"* m + {factor} * bend")
        os.utime(path := written(tmp_path, edited(text, "- step *", "- 0 *")), (0, 0))
        values = changed(TRUTH, sz_relation={"slope_change": 0.4 / factor})
        results.append(ClusterLikelihood(small_mock.dataset, plugins=path)(values).ln_likelihood)
    assert results[0] == pytest.approx(results[1], abs=1e-6)


def test_a_dataset_names_no_plugin(folder, broken):
    with (folder / "dataset.yaml").open("a") as manifest:
        manifest.write(f"plugins: {broken}\n")
    with pytest.raises(InputError, match="unknown key 'plugins'"):
        read_dataset(folder)


FAULTS = {
    "syntax": ("def f(:\n", "not valid Python.*line 1"),
    "import": ("\nimport no_such_module\n", "line 2: ModuleNotFoundError"),
    "exit": ("raise SystemExit(0)\n", "line 1: SystemExit"),
    "empty": ("from spt_des_likelihood.observables.xray import Xray\n", "adds nothing"),
    "unnamed": (edited(FIT, '    name = "sheth_tormen"\n', ""), "give the class ShethTormen a `name`"),
    "fit's name": (edited(FIT, 'name = "sheth_tormen"', 'name = "tinker08"'), "'tinker08' is taken"),
    "no fit": (edited(FIT, "ln_multiplicity", "multiplicity"), "lacks the method ln_multiplicity"),
    "our name": (edited(STARS, '"stars"', '"xray"'), "'xray' is taken by this package"),
    "underscore": (edited(STARS, '"stars"', '"star_mass"'), "letters and digits"),
    "our latent": (edited(STARS, '"stars"', '"stars"; latent = "xray"'), "remove `latent`"),
    "our section": (edited(STARS, "stars_relation", "sz_relation"), r"clashes with \[sz_relation\]"),
    "a programme's": (edited(STARS, "stars_relation", "my_lensing"), "clashes with"),
    "no tuple": (edited(STARS, "(RELATION,)", "(RELATION)"), "must be a tuple"),
    "no term": (edited(STARS, "def term", "def terms"), "class Stars: it lacks the method term"),
    "capitals": (edited(STARS, '"scatter":', '"Scatter":'), "'Scatter' in lower-case"),
    "blinding": (edited(STARS, "blinding=0.2", "blinding=True"), "the largest offset"),
    "our parameter": (edited(BROKEN, '"ln_break":', '"scatter":'), "a parameter 'scatter' already"),
    "power": (edited(BROKEN, "* m + bend", "* m + bend**2"), "Broken.mean cannot be compiled: at line 2"),
    "no formula": (edited(BROKEN, "@formula\n", ""), "Broken.mean cannot be compiled.*softplus"),
    "no record": (edited(SECOND_FORM, "return PowerLaw", "return "), "must return a @record"),
    "no depth": (edited(SECOND_FORM, "ours.intercept", "0.6"), "ignores ours.intercept"),
    "not finite": (edited(SECOND_FORM, "ours.ln_scatter", "1e999"), "is not finite"),
    "in place": (
        edited(SECOND_FORM, "        return PowerLaw", "        evolution += 1\n        return PowerLaw"),
        "read-only",
    ),
    "signature": (edited(BROKEN, "ours, evolution)", "ours)"), "relation must take"),
    "limits": (edited(BROKEN, "blinding=0.3", "limits=5"), "`limits` must be"),
    "ranges": (
        edited(FIT, "    sections =", '    ranges = {"omega_m": 0.3}\n    sections ='),
        "`ranges` must be",
    ),
    "slip": (edited(SECOND_FORM, 'values["more_slope"]', 'values["more"]'), "line 9: KeyError: 'more'"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_plugin_is_refused_by_file_and_cause(tmp_path, fault):
    text, message = FAULTS[fault]
    values = written(tmp_path, format_values(changed(TRUTH, sz_relation={"more_slope": 0.1})), "values.ini")
    run = spt_des("evaluate", DEMO, values, "--plugin", path := written(tmp_path, text))
    assert run.exit_code == 1
    assert str(path) in run.stderr
    assert re.search(message, run.stderr)
    assert len(run.stderr) < 900


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rate[rows]", "rate", "'intercept' has the shape"),
        ("return self.term_of", "self.term_of", "must return an outer Term"),
        ("of(mass, ln_error)", "of(mass, ln_error * np.nan)", "data and guess must be finite"),
        ('np.log(values["scatter"])', "np.inf", "relation is not finite"),
        ("def observe", "def other", "give its class the methods plan and observe"),
    ],
)
def test_a_broken_measurement_is_refused(tmp_path, old, new, message):
    survey = read_survey(with_targets(tmp_path))
    values = TRUTH | {"stars_relation": parse_values(VALUES, "")["stars_relation"]}
    with pytest.raises(InputError, match=message):
        draw_mock(
            1,
            values=values,
            survey=survey,
            area_scale=0.1,
            plugins=written(tmp_path, edited(STARS, old, new)),
        )


def test_a_blinded_plugin_can_neither_log_nor_raise_a_true_value(small_mock, tmp_path, caplog):
    said = 'str(values["ln_amplitude"])'
    leak = f"        if {said} != '0.65':\n            raise InputError(logging.error({said}) or {said})\n"
    text = "import logging\nfrom spt_des_likelihood import InputError\n" + edited(
        SECOND_FORM, "        return", leak + "        return"
    )
    likelihood = ClusterLikelihood(
        small_mock.dataset, plugins=written(tmp_path, text), blinding_key=make_key(tmp_path / "key")
    )
    with pytest.raises(InputError, match="its message is withheld"):
        likelihood(changed(TRUTH, sz_relation={"more_slope": 0.1, "ln_amplitude": 0.65}))
    assert not caplog.records


def test_plugins_are_python_files_that_do_not_clash(tmp_path):
    for files, message in (
        (tmp_path / "absent.py", "absent.py is missing"),
        (DEMO / "truth.ini", "truth.ini is not a Python file"),
        ([written(tmp_path, FIT, "a.py"), written(tmp_path, FIT + "\n", "b.py")], "is taken by the plugin"),
    ):
        with pytest.raises(InputError, match=message):
            ClusterLikelihood(DEMO, plugins=files)


def test_a_plugin_gives_no_true_value_away(small_mock, tmp_path, capsys):
    talking = (
        "        print(values)\n        assert values['ln_amplitude'] == 0.65 or len(evolution) < 4, values\n"
    )
    path = written(tmp_path, edited(SECOND_FORM, "        return", talking + "        return"))
    likelihood = ClusterLikelihood(small_mock.dataset, plugins=path, blinding_key=make_key(tmp_path / "key"))
    values = changed(TRUTH, sz_relation={"more_slope": 0.1, "ln_amplitude": 0.65})
    with pytest.raises(InputError, match=r"line 10: AssertionError: \(its message is withheld") as caught:
        likelihood(values)
    assert caught.value.__cause__ is None
    assert set(re.findall(r"'ln_amplitude': ([^,]*)", capsys.readouterr().out)) == {"0.65"}


INI = f"""
%include ini/quick.ini
[DEFAULT]
plugins = {" ".join(EXAMPLES)}
mass_function = sheth_tormen
dataset = data
chain = output/mine
blinding_key = team.key
[pipeline]
values = values.ini
[emcee]
moves = stretch
walkers = 10
samples = 4
nsteps = 2
"""


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    """A blinded chain with the manual's three plugins, on a mock that was drawn with them."""
    init(folder := tmp_path_factory.mktemp("plugins") / "run")
    for name, text in EXAMPLES.items():
        written(folder, text, name)
    fixed = format_values(changed(TRUTH, scatter_correlation={"sz_stars": 0.3}))
    written(folder, f"{fixed}\n{VALUES}\n[cosmological_parameters]\nsigma_8 = 0.6 0.83 1.0\n", "values.ini")
    written(folder, INI, "mine.ini")
    make_key(folder / "team.key")
    with_targets(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        options = [
            "--like",
            "survey",
            "--values",
            "values.ini",
            "--mass-function",
            "sheth_tormen",
            "--area-scale",
            "0.1",
        ]
        assert spt_des("mock", "data", "--seed", 1, *options, *NAMED).exit_code == 0
    run = cosmosis(folder, "mine.ini")
    assert run.returncode == 0, run.stdout + run.stderr
    return folder


@pytest.fixture
def copied_run(finished_run, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished_run, tmp_path / "run"))
    return tmp_path / "run"


def test_unblinding_needs_no_plugin_and_takes_the_run_s_own_reach(copied_run):
    likelihood = ClusterLikelihood("data", plugins=list(EXAMPLES))
    assert "stars" in likelihood.follow_up
    written(copied_run, edited(BROKEN, "blinding=0.3", "blinding=0.1"), "broken.py")
    unblind = "unblind", "output/mine.txt", "--key", "team.key"
    assert "broken.py differs" in spt_des(*unblind, *NAMED).stderr
    assert spt_des(*unblind).exit_code == 0
    shown, true = read_chain(Path("output/mine.txt")), read_chain(Path("output/mine_unblinded.txt"))
    assert shown.varied == 4
    assert np.all(np.abs(shown.samples - true.samples)[:, : shown.varied] > 1e-3)
    for row in (0, -1):
        assert likelihood.ln_likelihood(values_at(true, row)) == pytest.approx(
            true.ln_likelihood[row], abs=1e-6
        )

    chain = Path("output/mine.txt")
    chain.write_text(re.sub(r"## plugin_reaches.*\n", "", chain.read_text()))
    assert "damaged" in spt_des(*unblind[:2], "other.txt", *unblind[2:]).stderr


def test_a_file_that_only_a_chain_names_is_never_run(copied_run):
    masses = (
        "masses",
        "output/mine.txt",
        "masses.csv",
        "--key",
        "team.key",
        "--allow-unconverged",
        "--samples",
        2,
    )
    written(copied_run, STARS + "open('was_run', 'w')\n", "stars.py")
    assert re.search("broken.py stars.py.*name each with --plugins", spt_des(*masses).stderr)
    assert "name each with --plugins" in spt_des(*masses, *NAMED[:2]).stderr
    assert "stars.py differs" in spt_des(*masses, *NAMED).stderr
    assert "stars.py differs" in spt_des(*masses, "--ini", "mine.ini").stderr
    assert spt_des("summary", "output/mine.txt", "--allow-unconverged").exit_code == 0
    written(copied_run, STARS, "as it was.py")
    run = spt_des(*masses, *NAMED, "--plugin", "as it was.py")
    assert run.exit_code == 0, run.output
    assert np.isfinite(Table.read("masses.csv")["blinded_m200c_msun_over_h"]).all()
    assert not Path("was_run").exists()


def test_the_other_commands_take_plugins(finished_run, tmp_path, monkeypatch):
    monkeypatch.chdir(finished_run)
    report = [
        "output/mine.txt",
        "--key",
        "team.key",
        "--ini",
        "mine.ini",
        "--allow-unconverged",
        "--replicates",
        "20",
    ]
    assert spt_des("report", *report, "--output", tmp_path / "report").exit_code == 0
    assert "richness_relation--slope_change" in (tmp_path / "report/index.html").read_text()
    assert label_of(f"{WISE}--slope_change", Plugins.read(list(EXAMPLES))) == r"{\Delta B}_\mathrm{WISE}"
    assert spt_des("evaluate", "data", "values.ini", *NAMED).exit_code == 0
    assert "name that file in" in spt_des("evaluate", "data", "values.ini").stderr
    assert spt_des("masses", "values.ini", tmp_path / "m.csv", "--dataset", "data", *NAMED).exit_code == 0

    bare = written(tmp_path, re.sub("plugins = .*|blinding_key = .*", "", INI), "bare.ini")
    truth = parse_values(Path("values.ini").read_text(), "")
    fitted = json.loads(spt_des("fit", bare, "--json", *NAMED).stdout)
    for section, name in (
        (RICHNESS, "slope_change"),
        ("stars_relation", "ln_amplitude"),
        ("sheth_tormen", "p"),
    ):
        found = fitted[f"{section}--{name}"]
        assert found["value"] == pytest.approx(truth[section][name], abs=3 * found["error"])


def test_a_chain_resumes_on_ranks_but_only_with_the_same_content(copied_run):
    before, longer = Path("output/mine.txt").read_text(), ["mine.ini", "-p", "emcee.samples=6"]
    written(copied_run, FIT + "# edited\n", "sheth_tormen.py")
    assert "these have changed: plugins;" in cosmosis(copied_run, *longer).stdout
    assert Path("output/mine.txt").read_text() == before
    assert "move 'plugins' to" in cosmosis(copied_run, *longer, "abundance.plugins=stars.py").stdout
    written(copied_run, FIT, "moved.py")
    run = finish(on_two_ranks(*longer, "DEFAULT.plugins=moved.py, stars.py broken.py"))
    assert run.returncode == 0, run.stdout + run.stderr
    assert len(np.loadtxt("output/mine.txt")) == 60


def test_a_validation_runs_on_processes_and_resumes_only_with_the_same_content(copied_run):
    Path("mine.yaml").write_text("mock: {like: survey, area_scale: 0.3}\nanalysis: {ini: mine.ini}\n")
    assert "PASSED" in spt_des("validate", "mine.yaml", "--mocks", 30, *NAMED).stdout
    assert "PASSED" in spt_des("validate", "mine.yaml", "--mocks", 31, "--processes", 2, *NAMED).stdout
    written(copied_run, FIT + "# edited\n", "sheth_tormen.py")
    assert "or plugin" in spt_des("validate", "mine.yaml", "--mocks", 32, *NAMED).stderr
