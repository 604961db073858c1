"""Read n(z) from the DES two-point FITS layout, or from a table like a dataset's."""

import re
from pathlib import Path

import numpy as np

from spt_des_likelihood.dataset.documents import check_file
from spt_des_likelihood.dataset.survey import SourceRedshifts, source_redshifts_from
from spt_des_likelihood.dataset.table import Table
from spt_des_likelihood.dataset.table_files import MAX_TABLE_BYTES, read_table
from spt_des_likelihood.errors import InputError, suggestion

_NEGLIGIBLE = 1e-3


def read_source_redshifts(path: Path, extension: str | None = None) -> SourceRedshifts:
    """By default, from a two-point file's only n(z) of sources."""
    found = two_point_redshifts(path) if path.suffix.lower() in (".fits", ".fit") else {}
    if not found:
        return source_redshifts_from(read_table(path, "redshift"))
    if extension:
        if extension.lower() not in found:
            raise InputError(f"{path}: there is no n(z) '{extension}'; {suggestion(extension, found)}")
        return found[extension.lower()]
    names = ["nz_source"] if "nz_source" in found else [name for name in found if "lens" not in name]
    if len(names) != 1:
        raise InputError(f"{path}: name the sources' n(z) by 'redshift_extension'; {suggestion('', found)}")
    return found[names[0]]


def two_point_redshifts(path: Path) -> dict[str, SourceRedshifts]:
    """Each extension with the columns Z_MID and BIN1, BIN2, ..., by its name in lower case."""
    from astropy.io import fits

    check_file(path, MAX_TABLE_BYTES)
    try:
        with fits.open(path, memmap=False) as file:
            tables = {
                hdu.name.lower(): Table.of(
                    f"{path} [{hdu.name}]", {n: hdu.data[n] for n in hdu.columns.names}
                )
                for hdu in file
                if isinstance(hdu, fits.BinTableHDU) and "z_mid" in map(str.lower, hdu.columns.names)
            }
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path}: the file cannot be read as FITS: {error}") from None
    return {name: _as_counts(table) for name, table in tables.items()}


def _as_counts(table: Table) -> SourceRedshifts:
    """The layout holds densities, so rows of unequal width are weighted by it."""
    width = table.numbers("z_high") - table.numbers("z_low")
    table.require(width > 0, "'z_high' is not above 'z_low'")
    columns = {}
    for name in filter(re.compile(r"bin\d+").fullmatch, table.names):
        counts = table.numbers(name) * width
        # The DES files dip below 0 in their tails. A deeper dip is left in, to be refused.
        slight = -counts.clip(max=0).sum() < _NEGLIGIBLE * counts.sum()
        columns[f"bin_{name[3:]}"] = counts.clip(min=0) if slight else counts
    return source_redshifts_from(Table.of(table.source, {"redshift": table.numbers("z_mid")} | columns))


def select_bins(sources: SourceRedshifts, bins: list[int], source: object) -> SourceRedshifts:
    if unknown := [number for number in bins if number not in sources.bins]:
        raise InputError(f"{source}: there is no n(z) for bin {unknown[0]}; its bins are {sources.bins}")
    return SourceRedshifts(
        bins, sources.redshift, sources.counts[np.array([sources.bins.index(n) for n in bins])]
    )
