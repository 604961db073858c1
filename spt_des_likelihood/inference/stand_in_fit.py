"""Fit a stand-in for ln P to the points tried so far.

ln P is far from quadratic in the parameters, as their degeneracies curve. But the clusters' terms in
ln L change together in only a few ways, their principal components eta, and ln L is very nearly

    ln L = constant + b . eta - eta . eta / 2 + a small quadratic form in eta.

Each eta is a gentle function of the parameters. So a polynomial of low degree is fitted to each, and one
more to the rest of ln P (priors, and other people's likelihoods). Then b and the form are fitted.
"""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from spt_des_likelihood.inference.stand_in import StandIn
from spt_des_likelihood.inference.trials import Trials
from spt_des_likelihood.numerics.arrays import Floats, Integers

#: The highest degree of a monomial. Clusters need 3 or 4, but a funnel needs more.
_DEGREE = 8
_COMPONENTS_PER_PARAMETER = 2
_POINTS_PER_MONOMIAL = 2.5
_FEW_PARAMETERS = 20
#: Each pass tries the best of the monomials that are one factor away from those already chosen.
_PARENTS, _CANDIDATES = 120, 300
#: A monomial must lower the mean squared error of the polynomials by this much.
_LEAST_GAIN = 1e-5
#: Steadies the quadratic form: the squared ratio of the error in ln P to the size of its coefficients.
_RIDGE = 1.0


def fit_stand_in(trials: Trials, earlier: Integers | None = None) -> tuple[StandIn, Integers]:
    """Fit ln Q to possible points. Also returns the monomials, which as `earlier` shorten the next search.

    Each is a row of eight factors in rising order, of which 0 is the number 1, and j is x[j - 1].
    """
    size, top = trials["vector"].shape[1], trials["height"].max()
    # Points far below the peak say little about its neighbourhood.
    weights = 1 / (1 + (top - trials["height"]) / (size + 4)) ** 2
    weights /= np.sqrt(np.mean(weights**2))
    centre = np.average(trials["vector"], weights=weights**2, axis=0)
    scale = np.sqrt(np.average((trials["vector"] - centre) ** 2, weights=weights**2, axis=0))
    factors = np.vstack([np.ones(len(trials)), ((trials["vector"] - centre) / scale).T]).copy(order="C")

    wanted = np.column_stack(
        [trials["prior"] + trials["others"], _principal_components(trials["projection"], weights, size)]
    )
    wanted -= np.average(wanted, weights=weights**2, axis=0)
    monomials = _all_monomials(size, 1) if earlier is None else earlier
    # Each pass can raise the degree by one. With few parameters it costs next to nothing.
    for _ in range(1 + (earlier is None) + (size <= _FEW_PARAMETERS)):
        monomials = _better_monomials(monomials, factors, wanted * weights[:, None], weights)
    values = _evaluated(monomials, factors)
    polynomials = _least_squares(values * weights, wanted * weights[:, None]).T

    rest, eta = polynomials[0], polynomials[1:]
    slopes, form = _quadratic_in(eta @ values, factors, trials["height"] - top - rest @ values, weights)
    first = rest + slopes[size + 1 :] @ eta
    first[: size + 1] += slopes[: size + 1]
    curvatures, axes = np.linalg.eigh(form)
    coefficients = np.vstack([first, (axes * np.sqrt(np.abs(curvatures))).T @ eta])
    parents, variables, places = _as_tree(monomials)
    in_tree = np.zeros((len(coefficients), len(parents)), np.float32)
    in_tree[:, places] = coefficients
    signs = np.append(0, np.sign(curvatures))
    return StandIn(centre, scale, parents, variables, in_tree, signs, float(top), size / 2 + 3.0), monomials


def _as_tree(monomials: Integers) -> tuple[NDArray[np.uint16], NDArray[np.uint16], list[int]]:
    """A stand-in's `parents` and `variables`, with any ancestors added, and each monomial's place there."""
    places: dict[tuple[int, ...], int] = {(): 0}
    links = [(0, 0)]
    names: list[tuple[Any, ...]] = [tuple(filter(None, each)) for each in monomials.tolist()]
    with_ancestors = {each[:end] for each in names for end in range(1, len(each) + 1)}
    for name in sorted(with_ancestors, key=lambda each: (len(each), each)):
        places[name] = len(links)
        links.append((places[name[:-1]], name[-1]))
    parents, variables = np.array(links, np.uint16).T.copy()
    return parents, variables, [places[name] for name in names]


