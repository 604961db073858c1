# An SPT-like survey for mocks, from the figures of Bocquet et al. (arXiv:2310.12213).
format: 1
mass_definition: 200c
redshift_range: [0.25, 1.79]
zeta_min: 1.0
richness_noise: lognormal
wise_redshift: 1.1
fields: fields.csv
richness_cuts: richness_cuts.csv
des_lensing:
  source_redshifts: des_source_redshifts.csv
  center: optical
  photo_z: dnf
  inner_radius: 0.5
