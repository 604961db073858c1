"""Two ways to compare stacks with the model: built once, or anew for every set of masses."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import roots_hermitenorm

from spt_des_likelihood.cosmology.background import Background
from spt_des_likelihood.integration.moments import Moments
from spt_des_likelihood.lensing.wide.matter_profile import ProfileGrid, ProfileShear
from spt_des_likelihood.likelihood.stacked.estimator import AnnulusWeights, Rings, StackedAnnuli
from spt_des_likelihood.likelihood.stacked.marginal import Members, Nodes, StackFit, marginalised
from spt_des_likelihood.numerics.arrays import Floats, Integers


@dataclass(eq=False)
class Stacks(ABC):
    """The lenses of `annuli`, each in its `stack`, and the radial bins of each stack."""

    annuli: StackedAnnuli
    stack: Integers
    weighting: AnnulusWeights
    table: ProfileGrid | None
    rings: Rings
    accuracy: float = 1.0

    def __post_init__(self) -> None:
        #: As measured with the given `weighting`.
        self.profiles = self.annuli.average(self.weighting, self.stack, self.rings)

    @abstractmethod
    def __call__(self, background: Background, masses: Moments) -> StackFit:
        """The stacks against the model, given the `masses` ln(M_WL / PIVOT_MASS) of the lenses."""

    def _use(self, rows: Integers, shear: Floats, variance: Floats, response: Floats) -> None:
        """Take these data, measured at the lenses and angles of the annuli in `rows`."""
        first_annulus = np.append(0, np.cumsum(np.bincount(self.annuli.lens[rows])))
        self._members = Members(self.stack, first_annulus, shear, variance, self.profiles.value.shape)
        self._predict = ProfileShear(self.table, self.annuli.model, rows, response)


class FixedStacks(Stacks):
    """The weights and radial bins never change, so each stack is a fixed statistic with a true likelihood."""

    def __post_init__(self) -> None:
        super().__post_init__()
        # With fixed weights, the source bins of an annulus can be summed here and now.
        annuli, coefficient = self.annuli, self.weighting.coefficient / self.weighting.coefficient.max()
        is_new_angle = np.diff(annuli.model.angle, prepend=0) != 0
        rows = np.flatnonzero(np.diff(annuli.lens, prepend=-1) | is_new_angle)
        self._use(
            rows,
            np.add.reduceat(coefficient * annuli.profiles.g_t, rows),
            np.add.reduceat((coefficient * annuli.profiles.g_t_error) ** 2, rows),
            np.add.reduceat(coefficient * annuli.model.response, rows, axis=1),
        )
        deviates, weights = roots_hermitenorm(math.ceil(3 * self.accuracy))
        self._deviates = deviates[:, None]
        probability = np.outer(weights / weights.sum(), np.ones(len(self.stack)))
        ring = self.rings.of(self.weighting.ln_radius[rows], self.stack[annuli.lens[rows]])
        self._coefficient = np.ones(len(rows))
        self._nodes = probability, np.ones_like(probability), np.tile(ring, (len(deviates), 1))

    def __call__(self, background: Background, masses: Moments) -> StackFit:
        # Gauss-Hermite nodes, bent to the posterior's skewness by the Cornish-Fisher expansion.
        bend = masses.skewness / 6
        deviates = np.sqrt(1 - 2 * bend * bend) * self._deviates + bend * (self._deviates**2 - 1)
        shear = self._predict(self.annuli.model.geometry(background), masses.mean + masses.width * deviates)
        return marginalised(self._members, self._coefficient, Nodes(*self._nodes, shear), 0.0)


class PublishedStacks(Stacks):
    """The weights and radial bins follow each trial mass and the cosmology, as in S Eq. 18 and 40.

    A lens's masses are sampled where its R200c spans fixed angles. No annulus then changes its radial
    bin as the parameters move; only the nodes' probabilities do, and the likelihood is smooth.
    """

    #: The nodes' spacing in ln M_WL, and how far they reach from the posterior's mean.
    _STEP, _REACH = 0.06, 2.1
    #: Of a stack's mean noise variance, added to each bin's. One that the masses rarely fill then fades out.
    _NOISE_FLOOR = 1e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        data, self._step = self.annuli.profiles, self._STEP / self.accuracy
        self._use(np.arange(len(data.g_t)), data.g_t, data.g_t_error**2, self.annuli.model.response)
        half = math.ceil(self._REACH / self._step)
        self._offsets = np.arange(-half, half + 1)[:, None]

    def __call__(self, background: Background, masses: Moments) -> StackFit:
        annuli, geometry = self.annuli, self.annuli.model.geometry(background)
        # R200c / D_A depends on the mass and the cosmology only through ln M less this.
        origin = 3 * np.log(geometry.angular_distance) + 2 * geometry.ln_expansion_rate
        ln_mass = origin + self._step * (np.rint((masses.mean - origin) / self._step) + self._offsets)
        offset = ln_mass - masses.mean
        deviate = offset / np.maximum(masses.width, self._step)
        # An Edgeworth series, tapered so that a node comes and goes with no weight.
        skewed = np.maximum(1 + masses.skewness / 6 * deviate * (deviate**2 - 3), 0)
        probability = np.exp(-0.5 * deviate**2) * skewed
        probability *= np.clip(5 * (self._REACH - self._step - np.abs(offset)), 0, 1)
        probability /= probability.sum(axis=0)

        central = annuli.weighting(geometry, masses.mean)
        ring = self.rings.of(central.ln_radius - offset[:, annuli.lens] / 3, self.stack[annuli.lens])
        nodes = Nodes(probability, np.exp(offset / 3), ring, self._predict(geometry, ln_mass))
        return marginalised(self._members, central.coefficient, nodes, self._NOISE_FLOOR)
