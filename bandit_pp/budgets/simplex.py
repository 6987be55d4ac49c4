r"""The allocation program, solved by a revised simplex method that restarts from its last basis.

Maximise :math:`\sum_j s_j x_j` over shares :math:`x \ge 0` with :math:`\sum_j x_j = 1` and
:math:`\sum_j (c_{jl} - C_l) x_j \le 0` for each resource. Costs never change within a problem,
so a basis stays feasible when the scores :math:`s` move, and most solves need no pivot.

Every tolerance is relative to the terms of the sum that it judges, so none depends on units.
"""

from collections.abc import Callable

import numpy as np

from bandit_pp.budgets.shortlist import (
    Shortlist,
    clear,
    new_shortlist,
    note_cost,
    price_listed,
    refill,
    suggest,
)
from bandit_pp.compiled.arrays import copy, fill, first_ranked, highest, larger
from bandit_pp.compiled.compiler import inline, internal, kernel
from bandit_pp.compiled.control import UNWATCHED, Control
from bandit_pp.compiled.structs import IntMatrix, Ints, Matrix, Struct, Vector, zeros

CANCELLED = 1e-12  # A sum this much smaller than its terms is zero.
ROUNDING = 4e-16
_FEW_ROWS = 8
_MANY_ARMS = 24  # From here on, all arms are priced in one vectorised loop.


class Simplex(Struct):
    """Columns are the arms, one slack for each resource, and an artificial arm of net cost 0."""

    arms: int
    columns: Matrix  # (column, row): net costs, then 1 for an arm.
    by_row: Matrix  # The same, transposed.
    scores: Vector
    errors: Vector  # How far each score may be off, beyond rounding.
    allowed: Ints
    rank: Ints  # Breaks ties between columns.
    basis: Ints
    inverse: Matrix  # Its last column holds the basic shares.
    work: Matrix
    prices: Vector  # Resource prices, then the value less ``origin``.
    origin: float
    weights: Vector  # The last column given to ``gap``, expressed in the basis.
    excesses: Vector  # Working memory, by arm: minus its reduced cost,
    net_scores: Vector  # and its score less the price of all but three resources.
    shortlist: Shortlist
    control: Control  # Its stop flag ends any search at the next pivot.

    optimise: Callable[[], float]


def new_simplex(net: Matrix) -> Simplex:
    """Set up the program for net costs of shape (arm, resource)."""
    arms, resources = net.shape
    size, rows = arms + resources + 1, resources + 1
    columns = zeros(size, rows)
    columns[:arms, :resources], columns[:arms, resources], columns[arms:] = net, 1, np.eye(rows)
    allowed, rank = zeros(size, dtype=np.int64), zeros(size, dtype=np.int64)
    allowed[:-1], rank[:-1], rank[-1] = 1, range(size - 1), -1
    by_row = zeros(rows, size)
    by_row[:] = columns.T
    return Simplex(
        arms=arms,
        columns=columns,
        by_row=by_row,
        excesses=zeros(arms),
        net_scores=zeros(arms),
        shortlist=new_shortlist(columns, arms, resources),
        scores=zeros(size),
        errors=zeros(size),
        allowed=allowed,
        rank=rank,
        basis=zeros(rows, dtype=np.int64),
        inverse=zeros(rows, rows),
        work=zeros(rows, rows),
        prices=zeros(rows),
        weights=zeros(rows),
        control=UNWATCHED,
        optimise=_optimise,
    )


@inline
def set_cost(lp: Simplex, arm: int, resource: int, cost: float) -> None:
    """Change one net cost."""
    lp.columns[arm, resource] = lp.by_row[resource, arm] = cost
    note_cost(lp.shortlist, arm, resource)


@inline
def _minus(a: float, b: float) -> float:
    return 0.0 if abs(a - b) <= CANCELLED * abs(a) else a - b


