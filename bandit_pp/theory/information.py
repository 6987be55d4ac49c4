r"""The information program (Graves and Lai 1997), by cutting planes.

.. math:: \min c \cdot \eta, \quad \eta \ge 0, \quad B \eta = 0, \quad
          \sum_j \eta_j KL_j(\text{truth}, \text{rival}) \ge 1 \text{ for every rival}.

cvxpy solves the linear program over the rivals found so far, which gives a lower bound. The model
then finds the closest rivals at a trial vector of pulls. Dividing that vector by the least weighted
divergence makes it feasible, which gives an upper bound if the model's search is global.

The trial vector lies between the linear program's solution and the best feasible one (Ben-Ameur and
Neto 2007), so every arm has some pulls. A batch of programs is solved as one linear program.
"""

import contextlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import ModelError
from bandit_pp.execution.threads import check_stop
from bandit_pp.problem.rivals import RivalSearch
from bandit_pp.theory.allocation import TIGHT

MOST_ROUNDS = 150
_INSIDE = 0.3  # The weight of the best feasible pulls in the trial vector.
# A challenge is skipped, except in a thorough round, if its last rival's weighted divergence is at
# least this.
_IDLE = 2.0
_CUTS = 4  # The most cuts that a round adds to one program, per arm.
_SOLVERS: tuple[dict[str, Any], ...] = (  # In turn, until one succeeds.
    {"solver": "HIGHS", **TIGHT},
    {"solver": "HIGHS", "warm_start": False},
    {"solver": "CLARABEL"},
)


@dataclass(frozen=True)
class Programs:
    """A batch of programs. Their columns are the arms, and any others that ``balance`` needs."""

    costs: Floats  # By program and column.
    balance: Floats  # By program, row and column.
    units: Floats  # A positive cost for each column, by which to scale it; NaN if it must be 0.
    start: (
        Floats  # By program and arm: pulls to try first, positive for every arm that may have some.
    )
    start_cost: Floats  # An upper bound on the cost of ``start``, with the columns that balance it.


@dataclass
class Solutions:
    """Both bounds and the pulls, by program, and every cut that was made."""

    lower: Floats
    upper: Floats
    pulls: Floats
    rounds: int = 0
    challenges: NDArray[np.intp] = field(default_factory=lambda: np.zeros(0, np.intp))
    divergences: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    # Each cut's part of the lower bound.
    parts: Floats = field(default_factory=lambda: np.zeros(0))
    marks: list[Any] = field(default_factory=list)

    def binding(self) -> list[tuple[int, Any, float]]:
        """For each challenge that binds: its index, the mark of its main rival, and its part."""
        found: dict[int, tuple[int, Any, float]] = {}
        totals = np.bincount(self.challenges, self.parts)
        for cut in np.argsort(self.parts):
            if self.parts[cut] > 1e-9 * self.parts.sum():
                challenge = int(self.challenges[cut])
                found[challenge] = challenge, self.marks[cut], float(totals[challenge])
        return sorted(found.values(), key=lambda each: -each[2])


def _solve_master(
    programs: Programs, out: Solutions, owners: NDArray[np.intp], which: NDArray[np.intp]
) -> None:
    """Solve some programs over their cuts, as one linear program in which each costs about 1."""
    import cvxpy as cp
    from scipy.sparse import coo_array

    arms, columns = out.pulls.shape[1], programs.costs.shape[1]
    scales = np.nan_to_num(out.upper[which, None] / programs.units[which])
    blocks = np.full(len(programs.costs), -1)
    blocks[which] = np.arange(len(which))

    def matrix(rows: Floats, block: NDArray[np.intp]) -> Any:
        row, column = np.nonzero(abs(rows) > 1e-12)
        places = row, block[row] * columns + column
        return coo_array((rows[row, column], places), (len(rows), len(which) * columns)).tocsr()

    cuts = np.flatnonzero(blocks[owners] >= 0)
    own = blocks[owners[cuts]]
    amounts = cp.Variable(len(which) * columns, nonneg=True)
    constraints = [matrix(out.divergences[cuts] * scales[own, :arms], own) @ amounts >= 1]
    if (balance := programs.balance[which] * scales[:, None]).any():
        balance /= abs(balance).max(axis=2, keepdims=True).clip(min=1e-300)
        block = np.repeat(np.arange(len(which)), balance.shape[1])
        constraints.append(matrix(balance.reshape(-1, columns), block) @ amounts == 0)
    costs = np.nan_to_num(programs.costs[which] / programs.units[which])
    problem = cp.Problem(cp.Minimize(costs.ravel() @ amounts), constraints)
    for options in _SOLVERS:
        # cvxpy raises ValueError for a status of unknown.
        with contextlib.suppress(cp.SolverError, ValueError):
            problem.solve(**options)
        if problem.status in cp.settings.SOLUTION_PRESENT:
            break
    else:
        raise ModelError(
            f"cvxpy could not solve the information program ({problem.status}). Its divergences "
            "span too many orders of magnitude: leave out arms that all but tie."
        )
    solved = amounts.value.reshape(-1, columns).clip(min=0)
    out.parts[cuts] = constraints[0].dual_value.clip(min=0) * out.upper[owners[cuts]]
    out.lower[which] = (costs * solved).sum(axis=1) * out.upper[which]
    out.pulls[which] = (solved * scales)[:, :arms]


