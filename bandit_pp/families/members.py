"""A member of a family is a mapping from its parameters' names to their values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Parameters = Mapping[str, Any]  # Floats or nested tuples. In a batch, arrays with a leading axis.

EPSILON = 2.0**-52


def frozen(value: ArrayLike) -> Any:
    """Turn an array into a float or nested tuples of floats."""
    plain = np.asarray(value, dtype=float)
    if plain.ndim > 1:
        return tuple(map(frozen, plain))
    return tuple(plain.tolist()) if plain.ndim else float(plain)


def spell(parameters: Parameters) -> str:
    """Write parameters as keyword arguments."""

    def text(value: Any) -> str:
        if isinstance(value, tuple):
            return f"[{', '.join(map(text, value))}]"
        return f"{value:.10g}" if isinstance(value, float) else repr(value)

    return ", ".join(f"{name}={text(value)}" for name, value in parameters.items())


def member(batch: Parameters, index: int) -> Parameters:
    """Take one member out of a batch."""
    return {k: frozen(v[index]) if isinstance(v, np.ndarray) else v for k, v in batch.items()}


def part(batch: Parameters, rows: Any) -> Parameters:
    """Take some members out of a batch, as a batch."""
    return {k: v[rows] if isinstance(v, np.ndarray) else v for k, v in batch.items()}


def stacked(values: list[Any]) -> Any:
    """One parameter of a batch; an array of tuples, where they differ in length as ARMA's may."""
    if isinstance(values[0], float) or len(set(map(np.shape, values))) == 1:
        return np.array(values)
    return np.fromiter(values, object, len(values))
