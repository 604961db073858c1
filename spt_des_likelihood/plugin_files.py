"""Read and run the Python files that a user names as plugins.

Nothing here is global to a process: whatever needs the plugins is handed them.
"""

import hashlib
import io
import logging
import re
import sys
import traceback
from collections.abc import Collection, Iterable, Iterator
from contextlib import (
    AbstractContextManager,
    ExitStack,
    contextmanager,
    nullcontext,
    redirect_stderr,
    redirect_stdout,
)
from functools import cache
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Self, TypeAlias

from spt_des_likelihood.errors import ImpossiblePoint, InputError

#: One file or several. A text may hold several, with spaces or commas between, as in an ini file.
PluginFiles: TypeAlias = str | PathLike[str] | Iterable[str | PathLike[str]]
#: As each name ends in .py, one may itself hold a space.
_BETWEEN_NAMES = re.compile(r"(?<=\.py)['\"]?[\s,]+")


def plugin_paths(files: PluginFiles | None) -> list[Path] | None:
    """Each of the files as a path. None, which stands for no choice, stays so."""
    if isinstance(files, str):
        return [Path(name) for each in _BETWEEN_NAMES.split(files) if (name := each.strip("'\" \n"))]
    if isinstance(files, Iterable):
        return [Path(each) for each in files]
    return None if files is None else [Path(files)]


class Plugin(NamedTuple):
    """A file as it was when read. That is what is run and fingerprinted, whatever becomes of the file."""

    path: Path  #: absolute
    source: bytes

    @classmethod
    def read(cls, path: Path) -> Self:
        """This runs nothing."""
        if path.suffix != ".py":
            raise InputError(f"the plugin {path} is not a Python file; its name must end in .py")
        if not (place := path.expanduser().absolute()).is_file():
            raise InputError(f"the plugin {path} is missing: there is no file {place}")
        return cls(place, place.read_bytes())

    def __repr__(self) -> str:
        return f"the plugin {self.path}"

    @property
    def digest(self) -> str:
        """Chains hold it, so it must never change."""
        return hashlib.sha256(self.source).hexdigest()[:16]

    @property
    def classes(self) -> list[Any]:
        """Those that it defines, and not those that it imports. The file is run when first asked."""
        module = _module_of(self)
        found = (each for each in vars(module).values() if isinstance(each, type))
        return list(dict.fromkeys(each for each in found if each.__module__ == module.__name__))


class Plugins(tuple[Plugin, ...]):
    """Those of one analysis."""

    @classmethod
    def read(cls, files: PluginFiles | None) -> Self:
        """Their order does not matter, and nor does a repetition."""
        by_digest = {each.digest: each for each in map(Plugin.read, plugin_paths(files) or ())}
        return cls(by_digest[digest] for digest in sorted(by_digest))

    @property
    def digests(self) -> list[str]:
        return [each.digest for each in self]

    def running(self, *, blinded: bool = False) -> AbstractContextManager[None]:
        """Around code that calls theirs, to name the file and line of a failure.

        If the values are `blinded`, the failure's message and all that is printed are withheld.
        """
        return _running(self, blinded) if self else nullcontext()


NO_PLUGINS = Plugins()
#: Ends a message about an unknown name.
OR_A_PLUGIN = " (If it is a plugin's, name that file in `plugins` or --plugins.)"


@contextmanager
def _running(plugins: Collection[Plugin], blinded: bool) -> Iterator[None]:
    with ExitStack() as silence:
        for redirect in (redirect_stdout, redirect_stderr) * blinded:
            silence.enter_context(redirect(io.StringIO()))
        if blinded:  # a handler may hold the real stream
            silence.callback(logging.disable, logging.root.manager.disable)
            logging.disable()
        try:
            yield
        except ImpossiblePoint:
            raise
        except (Exception, SystemExit) as error:
            files, frames = (
                {str(each.path): each for each in plugins},
                traceback.extract_tb(error.__traceback__),
            )
            own = [each for each in frames if each.filename in files]
            if not own or (isinstance(error, InputError) and not (blinded and own[-1] is frames[-1])):
                raise
            said = "(its message is withheld, as it may hold true values)" if blinded else error
            raise InputError(
                f"{files[own[-1].filename]}, line {own[-1].lineno}: {type(error).__name__}: {said}"
            ) from (None if blinded else error)


@cache
def _module_of(plugin: Plugin) -> ModuleType:
    """Python's own import is passed over, as its cache misses an edit that keeps the size and the second."""
    try:
        code = compile(plugin.source, plugin.path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{plugin} is not valid Python: {error}") from None
    module = ModuleType(
        f"spt_des_plugin_{hashlib.sha256(bytes(plugin.path) + plugin.source).hexdigest()[:16]}"
    )
    module.__file__ = str(plugin.path)
    sys.modules[module.__name__] = module
    with _running([plugin], blinded=False):
        exec(code, vars(module))
    return module
