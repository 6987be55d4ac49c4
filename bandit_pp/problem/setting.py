"""Everything about a problem that a learner may know."""

import functools
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bandit_pp import validation
from bandit_pp.budgets.budget import Budget, Name
from bandit_pp.budgets.funding import LONGEST_TOUR, Funding, Ints, Shortfall, plan_funding
from bandit_pp.budgets.gaps import is_feasible, largest_shares
from bandit_pp.budgets.ledger import CARRY, Ledger
from bandit_pp.budgets.simplex import Simplex, new_simplex
from bandit_pp.budgets.units import in_units
from bandit_pp.compiled.structs import Floats, zeros
from bandit_pp.errors import InfeasibleBudget, InputError
from bandit_pp.families.base import Family
from bandit_pp.families.declaration import Declaration
from bandit_pp.problem.joint import model_of

MOST_ARMS = 20_000


def named(items: Any, kind: type, remedy: str) -> dict[Name, Any]:
    """Read a dictionary, a list of (name, item) pairs, or a list numbered from 0."""
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise InputError(
            f"arms is {items!r}. Give a list or a dictionary of arms, or one joint family: in a "
            "Bandit, at its truth with .at(...)."
        )
    entries = list(items.items() if isinstance(items, Mapping) else items)
    pairs = [e if isinstance(e, tuple) and len(e) == 2 else (i, e) for i, e in enumerate(entries)]
    if not 1 <= len(pairs) <= MOST_ARMS:
        raise InputError(f"arms has {len(pairs):,} entries. Give 1 to {MOST_ARMS:,} arms.")
    names = validation.names([name for name, _ in pairs])
    for name, item in pairs:
        if not isinstance(item, kind):
            raise InputError(f"Arm {name!r} is {item!r}. {remedy}")
    return dict(zip(names, (item for _, item in pairs), strict=True))


class Setting:
    """The arms' names and families, and the budget. It holds no truth, so policies cannot cheat.

    ``arms`` may also be one joint family. With ``minimize``, lower rewards are better.

    >>> coin = bp.families.Bernoulli()
    >>> bp.Setting({"old": coin, "new": coin}, bp.Budget(costs=[1, 3], per_round=2)).names
    ('old', 'new')
    """

    def __init__(
        self,
        arms: Mapping[Any, Family] | Iterable[Any] | Family,
        budget: Budget | None = None,
        *,
        minimize: bool = False,
    ) -> None:
        if isinstance(arms, Declaration) and arms.arms:
            arms = arms()
        if isinstance(arms, Family) and arms.arms:
            arms = dict(zip(arms.arms, arms.by_arm, strict=True))
        by_name = named(arms, Family, "Give a family, such as bp.families.Bernoulli().")
        if budget is not None and not isinstance(budget, Budget):
            raise InputError(f"budget is {budget!r}. Give bp.Budget(costs=..., per_round=...).")
        self.names: tuple[Name, ...] = tuple(by_name)
        self.families: tuple[Family, ...] = tuple(by_name.values())
        self.minimize = validation.flag("minimize", minimize)
        self.sign = -1.0 if minimize else 1.0
        if minimize and any(family.reward != "observation" for family in self.families):
            raise InputError(
                "minimize is True, but reward='prediction_error' already pays more for a smaller "
                "error. Leave minimize out."
            )
        self.model = model_of(self.names, self.families, self.sign)
        self.budget = budget
        self.resources = budget.resources if budget else ()
        self.costs = budget.costs_of(self.names) if budget else np.zeros((len(by_name), 0))
        self.costs.flags.writeable = False
        self.per_round = budget.per_round if budget else np.zeros(0)
        self.units = in_units(self.costs, self.per_round, budget.reserve if budget else np.zeros(0))
        self.strict = budget is not None and budget.rule == "strict"
        self._check_feasible()

    def _check_feasible(self) -> None:
        for resource, column in enumerate(self.units.net.T):
            if column.min() > 0:
                cheapest = int(column.argmin())
                cost, rate = self.costs[cheapest, resource], self.per_round[resource]
                which = f" in {self.resources[resource]!r}" * (len(self.resources) > 1)
                raise InfeasibleBudget(
                    f"The cheapest arm{which}, {self.names[cheapest]!r}, costs {cost:.12g} but "
                    f"per_round is {rate:.12g}. Raise per_round to {cost:.12g} or add a "
                    "cheaper arm."
                )
        if not is_feasible(self.units.scaled):
            raise InfeasibleBudget(
                f"No mix of the arms fits per_round in all resources at once: {self.budget}. "
                "Raise per_round, or add an arm that is cheap in all of them."
            )

    def index(self, arm: Any) -> int:
        """The position of an arm that is given by name or, among named arms, by position."""
        numbered = isinstance(arm, numbers.Integral) and not isinstance(arm, bool)
        if (numbered or isinstance(arm, str)) and arm in self._positions:
            return self._positions[arm]
        if numbered and isinstance(self.names[0], str) and 0 <= arm < len(self.names):
            return int(arm)
        raise InputError(f"arm is {arm!r}. Give one of {list(self.names[:20])}.")

    @functools.cached_property
    def _positions(self) -> dict[Any, int]:
        return {name: i for i, name in enumerate(self.names)}

    def simplex(self) -> Simplex:
        """A fresh compiled allocation program."""
        return new_simplex(self.units.scaled)

    @functools.cached_property
    def reach(self) -> Floats:
        """The largest share of the pulls that each arm can take."""
        return largest_shares(self.units.scaled)

    @functools.cached_property
    def usable(self) -> Ints:
        """The arms that some feasible mix can play."""
        return np.flatnonzero(self.reach > 0)

    @functools.cached_property
    def _funding(self) -> Funding:
        if not self.strict:
            return Funding(np.zeros((0, 2), np.int64), self.usable[:0], self.units.net[:0])
        found = plan_funding(self.units, self.usable)
        if not isinstance(found, Shortfall):
            return found
        if found.reserve is None:
            remedy = (
                f"No cycle of up to {LONGEST_TOUR:,} pulls pays for itself, so no "
                "reserve helps. Add"
            )
        else:
            amounts = (np.array(found.reserve, float) / self.units.per_one).tolist()
            remedy = f"Give reserve={dict(zip(self.resources, amounts, strict=True))}, add"
        raise InfeasibleBudget(
            f"Under the strict rule the balance can never pay for {self.names[found.arm]!r} and "
            f"carry on, though the best mix may need it. {remedy} an arm that costs less than "
            "per_round in every resource, or use rule='average'."
        )

    def ledger(self) -> Ledger:
        """A fresh compiled ledger."""
        funding, size = self._funding, len(self.resources)
        carries = [max(reserve // CARRY - 2, 0) for reserve in self.units.reserve]
        balances = [r - v * CARRY for r, v in zip(self.units.reserve, carries, strict=True)]
        return Ledger(
            strict=self.strict,
            net=self.units.net,
            reserve=np.array([balances, carries], np.int64),
            balance=zeros(size, dtype=np.int64),
            carry=zeros(size, dtype=np.int64),
            lowest=zeros(size),
            **vars(funding),
        )

    def describe(self) -> dict[str, Any]:
        """The setting as plain data."""
        arms = [{"name": k} | f.describe() for k, f in zip(self.names, self.families, strict=True)]
        budget = self.budget and self.budget.describe(self.names)
        return {"arms": arms, "budget": budget} | ({"minimize": True} if self.minimize else {})

    def __repr__(self) -> str:
        arms = self.model.joint or dict(zip(self.names, self.families, strict=True))
        return f"Setting({arms}, {self.budget}{', minimize=True' * self.minimize})"
