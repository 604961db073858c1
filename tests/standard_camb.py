"""A stand-in for the standard library's camb module: CAMB's results, in that module's sections and units."""

import functools

import camb
import numpy as np
from cosmosis.datablock import option_section

COSMOLOGY = "cosmological_parameters"
DEFAULTS = {"kmin": 1e-5, "nk": 200, "length_unit": 1.0, "rescale": 1.0}


def setup(options):
    return DEFAULTS | {name: options[section, name] for section, name in options.keys(option_section)}


@functools.cache
def solve(omega_m, log1e10as, h0, mnu, ombh2, n_s, w):
    settings = camb.CAMBparams(WantCls=False, DoLensing=False)
    omch2 = omega_m * h0**2 - ombh2 - mnu * (3.044 / 3) ** 0.75 / 94.064
    settings.set_cosmology(
        H0=100 * h0, ombh2=ombh2, omch2=omch2, mnu=mnu, num_massive_neutrinos=int(mnu > 0), nnu=3.044
    )
    settings.set_dark_energy(w=w)
    settings.InitPower.set_params(As=1e-10 * np.exp(log1e10as), ns=n_s)
    settings.set_matter_power(
        redshifts=np.linspace(3, 0, 31), kmax=10, accurate_massive_neutrino_transfers=True, silent=True
    )
    settings.set_accuracy(AccuracyBoost=1.5, lAccuracyBoost=2)  # as ours, so that only the handover differs
    return camb.get_results(settings)


def execute(block, options):
    names = ("omega_m", "log1e10as", "h0", "mnu", "ombh2", "n_s", "w")
    results = solve(*(block[COSMOLOGY, name] for name in names))
    block[COSMOLOGY, "sigma_8"] = results.get_sigma8_0() * options["rescale"]
    block["distances", "z"] = redshift = np.linspace(0, options["zmax_background"], options["nz_background"])
    block["distances", "d_m"] = (
        results.angular_diameter_distance(redshift) * (1 + redshift) * options["length_unit"]
    )
    block["distances", "h"] = results.h_of_z(redshift)
    redshift = np.linspace(options["zmin"], options["zmax"], options["nz"])
    wavenumber = np.geomspace(options["kmin"], options["kmax"], options["nk"])
    for species in options["power_spectra"].split():
        power = results.get_matter_power_interpolator(nonlinear=False, var1=species, var2=species)
        section = {"delta_tot": "matter_power_lin", "delta_nonu": "cdm_baryon_power_lin"}[species]
        block.put_grid(
            section,
            "z",
            redshift,
            "k_h",
            wavenumber,
            "p_k",
            power.P(redshift, np.maximum(wavenumber, power.kmin)),
        )
    return 0
