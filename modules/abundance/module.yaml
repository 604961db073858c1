name: spt_des_abundance
version: "0.1"
purpose: The Poisson likelihood of the clusters in xi and redshift.
interface: spt_des_abundance.py
attribution: [The spt_des_likelihood developers]
cite:
  - "Bocquet et al., arXiv:2310.12213. Equation numbers refer to it."
explanation: The first two terms of Eq. 55, with each field's SZ and richness selection.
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
  save_grids:
    meaning: Also write each field's d2N / (dxi dz), Eq. 58. Too slow for chains.
    type: bool
    default: F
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
outputs:
  likelihoods:
    abundance_like:
      meaning: The log-likelihood.
      type: real
  abundance:
    expected_count:
      meaning: The expected number of clusters.
      type: real
    field_counts:
      meaning: The same for each field.
      type: real 1d
    ln_rates:
      meaning: Each cluster's ln d2N / (dxi dz), with its field's area and richness cut.
      type: real 1d
  abundance_grids:
    z:
      meaning: With save_grids. The redshifts.
      type: real 1d
    field_<n>:
      meaning: The name of field n, counted from 0.
      type: str
    xi_<n>:
      meaning: From the field's xi_min to 20 times that.
      type: real 1d
    d2n_dxi_dz_<n>:
      meaning: On xi_<n> by z, with the field's area and richness cut.
      type: real 2d
