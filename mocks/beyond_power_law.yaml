# Curved relations, running scatter and richness outliers, with all of their parameters tested.
analysis:
  ini: ini/mock.ini
  values:
    sz_relation.mass_curvature: -0.3 0.08 0.3
    sz_relation.mass_redshift_slope: -1.5 -0.3 1.5
    sz_relation.scatter_mass_slope: -0.6 -0.2 0.6
    sz_relation.scatter_redshift_slope: -2 0.4 2
    richness_relation.mass_curvature: -0.3 -0.06 0.3
    richness_relation.scatter_mass_slope: -0.6 -0.2 0.6
    richness_relation.outlier_fraction: 0 0.05 0.3
    richness_relation.outlier_shift: -2 -0.8 1
    richness_relation.outlier_scatter: 0 0.5 1
