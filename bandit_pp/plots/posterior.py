"""Plots of a fit."""

import numpy as np
from matplotlib.axes import Axes

from bandit_pp.inference.results import Fit
from bandit_pp.plots.canvas import axes, colour, short


def posterior_means(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Plot each arm's posterior median and interval, beside its chance of being in the best mix.

    >>> import pandas as pd
    >>> log = pd.DataFrame({"arm": ["a", "b"], "successes": [30, 40], "count": [100, 100]})
    >>> bp.plots.posterior_means(bp.fit(log, bp.families.Bernoulli(), seed=1)).get_ylabel()
    ''
    """
    table = fit.to_frame()
    ax = axes(ax, f"mean reward (median and {fit.prob:.0%} interval)", "")
    rows = np.arange(len(table))[::-1]
    ax.hlines(rows, table["low"], table["high"], color=colour(0), lw=2)
    ax.plot(table["mean"], rows, "o", color=colour(0))
    ax.set_yticks(rows, list(map(short, table.index)), parse_math=False)
    chances = ax.secondary_yaxis("right")
    chances.set_ticks(rows, [f"{chance:.0%}" for chance in table["in best mix"]])
    chances.set_ylabel("chance of being in the best mix")
    ax.margins(y=0.15)
    return ax
