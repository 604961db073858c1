"""A relation's section with the parameters of the plugins' forms, and the checks of a form that is in use."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from spt_des_likelihood.errors import ImpossiblePoint, InputError
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.observables.forms import RelationForm, forms_in
from spt_des_likelihood.observables.scaling import Scaling
from spt_des_likelihood.parameters import Parameters, Section

#: Where a form is tried: values of ln(M / PIVOT_MASS), and of x.
_MASSES, _EVOLUTION = np.linspace(-2, 1.5, 8)[:, None], np.array([-0.2, 0.1, 0.4])


@dataclass(frozen=True, eq=False, kw_only=True)
class FormedSection(Section):
    """All that the values may have in the `plain` section. None of the forms' parameters is needed."""

    plain: Section
    forms: tuple[RelationForm, ...]
    _passed: set[frozenset[str]] = field(default_factory=set)

    @classmethod
    def of(cls, plain: Section, forms: tuple[RelationForm, ...]) -> Self:
        """Each added label takes the subscript of the section's own."""
        subscript = plain.parameters["mass_slope"].label.partition("_")[2]
        added = {
            name: each._replace(label=f"{{{each.label}}}_{subscript}")
            for form in forms
            for name, each in form.parameters.items()
        }
        return cls(plain.name, {**plain.parameters, **added}, plain=plain, forms=forms)

    def check(self, point: Parameters) -> None:
        """Refuse values that call for two forms, that lack part of one, or that their form would ignore."""
        given = point.get(self.name, {})
        if (names := frozenset(given)) in self._passed or not (used := forms_in(given, self.forms)):
            return
        if len(used) > 1:
            raise InputError(
                f"[{self.name}] has parameters of both {used[0]} and {used[1]}; keep those of one"
            )
        needed = [*self.plain.parameters, *used[0].parameters]
        if missing := [name for name in needed if name not in given and name not in self.defaults]:
            raise InputError(f"[{self.name}] lacks {', '.join(missing)}, which {used[0]} needs")
        with suppress(ImpossiblePoint):
            self._try(used[0], given)
            self._passed.add(names)

    def _try(self, form: RelationForm, given: Mapping[str, float]) -> None:
        def shape(forms: tuple[RelationForm, ...], offset: float = 0.0, **changes: float) -> Floats:
            relation = Scaling([self.plain], forms=forms)(
                {self.name: {**given, **changes}}, _EVOLUTION, offset
            )
            return np.array(
                np.broadcast_arrays(relation.mean(_MASSES), relation.ln_width(_MASSES), _EVOLUTION)
            )

        def matters(forms: tuple[RelationForm, ...], **change: float) -> bool:
            return not np.array_equal(shape(forms, **change), shape(forms))

        if not matters((form,), offset=0.01):
            raise InputError(f"{form} ignores ours.intercept, which holds each field's depth; use it")
        for name in sorted(given.keys() & self.plain.defaults.keys()):
            change = {name: given[name] + 0.01}
            if matters((), **change) and not matters((form,), **change):
                raise InputError(
                    f"[{self.name}] has {name}, which {form} ignores; "
                    "remove it, or have the form use every coefficient of `ours`"
                )
