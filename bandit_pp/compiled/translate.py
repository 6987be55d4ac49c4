"""Unroll a PyTensor graph of small, fixed shapes onto a tape of its own scalar operations.

PyTensor's tensor backend allocates an array for each scalar, so it cannot sit in a loop that takes
nanoseconds a step. An operation with no scalar form still works: it calls back into PyTensor.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Constant
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from scipy.linalg import solve_triangular

from bandit_pp.compiled.draws import template_of
from bandit_pp.compiled.fingerprints import fingerprint
from bandit_pp.compiled.stable import stable_form
from bandit_pp.compiled.tape import Tape, Term, dtype_of, text

PLAIN_MODE = Mode(linker="py", optimizer=None)

_REARRANGING = {
    *("DimShuffle", "Reshape", "CumOp", "Split", "IncSubtensor", "AdvancedIncSubtensor"),
    *("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1"),
}
_UNCHANGED = {"ScalarFromTensor", "TensorFromScalar", "SpecifyShape", "ViewOp", "DeepCopyOp"}
_MOST_CHOICES = 4096  # The most combinations of values that computed indices may take.


class Untranslatable(Exception):
    """The graph needs something that this translation does not allow."""


def objects(value: Any) -> NDArray[np.object_]:
    """An array of terms and NumPy scalars."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return value
    plain = np.asarray(value)
    if plain.dtype == object:
        return plain
    out = np.empty(plain.size, object)
    out[:] = list(plain.ravel() if plain.dtype == bool else plain.ravel().astype(float))
    return out.reshape(plain.shape)


def _is_symbolic(value: Any) -> bool:
    return isinstance(value, np.ndarray) and any(isinstance(entry, Term) for entry in value.flat)


def _concrete(value: Any, variable: Any) -> Any:
    return value.astype(float).astype(variable.dtype) if isinstance(value, np.ndarray) else value


def _perform(node: Any, inputs: Sequence[Any]) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, list(inputs), storage)
    unwrap = np.frompyfunc(
        lambda entry: entry[()] if isinstance(entry, np.ndarray) else entry, 1, 1
    )
    return [objects(unwrap(objects(cell[0]))) for cell in storage]  # Assignment nests 0-d arrays.


def _conjuncts(conditions: Sequence[Any]) -> Iterator[Any]:
    """The arrays of tests that all these conditions are made of."""
    for each in conditions:
        if each.owner and type(each.owner.op).__name__ in ("All", "MakeVector", *_UNCHANGED):
            yield from _conjuncts(each.owner.inputs)
        else:
            yield each


