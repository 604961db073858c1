"""The P(z) decomposition: sources' photo-z estimates as the field's plus the members' (B Eq. 19 to 27)."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from spt_des_likelihood.calibration.contamination.photo_z_counts import Histograms
from spt_des_likelihood.dataset.calibration import Contamination
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.lensing.wide.member_redshifts import MemberRedshifts
from spt_des_likelihood.lensing.wide.members import member_fraction
from spt_des_likelihood.numerics.arrays import Floats

#: The mean and width of broad Gaussian priors, which keep a small sample's fit finite.
#: A vector of parameters has these entries, and then the amplitudes A_i.
_PRIORS = {
    **dict(zip(MemberRedshifts._fields, [(0.03, 0.2), (0.0, 0.5), (0.1, 0.1), (0.0, 0.2)], strict=True)),
    "log_concentration": (0.5, 0.5),
    "richness_slope": (0.7, 1.0),
    "correlation_length": (0.0, 1.7),
    "amplitude_offset": (-3.5, 1.5),
}
#: The entries that set the members' P(z), those that set f_cl, and among the latter the A_i.
_SHAPE, _AMOUNT, _AMPLITUDES = slice(4), slice(4, None), slice(len(_PRIORS), None)
_LENGTH = list(_PRIORS).index("correlation_length")
_AMPLITUDE_PRIOR = (0.0, 3.0)
#: The vector holds the logit of ln(correlation length) in this range, where its prior is nearly flat.
#: At greater lengths, B Eq. 26 has a narrow spike at equal amplitudes, which would trap a weak signal's fit.
_LENGTH_RANGE = (0.04, 0.12)
_FIRST_NODE, _NODE_STEP = 0.2, 0.08  # B Eq. 21
_STEP = 1e-6
_SAMPLE_PAIRS = 500


def _correlation_length(vector: Floats) -> float:
    low, high = _LENGTH_RANGE
    return low * (high / low) ** special.expit(vector[_LENGTH])


def redshift_nodes(lens_redshift: Floats) -> Floats:
    """z_i = 0.2 + 0.08 i, at which the amplitudes A_i sit (B Eq. 21), for the i that span the lenses."""
    low, high = (np.array([lens_redshift.min(), lens_redshift.max()]) - _FIRST_NODE) / _NODE_STEP
    return _FIRST_NODE + _NODE_STEP * np.arange(math.floor(low), math.floor(high) + 2)


def regularisation(amplitudes: Floats, redshifts: Floats, length: float) -> tuple[Floats, Floats]:
    """D and the pull (A_i - A_j) / D of each pair of amplitudes, whose ln L is -ln D - pull^2 / 2.

    D = (1 - exp(-(z_i - z_j)^2 / (2 length^2))) / (2 pi sqrt(length)). B Eq. 25 and 26.
    """
    first, second = np.triu_indices(len(redshifts), 1)
    separation = (redshifts[first] - redshifts[second]) / length
    width = -np.expm1(-0.5 * separation**2) / (2 * math.pi * length**0.5)
    return width, (amplitudes[first] - amplitudes[second]) / width


class Lenses(NamedTuple):
    """What f_cl needs of each lens. The radius is its mean offset from the true centre, in Mpc/h."""

    redshift: Floats
    richness: Floats
    miscentering_radius: Floats


class Decomposition:
    """The posterior of one set of histograms, with P(z) = f_cl P_members + (1 - f_cl) P_field (B Eq. 23).

    The `regularisation` is averaged over the pairs of amplitudes, unless `summed`.
    """

    def __init__(self, histograms: Histograms, lenses: Lenses, *, summed: bool) -> None:
        self.histograms, self.lenses = histograms, lenses
        self.nodes = redshift_nodes(lenses.redshift[histograms.lens])
        self._strength = 1.0 if summed else 1 / math.comb(len(self.nodes), 2)
        self._priors = _PRIORS | {f"amplitude_{n}": _AMPLITUDE_PRIOR for n in range(len(self.nodes))}
        self._prior_mean, self._prior_width = np.transpose(list(self._priors.values()))
        self._annuli = {name: column[histograms.lens] for name, column in lenses._asdict().items()}
        self._field = histograms.field[histograms.lens]

    def contamination(self, vector: Floats) -> Contamination:
        """The model of f_cl that a vector of parameters stands for."""
        scalars: dict[str, Any] = dict(zip(list(_PRIORS)[_AMOUNT], vector[_AMOUNT], strict=False))
        scalars["correlation_length"] = _correlation_length(vector)
        amplitudes = vector[_AMPLITUDES].tolist()
        return Contamination.model_construct(redshifts=self.nodes.tolist(), amplitudes=amplitudes, **scalars)

    def named(self, vector: Floats) -> dict[str, float]:
        named = dict(zip(self._priors, vector.tolist(), strict=True))
        return named | {"correlation_length": float(_correlation_length(vector))}

    def fraction(self, vector: Floats) -> Floats:
        """The members' share of the sources, f_cl = A / (1 + A), in each annulus (B Eq. 22)."""
        return member_fraction(self.contamination(vector), radius=self.histograms.radius, **self._annuli)

    def members(self, vector: Floats) -> Floats:
        """P_members, a Gaussian in photo-z, integrated over each column; shape (lenses, columns)."""
        mean, width = MemberRedshifts(*vector[_SHAPE]).at(self.lenses.redshift)
        below = special.ndtr((self.histograms.edges - mean[:, None]) / width[:, None])
        return np.diff(below, prepend=0.0, append=1.0)

    def _penalties(self, vector: Floats) -> Floats:
        """The regularisation's sum of ln D, then the terms whose squares make up the rest of the prior."""
        width, pull = regularisation(vector[_AMPLITUDES], self.nodes, _correlation_length(vector))
        standardised = (vector - self._prior_mean) / self._prior_width
        return np.r_[self._strength * np.log(width).sum(), self._strength**0.5 * pull, standardised]

    def cost(self, vector: Floats) -> tuple[float, Floats, Floats]:
        """-ln posterior, its gradient and its Gauss-Newton curvature.

        ln posterior = sum(counts ln(P / P_field)) + the regularisation (B Eq. 24 and 27) + ln prior.
        """
        counts, lens = self.histograms.counts, self.histograms.lens
        fraction, fraction_slopes = _with_slopes(self.fraction, vector, _AMOUNT)
        members, member_slopes = _with_slopes(self.members, vector, _SHAPE)
        excess = members[lens] - self._field
        relative = np.maximum(1 + fraction[:, None] * excess / self._field, 1e-12)  # B Eq. 23, over P_field
        # The derivatives of ln P by f_cl, and by the members' parameters.
        by_fraction = excess / (relative * self._field)
        by_shape = member_slopes[:, lens] * (fraction[:, None] / (relative * self._field))
        weighted = counts * by_fraction

        penalties, penalty_slopes = _with_slopes(self._penalties, vector, slice(None))
        gradient = penalty_slopes @ np.r_[1.0, penalties[1:]]
        gradient[_AMOUNT] -= fraction_slopes @ weighted.sum(axis=1)
        gradient[_SHAPE] -= np.tensordot(by_shape, counts)
        curvature = penalty_slopes[:, 1:] @ penalty_slopes[:, 1:].T
        information = (weighted * by_fraction).sum(axis=1)  # on f_cl, in each annulus
        curvature[_AMOUNT, _AMOUNT] += fraction_slopes * information @ fraction_slopes.T
        curvature[_SHAPE, _SHAPE] += np.tensordot(by_shape * counts, by_shape, ((1, 2), (1, 2)))
        mixed = np.einsum("paz,az->pa", by_shape, weighted) @ fraction_slopes.T
        curvature[_SHAPE, _AMOUNT] += mixed
        curvature[_AMOUNT, _SHAPE] += mixed.T
        value = penalties[0] + 0.5 * penalties[1:] @ penalties[1:] - np.sum(counts * np.log(relative))
        return float(value), gradient, curvature

    def fit(self, generator: np.random.Generator, on_step: Callable[[], object]) -> "DecompositionFit":
        """Find the peak by a trust-region Newton search, and draw samples about it."""
        cost = lru_cache(maxsize=2)(lambda key: self.cost(np.array(key)))
        start = self._prior_mean.copy()
        start[_LENGTH] = -0.5
        result = optimize.minimize(
            lambda vector: cost(tuple(vector))[:2],
            start,
            jac=True,
            hess=lambda vector: cost(tuple(vector))[2],
            method="trust-exact",
            callback=lambda _: on_step(),
            options={"gtol": 0.02, "initial_trust_radius": 0.1, "maxiter": 200},
        )
        _, gradient, precision = cost(tuple(result.x))
        if not gradient @ np.linalg.solve(precision, gradient) < 0.1:
            raise InputError(
                "the P(z) decomposition found no peak; check that 'columns.photo_z' holds redshifts"
            )
        return DecompositionFit(self, result.x, precision, _draw(result.x, precision, generator))


