"""The laws of all arms' rewards, as a function of one parameter.

A *point* is one value of that parameter, such as the truth. A *batch* is several points in one:
each of its entries is an array with a leading axis, or a single value that all of them share. So a
point is also a batch. Arrays of results run over point, then arm.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from bandit_pp.budgets.budget import Name
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import Unsupported
from bandit_pp.families.arm import Arm
from bandit_pp.families.base import Family
from bandit_pp.families.members import Parameters, part
from bandit_pp.families.results import UNREACHABLE, Infimum
from bandit_pp.learners.belief import Belief
from bandit_pp.learners.learner import Learner, independent
from bandit_pp.problem.independent_rivals import IndependentRivals
from bandit_pp.problem.rivals import Challenges, RivalSearch

Point = Sequence[Parameters]  # The parameters as each arm sees them.


@dataclass(frozen=True)
class Model(ABC):
    """What the bound, the simulator and a policy ask about the arms' laws."""

    names: tuple[Name, ...]
    families: tuple[Family, ...]
    sign: float = 1.0  # -1 where lower is better.

    joint: ClassVar[Any] = None  # The family of all arms, if they share parameters.

    @property
    def searches(self) -> bool:
        """Whether K needs a numerical search, which takes tenths of a second."""
        return any(family.searches for family in self.families)

    @abstractmethod
    def means(self, batch: Point, size: int = 1) -> tuple[Floats, Floats]:
        """Each arm's mean at ``size`` points, and how far rounding may have moved it."""

    def kl(self, point: Point, other: Point) -> Floats:
        """Each arm's divergence, or its rate, from one point to another."""
        return np.array([f.kl(p, q) for f, p, q in zip(self.families, point, other, strict=True)])

    def sources[L: Laws](self, points: Sequence[Point], kind: type[L]) -> list[L]:
        """Each arm's laws at some points in compiled form, ready to give observations."""
        by_arm = zip(self.families, zip(*points, strict=True), strict=True)
        return [family.samplers(members, kind) for family, members in by_arm]

    @abstractmethod
    def rivals(self, batch: Point, challenges: Challenges) -> RivalSearch:
        """A search for the closest parameters that meet each challenge."""

    @abstractmethod
    def closest(self, point: Point, gaps: Floats, slack: Floats) -> list[Infimum]:
        """For each arm, K to a mean that is better by its gap, and the law that reaches it.

        Each gap is known to within its ``slack``. An infinite one cannot be closed.
        """

    @abstractmethod
    def infima(
        self, batch: Point, gaps: Floats, slack: Floats, advance: Callable[[int], Any]
    ) -> Floats:
        """K for a batch, without the closest laws; NaN where the gap is NaN.

        ``advance`` is a progress callback, which receives the number of finite gaps just done.
        """

    @abstractmethod
    def learner(self, needs: Collection[str], belief: Callable[[Family], Belief]) -> Learner:
        """A new learner with the methods in ``needs``. ``belief`` makes a family's belief."""

    def beliefs(self, belief: Callable[[Family], Belief]) -> list[Belief]:
        """A fresh belief about each arm, or an error that names the arm which can have none."""
        beliefs: list[Belief] = []
        plain: dict[Family, Belief] = {}  # By family, a belief that keeps only numbers.
        for name, family in zip(self.names, self.families, strict=True):
            try:
                fresh = (
                    plain[family].clone() if family in plain else belief(family.oriented(self.sign))
                )
            except Unsupported as error:
                raise Unsupported(f"arm {name!r}: {error}") from None
            if type(fresh) is Belief and fresh.memory is None:
                plain[family] = fresh
            beliefs.append(fresh)
        return beliefs


@dataclass(frozen=True)
class Product(Model):
    """Arms that share no parameter, so that each arm's family answers for it alone."""

    def means(self, batch: Point, size: int = 1) -> tuple[Floats, Floats]:
        means, errors = np.empty((2, size, len(self.families)))
        for arm, (family, members) in enumerate(zip(self.families, batch, strict=True)):
            if any(isinstance(value, np.ndarray) for value in members.values()):
                means[:, arm], errors[:, arm] = family.oriented(self.sign).means(members, size)
            else:
                means[:, arm], errors[:, arm] = family.mean(members), family.mean_error(members)
        return means, errors

    def rivals(self, batch: Point, challenges: Challenges) -> RivalSearch:
        return IndependentRivals(self.families, self.sign, batch, challenges)

    def closest(self, point: Point, gaps: Floats, slack: Floats) -> list[Infimum]:
        members = (tuple(values.items()) for values in point)
        cases = list(zip(self.families, members, gaps.tolist(), slack.tolist(), strict=True))
        by_kind: dict[type[Family], list[Any]] = defaultdict(list)
        found = dict.fromkeys(cases, UNREACHABLE)
        for case in found:  # Equal arms are searched once.
            by_kind[type(case[0])] += [case] * (case[2] < math.inf)
        for kind, group in by_kind.items():
            asked = [(f.oriented(self.sign), dict(items), *rest) for f, items, *rest in group]
            for case, each in zip(group, kind.each_infimum(asked), strict=True):
                found[case] = replace(
                    each, closest=each.closest and Arm(case[0], each.closest.values)
                )
        return [found[case] for case in cases]

    def infima(
        self, batch: Point, gaps: Floats, slack: Floats, advance: Callable[[int], Any]
    ) -> Floats:
        kl_inf = np.where(np.isnan(gaps), np.nan, np.inf)
        for arm, (family, members) in enumerate(zip(self.families, batch, strict=True)):
            todo = np.flatnonzero(gaps[:, arm] < np.inf)
            stride = 100 if family.searches else len(gaps)
            for rows in (todo[start : start + stride] for start in range(0, len(todo), stride)):
                kl_inf[rows, arm] = family.oriented(self.sign).infima(
                    part(members, rows), gaps[rows, arm], slack[rows, arm]
                )
                advance(len(rows))
        return kl_inf

    def learner(self, needs: Collection[str], belief: Callable[[Family], Belief]) -> Learner:
        return independent(self.beliefs(belief), needs)
