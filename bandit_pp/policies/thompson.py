"""Thompson (1933) sampling."""

from dataclasses import dataclass

from bandit_pp.kernels import indices
from bandit_pp.kernels.compiler import inline
from bandit_pp.kernels.state import State, ignore
from bandit_pp.policies.base import Policy, Rules
from bandit_pp.problem import Setting


@inline
def _score(state: State, arm: int, t: float, log_t: float) -> float:
    return state.arms[arm].draw(state.stream)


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
        return indices.every_round(_score, setting.budget is not None), ignore
