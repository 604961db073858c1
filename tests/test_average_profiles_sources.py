"""Source-level datasets and their mocks."""

from dataclasses import replace

import numpy as np
import pytest
import yaml
from astropy.table import Table
from conftest import spt_des

from spt_des_likelihood import ClusterLikelihood, InputError, draw_mock, read_dataset, read_survey
from spt_des_likelihood.cosmology.background import fiducial_radius
from spt_des_likelihood.lensing.nfw import exact_shapes
from spt_des_likelihood.lensing.wide.wide_shear import WideShearModel
from spt_des_likelihood.validation.recipe import Recipe
from spt_des_likelihood.validation.trial import run_trial


@pytest.fixture(scope="module")
def mock():
    return draw_mock(3, area_scale=0.02, source_radius=3)


@pytest.fixture
def folder(mock, tmp_path):
    mock.write(tmp_path / "data")
    return tmp_path / "data"


def edit(folder, change=None, *, name="edited.fits", **keys):
    """Apply `change` to the table of sources and `keys` to des_lensing, and read the result."""
    table = Table.read(folder / "des_sources.fits")
    (change(table) if change else table).write(folder / name)
    manifest = yaml.safe_load((folder / "dataset.yaml").read_text())
    manifest["des_lensing"] |= {"sources": name} | keys
    (folder / "dataset.yaml").write_text(yaml.safe_dump(manifest))
    return read_dataset(folder)


def with_cell(column, value, rows=4):
    def change(table):
        table[column][rows] = value
        return table

    return change


def untidy(table):
    table = table[np.random.default_rng(0).permutation(len(table))]
    table["cluster"] = np.char.upper(table["cluster"].astype(str))
    table.rename_columns(["e_t", "weight"], ["E_T", "Weight"])
    return table


def in_degrees(table):
    table["theta_arcmin"] = table["theta_arcmin"].astype(float) / 60
    table["theta_arcmin"].unit = "deg"
    return table


@pytest.mark.parametrize(
    ("change", "name"), [(None, "s.fits"), (untidy, "s.csv"), (untidy, "s.parquet"), (in_degrees, "s.fits")]
)
def test_any_form_of_the_table_gives_the_same_annuli(mock, folder, change, name):
    found = edit(folder, change, name=name)
    for part in ("des_profiles", "des_outskirts"):
        for column, expected in zip(getattr(found, part), getattr(mock.dataset, part), strict=True):
            np.testing.assert_allclose(column, expected, rtol=1e-5, atol=1e-6)


def test_the_annuli_hold_every_source_in_range_once(mock):
    sources, profiles = mock.sources, mock.dataset.des_profiles
    redshift = mock.dataset.clusters.redshift
    inside = sources.theta_arcmin * (fiducial_radius(1.0, redshift) * (1 + redshift))[sources.cluster] < 3.2
    for place in range(3):
        own = inside & (sources.bin == place)
        weight, e_t = sources.weight[own].astype(float), sources.e_t[own]
        every = sources.bin == place
        response = np.average(sources.response[every], weights=sources.weight[every].astype(float))
        assert profiles.weight[:, place].sum() == pytest.approx(weight.sum() * response)
        assert profiles.weight[:, place] @ profiles.g_t == pytest.approx(weight @ e_t)


def test_noise_in_each_galaxys_response_changes_no_annulus(mock, folder):
    def noisy(table):
        table["response"] += np.random.default_rng(0).standard_normal(len(table))
        return table

    found = edit(folder, noisy).des_profiles
    np.testing.assert_allclose(found.g_t, mock.dataset.des_profiles.g_t, rtol=0.05, atol=1e-6)


def test_the_published_bins_do_not_stand_in_for_a_users_own_contamination(mock, folder):
    own = {"contamination": mock.dataset.survey.des_lensing.calibration.contamination.model_dump(mode="json")}
    (folder / "own.yaml").write_text(yaml.safe_dump(own))
    with pytest.raises(InputError, match="give 'contamination_by_bin'"):
        edit(folder, calibration="own.yaml")


