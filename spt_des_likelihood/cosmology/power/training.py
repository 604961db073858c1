"""Train the emulator on CAMB, and test it on cosmologies that it has not seen."""

import hashlib
import itertools
import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from numpy.polynomial import chebyshev
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from spt_des_likelihood.cosmology.background import ln_growth
from spt_des_likelihood.cosmology.grids import REDSHIFT_GRID
from spt_des_likelihood.cosmology.parameters import Cosmology
from spt_des_likelihood.cosmology.power import design
from spt_des_likelihood.cosmology.power.boltzmann import (
    PIVOT_WAVENUMBER_PER_MPC,
    LinearSpectra,
    linear_spectra,
)
from spt_des_likelihood.cosmology.power.emulator import (
    RADIUS_GRID,
    RESIDUAL_GRID,
    Coefficients,
    Emulator,
    descriptors,
    polynomial_terms,
)
from spt_des_likelihood.cosmology.power.variance import ln_lagrangian_radii, top_hat_ln_sigma
from spt_des_likelihood.numerics.arrays import Floats, Integers

#: For each region: its box, the cosmologies for training and for testing, and its weight in the fit.
_REGIONS = {
    "lcdm.ini and wcdm.ini": (design.CORE_RANGE, 500, 100, 6.0),
    "whole range": (design.FULL_RANGE, 1200, 200, 1.0),
    "early dark energy": (design.EARLY_DARK_ENERGY_RANGE, 700, 100, 0.7),
    "dominant dark energy": (design.DOMINANT_DARK_ENERGY_RANGE, 600, 100, 0.5),
    "w + wa just below 0": (design.EDGE_RANGE, 400, 60, 0.5),
}
#: A term is kept if its exponents, weighted by these costs, add up to at most `_BUDGET`.
_COST_OF_DESCRIPTOR = (2, 3, 2, 4, 6, 5, 6, 6, 4)
_BUDGET = 16
_COMPONENTS = 31
#: Damps the highest terms, which few cosmologies constrain. Chosen, like the costs, by cross-validation.
_RIDGE = 0.01


def train(destination: Path, spectra_folder: Path, *, processes: int) -> None:
    """Write the emulator's coefficients. CAMB's spectra are kept in `spectra_folder` for reuse."""
    exponents = _exponents()
    terms, targets, weights = [], [], []
    for seed, (box, count, _, weight) in enumerate(_REGIONS.values(), start=1):
        for cosmology, spectra in _spectra(box, count, seed, spectra_folder, processes):
            # The tilt only multiplies the spectrum, so one run of CAMB serves for several.
            for n_s in (cosmology.n_s, *box["n_s"]):
                tilted = cosmology._replace(n_s=n_s)
                terms.append(polynomial_terms(descriptors(tilted), exponents))
                targets.append(_target(tilted, _retilt(spectra, n_s - cosmology.n_s)))
                weights.append([weight])
    ridge = np.diag(_RIDGE * (exponents @ _COST_OF_DESCRIPTOR / _BUDGET) ** 3)
    wanted = np.pad(np.multiply(targets, weights), ((0, len(ridge)), (0, 0)))
    fitted = np.linalg.lstsq(np.vstack([np.multiply(terms, weights), ridge]), wanted)[0]
    components = np.linalg.svd(np.array(targets)[:, 1:], full_matrices=False)[2][:_COMPONENTS]
    reduced = np.column_stack([fitted[:, 0], fitted[:, 1:] @ components.T])
    with destination.open("wb") as file:
        np.savez(file, **Coefficients(exponents, reduced, components.copy())._asdict())


def held_out_errors(coefficients: Path, spectra_folder: Path, *, processes: int) -> dict[str, Floats]:
    """For each region, the largest relative errors in sigma(M, z) / sigma_8 and in sigma_8."""
    emulator = Emulator(coefficients)
    to_residual_grid = REDSHIFT_GRID.interpolation(RESIDUAL_GRID.nodes).T
    worst = {}
    for seed, (region, (box, _, count, _)) in enumerate(_REGIONS.items(), start=11):
        errors = []
        for cosmology, spectra in _spectra(box, count, seed, spectra_folder, processes):
            radii = np.exp(ln_lagrangian_radii(cosmology))
            exact = top_hat_ln_sigma(spectra.wavenumber, spectra.cdm_baryon, radii)[0]
            emulated = emulator(cosmology)
            in_sigma_8 = math.log(emulated.sigma_8) - spectra.ln_sigma_8(cosmology.h0)
            in_shape = emulated.ln_sigma @ to_residual_grid - exact - in_sigma_8
            errors.append([np.abs(in_shape).max(), abs(in_sigma_8)])
        worst[region] = np.max(errors, axis=0)
    return worst


def _exponents() -> Integers:
    choices = (range(_BUDGET // cost + 1) for cost in _COST_OF_DESCRIPTOR)
    candidates = np.array(list(itertools.product(*choices)))
    return candidates[candidates @ _COST_OF_DESCRIPTOR <= _BUDGET]


def _retilt(spectra: LinearSpectra, change: float) -> LinearSpectra:
    factor = (spectra.wavenumber / PIVOT_WAVENUMBER_PER_MPC) ** change
    return LinearSpectra(spectra.wavenumber, spectra.cdm_baryon * factor, spectra.total_today * factor)


def _target(cosmology: Cosmology, spectra: LinearSpectra) -> Floats:
    """What the polynomial must give: the offset of sigma_8, then the series for ln(sigma / growth)."""
    radii = np.append(np.exp(RADIUS_GRID.nodes), 8 / cosmology.h0)
    ln_sigma = top_hat_ln_sigma(spectra.wavenumber, spectra.cdm_baryon, radii)[0]
    residual = ln_sigma[:-1] - ln_growth(cosmology, RESIDUAL_GRID.nodes)
    series = chebyshev.chebfit(RADIUS_GRID.unit_nodes, residual, RADIUS_GRID.size - 1)
    return np.append(spectra.ln_sigma_8(cosmology.h0) - ln_sigma[-1, 0], series)


def _spectra(
    box: design.Box, count: int, seed: int, folder: Path, processes: int
) -> list[tuple[Cosmology, LinearSpectra]]:
    cosmologies = design.sample_cosmologies(box, count, seed)
    folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        runs = pool.map(partial(_stored_spectra, folder), cosmologies)
        return list(zip(cosmologies, tqdm(runs, desc="CAMB", total=count, disable=None), strict=True))


def _stored_spectra(folder: Path, cosmology: Cosmology) -> LinearSpectra:
    path = folder / f"{hashlib.sha256(np.array(cosmology).tobytes()).hexdigest()[:16]}.npz"
    if not path.exists():
        import camb  # noqa: F401  (its OpenMP library must be loaded before it can be limited)

        with threadpool_limits(1):
            spectra = linear_spectra(cosmology, np.expm1(RESIDUAL_GRID.nodes))
        unfinished = path.with_suffix(".unfinished.npz")
        np.savez(unfinished, **spectra._asdict())
        unfinished.rename(path)
    with np.load(path, allow_pickle=False) as stored:
        return LinearSpectra(**stored)
