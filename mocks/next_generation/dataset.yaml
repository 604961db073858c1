# A survey of about 100,000 clusters, on the scale of CMB-S4 with Euclid's lensing. Its figures are
# round numbers of our own, and the DES calibration stands in for one that does not exist yet.
format: 1
mass_definition: 200c
redshift_range: [0.15, 2.5]
zeta_min: 1.0
richness_noise: lognormal
wise_redshift: 1.1
fields: fields.csv
richness_cuts: richness_cuts.csv
des_lensing:
  source_redshifts: source_redshifts.csv
  center: optical
  photo_z: dnf
  inner_radius: 0.5
  mock_sources:
    per_arcmin2: 3.0
    shape_noise: 0.26
