"""The score that each arm would need to join a mix."""

import numpy as np

from bandit_pp.budgets.gaps import move_prices
from bandit_pp.budgets.mix import Mix
from bandit_pp.budgets.simplex import find_excesses, plays, reduced_cost, share
from bandit_pp.compiled.arrays import fill
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Ints, Struct, Vector, zeros


class Thresholds(Struct):
    """Where each arm stands against a mix."""

    levels: Vector  # By arm, the score at which it would join; its own score if it is in the mix.
    shares: Vector
    degenerate: Ints  # For each row of the basis, its column if that has no share; otherwise -1.


def new_thresholds(arms: int, resources: int) -> Thresholds:
    """Set up the thresholds of a problem of this size."""
    degenerate = zeros(resources + 1, dtype=np.int64)
    return Thresholds(levels=zeros(arms), shares=zeros(arms), degenerate=degenerate)


@internal
def _centre_prices(mix: Mix, out: Thresholds) -> None:
    """Average the gaps over extreme optimal prices.

    At a degenerate vertex, a solver's prices give some unplayed arm a gap of 0, and that arm would
    be explored for ever. Any optimal prices certify the mix, and central ones need the least
    exploration to do so.
    """
    lp, count = mix.simplex, 1
    for row in range(len(lp.basis)):
        out.degenerate[row] = lp.basis[row] if share(lp, row) == 0.0 else -1
    for column in out.degenerate:
        if column >= 0 and move_prices(lp, lp.columns[column]):
            count += 1
            for arm in mix.usable:
                lp.excesses[arm] -= reduced_cost(lp, arm)
    for arm in mix.usable:
        lp.excesses[arm] /= count


@inline
def find_thresholds(mix: Mix, out: Thresholds) -> None:
    """Find each usable arm's threshold and share, from the solved program."""
    lp, levels, shares, degenerate = mix.simplex, out.levels, out.shares, False
    find_excesses(lp)
    fill(shares, 0.0)
    for row in range(len(lp.basis)):
        degenerate |= share(lp, row) == 0.0
        if plays(lp, row):
            shares[lp.basis[row]] = share(lp, row)
    scores, excesses = lp.scores, lp.excesses
    if degenerate:
        _centre_prices(mix, out)
    for arm in range(len(levels)):
        short = (shares[arm] == 0.0) & (excesses[arm] < 0.0)
        levels[arm] = scores[arm] - (excesses[arm] if short else 0.0)
