"""Plots of lock-on and stopping times, and of the estimate's path."""

import contextlib
import json
from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bandit_pp.errors import Unsupported
from bandit_pp.families.arm import Arm
from bandit_pp.families.descriptions import arm_from
from bandit_pp.plots.canvas import INK, MOST_LABELS, axes, colour, legend, short
from bandit_pp.summaries.reading import require
from bandit_pp.theory.tails import lock_on_tail_bound


def _times(dataset: xr.Dataset) -> tuple[np.ndarray, np.ndarray, str]:
    """The times, which of them are censored, and what they are called."""
    censored = require(dataset, "censored", "bp.lock_on_times or bp.stopping_times").values
    if "stopping_time" in dataset:
        return dataset["stopping_time"].values, censored, "stopping time"
    return dataset["lock_on_time"].values, censored, "lock-on time"


def lock_on_histogram(times: xr.Dataset, *, bins: int = 50, ax: Axes | None = None) -> Axes:
    """Plot a histogram of lock-on or stopping times. Censored runs stand apart.

    >>> pair = bp.families.Bernoulli().restricted_to(p=[0.3, 0.7])
    >>> bp.plots.lock_on_histogram(bp.lock_on_times(pair.at(p=0.7), seed=1)).get_xlabel()
    'lock-on time N'
    """
    values, censored, name = _times(times)
    ax, width = axes(ax, f"{name} N", "runs"), values.max() // bins + 1
    edges = (np.arange(0, values.max() + width + 1, width) - 0.5).tolist()
    bars = ax.hist(
        [values[~censored], values[censored]],
        edges,
        stacked=True,
        color=[colour(0), colour(1)],
        rwidth=0.92,
    )[2]
    if censored.any():
        legend(ax, dict(zip(("finished", "censored: N is at least this"), bars, strict=True)))  # type: ignore[arg-type]
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def lock_on_survival(times: xr.Dataset, arm: Arm | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot P(N ≥ n) on a log scale, under its bound. A declared family's bound needs the ``arm``.

    Censored runs widen the curve into a band, from "locked on at once" to "never". Stopping times
    are drawn in the same way, with no bound.

    >>> pair = bp.families.Bernoulli().restricted_to(p=[0.3, 0.7])
    >>> len(bp.plots.lock_on_survival(bp.lock_on_times(pair.at(p=0.7), seed=1)).lines)
    2
    """
    values, censored, name = _times(times)
    ax = axes(ax, "observations n", f"P({name} N ≥ n)")
    n = np.unique(np.linspace(1, max(values.max(), 2), 400).astype(int))
    worst = np.where(censored, np.inf, values)
    least, most = (1 - np.searchsorted(np.sort(v), n) / len(v) for v in (values, worst))
    entries = {
        "simulated": ax.step(n, np.where(least > 0, least, np.nan), where="pre", color=colour(0))[0]
    }
    if censored.any():
        entries["left open by censoring"] = ax.fill_between(
            n, least, most, color=colour(1), alpha=0.2
        )  # type: ignore[assignment]
    with contextlib.suppress(Unsupported):
        arm = arm or (arm_from(json.loads(times.attrs["arm"])) if "arm" in times.attrs else None)
    if arm is not None and "lock_on_time" in times:
        sparse = np.unique(np.append(n[::16], n[-1]))
        (entries["bound"],) = ax.plot(
            sparse, lock_on_tail_bound(arm, sparse), "--", color=INK, lw=1.2
        )
    ax.set_ylim(0.5 / len(values), 1.2)
    ax.set_yscale("log")
    legend(ax, entries)
    return ax


def estimate_paths(paths: xr.Dataset | Sequence[xr.Dataset], *, ax: Axes | None = None) -> Axes:
    """Plot which candidate is likeliest after each observation, for one or more ``bp.estimate``.

    >>> arm = bp.families.Bernoulli().restricted_to(p=[0.3, 0.7]).at(p=0.7)
    >>> paths = [bp.estimate(arm, arm.sample(50, seed=seed)) for seed in range(3)]
    >>> len(bp.plots.estimate_paths(paths).lines)
    3
    """
    listed = [paths] if isinstance(paths, xr.Dataset) else list(paths)
    ax = axes(ax, "observations n", "estimate")
    for i, path in enumerate(listed):
        offset = 0.3 * ((i + 0.5) / len(listed) - 0.5)  # So that equal paths stay visible.
        ax.step(
            path["n"],
            require(path, "estimate", "bp.estimate") + offset,
            where="post",
            color=colour(i),
            lw=1,
        )
    if listed and len(labels := listed[0]["label"].values) <= MOST_LABELS:
        truth = listed[0].attrs.get("truth")
        names = [short(label) + "\n(truth)" * (i == truth) for i, label in enumerate(labels)]
        ax.set_yticks(range(len(labels)), names, parse_math=False, fontsize="small")
    return ax
