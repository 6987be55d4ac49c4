"""The mean that each arm would need to join the mix that looks best so far."""

import numpy as np

from bandit_pp.budgets.gaps import move_prices
from bandit_pp.budgets.simplex import plays, reduced_cost, share, solve
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.policies.state import State

THRESHOLD, SHARE = 1, 2  # Slots of the memory.


@inline
def solve_on_estimates(state: State) -> float:
    """Solve the program at the estimated means and return its value."""
    for arm in state.usable:
        state.program.scores[arm] = state.arms[arm].estimate
    return solve(state.program)


@internal
def _centre_prices(state: State) -> None:
    """Average the gaps over extreme optimal prices.

    At a degenerate vertex, a solver's prices give some unplayed arm a gap of 0, and that arm
    would be explored for ever. Any optimal prices certify the mix; central ones do it cheaply.
    """
    lp, count = state.program, 1
    for row in range(len(lp.basis)):
        state.block[row] = lp.basis[row] if share(lp, row) == 0.0 else -1
    for column in state.block:
        if column >= 0 and move_prices(lp, lp.columns[column]):
            count += 1
            for arm in state.usable:
                state.memory[THRESHOLD, arm] += reduced_cost(lp, arm)
    for arm in state.usable:
        state.memory[THRESHOLD, arm] /= count


@inline
def find_thresholds(state: State, budgeted: bool) -> None:
    """Put each arm's threshold, and its share of the mix, in the memory."""
    arms, levels, shares = state.arms, state.memory[THRESHOLD], state.memory[SHARE]
    if not budgeted:
        top = -np.inf
        for arm in range(len(arms)):
            top = max(top, arms[arm].estimate)
        for arm in range(len(arms)):
            levels[arm], shares[arm] = top, 1.0 if arms[arm].estimate == top else 0.0
        return
    lp, degenerate = state.program, False
    solve_on_estimates(state)
    for arm in state.usable:
        levels[arm], shares[arm] = reduced_cost(lp, arm), 0.0
    for row in range(len(lp.basis)):
        degenerate |= share(lp, row) == 0.0
        if plays(lp, row):
            shares[lp.basis[row]] = share(lp, row)
    if degenerate:
        _centre_prices(state)
    for arm in state.usable:
        levels[arm] = arms[arm].estimate + (0.0 if shares[arm] else max(levels[arm], 0.0))
