"""Write a mock sky as the files that a survey team would start from."""

from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from tqdm import tqdm

from spt_des_likelihood.dataset.documents import validated
from spt_des_likelihood.dataset.source_redshifts import SourceRedshifts
from spt_des_likelihood.dataset.tables.files import write_table
from spt_des_likelihood.mocks.draw import Mock
from spt_des_likelihood.mocks.sky import Sky, SkyOptions
from spt_des_likelihood.mocks.sky_galaxies import BIN_COLUMNS, SHEAR_STEP
from spt_des_likelihood.numerics.sphere import Positions
from spt_des_likelihood.outputs import new_folder

_ROW_GROUP = 250_000
_MEAN_MASKED_FRACTION = 0.075  # so that one cluster in 85 is over the cut, as in B Sec. IV.3


def write_mock_sky(mock: Mock, destination: str | PathLike[str], **options: object) -> int:
    """Put a mock's clusters on the sky with their sources, and return the number of sources.

    mock: from `draw_mock`. Its seed and its shape noise are used here too.
    destination: a new folder, for the dataset `clusters` and the files that the calibration steps read.
    source_density: per arcmin^2 in each bin; by default 1.5.
    field_sources: how many to scatter over the sky, of which those near a lens are dropped; by default,
        as many as are about the lenses.
    members_by_bin: give each source bin the survey's contamination for that bin.
    """
    survey, record = mock.dataset.survey, mock.dataset.survey.manifest.mock
    assert record is not None
    generator = np.random.default_rng([record.seed, 1])
    sky = Sky(mock, validated(SkyOptions, options, "mock sky"), generator)
    clusters, redshifts = mock.dataset.clusters, sky.lensing.sources
    masked = np.minimum(generator.exponential(_MEAN_MASKED_FRACTION, len(clusters.name)), 1)
    optical = _in_degrees(sky.centres["optical"], "optical_") | {"masked_fraction": masked}
    optical = {name: np.where(np.isfinite(clusters.richness), each, np.nan) for name, each in optical.items()}
    clusters = clusters._replace(**_in_degrees(sky.centres["sz"]), **optical)
    survey = replace(survey.changed(des_lensing=None), des_lensing=None)
    exact = dict.fromkeys(redshifts.bins, 0.0)
    documents = {
        "sources.yaml": {
            "file": "sources.parquet",
            "redshifts": "source_redshifts.fits",
            "shear_step": SHEAR_STEP,
            "columns": {"sheared_bins": list(BIN_COLUMNS)[1:]},
        },
        "systematics.yaml": {
            **{key: dict(exact) for key in ("redshift_error", "shear_bias", "shear_bias_error")},
            "large_scale_structure": False,
        },
    }
    with new_folder(Path(destination)) as folder:
        dataset = replace(mock.dataset, survey=survey, clusters=clusters, des_profiles=None)
        replace(mock, dataset=dataset).write(folder / "clusters")
        write_table(folder / "xray_centers.csv", _in_degrees(sky.centres["xray"].select(sky.has_xray)))
        _write_two_point(folder / "source_redshifts.fits", redshifts)
        for name, content in documents.items():
            text = yaml.safe_dump(content, sort_keys=False, default_flow_style=None)
            (folder / name).write_text(text, encoding="utf-8")
        galaxies = sky.galaxies(record.shape_noise_scale)
        return _write_parquet(folder / "sources.parquet", galaxies, sky.expected_sources)


def _in_degrees(centres: Positions, prefix: str = "") -> dict[str, Any]:
    return {f"{prefix}ra_deg": np.degrees(centres.ra), f"{prefix}dec_deg": np.degrees(centres.dec)}


def _write_two_point(path: Path, sources: SourceRedshifts) -> None:
    from astropy.io import fits
    from astropy.table import Table

    middle, width = sources.redshift, np.gradient(sources.redshift) if len(sources.redshift) > 1 else 0.01
    columns = {"Z_LOW": middle - width / 2, "Z_MID": middle, "Z_HIGH": middle + width / 2}
    for number, counts in zip(sources.bins, sources.counts, strict=True):
        columns[f"BIN{number}"] = counts / counts.sum() / width
    fits.table_to_hdu(Table(columns, meta={"EXTNAME": "nz_source", "NZDATA": True})).writeto(path)


def _write_parquet(path: Path, parts: Iterable[dict[str, Any]], expected: int) -> int:
    import pyarrow
    from pyarrow.parquet import ParquetWriter

    tables = map(pyarrow.table, parts)
    waiting = [next(tables)]
    count = rows = len(waiting[0])
    with (
        ParquetWriter(path, waiting[0].schema, use_dictionary=list(BIN_COLUMNS)) as writer,
        tqdm(total=expected, desc="sources", unit="", unit_scale=True, disable=None, leave=False) as progress,
    ):
        for table in tables:
            if rows > _ROW_GROUP:
                writer.write_table(pyarrow.concat_tables(waiting))
                waiting, rows = [], 0
            waiting.append(table)
            count, rows = count + len(table), rows + len(table)
            progress.update(len(table))
        writer.write_table(pyarrow.concat_tables(waiting))
    return count
