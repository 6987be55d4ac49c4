"""Dual simplex pivots that are fast on large programs, and propose a basis to the careful ones.

The pivots of :mod:`~bandit_pp.budgets.gaps` judge every sum against its own rounding error, and
invert each basis afresh. These take the steepest edge, update the inverse, and look only at the
columns that have been seen to limit the prices. The basis that they reach is kept only if no
column at all has a negative gap there, so they change the time and not the answer.
"""

from collections.abc import Callable

import numpy as np

from bandit_pp.budgets.simplex import CANCELLED, Simplex, factorise, gap, price, share
from bandit_pp.compiled.arrays import dot
from bandit_pp.compiled.compiler import inline, internal, reordering
from bandit_pp.compiled.structs import Ints, Struct, Vector, vectors, zeros

_NEGLIGIBLE = 1e-9  # Of a slope or a gain, along an edge of unit length.


class Shortcut(Struct):
    """The columns that have limited the prices so far. Most never do."""

    count: int
    watched: Ints  # The first ``count`` entries are those columns,
    gaps: Vector  # with their gaps,
    slopes: Vector  # and how fast those change along the current edge.
    is_watched: Ints  # By column.
    deficits: Vector  # By column: how far its gap is below 0.
    start: Ints  # The basis to fall back on.
    solving: int  # 1 while the aim is to remove negative shares, whatever the direction.
    endless: int  # The row of an edge on which the last walk met no limit, or -1.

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
    """A gap with a trace added, other for each column, so that ties stall no walk."""
    trace = (1e-14 * _size(lp, column) + 1e-200) * (1.0 + column * 0.618033988749895 % 1.0)
    return max(_rough_gap(lp, column), 0.0) + trace


@inline
def _watch(cut: Shortcut, column: int) -> None:
    cut.watched[cut.count], cut.is_watched[column] = column, 1
    cut.count += 1


@internal
def _steepest(lp: Simplex, cut: Shortcut, direction: Vector) -> int:
    """The row along whose edge the aim is served fastest, or -1."""
    best, most = -1, _NEGLIGIBLE**2 * dot(direction, direction)
    for row in range(len(lp.basis)):
        gain = -share(lp, row)
        if not cut.solving:
            gain = dot(lp.inverse[row], direction) if gain == 0.0 else 0.0
        if gain > 0.0:
            steepness = gain**2 / dot(lp.inverse[row], lp.inverse[row])
            if steepness > most:
                best, most = row, steepness
    return best


@internal
def _first_met(lp: Simplex, cut: Shortcut, row: int) -> int:
    """The place of the watched column whose gap closes first along an edge; -1 if no gap does."""
    edge, best, least = lp.inverse[row], -1, np.inf
    flat = -_NEGLIGIBLE * np.sqrt(dot(edge, edge))
    for place in range(cut.count):
        cut.slopes[place] = dot(edge, lp.columns[cut.watched[place]])
    for place in range(cut.count):
        slope = cut.slopes[place]
        if (slope < flat) & (cut.gaps[place] < -slope * least):
            best, least = place, cut.gaps[place] / -slope
    if best < 0:
        for column in range(len(cut.is_watched)):
            slope = 0.0 if cut.is_watched[column] else dot(edge, lp.columns[column])
            if slope < flat:
                best, flat = column, slope
        if best >= 0:
            price(lp)
            cut.gaps[cut.count], cut.slopes[cut.count] = _perturbed_gap(lp, best), flat
            _watch(cut, best)
            return cut.count - 1
    return best


@internal
def _exchange(lp: Simplex, row: int, column: int) -> None:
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
def _walk(lp: Simplex, cut: Shortcut, direction: Vector) -> int:
    """Pivot among the watched columns. Returns the row of an edge without end, or -1."""
    for place in range(cut.count):
        cut.gaps[place] = _perturbed_gap(lp, cut.watched[place])
    for _ in range(50 * len(lp.basis)):
        row = _steepest(lp, cut, direction)
        first = _first_met(lp, cut, row) if row >= 0 else -1
        if first < 0:
            return row
        length = cut.gaps[first] / -cut.slopes[first]
        for place in range(cut.count):  # What rounding takes below 0 must not become a tie.
            cut.gaps[place] = abs(cut.gaps[place] + length * cut.slopes[place])
        _exchange(lp, row, cut.watched[first])
    return -1


@inline
def _deficit(lp: Simplex, cut: Shortcut, column: int) -> float:
    deficit = -_rough_gap(lp, column)
    if deficit <= 0.0 or deficit <= CANCELLED * _size(lp, column):
        return 0.0
    return 0.0 if cut.is_watched[column] and gap(lp, column)[0] >= 0.0 else deficit


@internal
def _approach(cut: Shortcut, lp: Simplex, direction: Vector) -> None:
    """From a basis with no negative gap, move to one that serves the aim better, or best."""
    cut.endless = -1
    for row in range(len(lp.basis)):
        cut.start[row] = lp.basis[row]
    while _steepest(lp, cut, direction) >= 0:
        for column in lp.basis:
            if not cut.is_watched[column]:
                _watch(cut, column)
        before, worst = cut.count, 0.0
        endless = _walk(lp, cut, direction)
        if factorise(lp):
            price(lp)
            for column in range(len(cut.deficits)):
                cut.deficits[column] = _deficit(lp, cut, column)
                worst = max(worst, cut.deficits[column])
            if worst == 0.0:
                cut.endless = endless
                return
            for column in range(len(cut.deficits)):
                if cut.deficits[column] > worst / 2 and not cut.is_watched[column]:
                    _watch(cut, column)
        for row in range(len(lp.basis)):
            lp.basis[row] = cut.start[row]
        factorise(lp)
        price(lp)
        if cut.count == before:
            return


NO_SHORTCUT = Shortcut(endless=-1)


def new_shortcut(lp: Simplex) -> Shortcut:
    """Set up the shortcut for a program."""
    size = len(lp.scores) - 1
    return Shortcut(
        approach=_approach,
        start=zeros(len(lp.basis), dtype=np.int64),
        **{name: zeros(size, dtype=np.int64) for name in ("watched", "is_watched")},
        **vectors(size, "gaps", "slopes", "deficits"),
    )
