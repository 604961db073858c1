"""`calibrate shear`, on small catalogues whose geometry is worked out with vectors."""

import astropy.table
import numpy as np
import pytest
import yaml
from conftest import spt_des
from scipy import stats

from spt_des_likelihood import InputError, calibrate_shear, read_dataset, read_survey
from spt_des_likelihood.calibration import pairs
from spt_des_likelihood.calibration.inputs import read_input
from spt_des_likelihood.calibration.shear.null_tests import EfficiencyRatios
from spt_des_likelihood.cosmology.background import fiducial_radius
from spt_des_likelihood.dataset.folder import BUILT_IN_SURVEY
from spt_des_likelihood.dataset.source_redshifts import read_source_redshifts
from spt_des_likelihood.dataset.tables.files import tables_in, write_table
from spt_des_likelihood.lensing.wide.source_bins import rescale_factors

#: Across RA = 0, about both poles, and elsewhere. The last two are masked, and outside the catalogue.
CENTRES = np.array([(0.01, -30), (359.98, 10), (123, -89.97), (40, 90), (200, -55), (210, -55), (100, 5)])
REDSHIFTS = np.array([0.3, 0.4, 0.3, 0.6, 0.8, 0.3, 0.3])
G_T, G_X, EACH = 0.1, 0.003, 3000


def frame(ra, dec):
    """The unit vectors outwards, to the west and to the north."""
    sin, cos = np.sin, np.cos
    return (
        np.array([cos(dec) * cos(ra), cos(dec) * sin(ra), sin(dec)]),
        np.array([sin(ra), -cos(ra), 0 * ra]),
        np.array([-sin(dec) * cos(ra), -sin(dec) * sin(ra), cos(dec)]),
    )


@pytest.fixture(scope="module")
def galaxies():
    generator, parts = np.random.default_rng(0), []
    for lens, centre in enumerate(np.radians(CENTRES[:-1])):
        axis, west, north = (each[:, None] for each in frame(*centre))
        angle, turn = np.radians(0.3) * np.sqrt(generator.random(EACH)), generator.uniform(0, 2 * np.pi, EACH)
        place = np.cos(angle) * axis + np.sin(angle) * (np.cos(turn) * west + np.sin(turn) * north)
        ra, dec = np.arctan2(place[1], place[0]) % (2 * np.pi), np.arcsin(place[2])
        _, west, north = frame(ra, dec)
        phi = np.arctan2((axis * north).sum(axis=0), (axis * west).sum(axis=0))
        weight, response = generator.uniform(10, 40, EACH), generator.normal(0.7, 0.1, EACH)
        e_t, e_x = response * [[G_T], [G_X]] + generator.standard_normal((2, EACH)) / np.sqrt(weight)
        ellipticity = -(e_t + 1j * e_x) * np.exp(2j * phi)
        columns = {
            "ra": np.degrees(ra),
            "dec": np.degrees(dec),
            "e_1": ellipticity.real,
            "e_2": ellipticity.imag,
        }
        columns |= {"weight": weight, "response": response, "bin": generator.integers(1, 5, EACH)}
        truth = {"lens": np.full(EACH, lens), "theta": np.degrees(angle) * 60, "e_t": e_t, "e_x": e_x}
        parts.append(astropy.table.Table(columns | truth))
    return astropy.table.vstack(parts)


@pytest.fixture
def clusters(tmp_path):
    folder, count = tmp_path / "clusters", len(CENTRES)
    folder.mkdir()
    (folder / "fields.csv").write_text(
        "name,survey,area_deg2,gamma,redshift_slope_offset,xi_min\nall,sz,100,1,0,5\n"
    )
    manifest = {
        "format": 1,
        "mass_definition": "200c",
        "redshift_range": [0.25, 1.5],
        "zeta_min": 1,
        "blind": True,
    }
    (folder / "dataset.yaml").write_text(
        yaml.dump(manifest | {"fields": "fields.csv", "clusters": "clusters.csv"})
    )
    same = {"field": "all", "xi": 6, "richness": 50, "theta_core_arcmin": 1, "remark": "kept"}
    columns = {
        "name": [f"c{n}" for n in range(count)],
        "redshift": REDSHIFTS,
        "masked_fraction": 0.5 * (np.arange(count) == 5),
    }
    columns |= {"optical_ra_deg": CENTRES[:, 0], "optical_dec_deg": CENTRES[:, 1]}
    columns |= {"ra_deg": CENTRES[:, 0] - 360, "dec_deg": CENTRES[:, 1]}
    write_table(folder / "clusters.csv", columns | {name: [value] * count for name, value in same.items()})
    return folder


