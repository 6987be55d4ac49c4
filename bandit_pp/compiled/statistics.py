r"""Find a log-density's sufficient statistics.

The density is written as :math:`\sum_k c_k(\theta) T_k(x) + r(x, \theta)`, up to a term that is
free of the unknown parameters. The totals of the statistics :math:`T_k` then stand for the data in
the sum, and only the remainder :math:`r`, where there is one, needs the observations.

Statistics are measured from their values at a reference observation, so that a sum of squares
stays precise however far the data lies from 0.
"""

import functools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytensor.scalar as ps

from bandit_pp.compiled.breakpoints import ORDERINGS
from bandit_pp.compiled.tape import Tape, Term, is_constant, is_static, kind_of, sources_of

ONE, ZERO = np.float64(1), np.float64(0)
_MOST_STATISTICS = 100


@dataclass(frozen=True)
class Form:
    """A sum of statistics times their coefficients, and a remainder."""

    coefficients: Mapping[Any, Any] = field(default_factory=dict)  # By statistic.
    remainder: Any = ZERO

    @property
    def is_linear(self) -> bool:
        """Whether there is no remainder."""
        return is_constant(self.remainder, 0)

    @property
    def is_impossible(self) -> bool:
        """Whether the form is minus infinity."""
        return is_constant(self.coefficients.get(ONE, ZERO), -math.inf)


