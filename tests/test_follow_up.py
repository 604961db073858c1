"""Pointed lensing, X-ray data, redshift errors, candidates and other mass definitions."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest
import yaml
from astropy.table import Table
from brute_force import BruteForce, gauss
from brute_force_follow_up import PointedTwin, XrayTwin
from colossus.halo.mass_defs import changeMassDefinition
from conftest import DEMO, ROOT, changed, spt_des
from cosmosis.runtime import Parameter
from scipy.stats import norm

from spt_des_likelihood import (
    ClusterLikelihood,
    ImpossiblePoint,
    InputError,
    draw_mock,
    read_dataset,
    read_survey,
    read_values,
)
from spt_des_likelihood.cosmology.colossus_state import colossus_cosmology
from spt_des_likelihood.dataset.candidates import Candidates
from spt_des_likelihood.dataset.pointed import SourceSample
from spt_des_likelihood.numerics.effort import exploring

SPT_SZ = ROOT / "mocks/spt_sz"
CORRELATED = {
    "cosmological_parameters": {"omega_m": 0.25, "h0": 0.6, "w": -1.4, "mnu": 0.3},
    "scatter_correlation": {
        "sz_lensing": 0.45,
        "sz_xray": -0.4,
        "lensing_xray": 0.3,
        "lensing_richness": 0.3,
    },
    "megacam_lensing": {"bias": 1.0, "scatter": -1.0, "structure_noise": 2.0},
    "hst_lensing": {"bias": -1.0, "scatter": 1.5},
}
#: Coarse, so that its kinks are sharp.
MAGNIFICATION = np.array([[0.0, 0.03, 0.08, 0.15, 0.4], [1.0, 1.012, 1.02, 1.045, 1.07]])


@pytest.fixture(scope="module")
def sz_truth():
    return read_values(SPT_SZ / "truth.ini")


def extremes(dataset, rows):
    columns = dataset.clusters.xi, dataset.clusters.redshift
    return {rows[pick(column[rows])] for column in columns for pick in (np.argmin, np.argmax)}


def with_two_samples(dataset, **lens_columns):
    """Every other annulus gets nearer sources, with a magnification table."""
    programme, (lenses, profiles) = dataset.survey.programmes["hst"], dataset.pointed["hst"]
    far = programme.samples[0]
    near = SourceSample("near", 0.8 * far.redshift, far.counts, MAGNIFICATION)
    lenses = lenses._replace(**{name: np.full(len(lenses.bias), each) for name, each in lens_columns.items()})
    profiles = profiles._replace(sample=np.arange(len(profiles.sample)) % 2)
    return replace(
        dataset,
        survey=replace(dataset.survey, programmes={"hst": programme._replace(samples=[near, far])}),
        pointed={"hst": dataset.pointed["hst"]._replace(lenses=lenses, profiles=profiles)},
    )


@pytest.mark.parametrize(
    ("shape_noise_scale", "structure_noise"), [(1, 8e13), (1, 0), (0.25, 2e13), (3, 2e14)]
)
def test_hst_matches_the_twin(truth, shape_noise_scale, structure_noise):
    dataset = draw_mock(1, area_scale=0.4, shape_noise_scale=shape_noise_scale).dataset
    dataset, values = with_two_samples(dataset, structure_noise=structure_noise), changed(truth, **CORRELATED)
    found, twin = ClusterLikelihood(dataset)(values), PointedTwin(dataset, values, "hst")
    for cluster in extremes(dataset, dataset.followed["hst"]):
        assert found.cluster_mass_calibration[cluster] == pytest.approx(
            twin.mass_calibration(cluster), abs=0.005
        )


def test_shear_far_sharper_than_the_structure_noise_matches_the_twin(truth):
    dataset = draw_mock(1, area_scale=0.4, shape_noise_scale=0.1).dataset
    found, twin = ClusterLikelihood(dataset)(truth), PointedTwin(dataset, truth, "hst")
    for cluster in extremes(dataset, dataset.followed["hst"]):
        assert found.cluster_mass_calibration[cluster] == pytest.approx(
            twin.mass_calibration(cluster), abs=0.001
        )


@pytest.mark.parametrize(
    ("relative_error", "scatter"), [(0.02, 0.18), (0.02, 0.04), (0.16, 0.18), (0.5, 0.4)]
)
def test_joint_sz_lensing_and_xray_match_the_twin(sz_truth, relative_error, scatter):
    values, survey = changed(sz_truth, **CORRELATED, xray_relation={"scatter": scatter}), read_survey(SPT_SZ)
    xray = survey.manifest.measurements["xray"]
    targets = xray.targets.model_copy(update={"relative_error": relative_error})
    survey = survey.changed(measurements={"xray": xray.model_copy(update={"targets": targets})})
    dataset = draw_mock(2, values=values, survey=survey).dataset
    found, twin = ClusterLikelihood(dataset)(values), XrayTwin(dataset, values, "megacam")
    both = np.intersect1d(dataset.followed["xray"], dataset.followed["megacam"])
    for cluster in [*extremes(dataset, both), np.setdiff1d(dataset.followed["xray"], both)[0]]:
        assert found.cluster_mass_calibration[cluster] == pytest.approx(
            twin.mass_calibration(cluster), abs=0.005
        )


def test_monte_carlo_agrees_with_all_four_observables(truth, sz_truth):
    values = changed(truth, **CORRELATED, xray_relation=sz_truth["xray_relation"])
    values["scatter_correlation"]["richness_xray"] = 0.2
    survey = read_survey().changed(measurements=read_survey(SPT_SZ).manifest.measurements)
    dataset = draw_mock(0, values=values, survey=survey, area_scale=0.1).dataset
    rows = np.intersect1d(dataset.followed["xray"], dataset.followed["richness"])
    assert all(np.isin(rows, dataset.followed[name]).any() for name in ("hst", "des"))
    exact = ClusterLikelihood(dataset)(values).cluster_mass_calibration
    runs = [ClusterLikelihood(dataset, integrator="monte-carlo", seed=seed)(values) for seed in range(20)]
    ratios = np.exp([run.cluster_mass_calibration - exact for run in runs])[:, rows]
    assert np.all(np.abs(ratios.mean(axis=0) - 1) < 4.5 * ratios.std(axis=0, ddof=1) / np.sqrt(len(runs)))
    assert np.median(ratios.std(axis=0)) < 0.2


def test_pointed_shear_replaces_des_and_the_first_programme_wins(demo, truth):
    dataset = demo.dataset
    terms = {
        names: ClusterLikelihood(dataset, follow_up=names)(truth).cluster_mass_calibration
        for names in ("hst", "des", "hst des")
    }
    pointed = np.isin(np.arange(len(dataset.clusters.xi)), dataset.followed["hst"])
    assert np.count_nonzero(terms["des"][pointed])
    np.testing.assert_allclose(terms["hst des"], np.where(pointed, terms["hst"], terms["des"]), atol=2e-3)

    programme, data = dataset.survey.programmes["hst"], dataset.pointed["hst"]
    deeper = data._replace(profiles=data.profiles._replace(g_t_error=data.profiles.g_t_error / 2))
    early = np.arange(len(pointed)) < np.median(dataset.followed["hst"])
    twice = replace(
        dataset,
        survey=replace(dataset.survey, programmes={"euclid": programme, "hst": programme}),
        pointed={"euclid": deeper.of_clusters(early), "hst": data},
    )
    values = changed(truth, euclid_lensing={"bias": 1.0})
    alone, both = (ClusterLikelihood(twice, follow_up=names)(values) for names in ("euclid", "hst euclid"))
    expected = np.where(early, alone.cluster_mass_calibration, terms["hst"])
    np.testing.assert_allclose(both.cluster_mass_calibration, expected, atol=2e-3)


def test_redshift_errors_candidates_and_the_upper_cut_match_the_twin(sz_truth):
    dataset = read_dataset(SPT_SZ)
    clusters, fields = dataset.clusters, dataset.survey.fields
    rows = [np.argmin(clusters.redshift), np.argmax(clusters.redshift), np.argmax(clusters.xi)]
    error = np.full(len(clusters.xi), np.nan)
    error[rows] = 0.03, 0.2, 0.049
    candidates = Candidates(
        np.array(["a", "b", "c"]), np.arange(3), np.array([5.1, 5.6, 5.3]), np.array([0, 1.5, 2])
    )
    dataset = replace(
        dataset,
        survey=dataset.survey.changed(xi_max=12),
        clusters=clusters._replace(redshift_error=error),
        candidates=candidates,
    )
    found, twin = ClusterLikelihood(dataset)(sz_truth), BruteForce(dataset, sz_truth)

    def integral(field, xi, low, high, weight=np.ones_like, **options):
        redshifts, steps = gauss(low, high, 20)
        return [twin.density(field, z, xi, **options) for z in redshifts] @ (steps * weight(redshifts))

    for row in rows:
        z, width = clusters.redshift[row], error[row]
        span = max(0.25, z - 5.5 * width), min(2, z + 5.5 * width)
        expected = integral(clusters.field[row], clusters.xi[row], *span, norm(z, width).pdf)
        assert found.cluster_abundance[row] == pytest.approx(np.log(expected), abs=0.002)
    for (_, field, xi, limit), term in zip(
        zip(*candidates, strict=True), found.candidate_abundance, strict=True
    ):
        alpha, beta = fields.false_alpha[field], fields.false_beta[field]
        false = alpha * beta * fields.area_deg2[field] / 2500 * np.exp(-beta * (xi - 5))
        assert term == pytest.approx(np.log(false + integral(field, xi, max(limit, 0.25), 2)), abs=0.002)
    lower, upper = (integral(0, xi, 0.25, 2, above_xi=True) for xi in (5, 12))
    assert found.field_counts[0] == pytest.approx(lower - upper, rel=5e-4)
    total = found.cluster_abundance.sum() + found.candidate_abundance.sum() - found.expected_count
    assert found.abundance == pytest.approx(total)


def test_xray_data_serve_other_mass_definitions(sz_truth):
    """The same SZ relation, written for M200c, predicts the same Y_X but for the mass function's slope."""
    dataset = read_dataset(SPT_SZ)
    values = changed(sz_truth, sz_relation={"scatter": 0.02})
    with colossus_cosmology():
        ln_ratio = -np.log(changeMassDefinition(1e14, 3.5, 0.5, "200c", "500c")[0] / 1e14)
    shifted = changed(values, sz_relation={"ln_amplitude": 1.656 - 1.534 * ln_ratio})
    other = replace(dataset, survey=dataset.survey.changed(mass_definition="200c"))
    own, converted = (
        ClusterLikelihood(data, follow_up="xray")(point).cluster_mass_calibration
        for data, point in ((dataset, values), (other, shifted))
    )
    assert 0 < np.abs(own - converted).max() < 0.1