@pytest.fixture
def describe(tmp_path, galaxies):
    """Writes a catalogue, with some columns replaced, and returns its description."""

    def write(name="sources.fits", replaced=None, **keys):
        table = galaxies.copy()
        for column, values in (replaced or {}).items():
            table[column] = values
        table.write(tmp_path / name, overwrite=True, **({"path": "table"} if name.endswith("h5") else {}))
        redshifts = str(BUILT_IN_SURVEY / "des_source_redshifts.csv")
        content = {"file": name, "redshifts": redshifts, "selection_response": -0.01} | keys
        (tmp_path / "sources.yaml").write_text(yaml.dump(content))
        return tmp_path / "sources.yaml"

    return write


def profiles(clusters, description, **options):
    return calibrate_shear(clusters, description, **options).lensing_tables["des_profiles.csv"]


def test_profiles_are_equation_12_across_ra_0_and_at_the_poles(clusters, describe, galaxies, monkeypatch):
    monkeypatch.setattr(pairs, "_PAIRS_AT_ONCE", 1000)
    found, generator, row = profiles(clusters, describe()), np.random.default_rng(1), 0
    for lens, redshift in enumerate(REDSHIFTS[:5, None]):
        factors = np.append([0, 0], rescale_factors(read_survey().des_lensing.sources, redshift))
        own = galaxies[(galaxies["lens"] == lens) & (factors[galaxies["bin"]] > 0)].as_array()
        radius, outer = fiducial_radius(own["theta"], redshift), 3.2 / (1 + redshift[0])
        for inner in np.arange(0.5, outer, 0.3):
            ring = own[(radius >= inner) & (radius < min(inner + 0.3, outer))]
            if not len(ring):
                continue
            rescale = factors[ring["bin"]]
            above, below = ring["weight"] / rescale, ring["weight"] * (ring["response"] - 0.01) / rescale**2
            assert (found["cluster"][row], found["sources"][row]) == (f"c{lens}", len(ring))
            assert found["g_t"][row] == pytest.approx(above @ ring["e_t"] / below.sum(), abs=1e-8)
            assert found["g_x"][row] == pytest.approx(above @ ring["e_x"] / below.sum(), abs=1e-8)
            assert found["weight_4"][row] == pytest.approx(below[ring["bin"] == 4].sum())
            assert found["theta_arcmin"][row] == pytest.approx(
                np.average(ring["theta"], weights=below), rel=0.02
            )
            assert found["g_t_error"][row] == pytest.approx(
                np.sqrt(above @ (1 / rescale)) / below.sum(), rel=0.06
            )
            if len(ring) > 20:
                picks = generator.integers(len(ring), size=(4000, len(ring)))
                resampled = (above * ring["e_t"])[picks].sum(axis=1) / below[picks].sum(axis=1)
                assert found["bootstrap_error"][row] == pytest.approx(resampled.std(), rel=0.06)
            row += 1
    assert row == len(found["g_t"]) > 25


