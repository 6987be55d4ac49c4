"""Straight-line programs of PyTensor's scalar operations, run in Python or compiled by numba.

PyTensor defines each operation: by its ``impl`` in Python, and by its numba backend in compiled
code. Whole numbers are held as floats, so that a count's density can be integrated.

A term is static if it depends on the parameters alone. Static terms are computed once for each
member of a family, which takes normalising constants out of the simulation loop.
"""

import ctypes
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.scalar as ps

from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import generated
from bandit_pp.compiled.operations import cache_key, for_numba, for_python, log_add_exp, node_of

OBSERVED = frozenset({"x", "previous", "memory", "stream"})  # Sources other than parameters.


@dataclass(eq=False)
class Term:
    """One scalar expression. Constants are plain NumPy scalars instead."""

    tape: "Tape"
    name: str
    sources: frozenset[str]  # The parameters and observations that it depends on.
    dtype: str = "float64"
    op: Any = None  # A scalar operation of PyTensor, the template of a call, or None for an input.
    args: tuple[Any, ...] = ()

    def __add__(self, other: Any) -> Any:
        return self.tape.apply(ps.add, self, other)

    def __mul__(self, other: Any) -> Any:
        return self.tape.apply(ps.mul, self, other)

    __radd__, __rmul__ = __add__, __mul__


def sources_of(value: Any) -> frozenset[str]:
    """What a term or constant depends on."""
    return value.sources if isinstance(value, Term) else frozenset()


def is_static(value: Any) -> bool:
    """Whether a term or constant is free of observations and random draws."""
    return not sources_of(value) & OBSERVED


def is_constant(value: Any, number: float) -> bool:
    """Whether a value is this very constant."""
    return not isinstance(value, Term) and bool(value == number)


def kind_of(value: Any) -> str:
    """The name of the operation that gives a value, such as ``"Log"``; otherwise empty."""
    op = getattr(value, "op", None)
    return "" if op is None or isinstance(op, str) else _NAMES.get(op, type(op).__name__)


def dtype_of(value: Any) -> str:
    """The type in which a term or constant is held."""
    if isinstance(value, Term):
        return value.dtype
    return {"b": "bool", "i": "int64" if isinstance(value, np.int64) else "float64"}.get(
        np.asarray(value).dtype.kind, "float64"
    )


def text(value: Any) -> str:
    """How a term or constant is written in a statement."""
    if isinstance(value, Term):
        return value.name
    return f"({np.asarray(value, dtype_of(value)).item()!r})"


_NEUTRAL = {ps.add: 0, ps.mul: 1, log_add_exp: -math.inf, ps.and_: True, ps.or_: False}
_ABSORBING = {ps.add: -math.inf, ps.and_: False, ps.or_: True}
_NAMES = {log_add_exp: "LogAddExp", ps.maximum: "Maximum", ps.minimum: "Minimum"}


def _simplified(op: Any, args: Sequence[Any]) -> Any:
    """The argument that the operation would return in any case, or None."""
    if op == ps.switch:
        if not isinstance(args[0], Term):
            return args[1 if args[0] else 2]
        return args[1] if text(args[1]) == text(args[2]) else None
    for one, other in (args, args[::-1]) if op in _NEUTRAL and dtype_of(args[0]) != "int64" else ():
        if is_constant(one, _NEUTRAL[op]):
            return other
        if op in _ABSORBING and is_constant(one, _ABSORBING[op]):
            return one
    return None


