"""Summaries and paired comparisons of policies. Runs are independent, so there is no R-hat."""

import numpy as np
import pandas as pd
import xarray as xr

from bandit_pp import validation
from bandit_pp.errors import InputError
from bandit_pp.summaries.lock_on import summarize_lock_on
from bandit_pp.summaries.reading import at_time, by_policy, loss_name
from bandit_pp.summaries.stopping import summarize_stopping


def mean_and_error(values: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """The mean over runs and its standard error, which one run leaves undefined."""
    runs = values.sizes["run"]
    mean = values.mean("run", skipna=False)
    return mean, values.std("run", ddof=1, skipna=False) / runs**0.5 if runs > 1 else mean * np.nan


def summarize(
    dataset: xr.Dataset, variable: str = "regret", *, time: int | None = None, prob: float = 0.9
) -> pd.DataFrame:
    """Summarise a simulation by policy, or a sample of lock-on times or stopping times.

    For a simulation the columns are the ``mean`` over runs, its ``standard_error``, the ``sd``,
    and ArviZ's shortest interval that holds a share ``prob`` of the runs. They are taken at
    ``time``, by default the horizon. Under the average rule, regret comes with the mean
    optimality effect and the mean overspend.

    For lock-on times the rows are moments, quantiles, and the tail's fitted decay rate beside the
    Chernoff rate. For stopping times they are the mean, quantiles and the share of wrong stops.
    What censored runs leave undetermined is NaN, with a lower bound ``at_least``.

    >>> coin = bp.families.Bernoulli()
    >>> runs = bp.simulate(bp.Bandit([coin.at(p=0.5), coin.at(p=0.4)]), horizon=100, seed=1)
    >>> list(bp.summarize(runs).columns)
    ['mean', 'standard_error', 'sd', 'hdi_low', 'hdi_high']
    """
    if isinstance(dataset, xr.Dataset) and "censored" in dataset:
        return (summarize_stopping if "stopping_time" in dataset else summarize_lock_on)(dataset)
    from arviz_stats.base import array_stats

    prob = validation.number("prob", prob, 0, 1, closed=False)
    values = at_time(by_policy(dataset, variable), time).astype(float).transpose(..., "run")
    mean, error = mean_and_error(values)
    ends = array_stats.hdi(
        values.values, prob=prob, axis=-1, method="nearest", circular=False, skipna=False
    )
    columns = {"mean": mean, "standard_error": error, "sd": error * values.sizes["run"] ** 0.5}
    columns |= {"hdi_low": mean.copy(data=ends[..., 0]), "hdi_high": mean.copy(data=ends[..., 1])}
    table = pd.DataFrame({name: column.to_series() for name, column in columns.items()})
    return table.join(_overspend(dataset, time)) if variable == "regret" else table


def _overspend(runs: xr.Dataset, time: int | None) -> pd.DataFrame:
    if loss_name(runs) == "regret":
        return pd.DataFrame()
    debt = (-at_time(by_policy(runs, "balance"), time)).clip(min=0).mean("run").to_pandas()
    effect = at_time(by_policy(runs, "optimality_effect"), time).mean("run").to_series()
    return pd.concat([effect, debt.add_prefix("overspend of ")], axis=1)


def compare(
    runs: xr.Dataset, *, baseline: str | None = None, time: int | None = None
) -> pd.DataFrame:
    """Rank policies, with differences that are paired by run.

    Policies in one call see the same rewards, so a difference is measured run by run. The
    ``baseline`` is by default the best policy. Under the average rule the ranking is by the
    optimality effect, with the overspend beside it.

    >>> coin = bp.families.Bernoulli()
    >>> problem = bp.Bandit([coin.at(p=0.9), coin.at(p=0.4)])
    >>> runs = bp.simulate(problem, [bp.policies.UCB1(), bp.policies.Thompson()], seed=1)
    >>> bp.compare(runs)["rank"].to_dict()
    {'Thompson': 1, 'UCB1': 2}
    """
    losses = at_time(by_policy(runs, loss_name(runs)), time)
    mean, error = mean_and_error(losses)
    labels = mean["policy"].values.tolist()
    if baseline is not None and baseline not in labels:
        raise InputError(f"baseline is {baseline!r}. Choose from {labels}.")
    best = labels[int(mean.values.argmin())]
    differences = losses - losses.sel(policy=best if baseline is None else baseline, drop=True)
    difference, difference_error = mean_and_error(differences)
    columns = {
        "mean": mean,
        "standard_error": error,
        "difference": difference,
        "difference_error": difference_error,
        "share_of_runs_better": (differences < 0).mean("run"),
        "median": losses.median("run"),
        "percentile_99": losses.quantile(0.99, "run"),
    }
    table = pd.DataFrame({name: column.to_series() for name, column in columns.items()})
    table.insert(0, "rank", table["mean"].rank(method="min").astype(int))
    return table.join(_overspend(runs, time).iloc[:, 1:]).sort_values("rank", kind="stable")
