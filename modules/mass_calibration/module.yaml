name: spt_des_mass_calibration
version: "0.1"
purpose: The cluster-by-cluster likelihood of richness and shear, given xi and redshift.
interface: spt_des_mass_calibration.py
attribution: [The spt_des_likelihood developers]
cite:
  - "Bocquet et al., arXiv:2310.12213. Equation numbers refer to it."
explanation: Eq. 56. It works with or without the abundance stage before it.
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
  integrator:
    meaning: quadrature, or monte-carlo for the scheme of Eq. 59 and 60.
    type: str
    default: quadrature
  seed:
    meaning: For monte-carlo.
    type: int
    default: 0
  follow_up:
    meaning: Any of richness, des, xray and the lensing programmes. The default is all that the dataset has.
    type: str
    default:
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
  cluster_mass_function:
    ln_dndlnm:
      meaning: ln(dn/dln M) in (h/Mpc)^3, on mass_variance/m_h by mass_variance/z.
      type: real 2d
  cluster_lensing:
    des:
      meaning: For each lensed cluster, ln P(g_t | M_WL) in the form that likelihood.curves.ln_shear_likelihood evaluates.
      type: real 2d
    hst:
      meaning: The same for each programme of pointed lensing, under its own name, with its structure noise.
      type: real 2d
  abundance:
    ln_rates:
      meaning: Each cluster's ln d2N / (dxi dz), with its field's area and richness cut.
      type: real 1d
  sz_relation:
    ln_amplitude:
      meaning: ln A in Eq. 41.
      type: real
    mass_slope:
      meaning: B in Eq. 41.
      type: real
    redshift_slope:
      meaning: C in Eq. 41.
      type: real
    scatter:
      meaning: The intrinsic scatter in ln zeta.
      type: real
  survey_depth:
    <survey>:
      meaning: Multiplies the SZ amplitude in that survey's fields. The default is 1.
      type: real
  richness_relation:
    ln_amplitude:
      meaning: ln A in Eq. 44.
      type: real
    mass_slope:
      meaning: B in Eq. 44.
      type: real
    redshift_slope:
      meaning: C in Eq. 44.
      type: real
    scatter:
      meaning: The intrinsic scatter in ln richness.
      type: real
  wise_richness_relation:
    ln_amplitude:
      meaning: ln A in Eq. 44, from wise_redshift up.
      type: real
    mass_slope:
      meaning: B in Eq. 44, from wise_redshift up.
      type: real
    redshift_slope:
      meaning: C in Eq. 44, from wise_redshift up.
      type: real
    scatter:
      meaning: The intrinsic scatter in ln richness.
      type: real
  scatter_correlation:
    sz_richness:
      meaning: A correlation of Eq. 46. The default is 0.
      type: real
    sz_lensing:
      meaning: A correlation of Eq. 46. The default is 0.
      type: real
    lensing_richness:
      meaning: A correlation of Eq. 46. The default is 0.
      type: real
  des_lensing:
    bias_1:
      meaning: The first component of the mass bias, in standard deviations.
      type: real
    bias_2:
      meaning: The second component of the mass bias, in standard deviations.
      type: real
    bias_slope:
      meaning: The mass slope of the bias, in standard deviations.
      type: real
    scatter:
      meaning: The log-variance of ln M_WL, in standard deviations.
      type: real
    scatter_slope:
      meaning: The mass slope of that, in standard deviations.
      type: real
  <programme>_lensing:
    bias:
      meaning: Moves each cluster's M_WL / M, in standard deviations.
      type: real
    scatter:
      meaning: Moves each cluster's scatter in ln M_WL, in standard deviations.
      type: real
  xray_relation:
    amplitude:
      meaning: With mass_slope, redshift_slope, scatter and aperture_slope, the Y_X relation of docs/model.md.
      type: real
outputs:
  likelihoods:
    mass_calibration_like:
      meaning: The log-likelihood.
      type: real
  mass_calibration:
    cluster_terms:
      meaning: Each cluster's share, in the catalogue's order.
      type: real 1d