@internal
def _drop_rounding(lp: Simplex) -> None:
    """Zero the inverse's entries that are only rounding error, built up over several steps."""
    inverse, tops = lp.inverse, lp.work[0]
    fill(tops, 0.0)
    for i in range(len(inverse)):
        for k in range(len(tops)):
            tops[k] = max(tops[k], abs(inverse[i, k]))
    for i in range(len(inverse)):
        top = 0.0
        for k in range(len(tops)):
            top = max(top, abs(inverse[i, k]))
        for k in range(len(tops)):
            if abs(inverse[i, k]) <= CANCELLED * min(top, tops[k]):
                inverse[i, k] = 0.0


@internal
def factorise(lp: Simplex) -> bool:
    """Invert the basis afresh, so that no error builds up over pivots. False if it is singular."""
    if lp.control.stop:
        raise InterruptedError("The allocation program was stopped.")
    work, inverse, rows = lp.work, lp.inverse, len(lp.basis)
    for i in range(rows):
        for k in range(rows):
            work[i, k] = lp.columns[lp.basis[k], i]
            inverse[i, k] = 1.0 if i == k else 0.0
    for i in range(rows):
        top = i
        for k in range(i + 1, rows):
            if abs(work[k, i]) > abs(work[top, i]):
                top = k
        if work[top, i] == 0.0:
            return False
        scale = 1.0 / work[top, i]
        for k in range(rows):
            work[top, k], work[i, k] = work[i, k], work[top, k] * scale
            inverse[top, k], inverse[i, k] = inverse[i, k], inverse[top, k] * scale
        for other in range(rows):
            factor = work[other, i]
            if other != i and factor != 0.0:
                for k in range(rows):
                    work[other, k] = _minus(work[other, k], factor * work[i, k])
                    inverse[other, k] = _minus(inverse[other, k], factor * inverse[i, k])
    if rows > _FEW_ROWS:
        _drop_rounding(lp)
    return True


@inline
def share(lp: Simplex, row: int) -> float:
    """The value of the basic column in ``row``."""
    return lp.inverse[row, len(lp.basis) - 1]


@inline
def plays(lp: Simplex, row: int) -> bool:
    """Whether ``row`` holds an arm with a positive share."""
    return lp.basis[row] < lp.arms and share(lp, row) > 0.0


@inline
def is_basic(lp: Simplex, column: int) -> bool:
    """Whether a column is in the basis."""
    found = False
    for row in range(len(lp.basis)):
        found |= lp.basis[row] == column
    return found


@inline
def in_mix(lp: Simplex, arm: int) -> bool:
    """Whether an arm has a positive share."""
    found = False
    for row in range(len(lp.basis)):
        found |= lp.basis[row] == arm and plays(lp, row)
    return found


@inline
def weight(lp: Simplex, row: int, column: Vector) -> float:
    """One coordinate of ``column`` in the basis."""
    total = size = 0.0
    for k in range(len(column)):
        term = lp.inverse[row, k] * column[k]
        total += term
        size += abs(term)
    return 0.0 if abs(total) <= CANCELLED * size else total


@inline
def price(lp: Simplex) -> None:
    """Compute the dual prices. Scores are measured from a basic arm's, which saves digits."""
    basis, prices = lp.basis, lp.prices
    for i in range(len(basis)):
        prices[i] = 0.0
        if basis[i] < lp.arms:
            lp.origin = lp.scores[basis[i]]
    for i in range(len(basis)):
        if basis[i] < lp.arms:
            score = lp.scores[basis[i]] - lp.origin
            for k in range(len(basis)):
                prices[k] += score * lp.inverse[i, k]


@inline
def reduced_cost(lp: Simplex, column: int) -> float:
    """The gap of a column at the current prices, with no allowance for rounding."""
    total = lp.origin - lp.scores[column] if column < lp.arms else 0.0
    for k in range(len(lp.prices)):
        total += lp.prices[k] * lp.columns[column, k]
    return total


