"""Measure a dataset's lensing inputs from a source catalogue, cluster centres and mass maps."""
