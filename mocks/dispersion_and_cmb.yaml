# Velocity dispersions and CMB lensing beside richness and DES shear, with correlated scatters.
mock:
  like: mocks/more_follow_up
analysis:
  ini: ini/mock.ini
  options:
    pipeline.values: ini/values/dispersion_and_cmb.ini
