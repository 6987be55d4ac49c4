"""What each pull costs, and what there is to spend."""

import copy
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from bandit_pp import validation
from bandit_pp.budgets.units import intended
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError

MOST_RESOURCES = 50
Name = str | int


class Budget:
    """Resources that each pull uses up, and limits on the arms' shares.

    Parameters
    ----------
    costs
        One cost for each arm, as a list or by arm name. For several resources, a dictionary from
        each resource's name to its costs.
    per_round
        What arrives each round: a number, or a dictionary by resource.
    total, rounds
        In place of ``per_round``: a sum that is there from the start and is never exceeded, and the
        rounds that it must last.
    min_share, max_share
        By arm name, the least and the most of the pulls that it may have. They need no costs.
    rule
        Under ``"strict"`` an arm may be pulled only if the balance covers it. Under ``"average"``
        only the long-run mean is limited, and the balance may go negative.
    reserve
        The opening balance: a number, or a dictionary by resource.

    Examples
    --------
    >>> bp.Budget(costs={"money": [1, 6], "staff": [1, 2]}, per_round={"money": 3, "staff": 3})
    Budget(money: 3 a round, staff: 3 a round, strict rule)
    """

    def __init__(
        self,
        costs: Any = None,
        per_round: Any = None,
        *,
        total: Any = None,
        rounds: int | None = None,
        min_share: Any = None,
        max_share: Any = None,
        rule: str = "strict",
        reserve: Any = 0,
    ) -> None:
        self.rule = validation.choice("rule", rule, ("strict", "average"))
        self.min_share, self.max_share = (
            _shares("min_share", min_share),
            _shares("max_share", max_share),
        )
        argument, amount = ("per_round", per_round) if total is None else ("total", total)
        if (total is None) != (rounds is None) or not (per_round is None or total is None):
            raise InputError("Give either per_round, or both total and rounds.")
        if (costs is None) != (amount is None) or (costs is None and not self._limits):
            raise InputError(
                "A budget needs costs, with per_round or with total and rounds. Give those, or "
                "only min_share or max_share."
            )
        by_resource = {} if costs is None else _by_resource_name(costs, argument, amount)
        if len(by_resource) + len(self._limits) > MOST_RESOURCES:
            raise InputError(f"Give at most {MOST_RESOURCES} resources and share limits in all.")
        self.resources: tuple[str, ...] = tuple(by_resource)
        self.rounds = None if rounds is None else validation.count("rounds", rounds, 1, 10**10)
        self._amounts = self._by_resource(argument, amount, None)
        self.reserve = self._by_resource("reserve", reserve, 0)
        if self.rounds and (self.rule == "average" or self.reserve.any()):
            raise InputError(
                "A total is there from the start and is never exceeded. Leave out rule and reserve."
            )
        self._costs = {
            name: _amounts(self._label("costs", name), row) for name, row in by_resource.items()
        }

    @property
    def total(self) -> Floats | None:
        """The sum of each resource, if one was given."""
        return self._amounts if self.rounds else None

    @property
    def per_round(self) -> Floats:
        """What arrives each round; under a total, the total divided by the rounds."""
        return self._amounts / self.rounds if self.rounds else self._amounts

    @property
    def rates(self) -> list[Fraction]:
        """``per_round`` as exact fractions."""
        return [intended(each) / (self.rounds or 1) for each in self._amounts.tolist()]

    @property
    def _limits(self) -> list[tuple[str, str, float]]:
        """The share limits that can bind, each as its kind, its arm and its share."""
        floors = [("min_share", arm, share) for arm, share in self.min_share.items() if share > 0]
        return floors + [
            ("max_share", arm, share) for arm, share in self.max_share.items() if share < 1
        ]

    def limits_of(self, arms: Sequence[Name]) -> dict[str, tuple[Floats, Fraction]]:
        """Each share limit as a resource: every arm's cost, and the rate."""
        names, found = np.array(list(map(str, arms)), object), {}
        for kind, shares in (("min_share", self.min_share), ("max_share", self.max_share)):
            if strange := shares.keys() - set(names):
                raise InputError(
                    f"{kind} names {min(strange)!r}, but the arms are {list(arms[:20])}. Use those."
                )
        for kind, arm, share in self._limits:
            own, exact = 1.0 * (names == arm), intended(share)
            found[f"{kind}[{arm}]"] = (own, exact) if kind == "max_share" else (1 - own, 1 - exact)
        return found

    def carried_on(self, balances: Mapping[str, float], rounds: int | None) -> "Budget":
        """A copy that opens with these balances and, under a total, has ``rounds`` rounds left."""
        other = copy.copy(self)
        opening = self._amounts if self.rounds else self.reserve
        carried = np.array(list(map(balances.get, self.resources, opening.tolist(), strict=True)))
        vars(other).update(
            {"_amounts": carried, "rounds": rounds} if self.rounds else {"reserve": carried}
        )
        return other

    def _label(self, argument: str, resource: str) -> str:
        return argument if self.resources == ("cost",) else f"{argument}[{resource!r}]"

    def _by_resource(self, argument: str, value: Any, default: Any) -> Floats:
        value = _plain(value)
        given = value if isinstance(value, Mapping) else dict.fromkeys(self.resources, value)
        if set(given) - set(self.resources) or (
            default is None and len(given) < len(self.resources)
        ):
            raise InputError(
                f"{argument} names {list(given)}, but costs names {list(self.resources)}. "
                "Use the same resources in both."
            )
        amounts = np.array(
            [
                validation.number(self._label(argument, k), given.get(k, default), 0)
                for k in self.resources
            ]
        )
        amounts.flags.writeable = False
        return amounts

    @property
    def by_position(self) -> bool:
        """Whether any costs are a list, and so depend on the order of the arms."""
        return any(isinstance(row, list) for row in self._costs.values())

    def costs_of(self, arms: Sequence[Name]) -> Floats:
        """The costs as an array of shape (arm, resource)."""
        columns = []
        for resource, row in self._costs.items():
            label = self._label("costs", resource)
            if isinstance(row, dict):
                row = {str(name): cost for name, cost in row.items()}
                if row.keys() != set(map(str, arms)):
                    raise InputError(
                        f"{label} names {list(row)}, but the arms are {list(arms)}. "
                        "Give one cost for each arm."
                    )
                row = [row[str(name)] for name in arms]
            elif len(row) != len(arms):
                raise InputError(
                    f"{label} has {len(row)} entries, {row[:20]}, for {len(arms)} arms. "
                    "Give one cost for each arm, in their order."
                )
            columns.append(row)
        return np.reshape(columns, (len(columns), len(arms))).T.copy()

    def describe(self, arms: Sequence[Name]) -> dict[str, Any]:
        """The budget as plain data, in the form that the constructor accepts."""
        values = {"costs": self.costs_of(arms).T}
        values |= (
            {"total": self._amounts}
            if self.rounds
            else {"per_round": self._amounts, "reserve": self.reserve}
        )
        named = {k: dict(zip(self.resources, v.tolist(), strict=True)) for k, v in values.items()}
        others = {"rounds": self.rounds, "min_share": self.min_share, "max_share": self.max_share}
        return {k: v for k, v in (named | others).items() if v} | {"rule": self.rule}

    def __repr__(self) -> str:
        amounts, each = (
            zip(self.resources, self._amounts, strict=True),
            "in all" if self.rounds else "a round",
        )
        parts = [f"{name}: {amount:g} {each}" for name, amount in amounts]
        parts += [f"{self.rounds:,} rounds" if self.rounds else f"{self.rule} rule"] * bool(parts)
        parts += [f"{kind}[{arm}]: {share:g}" for kind, arm, share in self._limits]
        return f"Budget({', '.join(parts)})"


