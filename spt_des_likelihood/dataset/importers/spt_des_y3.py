"""Convert the SPT collaboration's files for the SPT x DES Y3 analysis into a dataset."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from spt_des_likelihood.dataset.catalogue import Dataset, assemble_dataset
from spt_des_likelihood.dataset.folder import read_survey
from spt_des_likelihood.dataset.importers.spt_hst import find_hst_shear, hst_tables
from spt_des_likelihood.dataset.manifest import DesLensingManifest, Manifest
from spt_des_likelihood.dataset.source_redshifts import as_tabulated
from spt_des_likelihood.dataset.tables.files import read_table
from spt_des_likelihood.dataset.tables.table import Table, prepared_tables
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats

_CATALOGUE = "SPT_SZ_pol_230420.fits"
_FIELDS = "SPT_SZ_ECS_500d_survey.txt"
_RICHNESS_CUTS = "MCMF_lambda_min.txt"
_SHEAR = "WL_data_500kpch_MCMF_230420.h5"
_SOURCE_BINS = (2, 3, 4)  # B Sec. IV.1 discards the first


def import_spt_des_y3(source: Path, *, blind: bool) -> Dataset:
    """Read the four files that the likelihood needs from the folder `source`, and any HST shear."""
    names = (_CATALOGUE, _FIELDS, _RICHNESS_CUTS, _SHEAR)
    if missing := [name for name in names if not (source / name).is_file()]:
        raise InputError(f"{source} lacks {', '.join(missing)}; ask the SPT collaboration for these files")
    profiles, source_redshifts = _shear(source / _SHEAR)
    tables = {
        "fields": _fields(source / _FIELDS),
        "cuts": _richness_cuts(source / _RICHNESS_CUTS),
        "clusters": _clusters(source / _CATALOGUE),
        "profiles": profiles,
        "sources": source_redshifts,
    }
    programmes, notes = {}, [f"There is no HST shear file in {source}, so the dataset has DES lensing alone"]
    if path := find_hst_shear(source):
        clusters = tables["clusters"]
        redshifts = dict(zip(clusters.text("name").tolist(), clusters.numbers("redshift"), strict=True))
        hst, outside = hst_tables(path, redshifts)
        tables |= {f"hst {key}": table for key, table in hst.items()}
        built_in = read_survey().manifest.pointed_lensing["hst"]
        files: dict[str, Any] = {key: f"hst {key}" for key in hst}
        files["source_redshifts"] = as_tabulated(files["source_redshifts"])
        programmes["hst"] = built_in.model_copy(update=files)
        notes = [f"HST shear is from {path.name}"]
        notes += [f"{name} has HST shear, but is not in the sample" for name in outside]
    manifest = Manifest(
        format=1,
        mass_definition="200c",
        redshift_range=(0.25, 1.79),  # the most distant cluster is at 1.7813
        zeta_min=1.0,
        richness_noise="lognormal",
        wise_redshift=1.1,
        fields="fields",
        richness_cuts="cuts",
        clusters="clusters",
        des_lensing=DesLensingManifest(
            profiles="profiles", source_redshifts="sources", center="optical", photo_z="dnf", inner_radius=0.5
        ),
        pointed_lensing=programmes,
        blind=blind,
    )
    dataset = assemble_dataset(manifest, source, prepared_tables(tables))
    return replace(dataset, notes=dataset.notes + notes)


def _fields(path: Path) -> Table:
    table = read_table(path, "gamma")
    name, cut = table.text("field"), table.text("lambda_min")
    survey = ["500d" if "500d" in each else "ecs" if "_sptpol_" in each else "sz" for each in name]
    columns = {
        "name": name,
        "survey": survey,
        "area_deg2": table.numbers("area"),
        "gamma": table.numbers("gamma"),
        "redshift_slope_offset": table.numbers("delta_csz"),
        "xi_min": table.numbers("xi_min"),
        "richness_cut": np.where(cut == "none", "", cut),
    }
    return Table.of(path, columns)


def _richness_cuts(path: Path) -> Table:
    table = read_table(path, "z")
    return Table.of(path, {"redshift" if name == "z" else name: table.numbers(name) for name in table.names})


def _clusters(path: Path) -> Table:
    table = read_table(path, "xi")
    richness = np.asarray(table.column("richness"))

    def optical(name: str) -> Floats:
        return np.where(richness > 0, table.column(name), np.nan)

    columns = {
        "name": table.column("spt_id"),
        "field": table.column("field"),
        "redshift": table.column("redshift"),
        "xi": table.column("xi"),
        "richness": optical("richness"),
        "theta_core_arcmin": table.column("theta_core"),
        "ra_deg": table.column("spt_ra"),
        "dec_deg": table.column("spt_dec"),
        "optical_ra_deg": optical("ra_comb"),
        "optical_dec_deg": optical("dec_comb"),
        "masked_fraction": optical("maskfrac_60"),
    }
    in_sample = table.numbers("cosmo_sample") == 1
    return Table.of(f"{path} (COSMO_SAMPLE = 1)", {name: each[in_sample] for name, each in columns.items()})


def _shear(path: Path) -> tuple[Table, Table]:
    try:
        with h5py.File(path) as file:
            annuli = [_annuli(name, group) for name, group in file["clusters"].items()]
            sources = {"redshift": file["config/SOM_Z_MID"][()]}
            sources |= {f"bin_{n}": file["config/SOM_BINs"][n - 1] for n in _SOURCE_BINS}
        return Table.joined(path, annuli), Table.of(path, sources)
    except (OSError, KeyError, IndexError) as error:
        raise InputError(f"{path}: not the collaboration's DES shear file: {error}") from None


def _annuli(name: str, group: Any) -> dict[str, Any]:
    theta, weight, rescale = (group[key][()] for key in ("r_arcmin", "tomo_weights_R", "tomo_rescale"))
    return {
        "cluster": np.full(len(theta), name),
        "theta_arcmin": theta,
        "g_t": group["shear"][()],
        "g_t_error": group["shear_err"][()],
        **{f"weight_{n}": weight[:, n - 1] for n in _SOURCE_BINS},
        **{f"rescale_{n}": np.full(len(theta), rescale[n - 1]) for n in _SOURCE_BINS},
    }
