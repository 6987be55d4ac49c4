"""Check that a dataset is what a summary, plot or check expects."""

import json
from typing import Any

import numpy as np
import xarray as xr

from bandit_pp.errors import InputError
from bandit_pp.execution import FORMAT_VERSION

# In an unfinished store these hold -1, flags hold True, and other variables NaN.
_COUNTS = ("pulls", "lock_on_time", "stopping_time", "steps")
_SLAB = 2**22  # Values to read at once, since a store may be larger than memory.
_REMEDY = (
    "If it comes from a store, that is unfinished or damaged: repeat the call that made it. "
    "Otherwise select the runs that have values."
)


def _lacking(dataset: xr.Dataset, name: str) -> int:
    """How many runs have only a store's fill value."""
    variable = dataset[name].variable
    values = variable.values
    filled = values != values
    if name in _COUNTS:
        filled |= values == -1
    elif name == "censored" and "ville_bound" in dataset and "tolerance" in dataset.attrs:
        filled = values & ~(dataset["ville_bound"].values >= dataset.attrs["tolerance"])
    within = tuple(i for i, dim in enumerate(variable.dims) if dim not in ("policy", "run"))
    return int(filled.all(axis=within).sum()) if values.size else 0


def _require_whole(dataset: xr.Dataset, name: str) -> None:
    runs, size = dataset.sizes["run"], dataset[name].size
    step = max(_SLAB * runs // max(size, 1), 1)
    try:
        slabs = (dataset.isel(run=slice(i, i + step)) for i in range(0, runs, step))
        lacking = sum(_lacking(slab, name) for slab in slabs)
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"The dataset's {name!r} cannot be read ({error}). {_REMEDY}") from None
    if "time" in dataset.coords and not dataset["time"].values.all():
        raise InputError(f"The dataset has a checkpoint at time 0. {_REMEDY}")
    if lacking:
        raise InputError(f"The dataset has no {name!r} for {lacking:,} of its runs. {_REMEDY}")


def require(dataset: Any, variable: str, source: str = "bp.simulate") -> xr.DataArray:
    """Return one variable of a result, which has a value for every run."""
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
    if "run" in dataset[variable].dims:
        beside = (
            {"censored", "lock_on_time", "stopping_time"} & set(dataset)
            if "censored" in dataset
            else set()
        )
        for name in sorted({variable} | beside):
            _require_whole(dataset, name)
    return dataset[variable]


def loss_name(runs: Any) -> str:
    """What to rank by. Under the average rule, overspending can make regret negative."""
    return "optimality_effect" if getattr(runs, "attrs", {}).get("rule") == "average" else "regret"


def all_labels(runs: xr.Dataset) -> set[str]:
    """The labels of a study's policies, with those that a selection has dropped."""
    present = map(str, np.atleast_1d(runs["policy"].values))
    return {*json.loads(runs.attrs.get("policies", "{}")), *present}


def baselines(runs: xr.Dataset) -> list[str]:
    """The labels of the policies that learn nothing."""
    described = json.loads(runs.attrs.get("policies", "{}"))
    return [label for label, each in described.items() if each["policy"] == "EqualSplit"]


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
