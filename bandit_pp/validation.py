"""Checks of single arguments, made once at the boundary."""

import math
import numbers
import secrets
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_pp.errors import InputError


def number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, closed: bool = True
) -> float:
    """Return ``value`` as a finite float between ``low`` and ``high``."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, numbers.Number) and not isinstance(value, complex):
        result = float(value)  # type: ignore[arg-type]
        if math.isfinite(result) and (low <= result <= high if closed else low < result < high):
            return result
    if high < math.inf:
        span = f" {'' if closed else 'strictly '}between {low:g} and {high:g}"
    else:
        span = f" {'of at least' if closed else 'above'} {low:g}" if low > -math.inf else ""
    raise InputError(f"{name} is {value!r}. Give a finite number{span}.")


def count(name: str, value: Any, low: int = 1, high: int = 10**15) -> int:
    """Return ``value`` as an int; whole floats such as ``1e6`` pass."""
    usable = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if usable and low <= value <= high and value == int(value):
        return int(value)
    raise InputError(f"{name} is {value!r}. Give a whole number from {low:,} to {high:,}.")


def array(name: str, value: Any, ndim: int = 1) -> NDArray[np.float64]:
    """Return ``value`` as an array of finite floats with ``ndim`` dimensions."""
    wanted = "a list of finite numbers" if ndim == 1 else "equally long rows of finite numbers"
    try:
        result = np.array(value, dtype=float)
    except TypeError, ValueError:
        raise InputError(f"{name} is {_brief(value)}. Give {wanted}.") from None
    if result.ndim != ndim:
        raise InputError(f"{name} is {_brief(value)}. Give {wanted}.")
    if not np.isfinite(result).all():
        where = np.argwhere(~np.isfinite(result))[0]
        raise InputError(f"{name}{where.tolist()} is {result[tuple(where)]}. Give {wanted}.")
    return result


def probabilities(name: str, value: Any) -> NDArray[np.float64]:
    """Return ``value`` as a probability vector."""
    result = array(name, value)
    if (result < 0).any() or abs(result.sum() - 1) > 1e-9:
        raise InputError(
            f"{name} is {_brief(result.tolist())}, which sums to {result.sum():.10g}. "
            "Give probabilities of at least 0 that sum to 1."
        )
    return result


def choice(name: str, value: Any, options: tuple[str, ...]) -> str:
    """Return ``value`` if it is one of ``options``."""
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} is {value!r}. Give one of {', '.join(map(repr, options))}.")
    return value


def flag(name: str, value: Any) -> bool:
    """Return ``value`` if it is true or false."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} is {value!r}. Give True or False.")
    return bool(value)


def seed(value: Any) -> int:
    """Return the given seed, or a fresh one for ``None``."""
    return secrets.randbits(53) if value is None else count("seed", value, 0, 2**63 - 1)


def _brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 120 else text[:117] + "..."


def names(given: list[Any]) -> list[Any]:
    """Arms' names: all whole numbers, or else all strings."""
    whole = all(isinstance(name, numbers.Integral) for name in given)
    plain = [int(name) if whole else str(name) for name in given]
    name, times = Counter(plain).most_common(1)[0]
    if times > 1:
        raise InputError(f"arms has the duplicate name {name!r}. Give each arm its own name.")
    return plain
