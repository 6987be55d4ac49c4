"""The asymptotically optimal block policy π* (Burnetas, Kanavetas and Katehakis 2017)."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bandit_pp.budgets.blocks import Schedule, new_schedule, next_in_block, plan_block, repeat_block
from bandit_pp.budgets.mix import Mix
from bandit_pp.budgets.shortlist import suggest
from bandit_pp.budgets.simplex import factorise, find_excesses, solve
from bandit_pp.budgets.vertices import count_bases
from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import fill, first_ranked, highest
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import IntMatrix, Matrix, Vector, vectors, zeros
from bandit_pp.learners.belief import HUGE, optimistic_mean
from bandit_pp.policies.base import Rules
from bandit_pp.policies.ceilings import (
    CeilingState,
    ceiling_fields,
    expired,
    mark_stale,
    reset_ceilings,
    void_every_ceiling,
    void_on_new_data,
)
from bandit_pp.policies.indices import Choose, Score, from_mix
from bandit_pp.policies.kl_ucb import upper_bound
from bandit_pp.policies.state import State
from bandit_pp.policies.upper_bound import UpperBoundPolicy
from bandit_pp.problem import Setting

_MOST_BASES = 600  # Up to this many bases, the program's vertices are enumerated in advance.


class BlockState(CeilingState):
    """The block being played, and what it takes to plan the next."""

    block: Schedule

    # Used if the vertices are enumerated.
    bases: IntMatrix  # The basis of each vertex.
    shares: Matrix  # The share of each basic arm at each vertex.
    vertex: int  # The vertex of the last block, or -1.
    bonuses: Vector  # Each arm's upper bound less its estimate.

    # Used if they are not.
    uppers: Vector  # Each arm's exact upper bound if it is in ``listed``, and else its ceiling.
    gain_bounds: Vector  # The most that inflating each arm could add to the program's value.


def _has_few_bases(setting: Setting) -> bool:
    """Whether the vertices can be enumerated once. Under a total they change during a run."""
    return not setting.rounds and count_bases(setting.units.scaled, setting.usable) <= _MOST_BASES


@internal
def _reset(state: BlockState) -> None:
    state.block.left, state.vertex = 0, -1
    reset_ceilings(state)


@internal
def _void_all(state: BlockState, arm: int, observation: float) -> None:
    """Where arms share parameters, any arm's data may raise any other's bound."""
    state.wasted = np.inf


@inline
def _value_inflating(state: BlockState, arm: int) -> float:
    """The program's value with one arm at its upper bound, and the others at their estimates."""
    lp = state.mix.simplex
    lp.scores[arm] = state.uppers[arm]
    suggest(lp.shortlist, arm)
    value = solve(lp)
    lp.scores[arm] = state.arms[arm].estimate
    return value


@internal
def _tighten_gain_bounds(state: BlockState, gain: float) -> None:
    """Tighten the bound on each arm's gain, using the prices of the last solution.

    Those prices are dual feasible at the estimates, so the bounds hold by weak duality.
    """
    lp, gain_bounds, uppers, reach = state.mix.simplex, state.gain_bounds, state.uppers, state.reach
    estimates, excesses = lp.scores, lp.excesses
    find_excesses(lp)
    for arm in range(len(gain_bounds)):
        excess = uppers[arm] - estimates[arm] + excesses[arm]
        bound = gain + reach[arm] * (excess if excess > 0.0 else 0.0)
        gain_bounds[arm] = bound if bound < gain_bounds[arm] else gain_bounds[arm]


@inline
def _bring_up_to_date(state: BlockState) -> None:
    """Give every arm its estimate in the program, and a valid ceiling."""
    if expired(state):
        void_every_ceiling(state)
    for arm in state.listed[: state.count]:
        if state.ceilings[arm] == np.inf:
            state.ceilings[arm] = optimistic_mean(state.arms[arm], state.log_expiry)
        state.uppers[arm], state.exact_at[arm] = state.ceilings[arm], -1.0
        state.mix.simplex.scores[arm] = state.arms[arm].estimate
    state.count = 0


@internal
def _plan(state: BlockState) -> None:
    lp, gain_bounds, t = state.mix.simplex, state.gain_bounds, float(state.round)
    _bring_up_to_date(state)
    value, best, last, gain = solve(lp), -1, -1, 0.0
    fill(gain_bounds, np.inf)
    _tighten_gain_bounds(state, 0.0)
    while True:  # Branch and bound: try the arm with the highest bound, while it beats ``gain``.
        top = highest(gain_bounds)
        if not top > gain:
            break
        arm = first_ranked(gain_bounds, top, lp.rank)
        if state.exact_at[arm] != t:
            ceiling, state.uppers[arm] = (
                state.uppers[arm],
                optimistic_mean(state.arms[arm], np.log(t)),
            )
            if ceiling < HUGE:
                gain_bounds[arm] -= state.reach[arm] * (ceiling - state.uppers[arm])
            mark_stale(state, arm, t)
            state.wasted += 2.0 + lp.arms / 200
            continue
        gain_bounds[arm], last, found = 0.0, arm, _value_inflating(state, arm) - value
        state.wasted -= 2.0 + lp.arms / 200  # Its exact bound was needed.
        _tighten_gain_bounds(state, found)
        if found > gain:
            best, gain = arm, found
    if best < 0:
        solve(lp)
    elif best != last:
        _value_inflating(state, best)
    plan_block(state.block)


@inline
def _plan_from_list(state: BlockState) -> None:
    """Make the same choice as ``_plan``, by evaluating every enumerated vertex."""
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
    r"""Play self-financing blocks of the best mix, with one arm inflated to its upper bound.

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
        arms = len(setting.names)
        if mix is None:
            return super().own_state(setting, mix)
        state = BlockState(
            **ceiling_fields(arms, arms) | {"reset": _reset}, block=new_schedule(mix)
        )
        if _has_few_bases(setting):
            state.bases, _, state.shares = setting.vertices
            state.bonuses = zeros(arms)
        else:
            state.set(**vectors(arms, "uppers", "gain_bounds"))
        return state

    def rules(self, setting: Setting) -> Rules:
        if setting.budget is None:
            return super().rules(setting)
        if _has_few_bases(setting):
            return _chooser(_plan_from_list), None
        return _chooser(_plan), _void_all if self.model(setting).joint else void_on_new_data
