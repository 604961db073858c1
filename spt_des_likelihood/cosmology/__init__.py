"""Distances, sigma(M, z) and the halo mass function."""
