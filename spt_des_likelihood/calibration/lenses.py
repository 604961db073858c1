"""Which clusters a step can use, and an account of those that it cannot."""

import numpy as np

from spt_des_likelihood.calibration.inputs import StepInput
from spt_des_likelihood.calibration.step import Columns
from spt_des_likelihood.cosmology.background import fiducial_radius
from spt_des_likelihood.dataset.catalogue import Clusters
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.numerics.arrays import Floats, Integers, Mask, select_rows
from spt_des_likelihood.numerics.sphere import Positions

#: B Sec. IV.3: an optical centre is not trusted where more than this is masked within 1 arcmin.
MAX_MASKED_FRACTION = 1 / 3
CENTRE_COLUMNS = {"sz": ("ra_deg", "dec_deg"), "optical": ("optical_ra_deg", "optical_dec_deg")}


def centres_of(clusters: Clusters, center: str) -> Positions:
    """Each cluster's "sz" or "optical" centre, which is NaN if it was not measured."""
    return Positions(*(np.radians(getattr(clusters, name)) for name in CENTRE_COLUMNS[center]))


def fiducial_distance(redshift: Floats) -> Floats:
    """The fiducial cosmology's D_A in Mpc/h, which turns radians into the papers' radii."""
    return fiducial_radius(np.degrees(60.0), redshift)


class Selection:
    """The clusters still in use, and the first reason for leaving out each of the others."""

    def __init__(self, start: StepInput) -> None:
        self._all, self._source = start.dataset.clusters, start.path
        self._reason = np.full(len(self._all.name), "", dtype=object)

    @property
    def rows(self) -> Integers:
        return np.flatnonzero(self._reason == "")

    @property
    def clusters(self) -> Clusters:
        return select_rows(self._all, self.rows)

    def leave_out(self, unfit: Mask, reason: str) -> None:
        """`unfit` has an entry for each cluster still in use."""
        self._reason[self.rows[unfit]] = reason
        if not len(self.rows):
            raise InputError(f"{self._source}: no cluster can be used. {' '.join(self.notes())}")

    def need(self, *columns: str) -> None:
        """Leave out the clusters that lack a value in any of these columns."""
        for name in columns:
            self.leave_out(np.isnan(getattr(self.clusters, name)), f"no '{name}'")

    def need_centre(self, center: str, max_masked: float) -> None:
        """Keep the SZ centres that have a core radius, or the optical ones that are masked little enough."""
        if not 0 <= max_masked <= 1:
            raise InputError(f"the largest masked fraction is {max_masked:g}; it must be from 0 to 1")
        self.need(*CENTRE_COLUMNS[center])
        if center == "sz":
            self.need("theta_core_arcmin")
        else:
            self.leave_out(self.clusters.masked_fraction > max_masked, f"over {max_masked:.0%} masked")

    def notes(self) -> list[str]:
        groups = {why: self._all.name[self._reason == why] for why in dict.fromkeys(self._reason) if why}
        return [
            f"Left out, {why}: {len(names)} ({', '.join(names[:3])}{', ...' * (len(names) > 3)})."
            for why, names in groups.items()
        ]

    def table(self) -> Columns:
        left_out = self._reason != ""
        return {"cluster": self._all.name[left_out], "reason": self._reason[left_out]}
