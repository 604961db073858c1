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
pointed_lensing:
  hst:
    concentration: diemer19
    source_redshifts: hst_source_redshifts.csv
    targets:
      count: 39
      redshift_range: [0.6, 1.7]
      radius_range: [0.35, 1.05]
      annuli: 10
      sources_per_arcmin2: 10
      shape_noise: 0.3
      bias: 0.8
      bias_error: 0.1
      scatter: 0.38
      scatter_error: 0.04
      structure_noise: 8.0e+13
