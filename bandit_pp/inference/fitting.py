"""Fit each arm's family to a log, and push the draws through the bound."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.random import Generator

from bandit_pp import validation
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError
from bandit_pp.execution import provenance
from bandit_pp.execution.run import require_memory
from bandit_pp.families.base import Family
from bandit_pp.families.declared.declaration import Declaration
from bandit_pp.families.results import Posterior
from bandit_pp.families.samples import Sample
from bandit_pp.inference.results import Fit
from bandit_pp.logs.reading import read_log
from bandit_pp.logs.samples import split
from bandit_pp.problem import Bandit, Budget, Setting
from bandit_pp.theory.bound import VARIABLES, bounds

_CHAINS = 4


def _posterior(family: Family, sample: Sample, size: int, rng: Generator) -> Posterior:
    if (exact := family.exact_posterior(sample, size, rng)) is not None:
        return exact
    from bandit_pp.inference.pooled import sample_posterior

    return sample_posterior(family.from_model(), sample, size, rng)  # type: ignore[arg-type]


def _order(names: list[str], budget: Any) -> list[str]:
    """The order of the arms, which a list of costs depends on and a log does not fix."""
    if not (isinstance(budget, Budget) and budget.by_position):
        return names
    orders = [list(each) for each in budget.orders if set(each) == set(names)]
    numbered = all(name.isdecimal() for name in names)
    if len(orders) == 1:
        return orders[0]
    if not orders and names == sorted(names, key=int if numbered else str):
        return names
    raise InputError(
        f"costs is a list, but the log's arms have no clear order: they first appear as {names}. "
        f"Give costs by name, as in {{{names[0]!r}: 1, ...}}."
    )


def _families(log: pd.DataFrame, family: Any, budget: Any) -> dict[str, Family]:
    names = list(log["arm"].cat.categories)
    if isinstance(family, Mapping):
        given = {str(name): each for name, each in family.items()}
    else:
        given = dict.fromkeys(_order(names, budget), family)
    if given.keys() != set(names):
        raise InputError(
            f"family names {list(given)}, but the log's arms are {names}. Give one family for each."
        )
    return {k: v() if isinstance(v, Declaration) else v for k, v in given.items()}


def _budget(log: pd.DataFrame, budget: Budget | None, per_round: Any) -> Budget | None:
    if per_round is None:
        return budget
    columns = [name for name in log if name.partition(":")[0] == "cost"]
    if budget is not None or not columns:
        raise InputError(
            "per_round takes the costs from the log's cost column. Give that column and no "
            "budget, or a budget alone."
        )
    return Budget(costs_in(log), per_round)


def costs_in(log: pd.DataFrame) -> dict[str, dict[str, float]]:
    """Each arm's mean cost per pull, by resource."""
    costs = {}
    for column in (name for name in log if name.partition(":")[0] == "cost"):
        weights = log["count"] if "count" in log else pd.Series(1, log.index)
        least = (
            log[column].groupby(log["arm"], observed=True).transform("min")
        )  # Keeps a fixed cost exact.
        extra = ((log[column] - least) * weights).groupby(log["arm"], observed=True).sum()
        mean = (
            least.groupby(log["arm"], observed=True).first()
            + extra / weights.groupby(log["arm"], observed=True).sum()
        )
        costs[column.removeprefix("cost:")] = mean.to_dict()
    return costs


def _by_arm(
    names: list[str], arrays: Mapping[str, Any], dims: tuple[str, ...], name: str
) -> xr.DataArray:
    """Stack the arms' arrays along ``arm``, after ``dims``, with NaN where one has no entry."""
    shapes = [np.shape(each) for each in arrays.values()]
    table = np.full((len(names), *np.max(shapes, axis=0)), np.nan)
    for arm, values in arrays.items():
        table[names.index(arm)][tuple(slice(size) for size in np.shape(values))] = values
    extra = tuple(f"{name}_dim_{i}" for i in range(table.ndim - 1 - len(dims)))
    return xr.DataArray(table, {"arm": names}, ("arm", *dims, *extra)).transpose(*dims, ...)


