"""How a parameter is declared. Its checks, blinding, plot label and documentation all come from that."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

from spt_des_likelihood.errors import ImpossiblePoint

#: Values by section and name, as in a CosmoSIS values file.
Parameters: TypeAlias = Mapping[str, Mapping[str, float]]
_PLACEHOLDER = re.compile("<[a-z]+>")


class Parameter(NamedTuple):
    label: str  #: in LaTeX, for plots
    meaning: str
    unit: str = ""
    #: Without one, an analysis that uses the section needs a value.
    default: float | None = None
    #: The largest offset that hides it: two or three times its error, or 0 to leave it true. For a derived
    #: parameter it is in the logarithm. Stored chains depend on it, so it must never change.
    blinding: float = 0.0
    #: Whether the likelihood is zero unless it is positive.
    positive: bool = False
    #: The least and the most that it can be. A value or a prior beyond them is refused.
    limits: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class Section:
    """One section of a values file. A name may hold a placeholder such as <n>, which a dataset fills."""

    name: str
    parameters: Mapping[str, Parameter]
    #: Those that the stages can compute, for `extra_output`.
    derived: Mapping[str, Parameter] = field(default_factory=dict)

    def filled(self, words: Iterable[object]) -> "Section":
        """With one parameter for each of the `words`, in place of a placeholder."""
        parameters, derived = (
            {_PLACEHOLDER.sub(str(word), name): each for word in words for name, each in declared.items()}
            for declared in (self.parameters, self.derived)
        )
        return replace(self, parameters=parameters, derived=derived)

    @cached_property
    def defaults(self) -> dict[str, float]:
        return {name: each.default for name, each in self.parameters.items() if each.default is not None}

    @cached_property
    def _positive(self) -> list[str]:
        return [name for name, each in self.parameters.items() if each.positive]

    def read(self, point: Parameters) -> dict[str, float]:
        """Its values at a point, with the defaults. Raises `ImpossiblePoint` for one of the wrong sign."""
        values = {**self.defaults, **point.get(self.name, {})}
        for name in self._positive:
            if not values.get(name, 1.0) > 0:
                raise ImpossiblePoint(f"[{self.name}] {name} is not positive")
        return values


@dataclass(frozen=True, eq=False, kw_only=True)
class IdleSection(Section):
    """One that nothing in this analysis would read, and so is refused."""

    #: The option that would put it to use.
    remedy: str


def matches(declared: str, name: str) -> bool:
    """Whether `name` is the `declared` one, with any word for its placeholder."""
    return re.fullmatch(_PLACEHOLDER.sub(".+", declared), name) is not None
