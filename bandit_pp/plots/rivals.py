"""The truth beside the rivals that are hardest to rule out."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bandit_pp import validation
from bandit_pp.display import figure
from bandit_pp.plots.canvas import INK, MOST_LABELS, axes, colour, legend, mean_title, short
from bandit_pp.problem import Bandit
from bandit_pp.theory.bound import Bound, lower_bound

_STYLES = ("--", "^"), (":", "s"), ("-.", "D"), ((0, (5, 1, 1, 1, 1, 1)), "v")


def rivals(bound: Bound | Bandit, count: int = 3, *, ax: Axes | None = None) -> Axes:
    """Plot each arm's true mean, and its mean under the ``count`` costliest rivals.

    Each arm is labelled with its pulls per unit of log n, or "mix" if it is in the best mix.

    >>> arms = [bp.families.Bernoulli().at(p=p) for p in (0.3, 0.6, 0.9)]
    >>> bp.plots.rivals(bp.Bandit(arms, bp.Budget(costs=[1, 4, 10], per_round=4))).get_ylabel()
    'mean reward'
    """
    bound = bound if isinstance(bound, Bound) else lower_bound(bound)
    bandit, shown = bound.bandit, bound.rivals[: validation.count("count", count, 1, 10)]
    places, named = np.arange(len(bandit.names)), len(bandit.names) <= MOST_LABELS
    joined = bool(bandit.setting.model.joint) and named  # Lines suit the arms of one curve.
    ax = axes(ax, "arm" + ", and its pulls per unit of log n" * named, mean_title(bandit.minimize))
    entries: dict[str, Any] = {}
    (entries["truth"],) = ax.plot(places, bandit.means, "o" + "-" * joined, color=INK, zorder=3)
    for i, rival in enumerate(shown):
        means = np.array([rival.arms.get(name, arm).mean for name, arm in bandit.arms.items()])
        if not joined:
            means[np.isclose(means, bandit.means, 0, 1e-5 * np.ptp(bandit.means))] = np.nan
            ax.vlines(places, bandit.means, means, color=colour(i), lw=0.8)
        line, marker = _STYLES[i % len(_STYLES)]
        label = f"rival {i + 1}: {rival.part / bound.constant:.0%} of M"
        (entries[label],) = ax.plot(
            places, means, color=colour(i), ls=line if joined else "", marker=marker, mfc="white"
        )
    if named:
        pulls = zip(bound.allocation.shares.values, bound.exploration.values, strict=True)
        notes = ["mix" if share else figure(float(f"{each:.3g}")) for share, each in pulls]
        labels = [f"{short(name)}\n{note}" for name, note in zip(bandit.names, notes, strict=True)]
        ax.set_xticks(places, labels, parse_math=False, fontsize="small")
    ax.set_title(f"M = {bound.constant:.4g}" + ", with no rival" * (not shown), fontsize="medium")
    legend(ax, entries)
    return ax
