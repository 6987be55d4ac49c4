"""The distribution of the stopping time."""

import math

import numpy as np
import pandas as pd
import xarray as xr

from bandit_pp.summaries.censoring import as_table, count_rows, moment, quantile_rows
from bandit_pp.summaries.reading import require


def summarize_stopping(dataset: xr.Dataset) -> pd.DataFrame:
    """One row for each statistic, with its ``estimate`` and ``standard_error``."""
    times = require(dataset, "stopping_time", "bp.stopping_times").values.astype(float)
    censored, wrong = dataset["censored"].values, 1.0 * ~dataset["correct"].values
    rows = count_rows(censored) | {"mean": moment(times, censored)} | quantile_rows(times, censored)
    rows["wrong stops"] = moment(wrong, np.zeros(1, bool))
    rows["allowed error"] = dataset.attrs["error"], 0.0, math.nan
    return as_table(rows, censored)
