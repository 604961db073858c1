"""Convert the SPT collaboration's files of HST shear into the tables of a lensing programme."""

import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from spt_des_likelihood.cosmology.background import FIDUCIAL, fiducial_radius
from spt_des_likelihood.dataset.tables.files import read_table
from spt_des_likelihood.dataset.tables.table import Table
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats

_CALIBRATION = "HST-39_200_X.txt"
#: The catalogue has these clusters under names from its own, newer positions.
_RENAMED = {
    "SPT-CLJ0058-6145": "SPT-CLJ0058-6146",
    "SPT-CLJ2331-5051": "SPT-CLJ2331-5052",
    "SPT-CLJ2359-5009": "SPT-CLJ2359-5010",
}
_BIAS_ERRORS = ("bias_unc", "mc_unc", "shape_unc", "miscent_unc", "zdist_unc")
_RADIUS_RANGE_MPC = (0.5, 1.5)


def find_hst_shear(source: Path) -> Path | None:
    """The HDF5 file in `source` that has the layout of the HST shear file, whatever its name."""
    found = []
    for path in sorted(each for each in source.iterdir() if each.is_file()):
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                if any(f"{name}/shear_profile" in file for name in file):
                    found.append(path)
        elif re.fullmatch(r".*hst.*\.(h5|hdf5?)", path.name.lower()):
            raise InputError(f"{path}: not an HDF5 file; get a whole copy, or remove it")
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]} both hold HST shear; keep one in the folder")
    return found[0] if found else None


def hst_tables(path: Path, redshifts: dict[str, float]) -> tuple[dict[str, Table], list[str]]:
    """The tables by their key in dataset.yaml, and the names left out for not being among `redshifts`."""
    parts: dict[str, list[dict[str, Any]]] = {"profiles": [], "source_redshifts": [], "magnification": []}
    outside = []
    try:
        with h5py.File(path) as file:
            for given, group in file.items():
                if (name := _RENAMED.get(given, given)) not in redshifts:
                    outside.append(name)
                    continue
                for key, rows in _lens(name, redshifts[name], group):
                    parts[key].append(rows)
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path}: not the collaboration's HST shear file: {error}") from None
    if not parts["profiles"]:
        raise InputError(f"{path}: none of its clusters is in the sample")
    tables = {key: Table.joined(path, rows) for key, rows in parts.items() if rows}
    lenses = _lenses(path.with_name(_CALIBRATION))
    tables["lenses"] = lenses.select(np.isin(lenses.text("cluster"), tables["profiles"].text("cluster")))
    return tables, outside


def _lens(name: str, redshift: float, group: Any) -> list[tuple[str, dict[str, Any]]]:
    degrees, g_t, error = group["shear_profile"][()]
    radius_mpc = fiducial_radius(60 * degrees, np.array([redshift])) / FIDUCIAL.h0
    used = (radius_mpc > _RADIUS_RANGE_MPC[0]) & (radius_mpc < _RADIUS_RANGE_MPC[1])
    if not used.any():
        raise ValueError(f"{name} has no radius from 0.5 to 1.5 Mpc; are the radii in degrees?")
    bins = group["magbinid"][()].astype(int)[used]
    owners = {"cluster": np.full(len(bins), name), "sample": [f"{name}/{number}" for number in bins]}
    shear = {"theta_arcmin": 60 * degrees[used], "g_t": g_t[used], "g_t_error": error[used]}
    rows = [("profiles", owners | shear)]
    for number in np.unique(bins):
        data, sample = group[f"magbindata/{number}"], f"{name}/{number}"
        counts = _curve(sample, redshift=group["redshifts"][()], count=data["pzs"][()])
        rows.append(("source_redshifts", counts))
        if "magnificationcorr" in data:
            convergence, factor = data["magnificationcorr"][()]
            rows.append(("magnification", _curve(sample, convergence=convergence, factor=factor)))
    return rows


def _curve(sample: str, **columns: Floats) -> dict[str, Any]:
    stacked = np.stack(list(columns.values()))  # which refuses unequal lengths
    return {"sample": np.full(stacked.shape[1], sample)} | columns


def _lenses(path: Path) -> Table:
    table = read_table(path, "spt_id")
    columns = {
        "cluster": [_RENAMED.get(name, name) for name in table.text("spt_id").tolist()],
        "bias": table.numbers("bias"),
        "bias_error": np.linalg.norm([table.numbers(name) for name in _BIAS_ERRORS], axis=0),
        "scatter": table.numbers("scatter"),
        "scatter_error": table.numbers("scatter_unc"),
        "structure_noise": np.hypot(table.numbers("lss"), table.numbers("los")),
    }
    return Table.of(path, columns)