@pytest.mark.parametrize("case", ["fiducial", "low_om", "low_scatter", "rho", "w"])
def test_the_public_data_match_the_authors_code(shared, tmp_path, case):
    shutil.copytree(shared / "data/spt_sz_2019", tmp_path / "clone/data")
    run = spt_des("import", "spt-sz-2019", tmp_path / "clone", tmp_path / "sz", "--no-blind")
    assert "354 clusters in 19 fields, 19 with megacam shear, 89 with xray and 22 unconfirmed" in run.stdout
    stem = shared / "reference/spt_sz_2019_cases" / case
    expected = json.loads(stem.with_suffix(".json").read_text())
    for name in ("megacam", "xray"):
        found = json.loads(
            spt_des(
                "evaluate", tmp_path / "sz", stem.with_suffix(".ini"), "--follow-up", name, "--json"
            ).stdout
        )
        assert found["mass_calibration"] == pytest.approx(expected[name]["mass_calibration"], abs=0.2)
        for cluster, term in expected[name]["clusters"].items():
            assert found["clusters"][cluster]["mass_calibration"] == pytest.approx(term, abs=0.03)
    assert len(found["clusters"]) == 376
    assert found["abundance"] == pytest.approx(expected["abundance"], abs=0.3)
    assert found["expected_count"] == pytest.approx(expected["expected_count"], rel=0.005)
    assert found["fields"] == pytest.approx(expected["fields"], rel=0.005)


