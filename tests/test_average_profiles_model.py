"""Tabulated model profiles, the command that builds them, and the report's stacks."""

import re

import numpy as np
import pytest
from astropy.table import Table
from colossus.cosmology.cosmology import setCosmology
from colossus.halo.profile_nfw import NFWProfile
from conftest import FEW_PARAMETERS, changed, cosmosis, make_key, mark_blind, spt_des
from scipy.integrate import cumulative_trapezoid

from spt_des_likelihood import InputError, draw_mock, read_survey
from spt_des_likelihood.calibration.model_profile.averaging import miscentered
from spt_des_likelihood.dataset.calibration import Miscentering
from spt_des_likelihood.dataset.halo_profiles import HaloProfile
from spt_des_likelihood.dataset.profile_table import read_profile_table
from spt_des_likelihood.lensing.wide.matter_profile import scaled_nfw
from spt_des_likelihood.likelihood.single_point import AverageProfileLikelihood
from spt_des_likelihood.report.average_profiles import ProfileReport
from spt_des_likelihood.validation.recipe import recalibrated

RADII = np.geomspace(0.01, 12, 50)


def halo_table(path, concentration=lambda redshift: 3.5, redshifts=(0.2, 0.6, 1.0), omega_m=0.272):
    """NFW halos from colossus, which works in kpc/h."""
    setCosmology(
        "simulation",
        H0=70,
        Om0=omega_m,
        Ob0=0.045,
        sigma8=0.8,
        ns=0.96,
        flat=True,
        relspecies=False,
        persistence="",
    )
    rows = []
    for redshift in redshifts:
        for number, mass in enumerate(np.geomspace(1e14, 1e15, 12)):
            halo = NFWProfile(M=mass, c=concentration(redshift), z=redshift, mdef="200c")
            densities = 1e6 * halo.surfaceDensity(1e3 * RADII), 1e6 * halo.deltaSigma(1e3 * RADII)
            rows += [(number, redshift, mass, *each) for each in zip(RADII, *densities, strict=True)]
    Table(rows=rows, names=("halo", "redshift", "mass", "radius", "sigma", "delta_sigma")).write(path)
    return path


def test_the_command_recovers_self_similar_halos(tmp_path):
    run = spt_des(
        "model-profile",
        halo_table(tmp_path / "h.csv"),
        tmp_path / "out",
        "--omega-m",
        0.272,
        "--no-miscenter",
    )
    assert run.exit_code == 0, run.output
    profiles = read_profile_table(tmp_path / "out/profile.csv")
    assert [each.redshift for each in profiles] == [0.2, 0.6, 1.0]
    for each in profiles:
        np.testing.assert_allclose([each.sigma, each.delta_sigma], scaled_nfw(each.scaled_radius), rtol=3e-3)
    variation = Table.read(tmp_path / "out/self_similarity.csv")
    for name in ("variation_with_redshift", "variation_with_mass"):
        assert variation[name][variation["profile"] == "rescaled"].max() < 2e-3
        assert variation[name][variation["profile"] == "physical"].mean() > 0.1
    assert (tmp_path / "out/self_similarity.png").exists()


def test_simulations_count_equally_and_a_trend_is_measured(tmp_path):
    first = halo_table(tmp_path / "a.csv", lambda redshift: 5 - 2 * redshift, (0.2, 1.0))
    second = halo_table(tmp_path / "b.fits", redshifts=(0.6,), omega_m=0.31)
    run = spt_des(
        "model-profile",
        first,
        second,
        tmp_path / "out",
        "--omega-m",
        0.272,
        "--omega-m",
        0.31,
        "--no-miscenter",
    )
    assert run.exit_code == 0, run.output

    def nfw(radius, c):
        halo = NFWProfile(rhos=200 / 3 * c**3 / NFWProfile.mu(c), rs=1 / c)
        return halo.deltaSigma(radius)

    middle = read_profile_table(tmp_path / "out/profile.csv")[1]
    radius = middle.scaled_radius
    assert middle.delta_sigma == pytest.approx(
        (nfw(radius, 4.6) + nfw(radius, 3)) / 4 + nfw(radius, 3.5) / 2, rel=3e-3
    )
    variation = Table.read(tmp_path / "out/self_similarity_1.csv")
    variation = variation[variation["profile"] == "rescaled"]
    pair = np.array([nfw(np.array(variation["radius"]), c) for c in (4.6, 3)])
    assert np.array(variation["variation_with_redshift"]) == pytest.approx(
        pair.std(axis=0, ddof=1) / pair.mean(axis=0), abs=2e-3
    )


