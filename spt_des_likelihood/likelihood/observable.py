"""What an integrator needs to know about a kind of measurement."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

from spt_des_likelihood.cosmology.background import Background
from spt_des_likelihood.model.population import Parameters
from spt_des_likelihood.numerics.arrays import Floats, Integers, Real


class State(NamedTuple):
    """One point in parameter space, as the observables see it."""

    parameters: Parameters
    background: Background
    distance: Floats  #: D_M in Mpc/h for each sightline of the integral
    ln_expansion_rate: Floats  #: ln E(z) for each
    lensing_curves: Mapping[str, Floats]  #: by follow-up name, from the lensing model


class Observable(ABC):
    """A latent variable x, normal about a line in ln M, seen through a likelihood in x.

    Arrays have one column for each of `sightlines`.
    """

    #: The name of x. Of two observables with the same latent, a sightline keeps the earlier.
    latent: str
    #: Whether it may. A sightline has at most one such observable, which is integrated innermost.
    scatter_depends_on_mass = False
    #: The sightlines of the integral that have this measurement.
    sightlines: Integers
    #: A `@formula`: ln L(x, data), where data[row] is a row of what `evaluate` returns.
    ln_likelihood: Callable[[Real, Real], Real]
    #: Rows `centre` and `precision` of a rough normal approximation to the likelihood.
    guess: Floats
    #: The number of quadrature nodes in x at `accuracy = 1`.
    order: Integers
    #: The number of nodes in mass that this observable calls for, if more than the usual.
    mass_order: Integers | None = None
    #: If given, shape (3, sightlines): each quadrature leaves the posterior means of x, x^2 and x^3 here.
    #: The observable must be the one whose scatter depends on mass.
    moments: Floats | None = None

    @abstractmethod
    def evaluate(self, state: State) -> tuple[Floats, Floats]:
        """The relation of x to mass, shape (4, sightlines), and the data, shape (rows, sightlines)."""
