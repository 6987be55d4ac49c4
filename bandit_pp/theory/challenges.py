"""State the regret constant as an information program.

Arms with no gap are pulled infinitely often, so a rival must leave their laws unchanged. That fixes
the set of optimal dual prices. A rival is a parameter at which each of those prices leaves some arm
with a negative reduced cost.

On a regular program the prices are unique, and each arm is a challenge of its own. On a degenerate
program they can move in some directions, which widens some gaps and narrows others. By Farkas's
lemma a challenge is then a minimal group of arms and unspent resources whose weighted sum of gaps
no such move changes. Each is an edge from the best mix to another vertex.
"""

import itertools
import math

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import null_space

from bandit_pp.budgets import gaps as geometry
from bandit_pp.compiled.structs import Floats
from bandit_pp.problem.rivals import Challenges
from bandit_pp.theory.information import Programs

MOST_GROUPS = 100_000  # The most groups examined for one program.
_ZERO = 1e-9


def _groups(moves: Floats) -> Floats | None:
    """The positive weights of each minimal group of rows that sums to 0; None if too many."""
    sizes = np.linalg.norm(moves, axis=1)
    still, moving = sizes < _ZERO, np.flatnonzero(sizes >= _ZERO)
    lengths = range(2, min(moves.shape[1] + 1, len(moving)) + 1)
    if sum(math.comb(len(moving), length) for length in lengths) > MOST_GROUPS:
        return None
    found = [np.eye(len(moves))[still]]
    for length in lengths:
        groups = np.array(list(itertools.combinations(moving, length)))
        vectors, values, _ = np.linalg.svd(moves[groups] / sizes[groups][..., None])
        weights = vectors[..., -1] * np.sign(vectors[:, :1, -1])
        kept = ((values > _ZERO).sum(axis=1) == length - 1) & (weights > _ZERO).all(axis=1)
        found.append(np.zeros((kept.sum(), len(moves))))
        np.put_along_axis(found[-1], groups[kept], (weights / sizes[groups])[kept], axis=1)
    return np.vstack(found)


def _edges(
    net: Floats, gapless: NDArray[np.bool_], opened: NDArray[np.bool_], degenerate: bool
) -> tuple[Floats, Floats | None]:
    """How the prices' moves change each column's gap, and each edge's weights on the columns."""
    arms, resources = net.shape
    columns = np.block([[net, np.ones((arms, 1))], [np.eye(resources), np.zeros((resources, 1))]])
    moves = columns @ null_space(columns[gapless], _ZERO) if degenerate else columns[:, :0]
    moves[abs(moves) < 1e-12] = 0.0
    if (groups := _groups(moves[opened])) is None:
        return moves, None
    edges = np.zeros((len(groups), len(columns)))
    edges[:, opened] = groups
    edges = edges[edges[:, :arms].any(axis=1)]
    edges /= edges[:, :arms].max(axis=1, keepdims=True, initial=0)
    edges[:, gapless] = -edges @ columns @ np.linalg.pinv(columns[gapless], _ZERO)
    return moves, edges


def regret_programs(
    solved: geometry.Solutions, rows: NDArray[np.intp], kl_inf: Floats
) -> tuple[Programs, Challenges, NDArray[np.bool_]]:
    """The programs of some rows of a batch, their challenges, and which have all of theirs.

    A program with too many challenges to list gets one for each arm: raising that arm alone by its
    largest gap.
    """
    gaps, (_, arms, resources) = solved.gaps[rows], solved.net.shape
    worse = (gaps > 0) & (gaps < np.inf)
    costs = np.hstack([solved.reduced[rows], solved.prices[rows]])
    balance, units = (
        np.zeros((len(rows), resources, arms + resources)),
        np.full(costs.shape, np.nan),
    )
    parts, complete, known = [], np.ones(len(rows), bool), {}
    for point, row in enumerate(rows):
        net, degenerate = (
            solved.net[row % len(solved.net)],
            solved.status[row] == geometry.DEGENERATE,
        )
        slack = solved.shares[row] @ net < -1e-12 if degenerate else solved.prices[row] == 0
        gapless, opened = np.append(gaps[point] == 0, slack), np.append(worse[point], ~slack)
        if (
            key := (row % len(solved.net), degenerate, gapless.tobytes(), opened.tobytes())
        ) not in known:
            known[key] = _edges(net, gapless, opened, degenerate)
        moves, edges = known[key]
        balance[point, : moves.shape[1]] = moves.T
        units[point, opened] = np.append(
            gaps[point], np.full(resources, gaps[point, worse[point]].min())
        )[opened]
        if edges is None:
            complete[point], combinations, rises = (
                False,
                np.eye(arms)[worse[point]],
                gaps[point, worse[point]],
            )
        else:
            combinations, rises = edges[:, :arms], edges @ costs[point]
        errors = combinations.clip(min=0) @ solved.slack[row]
        parts.append((np.full(len(rises), point), combinations, np.maximum(rises, errors), errors))
    points, combinations, rises, errors = map(np.concatenate, zip(*parts, strict=True))
    with np.errstate(divide="ignore", invalid="ignore"):
        start = np.where(worse, gaps**-2.0, 0.0)
        reference = np.nanmax(
            np.where(worse & (kl_inf[rows] < np.inf), gaps**2 / kl_inf[rows], 0), axis=1
        )
        start *= np.where(reference > 0, reference, 1.0)[:, None]
    programs = Programs(
        costs, balance, units, start, (start * np.where(worse, gaps, 0)).sum(axis=1)
    )
    return programs, Challenges(points, combinations, rises, errors, gaps == 0, gaps), complete
