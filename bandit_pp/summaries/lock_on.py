"""The distribution of the lock-on time."""

import math

import numpy as np
import pandas as pd
import xarray as xr

from bandit_pp.compiled.structs import Floats
from bandit_pp.summaries.censoring import as_table, count_rows, moment, quantile_rows
from bandit_pp.summaries.reading import require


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
    censored = dataset["censored"].values
    powers = {"mean": 1, "second moment": 2, "third moment": 3}
    rows = count_rows(censored) | {k: moment(times**v, censored) for k, v in powers.items()}
    rows["P(N = 0)"] = moment(1.0 * ((times == 0) & ~censored), censored)
    rows |= quantile_rows(times, censored)
    rows["tail rate"] = (
        *((math.nan, math.nan) if censored.any() else fit_tail_rate(times)),
        math.nan,
    )
    rows["Chernoff rate"] = (
        dataset.attrs["chernoff_rate"],
        dataset.attrs["chernoff_rate_error"],
        math.nan,
    )
    return as_table(rows, censored)