def test_miscentering_matches_random_offsets():
    model = Miscentering(rho=0.7, sigma_0=0.02, sigma_1=0.2, richness_exponent=0)
    found = miscentered(HaloProfile(0.5, 3e14, RADII, *scaled_nfw(RADII)), model)
    generator, radii = np.random.default_rng(0), np.geomspace(0.004, 4, 150)
    offsets = generator.normal(size=(2, 40_000)) * np.where(np.arange(40_000) < 28_000, 0.02, 0.2)
    surface = np.array([scaled_nfw(np.hypot(offsets[0] - radius, offsets[1]))[0].mean() for radius in radii])
    inside = (
        surface[0] * radii[0] ** 2 + 2 * cumulative_trapezoid(surface * radii**2, np.log(radii), initial=0)
    ) / radii**2
    used = (RADII > 0.3) & (RADII < 3)
    assert found.sigma[used] == pytest.approx(np.interp(RADII[used], radii, surface), rel=0.01)
    assert found.delta_sigma[used] == pytest.approx(
        np.interp(RADII[used], radii, inside - surface), rel=0.015
    )
    assert found.delta_sigma[used][0] < 0.9 * scaled_nfw(RADII[used])[1, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.replace_column("delta_sigma", table["delta_sigma"] / 1e12), "check the units"),
        (lambda table: table.replace_column("radius", table["radius"] * 1e3), "'radius' is"),
        (lambda table: table.remove_rows(table["radius"] > 1), "the model needs 0.4 to 2"),
        (lambda table: table.replace_column("halo", table["halo"] // 2), "give each halo its own name"),
        (lambda table: table.remove_column("sigma"), "or use --no-miscenter"),
    ],
)
def test_faults_in_the_halos_are_named_and_nothing_is_written(tmp_path, change, message):
    table = Table.read(halo_table(tmp_path / "h.csv", redshifts=(0.3,)))
    change(table)
    table.write(tmp_path / "bad.csv")
    run = spt_des("model-profile", tmp_path / "bad.csv", tmp_path / "out", "--omega-m", 0.3)
    assert run.exit_code == 1
    assert message in run.stderr
    assert not (tmp_path / "out").exists()


def profile_file(path, factors, *, with_sigma=True, radii=None):
    radii = np.geomspace(0.3, 3, 6) if radii is None else radii
    rows = [
        (z, *each)
        for z, factor in factors.items()
        for each in zip(radii, *factor * scaled_nfw(radii), strict=True)
    ]
    table = Table(rows=rows, names=("redshift", "scaled_radius", "sigma", "delta_sigma"))
    (table if with_sigma else table["redshift", "scaled_radius", "delta_sigma"]).write(path)
    return path


@pytest.fixture(scope="module")
def centred():
    survey = recalibrated(read_survey(), {"miscentering": {"sigma_0": 0, "sigma_1": 0}})
    return draw_mock(5, survey=survey, area_scale=0.1, shape_noise_scale=0.2).dataset


@pytest.mark.parametrize("with_sigma", [True, False])
def test_a_table_of_nfw_gives_the_default_likelihood(centred, truth, tmp_path, with_sigma):
    table = profile_file(tmp_path / "p.csv", {0.5: 1}, with_sigma=with_sigma)
    tabulated = AverageProfileLikelihood(centred, profile=table, lensing_mass="interpolated").stacked(truth)
    assert tabulated.fit.pulls == pytest.approx(
        AverageProfileLikelihood(centred).stacked(truth).fit.pulls, abs=2e-3
    )


