"""The search for peaks, where the rough posterior that it explores is wrong."""

import numpy as np

from spt_des_likelihood.inference.posterior import Point, Posterior
from spt_des_likelihood.inference.search import points_about_peaks
from spt_des_likelihood.inference.trials import ThisProcess
from spt_des_likelihood.numerics.effort import is_exploring

DATA = np.random.default_rng(0).standard_normal(400)


class FalsePeak(Posterior):
    """The mean of unit-normal data. Explored, it has a far higher peak at 4."""

    low, high, start = np.array([-5.0]), np.array([5.0]), np.array([0.1])

    def __call__(self, vector):
        is_false = is_exploring() and vector[0] > 2
        terms = -0.5 * (DATA - vector[0] + 4 * is_false) ** 2 + is_false
        return Point(terms.sum(), 0.0, np.empty(0), terms)

    def ln_prior(self, vector):
        return 0.0


def test_a_peak_of_the_rough_posterior_alone_is_dropped():
    posterior, starts = FalsePeak(), np.array([[0.1], [4.3]])
    (points,) = points_about_peaks(posterior, starts, ThisProcess(posterior), np.random.default_rng(0))
    assert abs(points.mean() - DATA.mean()) < 0.02
