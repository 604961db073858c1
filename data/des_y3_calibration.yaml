# The DES Y3 cluster-lensing calibration: Tables 2 to 4 of Bocquet et al. (arXiv:2310.12213),
# and Table 3 of Singh et al., "Galaxy cluster matter profiles: I".
# Each entry has the layout of the same part of a dataset's own calibration file.

# Table 2, by centre.
miscentering:
  optical: {rho: 0.89, sigma_0: 0.007, sigma_1: 0.182}
  sz: {rho: 0.88, sigma_0: 0.007, sigma_1: 0.174, kappa: 0.92}

# Table 3, by centre and photo-z code.
contamination:
  optical dnf:
    redshifts: [0.2, 0.28, 0.36, 0.44, 0.52, 0.6, 0.68, 0.76, 0.84, 0.92, 1.0]
    amplitudes: [-1.08, 0.13, 1.26, -0.15, -0.33, 1.27, 0.85, -0.37, -0.06, 0.81, 1.04]
    amplitude_offset: -3.69
    correlation_length: 0.1018
    log_concentration: 0.504
    richness_slope: 0.730
  optical bpz:
    redshifts: [0.2, 0.28, 0.36, 0.44, 0.52, 0.6, 0.68, 0.76, 0.84, 0.92, 1.0]
    amplitudes: [-0.69, 0.33, 1.22, 0.08, -0.23, 1.25, 1.02, -0.38, -0.16, 0.83, 0.94]
    amplitude_offset: -3.87
    correlation_length: 0.1048
    log_concentration: 0.652
    richness_slope: 0.773
  sz dnf:
    redshifts: [0.2, 0.28, 0.36, 0.44, 0.52, 0.6, 0.68, 0.76, 0.84, 0.92, 1.0]
    amplitudes: [-1.14, 0.26, 1.23, -0.17, -0.23, 1.25, 0.87, -0.32, -0.09, 0.85, 1.21]
    amplitude_offset: -3.74
    correlation_length: 0.1021
    log_concentration: 0.545
    richness_slope: 0.703
  sz bpz:
    redshifts: [0.2, 0.28, 0.36, 0.44, 0.52, 0.6, 0.68, 0.76, 0.84, 0.92, 1.0]
    amplitudes: [-0.66, 0.47, 1.24, 0.06, -0.11, 1.26, 1.02, -0.28, -0.08, 0.77, 0.86]
    amplitude_offset: -4.02
    correlation_length: 0.1065
    log_concentration: 0.676
    richness_slope: 0.750

# Table 3 of Singh et al., by centre, photo-z code and source bin.
contamination_by_bin:
  optical dnf:
    "2":
      redshifts: [0.2, 0.28, 0.36, 0.44, 0.52, 0.6, 0.68, 0.76, 0.84, 0.92, 1.0]
      amplitudes: [0.12, 0.19, 0.29, 0.42, 0.53, 0.62, 0.68, 0.72, 0.74, 0.75, 0.75]
      amplitude_offset: -4.9
      correlation_length: 0.27
      log_concentration: 0.44
      richness_slope: 0.78
    "3":
      redshifts: [0.2, 0.28, 0.36, 0.44, 0.52, 0.6, 0.68, 0.76, 0.84, 0.92, 1.0]
      amplitudes: [-0.326, -0.220, -0.010, 0.307, 0.640, 0.867, 0.877, 0.694, 0.441, 0.238, 0.133]
      amplitude_offset: -4.61
      correlation_length: 0.18
      log_concentration: 0.51
      richness_slope: 0.6
    "4":
      redshifts: [0.2, 0.28, 0.36, 0.44, 0.52, 0.6, 0.68, 0.76, 0.84, 0.92, 1.0]
      amplitudes: [0.16, 0.16, 0.17, 0.18, 0.19, 0.19, 0.20, 0.21, 0.22, 0.22, 0.23]
      amplitude_offset: -4.76
      correlation_length: 0.49
      log_concentration: 0.26
      richness_slope: 0.53

