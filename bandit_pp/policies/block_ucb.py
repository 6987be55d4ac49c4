"""The asymptotically optimal block policy π* (Burnetas, Kanavetas and Katehakis 2017)."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bandit_pp.budgets.simplex import factorise, reduced_cost, solve
from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.learners.belief import optimistic_mean
from bandit_pp.policies.base import Rules, UpperBoundPolicy
from bandit_pp.policies.block_rules import next_in_block, plan_block, repeat_block
from bandit_pp.policies.indices import Score
from bandit_pp.policies.kl_ucb import upper_bound
from bandit_pp.policies.state import State
from bandit_pp.policies.thresholds import solve_on_estimates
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
def _lower_promises(state: State, gain: float) -> None:
    """Any prices that cover the estimates bound every arm's gain, by weak duality."""
    lp, promise = state.program, state.memory[_PROMISE]
    for arm in state.usable:
        excess = state.scores[arm] - lp.scores[arm] - reduced_cost(lp, arm)
        promise[arm] = min(promise[arm], gain + state.reach[arm] * max(excess, 0.0))


@internal
def _plan(state: State) -> None:
    lp, promise, level = state.program, state.memory[_PROMISE], np.log(state.round)
    value = solve_on_estimates(state)
    for arm in state.usable:
        state.scores[arm], promise[arm] = optimistic_mean(state.arms[arm], level), np.inf
    _lower_promises(state, 0.0)
    best, last, gain = -1, -1, 0.0
    while True:  # Solve for the most promising arm, until no promise beats the best gain.
        arm = state.usable[0]
        for other in state.usable:
            tied = promise[other] == promise[arm] and lp.rank[other] < lp.rank[arm]
            arm = other if promise[other] > promise[arm] or tied else arm
        if not promise[arm] > gain:
            break
        promise[arm], last, found = 0.0, arm, _value_inflating(state, arm) - value
        _lower_promises(state, found)
        if found > gain:
            best, gain = arm, found
    if best < 0:
        solve(lp)
    elif best != last:
        _value_inflating(state, best)
    plan_block(state)


@inline
def _plan_from_list(state: State) -> None:
    """The same choice, by going through every vertex once."""
    lp, bonus, level = state.program, state.memory[_PROMISE], np.log(state.round)
    for arm in state.usable:
        belief = state.arms[arm]
        lp.scores[arm], bonus[arm] = (
            belief.estimate,
            optimistic_mean(belief, level) - belief.estimate,
        )
    best, top, ties, last = 0, -np.inf, 0, lp.arms - 1
    for vertex in range(len(state.bases)):
        value = gain = 0.0
        for row in range(len(lp.basis)):
            arm, part = min(state.bases[vertex, row], last), state.mixes[vertex, row]
            value += part * lp.scores[arm]
            gain = max(gain, part * bonus[arm])
        value += gain
        if value == top:
            ties += 1
            best = vertex if random.below(state.stream, ties) == 0 else best
        best, ties = (vertex, 1) if value > top else (best, ties)
        top = max(top, value)
    if best == state.leader:
        repeat_block(state)
        return
    state.leader = best
    for row in range(len(lp.basis)):
        lp.basis[row] = state.bases[best, row]
    factorise(lp)
    plan_block(state)


@functools.cache
def _chooser(plan: Callable[[State], None]) -> Callable[[State], int]:
    @internal
    def choose(state: State) -> int:
        if state.block_left == 0:
            plan(state)
        return next_in_block(state)

    return choose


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
        if setting.budget is None:
            return super().rules(setting)
        return _chooser(_plan_from_list if len(setting.vertices[0]) else _plan), None

    def start(self, setting: Setting) -> State:
        state = super().start(setting)
        if setting.budget:
            state.bases, state.mixes = setting.vertices
        return state