def test_the_output_is_a_dataset_that_accounts_for_every_cluster(clusters, describe, tmp_path):
    run = spt_des("calibrate", "shear", clusters, describe(), "-o", tmp_path / "out")
    assert "Left out, over 33% masked: 1 (c5)" in run.output
    assert "Left out, no sources: 1 (c6)" in run.output
    assert "Still from the published DES Y3 tables: miscentering, contamination, mass_bias" in run.output
    written = read_dataset(tmp_path / "out")
    assert written.survey.manifest.blind
    assert set(written.des_profiles.cluster) == set(range(5))
    assert (tmp_path / "out/clusters.csv").read_bytes() == (clusters / "clusters.csv").read_bytes()
    assert (
        "already exists" in spt_des("calibrate", "shear", clusters, describe(), "-o", tmp_path / "out").output
    )

    about_sz = calibrate_shear(tmp_path / "out", describe(), center="sz", inner_radius=0.6, shape_noise=0.375)
    table = about_sz.lensing_tables["des_profiles.csv"]
    assert "c5" in table["cluster"]
    assert table["g_t_error"] == pytest.approx(0.375 / np.sqrt(table["sources"]))
    assert "run `calibrate mass-bias` before any fit" in about_sz.write(tmp_path / "sz")[-1]
    with pytest.raises(InputError, match="inner_radius"):
        read_dataset(tmp_path / "sz")


def test_other_formats_units_and_conventions_give_the_same_profiles(clusters, describe, galaxies):
    expected = profiles(clusters, describe())["g_t"]
    junk = np.where(galaxies["bin"] == 1, -9999, galaxies["e_1"])
    radians = {name: np.radians(galaxies[name]) for name in ("ra", "dec")}
    halves = {"R11": galaxies["response"] + 0.2, "R22": galaxies["response"] - 0.2}
    for arguments, keys in (
        (("sources.h5", {"e_1": junk}), {}),
        (("sources.parquet", radians), {"angle_unit": "rad"}),
        (("sources.fits", {"ra": astropy.table.Column(radians["ra"], unit="rad")}), {}),
        (("sources.fits", {"ra": galaxies["ra"] / 15}), {"angle_unit": "hour"}),
        (
            ("sources.fits", {"e_2": -galaxies["e_2"], "bin": galaxies["bin"] - 1}),
            {"flip_e_2": True, "first_bin": 0},
        ),
        (("sources.fits", halves), {"columns": {"response": ["r11", "r22"]}}),
    ):
        assert profiles(clusters, describe(*arguments, **keys))["g_t"] == pytest.approx(expected, abs=1e-8)
    noisy = {"response": galaxies["response"] + 30 * (-1) ** np.arange(len(galaxies))}
    with pytest.raises(InputError, match=r"average_response|is it a response"):
        profiles(clusters, describe(replaced=noisy))
    assert profiles(clusters, describe(average_response=True))["g_t"] == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("flipped", [[], ["e_2"], ["e_1", "e_2"]])
def test_the_selection_response_is_the_same_in_a_mirrored_catalogue(clusters, describe, galaxies, flipped):
    """Each image drops the sources that its shear carries past a cut, which gives a negative response."""
    images = {}
    for name in ("e_1", "e_2"):
        for sign, step in (("p", 0.01), ("m", -0.01)):
            own = galaxies[name] * (-1) ** (name in flipped)
            images[name + sign] = np.where(np.abs(own + step) < 0.4, galaxies["bin"], 0)
    mirrored = {name: -galaxies[name] for name in flipped}
    keys = {f"flip_{name}": True for name in flipped} | {"columns": {"sheared_bins": list(images)}}
    step = calibrate_shear(clusters, describe(replaced=images | mirrored, selection_response=None, **keys))
    cut = 0.4 * np.sqrt(galaxies["weight"])
    expected = -np.sum(galaxies["weight"] * 2 * cut * stats.norm.pdf(cut)) / np.sum(
        galaxies["weight"] * (2 * stats.norm.cdf(cut) - 1)
    )
    assert step.estimates["selection_response"].value == pytest.approx(expected, rel=0.25)


@pytest.mark.parametrize(
    ("column", "change", "message"),
    [
        ("e_2", lambda e: -e, "set 'flip_e_2: true'"),
        ("e_1", lambda e: 100 * e, r"row \d+: 'e_1' is .* must be from -8 to 8"),
        ("ra", np.radians, "state 'angle_unit'"),
        ("dec", lambda dec: dec + 90, "'dec' is .* must be from -90 to 90 deg"),
        ("ra", lambda ra: astropy.table.Column(ra, unit="Mpc"), "must be convertible to deg"),
        ("weight", lambda w: w * np.nan, "'weight' is nan"),
        ("bin", lambda number: number - 1, "set 'first_bin'"),
        ("response", lambda r: np.where(np.arange(len(r)) % 1000, r, 99), "'response' is a sentinel"),
        ("bin", lambda number: number / 3, "not a bin's number"),
        ("response", lambda r: 100 * r, "is it a response"),
    ],
)
def test_a_wrong_column_is_named(clusters, describe, galaxies, column, change, message):
    with pytest.raises(InputError, match=message):
        calibrate_shear(clusters, describe(replaced={column: change(galaxies[column])}))


