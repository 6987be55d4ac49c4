"""The model of arms that share parameters. Every arm sees the same point."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from bandit_pp.budgets.budget import Name
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError, Unsupported
from bandit_pp.families.arm import Arm
from bandit_pp.families.base import Family
from bandit_pp.families.members import part
from bandit_pp.families.results import UNREACHABLE, Infimum
from bandit_pp.learners.belief import Belief
from bandit_pp.learners.candidates import Candidates
from bandit_pp.learners.joint.belief import NEEDS_PEAK, JointBelief, joint_learner
from bandit_pp.learners.joint.candidates import candidates_learner
from bandit_pp.learners.learner import Learner, independent
from bandit_pp.problem.joint_rivals import CandidateRivals, JointRivals
from bandit_pp.problem.model import Model, Point, Product
from bandit_pp.problem.rivals import Challenges, RivalSearch

MOST_FOR_BOUNDS, MOST_FOR_RIVALS = 16, 64  # Unknown numbers, by what a policy needs.
_OTHERS_WEIGHT = (
    1e-7  # The other arms' weight in one arm's K, just enough to keep the search bounded.
)


@dataclass(frozen=True)
class Shared(Model):
    """The ``families`` are the arms of one joint family, in its order."""

    searches = True

    @property
    def joint(self) -> Any:  # type: ignore[override]
        return self.families[0].joint

    def means(self, batch: Point, size: int = 1) -> tuple[Floats, Floats]:
        return self.joint.unrestricted.arm_means(batch[0], size)

    def rivals(self, batch: Point, challenges: Challenges) -> RivalSearch:
        joint = self.joint if self.joint.unknown else self.joint.restricted_to([{}])
        kind = CandidateRivals if joint.members else JointRivals
        return kind(joint.oriented(self.sign), batch[0], challenges)

    def _alone(self, batch: Point, gaps: Floats, slack: Floats, thorough: bool) -> Any:
        """For each arm with a gap, the rival that closes the gap with the least divergence."""
        points, arms = np.nonzero((gaps > 0) & (gaps < np.inf))
        own = np.eye(gaps.shape[1])[arms]
        challenges = Challenges(
            points, own, gaps[points, arms], slack[points, arms], gaps == 0, gaps
        )
        search = self.rivals(batch, challenges)
        weights = own + _OTHERS_WEIGHT * (not self.joint.members)
        divergences, marks = search.closest(np.arange(len(arms)), weights, thorough)
        kl_inf = np.where(gaps > 0, np.inf, gaps)
        kl_inf[points, arms] = np.nan_to_num(divergences[np.arange(len(arms)), arms], nan=np.inf)
        return kl_inf, arms, search, marks

    def closest(self, point: Point, gaps: Floats, slack: Floats) -> list[Infimum]:
        (kl_inf,), arms, search, marks = self._alone(point, gaps[None], slack[None], True)
        found = [
            UNREACHABLE if gap else Infimum(0.0, Arm(view, point[0]), "the truth itself")
            for view, gap in zip(self.families, gaps, strict=True)
        ]
        method = "enumeration" if self.joint.members else "search from several starts"
        for challenge, arm in enumerate(arms):
            if kl_inf[arm] < np.inf:
                closest = Arm(self.families[arm], search.members(challenge, marks[challenge])[arm])
                found[arm] = Infimum(float(kl_inf[arm]), closest, method)
        return found

    def infima(
        self, batch: Point, gaps: Floats, slack: Floats, advance: Callable[[int], Any]
    ) -> Floats:
        kl_inf = np.full(gaps.shape, np.nan)
        for row in np.flatnonzero(~np.isnan(gaps).any(axis=1)):
            alone = [part(batch[0], [row])], gaps[[row]], slack[[row]]
            kl_inf[row] = self._alone(*alone, False)[0][0]
            advance((gaps[row] < np.inf).sum())
        return kl_inf

    def learner(self, needs: Collection[str], belief: Callable[[Family], Belief]) -> Learner:
        beliefs: list[Any] = self.beliefs(belief)
        law = self.joint.unrestricted.program.law
        if isinstance(beliefs[0], Candidates):
            for each in beliefs:
                each.laws.sample = law.kernels[0] if {"rival", "evidence"} & {*needs} else None
                each.first_pulls *= {*needs} != {"draw"} and "evidence" not in needs
            return candidates_learner(beliefs, law.graph.discrete, needs)
        if not isinstance(beliefs[0], JointBelief):
            return independent(beliefs, needs)
        most = MOST_FOR_RIVALS if {"rival", "evidence"} & {*needs} else MOST_FOR_BOUNDS
        if NEEDS_PEAK & {*needs} and self.joint.coordinates.size > most:
            raise Unsupported(
                f"{self.joint}: it has {self.joint.coordinates.size:,} unknown numbers, and "
                f"likelihood bounds take at most {most}. Use Thompson, which also gains "
                "from a hierarchy, or treat the arms as independent"
            )
        likelihood = self.joint.oriented(self.sign).likelihood()
        return joint_learner(beliefs, likelihood, law.kernels, needs)


def model_of(names: tuple[Name, ...], families: tuple[Family, ...], sign: float) -> Model:
    """The model of some arms: independent ones, or all those of one joint family."""
    for name, family in zip(names, families, strict=True):
        if family.arms or (family.joint and families != family.joint.by_arm):
            raise InputError(
                f"Arm {name!r} is {family}, which is {'a whole' if family.arms else 'part of a'} "
                "joint model. Such a model must be all the arms: give it alone, in place of a list."
            )
        if family.joint:
            return Shared(names, families, sign)
    return Product(names, families, sign)