def test_a_table_is_linear_in_redshift_and_held_outside(centred, truth, tmp_path):
    def pulls(name, factors):
        table = profile_file(tmp_path / name, factors)
        return (
            AverageProfileLikelihood(centred, profile=table, lensing_mass="unbiased").stacked(truth).fit.pulls
        )

    ends = pulls("a.csv", {0.4: 0.8, 0.8: 1.2})
    assert ends == pytest.approx(pulls("b.csv", {0: 0.8, 0.4: 0.8, 0.5: 0.9, 0.8: 1.2, 2: 1.2}), abs=1e-8)
    assert np.abs(ends - pulls("c.csv", {0.5: 1})).max() > 1


def test_a_mock_follows_the_profile_that_it_is_given(truth, tmp_path):
    table = profile_file(tmp_path / "p.csv", {0.5: 1.6})
    options = ("--seed", 1, "--area-scale", 0.1, "--shape-noise-scale", 0.2, "--profile", table)
    assert "ask for sources too" in spt_des("mock", tmp_path / "data", *options).stderr
    assert spt_des("mock", tmp_path / "data", *options, "--source-radius", 2.6).exit_code == 0
    right, wrong = (
        AverageProfileLikelihood(tmp_path / "data", profile=each, lensing_mass="interpolated", bins="coarse")
        for each in (table, None)
    )
    points = np.isfinite(right.calibration.stacks.profiles.value).sum()
    assert (
        right.stacked(truth).fit.chi_squared.sum()
        < points + 3 * np.sqrt(2 * points)
        < wrong.stacked(truth).fit.chi_squared.sum()
    )


def test_a_table_that_is_too_narrow_or_in_other_units_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"span 0\.4 to 2"):
        read_profile_table(profile_file(tmp_path / "a.csv", {0.5: 1}, radii=np.geomspace(0.5, 3, 6)))
    with pytest.raises(InputError, match=r"b\.csv: .*check the units"):
        read_profile_table(profile_file(tmp_path / "b.csv", {0.5: 0.1}))


def test_the_reports_stacks_pass_the_truth_and_fail_other_masses(truth, tmp_path):
    likelihood = AverageProfileLikelihood(
        draw_mock(6, area_scale=0.1, source_radius=5, shape_noise_scale=0.2).dataset, bins="coarse"
    )
    right = ProfileReport(likelihood, [likelihood.state(truth)] * 3)
    assert min(right.p_value, right.overall.p_value) > 0.01
    assert right.overall.radius[-1] > 1.5 * max(np.median(each.radius[-1:]) for each in right.stacks)
    assert right.overall.model[0] == pytest.approx(scaled_nfw(right.overall.radius)[1], rel=0.15)
    light = changed(truth, sz_relation={"ln_amplitude": 1.5}, richness_relation={"ln_amplitude": 4.3})
    assert ProfileReport(likelihood, [likelihood.state(light)] * 3).p_value < 1e-6
    for name, figure in right.figures().items():
        figure.savefig(tmp_path / f"{name}.png", dpi=20)


@pytest.mark.parametrize("blind", [False, True])
def test_a_chain_gets_its_stacks_in_the_report_but_a_blinded_one_only_their_fit(workspace, blind):
    draw_mock(4, area_scale=0.1, source_radius=3).write("small")
    options = ["DEFAULT.dataset=small", "average_profiles.bins=coarse"]
    options += ["pipeline.modules=cosmology mass_function abundance average_profiles", "emcee.seed=1"]
    key = []
    if blind:
        mark_blind(workspace / "small")
        make_key(workspace / "secret")
        options, key = [*options, "DEFAULT.blinding_key=secret"], ["--key", "secret"]
    run = cosmosis(workspace, "ini/small.ini", *FEW_PARAMETERS, "-p", *options)
    assert run.returncode == 0, run.stdout + run.stderr
    run = spt_des("report", "output/demo.txt", "--replicates", 20, *key)
    assert run.exit_code == 0, run.output
    page = (workspace / "output/demo_report/index.html").read_text()
    chi_squared, points = map(float, re.search(r"χ² = ([\d.]+) for (\d+) points", page).groups())
    assert abs(chi_squared - points) < 3 * np.sqrt(2 * points)
    assert len(list(workspace.glob("output/demo_report/profile_*.png"))) == (0 if blind else 3)
