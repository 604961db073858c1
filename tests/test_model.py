import itertools

import h5py
import numpy as np
import pytest
from brute_force import BruteForce, nfw
from conftest import changed
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from spt_des_likelihood.cosmology.background import CRITICAL_DENSITY_TODAY, FIDUCIAL, background
from spt_des_likelihood.cosmology.grids import PIVOT_MASS
from spt_des_likelihood.cosmology.parameters import cosmology_from
from spt_des_likelihood.dataset.calibration import read_calibration
from spt_des_likelihood.dataset.manifest import DesLensingManifest
from spt_des_likelihood.dataset.source_redshifts import SourceRedshifts
from spt_des_likelihood.lensing.curves import Curve
from spt_des_likelihood.lensing.efficiency import LensingEfficiency
from spt_des_likelihood.lensing.nfw import Radius
from spt_des_likelihood.lensing.wide.wide_curves import WideCurves
from spt_des_likelihood.lensing.wide.wide_shear import WideShearModel, miscentered_halo, surface_densities
from spt_des_likelihood.numerics.simd.records import named
from spt_des_likelihood.observables.richness_noise import NOISE_MODELS


def densities(ln_mass, ln_expansion_rate, core, radius):
    halo = miscentered_halo(ln_mass, ln_expansion_rate, Radius(core, np.log(core)))
    return surface_densities(halo, Radius(radius, np.log(radius)))


@given(st.floats(-5, 3.5), st.floats(0, 1))
def test_a_vanishing_offset_gives_the_centred_nfw_profile(ln_mass, ln_expansion_rate):
    radii = np.geomspace(0.05, 5, 30)
    expected = nfw(
        PIVOT_MASS * np.exp(ln_mass), radii, CRITICAL_DENSITY_TODAY * np.exp(2 * ln_expansion_rate)
    )
    np.testing.assert_allclose(densities(ln_mass, ln_expansion_rate, 1e-9, radii), expected, rtol=2e-5)


@pytest.mark.parametrize("radius", [0.1, 0.3, 1.0])
def test_miscentered_excess_is_the_mean_within_less_the_local_density(radius):
    surface, excess = densities(0.5, 0.3, 0.2, radius)
    enclosed = (
        quad(lambda r: 2 * r * densities(0.5, 0.3, 0.2, r)[0], 1e-9, radius, points=[0.2])[0] / radius**2
    )
    assert excess == pytest.approx(enclosed - surface, abs=2e-5 * surface)


@pytest.mark.parametrize("h0", [0.55, 0.85])
def test_shear_profiles_match_the_twin(small_mock, truth, h0):
    values, dataset = (changed(truth, cosmological_parameters={"h0": h0, "w": -1.6}), small_mock.dataset)
    geometry = background(cosmology_from(values["cosmological_parameters"]))
    model, twin = (
        WideShearModel(dataset.survey.des_lensing, dataset.clusters, dataset.des_profiles),
        BruteForce(dataset, values),
    )
    curves = WideCurves(dataset)(geometry)
    for mass in (1e14, 2e15):
        ln_mass = np.full(len(model.lenses), np.log(mass / PIVOT_MASS))
        predicted = model.predict(geometry, ln_mass)[0]
        for place, cluster in enumerate(model.lenses[:10]):
            profile, (expected,), _ = twin.shear(cluster, np.array([mass]))
            np.testing.assert_allclose(
                predicted[dataset.des_profiles.cluster == cluster], expected, rtol=1e-4
            )
            exact = -np.sum(
                0.5 * ((profile.g_t - expected) / profile.g_t_error) ** 2
                + np.log(np.sqrt(2 * np.pi) * profile.g_t_error)
            )
            assert named(Curve, curves).ln_likelihood(ln_mass)[place] == pytest.approx(exact, abs=0.005)


def test_masses_with_a_convergence_of_one_are_ruled_out(small_mock):
    dataset, geometry = small_mock.dataset, background(FIDUCIAL)
    model = WideShearModel(dataset.survey.des_lensing, dataset.clusters, dataset.des_profiles)
    curves = WideCurves(dataset)(geometry)
    ln_mass = np.full(len(model.lenses), 6.0)
    strong = np.unique(model.lens_of_annulus[model.predict(geometry, ln_mass)[1] >= 1])
    assert len(strong)
    assert np.all(
        (named(Curve, curves).ln_likelihood(ln_mass) - named(Curve, curves).ln_likelihood(0 * ln_mass))[
            strong
        ]
        < -50
    )


def test_sources_in_front_of_the_lens_or_at_it_only_dilute():
    redshift, lens, geometry = (np.array([0.0, 0.3, 0.5, 1.0]), np.array([0.5, 1.2]), background(FIDUCIAL))
    counts = np.array([[0, 0, 0, 1.0], [1, 1, 1, 1], [1, 1, 1, 0]])
    efficiency = LensingEfficiency(SourceRedshifts([1, 2, 3], redshift, counts), lens)(
        geometry, geometry.at(lens)[0]
    )
    assert efficiency[0, 0] > 0
    np.testing.assert_allclose(efficiency, efficiency[0, 0] * np.array([[1, 0], [0.25, 0], [0, 0]]))


@pytest.mark.parametrize("name", NOISE_MODELS)
@pytest.mark.parametrize("intrinsic", [6.0, 30.0])
def test_richness_density_cut_and_draws_are_one_distribution(name, intrinsic):
    noise, ln_intrinsic, cut = NOISE_MODELS[name], np.log(intrinsic), 1.1 * intrinsic

    def probability(richness, added_variance, above=False):
        return np.exp(noise.data(richness, added_variance, above=above).ln_likelihood(ln_intrinsic))

    for added_variance in noise.added_variance(intrinsic, np.array([0.3 * intrinsic, 0.0])):
        above = probability(cut, added_variance, above=True)
        assert quad(probability, cut, 400, args=(added_variance,))[0] == pytest.approx(above, rel=1e-6)
    draws = noise.observe(ln_intrinsic, np.random.default_rng(0).standard_normal(100_000))
    assert np.mean(draws > cut) == pytest.approx(above, abs=0.006)


@pytest.mark.parametrize(
    ("center", "photo_z", "radius"), list(itertools.product(["optical", "sz"], ["dnf", "bpz"], [0.5, 0.8]))
)
def test_table_4_matches_the_collaborations_files(shared, center, photo_z, radius):
    lensing = DesLensingManifest(source_redshifts="", center=center, photo_z=photo_z, inner_radius=radius)
    ours = read_calibration(lensing, shared).mass_bias
    name = f"WLcalib_{'MCMF' if center == 'optical' else 'SPT'}_{photo_z}_{round(1000 * radius)}kpch.h5"
    columns = {
        "mean_b": ours.ln_bias,
        "deltab_pc1_raw": ours.bias_error_1,
        "deltab_pc2": ours.bias_error_2,
        "bias_slope_raw": [ours.mass_slope, ours.mass_slope_error],
        "mean_lnsimga2": ours.ln_variance,
        "delta_lnsigma2_raw": ours.ln_variance_error,
        "lnsigma2_slope_raw": [ours.variance_slope, ours.variance_slope_error],
    }
    with h5py.File(shared / "data/spt_des_y3" / name) as file:
        for key, printed in columns.items():
            np.testing.assert_allclose(printed, file[key][()], atol=5.1e-4, err_msg=key)
