"""Take the cosmology from the sections that the standard library's camb module writes, in its units."""

import math
from typing import Any

import numpy as np

from spt_des_likelihood.cosmology.background import HUBBLE_DISTANCE, Background
from spt_des_likelihood.cosmology.grids import PIVOT_REDSHIFT
from spt_des_likelihood.cosmology.parameters import COSMOLOGY, NAMES, SPELLINGS, Cosmology, cosmology_from
from spt_des_likelihood.cosmology.power.variance import MassVariance, top_hat_ln_sigma
from spt_des_likelihood.cosmology.solver import Solution
from spt_des_likelihood.cosmology.tabulated import rows_needed, tabulated_background, tabulated_ln_sigma
from spt_des_likelihood.dataset.catalogue import Dataset
from spt_des_likelihood.errors import InputError, blaming

_DISTANCES, _CDM_BARYON, _ALL_MATTER = "distances", "cdm_baryon_power_lin", "matter_power_lin"
#: Two statements of one quantity may differ by this share.
_AGREEMENT = 0.005


class StandardCosmology:
    """No message here holds the value of a parameter, as the run may be blinded."""

    def __init__(self, dataset: Dataset) -> None:
        survey = dataset.survey
        self._highest_cluster = max(survey.manifest.redshift_range[1], PIVOT_REDSHIFT)
        samples = [each for name in dataset.pointed for each in survey.programmes[name].samples]
        reached = [each.redshift[each.counts > 0] for each in samples]
        if survey.des_lensing:
            wide = survey.des_lensing.sources
            reached.append(wide.redshift[wide.counts.sum(axis=0) > 0])
        self._farthest = max([self._highest_cluster, *(each.max(initial=0) for each in reached)])

    def __call__(self, block: Any) -> Solution:
        for sections in ([_DISTANCES], [_CDM_BARYON, _ALL_MATTER]):
            if not any(map(block.has_section, sections)):
                raise InputError(
                    f"no earlier module wrote '{sections[0]}'; put our cosmology stage, or the standard "
                    "library's camb module with mode = power, before our other stages"
                )
        cosmology = _cosmology(block)
        with blaming(f"the section '{_DISTANCES}' (zmax_background and nz_background in the camb module)"):
            background = self._background(block, cosmology)
        return Solution(cosmology, background, self._variance(block, cosmology), math.nan)

    def _background(self, block: Any, cosmology: Cosmology) -> Background:
        redshift = block[_DISTANCES, "z"]
        rows = rows_needed(redshift, self._farthest)
        distance = block[_DISTANCES, "d_m"][rows] * cosmology.h0
        rate = block[_DISTANCES, "h"][rows] * HUBBLE_DISTANCE / cosmology.h0
        found = tabulated_background(cosmology, redshift[rows], distance, rate)
        nearby = found.at([1e-4])[0][0] / (1e-4 * HUBBLE_DISTANCE)
        if max(abs(rate[0] - 1), abs(nearby - 1)) > _AGREEMENT:
            raise InputError("it does not agree with h0; d_m must be in Mpc, and h is H / c in 1/Mpc")
        return found

    def _variance(self, block: Any, cosmology: Cosmology) -> MassVariance:
        if not block.has_section(_CDM_BARYON) and cosmology.mnu > 0:
            raise InputError(
                f"with massive neutrinos the mass function needs '{_CDM_BARYON}'; "
                "in the camb module, set power_spectra = delta_tot delta_nonu"
            )
        section = _CDM_BARYON if block.has_section(_CDM_BARYON) else _ALL_MATTER
        redshift, wavenumber, power = block.get_grid(section, "z", "k_h", "p_k")
        with blaming(f"the section '{section}'"):
            rows = rows_needed(redshift, self._highest_cluster)
            ln_sigma, slope = tabulated_ln_sigma(cosmology, redshift[rows], wavenumber, power[rows])
        # Neutrinos lower the sigma_8 of all matter by at most their share of it.
        cold = _sigma_8(block, section)
        if block.has_value(COSMOLOGY, "sigma_8"):
            stated = block[COSMOLOGY, "sigma_8"]
        else:
            stated = _sigma_8(block, _ALL_MATTER) if block.has_section(_ALL_MATTER) else cold
        if not cosmology.omega_cb / cosmology.omega_m - _AGREEMENT < stated / cold < 1 + _AGREEMENT:
            raise InputError(
                f"the section '{section}' does not have the sigma_8 in [{COSMOLOGY}]. It must be in "
                "(Mpc/h)^3 against h/Mpc; and a module that rescales the spectrum must rescale this one"
            )
        return MassVariance(ln_sigma, slope, stated)


def _sigma_8(block: Any, section: str) -> float:
    _, wavenumber, power = block.get_grid(section, "z", "k_h", "p_k")
    return math.exp(top_hat_ln_sigma(wavenumber, power[:1], np.array([8.0]))[0].item())


def _cosmology(block: Any) -> Cosmology:
    values = {name: float(block[COSMOLOGY, name]) for name in NAMES if block.has_value(COSMOLOGY, name)}
    for quantity, spellings in SPELLINGS.items():
        if quantity != "amplitude" and values.keys().isdisjoint(spellings):
            raise InputError(
                f"[{COSMOLOGY}] lacks {next(iter(spellings))}; give it, or run the consistency module first"
            )
    return cosmology_from(values)
