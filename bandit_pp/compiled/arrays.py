"""Small array operations for kernels that allocate nothing."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from bandit_pp.compiled.compiler import inline, internal, reordering
from bandit_pp.compiled.structs import Ints, Matrix, Vector


@inline
def fill(values: Vector, value: float) -> None:
    """Set every entry."""
    for i in range(len(values)):
        values[i] = value


@reordering
def dot(left: Vector, right: Vector) -> float:
    """The sum of the entries' products, in any order."""
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@intrinsic
def larger(context: Any, one: Any, other: Any) -> Any:
    """The larger of two floats that are not NaN. Unlike ``max``, it lets a loop be vectorised."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 2)
        function = builder.module.declare_intrinsic("llvm.maxnum", [ir.DoubleType()], kind)
        return builder.call(function, args, fastmath=("nnan", "nsz"))

    return one(one, other), build


@inline
def highest(values: Vector) -> float:
    """The greatest entry. None may be NaN."""
    top = -np.inf
    for k in range(len(values)):
        top = larger(top, values[k])
    return top


@reordering
def capped_sum(values: Vector, cap: float) -> float:
    """The sum of the entries, each cut down to ``cap``."""
    total = 0.0
    for k in range(len(values)):
        total += values[k] if values[k] < cap else cap
    return total


@internal
def first_ranked(values: Vector, wanted: float, ranks: Ints) -> int:
    """Of the places that hold a value, the one with the lowest rank."""
    count = best = 0
    for k in range(len(values)):  # This is vectorised, and mostly enough.
        count, best = count + (values[k] == wanted), best + (k if values[k] == wanted else 0)
    if count > 1:
        best = -1
        for k in range(len(values)):
            if values[k] == wanted and (best < 0 or ranks[k] < ranks[best]):
                best = k
    return best


@inline
def set_identity(matrix: Matrix) -> None:
    """Make a square matrix the identity."""
    for i in range(len(matrix)):
        fill(matrix[i], 0.0)
        matrix[i, i] = 1.0


@inline
def position(values: Vector, x: float) -> int:
    """Where ``x`` stands among sorted values, or the nearest place."""
    low, high = 0, len(values) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (
            (low, middle) if x - values[middle] <= values[middle + 1] - x else (middle + 1, high)
        )
    return low


@inline
def copy(source: Vector, target: Vector) -> None:
    """Copy the entries of ``source`` to the start of ``target``."""
    for i in range(len(source)):
        target[i] = source[i]


@inline
def step(origin: Vector, length: float, direction: Vector, target: Vector) -> None:
    """Write the point that lies ``length`` times ``direction`` from ``origin``."""
    for i in range(len(origin)):
        target[i] = origin[i] + length * direction[i]


@internal
def insert_sorted(entries: Vector, size: int, value: float) -> int:
    """Add a finite value to the first ``size`` entries, unless it is there. Returns their count."""
    place = 0
    while place < size and entries[place] < value:
        place += 1
    if not abs(value) < np.inf or (place < size and entries[place] == value):
        return size
    for i in range(size, place, -1):
        entries[i] = entries[i - 1]
    entries[place] = value
    return size + 1


@internal
def weighted_quantile(values: Vector, cumulative: Vector, chance: float) -> float:
    """The ``chance`` quantile of values with these cumulative weights. NaN values are left out."""
    low, high, size, place = -np.inf, np.inf, len(cumulative), 0
    while 0.0 <= chance <= 1.0:
        place = (place + 1 + int(0.618 * size)) % size  # So that sorted values take few passes.
        for _ in range(size):
            place = place if low < values[place] < high else (place + 1) % size
        if not low < values[place] < high:
            return high
        below = total = 0.0
        for i in range(size):
            weight = cumulative[i] - (cumulative[i - 1] if i else 0.0)
            below += weight if values[i] <= values[place] else 0.0
            total += weight if values[i] == values[i] else 0.0
        enough = below >= chance * total and below > 0.0
        low, high = (low, values[place]) if enough else (values[place], high)
    return np.nan
