import camb
import numpy as np
import pytest
from brute_force import astropy_cosmology
from colossus.cosmology import cosmology as colossus_cosmology
from colossus.lss import mass_function
from conftest import spt_des

from spt_des_likelihood.cosmology.background import background
from spt_des_likelihood.cosmology.grids import MASSES, REDSHIFTS
from spt_des_likelihood.cosmology.mass_functions.fit import LinearTheory, Overdensity
from spt_des_likelihood.cosmology.mass_functions.tinker08 import Tinker08
from spt_des_likelihood.cosmology.parameters import OMNUH2_PER_EV, Cosmology
from spt_des_likelihood.cosmology.power import design, training
from spt_des_likelihood.cosmology.power.boltzmann import camb_mass_variance
from spt_des_likelihood.cosmology.power.emulator import RADIUS_GRID, Emulator
from spt_des_likelihood.cosmology.power.variance import MassVariance, ln_lagrangian_radii, top_hat_ln_sigma
from spt_des_likelihood.cosmology.solver import CosmologySolver

PLAIN = Cosmology(omega_m=0.3, h0=0.7, ombh2=0.0224, n_s=0.965, mnu=0.0)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"mnu": 0.6, "h0": 0.55},
        {"w": -2.5, "wa": 1.0, "omega_m": 0.15},
        {"omega_k": 0.2},
        {"omega_k": -0.2},
    ],
)
def test_distances_match_astropy(change):
    cosmology, z = PLAIN._replace(**change), np.array([0.05, 0.25, 0.9, 1.8, 3.0, 6.0])
    expected = astropy_cosmology(cosmology._asdict())
    distance, ln_expansion_rate = background(cosmology).at(z)
    np.testing.assert_allclose(
        distance, expected.comoving_transverse_distance(z).value * cosmology.h0, rtol=3e-5
    )
    np.testing.assert_allclose(np.exp(ln_expansion_rate), expected.efunc(z), rtol=1e-4)


def test_top_hat_variance_of_a_power_law():
    """For P = 1 / k^2, sigma^2 = 3 / (10 pi R)."""
    k, radii = np.geomspace(1e-7, 10, 200), np.array([3.0, 30.0])
    ln_sigma, slope = top_hat_ln_sigma(k, k[None] ** -2, radii)
    np.testing.assert_allclose(np.exp(2 * ln_sigma[:, 0]), 3 / (10 * np.pi * radii), rtol=1e-5)
    np.testing.assert_allclose(slope, -0.5, atol=1e-4)


@pytest.mark.parametrize(
    "cosmology", [PLAIN._replace(mnu=0.3, w=-1.4), PLAIN._replace(omega_m=0.16, h0=0.66)]
)
def test_camb_source_matches_a_finer_run(cosmology):
    settings = camb.set_params(
        H0=100 * cosmology.h0,
        ombh2=cosmology.ombh2,
        omch2=cosmology.omch2,
        mnu=cosmology.mnu,
        nnu=3.044,
        num_massive_neutrinos=int(cosmology.mnu > 0),
        ns=cosmology.n_s,
        As=2e-9,
        w=cosmology.w,
        dark_energy_model="ppf",
        redshifts=[3.0, 0.0],
        kmax=20,
        k_per_logint=25,
        AccuracyBoost=2,
        lAccuracyBoost=2.5,
        WantCls=False,
    )
    results = camb.get_results(settings)
    radii = np.exp(ln_lagrangian_radii(cosmology))
    expected = results.get_sigmaR(radii, var1="delta_nonu", var2="delta_nonu", hubble_units=False)[::-1].T
    found = camb_mass_variance(cosmology)
    np.testing.assert_allclose(np.exp(found.ln_sigma[:, [0, -1]]) * 2e-9**0.5, expected, rtol=2e-4)
    assert found.sigma_8 * 2e-9**0.5 == pytest.approx(results.get_sigma8_0(), rel=2e-4)


@pytest.mark.parametrize(
    ("cosmology", "tolerance"),
    [
        (PLAIN, 4e-4),
        (PLAIN._replace(mnu=0.01), 4e-4),
        (PLAIN._replace(omega_m=0.232, h0=0.58, mnu=0.6, w=-2.5), 4e-4),
        (PLAIN._replace(omega_m=0.232, h0=0.82, mnu=0.6, w=-0.33), 4e-4),
        (Cosmology(0.1, 0.9, 0.027, 1.1, 0.6, -0.5, 0.48), 3e-3),
        *((each, 3e-3) for each in design.sample_cosmologies(design.FULL_RANGE, 3, seed=99)),
    ],
)
def test_emulator_matches_camb(cosmology, tolerance):
    emulated, exact = Emulator()(cosmology), camb_mass_variance(cosmology)
    assert emulated.sigma_8 == pytest.approx(exact.sigma_8, rel=tolerance)
    np.testing.assert_allclose(
        emulated.with_sigma_8(1).ln_sigma, exact.with_sigma_8(1).ln_sigma, atol=tolerance
    )
    np.testing.assert_allclose(emulated.slope, exact.slope, atol=2 * tolerance)


