"""Turn the arguments of ``fit`` into the setting of a log."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bandit_pp.errors import InfeasibleBudget, InputError
from bandit_pp.families.base import Family
from bandit_pp.families.declaration import Declaration
from bandit_pp.problem import Budget, Setting


def _in_order(names: list[str], budget: Any) -> list[str]:
    """The order of the arms. If costs are a list, the arms must be numbered, to fix that order."""
    if not (isinstance(budget, Budget) and budget.by_position):
        return names
    for first in (0, 1):
        if set(numbers := [str(first + i) for i in range(len(names))]) == set(names):
            return numbers
    raise InputError(
        f"costs is a list, but a log's arms have no order: here they first appear as {names[:20]}. "
        f"Give costs by name, as in {{{names[0]!r}: 1, ...}}, or call fit(log, bandit.setting)."
    )


def _families(log: pd.DataFrame, family: Any, budget: Any) -> Any:
    if isinstance(family, Family | Declaration) and family.arms:
        return family
    names = list(log["arm"].cat.categories)
    if isinstance(family, Mapping):
        given = {str(name): each for name, each in family.items()}
    else:
        given = dict.fromkeys(_in_order(names, budget), family)
    if given.keys() != set(names):
        raise InputError(
            f"family names {list(given)}, but the log's arms are {names}. Give one family for each."
        )
    made = {each: each() for each in given.values() if isinstance(each, Declaration)}
    return {k: made[v] if isinstance(v, Declaration) else v for k, v in given.items()}


def costs_in(log: pd.DataFrame) -> dict[str, dict[str, float]]:
    """Each arm's mean cost per pull, by resource."""
    costs, pulls = {}, log["count"] if "count" in log else pd.Series(1, log.index)

    def by_arm(column: pd.Series) -> Any:
        return column.groupby(log["arm"], observed=True)

    for column in (name for name in log if name.partition(":")[0] == "cost"):
        extra = log[column] - by_arm(log[column]).transform("min")  # Keeps a fixed cost exact.
        mean = by_arm(log[column]).min() + by_arm(extra * pulls).sum() / by_arm(pulls).sum()
        costs[column.removeprefix("cost:")] = mean.to_dict()
    return costs


def setting_of(
    log: pd.DataFrame, family: Any, budget: Budget | None, per_round: Any, minimize: bool | None
) -> Setting:
    """The log's arms with their families, the budget, and which way is better."""
    if isinstance(family, Setting):
        if not (budget is None and per_round is None and minimize in (None, family.minimize)):
            raise InputError(
                "A Setting has its own budget and its own minimize. Give those there, or give fit "
                "a family."
            )
        budget, minimize = family.budget, family.minimize
        family = family.model.joint or dict(zip(family.names, family.families, strict=True))
    if per_round is not None:
        if budget is not None or not (costs := costs_in(log)):
            raise InputError(
                "per_round takes the costs from the log's cost column, or from "
                "read_log(spend=...). Give that column and no budget, or a budget alone."
            )
        budget = Budget(costs, per_round)
    try:
        return Setting(
            _families(log, family, budget), budget, minimize=False if minimize is None else minimize
        )
    except InfeasibleBudget as error:
        raise InfeasibleBudget(
            f"{error} A cost is that of one pull: if these are totals over a row's pulls, name "
            "their column with read_log(spend=...), or --spend."
        ) from None
