"""The asymptotically optimal block policy π* (Burnetas, Kanavetas and Katehakis 2017)."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bandit_pp.budgets.blocks import Schedule, new_schedule, next_in_block, plan_block, repeat_block
from bandit_pp.budgets.mix import Mix
from bandit_pp.budgets.simplex import factorise, reduced_cost, solve
from bandit_pp.budgets.vertices import count_bases
from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import IntMatrix, Matrix, Vector, zeros
from bandit_pp.learners.belief import optimistic_mean
from bandit_pp.policies.base import Rules
from bandit_pp.policies.ceilings import UpperBoundPolicy
from bandit_pp.policies.indices import Choose, Score, from_mix, solve_on_estimates
from bandit_pp.policies.kl_ucb import upper_bound
from bandit_pp.policies.state import State
from bandit_pp.problem import Setting

_MOST_BASES = 600  # A program with no more than these has its vertices listed.


class BlockState(State):
    """The block being played, and what it takes to plan the next."""

    block: Schedule

    # Where the vertices are listed.
    bases: IntMatrix  # One for each vertex.
    shares: Matrix  # Each basic arm's share there.
    vertex: int  # That of the last block, or -1.
    bonuses: Vector  # Each arm's upper bound less its estimate.

    # Otherwise.
    promises: Vector  # The most that inflating each arm could add to the value.


def _has_few_bases(setting: Setting) -> bool:
    """Whether the vertices can be listed once. Under a total they move."""
    return not setting.rounds and count_bases(setting.units.scaled, setting.usable) <= _MOST_BASES


@internal
def _reset(state: BlockState) -> None:
    state.block.left, state.vertex = 0, -1


@inline
def _value_inflating(state: BlockState, arm: int) -> float:
    lp = state.mix.simplex
    lp.scores[arm] = state.scores[arm]
    value = solve(lp)
    lp.scores[arm] = state.arms[arm].estimate
    return value


@internal
def _lower_promises(state: BlockState, gain: float) -> None:
    """Any prices that cover the estimates bound every arm's gain, by weak duality."""
    lp, promise = state.mix.simplex, state.promises
    for arm in state.usable:
        excess = state.scores[arm] - lp.scores[arm] - reduced_cost(lp, arm)
        promise[arm] = min(promise[arm], gain + state.reach[arm] * max(excess, 0.0))


@internal
def _plan(state: BlockState) -> None:
    lp, promise, level = state.mix.simplex, state.promises, np.log(state.round)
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
    plan_block(state.block)


@inline
def _plan_from_list(state: BlockState) -> None:
    """The same choice, by going through every vertex once."""
    lp, bonus, level = state.mix.simplex, state.bonuses, np.log(state.round)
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
            arm, part = min(state.bases[vertex, row], last), state.shares[vertex, row]
            value += part * lp.scores[arm]
            gain = max(gain, part * bonus[arm])
        value += gain
        if value == top:
            ties += 1
            best = vertex if random.below(state.stream, ties) == 0 else best
        best, ties = (vertex, 1) if value > top else (best, ties)
        top = max(top, value)
    if best == state.vertex:
        repeat_block(state.block)
        return
    state.vertex = best
    for row in range(len(lp.basis)):
        lp.basis[row] = state.bases[best, row]
    factorise(lp)
    plan_block(state.block)


@functools.cache
def _chooser(plan: Callable[[BlockState], None]) -> Choose:
    @internal
    def choose(state: BlockState) -> int:
        if state.block.left == 0:
            plan(state)
        return from_mix(state, next_in_block(state.block))

    return choose


@dataclass(frozen=True)
class BlockUCB(UpperBoundPolicy):
    r"""Play self-financing blocks of the mix that one inflated arm makes best.

    After S rounds, each arm in turn gets the largest mean within KL radius :math:`\log S / n`,
    while the others keep their estimates. The paper proves regret :math:`M \log n + o(\log n)`
    under conditions that it verifies for normal rewards of known variance. At a degenerate optimum,
    inflating one arm at a time can miss a better pair of arms for ever. Without a budget it is
    :class:`KLUCB`.

    >>> bp.policies.BlockUCB().name
    'BlockUCB'
    """

    def constants(self, setting: Setting) -> list[float]:
        return [0.0]

    def compiled_score(self) -> Score:
        return upper_bound

    def own_state(self, setting: Setting, mix: Mix | None) -> State:
        if mix is None:
            return super().own_state(setting, mix)
        state = BlockState(reset=_reset, block=new_schedule(mix))
        if _has_few_bases(setting):
            state.bases, values = setting.vertices
            state.shares = np.where(state.bases < len(setting.names), values, 0.0)
            state.bonuses = zeros(len(setting.names))
        else:
            state.promises = zeros(len(setting.names))
        return state

    def rules(self, setting: Setting) -> Rules:
        if setting.budget is None:
            return super().rules(setting)
        return _chooser(_plan_from_list if _has_few_bases(setting) else _plan), None
