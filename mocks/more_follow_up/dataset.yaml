# The survey of mocks/demo, with velocity dispersions and CMB lensing in place of HST. For mocks only.
format: 1
mass_definition: 200c
redshift_range: [0.25, 1.79]
zeta_min: 1.0
wise_redshift: 1.1
fields: ../demo/fields.csv
richness_cuts: ../demo/richness_cuts.csv
des_lensing:
  source_redshifts: ../demo/des_source_redshifts.csv
  center: optical
  photo_z: dnf
  inner_radius: 0.5
measurements:
  dispersion:
    targets: {count: 100, redshift_range: [0.25, 1.2], relative_error: 0.12}
  cmb:
    targets: {count: 600, redshift_range: [0.25, 1.79], relative_error: 1.5}
