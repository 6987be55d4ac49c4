"""Numerically stable forms for tail probabilities, which direct formulas would round to 0 or 1.

PyTensor's own rewrites match tensors, and miss what only shows once a graph is unrolled: a sum over
a mixture's components, or a complement taken across the checks around a distribution function.
"""

import functools
from typing import Any

import pytensor.scalar as ps

from bandit_pp.compiled.operations import log_add_exp
from bandit_pp.compiled.tape import Tape, Term, is_constant, kind_of

_COMPLEMENTS = {"GammaInc": ps.gammaincc, "GammaIncC": ps.gammainc, "Erf": ps.erfc}


def stable_form(tape: Tape, op: Any, *args: Any) -> Any:
    """Apply an operation to numbers, in its most numerically stable form."""
    last = args[-1]
    if op == ps.log:
        return _log(tape, last)
    if op == ps.log1p and kind_of(last) == "Neg":
        other = _complement(tape, last.args[0])
        return tape.apply(op, last) if other is None else _log(tape, other)
    if op == ps.log1p and kind_of(last) == "Exp":
        return tape.apply(ps.softplus, *last.args)
    if op == ps.log1mexp:
        return _log_complement(tape, last)
    if op == ps.sub and is_constant(args[0], 1) and (other := _complement(tape, last)) is not None:
        return other
    return tape.apply(op, *args)


def _complement(tape: Tape, value: Any) -> Any:
    """One minus a probability, if that has a function of its own; otherwise None."""
    kind = kind_of(value)
    if kind in _COMPLEMENTS:
        return tape.apply(_COMPLEMENTS[kind], *value.args)
    if kind == "Sigmoid":
        return tape.apply(ps.sigmoid, tape.apply(ps.neg, *value.args))
    if kind == "TrueDiv" and kind_of(value.args[1]) == "Add":
        part, whole = value.args
        for one, other in (whole.args, whole.args[::-1]):
            if one is part:
                return tape.apply(ps.true_div, other, whole)
    if kind == "BetaInc":
        a, b, x = value.args
        return tape.apply(ps.betainc, b, a, tape.apply(ps.sub, 1.0, x))
    return None


def _log(tape: Tape, value: Any) -> Any:
    apply, kind = tape.apply, kind_of(value)
    if kind == "Exp":
        return value.args[0]
    if kind == "Sigmoid":
        return apply(ps.neg, apply(ps.softplus, apply(ps.neg, *value.args)))
    if kind == "Switch":  # As when a probability is looked up by the outcome.
        condition, *options = value.args
        return apply(ps.switch, condition, *(_log(tape, each) for each in options))
    if kind == "Erfc":
        (z,) = value.args
        far = apply(ps.sub, apply(ps.log, apply(ps.erfcx, z)), apply(ps.sqr, z))
        return apply(ps.switch, apply(ps.gt, z, 20.0), far, apply(ps.log, value))
    if kind == "GammaIncC":
        near = apply(ps.gt, value, 1e-290)
        return apply(ps.switch, near, apply(ps.log, value), _log_far_gamma_tail(tape, *value.args))
    if kind == "TrueDiv" and not isinstance(value.args[1], Term) and value.args[1] > 0:
        return apply(ps.sub, _log(tape, value.args[0]), apply(ps.log, value.args[1]))
    if kind in ("Add", "Mul"):
        for number, other in (value.args, value.args[::-1]):
            if kind == "Add" and is_constant(number, 1) and kind_of(other) == "Erf":
                return _log(tape, apply(ps.erfc, apply(ps.neg, *other.args)))
            if kind == "Mul" and not isinstance(number, Term) and number > 0:
                return apply(ps.log, number) + _log(tape, other)
    if kind == "Add" and (exponents := _exponents(value)):
        return functools.reduce(functools.partial(apply, log_add_exp), exponents)
    return apply(ps.log, value)


def _log_far_gamma_tail(tape: Tape, shape: Any, x: Any) -> Any:
    """Legendre's continued fraction, of which three terms suffice where the tail underflows."""
    apply = tape.apply
    beyond = apply(ps.sub, x, shape)
    fraction = beyond + 7.0
    for k in (3.0, 2.0, 1.0):
        fraction = beyond + (2 * k - 1) + apply(ps.true_div, k * (shape + -k), fraction)
    below = x + apply(ps.gammaln, shape) + apply(ps.log, fraction)
    return apply(ps.sub, shape * apply(ps.log, x), below)


def _negated(tape: Tape, value: Any) -> Any:
    """Minus a value, if its formula has a sign to drop; otherwise None."""
    kind = kind_of(value)
    if kind == "Neg":
        return value.args[0]
    if kind == "TrueDiv" and (top := _negated(tape, value.args[0])) is not None:
        return tape.apply(ps.true_div, top, value.args[1])
    if kind == "Mul" and not isinstance(value.args[0], Term) and value.args[0] < 0:
        return tape.apply(ps.mul, -value.args[0], value.args[1])
    return None


def _exponents(value: Any) -> list[Any]:
    """The exponents, if the value is a sum of exponentials."""
    if kind_of(value) == "Exp":
        return list(value.args)
    if kind_of(value) == "Add" and all(parts := list(map(_exponents, value.args))):
        return parts[0] + parts[1]
    return []


def _log_complement(tape: Tape, value: Any) -> Any:
    """log(1 - exp(value)), which turns a log distribution function into a log tail."""
    apply, kind = tape.apply, kind_of(value)
    if kind == "Switch":
        condition, *options = value.args
        return apply(ps.switch, condition, *(_log_complement(tape, each) for each in options))
    if kind == "Log1mexp":
        return value.args[0]
    if kind == "Log1p" and (tail := _negated(tape, *value.args)) is not None:
        return _log(tape, tail)
    if kind == "Neg" and kind_of(value.args[0]) == "Exp":  # A tail below e^-37 is that exponential.
        (exponent,) = value.args[0].args
        return apply(ps.switch, apply(ps.lt, exponent, -37.0), exponent, apply(ps.log1mexp, value))
    if kind == "Neg" and kind_of(value.args[0]) == "Softplus":
        return apply(ps.neg, apply(ps.softplus, apply(ps.neg, *value.args[0].args)))
    if kind == "Log" and (other := _complement(tape, *value.args)) is not None:
        return _log(tape, other)
    return apply(ps.log1mexp, value)
