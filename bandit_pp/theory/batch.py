"""The best mix and M at many points at once, for fits and sweeps."""

from typing import Any

import numpy as np

from bandit_pp.budgets import gaps as geometry
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import ModelError
from bandit_pp.execution.threads import progress_bar
from bandit_pp.problem.model import Model, Point
from bandit_pp.theory.allocation import solve_programs
from bandit_pp.theory.constant import TOLERANCE, constants

_FOR_DRAWS = 1e-3  # The tolerance for those draws of a posterior that need a search.
_MOST_PAIRS = 200_000  # Pairs of arms, over all degenerate points. They take about ten seconds.
VARIABLES: dict[str, tuple[tuple[str, ...], Any]] = {
    **dict.fromkeys(("constant", "upper", "value"), ((), float)),
    **dict.fromkeys(("feasible", "degenerate"), ((), bool)),
    **dict.fromkeys(("means", "shares", "gaps", "kl_inf", "exploration"), (("arm",), float)),
    "prices": (("resource",), float),
}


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
