"""Synthetic datasets, drawn from the model halo by halo."""
