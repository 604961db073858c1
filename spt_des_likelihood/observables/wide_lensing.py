"""Shear from a wide survey. The latent is ln M_WL, the mass at which the shear model fits a halo best."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spt_des_likelihood.cosmology.grids import PIVOT_MASS
from spt_des_likelihood.dataset.calibration import MassBias
from spt_des_likelihood.dataset.catalogue import DES, Dataset, with_sources
from spt_des_likelihood.dataset.manifest import MockSources
from spt_des_likelihood.integration.relation import PowerLaw, scattered
from spt_des_likelihood.lensing.terms import LENSING_LATENT, CurveTerm, shear_term
from spt_des_likelihood.lensing.wide.mock_profiles import draw_profiles
from spt_des_likelihood.lensing.wide.mock_sources import PUBLISHED_GALAXIES, draw_sources
from spt_des_likelihood.lensing.wide.wide_curves import WideCurves
from spt_des_likelihood.numerics.arrays import Floats, Real
from spt_des_likelihood.numerics.simd.records import named, table_of
from spt_des_likelihood.observables.observable import Observable, Population, evolution
from spt_des_likelihood.parameters import Parameter, Parameters, Section

_SIGMAS = "standard deviations"
WIDE_CALIBRATION = Section(
    "des_lensing",
    {
        "bias_1": Parameter(r"b_{\mathrm{WL},1}", "The first component of the error in ln b", _SIGMAS),
        "bias_2": Parameter(r"b_{\mathrm{WL},2}", "The second", _SIGMAS),
        "bias_slope": Parameter(r"b_{\mathrm{WL},M}", "The error in the slope of ln M_WL", _SIGMAS),
        "scatter": Parameter(r"s_\mathrm{WL}", "The error in ln(variance of ln M_WL)", _SIGMAS),
        "scatter_slope": Parameter(r"s_{\mathrm{WL},M}", "The error in the mass slope of that", _SIGMAS),
    },
)
FREE_LENSING_MASS = Section(
    "lensing_mass_relation",
    {
        "ln_amplitude": Parameter(r"\ln A_\mathrm{WL}", "The mean ln(M_WL / M) at the pivots"),
        "mass_slope": Parameter(r"B_\mathrm{WL}", "The slope of ln M_WL in ln M"),
        "redshift_slope": Parameter(r"C_\mathrm{WL}", "Its slope in ln[(1 + z) / 1.6]"),
        "ln_variance": Parameter(r"\ln\sigma^2_\mathrm{WL}", "ln(variance of ln M_WL) at the pivots"),
        "variance_mass_slope": Parameter(r"B_{\sigma,\mathrm{WL}}", "Its slope in ln M"),
        "variance_redshift_slope": Parameter(r"C_{\sigma,\mathrm{WL}}", "Its slope in ln[(1 + z) / 1.6]"),
    },
)
#: The M_0 of B Eq. 36, in Msun/h.
RELATION_PIVOT_MASS = 2e14
_PIVOT_OFFSET = math.log(PIVOT_MASS / RELATION_PIVOT_MASS)
#: B Eq. 39: the differences between two hydrodynamical simulations, added in quadrature.
BARYON_ERROR = {"bias_1": 0.02, "bias_slope": 0.018, "scatter": 0.25, "scatter_slope": 0.59}


class LensingMassRelation:
    """<ln(M_WL / M_0)> = ln b(z) + b_M ln(M / M_0), and ln(variance) = s(z) + s_M ln(M / M_0): B Eq. 36-39.

    Each coefficient is the `table`'s, plus its error times a parameter.
    """

    section = WIDE_CALIBRATION

    def __init__(self, table: MassBias, redshift: Floats) -> None:
        def with_baryons(name: str, error: list[float] | float) -> Floats:
            return np.asarray(np.hypot(error, BARYON_ERROR[name]))

        def at_redshift(values: list[float] | Floats) -> Floats:
            return np.interp(redshift, table.redshifts, values)

        def part(bias: Real = 0, slope: Real = 0, ln_variance: Real = 0, variance_slope: Real = 0) -> Floats:
            ln_scatter = ln_variance / 2 + _PIVOT_OFFSET * variance_slope / 2
            line = PowerLaw(bias + _PIVOT_OFFSET * slope, slope, ln_scatter, variance_slope / 2)
            return table_of(line, len(redshift))

        ln_bias = at_redshift(table.ln_bias) - _PIVOT_OFFSET
        bias_1 = with_baryons("bias_1", table.bias_error_1)
        self._central = part(ln_bias, table.mass_slope, at_redshift(table.ln_variance), table.variance_slope)
        derivatives = {
            "bias_1": part(bias=at_redshift(np.copysign(bias_1, table.bias_error_1))),
            "bias_2": part(bias=at_redshift(table.bias_error_2)),
            "bias_slope": part(slope=with_baryons("bias_slope", table.mass_slope_error)),
            "scatter": part(ln_variance=at_redshift(with_baryons("scatter", table.ln_variance_error))),
            "scatter_slope": part(variance_slope=with_baryons("scatter_slope", table.variance_slope_error)),
        }
        self._derivatives = np.array([derivatives[name].ravel() for name in self.section.parameters])

    def __call__(self, parameters: Parameters) -> PowerLaw:
        values = [parameters[self.section.name][name] for name in self.section.parameters]
        return named(PowerLaw, self._central + (values @ self._derivatives).reshape(self._central.shape))


def without_mean_bias(table: MassBias) -> MassBias:
    """S Table 1: for a model profile that is the simulations' own mean, only errors and scatter remain."""
    return table.model_copy(update={"ln_bias": [0.0] * len(table.redshifts), "mass_slope": 1.0})