@internal
def _price_arms(lp: Simplex, scores: Vector) -> float:
    """Fill in ``lp.excesses``, charging for the first three resources. Returns the highest."""
    last, out, top = len(lp.prices) - 1, lp.excesses, -np.inf
    first, second, third = lp.by_row[0], lp.by_row[min(1, last)], lp.by_row[min(2, last)]
    a = lp.prices[0] if last > 0 else 0.0
    b = lp.prices[1] if last > 1 else 0.0
    c = lp.prices[2] if last > 2 else 0.0
    origin, value = lp.origin, lp.prices[last]
    if last == 1:  # The usual case takes half the time.
        for arm in range(len(out)):
            excess = scores[arm] - origin - a * first[arm] - value
            out[arm], top = excess, larger(top, excess)
        return top
    for arm in range(len(out)):
        excess = scores[arm] - origin - a * first[arm] - b * second[arm] - c * third[arm] - value
        out[arm], top = excess, larger(top, excess)
    return top


@inline
def find_excesses(lp: Simplex) -> float:
    """Fill in ``lp.excesses`` at the current prices, and return the highest."""
    if lp.arms < _MANY_ARMS:
        for arm in range(lp.arms):
            lp.excesses[arm] = -reduced_cost(lp, arm)
        return highest(lp.excesses)
    if len(lp.prices) <= 4:
        return _price_arms(lp, lp.scores)
    net = lp.net_scores
    copy(lp.scores[: lp.arms], net)
    for resource in range(3, len(lp.prices) - 1):
        costs, unit = lp.by_row[resource], lp.prices[resource]
        for arm in range(len(net)):
            net[arm] -= unit * costs[arm]
    return _price_arms(lp, net)


@internal
def gap(lp: Simplex, column: int) -> tuple[float, float]:
    """The gap of a column, exactly 0 for a tie, and the error within which it is known."""
    own = lp.scores[column] if column < lp.arms else lp.origin
    total, error = 0.0, lp.errors[column] + ROUNDING * abs(lp.scores[column])
    for i in range(len(lp.basis)):
        lp.weights[i] = weight(lp, i, lp.columns[column])
        if lp.basis[i] < lp.arms:
            score = lp.scores[lp.basis[i]]
            total += lp.weights[i] * (score - own)
            doubt = lp.errors[lp.basis[i]] + ROUNDING * (abs(score) + 32 * abs(score - own))
            error += abs(lp.weights[i]) * doubt
    return (0.0 if abs(total) <= error else total), error


@inline
def _leaving(lp: Simplex) -> int:
    best, least = -1, np.inf
    for i in range(len(lp.basis)):
        if lp.weights[i] > 0.0:
            ratio = share(lp, i) / lp.weights[i]
            if ratio < least * (1 - CANCELLED) or (
                ratio <= least * (1 + CANCELLED) and lp.rank[lp.basis[i]] < lp.rank[lp.basis[best]]
            ):
                best, least = i, ratio
    return best


@inline
def _entering_from_shortlist(lp: Simplex) -> int:
    shortlist = lp.shortlist
    price_listed(shortlist, lp.scores, lp.origin, lp.prices, lp.basis)
    listed, excesses = shortlist.arms[: shortlist.joined], shortlist.excesses[: shortlist.joined]
    best, top = -1, highest(excesses)
    for place in range(len(listed) if top > 0.0 else 0):
        arm = listed[place]
        if excesses[place] == top and lp.allowed[arm]:
            best = arm if best < 0 or lp.rank[arm] < lp.rank[best] else best
    return best


@internal
def _entering_among_many(lp: Simplex) -> int:
    kept, excesses, best = lp.work[0], lp.excesses, _entering_from_shortlist(lp)
    if best >= 0:
        return best
    for row in range(len(lp.basis)):  # Rounding must not make a basic arm look better than itself.
        kept[row], lp.scores[lp.basis[row]] = lp.scores[lp.basis[row]], -np.inf
    top = find_excesses(lp)
    for row in range(len(lp.basis)):
        lp.scores[lp.basis[row]] = kept[row]
    best = first_ranked(excesses, top, lp.rank) if top > 0.0 else -1
    if best >= 0 and not lp.allowed[best]:
        for arm in range(len(excesses)):
            excesses[arm] = excesses[arm] if lp.allowed[arm] else 0.0
        top = highest(excesses)
        best = first_ranked(excesses, top, lp.rank) if top > 0.0 else -1
    if best >= 0 and lp.shortlist.enabled:
        refill(lp.shortlist, excesses, top, lp.rank)
    for column in range(lp.arms, len(lp.scores) - 1):
        excess = -reduced_cost(lp, column)
        if excess > max(top, 0.0) and lp.allowed[column] and not is_basic(lp, column):
            best, top = column, excess
    return best


