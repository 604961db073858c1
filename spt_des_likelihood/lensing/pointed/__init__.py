"""Lensing by deep pointings at chosen clusters, as with HST or Megacam."""
