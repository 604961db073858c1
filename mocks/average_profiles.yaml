# Source-level mocks, analysed by average profiles. Each truth is drawn from the prior, as in
# from_prior.yaml; the ranges are drawn in to keep the mocks near the real sample's size.
mock:
  truth: prior
  source_radius: 2.6
analysis:
  ini: ini/average_profiles.ini
  values:
    sz_relation.ln_amplitude: 0.25 0.55 0.85
    sz_relation.mass_slope: 1.35 1.7 2.05
    sz_relation.redshift_slope: -1.5 0.3 2.0
    sz_relation.scatter: 0.01 0.2 0.4
    richness_relation.ln_amplitude: 3.35 3.65 3.95
    richness_relation.mass_slope: 0.9 1.2 1.5
    richness_relation.redshift_slope: -1.3 -0.1 1.1
    richness_relation.scatter: 0.01 0.2 0.35
    wise_richness_relation.ln_amplitude: 3.8 4.27 4.8
    wise_richness_relation.mass_slope: 0.6 0.89 1.2
    wise_richness_relation.redshift_slope: -3.5 -2.1 -0.5
    wise_richness_relation.scatter: 0.05 0.13 0.35
