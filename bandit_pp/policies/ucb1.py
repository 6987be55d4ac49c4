"""UCB1 (Auer, Cesa-Bianchi and Fischer 2002)."""

from dataclasses import dataclass

import numpy as np

from bandit_pp import validation
from bandit_pp.budgets.mix import Mix
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Vector, vectors
from bandit_pp.errors import Unsupported
from bandit_pp.families.base import Family
from bandit_pp.learners.belief import Belief
from bandit_pp.policies import indices
from bandit_pp.policies.base import Policy, Rules
from bandit_pp.policies.ceilings import (
    CeilingState,
    ceiling_fields,
    under_ceilings,
    void_on_new_data,
)
from bandit_pp.policies.state import State
from bandit_pp.problem import Setting

_MANY_ARMS = 64  # With at least this many arms, ceilings cost less than scoring every arm.


class UCB1State(CeilingState):
    """The parts of each arm's score that change only when it is observed."""

    ranges: Vector  # The width of each arm's range of rewards.
    means: Vector
    widths: Vector  # Each arm's bonus, divided by the square root of log t.


@inline
def _score(state: UCB1State, arm: int, t: float, log_t: float) -> float:
    return state.means[arm] + np.sqrt(log_t) * state.widths[arm]


@internal
def _observe(state: UCB1State, arm: int, reward: float) -> None:
    belief = state.arms[arm]
    state.means[arm] = belief.mean
    state.widths[arm] = state.ranges[arm] * np.sqrt(2.0 / belief.pulls)


@internal
def _observe_under_ceilings(state: UCB1State, arm: int, reward: float) -> None:
    _observe(state, arm, reward)
    void_on_new_data(state, arm, reward)


@dataclass(frozen=True)
class UCB1(Policy):
    r"""Score an arm by :math:`\bar x + b \sqrt{2 \log t / n}`, for rewards in a range of width b.

    By default ``b`` is the width of the family's support, or twice a normal's known sigma. The
    paper proves logarithmic regret, with a constant above M, for bounded rewards and no budget.

    >>> bp.policies.UCB1(reward_range=10).name
    'UCB1(reward_range=10)'
    """

    reward_range: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reward_range is not None:
            validation.number("reward_range", self.reward_range, 0, closed=False)

    def belief(self, family: Family) -> Belief:
        belief = super().belief(family)
        if self.reward_range is None and family.reward_range is None:
            raise Unsupported(f"{family} has no known range. Give reward_range=..., or use KLUCB")
        return belief

    def own_state(self, setting: Setting, mix: Mix | None) -> State:
        ranges = [self.reward_range or family.reward_range for family in self.believed(setting)]
        fields = ceiling_fields(len(ranges), len(ranges) / 10) | vectors(
            len(ranges), "means", "widths"
        )
        return UCB1State(ranges=ranges, **fields)

    def compiled_score(self) -> indices.Score:
        return _score

    def rules(self, setting: Setting) -> Rules:
        if len(setting.names) >= _MANY_ARMS:
            return under_ceilings(_score, setting), _observe_under_ceilings
        return indices.every_round(_score, setting.budget is not None), _observe
