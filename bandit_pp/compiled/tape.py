"""Straight-line scalar programs, which run in Python, on arrays, or compiled by numba.

A term is static if it depends on the parameters alone. Static terms are computed once for each
member of a family, which takes normalising constants out of the simulation loop.
"""

import ctypes
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import LowLevelCallable, special
from scipy.special import cython_special

from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import foreign, inline


@dataclass(eq=False)
class Term:
    """One scalar expression. Constants are plain NumPy scalars instead."""

    tape: "Tape"
    name: str
    static: bool
    boolean: bool = False
    template: str = ""
    args: tuple[Any, ...] = ()
    inverse: Callable[[Any], Any] | None = None  # The observation at which it has a given value.

    def __add__(self, other: Any) -> Any:
        return self.tape.apply("{0} + {1}", self, other)

    def __mul__(self, other: Any) -> Any:
        return self.tape.apply("{0} * {1}", self, other)

    __radd__, __rmul__ = __add__, __mul__


def is_static(value: Any) -> bool:
    """Whether a term or constant is free of observations and random draws."""
    return not isinstance(value, Term) or value.static


def _text(value: Any) -> str:
    if isinstance(value, Term):
        return value.name
    if isinstance(value, bool | np.bool_):
        return f"np.{bool(value)}_"
    return f"({float(value)!r})"


def _select(*args: Any) -> Any:
    return np.asarray(np.where(*args))[()]


@inline
def _where(condition: bool, yes: float, no: float) -> float:
    return yes if condition else no


@functools.cache
def _compiled_special(name: str, arguments: int) -> Any:
    """SciPy's own scalar function, as a pointer that numba can call."""
    wanted = f"double ({'double, ' * arguments}int __pyx_skip_dispatch)"
    for key, capsule in cython_special.__pyx_capi__.items():
        if key.lstrip("_").removeprefix("pyx_fuse_").lstrip("0123456789_") == name:
            function = LowLevelCallable(capsule)
            if function.signature == wanted:
                read = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
                address = read(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, wanted.encode())
                doubles = [ctypes.c_double] * arguments
                return ctypes.CFUNCTYPE(ctypes.c_double, *doubles, ctypes.c_int)(address)
    return None


class Tape:
    """A growing list of terms, each built once."""

    def __init__(self) -> None:
        self._terms: dict[Any, Term] = {}
        self.hidden: list[str] = []  # What callbacks depend on, which no statement shows.
        shared = {"np": np, "inf": math.inf, "nan": math.nan, "random": random}
        self._python: dict[str, Any] = shared | {"where": _select}
        self._compiled: dict[str, Any] = shared | {"where": _where}

    def input(self, name: str, *, static: bool) -> Term:
        """A value that the generated function can read under this name."""
        return self._terms.setdefault(name, Term(self, name, static))

    def apply(self, template: str, *args: Any, boolean: bool = False) -> Any:
        """The term for a Python expression, with ``{0}``, ``{1}``, ... for its arguments."""
        drawn = "stream" in template
        if not drawn and not any(isinstance(arg, Term) for arg in args):
            names = {f"a{i}": np.asarray(arg)[()] for i, arg in enumerate(args)}
            with np.errstate(all="ignore"):
                value = eval(template.format(*names), self._python, names)
            return np.bool_(value) if boolean else np.float64(value)
        key = len(self._terms) if drawn else template.format(*map(_text, args))
        if key not in self._terms:
            static = not drawn and all(map(is_static, args))
            self._terms[key] = Term(self, f"v{len(self._terms)}", static, boolean, template, args)
        return self._terms[key]

    def special(self, name: str, arguments: int) -> str | None:
        """The template of a function in ``scipy.special``, if compiled code can call it."""
        if (pointer := _compiled_special(name, arguments)) is None:
            return None
        self._compiled[name] = pointer
        self._python[name] = lambda *args: getattr(special, name)(*args[:-1])
        return f"{name}({''.join(f'{{{i}}}, ' for i in range(arguments))}0)"

    def callback(self, function: Callable[..., Any], arguments: int) -> str:
        """The template of a Python function of floats. Compiled code calls it slowly."""

        def guarded(*args: float) -> float:
            try:
                with np.errstate(all="ignore"):
                    return float(function(*args))
            except Exception:  # No exception can cross compiled code; its callers refuse a NaN.
                return math.nan

        name = f"callback{len(self._compiled)}"
        self._python[name] = np.vectorize(guarded, otypes=[float])
        self._compiled[name] = ctypes.CFUNCTYPE(*[ctypes.c_double] * (arguments + 1))(guarded)
        return f"{name}({', '.join(f'{{{i}}}' for i in range(arguments))})"

    def needed(self, outputs: Iterable[Any], stop: Iterable[Term] = ()) -> list[Term]:
        """The computed terms that the outputs rest on, in order, down to those in ``stop``."""
        found, stops = {value for value in outputs if isinstance(value, Term)}, set(stop)
        for term in reversed(self._terms.values()):
            if term in found and term not in stops:
                found.update(arg for arg in term.args if isinstance(arg, Term))
        return [term for term in self._terms.values() if term in found and term.template]

    def lines(self, outputs: Sequence[Any], slots: dict[Term, int] | None = None) -> list[str]:
        """Statements that compute the outputs, reading terms in ``slots`` from ``row``."""
        slots = slots or {}
        return [
            f"{term.name} = row[{slots[term]}]{' != 0' if term.boolean else ''}"
            if term in slots
            else f"{term.name} = {term.template.format(*map(_text, term.args))}"
            for term in self.needed(outputs, slots)
        ]

    @staticmethod
    def text(value: Any) -> str:
        """How a term or constant is written in those statements."""
        return _text(value)

    def define(self, arguments: str, body: Sequence[str], *, compiled: bool = False) -> Any:
        """Make a function from statements. They hold numbers and our own names, no user's text."""
        scope = dict(self._compiled if compiled else self._python) | {"__name__": __name__}
        exec(f"def generated({arguments}):\n" + "".join(f"    {line}\n" for line in body), scope)
        function: Any = scope["generated"]
        return foreign(function, checked=False) if compiled else np.errstate(all="ignore")(function)

    def function(self, arguments: str, outputs: Sequence[Any]) -> Callable[..., list[Any]]:
        """A Python function that returns the outputs."""
        return self.define(
            arguments, [*self.lines(outputs), f"return [{', '.join(map(_text, outputs))}]"]
        )
