"""Analyse many mocks, and test whether the results are unbiased."""