@inline
def _entering(lp: Simplex, careful: bool, by_rank: bool) -> int:
    """The column with the most negative gap, or by Bland's rule the first with one; or -1."""
    if lp.arms >= _MANY_ARMS and not (careful or by_rank):
        return _entering_among_many(lp)
    best, least = -1, 0.0
    for column in range(len(lp.scores) - 1):
        cost = gap(lp, column)[0] if careful else reduced_cost(lp, column)
        if cost < 0.0 and lp.allowed[column] and not is_basic(lp, column):
            cost = -1.0 if by_rank else cost
            if cost < least or (cost == least and lp.rank[column] < lp.rank[best]):
                best, least = column, cost
    return best


@inline
def _pivot(lp: Simplex, column: int) -> None:
    """Bring in the column that was last given to ``gap``."""
    row = _leaving(lp)
    if lp.basis[row] < lp.arms:
        suggest(lp.shortlist, lp.basis[row])
    lp.basis[row] = column
    factorise(lp)


@internal
def improve(lp: Simplex) -> None:
    """Make one pivot if the shortlist offers it, without a pass over all arms."""
    price(lp)
    column = _entering_from_shortlist(lp)
    if column >= 0 and gap(lp, column)[0] < 0.0:
        _pivot(lp, column)


@inline
def solve(lp: Simplex) -> float:
    """Solve the program. Through a method, the solver is not compiled again into each caller."""
    return lp.optimise()


@internal
def _optimise(lp: Simplex) -> float:
    """Pivot to an optimal basis and return the value. Uses Bland's rule if pivots may cycle."""
    careful = False
    for step in range(1_000_000):
        price(lp)
        column = _entering(lp, careful, step > 8 * len(lp.basis))
        if column < 0:
            return lp.origin + lp.prices[len(lp.basis) - 1]
        if gap(lp, column)[0] >= 0.0:
            careful = True  # The best column only ties; judge each one against its own error.
            continue
        _pivot(lp, column)
    raise ArithmeticError("The allocation program did not settle. Check the costs' precision.")


@kernel
def find_feasible(lp: Simplex) -> bool:
    """Find a feasible basis among the allowed columns, if there is one. Overwrites the scores."""
    artificial = len(lp.scores) - 1
    clear(lp.shortlist)  # So that no run depends on the one before.
    for i in range(len(lp.basis)):
        lp.basis[i] = lp.arms + i
    for column in range(artificial):
        lp.scores[column] = 1.0 if column < lp.arms else 0.0
        lp.errors[column] = 0.0
    factorise(lp)
    last = len(lp.basis) - 1
    while lp.basis[last] == artificial:  # Bland's rule, to lower the artificial arm's share.
        column = 0
        while column < artificial and not (
            lp.allowed[column] and weight(lp, last, lp.columns[column]) > 0.0
        ):
            column += 1
        if column == artificial:
            return False
        gap(lp, column)
        lp.basis[_leaving(lp)] = column
        factorise(lp)
    return True


@kernel
def basic_values(lp: Simplex, bases: IntMatrix, out: Matrix) -> None:
    """Solve for the shares of each basis. A singular one gives NaN."""
    for k in range(len(bases)):
        for i in range(len(lp.basis)):
            lp.basis[i] = bases[k, i]
        regular = factorise(lp)
        for i in range(len(lp.basis)):
            out[k, i] = share(lp, i) if regular else np.nan
