"""Find repeated sources in a table of any length, in bounded memory.

Each source gets a 64-bit key: its place in the high bits, and a digest of its measurement in the low ones.
Rounded values coincide by chance, so a table is refused only for far more repeats than chance gives.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainc

from spt_des_likelihood.dataset.tables.table import Table
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats, Integers, Mask

Keys = NDArray[np.uint64]
Piece = TypeVar("Piece")

_VALUE_BITS = 24
#: On the sky, a place is a cell 1 arcsec wide. The lowest bits are its place in a square of 8 by 8.
_CELL_BITS = 6
_ODD = np.uint64(0x9E3779B97F4A7C15)
_KEYS_IN_MEMORY = 2**22
_PART_STARTS = np.arange(1024, dtype=np.uint64) << np.uint64(54)
_SAMPLE_SIZE = 200_000
_FALSE_ALARM = 1e-5
_BAND_COSINES = np.cos(np.radians(np.arange(0, 180 * 3600 + 8, 8) / 3600 - 90))


class Keyed(NamedTuple):
    """A piece of a table, and the keys of those of its rows that count."""

    table: Table
    rows: Mask | slice
    keys: Keys
    #: Whether the places are on the sky, and precise enough to tell neighbours from repeats.
    resolves_cells: bool = False


def _digest(*columns: Any) -> Keys:
    """In single precision, so that a copy in another format has the same. The high bits are the best."""
    state = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        state ^= state >> np.uint64(32)
        state += column.astype(np.float32).view(np.uint32)
        state *= _ODD
    return state


def _keys(place: Keys, values: Iterable[Floats]) -> Keys:
    place_bits = ~np.uint64(2**_VALUE_BITS - 1)
    return place & place_bits | _digest(*values) >> np.uint64(64 - _VALUE_BITS)


def pair_keys(table: Table, cluster: Integers, theta: Floats, e_t: Floats) -> Keyed:
    """Keys for pairs of cluster and source, so that a source may stand behind several clusters."""
    return Keyed(table, slice(None), _keys(_digest(cluster, theta), [e_t]))


def sky_keys(table: Table, rows: Mask, ra_deg: Floats, dec_deg: Floats, values: Iterable[Floats]) -> Keyed:
    """For sources on the sky. The positions and `values`, their measurements, are those of `rows`."""
    y = ((dec_deg + 90) * 3600).astype(np.int64)
    x = ((ra_deg + 360 * (ra_deg < 0)) * 3600 * _BAND_COSINES[y >> 3]).astype(np.int64)
    # An odd factor keeps the squares apart, and spreads them evenly over the keys.
    square = ((y >> 3) * 162_001 + (x >> 3)).view(np.uint64) * _ODD << np.uint64(_VALUE_BITS + _CELL_BITS)
    cell = ((y & 7) << 3 | x & 7).view(np.uint64) << np.uint64(_VALUE_BITS)
    step_arcsec = 3600 * np.diff(np.unique(dec_deg[:10_000])).min(initial=1)
    return Keyed(table, rows, _keys(square | cell, values), bool(step_arcsec < 0.5))


def _pairs(ordered: Keys, ignored_bits: int = 0) -> int:
    """How many pairs of these sorted keys are equal, but for their lowest bits."""
    repeats = np.flatnonzero((ordered[1:] ^ ordered[:-1]) < np.uint64(1 << ignored_bits))
    runs = np.diff(np.flatnonzero(np.diff(repeats, prepend=-2, append=-2) != 1))
    return int(np.sum(runs * (runs + 1) // 2))


def _is_excess(found: int, expected: float, factor: float) -> bool:
    return found > factor * expected and gammainc(found, expected) < _FALSE_ALARM


class _DuplicateCheck:
    """Holds sorted runs of keys in `store`, a temporary file, and later merges them part by part."""

    def __init__(self, store: IO[bytes]) -> None:
        self._store = store
        self._waiting: list[Keys] = []
        self._runs: list[Integers] = []  # where each part of each run starts, in bytes
        self._sample: Keys = np.empty(0, dtype=np.uint64)
        self._resolves_cells = False

    def add(self, piece: Keyed) -> None:
        self._resolves_cells |= piece.resolves_cells
        if (room := _SAMPLE_SIZE - len(self._sample)) > 0:
            self._sample = np.append(self._sample, piece.keys[:room])
        self._waiting.append(piece.keys)
        if sum(map(len, self._waiting)) > _KEYS_IN_MEMORY:
            self._spill()

    def _sorted_waiting(self) -> Keys:
        keys = np.concatenate([self._sample[:0], *self._waiting])
        keys.sort()
        self._waiting = []
        return keys

    def _spill(self) -> None:
        keys = self._sorted_waiting()
        self._runs.append(self._store.tell() + 8 * np.append(np.searchsorted(keys, _PART_STARTS), len(keys)))
        try:
            self._store.write(keys.data)
            self._store.flush()
        except OSError as error:
            raise InputError(
                f"{tempfile.gettempdir()}: the search for duplicates needs 8 bytes a source there "
                f"({error.strerror}); set TMPDIR to a folder with room"
            ) from None

    def _parts(self) -> Iterator[Keys]:
        if not self._runs:
            yield self._sorted_waiting()
            return
        self._spill()
        step = max(1, len(_PART_STARTS) // (2 * len(self._runs)))
        for first in range(0, len(_PART_STARTS), step):
            for run in self._runs:
                self._store.seek(run[first])
                size = run[min(first + step, len(_PART_STARTS))] - run[first]
                self._waiting.append(np.frombuffer(self._store.read(size), dtype=np.uint64))
            yield self._sorted_waiting()

    def _chance_of_same_value(self) -> float:
        """For two different sources."""
        keys = np.sort(self._sample)
        alike = _pairs(np.sort(keys << np.uint64(64 - _VALUE_BITS))) - _pairs(keys)
        return max(alike / max(len(keys) * (len(keys) - 1) / 2, 1), 2.0**-_VALUE_BITS)

    def finish(self, read_again: Callable[[], Iterable[Keyed]]) -> None:
        """Refuse a table that has duplicates. It is read again only to name two of them."""
        levels = 0, _VALUE_BITS, _VALUE_BITS + _CELL_BITS
        pairs, examples = np.zeros(3, dtype=np.int64), {}
        for keys in self._parts():
            found = [_pairs(keys, bits) for bits in levels]
            pairs += found
            for bits, count in zip(levels, found, strict=True):
                if count and bits not in examples:
                    shifted = keys >> np.uint64(bits)
                    examples[bits] = shifted[np.argmax(shifted[1:] == shifted[:-1])]
        copies, same_place, same_square = pairs.tolist()
        if _is_excess(copies, same_place * self._chance_of_same_value(), 2):
            bits, what = 0, f"{copies} pairs of rows have the same place and measurement"
        elif self._resolves_cells and _is_excess(same_place, same_square / 2**_CELL_BITS, 5):
            bits = _VALUE_BITS
            what = f"{same_place} pairs of rows are within 1 arcsec, far more than by chance"
        else:
            return
        places: list[str] = []
        for table, rows, keys, _ in read_again():
            numbers = table.row_numbers[rows][keys >> np.uint64(bits) == examples[bits]]
            places += [f"{table.source}, row {number}" for number in numbers[:2]]
            if len(places) > 1:
                break
        raise InputError(
            f"{places[1]}: duplicate source, already in {places[0]}. In all, {what}, which would make the "
            "errors too small; keep each source once, as where tiles overlap"
        )


def without_duplicates(read: Callable[[], Iterable[tuple[Piece, Keyed]]]) -> Iterator[Piece]:
    """Yield the pieces that `read` gives, and after the last refuse the table if it has duplicates."""
    with tempfile.TemporaryFile() as store:
        check = _DuplicateCheck(store)
        for piece, keyed in read():
            check.add(keyed)
            yield piece
        check.finish(lambda: (keyed for _, keyed in read()))
