"""Find the classes that a folder's files define, so that a new file needs no entry in any list."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any


def kinds_in(package: str, base: type) -> list[Any]:
    """The subclasses of `base` that have a `name`, in the order of their files."""
    folder = import_module(package).__path__
    files = (import_module(f"{package}.{each.name}") for each in iter_modules(folder))
    classes = [each for file in files for each in vars(file).values() if isinstance(each, type)]
    return list(dict.fromkeys(each for each in classes if issubclass(each, base) and "name" in vars(each)))
