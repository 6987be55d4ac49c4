"""Write many similar formulas as one, whose inputs are the static terms in which they differ.

The arms of a joint model have one law at different parameters. Merged, it is compiled once.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps

from bandit_pp.compiled.tape import Tape, Term, dtype_of, is_static, text

Column = tuple[Any, ...]  # One value for each formula; None where that formula has no use for it.


def _shape(value: Any) -> Any:
    """What two values must have in common to be merged without a switch."""
    if is_static(value):
        return None
    return value.op or value.name, tuple(map(dtype_of, value.args))


class Merger:
    """Builds merged terms on a new ``tape``. Its input ``row[i]`` stands for ``columns[i]``."""

    def __init__(self, source: Tape) -> None:
        self.tape = Tape(source)
        self.columns: list[Column] = []
        self._merged: dict[tuple[str, ...], Any] = {}

    def __call__(self, values: Sequence[Any]) -> Any:
        """The merged form of one value from each formula."""
        key = tuple("" if each is None else text(each) for each in values)
        if key not in self._merged:
            self._merged[key] = self._merge(tuple(values))
        return self._merged[key]

    def _merge(self, column: Column) -> Any:
        present = [each for each in column if each is not None]
        first, shape = present[0], _shape(present[0])
        like = [None if each is None else np.bool_(_shape(each) == shape) for each in column]
        if np.False_ in like:
            parts = (
                self(
                    [
                        each if same == wanted else None
                        for each, same in zip(column, like, strict=True)
                    ]
                )
                for wanted in (True, False)
            )
            return self.tape.apply(ps.switch, self(like), *parts)
        if shape is None:
            if not isinstance(first, Term) and len(set(map(text, present))) == 1:
                return first
            term, dtype = self.input(column), dtype_of(first)
            cast = ps.Cast(ps.get_scalar_type(dtype))
            return term if dtype == "float64" else self.tape.apply(cast, term)
        if first.op is None:
            return self.tape.input(first.name, *first.sources)
        arguments = [
            self([None if each is None else each.args[k] for each in column])
            for k in range(len(first.args))
        ]
        return (self.tape.call if isinstance(first.op, str) else self.tape.apply)(
            first.op, *arguments
        )

    def input(self, column: Column) -> Term:
        """A new input, which stands for these static values."""
        place = len(self.columns)
        self.columns.append(tuple(np.float64(1) if each is None else each for each in column))
        return self.tape.input(f"row[{place}]", f"parameter {place}")
