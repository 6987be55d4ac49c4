"""IMED (Honda and Takemura 2015), with the allocation program's gaps under a budget."""

import functools
from dataclasses import dataclass

import numpy as np

from bandit_pp.budgets.simplex import in_mix, solve
from bandit_pp.compiled.arrays import fill
from bandit_pp.compiled.compiler import internal
from bandit_pp.learners.belief import evidence_against
from bandit_pp.policies.base import Policy, Rules
from bandit_pp.policies.indices import Choose
from bandit_pp.policies.spending import follow, pursue, take_best
from bandit_pp.policies.state import State
from bandit_pp.policies.thresholds import SHARE, THRESHOLD, find_thresholds
from bandit_pp.problem import Setting


@internal
def _explore(state: State, arm: int) -> int:
    """Play the mix that the arm would enter, so that trying it neither hoards nor drains."""
    lp, threshold = state.program, state.memory[THRESHOLD, arm]
    extra = 1e-4 * (threshold - lp.scores[arm])
    for _ in range(12):  # At a degenerate vertex, it takes more than the central gap to enter.
        lp.scores[arm], extra = threshold + extra, 8.0 * extra
        solve(lp)
        if in_mix(lp, arm):
            return follow(state)
    return pursue(state, arm)


@functools.cache
def _chooser(budgeted: bool) -> Choose:
    @internal
    def choose(state: State) -> int:
        find_thresholds(state, budgeted)
        fill(state.scores, -np.inf)
        for arm in state.usable:
            belief, share = state.arms[arm], state.memory[SHARE, arm]
            if share > 0.0:
                state.scores[arm] = -np.log(belief.asked / share)
            else:
                evidence = evidence_against(belief, state.memory[THRESHOLD, arm])
                state.scores[arm] = -evidence - np.log(belief.asked)
        arm = take_best(state)
        if budgeted:
            return follow(state) if state.memory[SHARE, arm] > 0.0 else _explore(state, arm)
        return arm

    return choose


@dataclass(frozen=True)
class IMED(Policy):
    r"""Pull the arm with the least :math:`n K + \log n`, where K is to the best estimated mean.

    Under a budget, K is to the mean that would bring the arm into the estimated best mix, and an
    arm of that mix with share x has the index :math:`\log(n / x)`. It is asymptotically optimal
    without a budget; with one, its regret is measured, not proved.

    >>> bp.policies.IMED().name
    'IMED'
    """

    needs = ("divergence",)
    handles_dependence = True

    def rules(self, setting: Setting) -> Rules:
        return _chooser(setting.budget is not None), None
