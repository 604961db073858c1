# The built-in survey at the default truth, analysed as in Bocquet et al., Sec. VIII.
analysis:
  ini: ini/mock.ini
