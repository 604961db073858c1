"""Convert the public files of the SPT-SZ analysis (Bocquet et al. 2019) into a dataset."""

from pathlib import Path
from typing import Any

import numpy as np

from spt_des_likelihood.cosmology.background import FIDUCIAL, background
from spt_des_likelihood.dataset.catalogue import Dataset, assemble_dataset
from spt_des_likelihood.dataset.documents import read_text, read_yaml, validated
from spt_des_likelihood.dataset.manifest import FILE_NAME, Manifest
from spt_des_likelihood.dataset.tables.descriptions import table_file
from spt_des_likelihood.dataset.tables.files import read_table
from spt_des_likelihood.dataset.tables.table import Table, prepared_tables
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.resources import DATA

#: The published fields, selection and Megacam calibration.
SURVEY = DATA / "spt_sz_survey"
_CATALOGUE = "SPT2500d.fits"
#: The cosmology in which the X-ray data were measured.
_XRAY_COSMOLOGY = FIDUCIAL._replace(omega_m=0.272, h0=0.702)
_CALIBRATION = ("bias", "bias_error", "scatter", "scatter_error", "structure_noise", "structure_noise_error")


def import_spt_sz_2019(source: Path, *, blind: bool) -> Dataset:
    """Read the clusters, X-ray data and Megacam shear in the authors' repository, or in its data folder."""
    folder = source / "data" if (source / "data" / _CATALOGUE).is_file() else source
    if not (folder / _CATALOGUE).is_file() or not any(folder.glob("Megacam/SPT*")):
        raise InputError(
            f"{source} lacks {_CATALOGUE} or the Megacam folder; name a clone of "
            "github.com/SebastianBocquet/SPT_SZ_cluster_likelihood"
        )
    content = read_yaml(SURVEY / FILE_NAME)
    content.update(clusters="clusters", candidates="candidates")
    megacam = content["pointed_lensing"]["megacam"]
    megacam |= {key: key for key in ("lenses", "profiles", "source_redshifts")}
    content["measurements"]["xray"]["table"] = "xray"
    manifest = validated(Manifest, content | {"blind": blind}, SURVEY / FILE_NAME)

    fields_file = table_file(manifest.fields).file
    fields = read_table(SURVEY / fields_file, "area_deg2")
    tables = {
        fields_file: fields,
        **_catalogue(folder / _CATALOGUE, fields.numbers("xi_min").min(), manifest.redshift_range[0]),
        **_megacam(folder / "Megacam", megacam["targets"]),
    }
    return assemble_dataset(manifest, source, prepared_tables(tables))


def _catalogue(path: Path, xi_min: float, redshift_min: float) -> dict[str, Table]:
    table = read_table(path, "xi")
    name, field, xi = table.text("spt_id"), table.text("field"), table.numbers("xi")
    redshift, y_x = table.numbers("redshift"), table.numbers("yx_fid")
    # Where fields overlap a cluster has a row in each. Its name and follow-up go with the higher xi.
    outshone = ((name == name[:, None]) & (xi > xi[:, None])).any(axis=1)
    unique_name = np.where(outshone, np.char.add(np.char.add(name, " in "), field), name)
    common = {"name": unique_name, "field": field, "xi": xi}
    clusters = common | {
        "redshift": redshift,
        "redshift_error": table.numbers("redshift_err"),
        "ra_deg": table.numbers("ra"),
        "dec_deg": table.numbers("dec"),
    }
    xray = {
        "cluster": name,
        "y_x": y_x,
        "y_x_error": table.numbers("yx_err"),
        "aperture_kpc": table.numbers("r500"),
        "distance_mpc": background(_XRAY_COSMOLOGY).at(redshift)[0] / (1 + redshift) / _XRAY_COSMOLOGY.h0,
    }
    detected = xi >= xi_min
    confirmed = detected & (redshift >= redshift_min)
    candidates = common | {"redshift_limit": table.numbers("redshift_lim")}
    return {
        "clusters": Table.of(path, clusters).select(confirmed),
        "candidates": Table.of(path, candidates).select(detected & (redshift == 0)),
        "xray": Table.of(path, xray).select(confirmed & (y_x > 0)),
    }


def _megacam(folder: Path, calibration: dict[str, Any]) -> dict[str, Table]:
    names = sorted(each.name for each in folder.glob("SPT*"))
    shear = [_columns(folder / name / f"{name}_shear.txt", 3) for name in names]
    sources = [_columns(folder / name / f"{name}_Nz.txt", 2) for name in names]
    lens = np.repeat(names, [each.shape[1] for each in shear])
    degrees, g_t, error = np.concatenate(shear, axis=1)
    measured = {"theta_arcmin": 60 * degrees, "g_t": g_t, "g_t_error": error}
    redshift, count = np.concatenate(sources, axis=1)
    sample = np.repeat(names, [each.shape[1] for each in sources])
    tables: dict[str, dict[str, Any]] = {
        "lenses": {"cluster": names} | {key: np.full(len(names), calibration[key]) for key in _CALIBRATION},
        "profiles": {"cluster": lens, "sample": lens} | measured,
        "source_redshifts": {"sample": sample, "redshift": redshift, "count": count},
    }
    return {key: Table.of(folder, columns) for key, columns in tables.items()}


def _columns(path: Path, count: int) -> Floats:
    lines = read_text(path).splitlines()
    try:
        return np.loadtxt(lines, usecols=range(count), ndmin=2, unpack=True)
    except ValueError as error:
        raise InputError(f"{path}: expected {count} columns of numbers: {error}") from None
