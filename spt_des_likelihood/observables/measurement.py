"""An observable that a dataset holds as one table, with a row for each measured cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from spt_des_likelihood.dataset.catalogue import Clusters, Dataset, Measurements
from spt_des_likelihood.dataset.manifest import FILE_NAME
from spt_des_likelihood.dataset.tables.table import Table
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.integration.relation import Relation, scattered
from spt_des_likelihood.integration.term import Conditions, Term
from spt_des_likelihood.numerics.arrays import Floats, Integers
from spt_des_likelihood.observables.forms import sound
from spt_des_likelihood.observables.noise import LogNormalNoise, NormalNoise
from spt_des_likelihood.observables.observable import Observable, Population


class Measurement(Observable, ABC):
    """Its `name` is its key under `measurements` in dataset.yaml, and the name of its latent."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls) and "latent" not in vars(cls):
            cls.latent = cls.name

    @abstractmethod
    def term(self, rows: Integers, table: Table, clusters: Clusters) -> Term:
        """Check `table`, which has a row for each of these `rows` of `clusters`, and make its term."""

    def term_of(
        self, rows: Integers, relation: Callable[[Conditions], Relation], data: NormalNoise | LogNormalNoise
    ) -> Term:
        """For `data` with one of the usual kinds of noise."""
        return Term(
            latent=self.latent,
            sightlines=rows,
            relation=relation,
            data=data,
            guess=data.guess,
            order=data.order,
        )

    def plan(self, xi: Floats, redshift: Floats, relative_error: float) -> dict[str, Floats]:
        """For mocks: a table of typical values, which must not depend on the true masses."""
        raise self._cannot_be_drawn()

    def observe(self, planned: Any, latent: Floats, deviates: Floats) -> dict[str, Floats]:
        """For mocks: the columns that change, given the plan's `Term.data` and unit-normal noise."""
        raise self._cannot_be_drawn()

    def _cannot_be_drawn(self) -> InputError:
        return InputError(
            f"mocks cannot have '{self.name}'; give its class the methods plan and observe, "
            f"or remove its 'targets' from {FILE_NAME}"
        )

    def measured(self, dataset: Dataset, accuracy: float) -> Term:
        return self._checked_term(*dataset.measurements[self.name], dataset.clusters)

    def _checked_term(self, rows: Integers, table: Table, clusters: Clusters) -> Term:
        """A plugin's is held to the rules, and so is its relation at each point."""
        term = self.term(rows, table, clusters)
        owners = [each for each in self.survey.manifest.plugins if type(self) in each.classes]
        if not owners:
            return term
        source, count = f"{owners[0]}, class {type(self).__name__}", len(rows)
        if not isinstance(term, Term) or term.latent != self.latent or term.is_inner:
            raise InputError(f"{source}: `term` must return an outer Term with latent='{self.latent}'")
        if not (hasattr(term.data, "_fields") and hasattr(term.data, "ln_likelihood")):
            raise InputError(f"{source}: the term's data must be a @record with the method ln_likelihood")
        if np.shape(term.order) != (count,) or not np.isin(term.order, range(2, 33)).all():
            raise InputError(
                f"{source}: the term's order must be an array with 2 to 32 for each of the `rows`"
            )
        fields: Any = term.data
        if not all(
            np.shape(each) in ((), (count,)) and np.isfinite(each).all() for each in (*fields, *term.guess)
        ):
            raise InputError(f"{source}: the term's data and guess must be finite, for each of the `rows`")
        return replace(term, relation=lambda at: sound(term.relation(at), count, lambda: source))

    @property
    def is_drawn(self) -> bool:
        targets = self.survey.manifest.measurements[self.name].targets
        return bool(targets and targets.count)

    def draw(self, population: Population, generator: np.random.Generator) -> None:
        clusters, targets = population.dataset.clusters, self.survey.manifest.measurements[self.name].targets
        if targets is None or not len(rows := population.chosen(targets)):
            return
        columns = self.plan(clusters.xi[rows], clusters.redshift[rows], targets.relative_error)
        term, geometry = (
            self._checked_term(rows, Table.of(self.name, columns), clusters),
            population.background,
        )
        relation = term.relation(Conditions(population.truth, geometry, *geometry.at(clusters.redshift), {}))
        latent = scattered(relation, population.ln_mass[rows], population.deviates[self.latent][rows])
        columns |= self.observe(term.data, latent, generator.standard_normal(len(rows)))
        table = Table.of(self.name, {"cluster": clusters.name[rows]} | columns)
        population.dataset.measurements[self.name] = Measurements(rows, table)
