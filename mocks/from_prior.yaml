# Each truth is drawn from the prior, so that a correct analysis has exact coverage however the
# prior's edges cut the posterior. The edges that matter in mock.ini are kept: those of omega_m
# and of the scatters. The others are drawn in, to keep the mocks near the real sample's size.
mock:
  truth: prior
analysis:
  ini: ini/mock.ini
  values:
    cosmological_parameters.omega_m: 0.232 0.28 0.34
    cosmological_parameters.sigma_8: 0.75 0.83 0.91
    cosmological_parameters.h0: 0.62 0.7 0.78
    sz_relation.ln_amplitude: 0.35 0.65 0.95
    sz_relation.mass_slope: 1.4 1.63 1.9
    sz_relation.redshift_slope: -0.5 0.35 1.2
    richness_relation.ln_amplitude: 3.45 3.7 3.95
    richness_relation.mass_slope: 0.95 1.18 1.4
    richness_relation.scatter: 0.05 0.18 0.35
    wise_richness_relation.ln_amplitude: 3.8 4.27 4.8
    wise_richness_relation.mass_slope: 0.6 0.89 1.2
    wise_richness_relation.redshift_slope: -3.5 -2.1 -0.5
    wise_richness_relation.scatter: 0.05 0.13 0.35