class DecompositionFit(NamedTuple):
    """The Gaussian about a posterior's peak. `samples` has a vector of parameters in each row."""

    model: Decomposition
    peak: Floats
    precision: Floats
    samples: Floats

    def errors(self) -> dict[str, float]:
        """Half of each named parameter's change from peak - sigma to peak + sigma, with Laplace's sigma."""
        spread = np.sqrt(np.diag(np.linalg.inv(self.precision)))
        above, below = self.model.named(self.peak + spread), self.model.named(self.peak - spread)
        return {name: (above[name] - below[name]) / 2 for name in above}


def _draw(peak: Floats, precision: Floats, generator: np.random.Generator) -> Floats:
    """Mirrored pairs of samples at the peak's correlation length, on which f_cl depends far from linearly."""
    free = np.arange(len(peak)) != _LENGTH
    root = np.linalg.cholesky(np.linalg.inv(precision[np.ix_(free, free)]))
    steps = np.zeros((_SAMPLE_PAIRS, len(peak)))
    steps[:, free] = generator.standard_normal((_SAMPLE_PAIRS, free.sum())) @ root.T
    return peak + np.vstack([steps, -steps])


def _with_slopes(function: Callable[[Floats], Floats], vector: Floats, which: slice) -> tuple[Floats, Floats]:
    value, steps = function(vector), _STEP * np.identity(len(vector))[which]
    return value, np.array([function(vector + step) - value for step in steps]) / _STEP
