"""Refuse a plugin whose definitions are incomplete, clash with others, or cannot be compiled."""

import inspect
import math
import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from spt_des_likelihood.cosmology.mass_functions.fit import MassFunction
from spt_des_likelihood.dataset.manifest import follow_up_name
from spt_des_likelihood.discovery import kinds_of
from spt_des_likelihood.errors import InputError, blaming
from spt_des_likelihood.numerics.simd.records import address_of
from spt_des_likelihood.observables.forms import RelationForm
from spt_des_likelihood.observables.measurement import Measurement
from spt_des_likelihood.parameters import Parameter, Section, matches
from spt_des_likelihood.plugin_files import Plugins

#: As CosmoSIS has them, which ignores the case.
_NAME = re.compile("[a-z][a-z0-9_]*")
_COMPILED_METHODS = ("mean", "ln_width", "ln_likelihood")


def check_plugins(plugins: Plugins, sections: Sequence[Section], relations: Sequence[Section]) -> None:
    """`sections` are all of this package's, and `relations` those to which a form adds its parameters."""
    known, in_relations = list(sections), {name for each in relations for name in each.parameters}
    for plugin in plugins:
        kinds = [
            kind for base in (RelationForm, Measurement, MassFunction) for kind in kinds_of(plugin, base)
        ]
        if not kinds:
            raise InputError(
                f"{plugin} adds nothing; define in it a subclass of RelationForm, Measurement or MassFunction"
            )
        for kind in kinds:
            with blaming(f"{plugin}, class {kind.__name__}"):
                _check_methods(kind)
                if issubclass(kind, RelationForm):
                    _check_form(kind, in_relations)
                    in_relations |= kind.parameters.keys()
                    continue
                if issubclass(kind, Measurement):
                    _check_measurement(kind)
                if not isinstance(own := getattr(kind, "sections", None), tuple | list):
                    raise InputError("`sections` must be a tuple, such as (SECTION,), or () for none")
                for section in own:
                    _check_section(section, known)
                    known.append(section)
        with blaming(plugin):
            for fields in (each for each in plugin.classes if hasattr(each, "_fields")):
                for method in (
                    name for name in _COMPILED_METHODS if inspect.isfunction(getattr(fields, name, None))
                ):
                    address_of(fields, method)


def _check_methods(kind: Any) -> None:
    if inspect.isabstract(kind):
        raise InputError(f"it lacks the method {min(kind.__abstractmethods__)}; define it")
    methods = "ln_multiplicity", "ln_density"
    if issubclass(kind, MassFunction) and all(getattr(kind, n) is getattr(MassFunction, n) for n in methods):
        raise InputError(f"it lacks the method {' or '.join(methods)}; define one")
    base = next(each for each in (RelationForm, Measurement, MassFunction) if issubclass(kind, each))
    for name, method in inspect.getmembers(base, inspect.isfunction):
        try:
            inspect.signature(getattr(kind, name)).bind(*(wanted := _required(method)))
        except TypeError:
            raise InputError(f"its method {name} must take ({', '.join(wanted)})") from None
    if base is RelationForm and _required(kind):
        raise InputError("its __init__ must take no arguments")
    if base is MassFunction and not all(map(_is_range, kind.ranges.values())):
        raise InputError("each of its `ranges` must be (lowest, highest)")


def _required(function: Any) -> list[str]:
    given = inspect.signature(function).parameters.values()
    return [
        each.name for each in given if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD
    ]


def _is_range(span: Any) -> bool:
    return isinstance(span, tuple | list) and len(span) == 2 and all(isinstance(end, Real) for end in span)


def _check_form(kind: type[RelationForm], taken: set[str]) -> None:
    if not (parameters := getattr(kind, "parameters", None)):
        raise InputError("it needs `parameters`, as a form is used only where the values give one of them")
    _check_parameters(parameters)
    if twice := taken & parameters.keys():
        raise InputError(f"the relations have a parameter '{min(twice)}' already; use another name")


def _check_measurement(kind: type[Measurement]) -> None:
    try:
        follow_up_name(kind.name)
    except ValueError as error:
        raise InputError(f"its name is '{kind.name}'; {error}") from None
    if kind.latent != kind.name:  # of two terms with one latent, a cluster would keep only the first
        raise InputError("a measurement's latent has the measurement's name; remove `latent`")


def _check_section(section: Any, known: Sequence[Section]) -> None:
    if not isinstance(section, Section) or not section.parameters or section.derived:
        raise InputError("each of its `sections` must be Section(name, {name: Parameter(...), ...})")
    if section in known:
        return
    if not _NAME.fullmatch(section.name):
        raise InputError(f"write the section [{section.name}] in lower-case letters, digits and underscores")
    for other in known:
        if matches(other.name, section.name):
            raise InputError(f"the section [{section.name}] clashes with [{other.name}]; use another name")
    _check_parameters(section.parameters)


def _check_parameters(parameters: Any) -> None:
    if not isinstance(parameters, Mapping) or not all(
        isinstance(each, Parameter) for each in parameters.values()
    ):
        raise InputError("its parameters must be {name: Parameter(label, meaning), ...}")
    for name, each in parameters.items():
        if not _NAME.fullmatch(str(name)):
            raise InputError(f"write the parameter '{name}' in lower-case letters, digits and underscores")
        if isinstance(each.blinding, bool) or not _is_finite(each.blinding) or each.blinding < 0:
            raise InputError(f"'{name}': `blinding` must be the largest offset, a number that is 0 or more")
        if not isinstance(each.unit, str) or not (each.default is None or _is_finite(each.default)):
            raise InputError(f"'{name}': `unit` must be a text, and `default` a number; give them by keyword")
        if each.limits is not None and not _is_range(each.limits):
            raise InputError(f"'{name}': `limits` must be (lowest, highest), where either may be infinite")


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)
