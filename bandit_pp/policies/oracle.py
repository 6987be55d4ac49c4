"""A baseline that knows the truth."""

from dataclasses import dataclass, field, replace

from bandit_pp.compiled.compiler import inline
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import Unsupported
from bandit_pp.families.base import Family
from bandit_pp.learners.belief import Belief, unread_belief
from bandit_pp.policies import indices
from bandit_pp.policies.base import Policy, Rules
from bandit_pp.policies.state import State
from bandit_pp.problem import Setting


@inline
def _score(state: State, arm: int, t: float, log_t: float) -> float:
    return state.settings[arm]


@dataclass(frozen=True)
class Oracle(Policy):
    """Play the true best mix from the first round. Only rounding to whole pulls causes regret.

    It stands outside the policy contract: :func:`simulate` hands it the true means, and a live
    agent cannot use it.

    >>> bp.policies.Oracle().name
    'Oracle'
    """

    label: str | None = field(default="Oracle", kw_only=True)
    means: tuple[float, ...] | None = field(default=None, kw_only=True)

    def knowing(self, gains: Floats) -> "Oracle":
        """The oracle for these means, which are negated where lower is better."""
        return replace(self, means=tuple(gains.tolist()))

    def belief(self, family: Family) -> Belief:
        return unread_belief(family.sign)

    def constants(self, setting: Setting) -> tuple[float, ...]:
        if self.means is None:
            raise Unsupported(
                "Oracle needs the truth, so it runs only in bp.simulate. Use another policy."
            )
        return self.means

    def rules(self, setting: Setting) -> Rules:
        return indices.every_round(_score, setting.budget is not None), None