def test_the_shape_noise_is_measured_without_the_signal_or_else_given(tmp_path):
    draw_mock(3, area_scale=0.05, source_radius=2, shape_noise_scale=0.1).write(tmp_path / "data")
    measured = read_dataset(tmp_path / "data").des_profiles
    given = edit(tmp_path / "data", shape_noise={2: 0.03, 3: 0.03, 4: 0.06}).des_profiles
    assert given.g_t_error / measured.g_t_error == pytest.approx(1 + (given.weight[:, 2] > 0), rel=0.02)


def test_sources_in_bins_in_front_of_their_cluster_are_left_out(mock, folder):
    distant = mock.dataset.clusters.redshift[mock.sources.cluster] > 0.5
    found = edit(folder, with_cell("bin", 2, distant), shape_noise={2: 0.3, 3: 0.3, 4: 0.3})
    assert mock.dataset.clusters.redshift[found.des_profiles.cluster].max() < 0.5


def test_each_source_bin_has_the_contamination_of_its_own_column(mock):
    dataset = mock.dataset
    model = WideShearModel(dataset.survey.des_lensing, dataset.clusters, dataset.des_profiles)
    row = np.flatnonzero(dataset.des_profiles.weight[:, 1])[0]
    cluster = dataset.des_profiles.cluster[row]
    redshift, richness = dataset.clusters.redshift[[cluster]], dataset.clusters.richness[cluster] / 60
    # S Eq. 43 to 46, with the column of bin 3 in S Table 3.
    amplitudes = [-0.326, -0.220, -0.010, 0.307, 0.640, 0.867, 0.877, 0.694, 0.441, 0.238, 0.133]
    evolution = np.exp(-4.61 + amplitudes @ np.exp(-0.5 * ((redshift - np.linspace(0.2, 1, 11)) / 0.18) ** 2))
    radii = np.append(fiducial_radius(dataset.des_profiles.theta_arcmin[row], redshift), 1)
    surface = exact_shapes(radii * 10**0.51 / np.cbrt(richness))[0]
    members = surface[0] / surface[1] * evolution * richness**0.6
    assert model.response[:, row] == pytest.approx([0, 1 / (1 + members), 0], rel=1e-5)


def test_the_cluster_by_cluster_likelihood_takes_sources_too(mock, truth):
    profiles = mock.dataset.des_profiles
    with_shear, without = (
        ClusterLikelihood(mock.dataset, follow_up=names)(truth).mass_calibration
        for names in ("richness des", "richness")
    )
    chi_squared = -2 * (with_shear - without) - np.log(2 * np.pi * profiles.g_t_error**2).sum()
    assert chi_squared == pytest.approx(len(profiles.g_t), abs=3 * np.sqrt(2 * len(profiles.g_t)))


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        (with_cell("bin", 1), {}, "row 5 .*'bin' is none of 2, 3, 4"),
        (with_cell("cluster", "nobody"), {}, "row 5 .*unknown cluster 'nobody'"),
        (with_cell("e_t", -99), {}, "row 5 .*'e_t' is -99"),
        (with_cell("e_t", -0.1, slice(0, None, 2)), {}, "the mean of 'e_t' is negative"),
        (with_cell("response", 0.01, slice(None)), {}, "is it a response"),
        (with_cell("weight", np.nan), {}, "row 5 .*'weight' is missing"),
        (with_cell("theta_arcmin", 0.05, slice(None)), {}, "is 'theta_arcmin' in arcmin"),
        (with_cell("theta_arcmin", 300, slice(None)), {}, "is 'theta_arcmin' in arcmin"),
        (with_cell("weight", 0, slice(None)), {}, "no source has a weight"),
        (lambda table: table["cluster", "bin", "e_t"], {}, "no column 'theta_arcmin'"),
        (lambda table: table[:200], {}, "give it as 'des_lensing.shape_noise'"),
        (None, {"shape_noise": {7: 0.3}}, "names bin 7"),
        (None, {"profiles": "p.csv"}, "not both"),
        (None, {"photo_z": "bpz"}, "dataset.yaml: .*give 'contamination_by_bin'"),
    ],
)
def test_faults_are_named(folder, change, keys, message):
    with pytest.raises(InputError, match=message):
        edit(folder, change, **keys)