def _by_resource_name(costs: Any, argument: str, amount: Any) -> Mapping[str, Any]:
    """Each resource's costs. ``amount`` is the rate or the total, which may name the resources."""
    costs = _plain(costs)
    if isinstance(_plain(amount), Mapping):
        if not isinstance(costs, Mapping):
            raise InputError(
                f"{argument} names the resources {list(amount.keys())}, but costs is "
                f"{costs!r}. Give costs as a dictionary with the same keys."
            )
    elif not (isinstance(costs, Mapping) and any(map(np.iterable, costs.values()))):
        costs = {"cost": costs}
    elif len(costs) > 1:
        raise InputError(
            f"costs names the resources {list(costs)}, but {argument} is {amount!r}. "
            f"Give {argument} as a dictionary with the same keys."
        )
    if not 1 <= len(costs) <= MOST_RESOURCES or not all(isinstance(k, str) for k in costs):
        raise InputError(f"The resources are {list(costs)}. Give 1 to {MOST_RESOURCES} names.")
    return costs


def _shares(argument: str, given: Any) -> dict[str, float]:
    shares = _plain({} if given is None else given)
    if not isinstance(shares, Mapping):
        raise InputError(
            f"{argument} is {given!r}. Give shares by arm name, as in {{'control': 0.1}}."
        )
    return {str(k): validation.number(f"{argument}[{k!r}]", v, 0, 1) for k, v in shares.items()}


def _plain(value: Any) -> Any:
    """Read a pandas object by its labels, unless they are just positions."""
    if hasattr(value, "keys") and not isinstance(value, Mapping):
        labels = list(value.keys())
        return list(value) if labels == list(range(len(labels))) else {k: value[k] for k in labels}
    return value


def _amounts(label: str, row: Any) -> list[float] | dict[Name, float]:
    row = _plain(row)
    if isinstance(row, Mapping):
        return {k: validation.number(f"{label}[{k!r}]", v, 0) for k, v in row.items()}
    if isinstance(row, str) or not np.iterable(row):
        raise InputError(f"{label} is {row!r}. Give a list with one cost for each arm.")
    return [validation.number(f"{label}[{i}]", cost, 0) for i, cost in enumerate(row)]
