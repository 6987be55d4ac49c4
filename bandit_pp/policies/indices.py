"""Build a policy's ``choose`` from a score for one arm.

A score is ``score(state, arm, t, log_t)``, where ``t`` counts the pulls so far.

An upper confidence index only grows with ``t`` while its arm rests. Its value a little ahead is
then a ceiling that rules the arm out for many rounds at no cost. The choices are exactly those
of scoring every arm in every round.
"""

import functools
from collections.abc import Callable

import numpy as np

from bandit_pp.budgets.simplex import is_optimal, solve
from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import fill
from bandit_pp.compiled.compiler import inline, internal, kernel
from bandit_pp.policies.spending import best_by, follow
from bandit_pp.policies.state import State

Score = Callable[[State, int, float, float], float]
Choose = Callable[[State], int]

CEILING, EXACT_AT, BASIC = 0, 1, 2  # Slots of the memory.


@functools.lru_cache(maxsize=256)
def every_round(score: Score, budgeted: bool) -> Choose:
    """Score every usable arm in every round."""

    @internal
    def choose(state: State) -> int:
        t = float(state.round)
        log_t = np.log(t)
        for arm in state.usable:
            state.scores[arm] = score(state, arm, t, log_t)
        return state.spend()

    return choose if budgeted else best_by(score)


@functools.cache
def score_all(score: Score) -> Callable[[State], None]:
    """Build a function that only computes every usable arm's score."""

    @kernel
    def apply(state: State) -> None:
        for arm in state.usable:
            state.scores[arm] = score(state, arm, float(state.round), np.log(state.round))

    return apply


@internal
def lift_ceiling(state: State, arm: int, observation: float) -> None:
    """The ``observe`` that goes with ceilings: new data voids the arm's."""
    state.memory[CEILING, arm] = np.inf
    if arm != state.leader:
        state.rival = np.inf


@inline
def renew(state: State) -> None:
    """Void all ceilings once they have expired, and set when the next ones will."""
    if state.round > state.expiry:
        state.expiry = state.round + int(np.sqrt(state.round * len(state.arms) / 4))
        state.rival = np.inf
        fill(state.memory[CEILING], np.inf)


@functools.cache
def ceiling_of(score: Score) -> Callable[[State, int], float]:
    """Return a function that gives an arm's ceiling, computing it if it is void."""

    @inline
    def ceiling(state: State, arm: int) -> float:
        if state.memory[CEILING, arm] == np.inf:
            later = float(state.expiry)
            state.memory[CEILING, arm] = score(state, arm, later, np.log(later))
        return state.memory[CEILING, arm]

    return ceiling


@functools.cache
def under_ceilings(score: Score, budgeted: bool) -> Choose:
    """Score only the arms that their ceilings do not rule out."""
    ceiling = ceiling_of(score)

    @internal
    def choose_arm(state: State) -> int:
        renew(state)
        t, leader = float(state.round), max(state.leader, 0)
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
    def choose_mix(state: State) -> int:
        renew(state)
        lp, t = state.program, float(state.round)
        log_t = np.log(t)
        for arm in state.usable:
            if state.memory[BASIC, arm] == 0.0:
                lp.scores[arm] = ceiling(state, arm)
        for arm in lp.basis:
            if arm < lp.arms:
                lp.scores[arm], state.memory[EXACT_AT, arm] = score(state, arm, t, log_t), t
                state.memory[BASIC, arm] = 1.0
        while not is_optimal(lp):  # A basis of exact scores that beats the ceilings is optimal.
            solve(lp)
            fill(state.memory[BASIC], 0.0)
            settled = True
            for arm in lp.basis:
                if arm < lp.arms:
                    state.memory[BASIC, arm] = 1.0
                    if state.memory[EXACT_AT, arm] != t:
                        lp.scores[arm] = score(state, arm, t, log_t)
                        state.memory[EXACT_AT, arm], settled = t, False
            if settled:
                break
        return follow(state)

    return choose_mix if budgeted else choose_arm