# Table 4, by centre, photo-z code and inner radius.
mass_bias:
  optical dnf 0.5:
    redshifts: [0.252, 0.470, 0.783, 0.963]
    ln_bias: [-0.042, -0.040, -0.033, -0.082]
    bias_error_1: [-0.006, -0.014, -0.052, -0.112]
    bias_error_2: [0.008, 0.015, 0.017, -0.010]
    mass_slope: 1.029
    mass_slope_error: 0.006
    ln_variance: [-3.115, -3.074, -2.846, -1.945]
    ln_variance_error: [0.044, 0.048, 0.060, 0.101]
    variance_slope: -0.226
    variance_slope_error: 0.040
  optical bpz 0.5:
    redshifts: [0.252, 0.470, 0.783, 0.963]
    ln_bias: [-0.044, -0.046, -0.038, -0.089]
    bias_error_1: [-0.005, -0.013, -0.054, -0.114]
    bias_error_2: [0.008, 0.016, 0.014, -0.009]
    mass_slope: 1.027
    mass_slope_error: 0.007
    ln_variance: [-3.112, -3.071, -2.847, -1.952]
    ln_variance_error: [0.042, 0.046, 0.057, 0.104]
    variance_slope: -0.239
    variance_slope_error: 0.041
  optical dnf 0.8:
    redshifts: [0.252, 0.470, 0.783, 0.963]
    ln_bias: [-0.055, -0.058, -0.083, -0.163]
    bias_error_1: [-0.005, -0.013, -0.055, -0.115]
    bias_error_2: [0.008, 0.013, 0.015, -0.009]
    mass_slope: 1.049
    mass_slope_error: 0.007
    ln_variance: [-2.892, -2.840, -2.427, -1.378]
    ln_variance_error: [0.034, 0.035, 0.048, 0.086]
    variance_slope: -0.590
    variance_slope_error: 0.043
  optical bpz 0.8:
    redshifts: [0.252, 0.470, 0.783, 0.963]
    ln_bias: [-0.056, -0.061, -0.075, -0.145]
    bias_error_1: [-0.005, -0.012, -0.051, -0.105]
    bias_error_2: [0.007, 0.015, 0.013, -0.008]
    mass_slope: 1.047
    mass_slope_error: 0.007
    ln_variance: [-2.888, -2.833, -2.429, -1.393]
    ln_variance_error: [0.034, 0.034, 0.047, 0.084]
    variance_slope: -0.595
    variance_slope_error: 0.043
  sz dnf 0.5:
    redshifts: [0.252, 0.470, 0.783, 0.963]
    ln_bias: [-0.007, 0.005, 0.025, -0.015]
    bias_error_1: [-0.006, -0.013, -0.053, -0.120]
    bias_error_2: [-0.009, -0.015, -0.019, 0.010]
    mass_slope: 0.995
    mass_slope_error: 0.008
    ln_variance: [-3.040, -2.980, -2.711, -1.842]
    ln_variance_error: [0.047, 0.056, 0.072, 0.102]
    variance_slope: -0.302
    variance_slope_error: 0.043
  sz bpz 0.5:
    redshifts: [0.252, 0.470, 0.783, 0.963]
    ln_bias: [-0.009, -0.002, 0.024, -0.012]
    bias_error_1: [-0.006, -0.013, -0.052, -0.110]
    bias_error_2: [0.010, 0.016, 0.014, -0.009]
    mass_slope: 0.993
    mass_slope_error: 0.008
    ln_variance: [-3.038, -2.976, -2.709, -1.877]
    ln_variance_error: [0.049, 0.054, 0.074, 0.101]
    variance_slope: -0.315
    variance_slope_error: 0.044
  sz dnf 0.8:
    redshifts: [0.252, 0.470, 0.783, 0.963]
    ln_bias: [-0.022, -0.017, -0.018, -0.088]
    bias_error_1: [-0.005, -0.013, -0.052, -0.110]
    bias_error_2: [0.007, 0.013, 0.016, -0.009]
    mass_slope: 1.017
    mass_slope_error: 0.007
    ln_variance: [-2.872, -2.817, -2.418, -1.370]
    ln_variance_error: [0.034, 0.035, 0.047, 0.089]
    variance_slope: -0.601
    variance_slope_error: 0.043
  sz bpz 0.8:
    redshifts: [0.252, 0.470, 0.783, 0.963]
    ln_bias: [-0.022, -0.018, -0.014, -0.074]
    bias_error_1: [-0.005, -0.011, -0.051, -0.104]
    bias_error_2: [0.008, 0.014, 0.012, -0.008]
    mass_slope: 1.015
    mass_slope_error: 0.007
    ln_variance: [-2.871, -2.814, -2.421, -1.383]
    ln_variance_error: [0.034, 0.034, 0.048, 0.085]
    variance_slope: -0.606
    variance_slope_error: 0.043
