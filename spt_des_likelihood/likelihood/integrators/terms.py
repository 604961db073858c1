"""The form in which compiled integrators receive the observables."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.mass_function import ln_halo_density
from spt_des_likelihood.likelihood.observable import Observable
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.numerics.simd.function_pointers import address_of
from spt_des_likelihood.numerics.simd.jit import formula

#: Tuples of arrays are padded to this length, so that one compiled kernel serves the usual analyses.
_PADDED_TERMS = 8
#: The first term is the mass function: the "likelihood" of the variable ln(M / PIVOT_MASS).
MASS_TERM = 0


class Terms(NamedTuple):
    """The factors of the integrand at one point in parameter space."""

    relations: tuple[Floats, ...]
    data: tuple[Floats, ...]
    correlation: Floats  #: in the order of `Layout.latents`

    @classmethod
    def of(
        cls, mass_function: Floats, observables: Sequence[tuple[Floats, Floats]], correlation: Floats
    ) -> "Terms":
        """`mass_function` is a polynomial for each sightline; `observables` are what they evaluated to."""
        unused = [(mass_function, mass_function)]
        relations, data = zip(
            *unused, *observables, *unused * (_PADDED_TERMS - 1 - len(observables)), strict=True
        )
        return cls(relations, data, correlation)


class Layout:
    """Which terms each sightline has, and its column in each."""

    def __init__(self, count: int, observables: Sequence[Observable]) -> None:
        self.observables = observables
        self.address = np.array(
            [address_of(ln_halo_density), *(address_of(o.ln_likelihood) for o in observables)]
        )
        self.latents = list(dict.fromkeys(observable.latent for observable in observables))
        self.latent = np.array([-1, *(self.latents.index(observable.latent) for observable in observables)])
        #: Shape (terms, sightlines); -1 where a sightline lacks the term.
        self.column = np.full((1 + len(observables), count), -1)
        self.column[MASS_TERM] = np.arange(count)
        for term, observable in enumerate(observables, start=1):
            self.column[term, observable.sightlines] = np.arange(len(observable.sightlines))
            earlier = self.column[:term][self.latent[:term] == self.latent[term]]
            self.column[term, (earlier >= 0).any(axis=0)] = -1

    def groups(self) -> Iterator[tuple[list[int], Integers]]:
        """Each set of terms, from the outermost integral to the innermost, with its sightlines.

        The SZ detection comes first. Mass comes last, but for a scatter that depends on it.
        A sightline with no observable is left out, and ln of its integral is reported as 0.
        """

        def depth(term: int) -> int:
            if term == MASS_TERM:
                return 2
            observable = self.observables[term - 1]
            return 0 if observable.latent == "sz" else 3 if observable.scatter_depends_on_mass else 1

        signature = 2 ** np.arange(len(self.column)) @ (self.column >= 0)
        for value in np.unique(signature[signature > 1]):
            sightlines = np.flatnonzero(signature == value)
            yield (sorted(np.flatnonzero(self.column[:, sightlines[0]] >= 0).tolist(), key=depth), sightlines)


@formula
def write_cholesky(correlation: Floats, latents: Integers, factor: Floats) -> None:
    """Fill the lower triangle of `factor` for these latents. A latent of -1 is independent of all."""
    for row in range(len(latents)):
        for column in range(row + 1):
            remainder = 1.0 if row == column else 0.0
            if min(latents[row], latents[column]) >= 0:
                remainder = correlation[latents[row], latents[column]]
            for inner in range(column):
                remainder -= factor[row, inner] * factor[column, inner]
            factor[row, column] = np.sqrt(remainder) if row == column else remainder / factor[column, column]
