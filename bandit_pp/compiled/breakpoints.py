"""Find where a log-density may peak, bend or jump, as terms in the parameters."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.scalar as ps

from bandit_pp.compiled.tape import Tape, Term, is_static, kind_of

ORDERINGS = {"LT", "GT", "LE", "GE"}
_CORNERS = {*ORDERINGS, "EQ", "NEQ", "Clip", "Maximum", "Minimum"}
_STEPS = {"Floor", "Ceil", "Trunc", "RoundHalfToEven", "RoundHalfAwayFromZero", "Mod", "IntDiv"}
_MOST_SPLITS = 8

# The operation that undoes another, by the position of the argument to recover, and whether it
# takes the other argument first.
_UNDO = {
    ("Add", 0): (ps.sub, False),
    ("Add", 1): (ps.sub, False),
    ("Sub", 0): (ps.add, False),
    ("Sub", 1): (ps.sub, True),
    ("Mul", 0): (ps.true_div, False),
    ("Mul", 1): (ps.true_div, False),
    ("TrueDiv", 0): (ps.mul, False),
    ("TrueDiv", 1): (ps.true_div, True),
    ("Neg", 0): (ps.neg, False),
    ("Log", 0): (ps.exp, False),
    ("Exp", 0): (ps.log, False),
    ("Log1p", 0): (ps.expm1, False),
}


class Breakpoints:
    """The special values of one variable in some log-densities."""

    def __init__(self, tape: Tape, variable: Term, densities: list[Any]) -> None:
        self._tape = tape
        self.inverses: dict[Term, Callable[[Any], Any]] = {variable: lambda value: value}
        """For each term that is an invertible function of the variable, that inverse."""
        self.marks: dict[Any, None] = {}
        """Where such a term is 0 or is compared with something."""
        self.edges: dict[Any, None] = {}
        """Those marks at which the density may jump or have a corner."""
        self.atoms: dict[Any, None] = {}
        """Those marks at which the distribution may have an atom."""
        self.complete = True
        """Whether the density is smooth between the edges, as far as its operations show."""
        for term in tape.needed(densities):
            if variable.sources <= term.sources:
                self._visit(term)

    def _visit(self, term: Term) -> None:
        kind, moving = kind_of(term), [i for i, a in enumerate(term.args) if not is_static(a)]
        self.complete &= bool(kind) and kind not in _STEPS and term.dtype != "int64"
        if len(moving) != 1 or (inverse := self.inverses.get(term.args[moving[0]])) is None:
            return
        others = [arg for arg in term.args if is_static(arg)]
        if (kind, moving[0]) in _UNDO:
            op, swapped = _UNDO[kind, moving[0]]
            undo = self.inverses[term] = lambda value: inverse(
                self._tape.apply(op, *[value, *others][:: -1 if swapped else 1])
            )
            self.marks[undo(np.float64(0))] = None
        elif kind in _CORNERS or kind in ("Abs", "Sign"):
            found = dict.fromkeys(map(inverse, others or [np.float64(0)]))
            self.marks |= found
            self.edges |= found
            self.atoms |= found if kind in ("EQ", "NEQ") else {}


def split_at_atoms(tape: Tape, x: Term, density: Any) -> tuple[Any, Any]:
    """Give the density a separate, static branch for each value that ``x`` is tested to equal.

    Returns the same density in that form, and the term that says whether ``x`` is such a value.
    """
    tests = {
        term: other
        for term in tape.needed([density])
        if kind_of(term) in ("EQ", "NEQ")
        for one, other in (term.args, term.args[::-1])
        if one is x and is_static(other)
    }
    if len(tests) > _MOST_SPLITS:
        return density, np.False_
    result = tape.substitute(density, {test: np.bool_(kind_of(test) == "NEQ") for test in tests})
    matches = {value: tape.apply(ps.eq, x, value) for value in tests.values()}
    for value, match in matches.items():
        result = tape.apply(ps.switch, match, tape.substitute(density, {x: value}), result)
    return result, functools.reduce(
        functools.partial(tape.apply, ps.or_), matches.values(), np.False_
    )
