"""Numerical tools that know no cosmology."""
