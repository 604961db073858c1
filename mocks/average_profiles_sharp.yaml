# As average_profiles_fiducial.yaml, with a shape noise of 0.05. The unknown masses then dominate the errors.
mock:
  source_radius: 2.6
  shape_noise_scale: 0.16667
analysis:
  ini: ini/average_profiles.ini
