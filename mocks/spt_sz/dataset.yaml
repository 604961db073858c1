format: 1
mass_definition: 500c
redshift_range:
- 0.25
- 2.0
xi_max: 47.0
zeta_min: 2.0
richness_noise: lognormal
fields: fields.csv
pointed_lensing:
  megacam:
    concentration: diemer15_orig
    source_redshifts: megacam_source_redshifts.csv
    targets:
      count: 19
      redshift_range:
      - 0.28
      - 0.65
      radius_range:
      - 0.5
      - 1.75
      annuli: 8
      sources_per_arcmin2: 12.0
      shape_noise: 0.32
      bias: 0.938
      bias_error: 0.0562
      scatter: 0.214
      scatter_error: 0.04
      structure_noise: 63000000000000.0
      structure_noise_error: 7000000000000.0
    lenses: megacam_lenses.csv
    profiles: megacam_profiles.csv
measurements:
  xray:
    targets:
      count: 89
      redshift_range:
      - 0.25
      - 1.8
      relative_error: 0.16
    table: xray_measurements.csv
mock:
  seed: 0
  truth: truth.ini
  area_scale: 1.0
  shape_noise_scale: 1.0
clusters: clusters.csv
