"""The scaling relation of the SZ signal or of richness: a power law that may bend, with running scatter."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.integration.relation import PowerLaw, Relation
from spt_des_likelihood.numerics.arrays import Floats, Integers, Real
from spt_des_likelihood.numerics.simd.records import record
from spt_des_likelihood.observables.forms import RelationForm, either, forms_in
from spt_des_likelihood.parameters import Parameter, Parameters, Section


def scaling_parameters(symbol: str, latent: str, variable: str, *, blinding: float) -> dict[str, Parameter]:
    """Those that a `Scaling` reads. `variable` says in words what its x is."""

    def optional(letter: str, meaning: str) -> Parameter:
        return Parameter(f"{letter}_{symbol}", meaning, default=0.0)

    return {
        "ln_amplitude": Parameter(rf"\ln A_{symbol}", f"The mean {latent} at the pivots", blinding=blinding),
        "mass_slope": Parameter(f"B_{symbol}", "Its slope in m = ln(M / 3e14)"),
        "redshift_slope": Parameter(f"C_{symbol}", f"Its slope in x = {variable}"),
        "scatter": Parameter(rf"\sigma_{symbol}", f"The intrinsic scatter in {latent}", positive=True),
        "mass_curvature": optional("D", "Times m^2, added to the mean"),
        "mass_redshift_slope": optional("E", "Times m x, added to the mean"),
        "scatter_mass_slope": optional("F", "The slope of ln(scatter) in m"),
        "scatter_redshift_slope": optional("G", "The slope of ln(scatter) in x"),
    }


_NAMES = tuple(scaling_parameters("", "", "", blinding=0))


@record
class Curved(NamedTuple):
    """The `Relation` that is a `PowerLaw` with curvature m^2 added to its mean."""

    intercept: Real
    slope: Real
    ln_scatter: Real
    scatter_slope: Real
    curvature: Real

    def mean(self, ln_mass: Real) -> Real:
        return self.intercept + (self.slope + self.curvature * ln_mass) * ln_mass

    def ln_width(self, ln_mass: Real) -> Real:
        return self.ln_scatter + self.scatter_slope * ln_mass


class Scaling:
    """With m = ln(M / PIVOT_MASS), and x a sightline's change since the pivot redshift:

    mean = ln_amplitude + redshift_slope x + (mass_slope + mass_redshift_slope x + mass_curvature m) m,
    width = scatter exp(scatter_mass_slope m + scatter_redshift_slope x).

    Each sightline follows one of the `sections`, whose place is its entry in `choice`. There are two at
    most. A section that has the parameters of one of the `forms` is reshaped by that.
    """

    def __init__(
        self, sections: Sequence[Section], choice: Integers | int = 0, *, forms: tuple[RelationForm, ...]
    ) -> None:
        self.sections, self._choice, self._forms = sections, choice, forms

    def values(self, parameters: Parameters, names: Iterable[str]) -> dict[str, Real]:
        """Each is one number where the sections agree, and else one for each sightline."""
        first = self.sections[0].read(parameters)
        if len(self.sections) == 1:
            return first
        second = self.sections[1].read(parameters)
        differing = [name for name in names if first[name] != second[name]]
        table = np.array([(first[name], second[name]) for name in differing]).reshape(-1, 2)
        return first | dict(zip(differing, table.take(self._choice, axis=1), strict=True))

    def __call__(self, parameters: Parameters, evolution: Floats, offset: Real = 0.0) -> Relation:
        """`evolution` is x on each sightline, and `offset` is added to the mean."""
        used = [forms_in(parameters[section.name], self._forms) for section in self.sections]
        if not any(used):
            ours = _coefficients(self.values(parameters, _NAMES), evolution, offset)
            return PowerLaw(*ours[:-1]) if _is_zero(ours.curvature) else ours
        relations: list[Relation] = []
        for section, forms in zip(self.sections, used, strict=True):
            ours = _coefficients(values := section.read(parameters), evolution, offset)
            relations.append(
                forms[0].applied(section.name, parameters, values, ours, evolution) if forms else ours
            )
        return (
            either(relations[0], relations[1], np.equal(self._choice, 1)) if relations[1:] else relations[0]
        )


def _coefficients(values: Mapping[str, Real], evolution: Floats, offset: Real) -> Curved:
    def evolved(at_pivot: Real, name: str) -> Real:
        return at_pivot if _is_zero(values[name]) else at_pivot + values[name] * evolution

    return Curved(
        intercept=evolved(values["ln_amplitude"] + offset, "redshift_slope"),
        slope=evolved(values["mass_slope"], "mass_redshift_slope"),
        ln_scatter=evolved(np.log(values["scatter"]), "scatter_redshift_slope"),
        scatter_slope=values["scatter_mass_slope"],
        curvature=values["mass_curvature"],
    )


def _is_zero(value: Real) -> bool:
    return isinstance(value, float) and value == 0
