"""The form in which compiled integrators receive the terms."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.grids import LN_MASS_MAX, LN_MASS_MIN
from spt_des_likelihood.integration.relation import Outliers, PowerLaw
from spt_des_likelihood.integration.term import Conditions, DetectionTerm, Term
from spt_des_likelihood.numerics.arrays import Floats, Integers, LaneArray, Real
from spt_des_likelihood.numerics.polynomials import clip, horner
from spt_des_likelihood.numerics.simd.jit import formula
from spt_des_likelihood.numerics.simd.records import Rows, address_of, apply_at, named, record, table_of
from spt_des_likelihood.parameters import Parameters

#: Tuples of arrays are padded to this length, so that one compiled kernel serves the usual analyses.
_PADDED_TERMS = 8
#: Terms are numbered from 1. Before them comes the mass function, as the "likelihood" of the mass.
MASS_TERM = 0
#: A misfit so low that `DetectionNoise.latent_at` gives the floor.
FAR_BELOW = -1e9


class Methods(NamedTuple):
    """For each term, the addresses of the methods of its data and its relation, or 0 if it lacks one."""

    ln_likelihood: Integers
    misfit: Integers
    latent_at: Integers
    mean: Integers
    ln_width: Integers
    is_power_law: Integers


@cache
def _methods(data: tuple[type, ...], relations: tuple[type, ...]) -> Methods:
    def addresses(records: tuple[type, ...], *names: str) -> list[list[int]]:
        return [[address_of(each, name) if hasattr(each, name) else 0 for each in records] for name in names]

    of_data = addresses((HaloDensity, *data), "ln_likelihood", "misfit", "latent_at")
    of_relations = addresses(relations := (PowerLaw, *relations), "mean", "ln_width")
    return Methods(*np.array([*of_data, *of_relations, [each is PowerLaw for each in relations]]))


@record
class HaloDensity(NamedTuple):
    """The mass function on each sightline."""

    polynomial: Rows  #: ln(dn/dln M), in the unit variable of `MASS_GRID`

    def ln_likelihood(self, ln_mass: Real) -> Real:
        """ln(dn/dln M) in (h/Mpc)^3.

        The integrators apply the mass limits. So that they can find them, the function goes on
        outside: as a power law below, and falling steeply above.
        """
        inside = clip(ln_mass, LN_MASS_MIN, LN_MASS_MAX)
        beyond = ln_mass - inside
        unit = (inside - LN_MASS_MIN) * (2 / (LN_MASS_MAX - LN_MASS_MIN)) - 1
        return horner(unit, self.polynomial) - beyond * (1 + 100 * np.maximum(beyond, 0.0))


class Integrand(NamedTuple):
    """At one point in parameter space. Each term has two tables, of shape (rows, its sightlines)."""

    relations: tuple[Floats, ...]
    data: tuple[Floats, ...]
    methods: Methods
    latent: Integers  #: each term's row in `correlation`; -1 for the mass
    correlation: Floats
    #: The row in `correlation` of a latent whose halos are all outliers, or -1; and the table of `Outliers`.
    outlying: int = -1
    outliers: Floats = np.empty((len(Outliers._fields), 0))


class Part(NamedTuple):
    """The integrand of one share of the halos."""

    ln_share: Real
    integrand: Integrand


def summed(parts: Sequence[Part], results: Sequence[Floats]) -> Floats:
    """ln of the sum of share x integral, and any means, from rows that hold the same for each part."""
    if len(parts) == 1:
        return results[0]
    ln_parts = np.array([part.ln_share + result[0] for part, result in zip(parts, results, strict=True)])
    peak = ln_parts.max(axis=0, initial=-1e300)
    weights, total = np.exp(ln_parts - peak), np.empty_like(results[0])
    with np.errstate(divide="ignore"):  # the Monte Carlo integrator may find nothing
        total[0] = peak + np.log(scaled := weights.sum(axis=0))
    if len(total) > 1:
        total[1:] = np.einsum("ps,prs->rs", weights / scaled, np.array(results)[:, 1:])
    return total


class Layout:
    """Which of these `terms` each of `count` sightlines has, and its column in each."""

    def __init__(self, count: int, terms: Sequence[Term]) -> None:
        self.terms = terms = [term for term in terms if len(term.sightlines)]
        self.latents = list(dict.fromkeys(term.latent for term in terms))
        self._latent = np.array([-1, *(self.latents.index(term.latent) for term in terms)])
        #: Shape (1 + terms, sightlines); -1 where a sightline lacks the term.
        self.column = np.full((1 + len(terms), count), -1)
        self.column[MASS_TERM] = np.arange(count)
        for number, term in enumerate(terms, start=1):
            self.column[number, term.sightlines] = np.arange(len(term.sightlines))
            earlier = self.column[:number][self._latent[:number] == self._latent[number]]
            self.column[number, (earlier >= 0).any(axis=0)] = -1

    def integrand(self, mass_function: Floats, conditions: Conditions, correlation: Floats) -> Integrand:
        """`mass_function` is the table of `HaloDensity`, and `correlation` that of the `latents`."""
        terms, padding = self.terms, (mass_function,) * (_PADDED_TERMS - 1 - len(self.terms))
        relations = [term.relation(conditions) for term in terms]
        tables = (table_of(each, len(term.sightlines)) for each, term in zip(relations, terms, strict=True))
        return Integrand(
            (mass_function, *tables, *padding),
            (mass_function, *(term.table(conditions) for term in terms), *padding),
            _methods(tuple(type(term.data) for term in terms), tuple(map(type, relations))),
            self._latent,
            correlation,
        )

    def parts(self, integrand: Integrand, parameters: Parameters) -> list[Part]:
        """The ordinary halos, and then any outliers."""
        found = None
        for term in self.terms:
            if term.outliers and (outliers := term.outliers(parameters)):
                table = np.zeros((len(outliers), self.column.shape[1])) if found is None else found.outliers
                table[:, term.sightlines] = table_of(outliers, len(term.sightlines))
                found = integrand._replace(outlying=self.latents.index(term.latent), outliers=table)
        if found is None:
            return [Part(0.0, integrand)]
        with np.errstate(divide="ignore"):
            fraction = named(Outliers, found.outliers).fraction
            return [Part(np.log1p(-fraction), integrand), Part(np.log(fraction), found)]

    def groups(self) -> Iterator[tuple[list[int], Integers]]:
        """Each set of terms, from the outermost integral to the innermost, with its sightlines.

        A sightline with no term is left out, and ln of its integral is reported as 0.
        """

        def depth(number: int) -> int:
            if number == MASS_TERM:
                return 2
            term = self.terms[number - 1]
            return 0 if isinstance(term, DetectionTerm) else 3 if term.is_inner else 1

        signature = 2 ** np.arange(len(self.column)) @ (self.column >= 0)
        for value in np.unique(signature[signature > 1]):
            sightlines = np.flatnonzero(signature == value)
            yield sorted(np.flatnonzero(self.column[:, sightlines[0]] >= 0).tolist(), key=depth), sightlines


@formula
def write_relation(
    methods: Methods, term: int, relation: LaneArray, ln_mass: LaneArray, mean: LaneArray, ln_width: LaneArray
) -> None:
    """Fill `mean` and `ln_width` from a term's `relation`. The width is held beyond the mass limits."""
    for index in range(len(ln_mass)):
        mean[index], ln_width[index] = ln_mass[index], clip(ln_mass[index], LN_MASS_MIN, LN_MASS_MAX)
    apply_at(methods.mean[term], mean[: len(ln_mass)], relation)
    apply_at(methods.ln_width[term], ln_width[: len(ln_mass)], relation)


@formula
def write_cholesky(correlation: Floats, latents: Integers, factor: Floats) -> None:
    """Fill the lower triangle of L, where L L^T is the `correlation` of these latents.

    A latent of -1 is independent of all.
    """
    for row in range(len(latents)):
        for column in range(row + 1):
            remainder = 1.0 if row == column else 0.0
            if min(latents[row], latents[column]) >= 0:
                remainder = correlation[latents[row], latents[column]]
            for inner in range(column):
                remainder -= factor[row, inner] * factor[column, inner]
            factor[row, column] = np.sqrt(remainder) if row == column else remainder / factor[column, column]