def _most_violated(owners: NDArray[np.intp], values: Floats, most: int) -> NDArray[np.intp]:
    order = np.lexsort((values, owners))
    return order[np.arange(len(order)) - np.searchsorted(owners[order], owners[order]) < most]


def solve(programs: Programs, search: RivalSearch, tolerance: float) -> Solutions:
    """Bring each program's bounds within a relative tolerance, in at most ``MOST_ROUNDS``."""
    (count, arms), points = programs.start.shape, search.challenges.points
    out = Solutions(np.zeros(count), np.full(count, np.inf), np.zeros((count, arms)))
    out.divergences, last = np.zeros((0, arms)), np.zeros((len(points), arms))
    feasible, tried, cost = programs.start.copy(), programs.start.copy(), programs.start_cost.copy()
    unsolved, thorough = np.ones(count, bool), np.zeros(count, bool)
    inside = np.full(count, _INSIDE)
    # The best result of a round that skipped no challenge. A round that skips some may be too low.
    safe_upper, safe_pulls = out.upper.copy(), feasible.copy()
    while unsolved.any():
        check_stop()
        out.rounds += 1
        # NaN once a challenge has proved to have no rival.
        loose = (last * tried[points]).sum(axis=1)
        asked = unsolved[points] & (loose < np.where(thorough[points], np.inf, _IDLE))
        marks: dict[int, Any] = {}
        for careful in (True, False):
            if len(some := np.flatnonzero(asked & (thorough[points] == careful))):
                divergences, found = search.closest(some, tried[points[some]], careful)
                kept = ~np.isnan(divergences[:, 0]) | (out.rounds == 1)
                last[some[kept]] = divergences[kept]
                marks.update((some[i], found[i]) for i in np.flatnonzero(kept).tolist())
        least = np.full(count, np.inf)
        np.fmin.at(least, points, (last * tried[points]).sum(axis=1))
        with np.errstate(divide="ignore", invalid="ignore"):
            better = unsolved & (thorough | (cost / least < out.upper))
            out.upper[better] = (cost / least)[better]
            feasible[better] = (tried / least[:, None])[better]
        safe = (thorough | (out.rounds == 1)) & (out.upper < safe_upper)
        safe_upper[safe], safe_pulls[safe] = out.upper[safe], feasible[safe]
        astray = (out.upper > 10 * safe_upper) & (safe_upper > 2 * out.lower)
        out.upper[astray], feasible[astray] = safe_upper[astray], safe_pulls[astray]
        out.lower[out.upper == np.inf] = np.inf  # Some rival costs nothing.
        met = out.upper <= out.lower * (1 + tolerance)
        unsolved &= (
            ~(thorough & (met | (out.rounds > MOST_ROUNDS)))
            & (out.upper > 0)
            & (out.upper < np.inf)
        )

        fresh = np.array(list(marks), np.intp)
        values = (last[fresh] * (out.pulls if out.rounds > 1 else feasible)[points[fresh]]).sum(
            axis=1
        )
        violated = unsolved[points[fresh]] & (
            values < (1 - tolerance / 4 if out.rounds > 1 else np.inf)
        )
        cuts = fresh[violated][
            _most_violated(points[fresh[violated]], values[violated], _CUTS * arms)
        ]
        out.challenges, out.divergences = (
            np.append(out.challenges, cuts),
            np.vstack([out.divergences, last[cuts]]),
        )
        out.parts, out.marks = (
            np.append(out.parts, np.zeros(len(cuts))),
            [*out.marks, *map(marks.get, cuts)],
        )
        changed = np.unique(points[cuts])
        if len(changed):
            _solve_master(programs, out, points[out.challenges], changed)

        inside *= 0.02
        inside[changed] = _INSIDE
        thorough = (out.upper <= out.lower * (1 + tolerance)) | (out.rounds >= MOST_ROUNDS)
        part = np.where(thorough, 1.0, inside.clip(min=tolerance / 100))
        with np.errstate(invalid="ignore"):
            tried = part[:, None] * feasible + (1 - part[:, None]) * out.pulls
            cost = part * out.upper + (1 - part) * out.lower
        tried = np.nan_to_num(tried, posinf=0.0)
    out.upper = np.maximum(out.upper, out.lower)
    # The bounds can meet while the linear program still has many solutions, most not feasible.
    with np.errstate(invalid="ignore"):
        apart = np.nansum(abs(feasible - out.pulls) * programs.units[:, :arms], axis=1)
        flat = (out.upper <= out.lower * (1 + tolerance)) & (apart > 0.01 * out.upper)
    out.pulls[flat] = feasible[flat] * (out.lower[flat] / out.upper[flat])[:, None]
    return out
