"""Find the classes that a folder's files and a run's plugins define, so that none needs to be listed."""

import re
from collections.abc import Iterable
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from spt_des_likelihood.errors import InputError
from spt_des_likelihood.plugin_files import Plugin, Plugins


def kinds_in(package: str, base: type) -> list[Any]:
    """The subclasses of `base` that have a `name`, in the order of their files."""
    folder = import_module(package).__path__
    files = (import_module(f"{package}.{each.name}") for each in iter_modules(folder))
    classes = [each for file in files for each in vars(file).values() if isinstance(each, type)]
    return list(dict.fromkeys(each for each in classes if issubclass(each, base) and "name" in vars(each)))


def kinds_of(plugin: Plugin, base: type) -> list[Any]:
    """The same, for a plugin. Only a class that is the base of another there may lack a name."""
    found = [each for each in plugin.classes if issubclass(each, base)]
    named = [each for each in found if "name" in vars(each) or not set(each.__subclasses__()) & set(found)]
    for kind in named:
        if not isinstance(name := vars(kind).get("name"), str) or not re.fullmatch("[a-z][a-z0-9_]*", name):
            raise InputError(
                f"{plugin}: give the class {kind.__name__} a `name` of its own, "
                "in lower-case letters and digits"
            )
    return named


def with_plugins(ours: Iterable[Any], base: type, plugins: Plugins) -> dict[str, Any]:
    """`ours`, then the plugins' subclasses of `base`, by name. None may take the place of another."""
    kinds = {kind.name: kind for kind in ours}
    owners = dict.fromkeys(kinds, "this package")
    for plugin in plugins:
        for kind in kinds_of(plugin, base):
            if kind.name in kinds:
                raise InputError(
                    f"{plugin}: the name '{kind.name}' is taken by {owners[kind.name]}; use another"
                )
            kinds[kind.name], owners[kind.name] = kind, str(plugin)
    return kinds
