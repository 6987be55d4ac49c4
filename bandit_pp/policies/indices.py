"""Turn scores into pulls: the best arm without a budget, the best affordable mix with one.

A score is ``score(state, arm, t, log_t)``, where ``t`` counts the pulls so far.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from bandit_pp.budgets.mix import Choice, checked_score, spend
from bandit_pp.budgets.simplex import solve
from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import inline, internal, kernel
from bandit_pp.compiled.random import Stream
from bandit_pp.compiled.structs import Vector
from bandit_pp.policies.state import MIX, SAVING, State

# Each takes the policy's own kind of state.
Score = Callable[[Any, int, float, float], float]
Choose = Callable[[Any], int]


@internal
def _break_tie(scores: Vector, top: float, stream: Stream) -> int:
    ties = 0
    for score in scores:
        ties += score == top
    left = random.below(stream, ties)
    for arm in range(len(scores)):
        left -= scores[arm] == top
        if left < 0:
            return arm
    return 0


@functools.lru_cache(maxsize=256)
def best_by(score: Score) -> Choose:
    """Build a function that scores every arm and returns the best. Ties split evenly."""

    @inline
    def take_best(state: State) -> int:
        scores, t = state.scores, float(state.round)
        best, last, top, log_t = 0, 0, -np.inf, np.log(t)
        for arm in range(len(scores)):
            value = scores[arm] = score(state, arm, t, log_t)
            last = arm if value >= top else last
            best = arm if value > top else best
            top = value if value > top else top
        return best if best == last else _break_tie(scores, top, state.stream)

    return take_best


@inline
def _stored(state: State, arm: int, t: float, log_t: float) -> float:
    return checked_score(state.scores[arm])


take_best = best_by(_stored)


@inline
def from_mix(state: State, choice: Choice) -> int:
    """Return the arm that the mix chose, and record why."""
    arm, saving = choice
    state.reason = SAVING if saving else MIX
    return arm


@internal
def take_mix(state: State) -> int:
    """Return the next arm of the best mix at the stored scores."""
    return from_mix(state, spend(state.mix, state.scores, state.round))


@inline
def solve_on_estimates(state: State) -> float:
    """Solve the program at the estimated means and return its value."""
    lp = state.mix.simplex
    for arm in state.usable:
        lp.scores[arm] = state.arms[arm].estimate
    return solve(lp)


@functools.lru_cache(maxsize=256)
def every_round(score: Score, budgeted: bool) -> Choose:
    """Build a ``choose`` that scores every usable arm in every round."""

    @internal
    def choose(state: State) -> int:
        t = float(state.round)
        log_t = np.log(t)
        for arm in state.usable:
            state.scores[arm] = score(state, arm, t, log_t)
        return state.spend()

    return choose if budgeted else best_by(score)


@kernel
def score_all(state: State) -> None:
    """Compute an index policy's score of every usable arm, and choose nothing."""
    for arm in state.usable:
        state.scores[arm] = state.score(arm, float(state.round), np.log(state.round))


@kernel
def finish_scores(state: State) -> None:
    """Fill in the scores that the last choice did not need."""
    state.finish_scores()