def test_a_wrong_description_is_named_and_nothing_is_written(clusters, describe, tmp_path):
    for keys, message in (
        ({"columns": {"weight": "wieght"}}, "no column 'wieght'; did you mean 'weight'"),
        ({"selection_response": None}, "give either 'selection_response'"),
        ({"columns": {"e_2": "E_1"}}, "names 'e_1' twice"),
        ({"bins": [3, 4], "first_bin": -1}, "set 'first_bin'"),
        ({"bins": [1, 2]}, "no n(z) for bin 1"),
    ):
        run = spt_des("calibrate", "shear", clusters, describe(**keys), "-o", tmp_path / "out")
        assert run.exit_code == 1
        assert message in run.output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clusters", "sources.fits", "sources.yaml"]


def test_a_cross_shear_fails_the_null_test(clusters, describe, galaxies):
    turned = (galaxies["e_1"] + 1j * galaxies["e_2"]) * np.exp(0.8j)
    step = calibrate_shear(clusters, describe(replaced={"e_1": turned.real, "e_2": turned.imag}))
    assert step.estimates["cross_shear_probability"].value < 1e-6
    assert "the cross shear is not 0" in str(step)


def test_the_des_redshifts_give_the_real_rescaling_and_appendix_a(shared):
    sources = read_source_redshifts("nz_source_des.fits", tables_in(shared / "data/des_y3_nz"))
    real = read_dataset(shared / "reference/spt_des_y3")
    ours = rescale_factors(sources.select([2, 3, 4], ""), real.clusters.redshift[real.des_profiles.cluster])
    used = real.des_profiles.rescale > 0
    assert ours[used] == pytest.approx(real.des_profiles.rescale[used], rel=1e-3)
    assert np.mean((ours > 0) == used) > 0.998
    assert EfficiencyRatios.of(sources).turning_redshift[:2] == pytest.approx([0.5, 0.6], abs=0.06)


def test_a_second_file_that_repeats_sources_is_refused(clusters, describe, galaxies, tmp_path):
    galaxies[galaxies["bin"] == 4][:50].write(tmp_path / "tile.parquet")
    with pytest.raises(
        InputError, match=r"tile.parquet, row \d+: duplicate source, already in .*sources.fits"
    ):
        calibrate_shear(clusters, describe(file=["sources.fits", "tile.parquet"]))


def test_sources_of_no_weight_may_hold_nan_and_count_as_if_cut(clusters, describe, galaxies):
    bad = np.arange(len(galaxies)) % 10 == 0
    replaced = {name: np.where(bad, np.nan, galaxies[name]) for name in ("ra", "e_1", "response")}
    step = calibrate_shear(clusters, describe(replaced=replaced | {"weight": galaxies["weight"] * ~bad}))
    assert f"{np.sum(bad & (galaxies['bin'] > 1))} more have no weight" in str(step)
    cut = profiles(
        clusters, describe(replaced={"flag": bad * 1}, file={"file": "sources.fits", "cuts": "flag = 0"})
    )
    assert step.lensing_tables["des_profiles.csv"]["g_t"] == pytest.approx(cut["g_t"], abs=1e-12)


def test_later_steps_get_every_annulus_of_a_small_inner_radius(clusters, describe, tmp_path):
    step = calibrate_shear(clusters, describe(), inner_radius=0.1)
    step.write(tmp_path / "out")
    kept = read_input(tmp_path / "out").dataset.des_profiles.g_t
    assert kept.tolist() == step.lensing_tables["des_profiles.csv"]["g_t"].tolist()
