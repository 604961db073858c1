# Must fail: the stacks are rebuilt for every set of masses, as Singh et al. do.
mock:
  source_radius: 2.6
analysis:
  ini: ini/average_profiles.ini
  options:
    average_profiles.stacking: published
