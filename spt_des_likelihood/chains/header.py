"""The comments at the top of a CosmoSIS text chain: its columns, and the files that it was run with."""

import configparser
import io
import re
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from spt_des_likelihood.dataset.values import parse_values
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.parameters import Parameters

#: The section that our stages add to the run's ini file, with the fingerprint of its inputs.
RECORD_SECTION = "spt_des"
#: The last word on the record's `key`, once a chain has been unblinded.
UNBLINDED = "unblinded"


class Header(NamedTuple):
    path: Path
    text: str

    @property
    def is_whole(self) -> bool:
        return "END_OF_PRIORS_INI" in self.text

    def checked(self) -> "Header":
        if not self.text:
            raise InputError(f"{self.path}: the chain is empty or has no header; let its run complete")
        if not self.is_whole or not self.metadata.get("n_varied", "").isdigit():
            raise InputError(f"{self.path}: not a CosmoSIS chain, or its header is damaged or cut short")
        return self

    @property
    def columns(self) -> list[str]:
        """In lower case: the varied parameters as section--name, the derived ones, then the sampler's own."""
        return self.text.partition("\n")[0].lstrip("#").lower().split()

    @property
    def metadata(self) -> dict[str, str]:
        return dict(re.findall(r"^#(\w+)=(.*\S)", self.text, re.MULTILINE))

    @property
    def varied(self) -> int:
        return int(self.metadata["n_varied"])

    @property
    def settings(self) -> str:
        """The text of the run's ini file."""
        return self._embedded("PARAMS")

    @property
    def values(self) -> str:
        """The text of its values file."""
        return self._embedded("VALUES")

    @property
    def options(self) -> configparser.RawConfigParser:
        options = configparser.RawConfigParser()
        try:
            options.read_string(self.settings)
        except configparser.Error as error:
            raise InputError(f"{self.path}: the chain is damaged: {error}") from None
        return options

    @property
    def record(self) -> dict[str, str]:
        if not self.is_whole or not (options := self.options).has_section(RECORD_SECTION):
            return {}
        return dict(options[RECORD_SECTION])

    @property
    def is_blinded(self) -> bool:
        key = self.record.get("key", "none")
        return key != "none" and not key.endswith(UNBLINDED)

    @property
    def start(self) -> Parameters:
        """The starting point in the run's values file."""
        return parse_values(self.values, self.path)

    def varied_parameters(self) -> list[Any]:
        """CosmoSIS's objects, with their limits and priors."""
        from cosmosis.runtime import Inifile, Parameter  # slow to import

        values, priors = (Inifile(io.StringIO(self._embedded(kind))) for kind in ("VALUES", "PRIORS"))
        # The list sampler writes the fixed parameters among the others.
        names = self.columns[: None if self.metadata.get("sampler") == "list" else self.varied]
        every = Parameter.load_parameters(values, [priors])
        return [each for each in every if each.is_varied() and str(each).lower() in names]

    def _embedded(self, kind: str) -> str:
        inside = self.text.partition(f"START_OF_{kind}_INI")[2].partition(f"END_OF_{kind}_INI")[0]
        return re.sub(r"^## ?", "", inside, flags=re.MULTILINE)


def read_header(path: Path) -> Header:
    with path.open(encoding="utf-8", errors="replace") as lines:
        return Header(path, "".join(takewhile(lambda line: line.startswith("#"), lines)))
