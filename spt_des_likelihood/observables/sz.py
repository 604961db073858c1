"""The SZ signal, which detects the clusters. The latent is ln zeta, and xi is what is measured."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.background import Background, fiducial_radius
from spt_des_likelihood.cosmology.grids import DISTANCE_GRID, PIVOT_REDSHIFT
from spt_des_likelihood.dataset.survey import MAX_XI, Survey
from spt_des_likelihood.integration.relation import Relation
from spt_des_likelihood.integration.term import DetectionNoise, DetectionTerm, Guess
from spt_des_likelihood.numerics.arrays import Floats, Integers, Mask, Real, select_rows
from spt_des_likelihood.numerics.normal import ln_normal_cdf, ln_normal_pdf
from spt_des_likelihood.numerics.polynomials import clip
from spt_des_likelihood.numerics.simd.jit import formula
from spt_des_likelihood.numerics.simd.records import record
from spt_des_likelihood.observables.forms import RelationForm
from spt_des_likelihood.observables.observable import Observable, Sightlines
from spt_des_likelihood.observables.scaling import Scaling, scaling_parameters
from spt_des_likelihood.parameters import Parameter, Parameters, Section

SZ_RELATION = Section(
    "sz_relation", scaling_parameters(r"\mathrm{SZ}", "ln zeta", "ln[E(z) / E(0.6)]", blinding=0.35)
)
DEPTH = Section(
    "survey_depth",
    {"<survey>": Parameter(r"\gamma", "Multiplies zeta in that survey's fields", default=1.0, positive=True)},
)
#: So that one values file serves for any part of the SPT data.
_SPT_SURVEYS = ("sz", "ecs", "500d")
#: xi is maximised over two coordinates and the filter scale.
_FITTED_PARAMETERS = 3.0
#: The mean core radius in Mpc/h, B Eq. 34.
CORE_RADIUS = 1 / 3.76
_AT_PIVOT_REDSHIFT = DISTANCE_GRID.interpolation([math.log1p(PIVOT_REDSHIFT)])[0]


class SzRelation:
    """The `Scaling` of ln zeta with x = ln[E(z) / E(0.6)], B Eq. 41 to 43.

    A field adds ln(depth gamma) + redshift_slope_offset x to the mean.
    """

    def __init__(self, where: Sightlines, forms: tuple[RelationForm, ...] = ()) -> None:
        surveys, self._survey = np.unique(where.survey, return_inverse=True)
        self._surveys, self._depths = surveys.tolist(), DEPTH.filled(surveys.tolist())
        self._ln_gamma, self._slope_offset = np.log(where.gamma), where.redshift_slope_offset
        self._scaling = Scaling([SZ_RELATION], forms=forms)

    def __call__(self, parameters: Parameters, background: Background, ln_expansion_rate: Floats) -> Relation:
        """`ln_expansion_rate` is ln E(z) for each sightline."""
        depths = self._depths.read(parameters)
        evolution = ln_expansion_rate - _AT_PIVOT_REDSHIFT @ background.ln_expansion_rate
        ln_depth = (
            np.array([math.log(depths[name]) for name in self._surveys]).take(self._survey) + self._ln_gamma
        )
        return self._scaling(parameters, evolution, ln_depth + self._slope_offset * evolution)


@formula
def mean_xi(ln_zeta: Real) -> Real:
    """<xi> = sqrt(zeta^2 + 3), B Eq. 40. The noise about it is a unit normal."""
    return np.sqrt(np.exp(2 * ln_zeta) + _FITTED_PARAMETERS)


@formula
def ln_zeta_for(xi: Real, ln_zeta_min: Real) -> Real:
    """The inverse of `mean_xi`, or `ln_zeta_min` if that is higher."""
    square = np.maximum(xi, 0.0) * xi - _FITTED_PARAMETERS
    return np.maximum(0.5 * np.log(np.maximum(square, 1e-30)), ln_zeta_min)


def core_angles(redshift: Floats, generator: np.random.Generator, mean: float = CORE_RADIUS) -> Floats:
    """For mocks: in arcmin, of core radii that are exponential with this `mean` in Mpc/h."""
    return generator.exponential(mean, len(redshift)) / fiducial_radius(1.0, redshift)


@record
class _MeasuredXi(NamedTuple):
    xi: Real
    ln_zeta_min: Real

    def ln_likelihood(self, ln_zeta: Real) -> Real:
        """ln Normal(xi | <xi>, 1)."""
        return ln_normal_pdf(self.xi - mean_xi(ln_zeta))

    def misfit(self, ln_zeta: Real) -> Real:
        return mean_xi(ln_zeta) - self.xi

    def latent_at(self, misfit: Real) -> Real:
        return ln_zeta_for(self.xi + misfit, self.ln_zeta_min)


@record
class _XiAbove(NamedTuple):
    xi_min: Real
    ln_zeta_min: Real

    def ln_likelihood(self, ln_zeta: Real) -> Real:
        """ln Phi(<xi> - xi_min)."""
        return ln_normal_cdf(mean_xi(ln_zeta) - self.xi_min)

    def misfit(self, ln_zeta: Real) -> Real:
        return mean_xi(ln_zeta) - clip(mean_xi(ln_zeta), self.xi_min, MAX_XI)

    def latent_at(self, misfit: Real) -> Real:
        return ln_zeta_for(np.where(misfit < 0, self.xi_min, MAX_XI) + misfit, self.ln_zeta_min)


@record
class _XiBetween(NamedTuple):
    xi_min: Real
    xi_max: Real
    ln_zeta_min: Real

    def ln_likelihood(self, ln_zeta: Real) -> Real:
        """ln[Phi(<xi> - xi_min) - Phi(<xi> - xi_max)], from the nearer cut so as to keep its digits."""
        inside = np.minimum(mean_xi(ln_zeta) - self.xi_min, self.xi_max - mean_xi(ln_zeta))
        ln_nearer = ln_normal_cdf(inside)
        further = np.exp(ln_normal_cdf(inside - (self.xi_max - self.xi_min)) - ln_nearer)
        return ln_nearer + np.log(np.maximum(1 - further, 1e-12))

    def misfit(self, ln_zeta: Real) -> Real:
        return mean_xi(ln_zeta) - clip(mean_xi(ln_zeta), self.xi_min, self.xi_max)

    def latent_at(self, misfit: Real) -> Real:
        return ln_zeta_for(np.where(misfit < 0, self.xi_min, self.xi_max) + misfit, self.ln_zeta_min)


class Sz(Observable):
    name = latent = "sz"
    sections = (SZ_RELATION, DEPTH)

    @classmethod
    def sections_in(cls, survey: Survey) -> Sequence[Section]:
        surveys = survey.fields.survey.tolist()
        # A depth for an SPT survey that the dataset lacks is harmless, unless it is there under another name.
        return SZ_RELATION, DEPTH.filled([*surveys, *_SPT_SURVEYS * (set(surveys) <= set(_SPT_SURVEYS))])

    @property
    def floor(self) -> float:
        """The latent below which no halo is detected."""
        return math.log(self.survey.manifest.zeta_min)

    def relation(self, where: Sightlines) -> Callable[[Parameters, Background, Floats], Relation]:
        """For the likelihood, the mocks and the report alike."""
        return SzRelation(where, self.forms)

    def detected(
        self, rows: Integers, where: Sightlines, xi: Floats, *, above: bool = False
    ) -> DetectionTerm:
        """The term of `xi` on each of these `rows` of `where`; with `above`, of any up to xi_max."""
        relation, centre = self.relation(select_rows(where, rows)), ln_zeta_for(xi, self.floor)
        data: DetectionNoise = (_XiAbove if above else _MeasuredXi)(xi, self.floor)
        resolution = 28 if above else 18
        if above and (xi_max := self.survey.manifest.xi_max):  # that edge is sharp in ln zeta
            data, resolution = _XiBetween(xi, xi_max, self.floor), 64
        return DetectionTerm(
            latent=self.latent,
            sightlines=rows,
            relation=lambda at: relation(at.parameters, at.background, at.ln_expansion_rate[rows]),
            data=data,
            guess=Guess(centre, 3.0 if above else np.exp(4 * centre) / xi**2),
            order=np.full(len(xi), 6) if above else np.array([5, 4, 3])[np.digitize(xi, [5.3, 6])],
            resolution=np.full(len(xi), resolution),
            is_summed=above,
        )

    def ln_false_rate(self, field: Integers, xi: Floats) -> Floats:
        """ln dN/dxi of a field's noise peaks: alpha beta (area / 2500 deg^2) exp(-beta (xi - 5))."""
        fields = self.survey.fields
        alpha, beta = fields.false_alpha[field], fields.false_beta[field]
        with np.errstate(divide="ignore"):
            return np.log(alpha * beta * fields.area_deg2[field] / 2500) - beta * (xi - 5)

    def observe(self, field: int, ln_zeta: Floats, generator: np.random.Generator) -> tuple[Floats, Mask]:
        """For mocks: each halo's xi, and whether that passes the field's cuts."""
        xi = mean_xi(ln_zeta) + generator.standard_normal(len(ln_zeta))
        return xi, (xi > self.survey.fields.xi_min[field]) & (xi < (self.survey.manifest.xi_max or np.inf))