def write_hst_file(path, redshifts, magnitude_bins=2):
    """Made-up profiles, in the layout of the collaboration's file."""
    generator, source = np.random.default_rng(0), np.arange(0.01, 5, 0.01)
    with h5py.File(path, "w") as file:
        for name in redshifts:
            degrees = np.tile(np.arange(0.55, 3.9, 0.22) / 60, magnitude_bins)
            error = np.full(len(degrees), 0.04 * np.sqrt(magnitude_bins))
            file[f"{name}/shear_profile"] = [degrees, generator.normal(0.002 / degrees, error), error]
            file[f"{name}/magbinid"] = np.repeat(np.arange(magnitude_bins), len(degrees) // magnitude_bins)
            file[f"{name}/redshifts"] = source
            for number in range(magnitude_bins):
                file[f"{name}/magbindata/{number}/pzs"] = source**2 * np.exp(
                    -((source / (1.6 + 0.05 * number)) ** 2)
                )
                file[f"{name}/magbindata/{number}/magnificationcorr"] = MAGNIFICATION


def test_the_importer_takes_the_hst_file_when_it_is_there(shared, tmp_path, truth):
    source = shutil.copytree(shared / "data/spt_des_y3", tmp_path / "source", copy_function=shutil.copyfile)
    source.chmod(0o755)
    assert "There is no HST shear file" in spt_des("import", "spt-des-y3", source, tmp_path / "des").stdout
    rows = np.genfromtxt(source / "HST-39_200_X.txt", names=True, dtype=None, encoding="utf-8")
    write_hst_file(source / "profiles.hdf5", rows["SPT_ID"])
    run = spt_des("import", "spt-des-y3", source, tmp_path / "y3", "--no-blind")
    assert "38 with hst shear" in run.stdout
    assert "SPT-CLJ0607-4448 has HST shear, but is not in the sample" in run.stdout

    dataset = read_dataset(tmp_path / "y3")
    lenses, profiles = dataset.pointed["hst"]
    first = rows[0]
    assert dataset.clusters.name[lenses.cluster[0]] == first["SPT_ID"]
    assert lenses.structure_noise[0] == pytest.approx(np.hypot(first["LSS"], first["LOS"]))
    errors = [first[f"{name}_unc"] for name in ("bias", "Mc", "shape", "miscent", "zdist")]
    assert lenses.bias_error[0] == pytest.approx(np.linalg.norm(errors))
    theta = profiles.theta_arcmin[profiles.cluster == lenses.cluster[0]]  # 0.43 Mpc an arcmin at z = 0.70
    assert (theta.min(), theta.max()) == pytest.approx((1.21, 3.41))
    found = ClusterLikelihood(dataset)(truth).cluster_mass_calibration[lenses.cluster[0]]
    assert found == pytest.approx(
        PointedTwin(dataset, truth, "hst").mass_calibration(lenses.cluster[0]), abs=0.005
    )
    with pytest.raises(InputError, match=r"\[hst_lensing\] lacks bias, scatter"):
        ClusterLikelihood(dataset)(read_values(shared / "reference/cases/fiducial.ini"))


def test_a_dataset_with_every_kind_of_table_reads_back_to_the_same_bits(truth, sz_truth, tmp_path):
    values = changed(truth, xray_relation=sz_truth["xray_relation"])
    survey = read_survey().changed(measurements=read_survey(SPT_SZ).manifest.measurements)
    for name, area_scale in (("some", 0.2), ("none", 0.005)):
        mock = draw_mock(0, values=values, survey=survey, area_scale=area_scale)
        mock = replace(mock, dataset=with_two_samples(mock.dataset)) if name == "some" else mock
        mock.write(tmp_path / name)
        assert ({"hst", "xray"} <= read_dataset(tmp_path / name).follow_up) == (name == "some")
        assert ClusterLikelihood(tmp_path / name).ln_likelihood(values) == ClusterLikelihood(
            mock.dataset
        ).ln_likelihood(values)


@pytest.mark.parametrize(
    ("file", "pattern", "replacement", "message"),
    [
        ("dataset.yaml", "500c", "2500c", "200 to 3200 times the mean"),
        ("dataset.yaml", "500c", "virial", "like 200c or 500c"),
        ("dataset.yaml", "500c", "200m", "'pointed_lensing' needs"),
        ("dataset.yaml", "xi_max: 47", "xi_max: 7", "'xi' is .*must be from 0 to 7"),
        ("dataset.yaml", "diemer15_orig", "diemer_15", "did you mean 'diemer15'"),
        ("dataset.yaml", "concentration", "concentraton", "did you mean 'concentration'"),
        ("dataset.yaml", "  megacam:", "  ../up:", "letters and digits"),
        ("dataset.yaml", "  xray:", "  xrays:", "unknown kind 'xrays'.*did you mean 'xray'"),
        ("dataset.yaml", "    lenses: .*\n", "", "'pointed_lensing.megacam.lenses' is missing"),
        ("megacam_lenses.csv", "63000000000000.0", "0.63", "give it in Msun/h"),
        ("megacam_lenses.csv", "\nmock.*", "", "has no row in"),
        ("megacam_lenses.csv", "(\nmock.*)", r"\1\1", "duplicate cluster"),
        ("megacam_profiles.csv", "(\nmock.*)", r"\1\1", "duplicate annulus"),
        ("megacam_profiles.csv", ",all,[^,]*", ",all,0.04", "is in arcmin"),
        ("megacam_source_redshifts.csv", "all,0.55", "al,0.55", "'al' has one row"),
        ("megacam_profiles.csv", ",all,", ",al,", "unknown sample 'al'"),
        ("megacam_source_redshifts.csv", "(?s)\nall,0.25.*", "\n", "no source of the sample lies behind"),
        ("xray_measurements.csv", r"(\nmock-\d+),[^,]*", r"\1,-99", "row 1.*'y_x' is -99"),
        ("xray_measurements.csv", "aperture_kpc", "r500", "no column 'aperture_kpc'"),
    ],
)
def test_a_fault_in_the_follow_up_is_named(tmp_path, file, pattern, replacement, message):
    path = shutil.copytree(SPT_SZ, tmp_path / "data") / file
    path.write_text(re.sub(pattern, replacement, path.read_text(), count=1))
    with pytest.raises(InputError, match=message):
        ClusterLikelihood(tmp_path / "data")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("x,500d,5.5,1", "selects on richness"),
        ("x,500d_outside_des,5.5,1", "false_alpha"),
        ("x,500d,3,1", "below the cut"),
    ],
)
def test_a_fault_in_the_candidates_is_named(folder, row, message):
    (folder / "candidates.csv").write_text(f"name,field,xi,redshift_limit\n{row}\n")
    with (folder / "dataset.yaml").open("a") as file:
        file.write("candidates: candidates.csv\n")
    with pytest.raises(InputError, match=message):
        read_dataset(folder)


