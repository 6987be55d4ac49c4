"""A baseline that learns nothing: the split of an ordinary A/B test, within the budget."""

from dataclasses import dataclass

import numpy as np

from bandit_pp.budgets.ledger import fund
from bandit_pp.budgets.vertices import equal_shares
from bandit_pp.compiled.compiler import internal
from bandit_pp.compiled.structs import Floats
from bandit_pp.families.base import Family
from bandit_pp.learners.belief import Belief, unread_belief
from bandit_pp.policies.base import Policy, Rules
from bandit_pp.policies.state import FORCED, SAVING, State
from bandit_pp.problem import Setting


@internal
def _choose(state: State) -> int:
    """The arm that is farthest behind its share."""
    wanted, most = 0, -np.inf
    for arm in state.usable:
        behind = state.settings[arm] * (state.round + 1) - state.arms[arm].asked
        if behind > most:
            wanted, most = arm, behind
    arm = fund(state.ledger, wanted)
    state.reason = FORCED if arm == wanted else SAVING
    return arm


@dataclass(frozen=True)
class EqualSplit(Policy):
    """Pull every affordable arm equally often, whatever the rewards.

    If the budget cannot pay for that, every arm gets the largest equal share that it allows, and
    the other rounds go to cheap arms. Regret is linear.

    >>> bp.policies.EqualSplit().name
    'EqualSplit'
    """

    def belief(self, family: Family) -> Belief:
        return unread_belief(family.sign)

    def constants(self, setting: Setting) -> Floats:
        return equal_shares(setting.units.scaled, setting.usable)

    def rules(self, setting: Setting) -> Rules:
        return _choose, None
