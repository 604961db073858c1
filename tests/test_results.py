"""Masses, the report and sample variance."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from brute_force import BruteForce
from colossus.cosmology.cosmology import setCosmology
from colossus.halo.mass_adv import changeMassDefinitionCModel
from conftest import DEMO, changed, cosmosis, init, spt_des, values_at
from getdist import MCSamples
from scipy.stats import kstest

from spt_des_likelihood import ClusterLikelihood, draw_mock
from spt_des_likelihood.chains.chain import read_chain
from spt_des_likelihood.cosmology.grids import PIVOT_MASS
from spt_des_likelihood.dataset.tables.files import read_table
from spt_des_likelihood.report import checks, stacks
from spt_des_likelihood.report.masses import converted, mass_posteriors
from spt_des_likelihood.report.sample_variance import cylinder_rms


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A folder with a short chain on a small mock, one of whose fields has a name that is markup."""
    folder = tmp_path_factory.mktemp("results") / "run"
    init(folder)
    draw_mock(4, area_scale=0.2).write(folder / "small")
    for name in ("clusters.csv", "des_profiles.csv", "hst_lenses.csv", "hst_profiles.csv"):
        table = folder / "small" / name
        table.write_text(table.read_text().replace("mock-", "<b>$"))
    settings = ["DEFAULT.dataset=small", "emcee.seed=1"]
    assert cosmosis(folder, "ini/small.ini", "-p", *settings).returncode == 0
    return folder


@pytest.fixture
def chain(finished, monkeypatch):
    monkeypatch.chdir(finished)
    return finished / "output/demo.txt"


def test_mass_moments_match_the_twin(small_mock, truth):
    values = changed(truth, scatter_correlation={"sz_lensing": 0.3, "sz_richness": -0.3})
    dataset, likelihood = small_mock.dataset, ClusterLikelihood(small_mock.dataset)
    moments = mass_posteriors(likelihood, ["richness", "des"], [likelihood.state(values)])
    twin = BruteForce(dataset, values)
    cluster, clusters, weights = dataset.des_profiles.cluster[0], dataset.clusters, twin.mass_weight
    where = clusters.field[cluster], clusters.redshift[cluster], clusters.xi[cluster]
    integrals = []
    for power in range(3):
        twin.mass_weight = weights * twin.ln_mass**power
        integrals.append(twin.density(*where, richness=clusters.richness[cluster], lens=cluster))
    mean, square = np.divide(integrals[1:], integrals[0])
    assert moments.mean[cluster] == pytest.approx(mean - np.log(PIVOT_MASS), abs=1e-3)
    assert moments.width[cluster] == pytest.approx(np.sqrt(square - mean**2), rel=0.01)


@pytest.mark.parametrize("flag", ["--lensing", "--no-lensing"])
def test_mass_intervals_cover_the_true_masses(tmp_path, flag):
    assert spt_des("masses", DEMO / "truth.ini", tmp_path / "m.fits", "--dataset", DEMO, flag).exit_code == 0
    table, true = Table.read(tmp_path / "m.fits"), Table.read(DEMO / "clusters.csv")["true_mass"].value
    assert table["m200c_msun_over_h"].unit == "solMass"
    below = [np.mean(true < table[f"m200c{part}_msun_over_h"].value) for part in ("_low", "", "_high")]
    assert below == pytest.approx([0.16, 0.5, 0.84], abs=0.045)


@pytest.mark.parametrize("ending", ["csv", "ecsv", "fits"])
def test_names_stay_text_in_a_table_of_masses(small_mock, tmp_path, ending):
    names = ["=1+1", "Él Gordo", *small_mock.dataset.clusters.name[2:].tolist()]
    renamed = replace(small_mock.dataset, clusters=small_mock.dataset.clusters._replace(name=np.array(names)))
    replace(small_mock, dataset=renamed).write(tmp_path / "data")
    path = tmp_path / f"masses.{ending}"
    assert spt_des("masses", tmp_path / "data/truth.ini", path, "--dataset", tmp_path / "data").exit_code == 0
    assert read_table(path, "name").text("name").tolist() == names
    assert ending != "csv" or "\n'=1+1," in path.read_text()


def test_m500c_matches_colossus():
    setCosmology("planck18", persistence="")
    expected = changeMassDefinitionCModel(np.array([1e14, 1e15]), 0.7, "200c", "500c", c_model="duffy08")[0]
    np.testing.assert_allclose(
        converted(np.array([1e14, 1e15]), np.full(2, 0.7), 200, 500), expected, rtol=1e-4
    )
    np.testing.assert_allclose(
        converted(np.array(expected), np.full(2, 0.7), 500, 200), [1e14, 1e15], rtol=1e-4
    )


