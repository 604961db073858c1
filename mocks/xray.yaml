# The SPT-SZ survey with Megacam lensing and X-ray data, all three scatters correlated.
mock:
  like: mocks/spt_sz
analysis:
  ini: ini/spt_sz_2019.ini
  values:
    scatter_correlation.sz_lensing: -0.9 0.4 0.9
    scatter_correlation.sz_xray: -0.9 0.3 0.9
    scatter_correlation.lensing_xray: -0.9 -0.25 0.9
