"""How large a term's rounding error may be, in units of a float's precision."""

import functools
import math
from typing import Any

import pytensor.scalar as ps

from bandit_pp.compiled.statistics import ZERO
from bandit_pp.compiled.tape import Tape, Term, is_static, kind_of


@functools.lru_cache(maxsize=4096)
def cancelling(tape: Tape, density: Any) -> Any:
    """The summed size of the static terms that are added up in a log-density.

    Its rounding error is about this size times the precision of a float.
    """
    if not isinstance(density, Term):
        return ZERO
    kind = kind_of(density)
    if kind in ("Add", "Sub", "Neg"):
        return sum((cancelling(tape, each) for each in density.args), ZERO)
    if kind == "Switch":
        condition, *sizes = density.args[0], *(cancelling(tape, each) for each in density.args[1:])
        return (
            tape.apply(ps.switch, condition, *sizes)
            if is_static(condition)
            else tape.apply(ps.maximum, *sizes)
        )
    if not is_static(density):
        return ZERO
    size = tape.apply(ps.abs, density)
    return tape.apply(ps.switch, tape.apply(ps.lt, size, math.inf), size, ZERO)


def propagated(tape: Tape, value: Any) -> Any:
    """A first-order bound on the error that arithmetic and exponentials carry into a value."""
    errors: dict[Term, Any] = {}
    for term in tape.needed([value]):
        kind, size = kind_of(term), functools.partial(tape.apply, ps.abs)
        carried = [errors.get(arg, ZERO) if isinstance(arg, Term) else ZERO for arg in term.args]
        if term.dtype != "float64":
            continue
        errors[term] = size(term)
        if kind in ("Add", "Sub", "Neg"):
            errors[term] += sum(carried, ZERO)
        elif kind == "Mul":
            errors[term] += carried[0] * size(term.args[1]) + carried[1] * size(term.args[0])
        elif kind == "TrueDiv":
            spread = carried[0] + carried[1] * size(term)
            errors[term] += tape.apply(ps.true_div, spread, size(term.args[1]))
        elif kind == "Exp":
            errors[term] += carried[0] * term
        elif kind == "Switch":
            errors[term] = tape.apply(ps.switch, term.args[0], *carried[1:])
    return errors.get(value, ZERO) if isinstance(value, Term) else ZERO
