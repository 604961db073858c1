# Must fail: the mocks' lensing masses are 10% higher than the analysis assumes.
mock:
  calibration:
    mass_bias:
      ln_bias: [0.053, 0.055, 0.062, 0.013]
analysis:
  ini: ini/mock.ini
