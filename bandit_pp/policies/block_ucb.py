"""The asymptotically optimal block policy π* (Burnetas, Kanavetas and Katehakis 2017)."""

from dataclasses import dataclass

import numpy as np

from bandit_pp.kernels.blocks import next_in_block, plan_block
from bandit_pp.kernels.compiler import inline, internal
from bandit_pp.kernels.indices import Score
from bandit_pp.kernels.simplex import reduced_cost, solve
from bandit_pp.kernels.state import State, ignore
from bandit_pp.kernels.thresholds import solve_on_estimates
from bandit_pp.policies.base import Rules, UpperBoundPolicy
from bandit_pp.policies.kl_ucb import upper_bound
from bandit_pp.problem import Setting

_PROMISE = 0  # A slot: the most that inflating each arm could add to the value.


@inline
def _value_inflating(state: State, arm: int) -> float:
    lp = state.program
    lp.scores[arm] = state.scores[arm]
    value = solve(lp)
    lp.scores[arm] = state.arms[arm].estimate
    return value


@internal
def _plan(state: State) -> None:
    lp, promise, level = state.program, state.memory[_PROMISE], np.log(state.round)
    value = solve_on_estimates(state)
    for arm in state.usable:
        state.scores[arm] = state.arms[arm].upper(level)
        promise[arm] = state.reach[arm] * (
            state.scores[arm] - lp.scores[arm] - reduced_cost(lp, arm)
        )
    best, last, gain = -1, -1, 0.0
    while True:  # Solve for the most promising arm, until no promise beats the best gain.
        arm = state.usable[0]
        for other in state.usable:
            tied = promise[other] == promise[arm] and lp.rank[other] < lp.rank[arm]
            arm = other if promise[other] > promise[arm] or tied else arm
        if not promise[arm] > gain:
            break
        promise[arm], last, found = 0.0, arm, _value_inflating(state, arm) - value
        if found > gain:
            best, gain = arm, found
    if best < 0:
        solve(lp)
    elif best != last:
        _value_inflating(state, best)
    plan_block(state)


@internal
def _choose(state: State) -> int:
    if state.block_left == 0:
        _plan(state)
    return next_in_block(state)


@dataclass(frozen=True)
class BlockUCB(UpperBoundPolicy):
    r"""Play self-financing blocks of the mix that one inflated arm makes best.

    After S rounds, each arm in turn gets the largest mean within KL radius :math:`\log S / n`,
    while the others keep their estimates. Regret is :math:`M \log n + o(\log n)` on regular
    problems. At a degenerate optimum, inflating one arm at a time can miss a better pair of arms
    for ever. Without a budget it is :class:`KLUCB`.

    >>> bp.policies.BlockUCB().name
    'BlockUCB'
    """

    def constants(self, setting: Setting) -> list[float]:
        return [0.0]

    def compiled_score(self) -> Score:
        return upper_bound

    def rules(self, setting: Setting) -> Rules:
        return (_choose, ignore) if setting.budget else super().rules(setting)
