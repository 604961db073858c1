"""A mixture of Student's t distributions: a density that is easy to draw from, and has wide tails."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln, log_softmax

from spt_des_likelihood.numerics.arrays import Floats, Integers, joined_rows

_MAX_COMPONENTS, _MAX_POINTS = 12, 3000
#: A component is fitted for this many points for each of its free numbers.
_POINTS_PER_NUMBER = 4
_HALO_SHARE, _HALO_WIDTH = 0.25, 3.0


class Mixture(NamedTuple):
    weights: Floats  #: they add up to 1
    means: Floats  #: shape (components, parameters)
    roots: Floats  #: the Cholesky factor of each scale matrix
    whiteners: Floats  #: their inverses

    @classmethod
    def of(cls, weights: Floats, means: Floats, covariances: Floats) -> Self:
        roots = np.linalg.cholesky(covariances)
        return cls(weights, means, roots, np.linalg.inv(roots))

    @classmethod
    def about(cls, points: Floats) -> Self:
        """One component, with the mean and covariance of `points` as its centre and scale matrix."""
        return cls.of(np.ones(1), points.mean(axis=0, keepdims=True), _covariance(points)[None])

    @classmethod
    def joined(cls, parts: Sequence["Mixture"], shares: Floats) -> Self:
        """The sum of `parts`, weighted by `shares`, which need not add up to 1."""
        pairs = zip(parts, shares / shares.sum(), strict=True)
        weighted = [each._replace(weights=share * each.weights) for each, share in pairs]
        return cls(*joined_rows(weighted))

    @classmethod
    def fitted(cls, points: Floats, generator: np.random.Generator) -> Self:
        """Fit as many components as `points`, of shape (points, parameters), can settle."""
        whole, size = cls.about(points), points.shape[1]
        points = generator.permutation(points)[:_MAX_POINTS]
        count = min(2 * len(points) // (_POINTS_PER_NUMBER * (size + 1) * (size + 2) + 60), _MAX_COMPONENTS)
        if count < 2:
            return whole
        from sklearn.mixture import GaussianMixture  # slow to import

        (mean,), (root,) = whole.means, whole.roots
        fit = GaussianMixture(count, reg_covar=1e-5, max_iter=30, random_state=generator.integers(2**32))
        with warnings.catch_warnings(action="ignore"):  # a rough fit only lowers the acceptance
            fit.fit((points - mean) @ whole.whiteners[0].T)
        return cls.of(fit.weights_, mean + fit.means_ @ root.T, root @ fit.covariances_ @ root.T)

    def with_halo(self) -> "Mixture":
        """With a wide, faint copy of each component, to reach tails that no point has shown yet."""
        factor = 1 + _HALO_WIDTH / np.sqrt(self.means.shape[1])
        wide = self._replace(roots=factor * self.roots, whiteners=self.whiteners / factor)
        return self.joined([self, wide], np.array([1 - _HALO_SHARE, _HALO_SHARE]))

    @property
    def inner_root(self) -> Floats:
        """The Cholesky factor of the components' mean covariance, which leaves out the gaps between them."""
        return np.linalg.cholesky(np.einsum("c,cij,ckj->ik", self.weights, self.roots, self.roots))

    @property
    def _freedom(self) -> float:
        return 4.0 + self.means.shape[1]

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        """Independent points, of shape (count, parameters)."""
        chosen = np.searchsorted(np.cumsum(self.weights)[:-1], generator.random(count))
        spread = np.sqrt(self._freedom / generator.chisquare(self._freedom, (count, 1)))
        points = spread * generator.standard_normal((count, self.means.shape[1]))
        for component in np.unique(chosen):
            points[chosen == component] = points[chosen == component] @ self.roots[component].T
        return points + self.means[chosen]

    def amble(self, points: Floats, generator: np.random.Generator) -> tuple[Floats, Floats]:
        """A random step from each point, and ln of its Hastings factor.

        It has the shape of one component, which is drawn by its share of the density at the point.
        """
        (count, size), before = points.shape, log_softmax(self._ln_parts(points), axis=0)
        chosen = np.argmax(before + generator.gumbel(size=before.shape), axis=0)
        lengths = np.exp(generator.uniform(-0.7, 1.4, (count, 1))) / np.sqrt(size)
        ends = points + lengths * (self.roots[chosen] @ generator.standard_normal((count, size, 1)))[..., 0]
        return ends, (log_softmax(self._ln_parts(ends), axis=0) - before)[chosen, np.arange(count)]

    def ln_density(self, points: Floats) -> Floats:
        """ln sum_c weight_c t(x | mean_c, root_c root_c^T), with 4 + parameters degrees of freedom."""
        return np.logaddexp.reduce(self._ln_parts(points))

    def likeliest(self, points: Floats) -> Integers:
        """The component that contributes most at each point."""
        return self._ln_parts(points).argmax(axis=0) if len(self.weights) > 1 else np.zeros(len(points), int)

    def _ln_parts(self, points: Floats) -> Floats:
        """Shape (components, points)."""
        freedom, size = self._freedom, points.shape[1]
        squares = np.sum(((points - self.means[:, None]) @ self.whiteners.mT) ** 2, axis=2)
        peaks = np.log(self.weights) + np.log(np.diagonal(self.whiteners, axis1=1, axis2=2)).sum(axis=1)
        peaks += gammaln((freedom + size) / 2) - gammaln(freedom / 2) - size / 2 * np.log(freedom * np.pi)
        return peaks[:, None] - (freedom + size) / 2 * np.log1p(squares / freedom)


def _covariance(points: Floats) -> Floats:
    """Positive definite, however few the points."""
    covariance = np.atleast_2d(np.cov(points.T))
    padding = 1e-10 if len(points) > 2 * len(covariance) else 0.05
    return covariance + np.diag(padding * np.diag(covariance) + (1e-12 * points[0]) ** 2 + 1e-100)
