"""Fast dual simplex pivots for large programs, which give the exact pivots a starting basis.

The pivots of :mod:`~bandit_pp.budgets.gaps` judge every sum against its own rounding error, and
invert each basis afresh. The pivots here take the steepest edge, update the inverse, and look only
at a working set: the columns that have been seen to limit the prices. The basis that they reach is
kept only if no column at all has a negative gap there, so they change the time and not the answer.
"""

from collections.abc import Callable

import numpy as np

from bandit_pp.budgets.simplex import CANCELLED, Simplex, factorise, gap, price, share
from bandit_pp.compiled.arrays import dot
from bandit_pp.compiled.compiler import inline, internal, reordering
from bandit_pp.compiled.structs import Ints, Struct, Vector, vectors, zeros

_NEGLIGIBLE = 1e-9  # Of a slope or a gain, along an edge of unit length.


class Shortcut(Struct):
    """The working set: the columns that have limited the prices so far. Most never do."""

    count: int
    watched: Ints  # The first ``count`` entries are those columns,
    gaps: Vector  # with their gaps,
    slopes: Vector  # and how fast those change along the current edge.
    is_watched: Ints  # By column.
    deficits: Vector  # By column: how far its gap is below 0.
    start: Ints  # The basis to fall back on.
    solving: int  # 1 while seeking a feasible basis, when the direction is ignored.
    unbounded_row: int  # The row of an unbounded edge that the last walk met, or -1.

    approach: Callable[[Simplex, Vector], None]  # Unset for small programs, which never compile it.


@inline
def _rough_gap(lp: Simplex, column: int) -> float:
    own = lp.origin - lp.scores[column] if column < lp.arms else 0.0
    return own + dot(lp.prices, lp.columns[column])


@reordering
def _size(lp: Simplex, column: int) -> float:
    """The size of the terms that a column's gap sums."""
    size = 0.0
    for k in range(len(lp.prices)):
        size += abs(lp.prices[k] * lp.columns[column, k])
    return size


@inline
def _perturbed_gap(lp: Simplex, column: int) -> float:
    """A gap plus a tiny perturbation that differs by column, so that ties cannot stall pivots."""
    trace = (1e-14 * _size(lp, column) + 1e-200) * (1.0 + column * 0.618033988749895 % 1.0)
    return max(_rough_gap(lp, column), 0.0) + trace


@inline
def _watch(shortcut: Shortcut, column: int) -> None:
    shortcut.watched[shortcut.count], shortcut.is_watched[column] = column, 1
    shortcut.count += 1


@internal
def _steepest(lp: Simplex, shortcut: Shortcut, direction: Vector) -> int:
    """The leaving row by the steepest-edge rule, or -1 if no row improves the objective."""
    best, most = -1, _NEGLIGIBLE**2 * dot(direction, direction)
    for row in range(len(lp.basis)):
        gain = -share(lp, row)
        if not shortcut.solving:
            gain = dot(lp.inverse[row], direction) if gain == 0.0 else 0.0
        if gain > 0.0:
            steepness = gain**2 / dot(lp.inverse[row], lp.inverse[row])
            if steepness > most:
                best, most = row, steepness
    return best


@internal
def _ratio_test(lp: Simplex, shortcut: Shortcut, row: int) -> int:
    """The ratio test: the entering column's place in the working set; -1 if there is none."""
    edge, best, least = lp.inverse[row], -1, np.inf
    flat = -_NEGLIGIBLE * np.sqrt(dot(edge, edge))
    for place in range(shortcut.count):
        shortcut.slopes[place] = dot(edge, lp.columns[shortcut.watched[place]])
    for place in range(shortcut.count):
        slope = shortcut.slopes[place]
        if (slope < flat) & (shortcut.gaps[place] < -slope * least):
            best, least = place, shortcut.gaps[place] / -slope
    if best < 0:
        for column in range(len(shortcut.is_watched)):
            slope = 0.0 if shortcut.is_watched[column] else dot(edge, lp.columns[column])
            if slope < flat:
                best, flat = column, slope
        if best >= 0:
            price(lp)
            shortcut.gaps[shortcut.count], shortcut.slopes[shortcut.count] = (
                _perturbed_gap(lp, best),
                flat,
            )
            _watch(shortcut, best)
            return shortcut.count - 1
    return best


@internal
def _pivot(lp: Simplex, row: int, column: int) -> None:
    edge = lp.inverse[row]
    scale = 1.0 / dot(edge, lp.columns[column])
    for k in range(len(edge)):
        edge[k] *= scale
    for i in range(len(edge)):
        if i != row:
            other = lp.inverse[i]
            factor = dot(other, lp.columns[column])
            for k in range(len(edge)):
                other[k] -= factor * edge[k]
    lp.basis[row] = column


@internal
def _walk(lp: Simplex, shortcut: Shortcut, direction: Vector) -> int:
    """Pivot among the watched columns. Returns the row of an unbounded edge, or -1."""
    for place in range(shortcut.count):
        shortcut.gaps[place] = _perturbed_gap(lp, shortcut.watched[place])
    for _ in range(50 * len(lp.basis)):
        row = _steepest(lp, shortcut, direction)
        first = _ratio_test(lp, shortcut, row) if row >= 0 else -1
        if first < 0:
            return row
        length = shortcut.gaps[first] / -shortcut.slopes[first]
        for place in range(shortcut.count):  # What rounding takes below 0 must not become a tie.
            shortcut.gaps[place] = abs(shortcut.gaps[place] + length * shortcut.slopes[place])
        _pivot(lp, row, shortcut.watched[first])
    return -1


@inline
def _deficit(lp: Simplex, shortcut: Shortcut, column: int) -> float:
    deficit = -_rough_gap(lp, column)
    if deficit <= 0.0 or deficit <= CANCELLED * _size(lp, column):
        return 0.0
    return 0.0 if shortcut.is_watched[column] and gap(lp, column)[0] >= 0.0 else deficit


@internal
def _approach(shortcut: Shortcut, lp: Simplex, direction: Vector) -> None:
    """From a dual feasible basis, move to one with a better objective, usually the best."""
    shortcut.unbounded_row = -1
    for row in range(len(lp.basis)):
        shortcut.start[row] = lp.basis[row]
    while _steepest(lp, shortcut, direction) >= 0:
        for column in lp.basis:
            if not shortcut.is_watched[column]:
                _watch(shortcut, column)
        before, worst = shortcut.count, 0.0
        unbounded_row = _walk(lp, shortcut, direction)
        if factorise(lp):
            price(lp)
            for column in range(len(shortcut.deficits)):
                shortcut.deficits[column] = _deficit(lp, shortcut, column)
                worst = max(worst, shortcut.deficits[column])
            if worst == 0.0:
                shortcut.unbounded_row = unbounded_row
                return
            for column in range(len(shortcut.deficits)):
                if shortcut.deficits[column] > worst / 2 and not shortcut.is_watched[column]:
                    _watch(shortcut, column)
        for row in range(len(lp.basis)):
            lp.basis[row] = shortcut.start[row]
        factorise(lp)
        price(lp)
        if shortcut.count == before:
            return


NO_SHORTCUT = Shortcut(unbounded_row=-1)


def new_shortcut(lp: Simplex) -> Shortcut:
    """Set up the shortcut for a program."""
    size = len(lp.scores) - 1
    return Shortcut(
        approach=_approach,
        start=zeros(len(lp.basis), dtype=np.int64),
        **{name: zeros(size, dtype=np.int64) for name in ("watched", "is_watched")},
        **vectors(size, "gaps", "slopes", "deficits"),
    )
