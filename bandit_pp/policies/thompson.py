"""Thompson (1933) sampling."""

import functools
from dataclasses import dataclass
from typing import Any

from bandit_pp.compiled.compiler import inline
from bandit_pp.learners.belief import Belief
from bandit_pp.policies import indices
from bandit_pp.policies.base import Policy, Rules
from bandit_pp.policies.state import State
from bandit_pp.problem import Setting


@inline
def _score(state: State, arm: int, t: float, log_t: float) -> float:
    return state.arms[arm].draw(state.stream)


@functools.cache
def _score_with(draw: Any) -> indices.Score:
    """The same score for arms that share one sampler, which can then be inlined."""

    @inline
    def score(state: State, arm: int, t: float, log_t: float) -> float:
        return draw(state.arms[arm], state.stream)

    return score


@dataclass(frozen=True)
class Thompson(Policy):
    """Score an arm by a draw from the posterior of its mean, under the family's prior.

    Finite candidates are equally likely at first. Under a budget the draws go through the
    allocation program, afresh in every round; there its regret is measured, not proved.

    >>> bp.policies.Thompson().name
    'Thompson'
    """

    needs = ("draw",)
    handles_dependence = True

    def rules(self, setting: Setting) -> Rules:
        beliefs = [self.belief(family) for family in set(self.believed(setting))]
        shared = all(type(each) is Belief and each.draw is beliefs[0].draw for each in beliefs)
        score = _score_with(beliefs[0].draw) if shared else _score
        return indices.every_round(score, setting.budget is not None), None
