# The survey of Bocquet et al. (2019): its published fields, selection and Megacam calibration.
# The source redshifts and the other keys of `targets` are rough likenesses, for mocks.
format: 1
mass_definition: 500c
redshift_range: [0.25, 2.0]
xi_max: 47
zeta_min: 2.0
fields: fields.csv
pointed_lensing:
  megacam:
    concentration: diemer15_orig
    source_redshifts: megacam_source_redshifts.csv
    targets:
      count: 19
      redshift_range: [0.28, 0.65]
      radius_range: [0.5, 1.75]
      annuli: 8
      sources_per_arcmin2: 12
      shape_noise: 0.32
      bias: 0.938
      bias_error: 0.0562
      scatter: 0.214
      scatter_error: 0.04
      structure_noise: 6.3e+13
      structure_noise_error: 7.0e+12
measurements:
  xray:
    targets:
      count: 89
      redshift_range: [0.25, 1.8]
      relative_error: 0.16