class FreeLensingMass:
    """<ln M_WL> and ln(variance) are each linear in ln M and in ln[(1 + z) / 1.6]: S Eq. 27 and 28."""

    section = FREE_LENSING_MASS

    def __init__(self, redshift: Floats) -> None:
        self._evolution = evolution(redshift)

    def __call__(self, parameters: Parameters) -> PowerLaw:
        values = self.section.read(parameters)
        return PowerLaw(
            intercept=values["ln_amplitude"] + values["redshift_slope"] * self._evolution,
            slope=values["mass_slope"],
            ln_scatter=(values["ln_variance"] + values["variance_redshift_slope"] * self._evolution) / 2,
            scatter_slope=values["variance_mass_slope"] / 2,
        )


class WideLensing(Observable):
    name, latent, stream = DES, LENSING_LATENT, "wide"
    sections = (WIDE_CALIBRATION, FREE_LENSING_MASS)

    def needs(self, redshift: Floats) -> Sequence[Section]:
        return [WIDE_CALIBRATION]

    def measured(self, dataset: Dataset, accuracy: float) -> CurveTerm:
        model = WideCurves(dataset, accuracy=accuracy)
        relation = self.relation(dataset.clusters.redshift[model.lenses])
        return shear_term(self.name, model.lenses, relation, lambda _, at: model(at), model.signal_to_noise)

    def relation(self, redshift: Floats) -> LensingMassRelation:
        assert self.survey.des_lensing is not None
        return LensingMassRelation(self.survey.des_lensing.calibration.mass_bias, redshift)

    @property
    def is_drawn(self) -> bool:
        """The shear model needs a richness, which a mock has only where there is a cut on it."""
        return bool(np.any(self.survey.fields.richness_cut >= 0))

    def draw(self, population: Population, generator: np.random.Generator) -> None:
        lensing = self.survey.des_lensing
        declared = self.survey.manifest.des_lensing
        dataset = population.dataset
        assert lensing is not None
        assert declared is not None
        ln_mass, noise_scale = population.ln_mass, population.options.shape_noise_scale
        if self.is_drawn:
            relation = self.relation(dataset.clusters.redshift)(population.truth)
            ln_mass = scattered(relation, ln_mass, population.deviates[self.latent])
        lenses = lensing, dataset.clusters, ln_mass, population.background
        if radius := population.options.source_radius:
            population.sources = draw_sources(
                *lenses,
                galaxies=declared.mock_sources or PUBLISHED_GALAXIES,
                table=population.profile,
                outer_radius=radius,
                noise_scale=noise_scale,
                generator=generator,
            )
            population.dataset = with_sources(dataset, population.sources.pieces(), "the mock")
        else:
            galaxies = declared.mock_sources or MockSources()
            profiles = draw_profiles(*lenses, galaxies=galaxies, noise_scale=noise_scale, generator=generator)
            population.dataset = replace(dataset, des_profiles=profiles)
