"""Shares, prices and gaps of the allocation program, unique even where the optimum is not.

On a degenerate program many dual prices are optimal. Dual simplex pivots on the rows whose share is
zero move among them, to the prices that maximise a chosen sum of gaps (reduced costs).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bandit_pp.budgets.shortcut import NO_SHORTCUT, Shortcut, new_shortcut
from bandit_pp.budgets.simplex import (
    CANCELLED,
    Simplex,
    factorise,
    find_feasible,
    gap,
    new_simplex,
    plays,
    price,
    set_cost,
    share,
    solve,
    weight,
)
from bandit_pp.compiled.compiler import allocating, compile_for, inline, internal, kernel
from bandit_pp.compiled.control import Control
from bandit_pp.compiled.structs import Cube, Ints, Matrix, Struct, Vector
from bandit_pp.execution.threads import stoppably

INFEASIBLE, REGULAR, DEGENERATE = 0, 1, 2
_LARGE = 500  # The shortcut saves time once arms times resources reaches this.
_LONG = 10_000  # The same product over a whole batch, from which the work can take a second.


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


@inline
def _dual_ratio_test(lp: Simplex, row: int) -> int:
    """The dual ratio test: the column that enters if ``row`` leaves; -1 if there is none."""
    best, least = -1, np.inf
    for column in range(len(lp.scores) - 1):
        slope = weight(lp, row, lp.columns[column])
        if slope < 0.0 and lp.allowed[column]:
            ratio = max(gap(lp, column)[0], 0.0) / -slope
            if ratio < least * (1 - CANCELLED):
                best, least = column, ratio
    return best


@internal
def move_prices(lp: Simplex, direction: Vector) -> bool:
    """Pivot to the optimal prices that maximise ``prices @ direction``; False if unbounded."""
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
        best = _dual_ratio_test(lp, row)
        if best < 0:
            return False
        lp.basis[row] = best
        factorise(lp)
        price(lp)
    raise ArithmeticError("The optimal prices did not settle. Check the costs' precision.")


@internal
def _move_prices_fast(lp: Simplex, shortcut: Shortcut, direction: Vector) -> bool:
    """:func:`move_prices`, after the shortcut's faster pivots if the program has a shortcut."""
    shortcut.approach(lp, direction)
    unbounded_row = shortcut.unbounded_row
    if (
        unbounded_row >= 0
        and weight(lp, unbounded_row, direction) > 0.0
        and _dual_ratio_test(lp, unbounded_row) < 0
    ):
        return False
    return move_prices(lp, direction)


@internal
def _start_at_best(lp: Simplex) -> None:
    """Start from the best arm alone, whatever it costs. That basis is dual feasible."""
    last, best = len(lp.basis) - 1, 0
    for arm in range(lp.arms):
        best = arm if lp.scores[arm] > lp.scores[best] else best
    for row in range(last):
        lp.basis[row] = lp.arms + row
    lp.basis[last] = best
    factorise(lp)
    price(lp)


@inline
def _least_share(lp: Simplex) -> float:
    least = np.inf
    for row in range(len(lp.basis)):
        least = min(least, share(lp, row))
    return least


@kernel
def _find_basis(lp: Simplex, shortcut: Shortcut, hint: Ints) -> bool:
    """Find a feasible basis, if there is one. It may overwrite the scores."""
    if len(shortcut.start):  # By the dual simplex, which a degenerate optimum does not stall.
        _start_at_best(lp)
        shortcut.solving = 1
        shortcut.approach(lp, lp.columns[len(lp.columns) - 1])
        shortcut.solving = 0
        if _least_share(lp) >= 0.0:
            return True
        if (
            shortcut.unbounded_row >= 0
            and share(lp, shortcut.unbounded_row) < 0.0
            and _dual_ratio_test(lp, shortcut.unbounded_row) < 0
        ):
            return False
    for arm in range(len(hint)):
        lp.allowed[arm] = hint[arm]
    found = find_feasible(lp)
    for arm in range(len(hint)):
        lp.allowed[arm] = 1
    return found or find_feasible(lp)


@inline
def _load_means(lp: Simplex, batch: Solutions, point: int) -> None:
    for arm in range(lp.arms):
        lp.scores[arm], lp.errors[arm] = batch.means[point, arm], batch.errors[point, arm]


