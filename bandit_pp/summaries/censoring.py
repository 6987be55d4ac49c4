"""Statistics of right-censored times. Each is an estimate, its standard error and a lower bound."""

import math
from typing import Any

import numpy as np
import pandas as pd

from bandit_pp.compiled.structs import Floats

Row = tuple[float, float, float]
_QUANTILES = {"median": 0.5, "90%": 0.9, "99%": 0.99}


def count_rows(censored: Any) -> dict[str, Row]:
    """How many runs there are, and how many were cut off."""
    return {"runs": (len(censored), 0.0, math.nan), "censored": (censored.sum(), 0.0, math.nan)}


def moment(values: Floats, censored: Any) -> Row:
    """A mean over runs. If any run is censored, it is only a lower bound."""
    if censored.any():
        return math.nan, math.nan, values.mean()
    error = values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else math.nan
    return values.mean(), error, math.nan


def quantile_rows(times: Floats, censored: Any) -> dict[str, Row]:
    """Quantiles. One is known only if it would be the same with every censored time infinite."""
    rows, worst = {}, np.where(censored, np.inf, times)
    for name, level in _QUANTILES.items():
        spread = math.sqrt(level * (1 - level) / len(times))
        levels = np.clip([level - spread, level, level + spread], 0, 1)
        low, value, high = np.quantile(times, levels, method="inverted_cdf")
        known = np.quantile(worst, level, method="inverted_cdf") == value
        rows[name] = (value, (high - low) / 2, math.nan) if known else (math.nan, math.nan, value)
    return rows


def as_table(rows: dict[str, Row], censored: Any) -> pd.DataFrame:
    """The rows as a table, with the lower bounds only if some run is censored."""
    columns = ["estimate", "standard_error", "at_least"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    return table if censored.any() else table.drop(columns="at_least")
