"""A report's tables, as text with the digits that the data supports."""

import pandas as pd
import xarray as xr

from bandit_pp.display import for_reading, percent, to_error, with_interval
from bandit_pp.inference.results import Fit
from bandit_pp.summaries import compare, summarize
from bandit_pp.theory.bound import Bound


def _estimate(*interval: float) -> tuple[str, str]:
    middle, low, high = with_interval(*interval)
    return middle, f"{low} to {high}"


def fitted_arms(fit: Fit) -> pd.DataFrame:
    """Each arm's estimates."""
    table, interval = fit.to_frame(), f"{fit.prob:.0%} interval"
    rows = [
        (
            f"{row['pulls']:,.0f}",
            *_estimate(*row[["mean", "low", "high"]]),
            percent(row["share"]),
            percent(min(max(row["in best mix"], 1e-3), 0.999)),
            *_estimate(*row[["gap", "gap low", "gap high"]]),
        )
        for _, row in table.iterrows()
    ]
    columns = ["pulls", "mean", interval, "share", "in best mix", "gap", interval]
    return pd.DataFrame(rows, table.index, columns)


def best_mix(bound: Bound, estimated: bool) -> pd.DataFrame:
    """The bound by arm. Costs are exact, and what rests on estimates has two digits."""
    setting = bound.bandit.setting
    table = bound.to_frame()
    digits = {name: 2 if estimated and name not in setting.resources else 6 for name in table}
    shown = table.apply(lambda column: column.map(lambda x: for_reading(x, digits[column.name])))
    return shown.drop(columns=["mean"] if estimated else [])


def policies(runs: xr.Dataset) -> pd.DataFrame:
    """Each policy's regret, beside the best one's."""
    table = compare(runs).round(12)
    rows = [
        (
            " ± ".join(to_error(row.standard_error, row.mean, row.standard_error)),
            " ± ".join(to_error(row.difference_error, row.difference, row.difference_error)),
            percent(row.share_of_runs_better),
            *to_error(3 * row.standard_error, row.median, row.percentile_99),
        )
        for row in table.itertuples()
    ]
    return pd.DataFrame(rows, table.index, ["mean", "difference", "wins", "median", "99%"])


def lock_on(times: xr.Dataset) -> pd.DataFrame:
    """The statistics of an arm's lock-on time."""
    table = summarize(times)
    rounded = [to_error(error, value, error) for value, error in table.iloc[:, :2].values]
    return table.assign(**dict(zip(table.columns, zip(*rounded, strict=True), strict=False)))