def _principal_components(projections: NDArray[Any], weights: Floats, size: int) -> Floats:
    """Shape (points, components), the largest first. There are none if the terms do not change."""
    changes = projections - np.average(projections, weights=weights**2, axis=0)
    weighted = changes * weights[:, None]
    variances, axes = np.linalg.eigh(weighted.T @ weighted / len(weights))
    return changes @ axes[:, variances > _LEAST_GAIN][:, ::-1][:, : _COMPONENTS_PER_PARAMETER * size + 4]


def _quadratic_in(eta: Floats, factors: Floats, heights: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Fit heights = slopes . (factors, eta) + eta . form . eta / 2, with the form drawn toward -1."""
    rows, columns = np.triu_indices(min(len(eta), len(factors)))
    features, linear = np.vstack([factors, eta, eta[rows] * eta[columns]]), len(factors) + len(eta)
    ridge = np.where(np.arange(len(features)) < linear, 0.0, _RIDGE)
    found = _least_squares(features * weights, (heights + np.sum(eta**2, axis=0) / 2) * weights, ridge)
    form = np.zeros((len(eta), len(eta)))
    form[rows, columns] = found[linear:]
    return found[:linear], form + form.T - np.identity(len(eta))


def _least_squares(features: Floats, wanted: Floats, ridge: Floats | float = 0.0) -> Floats:
    """`features` has the shape (features, points), and `wanted` (points, ...)."""
    gram = features @ features.T
    gram[np.diag_indices_from(gram)] += ridge + 1e-9 * np.diag(gram) + 1e-12
    return linalg.cho_solve(linalg.cho_factor(gram), features @ wanted)


def _all_monomials(size: int, degree: int) -> Integers:
    """Up to that degree, the lowest first."""
    names = combinations_with_replacement(range(size + 1), degree)
    return np.array([(0,) * (_DEGREE - degree) + each for each in names])


def _evaluated(monomials: Integers, factors: NDArray[Any]) -> NDArray[Any]:
    """Shape (monomials, points)."""
    values = factors[monomials[:, -1]]
    for row, monomial in zip(values, monomials[:, :-1].tolist(), strict=True):
        for factor in filter(None, monomial):
            row *= factors[factor]
    return values


def _better_monomials(chosen: Integers, factors: Floats, wanted: Floats, weights: Floats) -> Integers:
    """Choose again among these, all quadratic ones and some new ones. The linear ones stay in front."""
    size = len(factors) - 1
    values = _evaluated(chosen, factors) * weights
    missed = (wanted - values.T @ _least_squares(values, wanted)).astype(np.float32)
    children = np.repeat(chosen[chosen[:, 0] == 0][:_PARENTS], size, axis=0)
    children[:, 0] = np.resize(np.arange(1, size + 1), len(children))
    children = np.unique(np.sort(children), axis=0)
    values = _evaluated(children, factors.astype(np.float32))
    values *= weights.astype(np.float32)
    promise = np.sum((values @ missed) ** 2, axis=1) / np.einsum("mp,mp->m", values, values)
    # In this order, the linear ones come first.
    pool = np.vstack([_all_monomials(size, 2), chosen, children[np.argsort(-promise)[:_CANDIDATES]]])
    pool = np.unique(pool, axis=0)
    most = min(100 + size * (size + 1) // 2, int(len(weights) / _POINTS_PER_MONOMIAL))
    return pool[_forward_selection(_evaluated(pool, factors) * weights, wanted, size + 1, most)]


def _forward_selection(features: Floats, wanted: Floats, forced: int, most: int) -> list[int]:
    """The first `forced` features, and then each time the one that explains most of what is left."""
    gram, overlaps = features @ features.T, features @ wanted
    norms, triangle, chosen = np.diag(gram).copy(), np.zeros((forced + most, len(gram))), list[int]()
    least_norms = 1e-9 * norms  # below these, a feature is a sum of those chosen
    for count in range(max(forced, most)):
        gains = np.einsum("fk,fk->f", overlaps, overlaps) / np.where(norms > least_norms, norms, np.inf)
        best = count if count < forced else int(gains.argmax())
        if count >= forced and gains[best] < _LEAST_GAIN * len(wanted):
            break
        length = np.sqrt(max(norms[best], least_norms[best]))
        triangle[count] = (gram[best] - triangle[:count, best] @ triangle[:count]) / length
        overlaps -= np.outer(triangle[count], overlaps[best] / length)
        norms -= triangle[count] ** 2
        chosen.append(best)
    return chosen
