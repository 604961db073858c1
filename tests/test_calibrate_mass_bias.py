"""`calibrate mass-bias`, and the synthetic halos."""

import shutil

import astropy.table
import h5py
import numpy as np
import pytest
import yaml
from astropy.io import fits
from conftest import spt_des
from scipy import optimize

from spt_des_likelihood import InputError, calibrate_mass_bias, read_survey, write_synthetic_halos
from spt_des_likelihood.calibration.mass_bias.lensing_masses import (
    LensingMassMoments,
    MassFitter,
    fit_relation,
)
from spt_des_likelihood.calibration.mass_bias.maps import MapFile
from spt_des_likelihood.calibration.mass_bias.structure_noise import MULTIPOLES, ring_covariance
from spt_des_likelihood.cosmology.background import FIDUCIAL, background
from spt_des_likelihood.dataset.tables.files import write_table
from spt_des_likelihood.lensing.mass_maps import MassMap
from spt_des_likelihood.lensing.nfw import exact_shapes, nfw_scales
from spt_des_likelihood.lensing.wide.source_bins import source_efficiency
from spt_des_likelihood.mocks.triaxial import PIXELS, HaloShapes, draw_mass_map

ZEROS = {2: 0, 3: 0, 4: 0}
NONE = dict.fromkeys(("miscentering", "contamination", "large_scale_structure"), False)
NONE |= {"redshift_error": ZEROS, "shear_bias": ZEROS, "shear_bias_error": ZEROS}


@pytest.fixture(scope="module")
def spheres(tmp_path_factory):
    path = tmp_path_factory.mktemp("maps") / "spheres.h5"
    write_synthetic_halos(path, 0, halos=10, axis_ratio=1, concentration_scatter=0)
    return path


@pytest.fixture
def calibrate(folder, spheres, tmp_path):
    def run(maps=spheres, **changes):
        (tmp_path / "systematics.yaml").write_text(yaml.dump(NONE | changes))
        return calibrate_mass_bias(folder, maps, tmp_path / "systematics.yaml", realisations=100)

    return run


def test_spheres_have_no_bias_when_each_bin_is_at_one_redshift(calibrate, folder):
    planes = dict(zip(("bin_2", "bin_3", "bin_4"), np.identity(3), strict=True))
    write_table(folder / "des_source_redshifts.csv", {"redshift": [0.6, 0.9, 1.3], **planes})
    assert np.abs(calibrate().tables["maps"]["ln_ratio"]).max() < 0.005


def test_with_a_broad_n_of_z_their_bias_is_the_averaging_effect_of_equation_31(calibrate):
    maps, sources, geometry = (
        calibrate().tables["maps"],
        read_survey().des_lensing.sources,
        background(FIDUCIAL),
    )
    share = sources.counts[-1] / sources.counts[-1].sum()
    for row in (20, 29, 30, 39):  # the lightest and heaviest in the snapshots that use bin 4 alone
        redshift = maps["redshift"][[row]]
        edges = np.append(np.arange(0.5, 3.2 / (1 + redshift[0]), 0.3), 3.2 / (1 + redshift))
        efficiency = source_efficiency(sources.redshift, redshift, geometry).T

        def shear(ln_ratio, efficiency, row=row, redshift=redshift, edges=edges):
            inverse, amplitude = nfw_scales(
                np.log(maps["mass"][row] / 3e14) + ln_ratio, geometry.at(redshift)[1], 3.5
            )
            surface, excess = amplitude * np.array(exact_shapes((edges[1:] + edges[:-1]) / 2 * inverse.value))
            return excess * efficiency / (1 - surface * efficiency) * np.sqrt(np.diff(edges**2))

        measured, mean = share @ shear(0, efficiency), share @ efficiency
        expected = optimize.least_squares(lambda x, g=measured, e=mean: 1e3 * (shear(x, e) - g), 0.0).x[0]
        assert maps["ln_ratio"][row] == pytest.approx(expected, abs=0.003)
    assert expected > 0.02


