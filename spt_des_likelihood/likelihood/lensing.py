"""The lensing model: the curves of all of a dataset's shear profiles, by the name of their follow-up."""

from collections.abc import Collection

from spt_des_likelihood.cosmology.background import Background
from spt_des_likelihood.dataset.catalogue import DES, Dataset
from spt_des_likelihood.lensing.pointed.pointed_curves import PointedCurves
from spt_des_likelihood.lensing.wide.wide_curves import WideCurves
from spt_des_likelihood.model.population import Parameters
from spt_des_likelihood.numerics.arrays import Floats


class LensingCurves:
    """For those kinds of shear that are among the names in `follow_up`."""

    def __init__(self, dataset: Dataset, follow_up: Collection[str], *, accuracy: float = 1.0) -> None:
        self.des = WideCurves(dataset, accuracy=accuracy) if DES in follow_up else None
        self.pointed = [
            PointedCurves(dataset, name, accuracy=accuracy) for name in dataset.pointed if name in follow_up
        ]

    def __call__(self, parameters: Parameters, background: Background) -> dict[str, Floats]:
        curves = {each.programme: each(parameters, background) for each in self.pointed}
        return curves | ({DES: self.des(background)} if self.des else {})
