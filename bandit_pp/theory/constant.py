r"""The regret constant M at a batch of points.

For independent arms on a regular program M is :math:`\sum_j \phi_j / K_j`. On a degenerate program,
and where arms share parameters, M comes from the information program.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bandit_pp.budgets import gaps as geometry
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import ModelError
from bandit_pp.execution.threads import progress_bar
from bandit_pp.families.members import part
from bandit_pp.problem.model import Model, Point
from bandit_pp.problem.rivals import RivalSearch
from bandit_pp.theory import information
from bandit_pp.theory.allocation import solve_programs
from bandit_pp.theory.challenges import regret_programs

TOLERANCE = 1e-6  # The relative gap at which the lower and upper bounds count as equal.
_FOR_DRAWS = 1e-3  # The same, for those draws of a posterior that need a search.
_MOST_PAIRS = 200_000  # Pairs of arms, over all degenerate points. They take about ten seconds.
VARIABLES: dict[str, tuple[tuple[str, ...], Any]] = {
    **dict.fromkeys(("constant", "upper", "value"), ((), float)),
    **dict.fromkeys(("feasible", "degenerate"), ((), bool)),
    **dict.fromkeys(("means", "shares", "gaps", "kl_inf", "exploration"), (("arm",), float)),
    "prices": (("resource",), float),
}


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


def require_finite_means(model: Model, means: Floats, where: str) -> None:
    """Raise if an arm has no mean at some point."""
    if not (finite := np.isfinite(means).all(axis=0)).all():
        raise ModelError(
            f"Arm {model.names[finite.argmin()]!r} has no finite mean at {where}, so regret is "
            "undefined there. Give priors or values under which the mean exists."
        )


def bounds(
    model: Model,
    batch: Point,
    net: Floats,
    size: int,
    searched: int | None = None,
    known: Any = None,
) -> dict[str, Any]:
    """Compute ``VARIABLES`` at ``size`` points. ``net`` is (1 or size, arm, resource).

    These are the steps of :func:`lower_bound`, without its supporting detail. Infeasible problems
    get NaN. Where K needs a search, K and M are NaN at all but ``searched`` evenly spaced points.
    ``known`` holds the means and their errors, if they have been computed already.
    """
    means, errors = model.means(batch, size) if known is None else known
    require_finite_means(model, means, "some of these parameters")
    scale = abs(net).max(axis=1, keepdims=True)
    scale[scale == 0] = 1
    solved = solve_programs(net / scale, model.sign * means, errors)
    arms, degenerate = len(model.names), (solved.status == geometry.DEGENERATE).sum()
    large = arms > 25 and degenerate * arms**2 > _MOST_PAIRS
    gaps, slow = solved.gaps, searched is not None and (model.searches or large)
    if searched and slow:
        gaps = np.where(np.arange(size)[:, None] % max(size // searched, 1), np.nan, gaps)
    with progress_bar(int((gaps < np.inf).sum()), "infima", None if slow else False) as bar:
        kl_inf = model.infima(batch, gaps, solved.slack, bar.update)
    found = constants(model, batch, solved, kl_inf, _FOR_DRAWS if slow else TOLERANCE)
    return {
        "constant": found.terms.sum(axis=1),
        "upper": found.upper,
        "value": model.sign * solved.value + 0.0,
        "feasible": solved.status != geometry.INFEASIBLE,
        "degenerate": solved.status == geometry.DEGENERATE,
        "means": means,
        "shares": solved.shares,
        "gaps": solved.gaps,
        "kl_inf": kl_inf,
        "exploration": found.exploration,
        "prices": solved.prices / scale[:, 0],
    }
