"""Fit and sample any posterior. Nothing here knows of clusters or of CosmoSIS."""
