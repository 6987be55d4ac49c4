"""Self-financing blocks: whole numbers of pulls in the proportions of a mix."""

import math

import numpy as np

from bandit_pp.budgets.ledger import fund, payable
from bandit_pp.budgets.simplex import plays, share
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.policies.spending import ration_surplus, track
from bandit_pp.policies.state import MIX, SAVING, State

LONGEST = 64  # Where exact proportions need more pulls, a short block carries its surplus over.


@inline
def _denominator(value: float) -> int:
    """The denominator of a fraction, by continued fractions; above LONGEST if it is long."""
    before, current, rest = 0, 1, value - np.floor(value)
    while current <= LONGEST and abs(current * value - np.rint(current * value)) > 1e-11:
        whole = min(np.floor(1.0 / rest + 1e-9), 2.0 * LONGEST)
        before, current, rest = current, int(whole) * current + before, 1.0 / rest - whole
    return current


@inline
def repeat_block(state: State) -> None:
    """Start the last block again."""
    for row in range(len(state.block)):
        state.block[row] = state.whole_block[row]
    state.block_left = state.block_length


@internal
def plan_block(state: State) -> None:
    """Start a block for the program's current mix."""
    lp, length, least = state.program, 1, 1.0
    for row in range(len(lp.basis)):
        if plays(lp, row):
            least = min(least, share(lp, row))
            if length <= LONGEST:
                parts = _denominator(share(lp, row))
                length *= parts // math.gcd(length, parts)
    exact = length <= LONGEST
    for row in range(len(lp.basis)):
        state.whole_block[row] = int(np.rint(length * share(lp, row))) if plays(lp, row) else 0
        exact &= state.whole_block[row] > 0 or not plays(lp, row)
    if not exact:
        length = int(min(np.ceil(1.0 / least), LONGEST))
        state.whole_block[0] = -1
    state.block_length = length
    repeat_block(state)


@inline
def next_in_block(state: State) -> int:
    """Return the block's next arm: the cheapest payable one that it still owes a pull."""
    lp = state.program
    if state.block[0] < 0:
        state.block_left -= 1
        return track(state)
    if len(state.ledger.balance) > 1:
        ration_surplus(state)
    best, waiting, least = -1, -1, np.inf
    for row in range(len(lp.basis)):
        if state.block[row] > 0:
            waiting, cost = row, 0.0
            for resource in range(len(lp.basis) - 1):
                cost += lp.columns[lp.basis[row], resource]
            if cost < least and payable(state.ledger, lp.basis[row]):
                best, least = row, cost
    if best < 0:
        state.reason = SAVING
        return fund(state.ledger, lp.basis[waiting])
    state.reason = MIX
    state.block[best] -= 1
    state.block_left -= 1
    return lp.basis[best]
