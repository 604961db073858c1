"""The guide: all that proposes the walkers' steps. It is fitted to the run so far, and is fixed between fits.

Every kind of proposal comes with its exact Hastings factor. So a poor guide slows a chain, but
cannot bias it.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.inference.mixture import Mixture
from spt_des_likelihood.inference.stand_in import Dynamics, StandIn, heights, travel
from spt_des_likelihood.inference.trials import are_inside
from spt_des_likelihood.numerics.arrays import Floats, Integers


class Move(IntEnum):
    JOURNEY = 0  #: so many Hamiltonian paths on the stand-in that the end is nearly independent of the start
    PATH = 1  #: one such path, for where the stand-in is only locally right
    JUMP = 2  #: a draw from the mixture, which crosses between peaks
    AMBLE = 3  #: a random step in the shape of a nearby component of the mixture; it needs no stand-in
    SCOUT = 4  #: a journey on a flattened stand-in, to where it may be far too low


_PATHS = {Move.JOURNEY: 7, Move.PATH: 1, Move.SCOUT: 7}
#: A scout divides ln Q by up to 1 + this / sqrt(parameters).
_SCOUTS_REACH = 5
_JUMP_DRAWS = 8


class Basin(NamedTuple):
    """The part of parameter space that is nearest to one peak."""

    stand_in: StandIn
    dynamics: Dynamics
    monomials: Integers  #: the stand-in's, from which the next fit starts


class Guide(NamedTuple):
    homes: Mixture  #: a component for each peak, which decides what is nearest to it
    basins: list[Basin]
    mixture: Mixture
    shares: Floats  #: how often to make each `Move`
    power: float  #: the steps follow P^power

    def heights(self, vectors: Floats) -> Floats:
        """The stand-ins' guess at ln P, for `vectors` of shape (points, parameters)."""
        nearest, result = self.homes.likeliest(vectors), np.empty(len(vectors))
        for peak, basin in enumerate(self.basins):
            result[nearest == peak] = heights(basin.stand_in, vectors[nearest == peak])
        return result

    def propose(self, move: Move, vectors: Floats, generator: np.random.Generator) -> tuple[Floats, Floats]:
        """A point for each of `vectors`, and ln of the Hastings factor q(old | new) / q(new | old)."""
        if move in _PATHS:
            flattening = 1 + (move is Move.SCOUT) * generator.uniform(0, _SCOUTS_REACH) / np.sqrt(
                vectors.shape[1]
            )
            return self._travel(_PATHS[move], self.power / flattening, vectors, generator)
        return (self._jump if move is Move.JUMP else self.mixture.amble)(vectors, generator)

    def _travel(
        self, paths: int, power: float, vectors: Floats, generator: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """An end in another basin is refused, as the way back would follow another stand-in."""
        nearest = self.homes.likeliest(vectors)
        ends, ln_factors = np.empty_like(vectors), np.empty(len(vectors))
        for peak in set(nearest.tolist()):
            own, (stand_in, dynamics, _) = nearest == peak, self.basins[peak]
            ends[own], ln_factors[own], _ = travel(stand_in, dynamics, power, vectors[own], paths, generator)
        return ends, np.where(self.homes.likeliest(ends) == nearest, ln_factors, -np.inf)

    def _jump(self, vectors: Floats, generator: np.random.Generator) -> tuple[Floats, Floats]:
        """To the first draw inside the bounds. Cutting the mixture there changes only its normalisation."""
        (count, size), bounds = vectors.shape, self.basins[0].dynamics
        draws = self.mixture.draw(_JUMP_DRAWS * count, generator).reshape(count, _JUMP_DRAWS, size)
        ends = draws[np.arange(count), are_inside(draws, bounds.low, bounds.high).argmax(axis=1)]
        ln_densities = self.mixture.ln_density(np.vstack([vectors, ends]))
        return ends, ln_densities[:count] - ln_densities[count:]
