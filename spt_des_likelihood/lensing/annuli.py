"""The geometry of the annuli in which mocks average their shear."""

from spt_des_likelihood.numerics.arrays import Floats


def mean_radius(inner: Floats, outer: Floats) -> Floats:
    """Of sources spread evenly over each annulus, in the unit of its edges.

    <r> = (2 / 3) (outer^3 - inner^3) / (outer^2 - inner^2)
    """
    return 2 / 3 * (outer**3 - inner**3) / (outer**2 - inner**2)
