"""Plots of simulated policies."""

import json

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bandit_pp import validation
from bandit_pp.errors import InputError
from bandit_pp.plots.canvas import FAINT, INK, axes, colour, legend, short, styles
from bandit_pp.summaries.reading import (
    all_labels,
    at_time,
    baselines,
    by_policy,
    loss_name,
    over_time,
)
from bandit_pp.theory.bound import Bound
from bandit_pp.theory.forecast import expected


def regret(
    runs: xr.Dataset,
    bound: Bound | None = None,
    *,
    variable: str | None = None,
    prob: float = 0.8,
    ax: Axes | None = None,
) -> Axes:
    """Plot mean regret against log time, with a band for the middle ``prob`` of the runs.

    With a ``bound``, its forecast is drawn too. So is M log n, unless it would leave the picture.
    Under the average rule the default ``variable`` is the optimality effect.

    >>> problem = bp.Bandit([bp.families.Bernoulli().at(p=p) for p in (0.3, 0.5)])
    >>> bp.plots.regret(bp.simulate(problem, seed=1), bound=bp.lower_bound(problem)).get_xscale()
    'log'
    """
    variable, prob = variable or loss_name(runs), validation.number("prob", prob, 0, 1)
    problem = json.loads(runs.attrs.get("problem", "null"))
    if bound is not None and problem and problem.get("minimize", False) != bound.bandit.minimize:
        raise InputError(
            "bound and runs differ in minimize. Give the bound of the simulated problem."
        )
    values = over_time(runs, variable).transpose("policy", "run", "time")
    ax = axes(ax, "round n", f"{variable.replace('_', ' ')} (mean, and middle {prob:.0%} of runs)")
    times, entries, looks = values["time"].values, {}, styles(all_labels(runs))
    for label, paths in zip(values["policy"].values, values.values, strict=True):
        look = looks[str(label)]
        ax.fill_between(
            times,
            *np.quantile(paths, [(1 - prob) / 2, (1 + prob) / 2], axis=0),
            color=look["color"],
            alpha=0.15,
            lw=0,
        )
        (entries[label],) = ax.plot(times, paths.mean(axis=0), **look, lw=1.8, ms=4, markevery=[-1])
    learning = values.drop_sel(policy=baselines(runs), errors="ignore")
    if 0 < len(learning) < len(values):  # Linear regret would flatten every other curve.
        low, high = learning.quantile([(1 - prob) / 2, (1 + prob) / 2], "run").values
        top = 1.6 * max(high.max(), float(learning.mean("run").max()))
        ax.set_ylim(min(low.min(), 0), min(top, ax.get_ylim()[1]) if top > 0 else None)
    if bound is not None:
        top, forecast = ax.get_ylim()[1], expected(bound, times.astype(float))[0]
        (entries["forecast for a good policy"],) = ax.plot(times, forecast, "--", color=INK, lw=1)
        if 0 < bound.constant * np.log(times[-1]) <= 1.5 * top:
            (entries[f"M log n, M = {bound.constant:.4g}"],) = ax.plot(
                times, bound.constant * np.log(times), ":", color=FAINT, lw=1.4
            )
    ax.set_xscale("log")
    legend(ax, entries)
    return ax


def regret_tails(runs: xr.Dataset, *, time: int | None = None, ax: Axes | None = None) -> Axes:
    """Plot the share of runs whose regret reaches each value, on a log scale, and the mean.

    >>> problem = bp.Bandit([bp.families.Bernoulli().at(p=p) for p in (0.3, 0.5)])
    >>> bp.plots.regret_tails(bp.simulate(problem, seed=1)).get_yscale()
    'log'
    """
    values = at_time(by_policy(runs, loss_name(runs)), time).transpose("policy", "run")
    ax = axes(
        ax, f"{loss_name(runs).replace('_', ' ')} (marker: mean)", "share of runs at or above"
    )
    entries, looks = {}, styles(all_labels(runs))
    for label, losses in zip(values["policy"].values, values.values, strict=True):
        above, look = np.arange(len(losses), 0, -1) / len(losses), looks[str(label)]
        (entries[label],) = ax.step(np.sort(losses), above, where="pre", **look, ms=4, markevery=[])
        ax.plot(losses.mean(), max((losses >= losses.mean()).mean(), above[-1]), **look)
    ax.set_yscale("log")
    legend(ax, entries)
    return ax


def local_times(runs: xr.Dataset, policy: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot each arm's mean number of pulls against the round, for one policy, or else the first.

    >>> problem = bp.Bandit([bp.families.Bernoulli().at(p=p) for p in (0.3, 0.5)])
    >>> len(bp.plots.local_times(bp.simulate(problem, seed=1)).lines)
    2
    """
    pulls = over_time(runs, "pulls")
    labels = pulls["policy"].values.tolist()
    if policy is not None and policy not in labels:
        raise InputError(f"policy is {policy!r}. Choose from {labels}.")
    mean = pulls.sel(policy=policy or labels[0]).mean("run").transpose("arm", "time")
    ax = axes(ax, "round n", "mean pulls so far")
    ax.set_title(short(policy or labels[0]), parse_math=False, fontsize="medium")
    lines = [
        ax.loglog(mean["time"], np.where(row > 0, row, np.nan), color=colour(i))[0]
        for i, row in enumerate(mean.values)
    ]
    legend(ax, dict(zip(mean["arm"].values, lines, strict=True)))
    return ax
