# Must fail: the analysis ignores the cluster members that dilute the mocks' shear.
analysis:
  ini: ini/mock.ini
  calibration:
    contamination:
      amplitude_offset: -50
