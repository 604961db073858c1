"""Repeated sources are found wherever they are, and chance is not taken for them."""

import numpy as np
import pytest

from spt_des_likelihood import InputError
from spt_des_likelihood.dataset.tables import duplicates
from spt_des_likelihood.dataset.tables.table import Table

COUNT = 40_000


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr(duplicates, "_KEYS_IN_MEMORY", 5000)


def count_sources(*files, on_sky=True):
    """Each file has the rows RA, Dec and e; or else cluster, theta and e."""

    def read():
        for number, columns in enumerate(files):
            for start in range(0, columns.shape[1], 3000):
                a, b, e = columns[:, start : start + 3000]
                table = Table.of(f"file{number}", {"e": e})
                table.rows_before = start
                sky = table, np.ones(len(e), dtype=bool), a, b, [e]
                yield len(e), duplicates.sky_keys(*sky) if on_sky else duplicates.pair_keys(table, a, b, e)

    return sum(duplicates.without_duplicates(read))


@pytest.fixture
def sky():
    """At 30 sources to the square arcmin."""
    generator = np.random.default_rng(0)
    return np.array(
        [*generator.uniform(0, 0.6, (2, COUNT)) + np.array([[300], [-20]]), generator.normal(0, 0.3, COUNT)]
    )


@pytest.mark.parametrize("decimals", [3, 4, 12])
def test_rounding_makes_no_duplicates(sky, decimals):
    assert count_sources(np.array([*sky[:2].round(decimals), sky[2].round(2)])) == COUNT


def test_copies_in_another_file_are_named(sky):
    with pytest.raises(
        InputError, match=r"file1, row \d: duplicate source, already in file0, row 3500\d.* 3 pairs"
    ):
        count_sources(sky, sky[:, 35_000:35_003])


def test_sources_measured_again_in_another_tile_are_duplicates(sky):
    again = sky[:, :2000] + np.random.default_rng(1).normal(0, [[3e-5], [3e-5], [0.05]], (3, 2000))
    with pytest.raises(InputError, match=r"duplicate source.*within 1 arcsec"):
        count_sources(sky, again)


def test_a_source_may_stand_behind_two_clusters_but_only_once_behind_each(sky):
    pairs = np.array([np.zeros(COUNT), (20 * (sky[0] - 300)).round(2), sky[2].round(3)])
    other_cluster = pairs + np.array([[1], [0], [0]])
    assert count_sources(pairs, other_cluster, on_sky=False) == 2 * COUNT
    with pytest.raises(InputError, match="duplicate source"):
        count_sources(pairs, pairs[:, : COUNT // 4], on_sky=False)