class Tape:
    """A growing list of terms, each built once. It can call the callbacks of a ``source``."""

    def __init__(self, source: "Tape | None" = None) -> None:
        self._terms: dict[Any, Term] = {}
        self.hidden: list[str] = []  # What callbacks depend on, which no statement shows.
        self._operations: dict[tuple[Any, tuple[str, ...]], str] = {}
        self._callbacks: dict[str, tuple[Any, Any]] = source._callbacks if source else {}

    def input(self, name: str, source: str) -> Term:
        """A value that the generated function can read under this name."""
        return self._terms.setdefault(name, Term(self, name, frozenset({source})))

    def apply(self, op: Any, *args: Any) -> Any:
        """The result of a scalar operation on terms and constants."""
        if (same := _simplified(op, args)) is not None:
            return same if isinstance(same, Term) else np.asarray(same, dtype_of(same))[()]
        dtypes = tuple(map(dtype_of, args))
        if not any(isinstance(arg, Term) for arg in args):
            with np.errstate(all="ignore"):
                values = (np.asarray(*each)[()] for each in zip(args, dtypes, strict=True))
                return for_python(op, dtypes)(*values)
        return self._term((op, *map(text, args)), op, args, node_of(op, dtypes).outputs[0].dtype)

    def call(self, template: str, *args: Any) -> Term:
        """A draw or a callback, written with ``{0}``, ``{1}``, ... for its arguments."""
        if "stream" not in template:
            return self._term((template, *map(text, args)), template, args, "float64")
        term = self._term(len(self._terms), template, args, "float64")
        term.sources |= {"stream"}
        return term

    def _term(self, key: Any, op: Any, args: tuple[Any, ...], dtype: str) -> Term:
        if key not in self._terms:
            sources = frozenset().union(*map(sources_of, args))
            self._terms[key] = Term(self, f"v{len(self._terms)}", sources, dtype, op, args)
        return self._terms[key]

    def callback(self, function: Callable[..., Any], arguments: int) -> str:
        """The template of a Python function of floats. Compiled code calls it slowly."""

        def guarded(*args: float) -> float:
            try:
                with np.errstate(all="ignore"):
                    return np.float64(function(*args))
            except Exception:  # No exception can cross compiled code; its callers refuse a NaN.
                return math.nan

        name = f"callback{len(self._callbacks)}"
        pointer = ctypes.CFUNCTYPE(*[ctypes.c_double] * (arguments + 1))(guarded)
        self._callbacks[name] = guarded, pointer
        return f"{name}({', '.join(f'{{{i}}}' for i in range(arguments))})"

    def needed(self, outputs: Iterable[Any], stop: Iterable[Term] = ()) -> list[Term]:
        """The computed terms that the outputs rest on, in order, down to those in ``stop``."""
        found, stops, pending = set(), set(stop), list(outputs)
        while pending:
            term = pending.pop()
            if isinstance(term, Term) and term.op is not None and term not in found:
                found.add(term)
                pending += () if term in stops else term.args
        return sorted(found, key=lambda term: int(term.name[1:]))

    def substitute(self, value: Any, replacements: Mapping[Term, Any]) -> Any:
        """A value with other terms or constants in place of some of its terms."""
        done = dict(replacements)
        for term in self.needed([value], done):
            if term not in done and any(isinstance(a, Term) and a in done for a in term.args):
                args = [done.get(a, a) if isinstance(a, Term) else a for a in term.args]
                done[term] = (self.call if isinstance(term.op, str) else self.apply)(term.op, *args)
        return done.get(value, value) if isinstance(value, Term) else value

    def hoisted(self, outputs: Sequence[Any]) -> list[Term]:
        """The static terms that the outputs read each time they are computed."""
        used = [arg for term in self.needed(outputs) if not is_static(term) for arg in term.args]
        static = (t for t in (*used, *outputs) if isinstance(t, Term) and is_static(t))
        return list(dict.fromkeys(term for term in static if term.op is not None))

    def formula(self, term: Term, arguments: Iterable[str]) -> str:
        """The expression that computes a term from its arguments, as they are written."""
        if isinstance(term.op, str):
            return term.op.format(*arguments)
        key = term.op, tuple(map(dtype_of, term.args))
        name = self._operations.setdefault(key, f"{kind_of(term)}_{len(self._operations)}")
        return f"{name}({', '.join(arguments)})"

    def lines(self, outputs: Sequence[Any], slots: Mapping[Term, int] | None = None) -> list[str]:
        """Statements that compute the outputs, reading terms in ``slots`` from ``row``."""
        slots = slots or {}
        return [
            f"{term.name} = np.{term.dtype.replace('bool', 'bool_')}(row[{slots[term]}])"
            if term in slots
            else f"{term.name} = {self.formula(term, map(text, term.args))}"
            for term in self.needed(outputs, slots)
        ]

    def define(
        self,
        arguments: str,
        body: Sequence[str],
        *,
        compiled: bool = False,
        from_python: bool = False,
    ) -> Any:
        """Make a function from statements. They hold numbers and our own names, no user's text."""
        source = f"def generated({arguments}):\n" + "".join(f"    {line}\n" for line in body)
        scope = {"np": np, "inf": math.inf, "nan": math.nan, "random": random, "__name__": __name__}
        for key, name in self._operations.items():
            if f"{name}(" in source:
                scope[name] = (for_numba if compiled else for_python)(*key)
        scope |= {name: pair[compiled] for name, pair in self._callbacks.items()}
        exec(source, scope)
        function: Any = scope["generated"]
        if not compiled:
            return np.errstate(all="ignore")(function)
        return generated(function, self._digest(f"{source}{from_python}"), from_python)

    def _digest(self, source: str) -> str | None:
        """The key of a function in the disk cache; None if it calls code that is not PyTensor's."""
        keys = {name: key for key, name in self._operations.items()}
        called = dict.fromkeys(re.findall(r"(\w+)\(", source))
        if called.keys() & self._callbacks.keys():
            return None
        return cache_key(source, [keys[name] for name in called if name in keys])

    def function(self, arguments: str, outputs: Sequence[Any]) -> Callable[..., list[Any]]:
        """A Python function that returns the outputs."""
        return self.define(
            arguments, [*self.lines(outputs), f"return [{', '.join(map(text, outputs))}]"]
        )
