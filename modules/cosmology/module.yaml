name: spt_des_cosmology
version: "0.1"
purpose: Distances and the mass variance sigma(M, z).
interface: spt_des_cosmology.py
attribution: [The spt_des_likelihood developers]
cite:
  - "Bocquet et al., arXiv:2310.12213. Equation numbers refer to it."
explanation: Flat or curved w0-wa cosmology with one massive neutrino species. The emulator covers flat models only.
params:
  dataset:
    meaning: The dataset's folder. Set it in [DEFAULT].
    type: str
    default:
  blinding_key:
    meaning: The file of the key that blinds the run. Set it in [DEFAULT].
    type: str
    default:
  <variant>:
    meaning: Any of the variants in docs/options.md, such as xi_min or richness_noise. Set it in [DEFAULT].
    type: str
    default:
  accuracy:
    meaning: Multiplies every quadrature order; 1 to 4. Set it in [DEFAULT].
    type: real
    default: 1
  power:
    meaning: emulator, or camb for the exact spectrum.
    type: str
    default: emulator
inputs:
  cosmological_parameters:
    omega_m:
      meaning: All matter, neutrinos included. Or ommh2, omch2 or omega_c.
      type: real
    h0:
      meaning: H0 / (100 km/s/Mpc). Or hubble.
      type: real
    ombh2:
      meaning: The baryon density. Or omega_b.
      type: real
    mnu:
      meaning: The neutrino mass in eV. Or omnuh2 or omega_nu.
      type: real
    n_s:
      meaning: The spectral index.
      type: real
    sigma_8:
      meaning: The amplitude. Or log1e10as or a_s.
      type: real
    w:
      meaning: The default is -1.
      type: real
    wa:
      meaning: The default is 0.
      type: real
    omega_k:
      meaning: The default is 0.
      type: real
outputs:
  cosmological_parameters:
    sigma_8:
      meaning: Of all matter today, unless it was given.
      type: real
    s_8:
      meaning: sigma_8 sqrt(omega_m / 0.3).
      type: real
    log1e10as:
      meaning: ln(1e10 A_s), unless it was given.
      type: real
    omega_m:
      meaning: Unless it was given.
      type: real
  cluster_distances:
    z:
      meaning: Chebyshev nodes in ln(1 + z), from 0 to 10.
      type: real 1d
    d_m_h:
      meaning: Comoving transverse distance, in Mpc/h.
      type: real 1d
    ln_e:
      meaning: ln(H / H0).
      type: real 1d
    omega_k:
      meaning: The curvature parameter.
      type: real
    h0:
      meaning: H0 / (100 km/s/Mpc).
      type: real
  mass_variance:
    m_h:
      meaning: Chebyshev nodes in ln M, from 1e13 to 1e16 Msun/h.
      type: real 1d
    z:
      meaning: Chebyshev nodes in ln(1 + z), from 0 to 3.
      type: real 1d
    ln_sigma:
      meaning: ln sigma(M, z) of CDM and baryons, on m_h by z.
      type: real 2d
    dlnsigma_dlnm:
      meaning: Its slope in ln M, on the same grid.
      type: real 2d
    sigma_8:
      meaning: The normalisation of ln_sigma.
      type: real
    omega_m:
      meaning: The density parameter of all matter.
      type: real
    omega_cb:
      meaning: The density parameter of CDM and baryons.
      type: real
