"""PyTensor's scalar operations as functions, and the keys under which their code is cached."""

import functools
import hashlib
import importlib.metadata
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
from pytensor.link.numba.dispatch import numba_funcify


def _log_add_exp() -> Any:
    a, b = ps.float64("a"), ps.float64("b")
    distance = ps.switch(ps.eq(a, b), np.float64(0), abs(a - b))  # Avoids inf - inf.
    return ps.Composite([a, b], [ps.maximum(a, b) + ps.softplus(-distance)])


log_add_exp = _log_add_exp()


@functools.cache
def node_of(op: Any, dtypes: tuple[str, ...]) -> Any:
    """The operation applied to scalars of these types."""
    return op.make_node(*(ps.get_scalar_type(dtype)() for dtype in dtypes))


@functools.cache
def for_python(op: Any, dtypes: tuple[str, ...]) -> Callable[..., Any]:
    """The operation as a Python function."""
    result = np.dtype(node_of(op, dtypes).outputs[0].dtype).type
    if op is log_add_exp:  # A Composite would be linked anew for each call.
        return np.logaddexp
    return lambda *args: result(op.impl(*args))


@functools.cache
def for_numba(op: Any, dtypes: tuple[str, ...]) -> Any:
    """The operation as a function that compiled code can call."""
    with pytensor.config.change_flags(numba__fastmath=False), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That an operation runs in object mode.
        function = numba_funcify(op, node=node_of(op, dtypes))
    if getattr(function, "overloads", True) == {}:  # A symbol's name must tell what it computes.
        function.py_func.__qualname__ += "_" + _hashed(_identity(op, dtypes) or "")
    return function


def _hashed(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()[:32]


@functools.cache
def _versions() -> str:
    return " ".join(map(importlib.metadata.version, ("pytensor", "numpy", "scipy", "llvmlite")))


@functools.cache
def _identity(op: Any, dtypes: tuple[str, ...]) -> str | None:
    """A string that identifies an operation in any process; None for a custom operation."""
    kind = type(op)
    own = kind.__module__.startswith("pytensor.scalar.") and not hasattr(op, "fgraph")
    if not (own or op is log_add_exp):
        return None
    settings = [(name, str(getattr(op, name))) for name in getattr(op, "__props__", ())]
    result = node_of(op, dtypes).outputs[0].dtype
    return f"{kind.__module__}.{kind.__qualname__}{settings}{dtypes}{result}"


def renumbered(source: str) -> str:
    """Name terms in order of appearance, so that a digest depends on the formulas alone."""
    names: dict[str, str] = {}
    return re.sub(
        r"(?:\bv|_)\d+", lambda found: names.setdefault(found[0], f"v{len(names)}"), source
    )


def cache_key(source: str, operations: Sequence[tuple[Any, tuple[str, ...]]]) -> str | None:
    """A digest of generated code and the operations that it calls; None if any is custom."""
    identities = [_identity(*each) for each in operations]
    return None if None in identities else _hashed(f"{renumbered(source)}{identities}{_versions()}")