def test_the_published_des_calibration_is_refused_for_another_mass(folder):
    manifest = yaml.safe_load((folder / "dataset.yaml").read_text())
    (folder / "dataset.yaml").write_text(yaml.safe_dump(manifest | {"mass_definition": "500c"}))
    with pytest.raises(InputError, match="calibration is for M200c"):
        read_dataset(folder)


@pytest.mark.parametrize("change", [{"hst_lensing": {"bias": -9}}, {"hst_lensing": {"scatter": -10}}])
def test_a_calibration_below_zero_is_impossible(demo, truth, change):
    with pytest.raises(ImpossiblePoint, match="hst_lensing"):
        demo(changed(truth, **change))


@exploring()  # so far from the data, the lattice is slow
def test_draws_from_the_spt_sz_prior_are_finite_and_below_the_truth(sz_truth, monkeypatch):
    monkeypatch.chdir(ROOT)
    likelihood, generator = ClusterLikelihood(SPT_SZ), np.random.default_rng(0)
    prior, peak = Parameter.load_parameters("ini/values/spt_sz_2019.ini"), likelihood(sz_truth)
    for _ in range(2000):
        values = {}
        for parameter in prior:
            values.setdefault(parameter.section, {})[parameter.name] = generator.uniform(*parameter.limits)
        try:
            result = likelihood(values)
        except ImpossiblePoint:
            continue
        assert -np.inf < result.abundance < peak.abundance + 15
        assert -np.inf < result.mass_calibration < peak.mass_calibration + 15


