"""Velocity dispersions and CMB lensing."""

import numpy as np
import pytest
from astropy.table import Table
from brute_force import BruteForce, gauss, norm
from conftest import DEMO, ROOT, changed, without_lensing

from spt_des_likelihood import (
    ClusterLikelihood,
    InputError,
    draw_mock,
    read_dataset,
    read_survey,
    read_values,
)
from spt_des_likelihood.dataset.manifest import MeasurementManifest
from spt_des_likelihood.observables.measurement import Measurement

TRUTH = changed(
    read_values(DEMO / "truth.ini"),
    dispersion_relation={"ln_amplitude": 6.65, "mass_slope": 0.34, "redshift_slope": 0.4, "scatter": 0.12},
    cmb_relation={"ln_amplitude": -0.1, "mass_slope": 0.95, "redshift_slope": 0.3, "scatter": 0.25},
    scatter_correlation={"sz_dispersion": 0.3, "sz_cmb": -0.35, "cmb_dispersion": 0.4},
)


def mock_with(area_scale, values=TRUTH, **errors):
    """Every cluster has these measurements, and no other follow-up."""
    survey = without_lensing(read_survey())
    targets = {"count": 10_000, "redshift_range": (0.2, 2)}
    declared = {
        name: MeasurementManifest(targets=targets | {"relative_error": e}) for name, e in errors.items()
    }
    survey = survey.changed(measurements=declared)
    survey.fields.richness_cut[:] = -1
    return draw_mock(3, values=values, survey=survey, area_scale=area_scale)


class MeasurementTwin(BruteForce):
    """A dense sum over ln M, ln zeta and the scatter of both measurements."""

    mass_nodes = 300

    def mass_calibration(self, cluster, names):
        clusters, fields, values = self.dataset.clusters, self.survey.fields, self.values
        field, z, xi = clusters.field[cluster], clusters.redshift[cluster], clusters.xi[cluster]
        m, rate, sz = self.ln_mass - np.log(3e14), self.cosmology.efunc(z), values["sz_relation"]
        depth = fields.gamma[field] * values["survey_depth"].get(fields.survey[field], 1)
        slope = sz["redshift_slope"] + fields.redshift_slope_offset[field]
        mean = sz["ln_amplitude"] + np.log(depth * (rate / self.cosmology.efunc(0.6)) ** slope)
        ln_zeta, weight = gauss(np.log(max(self.manifest.zeta_min, xi - 7)), np.log(xi + 7), 50)
        first = (ln_zeta - mean - sz["mass_slope"] * m[:, None]) / sz["scatter"]
        outer = (self.mass_weight * np.exp(self.ln_mass_function(np.log1p(z))))[:, None] * norm.pdf(first)
        outer *= weight * norm.pdf(xi, np.sqrt(np.exp(2 * ln_zeta) + 3))
        kept = outer > 1e-11 * outer.max()
        m, first, outer = np.broadcast_to(m[:, None], kept.shape)[kept], first[kept], outer[kept]

        rho = values["scatter_correlation"]
        a, b, c = rho["sz_dispersion"], rho["sz_cmb"], rho["cmb_dispersion"]
        _, of_dispersion, of_cmb = np.linalg.cholesky([[1, a, b], [a, 1, c], [b, c, 1]])
        grid, step = np.linspace(-6, 6, 49, retstep=True)
        independent = first[:, None, None], grid[:, None], grid
        inner = norm.pdf(grid[:, None]) * norm.pdf(grid) * step**2

        def latent(section, variable, loadings):
            given = values[section]
            mean = given["ln_amplitude"] + given["mass_slope"] * m + given["redshift_slope"] * variable
            return mean[:, None, None] + given["scatter"] * sum(map(np.multiply, loadings, independent))

        def measured(name, *columns):
            return [self.dataset.measurements[name].table.numbers(each)[cluster] for each in columns]

        if "dispersion" in names:
            value, error = measured("dispersion", "dispersion_km_s", "ln_error")
            true = latent("dispersion_relation", np.log(rate), of_dispersion[:2])
            inner = inner * norm.pdf(np.log(value), true, error) / value
        if "cmb" in names:
            value, error = measured("cmb", "mass", "mass_error")
            true = 3e14 * np.exp(latent("cmb_relation", np.log((1 + z) / 1.6), of_cmb))
            inner = inner * norm.pdf(value, true, error)
        return np.log(outer @ inner.sum(axis=(1, 2)) / outer.sum())


@pytest.mark.parametrize(
    "errors", [{"dispersion": 0.06}, {"cmb": 0.3}, {"cmb": 3.0}, {"dispersion": 0.15, "cmb": 1.0}], ids=str
)
def test_each_cluster_agrees_with_a_plain_sum(errors):
    dataset = mock_with(0.03, **errors).dataset
    values = changed(
        TRUTH, cosmological_parameters={"omega_m": 0.33, "w": -1.2}, cmb_relation={"scatter": 0.2}
    )
    found, twin = (
        ClusterLikelihood(dataset)(values).cluster_mass_calibration,
        MeasurementTwin(dataset, values),
    )
    columns = [
        dataset.clusters.xi,
        *(each.table.numbers(each.table.names[1]) for each in dataset.measurements.values()),
    ]
    rows = sorted({pick(column) for column in columns for pick in (np.argmin, np.argmax)})
    assert errors.get("cmb", 0) < 1 or columns[-1].min() < 0
    assert found[rows] == pytest.approx([twin.mass_calibration(row, errors) for row in rows], abs=2e-3)


