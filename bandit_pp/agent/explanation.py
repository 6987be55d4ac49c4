"""Why an agent chose an arm."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bandit_pp.agent import events
from bandit_pp.budgets.budget import Name
from bandit_pp.display import Printable
from bandit_pp.learners.learner import naming_failures
from bandit_pp.policies import Policy, indices
from bandit_pp.policies import state as steps
from bandit_pp.policies.state import State
from bandit_pp.problem import Setting

_REASONS = {
    steps.OPENING: "some arm still lacks its first observations",
    steps.BEST: "it has the best score",
    steps.MIX: "it is next in the best mix at the scores, given the balance",
    steps.SAVING: "it saves up for an arm that the balance does not cover yet",
    steps.EXPLORING: "it has been tried too little to rule it out",
    steps.FORCED: "its forced time has come",
}


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(Printable):
    """A choice, and what the agent knew when it made it."""

    arm: Name
    reason: str
    table: pd.DataFrame
    """By arm: ``pulls`` observed, ``pending`` outcomes, the ``estimate`` of the mean, the policy's
    ``score``, and under a budget the ``share`` of the mix and whether the arm was ``payable``.
    Where lower is better, so is a lower score."""

    def headline(self) -> str:
        return f"Chose {self.arm!r}, because {self.reason}."

    def to_frame(self) -> pd.DataFrame:
        return self.table


def explain(state: State, policy: Policy, setting: Setting, arm: int) -> Explanation:
    """Repeat a choice from the state just before it, and report the reasons."""
    state.scores[:] = np.nan
    with naming_failures(state.arms, setting.names):
        events.consider(state)
        events.refresh_estimates(state)
    is_index = policy.compiled_score() is not None
    if is_index and not state.opening and "stream" not in getattr(policy, "arguments", ()):
        indices.score_all(state)  # Shortcuts leave most scores uncomputed.
    elif not state.opening:
        indices.finish_scores(state)
    columns = {
        "pulls": [belief.pulls for belief in state.arms],
        "pending": [belief.asked - belief.pulls for belief in state.arms],
        "estimate": [b.sign * b.estimate + 0.0 if b.pulls else np.nan for b in state.arms],
        "score": setting.sign * np.array(state.scores) + 0.0,
    }
    if setting.budget:
        lp = state.mix.simplex
        shares = np.zeros(len(lp.scores))
        shares[lp.basis] = lp.inverse[:, -1]
        columns["share"] = shares[: len(state.arms)] + (np.nan if state.opening else 0)
        columns["payable"] = [events.can_pay(state, each) for each in range(len(state.arms))]
    table = pd.DataFrame(columns, pd.Index(setting.names, name="arm"))
    return Explanation(setting.names[arm], _REASONS[state.reason], table)
