"""The share of lensing sources that are really cluster members, and so carry no shear."""

import numpy as np

from spt_des_likelihood.dataset.calibration import Contamination
from spt_des_likelihood.lensing.nfw import Radius, shapes
from spt_des_likelihood.lensing.wide.miscentering import PIVOT_RICHNESS
from spt_des_likelihood.numerics.arrays import Floats


def member_fraction(
    model: Contamination, *, radius: Floats, redshift: Floats, richness: Floats, miscentering_radius: Floats
) -> Floats:
    """f_cl = A / (1 + A), at radii R in Mpc/h in the fiducial cosmology (B Eq. 19 to 22).

    A = Sigma(R) / Sigma(1) (richness / 60)^richness_slope exp(amplitude_offset + bumps in redshift).
    Sigma is NFW, flat inside the miscentering radius. `Contamination` gives r_s and the bumps.
    """
    inverse_scale = 10**model.log_concentration / np.cbrt(richness / PIVOT_RICHNESS)
    inverse_scale_radius = Radius(inverse_scale, np.log(inverse_scale))

    def profile(at: Floats | float) -> Floats:
        flattened = np.maximum(at, miscentering_radius)
        return shapes(Radius(flattened, np.log(flattened)), inverse_scale_radius).surface

    separation = np.subtract.outer(redshift, model.redshifts) / model.correlation_length
    evolution = np.exp(model.amplitude_offset + np.exp(-0.5 * separation**2) @ model.amplitudes)
    members = profile(radius) / profile(1.0) * evolution * (richness / PIVOT_RICHNESS) ** model.richness_slope
    return members / (1 + members)
