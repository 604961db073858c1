name: spt_des_average_profiles
version: "0.1"
purpose: The likelihood of richness and of average matter profiles, given xi and redshift.
interface: spt_des_average_profiles.py
attribution: [The spt_des_likelihood developers]
cite:
  - "Singh et al., Galaxy cluster matter profiles: I. Self-similarity and mass calibration. Equation numbers refer to it."
  - "Bocquet et al., arXiv:2310.12213."
explanation: Eq. 39 and 41. It takes the place of the lensing and mass_calibration stages, with or without the abundance stage before it.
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
  follow_up:
    meaning: The measurements to use, with richness and des among them. The default is all that the dataset has.
    type: str
    default:
  bins:
    meaning: fine (Eq. 50), coarse (Eq. 52), or a YAML file of edges in redshift, richness and xi.
    type: str
    default: fine
  radial_bins:
    meaning: For each stack; 1 to 30.
    type: int
    default: 7
  radius_min:
    meaning: In Mpc/h. The default is the dataset's.
    type: real
    default:
  radius_max:
    meaning: In Mpc/h, and divided by 1 + z. The default is 3.2 for sources, and every annulus of binned profiles.
    type: real
    default:
  profile:
    meaning: A table of the model profile. The default is the miscentered NFW profile.
    type: str
    default:
  lensing_mass:
    meaning: interpolated, unbiased or power-law. It must be given with a profile.
    type: str
    default: interpolated
  stacking:
    meaning: fixed, or published to rebuild the stacks for every set of masses, which is biased.
    type: str
    default: fixed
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
  abundance:
    ln_rates:
      meaning: Each cluster's ln d2N / (dxi dz), with its field's area and richness cut.
      type: real 1d
  <relations>:
    <name>:
      meaning: The sections of the mass_calibration module, from sz_relation on. With a power-law lensing_mass, des_lensing is not read.
      type: real
  lensing_mass_relation:
    ln_amplitude:
      meaning: The mean ln(M_WL / M) at the pivot, Eq. 27. This section is for a power-law lensing_mass.
      type: real
    mass_slope:
      meaning: The mass trend of Eq. 27.
      type: real
    redshift_slope:
      meaning: The redshift trend of Eq. 27.
      type: real
    ln_variance:
      meaning: ln of the variance of ln M_WL at the pivot, Eq. 28.
      type: real
    variance_mass_slope:
      meaning: The mass trend of Eq. 28.
      type: real
    variance_redshift_slope:
      meaning: The redshift trend of Eq. 28.
      type: real
outputs:
  likelihoods:
    average_profiles_like:
      meaning: The log-likelihood.
      type: real
  average_profiles:
    cluster_terms:
      meaning: Each cluster's term for its richness and any follow-up but DES shear, in the catalogue's order.
      type: real 1d
    stack_terms:
      meaning: Each stack's term, ordered by redshift, richness and xi.
      type: real 1d
    residuals:
      meaning: The stacks less the model, whitened; radial_bins for each stack, and 0 for an empty bin.
      type: real 1d
