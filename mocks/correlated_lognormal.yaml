# Correlated scatter and lognormal richness noise, with all the parameters of lcdm.ini tested.
mock:
  richness_noise: lognormal
analysis:
  ini: ini/lcdm.ini
  values:
    scatter_correlation.sz_richness: -0.5 0.35 0.5
    scatter_correlation.sz_lensing: -0.5 -0.3 0.5
    scatter_correlation.lensing_richness: -0.5 0.25 0.5
