"""Poisson draws from the halo mass function, and each halo's intrinsic SZ signal."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import ln_volume_element
from spt_des_likelihood.cosmology.grids import MASS_GRID, REDSHIFT_GRID
from spt_des_likelihood.cosmology.halos import Universe
from spt_des_likelihood.dataset.survey import Survey
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.model.population import INTERCEPT, Parameters, Sightlines, scattered
from spt_des_likelihood.model.sz import SzRelation
from spt_des_likelihood.numerics.arrays import Floats

MAX_HALOS = 500_000_000
#: Halos are spread evenly within a cell, which shifts their mean ln M by under 1e-4.
_MASS_CELLS, _REDSHIFT_CELLS = 600, 200
#: Masses that would need a scatter of more standard deviations to reach `zeta_min` are not drawn.
_REACH = 6.0
_BATCH = 1_000_000


class Halos(NamedTuple):
    """Halos of one field that are above `zeta_min`."""

    field: int
    redshift: Floats
    ln_mass: Floats  #: ln(M / PIVOT_MASS)
    ln_zeta: Floats
    sz_deviate: Floats  #: the scatter in ln zeta, in standard deviations


def draw_halos(
    survey: Survey, parameters: Parameters, universe: Universe, generator: np.random.Generator
) -> Iterator[Halos]:
    """Yield each field's halos, in batches that bound the memory."""
    mass_edges, mass_step = np.linspace(MASS_GRID.high, MASS_GRID.low, _MASS_CELLS + 1, retstep=True)
    redshift_edges, redshift_step = np.linspace(
        *survey.manifest.redshift_range, _REDSHIFT_CELLS + 1, retstep=True
    )
    masses, redshifts = mass_edges[:-1] + mass_step / 2, redshift_edges[:-1] + redshift_step / 2
    to_masses, to_redshifts = (
        MASS_GRID.interpolation(masses),
        REDSHIFT_GRID.interpolation(np.log1p(redshifts)).T,
    )
    ln_density = np.choose(
        universe.table_at(redshifts), [to_masses @ each @ to_redshifts for each in universe.tables()]
    )
    ln_density += ln_volume_element(*universe.background.at(redshifts))
    # Cells run from the highest mass down, so those that a field can see come first.
    cumulative = np.cumsum(np.exp(ln_density)) * -mass_step * redshift_step

    ln_zeta_min = np.log(survey.manifest.zeta_min)
    ln_expansion_rate = universe.background.at(redshift_edges)[1]
    relations, visible = [], []
    for field in range(len(survey.fields.name)):
        where = Sightlines.through(survey.fields, np.full(len(redshift_edges), field), redshift_edges)
        relation = SzRelation(where)(parameters, universe.background, ln_expansion_rate)
        relations.append(relation)
        brightest = relation[:, np.argmax(relation[INTERCEPT])]
        highest = scattered(brightest, masses, _REACH)
        visible.append(
            cumulative[(np.flatnonzero(highest > ln_zeta_min).max(initial=0) + 1) * _REDSHIFT_CELLS - 1]
        )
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
            # Within a cell only the relation's intercept changes, and linearly to 1e-5.
            line, intercepts = list(relations[field][:, 0]), relations[field][INTERCEPT]
            line[INTERCEPT] = intercepts[redshift_cell] + across * np.diff(intercepts)[redshift_cell]
            deviate = generator.standard_normal(count)
            ln_zeta = scattered(line, ln_mass, deviate)
            seen = ln_zeta >= ln_zeta_min
            redshift = redshift_edges[redshift_cell[seen]] + redshift_step * across[seen]
            yield Halos(field, redshift, ln_mass[seen], ln_zeta[seen], deviate[seen])
