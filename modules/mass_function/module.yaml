name: spt_des_mass_function
version: "0.1"
purpose: The halo mass function of Tinker et al. (2008).
interface: spt_des_mass_function.py
attribution: [The spt_des_likelihood developers]
cite:
  - "Bocquet et al., arXiv:2310.12213. Equation numbers refer to it."
explanation: For CDM and baryons, in the dataset's mass definition. Another module may take its place by writing the same output.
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
inputs:
  cluster_distances:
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
  mass_function:
    ln_amplitude:
      meaning: Added to ln(dn/dln M). The default is 0.
      type: real
    mass_slope:
      meaning: Times ln(M / 3e14), added to ln(dn/dln M). The default is 0.
      type: real
  growth:
    amplitude_<n>:
      meaning: Multiplies sigma(M, z) in the nth bin of growth_edges. The default is 1.
      type: real
outputs:
  growth:
    sigma_8_<n>:
      meaning: sigma_8(z) in the middle of the nth bin.
      type: real
  cluster_mass_function:
    ln_dndlnm:
      meaning: ln(dn/dln M) in (h/Mpc)^3, on mass_variance/m_h by mass_variance/z.
      type: real 2d
    growth_edges:
      meaning: With growth bins, the redshifts between them. ln_dndlnm then has one table for each, side by side.
      type: real 1d
