name: spt_des_lensing
version: "0.1"
purpose: The likelihood of each shear profile as a function of its lensing mass.
interface: spt_des_lensing.py
attribution: [The spt_des_likelihood developers]
cite:
  - "Bocquet et al., arXiv:2310.12213. Equation numbers refer to it."
explanation: Eq. 57 for an NFW halo with miscentering, member contamination and tomographic source bins, and the same for pointed lensing. It does nothing if the dataset has no shear.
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
  <programme>_lensing:
    structure_noise:
      meaning: Moves each cluster's structure noise, in standard deviations. The default is 0.
      type: real
outputs:
  cluster_lensing:
    des:
      meaning: For each lensed cluster, ln P(g_t | M_WL) in the form that likelihood.curves.ln_shear_likelihood evaluates.
      type: real 2d
    hst:
      meaning: The same for each programme of pointed lensing, under its own name, with its structure noise.
      type: real 2d
