"""Richness, either measured or known only to pass the cut."""

import numpy as np

from spt_des_likelihood.dataset.manifest import Manifest
from spt_des_likelihood.likelihood.observable import Observable, State
from spt_des_likelihood.model.richness import NOISE_MODELS, RichnessRelation, noise_data
from spt_des_likelihood.numerics.arrays import Floats, Integers


class Richness(Observable):
    """A measured richness or, with `above`, any richness higher than that."""

    latent = "richness"

    def __init__(
        self,
        sightlines: Integers,
        redshift: Floats,
        richness: Floats,
        manifest: Manifest,
        *,
        above: bool = False,
    ) -> None:
        """`redshift` and `richness` cover all of the integral's sightlines."""
        self.sightlines = sightlines
        richness = richness[sightlines]
        self._relation = RichnessRelation(redshift[sightlines], manifest.wise_redshift)
        self._data = noise_data(richness)
        noise = NOISE_MODELS[manifest.richness_noise]
        self.ln_likelihood = noise.ln_exceeds if above else noise.ln_density
        self.guess = np.array([np.log(richness), np.zeros(len(richness)) if above else richness])
        self.order = np.full(len(richness), 6 if above else 4)
        if not above and manifest.richness_noise == "lognormal":  # it has a long tail to low richness
            self.order = np.array([7, 6, 5])[np.digitize(richness, [40, 75])]

    def evaluate(self, state: State) -> tuple[Floats, Floats]:
        return self._relation(state.parameters), self._data
