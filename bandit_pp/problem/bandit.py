"""A setting together with the truth."""

import functools
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from bandit_pp.budgets.budget import Budget, Name
from bandit_pp.compiled.structs import Floats
from bandit_pp.display import Printable
from bandit_pp.errors import InputError
from bandit_pp.families.arm import Arm
from bandit_pp.problem.model import Point
from bandit_pp.problem.setting import Setting, named

if TYPE_CHECKING:
    import pandas as pd


class Bandit(Printable):
    """Arms with their true laws, and perhaps a budget.

    ``arms`` is a dictionary by name, or a list, whose arms are numbered from 0, or one joint
    family at its truth. With ``minimize``, lower rewards are better, as for deaths or waiting
    times.

    >>> coin = bp.families.Bernoulli()
    >>> bp.Bandit({"old": coin.at(p=0.3), "new": coin.at(p=0.6)}).means
    array([0.3, 0.6])
    """

    def __init__(
        self,
        arms: Mapping[Any, Arm] | Iterable[Any] | Arm,
        budget: Budget | None = None,
        *,
        minimize: bool = False,
    ) -> None:
        if isinstance(arms, Arm) and arms.family.arms:
            views = zip(arms.family.arms, arms.family.by_arm, strict=True)
            arms = {name: Arm(view, arms.values) for name, view in views}
        self._arms = named(arms, Arm, "Give a family at its truth, such as Bernoulli().at(p=0.3).")
        families = {name: arm.family for name, arm in self._arms.items()}
        self.setting = Setting(families, budget, minimize=minimize)
        self.names, self.budget, self.minimize = self.setting.names, budget, self.setting.minimize
        self.truth: Point = tuple(arm.values for arm in self._arms.values())
        if self.setting.model.joint and any(each != self.truth[0] for each in self.truth):
            raise InputError(
                "The arms of one joint model have different truths. Give the whole model at one, "
                "as in bp.Bandit(model().at(...))."
            )

    @property
    def arms(self) -> Mapping[Name, Arm]:
        """The arms by name."""
        return MappingProxyType(self._arms)

    @property
    def finite_arms(self) -> dict[Name, Arm]:
        """The arms that have candidates. Those of a joint model count as one, pulled in turn."""
        joint = self.setting.model.joint
        arms: Mapping[Name, Arm] = (
            {"all, in turn": Arm(joint, self.truth[0])} if joint else self._arms
        )
        return {name: arm for name, arm in arms.items() if arm.family.members}

    @functools.cached_property
    def _means(self) -> tuple[Floats, Floats]:
        means, errors = self.setting.model.means(self.truth)
        means.flags.writeable = False
        return means[0], errors[0]

    @property
    def means(self) -> Floats:
        """Each arm's mean reward."""
        return self._means[0]

    @property
    def gains(self) -> Floats:
        """The means, negated where lower is better."""
        return self.setting.sign * self.means

    @property
    def mean_errors(self) -> Floats:
        """How far rounding may have moved each mean."""
        return self._means[1]

    def describe(self) -> dict[str, Any]:
        """The problem as plain data."""
        arms = [{"name": name} | arm.describe() for name, arm in self._arms.items()]
        return {"arms": arms} | self.setting.describe_goal()

    def headline(self) -> str:
        lower = "; lower is better" * self.minimize
        return f"Bandit with {len(self.names)} arms and {self.budget or 'no budget'}{lower}"

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        laws = [repr(arm.family if arm.family.joint else arm) for arm in self._arms.values()]
        frame = pd.DataFrame({"law": laws, "mean": self.means})
        costs = pd.DataFrame(self.setting.costs, columns=self.setting.resources)
        costs = costs.iloc[:, : self.setting.paid]  # The rest only express the share limits.
        return pd.concat([frame, costs], axis=1).set_axis(pd.Index(self.names, name="arm"))


def setting_in(problem: Any) -> Setting:
    """The setting of a ``Bandit``, or the ``Setting`` itself."""
    if not isinstance(problem, Bandit | Setting):
        raise InputError(f"The problem is {problem!r}. Give a Bandit or a Setting.")
    return problem.setting if isinstance(problem, Bandit) else problem


def require_bandit(value: Any) -> Bandit:
    """Return ``value`` if it is a problem with a truth."""
    if not isinstance(value, Bandit):
        raise InputError(f"bandit is {value!r}. Give bp.Bandit(arms, budget).")
    return value
