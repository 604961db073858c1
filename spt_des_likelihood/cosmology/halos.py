"""The abundance of halos: a published fit, its nuisance parameters, and free growth in bins of redshift."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import Background
from spt_des_likelihood.cosmology.grids import MASS_GRID, REDSHIFT_GRID
from spt_des_likelihood.cosmology.mass_functions.fit import LinearTheory, MassFunction
from spt_des_likelihood.cosmology.mass_functions.ranges import breaches, own_values
from spt_des_likelihood.cosmology.mass_functions.tinker08 import Tinker08
from spt_des_likelihood.cosmology.power.variance import MassVariance
from spt_des_likelihood.cosmology.smoothness import check_smooth
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.parameters import Parameter, Parameters, Section

NUISANCE = Section(
    "mass_function",
    {
        "ln_amplitude": Parameter(r"\ln A_n", "Added to ln(dn/dln M)", default=0.0),
        "mass_slope": Parameter("B_n", "Times ln(M / 3e14), added to ln(dn/dln M)", default=0.0),
    },
)
GROWTH = Section(
    "growth",
    {
        "amplitude_<n>": Parameter(
            "g",
            "Multiplies sigma(M, z) in the nth bin of growth_edges",
            default=1.0,
            blinding=0.1,
            positive=True,
        )
    },
    derived={"sigma_8_<n>": Parameter(r"\sigma_8(z)", "sigma_8(z) in the middle of that bin", blinding=0.1)},
)
#: At about the mass within 8 Mpc/h.
_AT_SIGMA_8 = MASS_GRID.interpolation([math.log(0.6)])[0]


class Universe(NamedTuple):
    """All that the clusters need of cosmology."""

    background: Background
    #: ln(dn/dln M) in (h/Mpc)^3, shape (`MASS_GRID`, `REDSHIFT_GRID`). With growth bins, one such table
    #: for each, side by side.
    ln_mass_function: Floats
    growth_edges: tuple[float, ...] = ()

    def tables(self) -> list[Floats]:
        """One for each growth bin."""
        table, size = self.ln_mass_function, REDSHIFT_GRID.size
        return [table[:, first : first + size] for first in range(0, table.shape[1], size)]

    def table_at(self, redshift: Floats) -> Integers:
        """The growth bin of each redshift, as a place among `tables`."""
        return np.searchsorted(self.growth_edges, redshift, side="right")


class HaloModel:
    """A `fit`, with free growth in the bins between the redshifts `growth_edges`."""

    def __init__(self, fit: MassFunction, growth_edges: tuple[float, ...] = ()) -> None:
        self.fit, self.growth_edges = fit, growth_edges
        self.growth = GROWTH.filled(range(1, len(growth_edges) + 2) if growth_edges else ())
        self.sections = [NUISANCE, self.growth, *fit.sections]

    def universe(self, parameters: Parameters, theory: LinearTheory) -> Universe:
        """ln(dn/dln M) = the fit at (amplitude_n sigma) + ln_amplitude + mass_slope ln(M / PIVOT_MASS)."""
        cosmology, background, variance, _ = theory
        if self.fit.ranges:
            self.check_range(
                "the point", [(parameters, cosmology.quantities | {"sigma_8": variance.sigma_8})]
            )
        for section in self.fit.sections:
            section.read(parameters)  # this rejects a value of the wrong sign
        bins = (
            LinearTheory(cosmology, background, each, parameters)
            for each in self._variances(parameters, variance)
        )
        table = np.concatenate([self._ln_density(each) for each in bins], axis=1)
        if NUISANCE.name in parameters:
            nuisance = NUISANCE.read(parameters)
            table += nuisance["ln_amplitude"] + nuisance["mass_slope"] * MASS_GRID.nodes[:, None]
        return Universe(background, table, self.growth_edges)

    def check_range(self, subject: str, points: Iterable[tuple[Parameters, Mapping[str, float]]]) -> None:
        """Refuse `points` outside the fit's `ranges`. Each has the cosmological quantities that are known."""
        found: list[str] = []
        for parameters, known in points:
            found += breaches(self.fit, {**known, **own_values(self.fit, parameters)})
            if "sigma_8" in known:
                for name, amplitude in {**self.growth.defaults, **parameters.get(GROWTH.name, {})}.items():
                    binned = breaches(self.fit, {"sigma_8": amplitude * known["sigma_8"]})
                    found += [f"[{GROWTH.name}] {name} times {each}" for each in binned]
        if found:
            raise InputError(
                f"{subject} leaves the range of the mass function {self.fit.name}, which needs "
                f"{' and '.join(dict.fromkeys(found))}; stay inside it, or use another mass_function"
            )

    def binned_sigma_8(
        self, parameters: Parameters, variance: MassVariance, span: tuple[float, float]
    ) -> Floats:
        """sigma_8(z) in the middle of each growth bin, the outer two ending with the redshifts `span`."""
        edges = np.array([span[0], *self.growth_edges, span[1]])
        to_middles = REDSHIFT_GRID.interpolation(np.log1p((edges[1:] + edges[:-1]) / 2))
        ln_sigma = _AT_SIGMA_8 @ variance.ln_sigma
        growth = np.exp(to_middles @ (ln_sigma - ln_sigma[0]))
        return growth * [each.sigma_8 for each in self._variances(parameters, variance)]

    def _ln_density(self, theory: LinearTheory) -> Floats:
        table = np.asarray(self.fit.ln_density(theory))
        if type(self.fit) is not Tinker08:  # the default is smooth, and is spared the time
            check_smooth(table, f"the mass function {self.fit.name}")
        return table

    def _variances(self, parameters: Parameters, variance: MassVariance) -> list[MassVariance]:
        amplitudes = self.growth.read(parameters).values()
        return [variance.with_sigma_8(each * variance.sigma_8) for each in amplitudes] or [variance]
