"""All that a plugin needs from this package. See docs/extending.md."""

from spt_des_likelihood.cosmology.grids import MASSES, PIVOT_MASS, REDSHIFTS
from spt_des_likelihood.cosmology.mass_functions.fit import MassFunction
from spt_des_likelihood.errors import ImpossiblePoint, InputError
from spt_des_likelihood.integration.relation import PowerLaw
from spt_des_likelihood.integration.term import Guess, Term
from spt_des_likelihood.numerics.normal import ln_normal_cdf, ln_normal_pdf
from spt_des_likelihood.numerics.simd.jit import formula
from spt_des_likelihood.numerics.simd.records import record
from spt_des_likelihood.observables.forms import RelationForm
from spt_des_likelihood.observables.measurement import Measurement
from spt_des_likelihood.observables.noise import LogNormalNoise, NormalNoise
from spt_des_likelihood.parameters import Parameter, Section

__all__ = [
    "MASSES",
    "PIVOT_MASS",
    "REDSHIFTS",
    "Guess",
    "ImpossiblePoint",
    "InputError",
    "LogNormalNoise",
    "MassFunction",
    "Measurement",
    "NormalNoise",
    "Parameter",
    "PowerLaw",
    "RelationForm",
    "Section",
    "Term",
    "formula",
    "ln_normal_cdf",
    "ln_normal_pdf",
    "record",
]
