"""Shares, prices and gaps of the allocation program, unique even where the optimum is not.

On a degenerate program many prices are optimal. Dual simplex pivots on the rows whose share is
zero walk through them, to the prices that make a chosen sum of gaps largest.
"""

import numpy as np

from bandit_pp.budgets.simplex import (
    CANCELLED,
    Simplex,
    factorise,
    find_feasible,
    gap,
    plays,
    price,
    share,
    solve,
    weight,
)
from bandit_pp.compiled.compiler import allocating, internal
from bandit_pp.compiled.structs import Cube, Ints, Matrix, Struct, Vector

INFEASIBLE, REGULAR, DEGENERATE = 0, 1, 2


class Solutions(Struct):
    """A batch of programs and their solutions. Each array's first axis is the batch."""

    net: Cube  # One matrix for all, or one for each.
    means: Matrix
    errors: Matrix
    hint: Ints  # The arms in a solver's answer, from which the first basis is built.
    status: Ints
    value: Vector
    shares: Matrix
    prices: Matrix
    reduced: Matrix  # The gaps at ``prices``.
    gaps: Matrix  # The largest gaps over all optimal prices.
    slack: Matrix  # The error within which each gap is known.


@internal
def move_prices(lp: Simplex, direction: Vector) -> bool:
    """Move to the optimal prices that value ``direction`` most; False if there is no limit."""
    for _ in range(1_000_000):
        row = -1
        for i in range(len(lp.basis)):
            if (
                share(lp, i) == 0.0
                and weight(lp, i, direction) > 0.0
                and (row < 0 or lp.basis[i] < lp.basis[row])
            ):
                row = i
        if row < 0:
            return True
        best, least = -1, np.inf
        for column in range(len(lp.scores) - 1):
            slope = weight(lp, row, lp.columns[column])
            if slope < 0.0 and lp.allowed[column]:
                ratio = max(gap(lp, column)[0], 0.0) / -slope
                if ratio < least * (1 - CANCELLED):
                    best, least = column, ratio
        if best < 0:
            return False
        lp.basis[row] = best
        factorise(lp)
        price(lp)
    raise ArithmeticError("The optimal prices did not settle. Check the costs' precision.")


@internal
def _load(lp: Simplex, batch: Solutions, point: int, warm: bool) -> bool:
    if not warm or len(batch.net) > 1:
        net = batch.net[point % len(batch.net)]
        for arm in range(lp.arms):
            lp.allowed[arm] = batch.hint[arm]
            for resource in range(net.shape[1]):
                lp.columns[arm, resource] = net[arm, resource]
        found = find_feasible(lp)
        for arm in range(lp.arms):
            lp.allowed[arm] = 1
        if not (found or find_feasible(lp)):
            return False
    for arm in range(lp.arms):
        lp.scores[arm], lp.errors[arm] = batch.means[point, arm], batch.errors[point, arm]
    batch.value[point] = solve(lp)
    return True


@internal
def _is_twin(lp: Simplex, arm: int, other: int) -> bool:
    same = lp.allowed[arm] == 1
    for resource in range(len(lp.basis) - 1):
        same &= lp.columns[arm, resource] == lp.columns[other, resource]
    return same


@internal
def _settle_shares(lp: Simplex, batch: Solutions, point: int) -> None:
    """Among optimal mixes take the thriftiest, and split evenly between interchangeable arms."""
    resources, shares = len(lp.basis) - 1, batch.shares[point]
    for column in range(len(lp.scores) - 1):
        lp.allowed[column] = gap(lp, column)[0] <= 0.0
    for arm in range(lp.arms):
        lp.scores[arm] = lp.errors[arm] = shares[arm] = 0.0
        for resource in range(resources):
            lp.scores[arm] -= np.exp(lp.columns[arm, resource] + np.sin(resource + 1.0))
    solve(lp)
    for i in range(resources + 1):
        if plays(lp, i):
            twins = 0
            for arm in range(lp.arms):
                twins += _is_twin(lp, arm, lp.basis[i])
            for arm in range(lp.arms):
                if _is_twin(lp, arm, lp.basis[i]):
                    shares[arm] = share(lp, i) / twins
    for column in range(len(lp.scores) - 1):
        lp.allowed[column] = 1
    for arm in range(lp.arms):
        lp.scores[arm], lp.errors[arm] = batch.means[point, arm], batch.errors[point, arm]
    price(lp)


@internal
def _largest(lp: Simplex, column: int) -> tuple[float, float]:
    if not move_prices(lp, lp.columns[column]):
        return np.inf, 0.0
    size, error = gap(lp, column)
    return max(size, 0.0), error


@allocating
def solve_each(lp: Simplex, batch: Solutions) -> None:
    """Solve every program in the batch. Of many optimal prices, report the lowest."""
    resources = len(lp.basis) - 1
    downward, errors = np.zeros(resources + 1), np.zeros(resources)
    for resource in range(resources):
        downward[resource] = -np.exp(np.sin(resource + 1.0))  # Unequal, so one vertex wins.
    warm = False
    for point in range(len(batch.means)):
        warm = _load(lp, batch, point, warm)
        batch.status[point] = REGULAR if warm else INFEASIBLE
        if not warm:
            continue
        _settle_shares(lp, batch, point)
        move_prices(lp, downward)
        for resource in range(resources):
            size, errors[resource] = gap(lp, lp.arms + resource)
            batch.prices[point, resource] = max(size, 0.0)
        for arm in range(lp.arms):
            batch.reduced[point, arm] = max(gap(lp, arm)[0], 0.0)
        for resource in range(resources):
            size, error = _largest(lp, lp.arms + resource)
            if size > batch.prices[point, resource] + error + errors[resource]:
                batch.status[point] = DEGENERATE
        for arm in range(lp.arms):
            batch.gaps[point, arm], batch.slack[point, arm] = _largest(lp, arm)


@allocating
def costliest_gaps(lp: Simplex, batch: Solutions, weights: Matrix, out: Matrix) -> None:
    """On degenerate programs, find the gaps at the prices that maximise their weighted sum."""
    direction = np.zeros(len(lp.basis))
    for point in range(len(batch.means)):
        if batch.status[point] != DEGENERATE:
            continue
        _load(lp, batch, point, False)
        for k in range(len(direction)):
            direction[k] = 0.0
            for arm in range(lp.arms):
                direction[k] += weights[point, arm] * lp.columns[arm, k]
        move_prices(lp, direction)
        for arm in range(lp.arms):
            out[point, arm] = max(gap(lp, arm)[0], 0.0)