class Translator:
    """Turns graphs into arrays of terms.

    PyMC sets every entry of a log-density to minus infinity if any has invalid parameters. With
    ``by_entry``, only the invalid entry is set, so each entry depends on its own parameters alone.
    """

    def __init__(self, tape: Tape, *, callbacks: bool = True, by_entry: bool = False) -> None:
        self.tape, self.callbacks, self.by_entry = tape, callbacks, by_entry

    def __call__(self, output: Any, inputs: Mapping[Any, Any]) -> NDArray[np.object_]:
        """Translate ``output``, given the terms that stand for its inputs."""
        return self._value(output, {key: objects(value) for key, value in inputs.items()})

    def _value(self, variable: Any, seen: dict[Any, Any]) -> Any:
        pending = [variable]
        while pending:
            current = pending[-1]
            if current in seen or isinstance(current.type, RandomType):
                seen.setdefault(pending.pop(), None)
            elif current.owner is None:
                data = current.data if isinstance(current, Constant) else current.get_value()
                seen[current] = objects(data) if hasattr(current.type, "dtype") else data
            elif self.by_entry and type(current.owner.op).__name__ == "CheckParameterValue":
                seen[current] = self._checked_by_entry(*current.owner.inputs, seen=seen)
            elif missing := [each for each in current.owner.inputs if each not in seen]:
                pending += missing
            else:
                results = self._node(current.owner, [seen[each] for each in current.owner.inputs])
                seen.update(zip(current.owner.outputs, results, strict=True))
        return seen[variable]

    def _checked_by_entry(self, value: Any, *conditions: Any, seen: dict[Any, Any]) -> Any:
        result, both = self._value(value, seen), functools.partial(self.tape.apply, ps.and_)
        for condition in _conjuncts(conditions):
            tests = self._each(functools.partial(self._as, "bool"), self._value(condition, seen))
            shape = result.shape if tests.shape[: result.ndim] == result.shape else ()
            rows = tests.reshape(math.prod(shape), -1)
            valid = np.array([functools.reduce(both, row, np.True_) for row in rows], object)
            result = self._each(self._choose, valid.reshape(shape), result, -np.inf)
        return result

    def _each(self, function: Any, *arrays: Any) -> NDArray[np.object_]:
        with np.errstate(all="ignore"):
            return objects(np.frompyfunc(function, len(arrays), 1)(*arrays))

    def _node(self, node: Any, args: list[Any]) -> list[Any]:
        op, kind = node.op, type(node.op).__name__
        if isinstance(op, OpFromGraph):
            inner = dict(zip(op.inner_inputs, args, strict=False))
            return [self._value(output, inner) for output in op.inner_outputs]
        if isinstance(op, RandomVariable):
            return [None, self._draw(node, args[1], args[2:])]
        if any(isinstance(each.type, RandomType) for each in node.inputs):
            raise Untranslatable(kind)
        if isinstance(op, ps.ScalarOp | Elemwise) and len(node.outputs) == 1:
            scalar_op = getattr(op, "scalar_op", op)
            if not hasattr(scalar_op, "fgraph"):
                dtypes = [each.type.dtype for each in (*node.inputs, *node.outputs)]
                return [self._each(functools.partial(self._scalar, scalar_op, dtypes), *args)]
        if isinstance(op, CAReduce):
            return [self._reduce(node, args[0])]
        if kind == "CheckParameterValue":
            conditions = (self._as("bool", each.item()) for each in args[1:])
            valid = functools.reduce(functools.partial(self.tape.apply, ps.and_), conditions)
            return [self._each(lambda value: self._choose(valid, value, -np.inf), args[0])]
        if kind in _UNCHANGED or isinstance(op, CheckAndRaise):
            return args[:1]
        if kind in ("Softmax", "LogSoftmax"):
            exponentials = pt.exp((x := node.inputs[0]) - x.max(axis=op.axis, keepdims=True))
            total = exponentials.sum(axis=op.axis, keepdims=True)
            plain = (
                exponentials / total if kind == "Softmax" else pt.log(exponentials) - pt.log(total)
            )
            return [self._value(plain, {x: args[0]})]
        if kind == "Shape":
            return [objects(np.array(args[0].shape))]
        if kind == "MakeVector":
            return [objects(np.array([arg.item() for arg in args], dtype=object))]
        if kind == "Alloc":
            return [np.broadcast_to(args[0], [int(size.item()) for size in args[1:]])]
        if kind == "Join":
            axis = op.axis if args[0].ndim else int(args[0].item())
            return [np.concatenate([arg for arg in args if arg.ndim], axis)]
        if kind in _REARRANGING:
            return self._rearrange(node, args, 2 if "Inc" in kind else 1)
        core = type(getattr(op, "core_op", op)).__name__
        if core == "Dot":
            numbers = (self._each(functools.partial(self._as, "float64"), arg) for arg in args)
            return [objects(np.asarray(np.matmul(*numbers), object))]
        solves = core in ("Solve", "SolveTriangular")
        if solves and args[0].size == len(args[0].T) ** 2 and not _is_symbolic(args[0]):
            return [self._solve(getattr(op, "core_op", op), *args)]
        return self._call_back(node, args)

    def _solve(self, op: Any, matrix: Any, right: Any) -> NDArray[np.object_]:
        """Multiply by the inverse of a constant matrix, as a multivariate normal prior does."""
        square = matrix.astype(float).reshape(matrix.shape[-2:])
        if type(op).__name__ == "SolveTriangular":
            inverse = solve_triangular(square, np.eye(len(square)), lower=op.lower)
        else:
            inverse = np.linalg.inv(square)
        columns = np.moveaxis(right, -op.b_ndim, 0)
        rows = [sum(columns[k] * row[k] for k in np.flatnonzero(row)) for row in inverse]
        return np.moveaxis(np.array(rows, object), 0, -op.b_ndim)

    def _rearrange(self, node: Any, args: list[Any], data: int) -> list[Any]:
        """Apply an indexing or reshaping operation directly to the arrays of terms."""
        if computed := [i for i in range(data, len(args)) if _is_symbolic(args[i])]:
            return self._among_indices(node, args, data, computed)
        indices = map(_concrete, args[data:], node.inputs[data:], strict=True)
        moved = [arg.copy() for arg in args[:data]]
        if type(node.op).__name__ == "CumOp" or data == 2:  # These do arithmetic.
            moved = [self._each(functools.partial(self._as, "float64"), arg) for arg in moved]
        try:
            return _perform(node, [*moved, *indices])
        except TypeError:  # It insists on numbers.
            return self._call_back(node, args)

    def _among_indices(self, node: Any, args: list[Any], data: int, at: list[int]) -> list[Any]:
        """Choose among the results for every value of the indices. One out of range gives NaN."""
        if any(node.inputs[i].type.dtype == "bool" for i in at):
            raise Untranslatable(f"the shape of {node.op} may vary")
        terms = list(dict.fromkeys(e for i in at for e in args[i].flat if isinstance(e, Term)))
        length = max(args[0].shape, default=0)
        picks = len(terms) > 1 and len(at) == data == 1 and "Advanced" in type(node.op).__name__
        if picks and (found := self._entry_by_entry(node, args, at[0])) is not None:
            return [found]
        if (2 * length + 1) ** len(terms) > _MOST_CHOICES:
            return self._call_back(node, args)
        result = None
        for values in itertools.product(range(-length, length + 1), repeat=len(terms)):
            lookup = dict(zip(terms, map(np.float64, values), strict=True))
            fixed = [
                self._each(lambda e, lookup=lookup: lookup.get(e, e), arg) if i in at else arg
                for i, arg in enumerate(args)
            ]
            try:
                option, *others = self._rearrange(node, fixed, data)
            except IndexError:
                continue
            if others or (result is not None and result.shape != option.shape):
                raise Untranslatable(f"the shape of {node.op} may vary")
            matches = (self.tape.apply(ps.eq, self._as("float64", k), v) for k, v in lookup.items())
            chosen = functools.reduce(functools.partial(self.tape.apply, ps.and_), matches)
            earlier = np.nan if result is None else result
            result = self._each(functools.partial(self._choose, chosen), option, earlier)
        if result is None:
            raise Untranslatable(f"no index suits {node.op}")
        return [result]

    def _entry_by_entry(self, node: Any, args: list[Any], at: int) -> Any:
        """Like ``_among_indices``, if each index picks one entry of the result; otherwise None."""
        result: Any = np.nan
        indices = self._each(functools.partial(self._as, "float64"), args[at])
        for value in range(max(args[0].shape)):
            fixed = [*args[:at], objects(np.full(indices.shape, value)), *args[at + 1 :]]
            try:
                (option,) = self._rearrange(node, fixed, 1)
            except IndexError:
                break
            if option.size != indices.size:
                return None
            chosen = self._each(functools.partial(self.tape.apply, ps.eq, float(value)), indices)
            result = self._each(self._choose, chosen.reshape(option.shape), option, result)
        return result

    def _reduce(self, node: Any, values: NDArray[np.object_]) -> NDArray[np.object_]:
        op, dtype = node.op, node.outputs[0].dtype
        axes = tuple(range(values.ndim)) if op.axis is None else tuple(op.axis)
        values = np.moveaxis(values, axes, range(len(axes)))
        if not values.size:
            return objects(np.full(values.shape[len(axes) :], op.scalar_op.identity, dtype))
        values = self._each(functools.partial(self._held, dtype), values)
        layers = map(objects, values.reshape(-1, *values.shape[len(axes) :]))
        combine = functools.partial(self._scalar, op.scalar_op, [dtype] * 3)
        return functools.reduce(lambda a, b: self._each(combine, a, b), layers)

    def _as(self, dtype: str, value: Any) -> Any:
        if dtype_of(value) == dtype:
            return value
        return self.tape.apply(ps.Cast(ps.get_scalar_type(dtype)), value)

    def _held(self, dtype: str, value: Any) -> Any:
        """A value of a PyTensor type, as the tape holds it."""
        return self._as("bool" if dtype == "bool" else "float64", value)

    def _choose(self, condition: Any, yes: Any, no: Any) -> Any:
        dtype = "bool" if dtype_of(yes) == dtype_of(no) == "bool" else "float64"
        options = self._as(dtype, yes), self._as(dtype, no)
        return self.tape.apply(ps.switch, self._as("bool", condition), *options)

    def _scalar(self, op: Any, dtypes: Sequence[str], *args: Any) -> Any:
        """Apply an operation. ``dtypes`` are PyTensor's types of its arguments and its result."""
        apply, result = self.tape.apply, dtypes[-1]
        if isinstance(op, ps.Switch):
            return self._choose(*args)
        if isinstance(op, ps.Second | ps.Identity):
            return self._held(result, args[-1])
        if isinstance(op, ps.Cast):
            value = self._held(result, args[0])
            return apply(ps.trunc, value) if "int" in result and "float" in dtypes[0] else value
        if isinstance(op, ps.UnaryBitOp | ps.BinaryBitOp):
            if result != "bool":  # NaN, which stands for a parameter left open, has no bits.
                numbers = [self._as("float64", arg) for arg in args]
                args = tuple(self._choose(apply(ps.isnan, each), 0.0, each) for each in numbers)
            args = tuple(self._as("bool" if result == "bool" else "int64", arg) for arg in args)
        else:
            args = tuple(self._as("float64", arg) for arg in args)
        if isinstance(op, ps.Add | ps.Mul | ps.BinaryBitOp):
            return self._held(result, functools.reduce(functools.partial(apply, op), args))
        return self._held(result, stable_form(self.tape, op, *args))

    def _draw(self, node: Any, size: Any, parameters: list[Any]) -> NDArray[np.object_]:
        op, number = node.op, functools.partial(self._as, "float64")
        if op.name == "categorical":
            chances = parameters[0]
            shape = chances.shape[:-1] if size is None or not size.size else tuple(map(int, size))
            rows = np.broadcast_to(chances, (*shape, chances.shape[-1])).reshape(
                -1, chances.shape[-1]
            )
            return objects(np.array(list(map(self._pick, rows)), object).reshape(shape))
        if (template := template_of(op)) is None:
            raise Untranslatable(op.name)
        if size is not None:
            parameters = [np.broadcast_to(each, tuple(map(int, size))) for each in parameters]
        return self._each(lambda *args: self.tape.call(template, *map(number, args)), *parameters)

    def _pick(self, chances: NDArray[np.object_]) -> Any:
        point = self.tape.call("random.uniform(stream)")
        below = (self.tape.apply(ps.ge, point, edge) for edge in np.cumsum(chances)[:-1])
        return sum((self._as("float64", each) for each in below), np.float64(0))

    def _callback(self, function: Any, arguments: int, name: str) -> str:
        if not self.callbacks:
            raise Untranslatable(name)
        return self.tape.callback(function, arguments)

    def _call_back(self, node: Any, args: list[Any]) -> list[Any]:
        copy = node.op.make_node(*(each.type() for each in node.inputs))
        run = pytensor.function(
            copy.inputs, copy.outputs, mode=PLAIN_MODE, on_unused_input="ignore"
        )
        arrays = [arg for arg in args if isinstance(arg, np.ndarray)]
        sizing = type(node.op).__name__ in ("ARange", "Nonzero", "Unique") or any(
            _is_symbolic(arg) and "float" not in each.dtype
            for arg, each in zip(args, node.inputs, strict=True)
        )
        if (
            sizing
            and any(map(_is_symbolic, args))
            and any(None in v.type.shape for v in node.outputs)
        ):
            raise Untranslatable(f"the shape of {node.op} may vary")
        self.tape.hidden += [
            fingerprint(node.op),
            *(text(e) for a in arrays for e in a.flat),
        ]
        terms = list(dict.fromkeys(e for arg in arrays for e in arg.flat if isinstance(e, Term)))

        @functools.lru_cache(maxsize=1)
        def evaluate(*values: float) -> list[Any]:
            lookup = dict(zip(terms, values, strict=True))
            fill = functools.partial(self._each, lambda entry: lookup.get(entry, entry))
            filled = [fill(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
            return run(*map(_concrete, filled, node.inputs, strict=True))

        def entry(which: int, where: tuple[int, ...]) -> Any:
            template = self._callback(
                lambda *v: evaluate(*v)[which][where], len(terms), str(node.op)
            )
            return self.tape.call(template, *(self._as("float64", term) for term in terms))

        with np.errstate(all="ignore"):
            trial = evaluate(*np.random.default_rng(0).uniform(0.2, 0.8, len(terms)))
        results = [objects(np.array(value)) for value in trial]
        for which, result in enumerate(results if terms else ()):
            for where in np.ndindex(result.shape):
                result[where] = entry(which, where)
        return results
