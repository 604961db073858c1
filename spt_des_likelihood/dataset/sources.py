"""Source-level DES shear: a row for each pair of cluster and source, reduced to annuli as it is read."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import fiducial_radius
from spt_des_likelihood.dataset.manifest import MAX_SOURCE_RADIUS
from spt_des_likelihood.dataset.profiles import OUTER_RADIUS_TODAY, ShearProfiles
from spt_des_likelihood.dataset.survey import LensingSurvey
from spt_des_likelihood.dataset.tables.adaptation import cut_notes, require_known_columns
from spt_des_likelihood.dataset.tables.chunks import CHUNK_ROWS, count_rows, read_chunks
from spt_des_likelihood.dataset.tables.descriptions import TableLayout
from spt_des_likelihood.dataset.tables.duplicates import Keyed, pair_keys, without_duplicates
from spt_des_likelihood.dataset.tables.table import Table
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats, Integers, Strings, select_rows

MAX_SOURCES = 2_000_000_000
#: The annuli's width in ln radius. Taking the model at their mean radius is good to 0.1%.
_LN_WIDTH = 0.1
#: Fewer sources than this in a bin would fix its shape noise to worse than 2%.
_MIN_SOURCES_FOR_NOISE = 1000
#: For any catalogue of shapes. A radial alignment of this significance means that a sign is wrong.
MAX_ELLIPTICITY, MEAN_RESPONSE_RANGE, WRONG_SIGN = 8.0, (0.05, 3.0), -4.0


class Sources(NamedTuple):
    """Some rows of the table. The fields are its columns."""

    cluster: Integers  #: a row of the clusters
    theta_arcmin: Floats
    bin: Integers  #: a place among the survey's source bins
    e_t: Floats
    weight: Floats
    response: Floats  #: the shear response, with that of the selection

    def pieces(self) -> Iterator["Sources"]:
        for start in range(0, len(self.e_t), CHUNK_ROWS):
            yield select_rows(self, slice(start, start + CHUNK_ROWS))


class _Sums(NamedTuple):
    """Over the sources of each annulus and source bin, with w the weight and R the response."""

    size: Floats
    w: Floats
    w_r: Floats
    w_e: Floats
    w_ln_theta: Floats
    ww: Floats
    ww_ee: Floats
    ww_e: Floats
    www: Floats


def read_sources(
    path: Path, layout: TableLayout, names: Strings, bins: list[int], notes: list[str]
) -> Iterator[Sources]:
    """Check the table piece by piece. `names` are the clusters', and `bins` the source bins' numbers.

    After the last piece, the rows that were left out are accounted for in `notes`.
    """
    columns = ("e_t", *(name for name in Sources._fields if name != "e_t"))
    require_known_columns(path, layout, columns)
    if (count := count_rows(path, columns, layout)) > MAX_SOURCES:
        raise InputError(f"{path}: there are {count} rows, and the limit is {MAX_SOURCES}; keep fewer radii")
    left_out, weightless = Counter[str](), 0

    def read() -> Iterator[tuple[Sources, Keyed]]:
        nonlocal weightless
        for table in read_chunks(path, columns, layout):
            table.label = "cluster"
            left_out.update(table.left_out)
            weight = table.numbers("weight", within=(0, 1e30))
            if not weight.all():  # such a source's other values are often NaN
                weightless += int(np.sum(weight == 0))
                table, weight = table.select(weight > 0), weight[weight > 0]
            piece = _checked(table, weight, names, bins)
            yield piece, pair_keys(table, piece.cluster, piece.theta_arcmin, piece.e_t)

    yield from without_duplicates(read)
    notes += cut_notes(path, left_out, count - left_out.total())
    notes += [f"{weightless} sources have no weight, and are left out"] * bool(weightless)


def _checked(table: Table, weight: Floats, names: Strings, bins: list[int]) -> Sources:
    order, number = np.argsort(bins), table.numbers("bin")
    table.require(
        np.isin(number, bins),
        f"'bin' is none of {', '.join(map(str, bins))}, the bins of the source redshifts; "
        "correct it, or remove the row",
    )
    return Sources(
        cluster=table.references("cluster", names, "cluster"),
        theta_arcmin=table.numbers("theta_arcmin", unit="arcmin", within=(0, 6000)),
        bin=order[np.searchsorted(bins, number, sorter=order)],
        e_t=table.numbers("e_t", within=(-MAX_ELLIPTICITY, MAX_ELLIPTICITY)),
        weight=weight,
        response=table.numbers("response", within=(-50, 50)),
    )


def write_sources(path: Path, sources: Sources, names: Strings, bins: list[int]) -> None:
    """Write the table as FITS, with the clusters' `names` in UTF-8 and the `bins` by number."""
    import astropy.table  # slow to import

    encoded, numbers = np.strings.encode(names, "utf-8"), np.array(bins, np.int16)
    columns = sources._asdict() | {"cluster": encoded[sources.cluster], "bin": numbers[sources.bin]}
    astropy.table.Table(columns, copy=False).write(path)


