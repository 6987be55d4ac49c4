"""Self-financing blocks: whole numbers of pulls in the proportions of a mix."""

import math

import numpy as np

from bandit_pp.budgets.ledger import fund, payable
from bandit_pp.budgets.mix import Choice, Mix, ration_surplus, track
from bandit_pp.budgets.simplex import plays, share
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Ints, Struct, Vector, zeros

LONGEST = 64  # Where exact proportions need more pulls, a short block carries its surplus over.


class Schedule(Struct):
    """The block being played. Arrays run over the rows of the mix's basis."""

    mix: Mix
    exact: int  # 1 if ``counts`` match the mix's shares exactly; otherwise ``track`` chooses.
    arms: Ints
    costs: Vector  # Each arm's net costs, summed over the resources.
    counts: Ints  # Pulls in the whole block.
    owed: Ints  # Pulls still to come in this block.
    length: int
    left: int  # Pulls until the block ends.


def new_schedule(mix: Mix) -> Schedule:
    """Set up the blocks of a mix."""
    rows = len(mix.simplex.basis)
    whole = {name: zeros(rows, dtype=np.int64) for name in ("arms", "counts", "owed")}
    return Schedule(mix=mix, costs=zeros(rows), **whole)


@inline
def _denominator(value: float) -> int:
    """The denominator of ``value``, by continued fractions; above LONGEST if none is that small."""
    before, current, rest = 0, 1, value - np.floor(value)
    while current <= LONGEST and abs(current * value - np.rint(current * value)) > 1e-11:
        whole = min(np.floor(1.0 / rest + 1e-9), 2.0 * LONGEST)
        before, current, rest = current, int(whole) * current + before, 1.0 / rest - whole
    return current


@inline
def repeat_block(block: Schedule) -> None:
    """Start the last block again."""
    for row in range(len(block.owed)):
        block.owed[row] = block.counts[row]
    block.left = block.length


@internal
def plan_block(block: Schedule) -> None:
    """Start a block for the current mix."""
    lp, length, least = block.mix.simplex, 1, 1.0
    for row in range(len(lp.basis)):
        if plays(lp, row):
            least = min(least, share(lp, row))
            if length <= LONGEST:
                parts = _denominator(share(lp, row))
                length *= parts // math.gcd(length, parts)
    exact = length <= LONGEST
    for row in range(len(lp.basis)):
        block.counts[row] = int(np.rint(length * share(lp, row))) if plays(lp, row) else 0
        exact &= block.counts[row] > 0 or not plays(lp, row)
        block.arms[row], block.costs[row] = lp.basis[row], 0.0
        for resource in range(len(lp.basis) - 1):
            block.costs[row] += lp.columns[lp.basis[row], resource]
    block.exact = exact
    block.length = length if exact else int(min(np.ceil(1.0 / least), LONGEST))
    repeat_block(block)


@inline
def next_in_block(block: Schedule) -> Choice:
    """Choose the block's next arm: the cheapest payable one that it still owes a pull."""
    mix, ledger = block.mix, block.mix.ledger
    if not block.exact:
        block.left -= 1
        return track(mix)
    if len(ledger.balance) > 1:
        ration_surplus(mix)
    best, waiting, least = -1, -1, np.inf
    for row in range(len(block.owed)):
        if block.owed[row] > 0:
            waiting = row
            if block.costs[row] < least and payable(ledger, block.arms[row]):
                best, least = row, block.costs[row]
    if best < 0:
        return fund(ledger, block.arms[waiting]), True
    block.owed[best] -= 1
    block.left -= 1
    return block.arms[best], False
