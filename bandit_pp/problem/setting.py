"""Everything about a problem that a learner may know."""

import functools
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bandit_pp import validation
from bandit_pp.budgets.budget import Budget, Name
from bandit_pp.budgets.simplex import Simplex, new_simplex
from bandit_pp.budgets.terms import Terms
from bandit_pp.budgets.vertices import MOST_FEASIBLE, Vertices, list_vertices
from bandit_pp.errors import InputError, Unsupported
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


class Setting(Terms):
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
        self.families: tuple[Family, ...] = tuple(by_name.values())
        self.minimize = validation.flag("minimize", minimize)
        self.sign = -1.0 if minimize else 1.0
        if minimize and any(family.reward != "observation" for family in self.families):
            raise InputError(
                "minimize is True, but reward='prediction_error' already pays more for a smaller "
                "error. Leave minimize out."
            )
        self.model = model_of(tuple(by_name), self.families, self.sign)
        super().__init__(tuple(by_name), budget)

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
    def vertices(self) -> Vertices:
        """Each mix that is best at some means."""
        if (listed := list_vertices(self.units.scaled, self.usable)) is None:
            raise Unsupported(
                f"{len(self.usable):,} arms and {len(self.resources)} resources or share limits "
                f"give too many mixes to compare: over {MOST_FEASIBLE:,}. Leave out some arms, or "
                "limits that cannot bind."
            )
        bases, values = listed
        shares = np.where(bases < len(self.names), values, 0.0)
        return Vertices(bases, np.where(values > 0, bases, -1), shares)

    def describe(self) -> dict[str, Any]:
        """The setting as plain data."""
        arms = [{"name": k} | f.describe() for k, f in zip(self.names, self.families, strict=True)]
        return {"arms": arms} | self.describe_goal()

    def describe_goal(self) -> dict[str, Any]:
        """The budget, and which way is better, as plain data."""
        budget = self.budget and self.budget.describe(self.names)
        return {"budget": budget} | ({"minimize": True} if self.minimize else {})

    def __repr__(self) -> str:
        arms = self.model.joint or dict(zip(self.names, self.families, strict=True))
        return f"Setting({arms}, {self.budget}{', minimize=True' * self.minimize})"
