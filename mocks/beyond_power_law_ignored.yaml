# Must fail: the mocks of beyond_power_law.yaml, analysed as a power law.
mock:
  values:
    sz_relation.mass_curvature: 0.08
    sz_relation.mass_redshift_slope: -0.3
    sz_relation.scatter_mass_slope: -0.2
    sz_relation.scatter_redshift_slope: 0.4
    richness_relation.mass_curvature: -0.06
    richness_relation.scatter_mass_slope: -0.2
    richness_relation.outlier_fraction: 0.05
    richness_relation.outlier_shift: -0.8
    richness_relation.outlier_scatter: 0.5
analysis:
  ini: ini/mock.ini
