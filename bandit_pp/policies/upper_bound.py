"""The base of the policies that score an arm by an upper confidence bound."""

from dataclasses import dataclass
from typing import Any

from bandit_pp.budgets.mix import Mix
from bandit_pp.learners.belief import Belief
from bandit_pp.policies.base import Policy, Rules
from bandit_pp.policies.ceilings import (
    CeilingState,
    ceiling_fields,
    under_ceilings,
    void_on_new_data,
)
from bandit_pp.policies.indices import every_round
from bandit_pp.policies.state import State
from bandit_pp.problem import Setting


@dataclass(frozen=True)
class UpperBoundPolicy(Policy):
    """A policy whose score is an upper confidence bound at a level that grows with time."""

    needs = ("upper",)
    handles_dependence = True

    def own_state(self, setting: Setting, mix: Mix | None) -> State:
        return CeilingState(**ceiling_fields(len(setting.names), len(setting.names) / 2))

    def connect(self, state: CeilingState, setting: Setting) -> None:  # type: ignore[override]
        kinds = {(type(belief), belief.upper, belief.shape) for belief in state.arms}
        state.alike = len(kinds) == 1 and kinds.pop()[0] is Belief and state.arms[0].learn is None

    def rules(self, setting: Setting) -> Rules:
        score: Any = self.compiled_score()
        if self.model(setting).joint:  # Any arm's data may raise any other's score.
            return every_round(score, setting.budget is not None), None
        return under_ceilings(score, setting), void_on_new_data