def test_mocks_follow_the_relations():
    uncorrelated = changed(TRUTH, scatter_correlation={"sz_dispersion": 0, "sz_cmb": 0})
    mock = mock_with(2, uncorrelated, dispersion=0.1, cmb=0.5)
    dataset, m = mock.dataset, np.log(mock.true_mass / 3e14)
    z, tables = dataset.clusters.redshift, {name: each.table for name, each in dataset.measurements.items()}
    mean = 6.65 + 0.34 * m + 0.4 * np.log(BruteForce(dataset, TRUTH).cosmology.efunc(z))
    first = (np.log(tables["dispersion"].numbers("dispersion_km_s")) - mean) / np.hypot(0.12, 0.1)
    mass = 3e14 * np.exp(-0.1 + 0.95 * m + 0.3 * np.log((1 + z) / 1.6) + 0.25**2 / 2)
    width = np.sqrt(mass**2 * np.expm1(0.25**2) + 1.5e14**2)
    second = (tables["cmb"].numbers("mass") - mass) / width
    error = len(z) ** -0.5
    assert error < 0.025
    for pulls in (first, second):
        assert (pulls.mean(), pulls.std()) == pytest.approx((0, 1), abs=3 * error)
    expected = np.mean(0.4 * 0.12 * 0.25 * mass / width) / np.hypot(0.12, 0.1)
    assert np.mean(first * second) == pytest.approx(expected, abs=3 * error)


def test_a_stored_mock_comes_out_again():
    stored, values = read_dataset(ROOT / "mocks/spt_sz"), read_values(ROOT / "mocks/spt_sz/truth.ini")
    drawn = draw_mock(0, values=values, survey=read_survey(ROOT / "data/spt_sz_survey")).dataset
    found, expected = (each.measurements["xray"].table.numbers("y_x") for each in (drawn, stored))
    assert found == pytest.approx(expected, rel=1e-6)


@pytest.fixture(scope="module")
def both():
    return mock_with(0.02, dispersion=0.1, cmb=1.0)


def with_column(mock, folder, name, column, change, unit=None):
    """The mock's likelihood, once a column has been changed and its table saved as ECSV."""
    mock.write(folder)
    table = Table.read(folder / f"{name}_measurements.csv")
    table[column] = change(table[column])
    table[column].unit = unit
    table.write(folder / "changed.ecsv")
    manifest = folder / "dataset.yaml"
    manifest.write_text(manifest.read_text().replace(f"{name}_measurements.csv", "changed.ecsv"))
    return ClusterLikelihood(folder)


@pytest.mark.parametrize(
    ("name", "column", "factor", "unit"),
    [("dispersion", "dispersion_km_s", 1000, "m / s"), ("cmb", "mass", 1e-14, "1e14 solMass / h")],
)
def test_a_stated_unit_is_converted(both, tmp_path, name, column, factor, unit):
    found = with_column(both, tmp_path / "data", name, column, lambda x: x * factor, unit)(TRUTH)
    assert found.mass_calibration == pytest.approx(ClusterLikelihood(both.dataset)(TRUTH).mass_calibration)


@pytest.mark.parametrize(
    ("name", "column", "change", "unit", "message"),
    [
        ("dispersion", "dispersion_km_s", lambda x: x * 1000, None, "row 1.*from 20 to 9000"),
        ("dispersion", "dispersion_km_s", np.log, None, "from 20 to 9000"),
        ("dispersion", "dispersion_km_s", lambda x: x, "keV", "convertible to km/s"),
        ("dispersion", "ln_error", lambda x: x * 900, None, "the error divided by the dispersion"),
        ("dispersion", "ln_error", lambda x: x * 0, None, "above 0"),
        ("cmb", "mass", lambda x: x / 1e14, None, "'mass' is .*give it in Msun/h"),
        ("cmb", "mass", lambda x: x * 0 - 99, None, "remove a cluster that has none"),
        ("cmb", "mass", lambda x: x - 1e16, None, "6 errors below 0"),
        ("cmb", "mass", lambda x: abs(x) * 1e14, None, "check its unit"),
        ("cmb", "mass", lambda x: x * np.nan, None, "'mass' is missing"),
        ("cmb", "mass", lambda x: x, "solMass", "no value of h is assumed"),
        ("cmb", "mass_error", lambda x: x / 1e14, None, "'mass_error' is 3; give it in Msun/h"),
    ],
)
def test_a_bad_table_is_refused(both, tmp_path, name, column, change, unit, message):
    with pytest.raises(InputError, match=f"changed.ecsv.*{message}"):
        with_column(both, tmp_path / "data", name, column, change, unit)


def test_a_measurement_must_have_a_term():
    with pytest.raises(TypeError, match="term"):
        type("Bare", (Measurement,), {})(read_survey())
