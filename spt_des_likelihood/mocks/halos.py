"""Poisson draws from the halo mass function, and each halo's latent of the detection."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import ln_volume_element
from spt_des_likelihood.cosmology.grids import MASS_GRID, REDSHIFT_GRID
from spt_des_likelihood.cosmology.halos import Universe
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.integration.relation import Relation, scattered
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.observables.observable import Sightlines
from spt_des_likelihood.observables.sz import Sz
from spt_des_likelihood.parameters import Parameters

MAX_HALOS = 500_000_000
#: Halos are spread evenly within a cell, which shifts their mean ln M by under 1e-4.
_MASS_CELLS, _REDSHIFT_CELLS = 600, 200
#: Masses that would need a scatter of more standard deviations to reach the detection's floor are not drawn.
_REACH = 6.0
_COARSE_STEP = 25  # its square exceeds the number of cells in mass
_BATCH = 1_000_000


class Halos(NamedTuple):
    """Halos of one field that are above the detection's floor."""

    field: int
    redshift: Floats
    ln_mass: Floats  #: ln(M / PIVOT_MASS)
    latent: Floats
    deviate: Floats  #: its scatter, in standard deviations


def draw_halos(
    detection: Sz, parameters: Parameters, universe: Universe, generator: np.random.Generator
) -> Iterator[Halos]:
    """Yield each field's halos, in batches that bound the memory."""
    survey, span = detection.survey, detection.survey.manifest.redshift_range
    mass_edges, mass_step = np.linspace(MASS_GRID.high, MASS_GRID.low, _MASS_CELLS + 1, retstep=True)
    redshift_edges, redshift_step = np.linspace(*span, _REDSHIFT_CELLS + 1, retstep=True)
    masses, redshifts = mass_edges[:-1] + mass_step / 2, redshift_edges[:-1] + redshift_step / 2
    to_masses = MASS_GRID.interpolation(masses)
    to_redshifts = REDSHIFT_GRID.interpolation(np.log1p(redshifts)).T
    tables = [to_masses @ each @ to_redshifts for each in universe.tables()]
    ln_density = np.choose(universe.table_at(redshifts), tables)
    ln_density += ln_volume_element(*universe.background.at(redshifts))
    # Cells run from the highest mass down, so those that a field can see come first.
    cumulative = np.cumsum(np.exp(ln_density)) * -mass_step * redshift_step

    ln_expansion_rate = universe.background.at(redshift_edges)[1]
    relations, visible = [], []
    for field in range(len(survey.fields.name)):
        where = Sightlines.through(survey.fields, np.full(len(redshift_edges), field), redshift_edges)
        relation = detection.relation(where)(parameters, universe.background, ln_expansion_rate)
        relations.append(relation)
        lightest = _last_visible(relation, masses, detection.floor)
        visible.append(cumulative[(lightest + 1) * _REDSHIFT_CELLS - 1])
    expected = survey.fields.area_deg2 * visible
    if not expected.sum() < MAX_HALOS:
        raise InputError(
            f"the mock would need more than {MAX_HALOS:.0e} halos; use a smaller area or a fainter relation"
        )

    for field, total in enumerate(generator.poisson(expected)):
        for drawn in range(0, total, _BATCH):
            count = min(total - drawn, _BATCH)
            cells = np.searchsorted(cumulative, np.sort(generator.random(count)) * visible[field])
            mass_cell, redshift_cell = np.divmod(cells, _REDSHIFT_CELLS)
            ln_mass = mass_edges[mass_cell] + mass_step * generator.random(count)
            across = generator.random(count)
            deviate = generator.standard_normal(count)
            latent = scattered(_within_cells(relations[field], redshift_cell, across), ln_mass, deviate)
            seen = latent >= detection.floor
            redshift = redshift_edges[redshift_cell[seen]] + redshift_step * across[seen]
            yield Halos(field, redshift, ln_mass[seen], latent[seen], deviate[seen])


def _last_visible(relation: Relation, masses: Floats, floor: float) -> int:
    """The last of the falling `masses` that can reach the floor at any redshift: coarsely, then exactly."""
    place = 0
    for step in (_COARSE_STEP, 1):
        highest = scattered(relation, masses[place::step][:_COARSE_STEP, None], _REACH).max(axis=1)
        place += step * int(np.flatnonzero(highest > floor).max(initial=0))
    return place


def _within_cells(relation: Any, cell: Integers, across: Floats) -> Relation:
    """From the edges of the cells in redshift. Within one, each field is linear to about 1e-5."""
    return relation._make(
        each[cell] + across * np.diff(each)[cell] if np.ndim(each) else each for each in relation
    )