def reduce_sources(
    pieces: Iterable[Sources],
    lensing: LensingSurvey,
    redshift: Floats,
    shape_noise: Mapping[str, float],
    source: object,
) -> tuple[ShearProfiles, ShearProfiles, str]:
    """Profiles at the calibrated radii, profiles beyond them, and a note. A row is one bin of one annulus.

    With weights w and the bin's mean response R, g_t = sum(w e_t) / (R sum w), and its error is
    sigma_eff sqrt(sum w^2) / sum w. A bin that `shape_noise` lacks has its sigma_eff measured.
    `redshift` is each cluster's, and `source` names the table in messages.
    """
    bins, usable = lensing.sources.bins, lensing.sources.usable(redshift)
    if unknown := shape_noise.keys() - set(map(str, bins)):
        raise InputError(f"{source}: 'shape_noise' names bin {min(unknown)}, which the source redshifts lack")
    per_arcmin, outer = fiducial_radius(1.0, redshift), OUTER_RADIUS_TODAY / (1 + redshift)
    # One edge of the annuli is each cluster's outer radius. This many lie inside it.
    inside = max(math.ceil(math.log(OUTER_RADIUS_TODAY / lensing.inner_radius) / _LN_WIDTH), 0)
    rings = inside + math.ceil(math.log(MAX_SOURCE_RADIUS / outer.min()) / _LN_WIDTH) + 1
    shape = (len(redshift), rings, len(bins))
    totals = _Sums._make(np.zeros(math.prod(shape)) for _ in _Sums._fields)

    count = too_near = too_far = 0
    for piece in pieces:
        radius = piece.theta_arcmin * per_arcmin[piece.cluster]
        count, too_near = count + len(radius), too_near + int(np.sum(radius < lensing.inner_radius))
        too_far += int(np.sum(radius >= MAX_SOURCE_RADIUS))
        used = (radius >= lensing.inner_radius) & (radius < MAX_SOURCE_RADIUS) & (piece.weight > 0)
        used &= usable[piece.cluster, piece.bin]
        cluster, theta, source_bin, e, w, r = select_rows(piece, used)
        ring = inside + np.floor(np.log(radius[used] / outer[cluster]) / _LN_WIDTH).astype(np.int64)
        cell = np.ravel_multi_index((cluster, ring, source_bin), shape)
        theta, e, w, r = (each.astype(float) for each in (theta, e, w, r))
        we, ww = w * e, w * w
        terms = _Sums(np.ones(len(w)), w, w * r, we, w * np.log(theta), ww, we * we, w * we, w * ww)
        for total, term in zip(totals, terms, strict=True):
            np.add.at(total, cell, term)
    if too_near > 0.5 * count or too_far > 0.9 * count:
        raise InputError(
            f"{source}: few sources are between {lensing.inner_radius:g} and {MAX_SOURCE_RADIUS:g} Mpc/h "
            "from their clusters; is 'theta_arcmin' in arcmin?"
        )

    if not len(cell := np.flatnonzero(totals.w)):
        raise InputError(f"{source}: no source has a weight and a bin behind its cluster")
    sums = select_rows(totals, cell)
    cluster, ring, source_bin = np.unravel_index(cell, shape)
    noise, response = np.zeros((2, len(bins)))
    for place in np.unique(source_bin):
        own = select_rows(sums, source_bin == place)
        given = shape_noise.get(str(bins[place]))
        response[place] = _mean_response(own, bins[place], source)
        noise[place] = given * response[place] if given else _ellipticity_noise(own, bins[place], source)
    if (significance := sums.w_e.sum() / math.sqrt(sums.ww @ noise[source_bin] ** 2)) < WRONG_SIGN:
        raise InputError(
            f"{source}: the mean of 'e_t' is negative at {-significance:.0f} sigma; "
            "reverse its sign, so that it is positive around a mass"
        )

    # The source bins of an annulus share one radius, so that the model is needed there only once.
    annulus = np.unique(cell // len(bins), return_inverse=True)[1]
    theta = np.exp(np.bincount(annulus, sums.w_ln_theta) / np.bincount(annulus, sums.w))[annulus]
    is_own_bin = np.identity(len(bins))[source_bin]
    weight = response[source_bin] * sums.w
    error = noise[source_bin] * np.sqrt(sums.ww) / weight
    rows = ShearProfiles(cluster, theta, sums.w_e / weight, error, weight[:, None] * is_own_bin, is_own_bin)
    calibrated = int(sums.size[ring < inside].sum())
    note = f"{calibrated} of {count} sources are at the calibrated radii, in bins behind their clusters"
    return rows.select(ring < inside), rows.select(ring >= inside), note


def _mean_response(sums: _Sums, number: int, source: object) -> float:
    """Of a whole bin. A galaxy's own is so noisy that dividing by an annulus's would bias the masses."""
    mean = float(sums.w_r.sum() / sums.w.sum())
    if not MEAN_RESPONSE_RANGE[0] < mean < MEAN_RESPONSE_RANGE[1]:
        raise InputError(f"{source}: the mean of 'response' in bin {number} is {mean:.3g}; is it a response?")
    return mean


def _ellipticity_noise(sums: _Sums, number: int, source: object) -> float:
    """The rms of e_t about each annulus's own shear, with the weights w^2 that it has in S Eq. 17."""
    mean = sums.w_e / sums.w
    squares = sums.ww_ee - 2 * mean * sums.ww_e + mean**2 * sums.ww
    # What those come to for unit noise, as each annulus's own mean takes up a part.
    expected = sums.ww - 2 * sums.www / sums.w + (sums.ww / sums.w) ** 2
    several = sums.size > 1
    if np.sum(sums.size - 1) < _MIN_SOURCES_FOR_NOISE or not squares[several].sum() > 1e-12 * sums.ww.sum():
        raise InputError(
            f"{source}: the sources of bin {number} are too few or too alike to measure their shape noise; "
            f"give it as 'des_lensing.shape_noise', like {{{number}: 0.26}}"
        )
    return math.sqrt(squares[several].sum() / expected[several].sum())
