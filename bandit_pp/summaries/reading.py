"""Check that a dataset is what a summary, plot or check expects."""

from typing import Any

import xarray as xr

from bandit_pp.errors import InputError
from bandit_pp.execution import FORMAT_VERSION


def require(dataset: Any, variable: str, source: str = "bp.simulate") -> xr.DataArray:
    """Return one variable of a result."""
    if not isinstance(dataset, xr.Dataset):
        raise InputError(f"Got {type(dataset).__name__}. Give the dataset that {source} returns.")
    if dataset.attrs.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(
            f"The dataset has format version {dataset.attrs['format_version']}, and this release "
            f"reads up to {FORMAT_VERSION}. Upgrade bandit_pp."
        )
    if variable not in dataset:
        raise InputError(
            f"The dataset has no {variable!r}, only {list(dataset)}. Give one that {source} "
            "returned for a problem that has it."
        )
    return dataset[variable]


def loss_name(runs: Any) -> str:
    """What to rank by. Under the average rule, overspending can make regret negative."""
    return "optimality_effect" if getattr(runs, "attrs", {}).get("rule") == "average" else "regret"


def by_policy(runs: Any, variable: str) -> xr.DataArray:
    """A variable with its ``policy`` dimension, even after a selection has dropped that."""
    values = require(runs, variable)
    if "run" not in values.dims:
        raise InputError(f"{variable!r} has no 'run' dimension left. Give every run.")
    return values if "policy" in values.dims else values.expand_dims("policy")


def over_time(runs: Any, variable: str) -> xr.DataArray:
    """A variable that still has its ``time`` dimension."""
    if "time" not in (values := by_policy(runs, variable)).dims:
        raise InputError(f"{variable!r} has no 'time' dimension here. Give every checkpoint.")
    return values


def at_time(values: xr.DataArray, time: int | None) -> xr.DataArray:
    """The values at a checkpoint, by default the last."""
    if "time" not in values.dims:
        return values.load()
    times = values["time"].values
    if time is not None and time not in times:
        raise InputError(f"time is {time!r}, which is no checkpoint. Choose from {times.tolist()}.")
    return values.sel(time=times[-1] if time is None else time, drop=True).load()
