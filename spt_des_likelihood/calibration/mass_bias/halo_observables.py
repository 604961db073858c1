"""A richness, xi and SZ core radius for each simulated halo (B Eq. 32 to 35)."""

from typing import NamedTuple

import numpy as np
from scipy import special

from spt_des_likelihood.cosmology.background import Background
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.integration.relation import scattered
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.observables.observable import Sightlines
from spt_des_likelihood.observables.richness import RICHNESS_RELATION, RichnessRelation
from spt_des_likelihood.observables.richness_noise import NOISE_MODELS
from spt_des_likelihood.observables.sz import CORE_RADIUS, SZ_RELATION, SzRelation, core_angles, mean_xi
from spt_des_likelihood.parameters import Parameters

POWER_LAW_PARAMETERS = ("ln_amplitude", "mass_slope", "redshift_slope", "scatter")
SECTIONS = (RICHNESS_RELATION.name, SZ_RELATION.name)
#: The widths of B Eq. 32 and 35, for ln(amplitude), the two slopes and ln(scatter).
_WIDTHS = {
    RICHNESS_RELATION.name: (8.2 / 76.5, 0.08, 0.27, 0.16 / 0.23),
    SZ_RELATION.name: (0.85 / 5.24, 0.1, 0.41, 0.1 / 0.27),
}
_CORE_RADIUS_WIDTH = 0.16 / 3.76  # B Eq. 34, as a fraction
_FIELD_DEPTH, _XI_MIN = 1.2, 4.5
_LEAST_RICHNESS = 5.0


class Relations(NamedTuple):
    parameters: Parameters
    core_radius: float = CORE_RADIUS  #: the mean, in Mpc/h

    def perturbed(self, generator: np.random.Generator) -> "Relations":
        drawn = {}
        for section, widths in _WIDTHS.items():
            given = self.parameters[section]
            steps = dict(zip(POWER_LAW_PARAMETERS, generator.normal(0, widths), strict=True))
            drawn[section] = {**given} | {name: given[name] + step for name, step in steps.items()}
            drawn[section]["scatter"] = given["scatter"] * np.exp(steps["scatter"])
        return Relations(drawn, self.core_radius * generator.normal(1, _CORE_RADIUS_WIDTH))


def observe_halos(
    ln_mass: Floats,
    redshift: Floats,
    relations: Relations,
    geometry: Background,
    generator: np.random.Generator,
) -> Clusters:
    """Draw each halo's richness, core radius and xi > 4.5, from its ln(M / PIVOT_MASS) and redshift."""
    count = len(ln_mass)
    deviates, chance = generator.standard_normal((3, count)), generator.uniform(1e-9, 1, count)
    ln_richness = RichnessRelation(redshift, None).draw(relations.parameters, ln_mass, deviates[0], generator)
    observed = NOISE_MODELS["lognormal"].observe(np.maximum(ln_richness, 0), deviates[1])
    where = Sightlines(redshift, np.full(count, ""), np.full(count, _FIELD_DEPTH), np.zeros(count))
    relation = SzRelation(where)(relations.parameters, geometry, geometry.at(redshift)[1])
    xi = mean_xi(scattered(relation, ln_mass, deviates[2]))
    return Clusters.of(
        name=np.arange(count).astype(str),
        field=np.zeros(count, dtype=np.int64),
        redshift=redshift,
        xi=xi - special.ndtri(chance * special.ndtr(xi - _XI_MIN)),  # a unit normal, truncated at the cut
        richness=np.maximum(observed, _LEAST_RICHNESS),
        theta_core_arcmin=core_angles(redshift, generator, relations.core_radius),
    )
