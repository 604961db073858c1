# Source-level mocks at one truth, analysed by average profiles. For the quick mode.
mock:
  source_radius: 2.6
analysis:
  ini: ini/average_profiles.ini
