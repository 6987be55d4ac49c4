r"""The regret constant M at a batch of points.

For independent arms on a regular program M is :math:`\sum_j \phi_j / K_j`. On a degenerate program,
and where arms share parameters, M comes from the information program.
"""

from dataclasses import dataclass

import numpy as np

from bandit_pp.budgets import gaps as geometry
from bandit_pp.compiled.structs import Floats
from bandit_pp.families.members import part
from bandit_pp.problem.model import Model, Point
from bandit_pp.problem.rivals import RivalSearch
from bandit_pp.theory import information
from bandit_pp.theory.challenges import regret_programs

TOLERANCE = 1e-6  # The relative gap at which the lower and upper bounds count as equal.


@dataclass
class Constants:
    """By point: each arm's part of M, an upper bound on M, and each arm's pulls per log n."""

    terms: Floats
    upper: Floats
    exploration: Floats
    last_program: tuple[information.Solutions, RivalSearch] | None = None


def _terms(solved: geometry.Solutions, exploration: Floats) -> Floats:
    """What each arm's pulls cost, at the optimal prices that make the sum largest."""
    gaps, finite = solved.gaps.copy(), np.where(exploration < np.inf, exploration, 0.0)
    if (solved.status == geometry.DEGENERATE).any():
        geometry.run(geometry.costliest_gaps, solved.net[0], solved, finite, gaps, points=len(gaps))
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where((exploration > 0) & (exploration < np.inf), gaps * exploration, exploration)


def constants(
    model: Model,
    batch: Point,
    solved: geometry.Solutions,
    kl_inf: Floats,
    tolerance: float = TOLERANCE,
) -> Constants:
    """M from the solved allocation programs and each arm's K. It is NaN where K is NaN."""
    worse = (solved.gaps > 0) & (solved.gaps < np.inf)
    with np.errstate(divide="ignore", over="ignore"):
        exploration = np.where(np.isnan(kl_inf), np.nan, np.where(worse, 1 / kl_inf, 0.0))
    hard = (solved.status == geometry.DEGENERATE) | bool(model.joint)
    todo = np.flatnonzero(hard & worse.any(axis=1) & (exploration < np.inf).all(axis=1))
    excess, last = np.zeros(len(kl_inf)), None
    together = 8 if model.searches else max(20_000 // len(model.names) ** 2, 1)
    for rows in (todo[start : start + together] for start in range(0, len(todo), together)):
        programs, challenges, complete = regret_programs(solved, rows, kl_inf)
        excess[rows[~complete]] = np.inf
        if complete.any() or model.joint:
            search = model.rivals([part(each, rows) for each in batch], challenges)
            found = information.solve(programs, search, tolerance)
            exploration[rows], last = found.pulls, (found, search)
            excess[rows] += found.upper - found.lower
    terms = _terms(solved, exploration)
    return Constants(terms, terms.sum(axis=1) + excess, exploration, last)
