"""Small array operations for kernels that allocate nothing."""

import numpy as np

from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Matrix, Vector


@inline
def fill(values: Vector, value: float) -> None:
    """Set every entry."""
    for i in range(len(values)):
        values[i] = value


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
