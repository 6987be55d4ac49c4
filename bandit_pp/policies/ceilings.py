"""Policies that score by an upper confidence bound, and a shortcut that they share.

Such a score only grows with ``t`` while its arm rests. Its value a little ahead is then a ceiling
that rules the arm out for many rounds at no cost. The choices are exactly those of scoring every
arm in every round. At a degenerate vertex the mix is the same, but its pulls may come in another
order.
"""

import functools
from dataclasses import dataclass

import numpy as np

from bandit_pp.budgets.mix import Mix, follow
from bandit_pp.budgets.simplex import is_optimal, solve
from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import fill
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Vector, zeros
from bandit_pp.policies.base import Policy, Rules
from bandit_pp.policies.indices import Choose, Score, every_round, from_mix
from bandit_pp.policies.state import State
from bandit_pp.problem import Setting


class CeilingState(State):
    """Each arm's ceiling. Infinity stands for one that is void."""

    ceilings: Vector
    expiry: int  # The last round in which they hold.

    # Without a budget.
    leader: int  # The arm that was best at the last full comparison, or -1.
    rival: float  # The highest ceiling of the others.

    # With one.
    basic: Vector  # 1 for an arm of the basis, whose score in the program is exact.
    exact_at: Vector  # The round for which that score was computed.
    plans: int  # The mix's, when ``basic`` was last right.


@internal
def reset_ceilings(state: CeilingState) -> None:
    state.expiry, state.leader, state.rival = 0, -1, np.inf
    fill(state.ceilings, np.inf)
    fill(state.basic, 0.0)
    fill(state.exact_at, 0.0)


@internal
def void_ceiling(state: CeilingState, arm: int, observation: float) -> None:
    """New data voids the arm's ceiling."""
    state.ceilings[arm] = np.inf
    if arm != state.leader:
        state.rival = np.inf


@inline
def _renew(state: CeilingState) -> None:
    """Void all ceilings once they have expired, and set when the next ones will."""
    if state.round > state.expiry:
        state.expiry = state.round + int(np.sqrt(state.round * len(state.arms) / 4))
        state.rival = np.inf
        fill(state.ceilings, np.inf)


@functools.cache
def _chooser(score: Score, budgeted: bool) -> Choose:
    """Score only the arms that their ceilings do not rule out."""

    @inline
    def ceiling(state: CeilingState, arm: int) -> float:
        if state.ceilings[arm] == np.inf:
            later = float(state.expiry)
            state.ceilings[arm] = score(state, arm, later, np.log(later))
        return state.ceilings[arm]

    @internal
    def choose_arm(state: CeilingState) -> int:
        _renew(state)
        t, leader = float(state.round), max(state.leader, 0)
        if state.arms[leader].estimate > state.rival:  # No upper bound is below the estimate.
            return leader
        log_t = np.log(t)
        best, top, ties = leader, score(state, leader, t, log_t), 1
        if top > state.rival:
            return leader
        for arm in range(len(state.arms)):
            if arm != leader and ceiling(state, arm) >= top:
                value = score(state, arm, t, log_t)
                if value > top:
                    best, top, ties = arm, value, 1
                elif value == top:
                    ties += 1
                    best = arm if random.below(state.stream, ties) == 0 else best
        rival = -np.inf
        for arm in range(len(state.arms)):
            if arm != best:
                rival = max(rival, ceiling(state, arm))
        state.leader, state.rival = best, rival
        return best

    @internal
    def choose_mix(state: CeilingState) -> int:
        _renew(state)
        lp, t = state.mix.simplex, float(state.round)
        log_t = np.log(t)
        if state.plans != state.mix.plans:
            state.plans = state.mix.plans
            fill(state.basic, 0.0)
        for arm in state.usable:
            if state.basic[arm] == 0.0:
                lp.scores[arm] = ceiling(state, arm)
        for arm in lp.basis:
            if arm < lp.arms:
                lp.scores[arm], state.exact_at[arm] = score(state, arm, t, log_t), t
                state.basic[arm] = 1.0
        while not is_optimal(lp):  # A basis of exact scores that beats the ceilings is optimal.
            solve(lp)
            fill(state.basic, 0.0)
            settled = True
            for arm in lp.basis:
                if arm < lp.arms:
                    state.basic[arm] = 1.0
                    if state.exact_at[arm] != t:
                        lp.scores[arm] = score(state, arm, t, log_t)
                        state.exact_at[arm], settled = t, False
            if settled:
                break
        return from_mix(state, follow(state.mix, state.round))

    return choose_mix if budgeted else choose_arm


@dataclass(frozen=True)
class UpperBoundPolicy(Policy):
    """A policy whose score only grows while its arm rests, so that ceilings can stand in for it."""

    needs = ("upper",)
    handles_dependence = True

    def own_state(self, setting: Setting, mix: Mix | None) -> State:
        arrays = {name: zeros(len(setting.names)) for name in ("ceilings", "basic", "exact_at")}
        return CeilingState(reset=reset_ceilings, **arrays)

    def rules(self, setting: Setting) -> Rules:
        if self.model(setting).joint:  # Any arm's data may raise any other's score.
            return every_round(self.compiled_score(), setting.budget is not None), None
        return _chooser(self.compiled_score(), setting.budget is not None), void_ceiling
