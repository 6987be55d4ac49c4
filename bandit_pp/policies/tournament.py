"""Find the best of many scores without computing them all.

Each arm has a *ceiling*: a number that its score cannot exceed for now. Only arms whose ceiling
reaches the best score so far are scored. The choice, with its ties and its random numbers, is
exactly that of scoring every arm.

The *slack* sets how far a ceiling lies above the score. With more slack a ceiling stays valid for
longer, but rules its arm out less often. So the slack is adjusted until recomputing the ceilings
costs about as much as scoring the losing arms that they fail to rule out.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.maxima import Maxima, list_at_least, new_maxima, place_of_top, put, rebuild
from bandit_pp.compiled.structs import Ints, zeros
from bandit_pp.policies.indices import Score
from bandit_pp.policies.state import State

Ceiling = Callable[[Any, int], float]


class TournamentState(State):
    """The ceilings of all arms but the one that won last."""

    rivals: Maxima  # The ceilings. Infinity marks one that new data has invalidated.
    leader: int  # The arm that won last. Its entry is minus infinity.
    shortlist: Ints
    alike: int  # 1 if arms with equal ceilings, pulls and totals have equal scores.
    slack: float  # In the policy's own unit.
    wasted: float  # The number of losing scores computed since the ceilings were last renewed.
    renewal_cost: float  # The cost of renewing all ceilings, as a number of scores.


def tournament_fields(arms: int) -> dict[str, Any]:
    """The initial values of the fields of a ``TournamentState``."""
    return {"rivals": new_maxima(arms), "shortlist": zeros(arms, dtype=np.int64)}


@inline
def adjust_slack(state: TournamentState, least: float, most: float) -> None:
    """Shrink the slack if the last ceilings wasted more than a renewal costs; else grow it."""
    factor = 0.6 if state.wasted > state.renewal_cost else 1.5
    state.slack, state.wasted = min(max(factor * state.slack, least), most), 0.0


@inline
def is_wasteful(state: TournamentState) -> bool:
    """Whether the ceilings have become so loose that they should be renewed early."""
    return state.wasted > 2.0 * state.renewal_cost


@inline
def void_ceiling(state: TournamentState, arm: int) -> None:
    """Invalidate an arm's ceiling, so that the arm is scored at the next choice."""
    if arm != state.leader:
        put(state.rivals, arm, np.inf)


@functools.cache
def renewer(ceiling: Ceiling) -> Callable[[Any], None]:
    """Build a function that computes every ceiling afresh."""

    @internal
    def renew(state: TournamentState) -> None:
        ceilings = state.rivals.values
        for arm in state.usable:
            ceilings[arm] = ceiling(state, arm) if arm != state.leader else -np.inf
        rebuild(state.rivals)

    return renew


@inline
def _are_twins(state: TournamentState, arm: int, other: int) -> bool:
    if not (state.alike and state.rivals.values[arm] == state.rivals.values[other] < np.inf):
        return False
    one, two = state.arms[arm], state.arms[other]
    return (one.pulls == two.pulls) & (one.asked == two.asked) & (one.total == two.total)


@inline
def _draw_among_tied(state: TournamentState, count: int, with_leader: bool) -> int:
    """Pick a tied arm at random, using the same random numbers as if every arm had been scored."""
    tied, place = state.shortlist, count
    if with_leader:
        while place and tied[place - 1] > state.leader:
            tied[place], place = tied[place - 1], place - 1
        tied[place] = state.leader
    return tied[random.below(state.stream, count + with_leader) if count + with_leader > 1 else 0]


@functools.cache
def challenger(score: Score, ceiling: Ceiling) -> Callable[[Any, float, float, float], int]:
    """Build a function that takes the leader's score, t and log t, and returns the best arm."""

    @internal
    def challenge(state: TournamentState, leader_score: float, t: float, log_t: float) -> int:
        rivals, shortlist = state.rivals, state.shortlist
        if rivals.top == -np.inf:
            return state.leader
        first = place_of_top(rivals)
        first_score = score(state, first, t, log_t)
        top, count = max(leader_score, first_score), 0
        for arm in shortlist[: list_at_least(rivals, top, shortlist)]:
            if rivals.values[arm] >= top:
                known = arm == first or _are_twins(state, arm, first)
                value = first_score if known else score(state, arm, t, log_t)
                state.wasted += count if value > top else value < top
                top, count = (value, 0) if value > top else (top, count)
                shortlist[count], count = arm, count + (value == top)
                if rivals.values[arm] == np.inf:
                    put(rivals, arm, ceiling(state, arm))
        if not count and leader_score != top:  # Numerical error has put a score above its ceiling.
            shortlist[0], count = first, 1
        best = _draw_among_tied(state, count, leader_score == top)
        if best != state.leader:
            put(rivals, state.leader, ceiling(state, state.leader))
            put(rivals, best, -np.inf)
            state.leader = best
        return best

    return challenge
