"""The distribution of the lock-on time."""

import math

import numpy as np
import pandas as pd
import xarray as xr

from bandit_pp.compiled.structs import Floats
from bandit_pp.summaries.reading import require

_QUANTILES = {"median": 0.5, "90%": 0.9, "99%": 0.99}


def fit_tail_rate(times: Floats) -> tuple[float, float]:
    r"""Fit C in :math:`P(N \ge n) \propto e^{-Cn} / \sqrt n` to the longest times.

    That is the shape of a large-deviation tail. The fit takes the top 2%, or 200 runs if that is
    more, and gives NaN with fewer than 20. It returns the rate and its standard error.
    """
    from scipy.optimize import minimize_scalar

    start = max(np.quantile(times, max(1 - max(0.02, 200 / len(times)), 0.5), method="lower"), 1)
    tail = times[times >= start]
    if len(tail) < 20 or tail.max() == start:
        return math.nan, math.nan
    excess, slowing = (tail - start).sum(), np.sqrt(tail / (tail + 1))

    def loss(log_rate: float) -> float:
        rate = math.exp(log_rate)
        return rate * excess - np.log1p(-slowing * math.exp(-rate)).sum()

    rate = math.exp(minimize_scalar(loss, bounds=(-25, 4), method="bounded").x)
    going_on = slowing * math.exp(-rate)
    return rate, float((going_on / (1 - going_on) ** 2).sum() ** -0.5)


def summarize_lock_on(dataset: xr.Dataset) -> pd.DataFrame:
    """One row for each statistic, with its ``estimate`` and ``standard_error``."""
    times = require(dataset, "lock_on_time", "bp.lock_on_times").values.astype(float)
    censored, runs = dataset["censored"].values, len(times)
    worst = np.where(censored, np.inf, times)

    def moment(values: Floats) -> tuple[float, float, float]:
        error = values.std(ddof=1) / math.sqrt(runs) if runs > 1 else math.nan
        return (
            (math.nan, math.nan, values.mean())
            if censored.any()
            else (values.mean(), error, math.nan)
        )

    rows = {"runs": (runs, 0.0, math.nan), "censored": (censored.sum(), 0.0, math.nan)}
    rows |= {
        "mean": moment(times),
        "second moment": moment(times**2),
        "third moment": moment(times**3),
    }
    rows["P(N = 0)"] = moment(1.0 * (worst == 0))
    for name, level in _QUANTILES.items():
        spread = math.sqrt(level * (1 - level) / runs)
        levels = np.clip([level - spread, level, level + spread], 0, 1)
        low, value, high = np.quantile(times, levels, method="inverted_cdf")
        settled = np.quantile(worst, level, method="inverted_cdf") == value
        rows[name] = (value, (high - low) / 2, math.nan) if settled else (math.nan, math.nan, value)
    rows["tail rate"] = (
        *((math.nan, math.nan) if censored.any() else fit_tail_rate(times)),
        math.nan,
    )
    rows["Chernoff rate"] = (
        dataset.attrs["chernoff_rate"],
        dataset.attrs["chernoff_rate_error"],
        math.nan,
    )
    table = pd.DataFrame.from_dict(
        rows, orient="index", columns=["estimate", "standard_error", "at_least"]
    )
    return table if censored.any() else table.drop(columns="at_least")
