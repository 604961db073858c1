"""Linear power spectra from CAMB 1.6 or 2."""

import math
from typing import NamedTuple

import numpy as np

from spt_des_likelihood.cosmology.grids import REDSHIFTS
from spt_des_likelihood.cosmology.parameters import CMB_TEMPERATURE_K, N_EFF, Cosmology
from spt_des_likelihood.cosmology.power.variance import MassVariance, ln_lagrangian_radii, top_hat_ln_sigma
from spt_des_likelihood.errors import ImpossiblePoint
from spt_des_likelihood.numerics.arrays import Floats

PIVOT_WAVENUMBER_PER_MPC = 0.05
_MAX_WAVENUMBER_PER_MPC = 6.0


class LinearSpectra(NamedTuple):
    """Linear spectra for A_s = 1, in Mpc^3 (no h)."""

    wavenumber: Floats  #: 1/Mpc, shape (k,)
    cdm_baryon: Floats  #: shape (redshifts, k)
    total_today: Floats  #: all matter at z = 0, shape (k,)

    def ln_sigma_8(self, h0: float) -> float:
        """ln of the rms contrast of all matter today, in spheres of radius 8 Mpc/h."""
        radius = np.array([8 / h0])
        return top_hat_ln_sigma(self.wavenumber, self.total_today[None], radius)[0].item()


def camb_mass_variance(cosmology: Cosmology) -> MassVariance:
    """sigma(M, z) for A_s = 1, from a run of CAMB."""
    spectra = linear_spectra(cosmology, REDSHIFTS)
    radii = np.exp(ln_lagrangian_radii(cosmology))
    ln_sigma, slope = top_hat_ln_sigma(spectra.wavenumber, spectra.cdm_baryon, radii)
    return MassVariance(ln_sigma, slope / 3, math.exp(spectra.ln_sigma_8(cosmology.h0)))


def linear_spectra(cosmology: Cosmology, redshifts: Floats) -> LinearSpectra:
    """Run CAMB for P(k) with A_s = 1, at `redshifts` that increase from exactly 0."""
    import camb  # slow to import, and the emulator does not need it

    nominal_a_s = 2e-9
    settings = camb.CAMBparams(WantCls=False, Want_CMB=False, DoLensing=False)
    try:
        settings.set_cosmology(
            H0=100 * cosmology.h0,
            ombh2=cosmology.ombh2,
            omch2=cosmology.omch2,
            omk=cosmology.omega_k,
            mnu=cosmology.mnu,
            num_massive_neutrinos=1 if cosmology.mnu > 0 else 0,
            nnu=N_EFF,
            TCMB=CMB_TEMPERATURE_K,
        )
        settings.set_dark_energy(w=cosmology.w, wa=cosmology.wa, dark_energy_model="ppf")
        settings.InitPower.set_params(As=nominal_a_s, ns=cosmology.n_s, pivot_scalar=PIVOT_WAVENUMBER_PER_MPC)
        settings.set_matter_power(
            redshifts=redshifts[::-1],
            kmax=_MAX_WAVENUMBER_PER_MPC,
            k_per_logint=0,
            accurate_massive_neutrino_transfers=True,
            silent=True,
        )
        # At CAMB's defaults sigma(1e16) is 0.05% off where the baryon fraction is high.
        settings.set_accuracy(AccuracyBoost=1.5, lAccuracyBoost=2)
        results = camb.get_results(settings)
    except (camb.CAMBError, camb.CAMBValueError) as error:
        raise ImpossiblePoint("CAMB cannot compute this cosmology") from error

    def spectrum(species: str) -> tuple[Floats, Floats]:
        wavenumber, _, power = results.get_linear_matter_power_spectrum(
            species, species, hubble_units=False, k_hunit=False
        )
        return wavenumber, power / nominal_a_s

    wavenumber, cdm_baryon = spectrum("delta_nonu")
    return LinearSpectra(wavenumber, cdm_baryon, spectrum("delta_tot")[1][0])
