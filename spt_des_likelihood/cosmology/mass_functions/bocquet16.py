"""Bocquet et al. (2016), MNRAS 456, 2361."""

from spt_des_likelihood.cosmology.mass_functions.from_colossus import ColossusFit


class Bocquet16(ColossusFit):
    """Tinker's form, fitted to simulations with baryons, with a correction for each critical overdensity."""

    name = "bocquet16"
    definitions = ("200m", "200c", "500c")
