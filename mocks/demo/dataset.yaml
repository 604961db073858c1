format: 1
mass_definition: 200c
redshift_range:
- 0.25
- 1.79
zeta_min: 1.0
richness_noise: lognormal
wise_redshift: 1.1
fields: fields.csv
des_lensing:
  source_redshifts: des_source_redshifts.csv
  center: optical
  photo_z: dnf
  inner_radius: 0.5
  profiles: des_profiles.csv
mock:
  seed: 0
  truth: truth.ini
  area_scale: 1.0
  shape_noise_scale: 1.0
richness_cuts: richness_cuts.csv
clusters: clusters.csv