def test_colossus_writes_nothing_and_keeps_its_cosmology(tmp_path):
    code = (
        "from colossus import settings; from colossus.cosmology import cosmology as c;"
        f"settings.BASE_DIR = {str(tmp_path)!r}; own = c.setCosmology('WMAP9', persistence='');"
        f"import spt_des_likelihood as s; s.ClusterLikelihood({str(DEMO)!r}); assert c.getCurrent() is own"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert not list(tmp_path.iterdir())


def test_the_count_is_right_where_no_halo_can_reach_xi_max(sz_truth):
    faint = {"ln_amplitude": 0.072, "mass_slope": 1.099, "redshift_slope": -0.978, "scatter": 0.011}
    dataset, values = read_dataset(SPT_SZ), changed(sz_truth, sz_relation=faint)
    uncut = replace(dataset, survey=dataset.survey.changed(xi_max=None))
    found, expected = (ClusterLikelihood(each)(values).expected_count for each in (dataset, uncut))
    assert found == pytest.approx(expected, rel=1e-3)


def test_a_comoving_distance_is_refused(tmp_path):
    folder = shutil.copytree(SPT_SZ, tmp_path / "data")
    table = Table.read(folder / "xray_measurements.csv")
    table["distance_mpc"] *= 1.3
    table.write(folder / "xray_measurements.csv", overwrite=True)
    with pytest.raises(InputError, match="must be an angular-diameter distance"):
        ClusterLikelihood(folder)
