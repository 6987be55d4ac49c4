"""Turn scores into pulls: the best arm without a budget, the best affordable mix with one.

With a budget, the basis inverse converts the balance into pulls owed to each arm of the mix. The
payable arm that is owed most goes next. With one resource that is the dear arm whenever the
balance allows, and leftover balance is always spent.
"""

import functools
from collections.abc import Callable

import numpy as np

from bandit_pp.budgets.ledger import Ledger, fund, holding, payable
from bandit_pp.budgets.simplex import find_feasible, plays, share, solve
from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.policies.state import EXPLORING, MIX, SAVING, State


@inline
def number(score: float) -> float:
    """Return a score from a user's code, unless it is NaN."""
    if np.isnan(score):
        raise ValueError("A score is NaN. Make the index return a number for every arm.")
    return score


@functools.lru_cache(maxsize=256)
def best_by(score: Callable[[State, int, float, float], float]) -> Callable[[State], int]:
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
        return best if best == last else _break_tie(state, top)

    return take_best


@internal
def _break_tie(state: State, top: float) -> int:
    best = ties = 0
    for arm in range(len(state.scores)):
        if state.scores[arm] == top:
            ties += 1
            best = arm if ties == 1 or random.below(state.stream, ties) == 0 else best
    return best


@inline
def _stored(state: State, arm: int, t: float, log_t: float) -> float:
    return number(state.scores[arm])


take_best = best_by(_stored)


@internal
def shuffle_program(state: State) -> None:
    """Start from a random vertex and a random order of columns, so that ties split evenly."""
    lp = state.program
    for arm in range(lp.arms):
        other = random.below(state.stream, arm + 1)
        lp.rank[arm] = lp.rank[other]
        lp.rank[other] = arm
    for arm in range(lp.arms):
        lp.rank[arm] -= lp.arms + 1
    lp.rank[len(lp.rank) - 1] = -lp.arms - 2
    for arm in range(lp.arms):
        lp.allowed[arm] = state.reach[arm] > 0.0
    find_feasible(lp)
    for arm in range(lp.arms):
        lp.scores[arm] = random.uniform(state.stream)
    solve(lp)


@inline
def _in_view(ledger: Ledger, resource: int) -> float:
    held = holding(ledger, resource) * ledger.scale[resource]
    return held - ledger.capital - ledger.parked[resource]


@internal
def ration_surplus(state: State) -> None:
    """Park what piles up while a resource is slack, and release it bit by bit once it binds.

    Spent in one go, a heap of a nearly worthless resource would crowd the mix's other arms out,
    and a valuable resource would pile up in its turn.
    """
    ledger, lp, spent = state.ledger, state.program, True
    for resource in range(len(ledger.balance)):
        slack = False
        for column in lp.basis:
            slack |= column == lp.arms + resource
        in_view = _in_view(ledger, resource)
        if slack:
            ledger.parked[resource] = max(ledger.parked[resource] + in_view, 0.0)
        spent &= slack or in_view <= 1.0
    if spent:
        for resource in range(len(ledger.balance)):
            ledger.parked[resource] = max(ledger.parked[resource] - 1.0, 0.0)


@inline
def _owed(state: State, row: int) -> float:
    owed = 0.0
    for resource in range(len(state.ledger.balance)):
        owed += state.program.inverse[row, resource] * _in_view(state.ledger, resource)
    return owed


@inline
def track(state: State) -> int:
    """Return the next arm of the current mix, or a saver if none of them is payable."""
    lp = state.program
    if len(state.ledger.balance) > 1:
        ration_surplus(state)
    best = wanted = -1
    most = most_wanted = -np.inf
    for row in range(len(lp.basis)):
        arm = lp.basis[row]
        if arm >= lp.arms:
            continue
        owed = _owed(state, row) + 1e-9 * share(lp, row)
        if share(lp, row) == 0.0 and owed < 1 - 1e-9:
            continue  # An arm with no share may only use up a surplus or repay a debt.
        if owed > most_wanted:
            wanted, most_wanted = arm, owed
        if owed > most and payable(state.ledger, arm):
            best, most = arm, owed
    state.reason = MIX if best >= 0 else SAVING
    return best if best >= 0 else fund(state.ledger, wanted)


@internal
def pursue(state: State, target: int) -> int:
    """Return ``target`` if payable. Otherwise save for it, with the mix's arms if they can."""
    ledger, lp = state.ledger, state.program
    if payable(ledger, target):
        state.reason = EXPLORING
        return target
    state.reason = SAVING
    best, shortest = -1, 32.0 + state.round / 8
    for row in range(len(lp.basis)):
        arm = lp.basis[row]
        if not plays(lp, row) or not payable(ledger, arm):
            continue
        wait = 0.0
        for resource in range(len(ledger.balance)):
            lack = ledger.net[target, resource] - ledger.balance[resource]
            saving = -ledger.net[arm, resource]
            if lack > 0 and saving > 0:
                wait = max(wait, lack / saving)
            elif lack > saving:
                wait = np.inf
        if 0.0 < wait < shortest:
            best, shortest = arm, wait
    return best if best >= 0 else fund(ledger, target)


@inline
def is_neglected(state: State, row: int) -> bool:
    """Whether an arm of the mix has rested far longer than its share would let it."""
    lp = state.program
    if not plays(lp, row):
        return False
    return (state.round - state.arms[lp.basis[row]].asked_at - 16) * share(lp, row) > 4.0


@inline
def follow(state: State) -> int:
    """Track the solved mix, but keep saving for a neglected arm that it once asked for.

    Without that earmark, a dear arm that random scores favour only now and then would never be
    pulled: a less dear arm would always take the balance first.
    """
    lp, arms = state.program, state.arms
    if state.ledger.strict:
        for row in range(len(lp.basis)):
            arm = lp.basis[row]
            if is_neglected(state, row):
                rarer = state.earmark < 0 or arms[arm].asked < arms[state.earmark].asked
                if rarer and not payable(state.ledger, arm):
                    state.earmark = arm
    if state.earmark >= 0:
        arm = pursue(state, state.earmark)
        if arm == state.earmark:
            state.earmark, state.reason = -1, MIX
        return arm
    return track(state)


@inline
def load_scores(state: State) -> None:
    """Copy the scores into the program. Infinite ones outrank, or rank below, all the rest."""
    lp, low, high = state.program, np.inf, -np.inf
    for arm in state.usable:
        score = lp.scores[arm] = number(state.scores[arm])
        low, high = min(low, score), max(high, score)
    if low == -np.inf or high == np.inf:
        size = 1.0
        for arm in state.usable:
            if np.isfinite(state.scores[arm]):
                size = max(size, abs(state.scores[arm]))
        for arm in state.usable:
            if not np.isfinite(state.scores[arm]):
                lp.scores[arm] = np.sign(state.scores[arm]) * size * 1e9


@internal
def spend(state: State) -> int:
    """Solve the program on the scores and return the next arm of its mix."""
    load_scores(state)
    solve(state.program)
    return follow(state)
