"""The maximum of many numbers as they change, and a quick list of those near it.

The numbers lie in groups, and each group's maximum is kept. A processor goes through a group in a
few vector instructions, which is faster than a binary tree's unpredictable branches.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from bandit_pp.compiled.arrays import highest
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Ints, Matrix, Struct, Vector, zeros

_SHIFT = 5
_GROUP = 1 << _SHIFT


class Maxima(Struct):
    """Numbers, among which NaN counts as minus infinity."""

    values: Vector  # After writing to it directly, call ``rebuild``.
    groups: Matrix  # The same memory, by group.
    tops: Vector
    top: float


def new_maxima(size: int) -> Maxima:
    """Room for ``size`` numbers, all minus infinity."""
    groups = zeros(-(-size // _GROUP), min(size, _GROUP))
    tops = zeros(len(groups))
    groups[:] = tops[:] = -np.inf
    return Maxima(values=groups.ravel(), groups=groups, tops=tops, top=-np.inf)


@internal
def rebuild(maxima: Maxima) -> None:
    """Compute every maximum afresh."""
    values = maxima.values
    for place in range(len(values)):
        values[place] = values[place] if values[place] > -np.inf else -np.inf
    for group in range(len(maxima.tops)):
        maxima.tops[group] = highest(maxima.groups[group])
    maxima.top = highest(maxima.tops)


@inline
def put(maxima: Maxima, place: int, value: float) -> None:
    """Change one number."""
    group, before = place >> _SHIFT, maxima.values[place]
    value = maxima.values[place] = value if value > -np.inf else -np.inf
    if value >= before or before < maxima.tops[group]:
        maxima.tops[group], maxima.top = max(maxima.tops[group], value), max(maxima.top, value)
    else:
        maxima.tops[group] = highest(maxima.groups[group])
        maxima.top = highest(maxima.tops)


@inline
def _reaching(values: Vector, bar: float) -> int:
    """A bit mask of the values that are at least ``bar``."""
    bits = 0
    for k in range(len(values)):
        bits |= np.int64(values[k] >= bar) << k  # type: ignore[assignment]
    return bits


@internal
def list_at_least(maxima: Maxima, bar: float, out: Ints) -> int:
    """Write the indices of the numbers that are at least ``bar``, in order. Return their count.

    Minus infinity is never listed.
    """
    count, bar = 0, max(bar, -1e308)
    for first in range(0, len(maxima.tops), _GROUP):
        groups = _reaching(maxima.tops[first : first + _GROUP], bar)
        while groups:
            group, groups = first + trailing_zeros(groups), groups & (groups - 1)
            places = _reaching(maxima.groups[group], bar)
            while places:
                out[count], count = (group << _SHIFT) + trailing_zeros(places), count + 1
                places &= places - 1
    return count


@internal
def find_at_least(values: Vector, bar: float, out: Ints) -> int:
    """Count the values that are at least ``bar``, and write as many of their indices as fit."""
    count = 0
    for first in range(0, len(values), 64):
        places = _reaching(values[first : first + 64], bar)
        while places:
            out[min(count, len(out) - 1)], count = first + trailing_zeros(places), count + 1
            places &= places - 1
    return count


@inline
def place_of_top(maxima: Maxima) -> int:
    """The first place that has the maximum."""
    first = groups = 0
    while not groups:
        groups, first = _reaching(maxima.tops[first : first + _GROUP], maxima.top), first + _GROUP
    group = first - _GROUP + trailing_zeros(groups)
    return (group << _SHIFT) + trailing_zeros(_reaching(maxima.groups[group], maxima.top))
