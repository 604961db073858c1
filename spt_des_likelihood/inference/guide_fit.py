"""Fit the guide to a run's record."""

from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components

from spt_des_likelihood.inference.guide import Basin, Guide, Move
from spt_des_likelihood.inference.mixture import Mixture
from spt_des_likelihood.inference.record import Record
from spt_des_likelihood.inference.search import points_per_round
from spt_des_likelihood.inference.stand_in import Dynamics, StandIn, travel
from spt_des_likelihood.inference.stand_in_fit import fit_stand_in
from spt_des_likelihood.inference.trials import Target, Trials
from spt_des_likelihood.numerics.arrays import Floats, Integers

FIRST_SHARES = np.array([0.5, 0.2, 0.1, 0.1, 0.1])
#: No kind of move is given up altogether.
_LEAST_SHARE = 0.01
#: In the warm-up, scouts find the tails that a stand-in would otherwise never be sent to learn.
_LEAST_SCOUTS = 0.2
#: Jumps alone would mix the bulk quickly, and leave out any tail that the mixture lacks.
_AMBLES_PER_JUMP = 0.35
#: With several peaks, the walkers keep to their own for so many rounds, and then jump at least this often.
_ROUNDS_APART, _LEAST_JUMPS = 2, 0.3
#: In standard deviations. The two halves of one normal are 2.7 apart, and those of a flat density 3.5.
_LEAST_GAP = 4.0
#: A stand-in is fitted to at most this many rounds' worth of the latest points.
_MEMORY = 12
_TUNING_POINTS, _FIRST_STEP, _PATH_ACCEPTANCE = 16, 0.2, 0.75


def fit_guide(
    record: Record, target: Target, power: float, earlier: Guide | None, generator: np.random.Generator
) -> Guide:
    """Fit a stand-in and a mixture to each peak, even one that all walkers have left and may come back to."""
    homes, first_points, visited = _homes_and_points(record)
    tried_near, enough = homes.likeliest(record.trials["vector"]), points_per_round(len(target.low)) // 2
    if earlier and len(earlier.basins) != len(visited):
        earlier = None

    basins, mixtures = [], []
    for peak, (first, later) in enumerate(zip(first_points, visited, strict=True)):
        # The later half of the visits, filled up with earlier points while they are few.
        cloud = np.vstack([first, later])[-max(len(later) // 2, enough) :]
        mixture, old = Mixture.fitted(cloud, generator), earlier.basins[peak] if earlier else None
        trials = record.trials[tried_near == peak]
        trials = trials if len(trials) > len(target.low) else record.trials
        stand_in, monomials = fit_stand_in(trials, old.monomials if old else None)
        dynamics = Dynamics(
            mixture.inner_root, target.low, target.high, old.dynamics.step if old else _FIRST_STEP
        )
        dynamics = _tuned(stand_in, dynamics, power, cloud[-_TUNING_POINTS:], generator)
        basins.append(Basin(stand_in, dynamics, monomials))
        mixtures.append(mixture)
    counts = np.array(list(map(len, visited)))
    mixture = Mixture.joined(mixtures, counts + counts.mean())
    return Guide(homes, basins, mixture.with_halo(), _shares(record), power)


def _homes_and_points(record: Record) -> tuple[Mixture, list[Floats], list[Floats]]:
    """For each peak: a component, its first points, and the distinct points visited near it, in order."""
    origins = [record.origins["vector"][record.peaks == peak] for peak in np.unique(record.peaks)]
    homes = Mixture.joined(list(map(Mixture.about, origins)), np.ones(len(origins)))
    visits = np.concatenate(record.history["vector"])
    visited = visits[np.sort(np.unique(visits[:, 0], return_index=True)[1])]
    nearest = homes.likeliest(visited)
    return homes, origins, [visited[nearest == peak] for peak in range(len(origins))]


def merged_peaks(record: Record) -> Integers:
    """`record.peaks`, with one number for those whose walkers mingle, as along a curved ridge."""
    clouds = _homes_and_points(record)[2]
    touching = np.identity(len(clouds), dtype=bool)
    for pair in combinations(range(len(clouds)), 2):
        if min(len(clouds[peak]) for peak in pair) > 2 * clouds[0].shape[1]:
            both = Mixture.joined([Mixture.about(clouds[peak]) for peak in pair], np.ones(2))
            gap = np.linalg.solve(both.inner_root, both.means[0] - both.means[1])
            touching[pair] = np.linalg.norm(gap) < _LEAST_GAP
    return connected_components(touching, directed=False)[1][record.peaks]


def _tuned(
    stand_in: StandIn, dynamics: Dynamics, power: float, vectors: Floats, generator: np.random.Generator
) -> Dynamics:
    """With the leapfrog step at which most paths from `vectors` are taken. It makes no exact call."""
    for gain in np.geomspace(3, 1, 12):
        taken = travel(stand_in, dynamics, power, vectors, 1, generator)[2]
        dynamics = dynamics._replace(step=dynamics.step * float(np.exp(gain * (taken - _PATH_ACCEPTANCE))))
    return dynamics


def _shares(record: Record) -> Floats:
    shares = record.shares
    if not record.chain_start:
        shares = _with_share(shares, Move.SCOUT, max(shares[Move.SCOUT], _LEAST_SCOUTS))
    shares = _with_share(shares, Move.AMBLE, max(shares[Move.AMBLE], _AMBLES_PER_JUMP * shares[Move.JUMP]))
    if record.peaks.any():
        jumps = 0.0 if record.rounds < _ROUNDS_APART else max(shares[Move.JUMP], _LEAST_JUMPS)
        shares = _with_share(shares, Move.JUMP, jumps)
    return shares


def _with_share(shares: Floats, move: Move, share: float) -> Floats:
    """The other moves keep their proportions."""
    is_it = np.arange(len(Move)) == move
    return np.where(is_it, share, shares * (1 - share) / shares[~is_it].sum())


def better_shares(shares: Floats, vectors: Floats, moves: Integers) -> Floats:
    """Favour the moves that carry the slowest parameters furthest.

    `moves`, of shape (steps, walkers), led from each step of `vectors` to the next.
    """
    squares = np.diff(vectors, axis=0) ** 2 / np.maximum(vectors.var(axis=(0, 1)), 1e-300)
    worth = squares @ (squares.mean(axis=(0, 1)) + 1e-6) ** -2
    # One step of average worth is counted in, for a move that was hardly tried.
    scores = np.array([np.append(worth[moves == move], worth.mean()).mean() for move in Move]) + 1e-100
    weights = shares * (scores / scores.max()) ** 2
    return _LEAST_SHARE + (1 - len(Move) * _LEAST_SHARE) * weights / weights.sum()


def worth_keeping(trials: Trials, homes: Mixture) -> Trials:
    """The latest trials in each basin: as many as a stand-in is fitted to."""
    nearest, most = homes.likeliest(trials["vector"]), _MEMORY * points_per_round(homes.means.shape[1])
    return np.concatenate([trials[nearest == peak][-most:] for peak in np.unique(nearest)])