class Separator:
    """Splits terms into a part that depends on the data, and one that depends on the unknowns.

    ``references`` gives the value of each observed input to measure statistics from. An ordering
    of a term in ``monotone`` that only bounds the support is left out, and ``checks_extremes``
    then says that the density itself must be checked at the least and the greatest observation.
    """

    def __init__(
        self,
        tape: Tape,
        unknown: Collection[str],
        references: Mapping[Term, Any],
        monotone: Collection[Term],
    ) -> None:
        self._tape, self._apply = tape, tape.apply
        self._unknown, self._references = frozenset({*unknown, "memory"}), references
        self._monotone, self._forms = monotone, dict[Term, Form]()
        self.checks_extremes = False

    def split(self, density: Any) -> Form:
        """The form of a log-density."""
        for term in self._tape.needed([density]):  # In order, so that no recursion is deep.
            self.form(term)
        form = self.form(density)
        kept = {
            statistic: weight
            for statistic, weight in form.coefficients.items()
            if not self._is_data(weight) or is_constant(weight, -math.inf)
        }
        return Form(kept, form.remainder)

    def _is_data(self, value: Any) -> bool:
        return not sources_of(value) & self._unknown

    def form(self, value: Any) -> Form:
        """The form of any term, with nothing left out."""
        if is_static(value):
            return Form({ONE: value})
        if value not in self._forms:
            found = None
            if value.dtype == "float64":
                found = self._statistic(value) if self._is_data(value) else self._mixed(value)
            usable = found is not None and len(found.coefficients) <= _MOST_STATISTICS
            self._forms[value] = found if found and usable else Form({}, value)
        return self._forms[value]

    def _statistic(self, term: Any) -> Form:
        if not self._references or is_static(term):
            return Form({ONE: term} if is_static(term) else {term: ONE})
        apply, centre = self._apply, self._tape.substitute(term, self._references)
        centre = apply(ps.switch, apply(ps.lt, apply(ps.abs, centre), math.inf), centre, ZERO)
        return Form({ONE: centre, apply(ps.sub, term, centre): ONE})

    def _mixed(self, term: Term) -> Form | None:
        """The form of a term in both the data and the unknowns, or None if it is all remainder."""
        kind, args = kind_of(term), term.args
        if kind in ("Add", "Sub"):
            second = self.form(args[1])
            second = second if kind == "Add" else self._scaled(second, -ONE)
            return self._sum(self.form(args[0]), second)
        if kind == "Neg":
            return self._scaled(self.form(args[0]), -ONE)
        if kind == "Switch":
            return self._choice(args[0], self.form(args[1]), self.form(args[2]))
        if kind == "Mul":
            return self._product(*map(self.form, args))
        if kind == "TrueDiv" and (parts := self._factors(args[1])):
            data, weight = (self._apply(ps.reciprocal, each) for each in parts)
            return self._product(self.form(args[0]), self._scaled(self._statistic(data), weight))
        if kind == "Sqr" or (kind == "Pow" and is_constant(args[1], 2)):
            return self._product(self.form(args[0]), self.form(args[0]))
        if kind == "Exp":
            return self._exponential(self.form(args[0]))
        if kind in ("Log", "Pow") and (parts := self._factors(args[0])):
            self.checks_extremes = True  # The signs of the factors are lost.
            data, weight = (self._apply(ps.log, self._apply(ps.abs, each)) for each in parts)
            logarithm = self._sum(self._statistic(data), self.form(weight))
            if kind == "Log":
                return logarithm
            if is_static(args[1]) and not self._is_data(args[1]):  # An exp is cheaper than a power.
                return Form({}, self._apply(ps.exp, args[1] * (data + weight)))
            return self._exponential(self._product(logarithm, self.form(args[1])))
        return None

    def _factors(self, value: Any) -> tuple[Any, Any] | None:
        """Two factors of a value: one that is free of the unknowns, and one that is static."""
        if is_static(value) or self._is_data(value):
            return (ONE, value) if is_static(value) else (value, ONE)
        if kind_of(value) not in ("Mul", "TrueDiv"):
            return None
        one, other = map(self._factors, value.args)
        if one is None or other is None:
            return None
        return self._apply(value.op, one[0], other[0]), self._apply(value.op, one[1], other[1])

    def _sum(self, one: Form, other: Form) -> Form:
        coefficients = dict(one.coefficients)
        for statistic, weight in other.coefficients.items():
            coefficients[statistic] = coefficients.get(statistic, ZERO) + weight
        return Form(coefficients, one.remainder + other.remainder)

    def _scaled(self, form: Form, factor: Any) -> Form:
        coefficients = {k: weight * factor for k, weight in form.coefficients.items()}
        return Form(coefficients, ZERO if form.is_linear else form.remainder * factor)

    def _product(self, one: Form, other: Form) -> Form | None:
        for form, factor in ((one, other), (other, one)):
            if factor.is_linear and factor.coefficients.keys() == {ONE}:
                return self._scaled(form, factor.coefficients[ONE])
        if not (one.is_linear and other.is_linear):
            return None
        parts = (
            Form({math.prod(sorted((a, b), key=_rank)): one.coefficients[a] * weight})
            for a in one.coefficients
            for b, weight in other.coefficients.items()
        )
        return functools.reduce(self._sum, parts, Form())

    def _exponential(self, form: Form | None) -> Form | None:
        if form is None or not form.is_linear:
            return None
        varying = {k: weight for k, weight in form.coefficients.items() if isinstance(k, Term)}
        if not all(map(self._is_data, varying.values())):
            return None
        exponent = sum((statistic * weight for statistic, weight in varying.items()), ZERO)
        scale = self._apply(ps.exp, form.coefficients.get(ONE, ZERO))
        return Form({self._apply(ps.exp, exponent): scale})

    def _choice(self, condition: Any, yes: Form | None, no: Form | None) -> Form | None:
        if yes is None or no is None:
            return None
        choose, kind = functools.partial(self._apply, ps.switch, condition), kind_of(condition)
        if is_static(condition) and (no.is_impossible or yes.is_impossible):  # A parameter's check.
            limits = (ZERO, -math.inf)[:: 1 if no.is_impossible else -1]
            return self._sum(yes if no.is_impossible else no, Form({ONE: choose(*limits)}))
        if is_static(condition):
            weights = yes.coefficients, no.coefficients
            both = {
                k: choose(*(w.get(k, ZERO) for w in weights)) for k in {**weights[0], **weights[1]}
            }
            return Form(both, choose(yes.remainder, no.remainder))
        if self._is_data(condition):
            where = Form({choose(k, ZERO): w for k, w in yes.coefficients.items()})
            elsewhere = {choose(ZERO, k): w for k, w in no.coefficients.items()}
            return self._sum(where, Form(elsewhere, choose(yes.remainder, no.remainder)))
        if kind == "AND":
            return self._choice(condition.args[0], self._choice(condition.args[1], yes, no), no)
        if kind == "OR":
            return self._choice(condition.args[0], yes, self._choice(condition.args[1], yes, no))
        bounds = [arg for arg in condition.args if not is_static(arg)]
        if kind in ORDERINGS and len(bounds) == 1 and bounds[0] in self._monotone:
            for inside, outside in ((yes, no), (no, yes)):
                if outside.is_impossible:
                    self.checks_extremes = True
                    return inside
        return None


def _rank(value: Any) -> str:
    return getattr(value, "name", "")
