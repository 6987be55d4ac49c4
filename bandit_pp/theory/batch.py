"""Many bounds at once, through the compiled kernels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bandit_pp.budgets import gaps
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import ModelError
from bandit_pp.execution.threads import progress_bar
from bandit_pp.families.base import Family, Parameters
from bandit_pp.theory.allocation import solve_programs
from bandit_pp.theory.bound import constant_terms

VARIABLES: dict[str, tuple[tuple[str, ...], Any]] = {
    "constant": ((), float),
    "value": ((), float),
    "feasible": ((), bool),
    "degenerate": ((), bool),
    **dict.fromkeys(("means", "shares", "gaps", "kl_inf"), (("arm",), float)),
    "prices": (("resource",), float),
}


def take(batch: Parameters, index: Any) -> Parameters:
    """Some members of a batch."""
    return {k: v[index] if isinstance(v, np.ndarray) else v for k, v in batch.items()}


def _infima(
    families: Sequence[Family],
    members: Sequence[Parameters],
    solved: gaps.Solutions,
    searched: int | None,
) -> Floats:
    kl_inf = np.where(np.isnan(solved.gaps), np.nan, np.inf)
    slow = searched is not None and any(family.searches for family in families)
    if searched and slow:
        kl_inf[np.arange(len(kl_inf)) % max(len(kl_inf) // searched, 1) > 0] = np.nan
    wanted = (solved.gaps < np.inf) & ~np.isnan(kl_inf)
    with progress_bar(wanted.sum(), "infima", None if slow else False) as bar:
        for arm, (family, batch) in enumerate(zip(families, members, strict=True)):
            todo = np.flatnonzero(wanted[:, arm])
            for rows in todo[:, None] if family.searches or not len(todo) else [todo]:
                limits = solved.gaps[rows, arm], solved.slack[rows, arm]
                kl_inf[rows, arm] = family.infima(take(batch, rows), *limits)
                bar.update(len(rows))
    return kl_inf


def bounds(
    families: Sequence[Family],
    members: Sequence[Parameters],
    net: Floats,
    size: int,
    searched: int | None = None,
) -> dict[str, Any]:
    """Compute ``VARIABLES`` for ``size`` problems. ``net`` is (1 or size, arm, resource).

    Infeasible problems get NaN. Where K needs a search, so do K and M for all but ``searched``
    evenly spaced problems.
    """
    moments = [family.means(batch, size) for family, batch in zip(families, members, strict=True)]
    means, errors = (np.column_stack(columns) for columns in zip(*moments, strict=True))
    for family, column in zip(families, means.T, strict=True):
        if not np.isfinite(column).all():
            raise ModelError(
                f"Some members of {family} here have no finite mean, so they have no bound. "
                "Give priors or values under which the mean exists."
            )
    scale = abs(net).max(axis=1, keepdims=True)
    scale[scale == 0] = 1
    solved = solve_programs(net / scale, means, errors)
    kl_inf = _infima(families, members, solved, searched)
    return {
        "constant": constant_terms(solved, kl_inf).sum(axis=1),
        "value": solved.value,
        "feasible": solved.status != gaps.INFEASIBLE,
        "degenerate": solved.status == gaps.DEGENERATE,
        "means": means,
        "shares": solved.shares,
        "gaps": solved.gaps,
        "kl_inf": kl_inf,
        "prices": solved.prices / scale[:, 0],
    }
