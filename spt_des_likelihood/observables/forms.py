"""Relation forms, by which a plugin changes the shape of the SZ and richness relations."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.grids import LN_MASS_MAX, LN_MASS_MIN
from spt_des_likelihood.discovery import with_plugins
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.integration.relation import Relation
from spt_des_likelihood.numerics.arrays import Floats, Mask, Real, read_only
from spt_des_likelihood.numerics.simd.records import record
from spt_des_likelihood.parameters import Parameter, Parameters, Section
from spt_des_likelihood.plugin_files import Plugins

#: Read-only, as is all that a plugin is lent, so that one which changes its argument in place is refused.
_MASS_LIMITS = read_only(np.array([[LN_MASS_MIN], [LN_MASS_MAX]]))


class RelationForm(ABC):
    """It is in use for each section in which the values give any of its `parameters`."""

    name: ClassVar[str]
    parameters: ClassVar[Mapping[str, Parameter]]

    @abstractmethod
    def relation(self, values: Mapping[str, float], ours: Any, evolution: Floats) -> Relation:
        """From one section's `values`, the `Curved` relation that they give, and each sightline's x."""

    def __str__(self) -> str:
        return f"the form '{self.name}' of the plugin {inspect.getfile(type(self))}"

    def applied(
        self, section: str, parameters: Parameters, values: Mapping[str, float], ours: Any, evolution: Floats
    ) -> Relation:
        """`relation`, given the form's defaults, and checked."""
        values = {**values, **_section_of(type(self), section).read(parameters)}
        return sound(
            self.relation(values, ours, read_only(evolution)), len(evolution), lambda: f"[{section}], {self}"
        )


def sound(relation: Any, count: int, source: Callable[[], str]) -> Relation:
    """A plugin's relation for `count` sightlines, checked: compiled code takes any number's logarithm."""
    if not all(hasattr(relation, each) for each in ("_fields", "mean", "ln_width")):
        raise InputError(f"{source()}: `relation` must return a @record with the methods mean and ln_width")
    for name, field in zip(relation._fields, relation, strict=True):
        if np.shape(field) not in ((), (count,)):
            raise InputError(
                f"{source()}: the relation's '{name}' has the shape {np.shape(field)}; "
                f"it must be one number, or one for each of its {count} clusters"
            )
    with np.errstate(all="ignore"):
        if not np.isfinite(relation.mean(_MASS_LIMITS) + relation.ln_width(_MASS_LIMITS)).all():
            raise InputError(
                f"{source()}: the relation is not finite from 1e13 to 1e16 Msun/h; "
                "mend it, or narrow the prior"
            )
    return relation


@cache
def _section_of(form: type[RelationForm], name: str) -> Section:
    return Section(name, form.parameters)


@cache
def relation_forms(plugins: Plugins) -> tuple[RelationForm, ...]:
    """One of each kind that the `plugins` define."""
    return tuple(kind() for kind in with_plugins((), RelationForm, plugins).values())


def forms_in(given: Mapping[str, float], forms: tuple[RelationForm, ...]) -> list[RelationForm]:
    """Those of the `forms` that one section's `given` values call for. More than one is refused at set-up."""
    return [form for form in forms if not given.keys().isdisjoint(form.parameters)]


def either(first: Any, second: Any, is_second: Mask) -> Relation:
    """The relation that is `second` on these sightlines, and `first` on the others."""
    kinds: Any = type(first), type(second)
    if kinds[0] is kinds[1]:
        return first._make(np.where(is_second, two, one) for one, two in zip(first, second, strict=True))
    return _record_of_both(*kinds)(is_second.astype(float), *first, *second)


@cache
def _record_of_both(first: Any, second: Any) -> Any:
    """A term has one kind of record, so this holds the fields of both kinds, and evaluates both."""
    middle = 1 + len(first._fields)
    names = ["is_second", *(f"first_{n}" for n in first._fields), *(f"second_{n}" for n in second._fields)]
    fields: Any = NamedTuple("fields", [(name, Real) for name in names])  # type: ignore[misc]

    @record
    class Both(fields):
        __annotations__ = fields.__annotations__

        def mean(self: Any, ln_mass: Real) -> Real:
            one, two = first(*self[1:middle]), second(*self[middle:])
            return np.where(self.is_second > 0, two.mean(ln_mass), one.mean(ln_mass))

        def ln_width(self: Any, ln_mass: Real) -> Real:
            one, two = first(*self[1:middle]), second(*self[middle:])
            return np.where(self.is_second > 0, two.ln_width(ln_mass), one.ln_width(ln_mass))

    return Both