def test_emulator_never_extrapolates_in_radius():
    for cosmology in [
        *design.sample_cosmologies(design.FULL_RANGE, 5000, seed=0),
        Cosmology(0.192, 0.55, 0.018, 1, 0),
        Cosmology(0.5, 0.9, 0.02, 1, 0),
    ]:
        radii = ln_lagrangian_radii(cosmology)
        assert RADIUS_GRID.low < radii.min() < radii.max() < RADIUS_GRID.high


def test_training_command_makes_a_working_emulator(tmp_path, monkeypatch):
    """In a box so small that a few runs of CAMB are enough."""
    box = {name: (value, value) for name, value in PLAIN._asdict().items()} | {"omega_m": (0.29, 0.31)}
    monkeypatch.setattr(training, "_REGIONS", {"a small box": (box, 4, 1, 1.0)})
    run = spt_des("train-emulator", tmp_path / "new.npz", "--spectra", tmp_path / "spectra")
    assert "a small box" in run.stdout
    np.testing.assert_allclose(
        Emulator(tmp_path / "new.npz")(PLAIN).ln_sigma, Emulator()(PLAIN).ln_sigma, atol=1e-3
    )


@pytest.mark.parametrize(
    "overdensity", [Overdensity(200), Overdensity(500), Overdensity(200, False)], ids=str
)
def test_tinker_matches_colossus_on_the_same_spectrum(overdensity):
    """colossus interpolates Tinker's rounded table linearly, where we use a spline."""
    parameters = {"flat": True, "H0": 70, "Om0": 0.3, "Ob0": 0.0457, "sigma8": 0.8, "ns": 0.965}
    theirs = colossus_cosmology.setCosmology("test", persistence="", **parameters)
    radii = np.exp(ln_lagrangian_radii(PLAIN)) * PLAIN.h0
    ln_sigma = np.log([theirs.sigma(radii, z) for z in REDSHIFTS]).T
    slope = np.tile(theirs.sigma(radii, derivative=True)[:, None] / 3, len(REDSHIFTS))
    ours = Tinker08(overdensity).ln_density(
        LinearTheory(PLAIN, background(PLAIN), MassVariance(ln_sigma, slope, 0.8))
    )
    low_mass = MASSES < 1e15
    for column in np.flatnonzero(REDSHIFTS < 0.6):
        expected = mass_function.massFunction(
            MASSES[low_mass], REDSHIFTS[column], mdef=str(overdensity), model="tinker08", q_out="dndlnM"
        )
        np.testing.assert_allclose(np.exp(ours[low_mass, column]), expected, rtol=0.04)


@pytest.mark.parametrize("amplitude", ["a_s", "log1e10as"])
def test_other_spellings_give_the_same_cosmology(amplitude):
    solve = CosmologySolver("emulator")
    usual = solve({"omega_m": 0.3, "h0": 0.7, "ombh2": 0.0224, "n_s": 0.965, "mnu": 0.2, "sigma_8": 0.8})
    other = {
        "omch2": usual.cosmology.omch2,
        "hubble": 70,
        "omega_b": 0.0224 / 0.49,
        "n_s": 0.965,
        "omnuh2": 0.2 * OMNUH2_PER_EV,
    }
    other[amplitude] = usual.a_s if amplitude == "a_s" else np.log(1e10 * usual.a_s)
    np.testing.assert_allclose(
        Tinker08(Overdensity(200)).ln_density(solve(other).theory),
        Tinker08(Overdensity(200)).ln_density(usual.theory),
        atol=1e-9,
    )


def test_neutrinos_do_not_count_toward_a_halos_mass():
    cosmology = PLAIN._replace(mnu=0.3)
    density = 2.77536627e11 * (cosmology.ombh2 + cosmology.omch2)  # Msun / Mpc^3
    enclosed = 4 / 3 * np.pi * density * np.exp(3 * ln_lagrangian_radii(cosmology))
    np.testing.assert_allclose(enclosed * cosmology.h0, MASSES, rtol=1e-4)