def test_shifts_of_n_of_z_give_an_error_that_rises_with_redshift(calibrate, tmp_path):
    errors = {2: 0.015, 3: 0.011, 4: 0.017}
    step = calibrate(redshift_error=errors)
    budget, table = step.tables["budget"], step.parts["mass_bias"]
    assert np.all(np.diff(budget["source_redshifts"]) > 0)
    assert np.hypot(table["bias_error_1"], table["bias_error_2"]) == pytest.approx(
        budget["source_redshifts"], rel=0.05
    )
    assert budget["source_redshifts"][2:] == pytest.approx([0.055, 0.112], rel=0.5)  # B Table 4
    assert "SYNTHETIC" in str(step)

    # The same shifts as a file of realisations, with 1 + m in their normalisation.
    sources, generator, file = (
        read_survey().des_lensing.sources,
        np.random.default_rng(0),
        fits.HDUList([fits.PrimaryHDU()]),
    )
    middle = np.arange(0.005, 3, 0.01)
    for number in range(40):
        columns = {"Z_LOW": middle - 0.005, "Z_MID": middle, "Z_HIGH": middle + 0.005}
        for (name, error), counts in zip(errors.items(), sources.counts, strict=True):
            shifted = np.interp(middle + error * (-1) ** number, sources.redshift, counts)
            columns[f"BIN{name}"] = shifted / shifted.sum() * generator.normal(0.97, 0.002)
        file.append(
            fits.table_to_hdu(
                astropy.table.Table(columns, meta={"EXTNAME": f"nz_source_realisation_{number}"})
            )
        )
    file.writeto(tmp_path / "nz.fits")
    tabulated = calibrate(realisations="nz.fits", redshift_error=None, shear_bias=None, shear_bias_error=None)
    assert tabulated.tables["budget"]["source_redshifts"][3] == pytest.approx(
        budget["source_redshifts"][3], rel=0.15
    )
    assert tabulated.parts["mass_bias"]["ln_bias"][0] == pytest.approx(np.log(0.97) / 0.75, abs=0.008)


def test_a_nonlinear_shear_bias_grows_as_the_square_of_the_shear(calibrate):
    linear, cubic = (calibrate(nonlinear_shear_bias=each).tables["maps"] for each in (0, 1))
    extra = (cubic["ln_ratio"] - linear["ln_ratio"])[:10]
    # The shear goes as about the 0.7th power of the mass.
    assert np.polyfit(np.log(linear["mass"][:10]), np.log(extra), 1)[0] == pytest.approx(1.4, abs=0.2)


def test_the_survey_s_own_structure_noise_grows_towards_high_redshift(calibrate):
    table = calibrate(large_scale_structure=True, miscentering=True, contamination=True).parts["mass_bias"]
    assert np.all(np.diff(table["ln_variance"]) > 0)
    assert table["variance_slope"] < -0.5


def test_the_relation_s_fit_recovers_its_inputs():
    generator, count = np.random.default_rng(0), 40_000
    snapshot, ln_mass = np.arange(count) % 2, generator.uniform(-0.3, 2, count)
    width = np.exp((np.array([-3, -2])[snapshot] - 0.4 * ln_mass) / 2)
    ratio = generator.normal(np.array([-0.04, 0.1])[snapshot] + 0.03 * ln_mass, 0.8 * width)
    mean, ln_variance = fit_relation(
        LensingMassMoments(np.ones(count), ratio, (0.6 * width) ** 2), snapshot, ln_mass, np.ones(count)
    )
    assert mean == pytest.approx([-0.04, 0.1, 0.03], abs=0.006)
    assert ln_variance == pytest.approx([-3, -2, -0.4], abs=0.03)


def test_structure_noise_scatters_the_mass_as_drawing_it_would():
    class PowerLaw:
        def predict(self, _, ln_mass):
            return [np.exp(0.7 * ln_mass) * np.array([0.03, 0.02, 0.01])]

    noise, shear = 1e-6 * (1 + 3 * np.identity(3)), PowerLaw().predict(None, np.array([0.33]))[0]
    quiet, noisy = (
        MassFitter(PowerLaw(), np.array([3.0, 2, 1]), n, np.zeros(1), None) for n in (0 * noise, noise)
    )
    assert quiet(shear[None, None])[0] == pytest.approx(0.33, abs=1e-5)
    draws = np.random.default_rng(0).multivariate_normal(0 * shear, noise, 20_000)
    drawn = quiet(shear + np.vstack([draws, -draws])[None])[0]
    mean, variance = noisy(shear[None, None])
    assert (mean - 0.33, variance) == (
        pytest.approx(drawn.mean() - 0.33, rel=0.05),
        pytest.approx(drawn.var(), rel=0.05),
    )


def test_white_noise_has_the_variance_of_each_ring_s_area():
    edges = np.radians([2, 3, 5, 9]) / 60
    area = np.pi * np.diff(edges**2)
    assert ring_covariance(edges, np.ones(len(MULTIPOLES))) * area == pytest.approx(np.identity(3), abs=0.01)