def test_the_mock_command_draws_the_papers_sources_about_the_same_clusters(tmp_path):
    common = ("--seed", 3, "--area-scale", 0.01)
    assert spt_des("mock", tmp_path / "sources", *common, "--sources").exit_code == 0
    assert spt_des("mock", tmp_path / "binned", *common).exit_code == 0
    assert (tmp_path / "sources/clusters.csv").read_text() == (tmp_path / "binned/clusters.csv").read_text()
    clusters, table = (
        read_dataset(tmp_path / "sources").clusters,
        Table.read(tmp_path / "sources/des_sources.fits"),
    )
    nearest = np.argmin(np.where(clusters.richness > 0, clusters.redshift, np.inf))
    own = table[table["cluster"] == clusters.name[nearest]]
    area = np.pi * (10**2 - 0.5**2) / fiducial_radius(1.0, clusters.redshift[[nearest]])[0] ** 2
    assert len(own) / area == pytest.approx(6, rel=0.02)
    assert own["e_t"].std() / own["response"].mean() == pytest.approx(0.3, rel=0.02)


def test_a_recipe_draws_sources_and_changes_one_bins_contamination(workspace):
    def gradient(calibration):
        recipe = Recipe(
            mock={"source_radius": 2.6, "area_scale": 0.1, "shape_noise_scale": 0.2},
            analysis={"ini": "ini/average_profiles.ini", "calibration": calibration},
        )
        trial = run_trial(recipe, "quick", 0)
        assert np.linalg.eigvalsh(np.array(trial.fisher)[1:9, 1:9])[0] > 0
        return trial.gradient[trial.names.index("des_lensing--bias_2")]

    # An analysis that expects more members than there are wants higher masses.
    assert gradient({"contamination_by_bin": {"4": {"amplitude_offset": -2}}}) > gradient({}) + 0.1


def test_a_binned_mock_like_a_source_level_dataset_has_combined_bins(folder, tmp_path):
    draw_mock(1, survey=read_survey(folder)).write(tmp_path / "binned")
    assert not read_dataset(tmp_path / "binned").survey.des_lensing.bins_apart


def test_a_repeated_source_is_refused_unless_a_cut_removes_it(mock, folder):
    def repeated(table):
        count = len(table)
        table = table[np.append(np.arange(count), np.arange(100))]
        table["primary"] = np.arange(len(table)) < count
        table.rename_column("e_t", "e_plus")
        return table

    entry = {"file": "edited.fits", "columns": {"e_t": "e_plus"}}
    with pytest.raises(InputError, match=r"row \d+: duplicate source, already in .* 100 pairs"):
        edit(folder, repeated, sources=entry)
    found = edit(
        folder, repeated, name="b.fits", sources=entry | {"file": "b.fits", "cuts": "primary == true"}
    )
    assert "100 by 'primary == true'" in found.notes[0]
    np.testing.assert_allclose(found.des_profiles.g_t, mock.dataset.des_profiles.g_t)


def test_a_source_of_no_weight_may_hold_nan(folder):
    weightless = with_cell("weight", 0)
    expected = edit(folder, weightless).des_profiles
    found = edit(folder, lambda table: with_cell("e_t", np.nan)(weightless(table)), name="nan.fits")
    np.testing.assert_array_equal(found.des_profiles.g_t, expected.g_t)
    assert "1 sources have no weight" in found.notes[0]


def test_names_with_accents_survive_the_table_of_sources(mock, tmp_path):
    clusters = mock.dataset.clusters._replace(name=np.char.add("Peña ", mock.dataset.clusters.name))
    replace(mock, dataset=replace(mock.dataset, clusters=clusters)).write(tmp_path / "data")
    found = read_dataset(tmp_path / "data")
    assert found.clusters.name.tolist() == clusters.name.tolist()
    np.testing.assert_array_equal(found.des_profiles.cluster, mock.dataset.des_profiles.cluster)
