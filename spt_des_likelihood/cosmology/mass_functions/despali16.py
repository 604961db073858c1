"""Despali et al. (2016), MNRAS 456, 2486."""

from spt_des_likelihood.cosmology.mass_functions.from_colossus import ColossusFit


class Despali16(ColossusFit):
    """f = 2 A sqrt(v / 2 pi) exp(-v / 2) (1 + v^-p), with v = a (delta_c / sigma)^2.

    A, a and p are polynomials in the logarithm of the overdensity over the virial one.
    """

    name = "despali16"
    overdensities = (200, 3200)
