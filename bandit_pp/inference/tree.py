"""Label a fit's draws as ArviZ expects them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.random import Generator

from bandit_pp.compiled.laws import log_densities_into
from bandit_pp.compiled.structs import Floats
from bandit_pp.execution.run import require_memory
from bandit_pp.families.bounded import Bounded
from bandit_pp.families.results import CHAINS
from bandit_pp.inference.posteriors import FittedArm
from bandit_pp.inference.replicates import Replicator
from bandit_pp.problem import Setting
from bandit_pp.theory.batch import VARIABLES


def _chains(values: Floats) -> Floats:
    return values.reshape(CHAINS, len(values) // CHAINS, *values.shape[1:])


def _by_arm(
    names: list[str], arrays: Mapping[str, Any], dims: tuple[str, ...], name: str
) -> xr.DataArray:
    """Stack the arms' arrays along ``arm``, after ``dims``, with NaN where one has no entry."""
    shapes = [np.shape(each) for each in arrays.values()]
    table = np.full((len(names), *np.max(shapes, axis=0)), np.nan)
    for place, arm in enumerate(names):
        if arm in arrays:
            table[place][tuple(slice(size) for size in np.shape(arrays[arm]))] = arrays[arm]
    extra = tuple(f"{name}_dim_{i}" for i in range(table.ndim - 1 - len(dims)))
    return xr.DataArray(table, {"arm": names}, ("arm", *dims, *extra)).transpose(*dims, ...)


def _parameters(arms: Mapping[str, FittedArm]) -> dict[str, xr.DataArray]:
    found: dict[str, dict[str, Floats]] = {}
    for arm, each in arms.items():
        for name, values in each.posterior.draws.items():
            if values.dtype != object and values.size:
                # One name may be a number in one family and a vector in another.
                other = next(iter(found.get(name, {arm: _chains(values)}).values()))
                key = name if other.ndim == values.ndim + 1 else f"{name}_{arm}"
                found.setdefault(key.replace("/", "_"), {})[arm] = _chains(values)
    return {k: _by_arm(list(arms), v, ("chain", "draw"), k) for k, v in found.items()}


def _shared_groups(arm: FittedArm, coords: Mapping[str, Any]) -> dict[str, xr.Dataset]:
    """The groups of a joint model's posterior, whose parameters have the model's own dimensions."""
    posterior, joint = arm.posterior, arm.family.joint.unrestricted
    model = joint.program.graph.model
    variables = {
        name.replace("/", "_"): (("chain", "draw", *joint.dims(name)), _chains(values))
        for name, values in posterior.draws.items()
    }
    used = {dim for dims, _ in variables.values() for dim in dims}
    labels = {
        dim: list(each) for dim, each in model.coords.items() if dim in used and each is not None
    }
    groups = {"posterior": xr.Dataset(variables, labels | dict(coords))}
    if posterior.probabilities is not None:
        groups["candidates"] = xr.Dataset({"probability": ("candidate", posterior.probabilities)})
    return groups | (
        {"diagnostics": xr.Dataset(posterior.diagnostics)} if posterior.diagnostics else {}
    )


def fit_groups(
    setting: Setting, arms: Mapping[str, FittedArm], bound: Mapping[str, Any]
) -> dict[str, xr.Dataset]:
    """The groups of ``Fit.tree`` that hold draws, and what is known about each arm."""
    names, size = list(arms), len(bound["value"])
    coords = {"chain": np.arange(CHAINS), "draw": np.arange(size // CHAINS), "arm": names}
    results = {
        k: (("chain", "draw", *VARIABLES[k][0]), _chains(v.astype(float)))  # ArviZ takes no bools.
        for k, v in bound.items()
        if k != "feasible"
    }
    constants = {
        "pulls": ("arm", [int(each.sample.size) for each in arms.values()]),
        "estimate": ("arm", [each.estimate for each in arms.values()]),
    }
    groups = {
        "bound": xr.Dataset(results, coords | {"resource": list(setting.resources)}),
        "constant_data": xr.Dataset(constants, {"arm": names}),
    }
    if setting.model.joint:
        return _shared_groups(arms[names[0]], coords) | groups
    groups = {"posterior": xr.Dataset(_parameters(arms), coords)} | groups
    found = {arm: each.posterior for arm, each in arms.items()}
    if exact := {k: v.probabilities for k, v in found.items() if v.probabilities is not None}:
        table = _by_arm(names, exact, ("candidate",), "")
        groups["candidates"] = table.T.to_dataset(name="probability")
    if checked := {arm: each.diagnostics for arm, each in found.items() if each.diagnostics}:
        frame = pd.DataFrame(checked).T.reindex(names)
        groups["diagnostics"] = frame.rename_axis("arm").to_xarray()
    return groups


def _log_likelihoods(arm: FittedArm, members: list[Any], series: Floats) -> Floats:
    laws, out = arm.family.unrestricted.densities(members), np.empty((len(members), len(series)))
    for place, row in enumerate(out):
        log_densities_into(laws, place, series, row)
    return out


def pointwise_groups(
    arms: Mapping[str, FittedArm], places: Any, rng: Generator
) -> dict[str, xr.Dataset]:
    """The groups with an entry for each pull, at some of the draws. Pulls are in order of arm."""
    pulls = sum(int(each.sample.size) for each in arms.values())
    require_memory(40 * pulls * len(places), "Ask for fewer draws, or pass pointwise=False.")
    parts: dict[str, list[Floats]] = {"observed_data": [], "posterior_predictive": []}
    if not any(isinstance(each.family, Bounded) for each in arms.values()):
        parts["log_likelihood"] = []
    for arm in arms.values():
        sample, members = arm.sample, arm.predictors(places)
        series = np.repeat(sample.values, 1 if sample.counts is None else sample.counts.astype(int))
        parts["observed_data"].append(series)
        parts["posterior_predictive"].append(
            Replicator(arm.family, members, rng).samples(len(series))
        )
        if "log_likelihood" in parts:
            parts["log_likelihood"].append(_log_likelihoods(arm, members, series))
    names = np.repeat(list(arms), [len(series) for series in parts["observed_data"]])
    joined = {group: np.concatenate(arrays, axis=-1) for group, arrays in parts.items()}
    data = [joined["observed_data"], joined["posterior_predictive"]]
    if all((values == np.rint(values.clip(-1e15, 1e15))).all() for values in data):
        joined["observed_data"], joined["posterior_predictive"] = (x.astype(int) for x in data)
    coords = {"pull": np.arange(pulls), "pulled": ("pull", names)}
    draws = {"chain": np.arange(CHAINS), "draw": np.arange(len(places) // CHAINS)}
    return {
        group: xr.Dataset({"reward": ("pull", values)}, coords)
        if values.ndim == 1
        else xr.Dataset({"reward": (("chain", "draw", "pull"), _chains(values))}, coords | draws)
        for group, values in joined.items()
    }