def _tree(
    setting: Setting,
    samples: Mapping[str, Sample],
    found: Mapping[str, Posterior],
    bound: Mapping[str, Any],
) -> xr.DataTree:
    names, size = list(found), len(bound["value"])
    coords = {"chain": np.arange(_CHAINS), "draw": np.arange(size // _CHAINS), "arm": names}

    def chains(values: Floats) -> Floats:
        return values.reshape(_CHAINS, size // _CHAINS, *values.shape[1:])

    parameters: dict[str, dict[str, Floats]] = {}
    for arm, each in found.items():
        for name, values in each.draws.items():
            if values.dtype != object and values.size:
                # One name may be a number in one family and a vector in another.
                other = next(iter(parameters.get(name, {arm: chains(values)}).values()))
                parameters.setdefault(
                    name if other.ndim == values.ndim + 1 else f"{name}_{arm}", {}
                )[arm] = chains(values)
    results = {
        k: (("chain", "draw", *VARIABLES[k][0]), chains(v))
        for k, v in bound.items()
        if k != "feasible"
    }
    groups = {
        "posterior": xr.Dataset(
            {k: _by_arm(names, v, ("chain", "draw"), k) for k, v in parameters.items()}, coords
        ),
        "bound": xr.Dataset(results, coords | {"resource": list(setting.resources)}),
        "constant_data": xr.Dataset(
            {"pulls": ("arm", [int(samples[arm].size) for arm in names])}, {"arm": names}
        ),
    }
    if exact := {
        arm: each.probabilities for arm, each in found.items() if each.probabilities is not None
    }:
        groups["candidates"] = _by_arm(names, exact, ("candidate",), "").T.to_dataset(
            name="probability"
        )
    if checked := {arm: each.diagnostics for arm, each in found.items() if each.diagnostics}:
        groups["diagnostics"] = (
            pd.DataFrame(checked).T.reindex(names).rename_axis("arm").to_xarray()
        )
    return xr.DataTree.from_dict(groups)


def fit(
    log: Any,
    family: Family | Mapping[str, Family],
    budget: Budget | None = None,
    *,
    per_round: Any = None,
    draws: int = 4000,
    searched_draws: int = 200,
    prob: float = 0.95,
    seed: int | None = None,
) -> Fit:
    """Fit a family to each arm of a log, and find the posterior of the best mix and of M.

    The prior is that of the family's PyMC model. Built-in families and finite candidates have
    exact posteriors. Any other is sampled by the learner that policies use, or failing that by
    PyMC, and a sample that fails its diagnostics is refused.

    Parameters
    ----------
    log
        A DataFrame or a path, as :func:`read_log` takes them.
    family
        One family for all arms, or families by arm name.
    budget
        The budget, with its costs by arm name.
    per_round
        In place of a budget, the rate for the costs in the log.
    draws
        Posterior draws, rounded up to four equal chains.
    searched_draws
        Where K needs a search, it and M are computed for this many of the draws, and NaN elsewhere.
    prob
        The probability of the reported intervals.

    Examples
    --------
    >>> import pandas as pd
    >>> log = pd.DataFrame({"arm": ["a", "b"], "successes": [30, 60], "count": [100, 100]})
    >>> bp.fit(log, bp.families.Bernoulli(), seed=1).recommended_shares.values
    array([0., 1.])
    """
    size = -(-validation.count("draws", draws, 100) // _CHAINS) * _CHAINS
    searched = validation.count("searched_draws", searched_draws)
    prob, seed, log = (
        validation.number("prob", prob, 0, 1, closed=False),
        validation.seed(seed),
        read_log(log),
    )
    by_arm = _families(log, family, budget)
    setting = Setting(by_arm, _budget(log, budget, per_round))
    require_memory(120 * size * len(by_arm), "Ask for fewer draws.")
    samples, streams = split(log, by_arm), np.random.default_rng(seed).spawn(len(by_arm))
    found = {
        k: _posterior(f, samples[k], size, rng)
        for (k, f), rng in zip(by_arm.items(), streams, strict=True)
    }
    bandit = Bandit(
        {name: by_arm[name].at(**each.centre) for name, each in found.items()}, setting.budget
    )
    members = [{**bandit.arms[name].values, **each.draws} for name, each in found.items()]
    net = (setting.units.net / setting.units.per_one)[None]
    bound = bounds(setting.model, members, net, size, searched)
    tree = _tree(setting, samples, found, bound)
    tree.attrs.update(provenance("fit", setting=setting.describe(), seed=seed))
    return Fit(tree, bandit, prob)