def test_a_map_s_shear_is_that_of_its_mass():
    steps = (np.arange(128) - 63.5) * 0.03
    centre, width = 0.3 - 0.2j, 0.2
    surface = np.exp(-0.5 * np.abs(np.add.outer(steps, 1j * steps) - centre) ** 2 / width**2)
    offset = np.array([0.4, 0.8j, -0.9 + 0.7j])
    x = 0.5 * np.abs(offset) ** 2 / width**2
    expected = -(-np.expm1(-x) / x - np.exp(-x)) * (offset / np.abs(offset)) ** 2
    assert MassMap(surface, 0.03).at(centre + offset)[1] == pytest.approx(expected, rel=0.005)


def test_triaxial_halos_keep_their_mass_on_average_and_scatter_with_the_view():
    generator, steps = np.random.default_rng(0), (np.arange(PIXELS) - (PIXELS - 1) / 2) * 0.02
    inside = np.hypot.outer(steps, steps) < 1.0

    def aperture_mass(axis_ratio):
        return draw_mass_map(
            3e14, 0.2, 0.02, HaloShapes(concentration_scatter=0, axis_ratio=axis_ratio), generator
        )[inside].sum()

    ratios = np.array([aperture_mass(0.6) for _ in range(300)]) / aperture_mass(1)
    assert ratios.mean() == pytest.approx(1, abs=0.015)
    assert 0.02 < ratios.std() < 0.1


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("surface_density", lambda maps: maps / 1e12, "give 'surface_density' in h Msun"),
        ("surface_density", lambda maps: maps[:, 40:-40, 40:-40], "must reach 2.56"),
        ("surface_density", lambda maps: maps[:, :, 1:], r"must have shape \(maps, n, n\)"),
        ("surface_density", lambda maps: maps * np.nan, "map 0: 'surface_density' is not finite"),
        ("mass", np.log10, "row 1: 'mass' is 14.1931; it must be from 1e"),
        ("pixel_size", lambda size: 1000 * size, "'pixel_size' is 39"),
        ("redshift", lambda z: z + np.linspace(0, 0.1, 40), "give up to 20 snapshots"),
        ("redshift", lambda z: z + 1, "no shear at the snapshot z = 1.252"),
    ],
)
def test_wrong_maps_are_named(calibrate, spheres, tmp_path, name, change, message):
    with h5py.File(shutil.copy(spheres, tmp_path / "maps.h5"), "a") as file:
        file[name] = change(file.pop(name)[()])
    with pytest.raises(InputError, match=message):
        calibrate(tmp_path / "maps.h5")


def test_wrong_systematics_and_options_are_named(calibrate, tmp_path):
    with pytest.raises(InputError, match="'redshift_error' has no entry for source bin 4"):
        calibrate(redshift_error={2: 0, 3: 0})
    with pytest.raises(InputError, match="give both 'shear_bias' and 'shear_bias_error'"):
        calibrate(shear_bias=None)
    assert (
        "'axis_ratio' is '2.0'"
        in spt_des("mock-halos", tmp_path / "new.h5", "--seed", 0, "--axis-ratio", 2).output
    )
    assert not (tmp_path / "new.h5").exists()


def restated_maps(spheres, path, name, factor, **attributes):
    with h5py.File(shutil.copy(spheres, path), "a") as file:
        file[name] = factor * file.pop(name)[()]
        file[name].attrs.update(attributes)
    maps = MapFile(path)
    return maps.mass, maps.pixel_size, list(maps.read(np.arange(10), 1))[-1].at(np.array([0.5j]))[0]


@pytest.mark.parametrize(
    ("name", "factor", "unit"),
    [("surface_density", 1e-12, "h Msun/pc^2"), ("mass", 1e-10, "1e10 Msun/h"), ("pixel_size", 1e3, "kpc/h")],
)
def test_the_units_of_maps_are_converted(spheres, tmp_path, name, factor, unit):
    expected = restated_maps(spheres, tmp_path / "plain.h5", name, 1)
    found = restated_maps(spheres, tmp_path / "stated.h5", name, factor, units=unit)
    assert np.concatenate(found) == pytest.approx(np.concatenate(expected), rel=1e-5)


@pytest.mark.parametrize(
    ("name", "factor", "attributes", "message"),
    [
        ("surface_density", 0.7, {"unit": "Msun / Mpc2"}, "'surface_density'.*no value of h is assumed"),
        ("mass", 1 / 0.7, {"unit": "solMass"}, "'mass'.*no value of h is assumed"),
        ("pixel_size", 1.25, {"comoving": True}, "'comoving' of 'pixel_size'"),
        ("surface_density", 0.7, {}, "typically hold 0.[89]"),
    ],
)
def test_maps_in_units_that_need_h_or_the_redshift_are_refused(
    spheres, tmp_path, name, factor, attributes, message
):
    with pytest.raises(InputError, match=message):
        restated_maps(spheres, tmp_path / "maps.h5", name, factor, **attributes)