@internal
def _load(lp: Simplex, shortcut: Shortcut, batch: Solutions, point: int, warm: bool) -> bool:
    if not warm or len(batch.net) > 1 or (len(shortcut.start) > 0 and _least_share(lp) == 0.0):
        net = batch.net[point % len(batch.net)]
        for arm in range(lp.arms):
            for resource in range(net.shape[1]):
                set_cost(lp, arm, resource, net[arm, resource])
        _load_means(lp, batch, point)
        if not _find_basis(lp, shortcut, batch.hint):
            return False
    _load_means(lp, batch, point)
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
    """Among optimal mixes take the most frugal, and split evenly between interchangeable arms."""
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
    _load_means(lp, batch, point)
    price(lp)


@internal
def _largest(lp: Simplex, shortcut: Shortcut, column: int) -> tuple[float, float]:
    if not _move_prices_fast(lp, shortcut, lp.columns[column]):
        return np.inf, 0.0
    size, error = gap(lp, column)
    return max(size, 0.0), error


@allocating
def solve_each(lp: Simplex, shortcut: Shortcut, batch: Solutions) -> None:
    """Solve every program in the batch. Of many optimal prices, report the lowest."""
    resources = len(lp.basis) - 1
    downward, errors = np.zeros(resources + 1), np.zeros(resources)
    for resource in range(resources):
        downward[resource] = -np.exp(np.sin(resource + 1.0))  # Unequal, so one vertex wins.
    warm = False
    for point in range(len(batch.means)):
        warm = _load(lp, shortcut, batch, point, warm)
        batch.status[point] = REGULAR if warm else INFEASIBLE
        if not warm:
            continue
        _settle_shares(lp, batch, point)
        _move_prices_fast(lp, shortcut, downward)
        for resource in range(resources):
            size, errors[resource] = gap(lp, lp.arms + resource)
            batch.prices[point, resource] = max(size, 0.0)
        for arm in range(lp.arms):
            batch.reduced[point, arm] = max(gap(lp, arm)[0], 0.0)
        for resource in range(resources):
            size, error = _largest(lp, shortcut, lp.arms + resource)
            if size > batch.prices[point, resource] + error + errors[resource]:
                batch.status[point] = DEGENERATE
        for arm in range(lp.arms):
            batch.gaps[point, arm], batch.slack[point, arm] = _largest(lp, shortcut, arm)


@allocating
def costliest_gaps(
    lp: Simplex, shortcut: Shortcut, batch: Solutions, weights: Matrix, out: Matrix
) -> None:
    """On degenerate programs, find the gaps at the prices that maximise their weighted sum."""
    direction = np.zeros(len(lp.basis))
    for point in range(len(batch.means)):
        if batch.status[point] != DEGENERATE:
            continue
        _load(lp, shortcut, batch, point, False)
        for k in range(len(direction)):
            direction[k] = 0.0
            for arm in range(lp.arms):
                direction[k] += weights[point, arm] * lp.columns[arm, k]
        _move_prices_fast(lp, shortcut, direction)
        for arm in range(lp.arms):
            out[point, arm] = max(gap(lp, arm)[0], 0.0)


@kernel
def _largest_shares(lp: Simplex, shortcut: Shortcut, reach: Vector) -> None:
    lp.scores[len(reach)] = 1.0
    _start_at_best(lp)
    for arm in range(len(reach)):
        if reach[arm] < 1.0:
            reach[arm] = 1.0 / _largest(lp, shortcut, arm)[0]


def run(search: Callable[..., Any], net: Matrix, *arguments: Any, points: int = 1) -> Any:
    """Call one of the kernels above on a fresh program, so that Ctrl-C stops it if it is long."""
    lp = new_simplex(net)
    shortcut = new_shortcut(lp) if net.size >= _LARGE else NO_SHORTCUT
    if points * (net.size + len(net)) < _LONG:
        return search(lp, shortcut, *arguments)

    def task(control: Control) -> Any:
        lp.control = control
        return search(lp, shortcut, *arguments)

    compile_for(search, lp, shortcut, *arguments)
    return stoppably(task)


def is_feasible(net: Matrix) -> bool:
    """Whether some mix of arms with these net costs keeps to the budget."""
    self_financing = bool((net <= 0).all(axis=1).any())
    return self_financing or run(_find_basis, net, np.ones(len(net), np.int64))


def largest_shares(net: Matrix) -> Vector:
    """The largest share that each arm has in a feasible mix.

    Add an arm of net cost 0 and reward 1, and give all others reward 0. Another arm's largest gap
    is then 1 plus the fewest pulls needed to finance one pull of it, which is the inverse of its
    largest share.
    """
    reach = np.asarray((net <= 0).all(axis=1), float)
    if not reach.all():
        run(_largest_shares, np.vstack([net, 0 * net[0]]), reach)
    return reach
