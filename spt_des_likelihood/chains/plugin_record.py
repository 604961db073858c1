"""What a chain records of its run's plugins. A file that only its header names is never run."""

import json
from collections.abc import Iterable

from spt_des_likelihood.blinding.offsets import Name, Reach, plugin_reaches
from spt_des_likelihood.chains.header import Header
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.plugin_files import PluginFiles, Plugins

#: In the record: the files' digests, under the option's own name, and their parameters' `Reach`.
PLUGINS, _REACHES = "plugins", "plugin_reaches"


def plugin_record(plugins: Plugins, names: Iterable[Name]) -> dict[str, str]:
    """For a run with parameters of these `names`."""
    reaches = {"--".join(name): each for name, each in plugin_reaches(plugins, names).items()}
    return {PLUGINS: " ".join(plugins.digests), _REACHES: json.dumps(reaches)} if plugins else {}


def recorded_reaches(header: Header) -> dict[Name, Reach]:
    if header.record.keys().isdisjoint([PLUGINS, _REACHES]):
        return {}
    try:
        entries = (
            (name.split("--"), Reach(*each)) for name, each in json.loads(header.record[_REACHES]).items()
        )
        return {(section, name): reach for (section, name), reach in entries}
    except (KeyError, ValueError, TypeError, AttributeError):
        raise InputError(
            f"{header.path}: the chain is damaged: its header lacks a whole '{_REACHES}'"
        ) from None


def plugins_for(header: Header, files: PluginFiles | None) -> Plugins:
    """Those of the user's `files` that the chain was run with, which must be all of them. None is run yet."""
    given, recorded = Plugins.read(files), header.record.get(PLUGINS, "").split()
    if not set(recorded) <= set(given.digests):
        named = header.options.defaults().get(PLUGINS)
        if others := [each for each in given if each.digest not in recorded]:
            raise InputError(
                f"{header.path} was run with plugins = {named}, and the content of {others[0]} differs; "
                "name the file as it was then"
            )
        raise InputError(
            f"{header.path} was run with plugins = {named}; a file that only a chain names is never run, "
            "so name each with --plugins, if you trust it"
        )
    return Plugins(each for each in given if each.digest in recorded)
