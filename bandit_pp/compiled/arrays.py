"""Small array operations for kernels that allocate nothing."""

from bandit_pp.compiled.compiler import inline
from bandit_pp.compiled.structs import Vector


@inline
def fill(values: Vector, value: float) -> None:
    """Set every entry."""
    for i in range(len(values)):
        values[i] = value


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
