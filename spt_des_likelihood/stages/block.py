"""What the stages pass to one another in the data block. Each module.yaml describes its part."""

from typing import Any

import numpy as np

from spt_des_likelihood.cosmology.background import Background
from spt_des_likelihood.cosmology.grids import DISTANCE_GRID, MASSES, REDSHIFTS
from spt_des_likelihood.cosmology.halos import Universe
from spt_des_likelihood.cosmology.mass_functions.fit import LinearTheory
from spt_des_likelihood.cosmology.parameters import cosmology_from
from spt_des_likelihood.cosmology.power.variance import MassVariance
from spt_des_likelihood.cosmology.smoothness import LN_SIGMA_TOLERANCE, check_smooth
from spt_des_likelihood.cosmology.solver import Solution
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats

DISTANCES = "cluster_distances"
VARIANCE = "mass_variance"
MASS_FUNCTION = "cluster_mass_function"
ABUNDANCE = "abundance"
LENSING = "cluster_lensing"
MASS_CALIBRATION = "mass_calibration"
AVERAGE_PROFILES = "average_profiles"
LIKELIHOODS = "likelihoods"
#: The numbers, other than parameters, that `[pipeline] extra_output` may name.
OUTPUTS = (
    f"{VARIANCE}/sigma_8",
    f"{VARIANCE}/omega_m",
    f"{VARIANCE}/omega_cb",
    f"{ABUNDANCE}/expected_count",
    f"{LIKELIHOODS}/abundance_like",
    f"{LIKELIHOODS}/mass_calibration_like",
    f"{LIKELIHOODS}/average_profiles_like",
)
#: Set to its cause when a stage finds the point impossible; the later stages then do nothing.
REJECTION = "spt_des", "rejected"

_DISTANCE_REDSHIFTS = np.expm1(DISTANCE_GRID.nodes)
#: With omega_cb, h0 and omega_k, these are the cosmology that the tables were made for.
_WITH_VARIANCE = ("omega_m", "ombh2", "n_s", "w", "wa")


def write_cosmology(block: Any, solution: Solution) -> None:
    block.put_double_array_1d(DISTANCES, "z", _DISTANCE_REDSHIFTS)
    block.put_double_array_1d(DISTANCES, "d_m_h", solution.background.transverse_distance)
    block.put_double_array_1d(DISTANCES, "ln_e", solution.background.ln_expansion_rate)
    block.put_double(DISTANCES, "omega_k", solution.background.omega_k)
    block.put_double(DISTANCES, "h0", solution.background.h0)
    block.put_double_array_1d(VARIANCE, "m_h", MASSES)
    block.put_double_array_1d(VARIANCE, "z", REDSHIFTS)
    block.put_double_array_nd(VARIANCE, "ln_sigma", solution.variance.ln_sigma)
    block.put_double_array_nd(VARIANCE, "dlnsigma_dlnm", solution.variance.slope)
    block.put_double(VARIANCE, "sigma_8", solution.variance.sigma_8)
    for name in ("omega_cb", *_WITH_VARIANCE):
        block.put_double(VARIANCE, name, getattr(solution.cosmology, name))


def read_background(block: Any) -> Background:
    return Background(
        block.get_double_array_1d(DISTANCES, "d_m_h"),
        block.get_double_array_1d(DISTANCES, "ln_e"),
        block.get_double(DISTANCES, "omega_k"),
        block.get_double(DISTANCES, "h0"),
    )


def read_theory(block: Any) -> LinearTheory:
    variance = MassVariance(
        block.get_double_array_nd(VARIANCE, "ln_sigma"),
        block.get_double_array_nd(VARIANCE, "dlnsigma_dlnm"),
        block.get_double(VARIANCE, "sigma_8"),
    )
    check_smooth(variance.ln_sigma, f"{VARIANCE}/ln_sigma", LN_SIGMA_TOLERANCE)
    background, values = (
        read_background(block),
        {name: block.get_double(VARIANCE, name) for name in _WITH_VARIANCE},
    )
    values["omega_nu"] = values["omega_m"] - block.get_double(VARIANCE, "omega_cb")
    cosmology = cosmology_from(values | {"h0": background.h0, "omega_k": background.omega_k})
    return LinearTheory(cosmology, background, variance)


def write_mass_function(block: Any, universe: Universe) -> None:
    block.put_double_array_nd(MASS_FUNCTION, "ln_dndlnm", universe.ln_mass_function)
    if universe.growth_edges:
        block.put_double_array_1d(MASS_FUNCTION, "growth_edges", universe.growth_edges)


def read_universe(block: Any) -> Universe:
    ln_mass_function = block.get_double_array_nd(MASS_FUNCTION, "ln_dndlnm")
    is_binned = ln_mass_function.shape[-1] > len(REDSHIFTS) and block.has_value(MASS_FUNCTION, "growth_edges")
    edges = tuple(block.get_double_array_1d(MASS_FUNCTION, "growth_edges")) if is_binned else ()
    if ln_mass_function.shape != (len(MASSES), len(REDSHIFTS) * (len(edges) + 1)):
        raise InputError(f"{MASS_FUNCTION}/ln_dndlnm must be on the grid {VARIANCE}/m_h by {VARIANCE}/z")
    universe = Universe(read_background(block), ln_mass_function, edges)
    for table in universe.tables():
        check_smooth(table, f"{MASS_FUNCTION}/ln_dndlnm")
    return universe


def read_ln_rates(block: Any) -> Floats:
    return block.get_double_array_1d(ABUNDANCE, "ln_rates")