def test_masses_over_a_chain_obey_the_law_of_total_variance(chain, tmp_path):
    spt_des("masses", chain, tmp_path / "chain.ecsv", "--samples", 30)
    samples, likelihood = read_chain(chain), ClusterLikelihood("small")
    states = [likelihood.state(values_at(samples, row)) for row in samples.draw_rows(30)]
    means, widths, _ = np.stack(
        [mass_posteriors(likelihood, likelihood.follow_up, [each]) for each in states], 1
    )
    expected = np.sqrt(np.mean(widths**2, axis=0) + means.var(axis=0))
    np.testing.assert_allclose(Table.read(tmp_path / "chain.ecsv")["ln_m200c_error"], expected, rtol=1e-3)
    assert "already exists" in spt_des("masses", chain, tmp_path / "chain.ecsv").stderr


def test_the_report_is_one_page_in_which_names_stay_text(chain, tmp_path):
    shutil.copy(chain, tmp_path / "$other_.txt")
    run = spt_des(
        "report", chain, tmp_path / "$other_.txt", "--output", tmp_path / "report", "--replicates", 20
    )
    assert run.exit_code == 0, run.stderr
    page = (tmp_path / "report/index.html").read_text()
    assert "<b>" not in page
    assert "&lt;b&gt;$" in page
    assert "(+0.00 sigma)" in page
    assert "{:.2f} ± {:.2f}".format(*read_chain(chain).evidence) in page
    assert [source[:5] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:"] * 5
    assert len(list((tmp_path / "report").glob("*.p[nd][gf]"))) == 10


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "empty"),
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: text.replace("\n0.", "\nx.", 1), "damaged"),
        (lambda text: text.replace("dataset = small", "dataset = mocks/demo"), "another dataset"),
        (lambda text: text.replace("dataset = small", "dataset = moved"), "--dataset"),
    ],
)
def test_a_bad_chain_is_refused(chain, tmp_path, damage, message):
    (tmp_path / "bad.txt").write_text(damage(chain.read_text()))
    run = spt_des("report", tmp_path / "bad.txt")
    assert run.exit_code == 1
    assert message in run.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["bad.txt"]


def test_tensions_are_unit_normal_on_a_mock(demo, truth):
    shear = stacks.shear_tensions(demo.dataset, stacks.predicted_shear(demo, [demo.state(truth)] * 60))
    for tensions in (checks.richness_tensions(demo, demo.state(truth)), shear):
        assert kstest(tensions[tensions != 0], "norm").pvalue > 0.01


def test_p_values_pass_the_truth_and_catch_a_wrong_model(demo, truth):
    def lowest(values):
        mocks = checks.replicate(demo, [demo.state(values)] * 40)
        residuals = [
            checks.relation_residuals(each, demo.state(values), True)
            for each in (demo, *map(ClusterLikelihood, mocks))
        ]
        groups = checks.count_checks([demo.dataset, *mocks]), checks.residual_checks(residuals)
        groups += (
            stacks.shear_stacks(demo.dataset, stacks.predicted_shear(demo, [demo.state(values)] * 40)),
        )
        return np.array([np.sort([each.p_value for each in group])[1] for group in groups])

    assert np.all(lowest(truth) > 1.5 / 41)
    wrong = changed(
        truth, sz_relation={"ln_amplitude": 1.2}, richness_relation={"ln_amplitude": 4.3, "scatter": 0.4}
    )
    assert np.all(lowest(wrong) < 1.5 / 41)


def test_white_noise_in_a_cylinder_has_the_variance_of_its_volume():
    wavenumber = np.geomspace(1e-5, 100, 50)
    assert cylinder_rms(wavenumber, np.ones(50), 30.0, 200.0) ** -2 == pytest.approx(
        np.pi * 30**2 * 200, rel=0.03
    )


def test_shot_noise_outweighs_sample_variance_in_the_deepest_field(demo, truth):
    run = spt_des("sample-variance", DEMO, DEMO / "truth.ini", "500d")
    rows = np.array(
        [line.replace("%", "").split()[3:] for line in run.stdout.splitlines()[1:-1]], dtype=float
    )
    assert rows[:, 0].sum() == pytest.approx(demo(truth).field_counts[6], rel=2e-3)
    assert np.all((rows[:, 1] > 3) & (rows[:, 3] < rows[:, 2]))


def test_getdist_sees_the_effective_size_of_an_emcee_chain(tmp_path):
    """With the walkers interleaved it would see 28,000 independent samples, and draw speckle."""
    generator, steps = np.random.default_rng(0), [np.zeros(20)]
    for _ in range(1999):
        steps.append(0.96 * steps[-1] + 0.28 * generator.standard_normal(20))
    header = (
        "a--b prior post\nsampler=emcee\nwalkers=20\nn_varied=1\n# START_OF_PRIORS_INI\n# END_OF_PRIORS_INI"
    )
    np.savetxt(
        tmp_path / "chain.txt", np.outer(steps, [1, 0, 0]), header=header, footer="complete=1", comments="#"
    )
    chain, expected = read_chain(tmp_path / "chain.txt"), 28_000 * 0.04 / 1.96
    assert chain.effective_sizes == pytest.approx([expected], rel=0.3)
    assert MCSamples(samples=chain.samples).getEffectiveSamples(0) == pytest.approx(expected, rel=0.4)
