"""Unroll a PyTensor graph of small, fixed shapes onto a tape of scalar operations.

PyTensor's own numba backend takes seconds to compile and allocates an array for each scalar, so
it cannot sit in a loop that takes nanoseconds a step. An operation with no scalar form here still
works: it calls back into PyTensor.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor
from numpy.typing import NDArray
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Constant
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from bandit_pp.compiled.fingerprints import fingerprint
from bandit_pp.compiled.tape import Tape, Term, is_static

PLAIN_MODE = Mode(linker="py", optimizer=None)

_ARITHMETIC = {
    "Add": "{0} + {1}",
    "Sub": "{0} - {1}",
    "Mul": "{0} * {1}",
    "TrueDiv": "np.divide({0}, {1})",
    "Neg": "-{0}",
    "Sqr": "{0} * {0}",
    "Reciprocal": "np.divide(1.0, {0})",
    "Identity": "{0}",
    "Clip": "np.minimum(np.maximum({0}, {1}), {2})",
    "Sigmoid": "np.divide(1.0, 1.0 + np.exp(-{0}))",
    "Softplus": "np.logaddexp(0.0, {0})",
    "Log1mexp": "where({0} < -0.7, np.log1p(-np.exp({0})), np.log(-np.expm1({0})))",
    "RoundHalfToEven": "np.rint({0})",
}
_COMPARISONS = {"LT": "<", "GT": ">", "LE": "<=", "GE": ">=", "EQ": "==", "NEQ": "!="}
_LOGIC = {
    "AND": "{0} & {1}",
    "OR": "{0} | {1}",
    "XOR": "{0} ^ {1}",
    "Invert": "np.logical_not({0})",
}
# How to undo an operation on the observation: {0} is its result and {1} its other argument.
_UNDO = {
    ("Add", 0): "{0} - {1}",
    ("Add", 1): "{0} - {1}",
    ("Sub", 0): "{0} + {1}",
    ("Sub", 1): "{1} - {0}",
    ("Mul", 0): "np.divide({0}, {1})",
    ("Mul", 1): "np.divide({0}, {1})",
    ("TrueDiv", 0): "{0} * {1}",
    ("TrueDiv", 1): "np.divide({1}, {0})",
    ("Neg", 0): "-{0}",
    ("Log", 0): "np.exp({0})",
    ("Exp", 0): "np.log({0})",
    ("Log1p", 0): "np.expm1({0})",
}
_REARRANGING = {
    *("DimShuffle", "Reshape", "CumOp", "Dot", "Split", "IncSubtensor", "AdvancedIncSubtensor"),
    *("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1"),
}
_UNCHANGED = {"ScalarFromTensor", "TensorFromScalar", "SpecifyShape", "ViewOp", "DeepCopyOp"}
_DRAWS = {
    "normal": "{0} + {1} * random.normal(stream)",
    "halfnormal": "{0} + {1} * abs(random.normal(stream))",
    "lognormal": "np.exp({0} + {1} * random.normal(stream))",
    "uniform": "{0} + ({1} - {0}) * random.uniform(stream)",
    "exponential": "{0} * random.exponential(stream)",
    "weibull": "random.exponential(stream) ** (1.0 / {0})",
    "gamma": "{1} * random.gamma(stream, {0})",
    "invgamma": "{1} / random.gamma(stream, {0})",
    "beta": "random.beta(stream, {0}, {1})",
    "laplace": "{0} + {1} * (random.exponential(stream) - random.exponential(stream))",
    "logistic": "{0} + {1} * np.log(random.exponential(stream) / random.exponential(stream))",
    "gumbel": "{0} - {1} * np.log(random.exponential(stream))",
    "pareto": "{1} * np.exp(random.exponential(stream) / {0})",
    "t": "{1} + {2} * random.normal(stream) * np.sqrt({0} / 2 / random.gamma(stream, {0} / 2))",
    "bernoulli": "1.0 * (random.uniform(stream) < {0})",
    "binomial": "1.0 * random.binomial(stream, int({0}), {1})",
    "beta_binomial": "1.0 * random.binomial(stream, int({0}), random.beta(stream, {1}, {2}))",
    "poisson": "random.poisson(stream, {0})",
    "negative_binomial": "random.poisson(stream, random.gamma(stream, {0}) * (1 - {1}) / {1})",
    "geometric": "1.0 + np.floor(random.exponential(stream) / -np.log1p(-{0}))",
}

# Samplers that reject until they succeed would never return from these parameters' complements.
_VALID = {
    **dict.fromkeys(("gamma", "invgamma", "t", "negative_binomial"), "0 < {0} < inf"),
    "beta": "0 < {0} < inf and 0 < {1} < inf",
    "beta_binomial": "0 <= {0} < 1e18 and 0 < {1} < inf and 0 < {2} < inf",
    "binomial": "0 <= {0} < 1e18 and 0 <= {1} <= 1",
}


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


class Translator:
    """Turns graphs into arrays of terms, and notes where they bend or jump in the observation."""

    def __init__(self, tape: Tape, *, callbacks: bool = True) -> None:
        self.tape, self.callbacks = tape, callbacks
        self.marks: dict[Any, None] = {}
        self.atoms: dict[Any, None] = {}
        self.edges: dict[Any, None] = {}  # The marks at which it is compared with something.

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
            elif missing := [each for each in current.owner.inputs if each not in seen]:
                pending += missing
            else:
                results = self._node(current.owner, [seen[each] for each in current.owner.inputs])
                seen.update(zip(current.owner.outputs, results, strict=True))
        return seen[variable]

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
        if (
            isinstance(op, Elemwise)
            and len(node.outputs) == 1
            and not op.scalar_op.__dict__.get("fgraph")
        ):
            return [self._each(functools.partial(self._scalar, op.scalar_op), *args)]
        if isinstance(op, CAReduce):
            return [self._reduce(op, args[0])]
        if kind == "CheckParameterValue":
            valid = functools.reduce(
                lambda a, b: self._named("AND", a, b), (a.item() for a in args[1:])
            )
            return [self._each(lambda value: self._named("Switch", valid, value, -np.inf), args[0])]
        if kind in _UNCHANGED or isinstance(op, CheckAndRaise):
            return args[:1]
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
            return self._rearrange(node, args, 2 if "Inc" in kind or kind == "Dot" else 1)
        return self._call_back(node, args)

    def _rearrange(self, node: Any, args: list[Any], data: int) -> list[Any]:
        """Let the operation move the terms about; a computed index becomes a choice among all."""
        for i in range(data, len(args)):
            if _is_symbolic(args[i]):
                if args[i].size > 1:
                    return self._call_back(node, args)
                result = None
                for index in range(max(args[0].shape)):
                    fixed = [*args[:i], objects(np.full(args[i].shape, index)), *args[i + 1 :]]
                    try:
                        (option,) = self._rearrange(node, fixed, data)
                    except IndexError:
                        break
                    chosen = objects(self._named("EQ", args[i].item(), float(index)))
                    switch = functools.partial(self._named, "Switch")
                    result = (
                        option if result is None else self._each(switch, chosen, option, result)
                    )
                return [result]
        indices = map(_concrete, args[data:], node.inputs[data:])
        try:
            return _perform(node, [*(arg.copy() for arg in args[:data]), *indices])
        except TypeError:  # It insists on numbers.
            return self._call_back(node, args)

    def _reduce(self, op: Any, values: NDArray[np.object_]) -> NDArray[np.object_]:
        axes = tuple(range(values.ndim)) if op.axis is None else tuple(op.axis)
        values = np.moveaxis(values, axes, range(len(axes)))
        layers = list(map(objects, values.reshape(-1, *values.shape[len(axes) :])))
        combine = functools.partial(self._scalar, op.scalar_op)
        if not layers:
            return objects(np.full(values.shape[len(axes) :], op.scalar_op.identity))
        return functools.reduce(lambda a, b: self._each(combine, a, b), layers)

    def _scalar(self, op: Any, *args: Any) -> Any:
        name = type(op).__name__
        if name in ("Add", "Mul") and len(args) != 2:
            return functools.reduce(lambda a, b: self._named(name, a, b), args)
        if name == "Second":
            return args[1]
        if name == "Cast":
            if op.o_type.dtype == "bool":
                return self._truth(args[0])
            whole = "int" in op.o_type.dtype and getattr(args[0], "inverse", None) is None
            return self.tape.apply("np.trunc({0})", self._number(args[0])) if whole else args[0]
        if stable := self._stabilised(name, args):
            return stable
        if name in _ARITHMETIC or name in _COMPARISONS or name in _LOGIC or name == "Switch":
            return self._named(name, *args)
        function = (getattr(op, "nfunc_spec", None) or ("",))[0]
        template = None
        if function.startswith("scipy.special."):
            template = self.tape.special(function.rpartition(".")[2], len(args))
        elif isinstance(getattr(np, function, None), np.ufunc):
            template = f"np.{function}({', '.join(f'{{{i}}}' for i in range(len(args)))})"
        template = template or self._callback(op.impl, len(args), name)
        return self._apply(name, template, args, boolean=name in ("IsNan", "IsInf"))

    def _stabilised(self, name: str, args: Sequence[Any]) -> Term | None:
        """Rewrite the forms that would lose a tail to rounding, as PyTensor's optimiser does."""
        inner, apply = args[-1], self.tape.apply
        template = getattr(inner, "template", "")
        if name in ("Add", "Sub") and args[0] == 1 and template.startswith("erf("):
            argument = apply("-{0}", *inner.args) if name == "Add" else inner.args[0]
            return apply(self.tape.special("erfc", 1) or "", argument)
        if name == "Log" and template.startswith("erfc("):
            tail = apply(self.tape.special("log_ndtr", 1) or "", inner.args[0] * -np.sqrt(2))
            return tail + np.log(2)
        if name == "Log" and (exponents := _exponents(inner)):
            total = functools.reduce(functools.partial(apply, "np.logaddexp({0}, {1})"), exponents)
            return total if isinstance(total, Term) else None
        return None

    def _named(self, name: str, *args: Any) -> Any:
        if name == "Switch":
            condition, options = self._truth(args[0]), args[1:]
            boolean = all(map(_is_boolean, options))
            options = options if boolean else tuple(map(self._number, options))
            if not isinstance(condition, Term):
                return options[0 if condition else 1]
            return self.tape.apply("where({0}, {1}, {2})", condition, *options, boolean=boolean)
        if name in _LOGIC:
            return self.tape.apply(_LOGIC[name], *map(self._truth, args), boolean=True)
        if name in _COMPARISONS:
            return self._apply(name, f"{{0}} {_COMPARISONS[name]} {{1}}", args, boolean=True)
        return self._apply(name, _ARITHMETIC[name], args)

    def _apply(self, name: str, template: str, args: Sequence[Any], boolean: bool = False) -> Any:
        result = self.tape.apply(template, *map(self._number, args), boolean=boolean)
        moving = [i for i, arg in enumerate(args) if not is_static(arg)]
        if len(moving) == 1 and (inverse := args[moving[0]].inverse):
            others = [self._number(arg) for arg in args if is_static(arg)]
            if undo := _UNDO.get((name, moving[0])):
                result.inverse = lambda value: inverse(self.tape.apply(undo, value, *others))
                self.marks[result.inverse(np.float64(0))] = None
            elif name in _COMPARISONS or name == "Clip" or "imum" in name:
                self.marks |= dict.fromkeys(map(inverse, others))
                self.edges |= dict.fromkeys(map(inverse, others))
                if name in ("EQ", "NEQ"):
                    self.atoms[inverse(others[0])] = None
        return result

    def _number(self, value: Any) -> Any:
        return self.tape.apply("1.0 * {0}", value) if _is_boolean(value) else value

    def _truth(self, value: Any) -> Any:
        return value if _is_boolean(value) else self.tape.apply("{0} != 0", value, boolean=True)

    def _draw(self, node: Any, size: Any, parameters: list[Any]) -> NDArray[np.object_]:
        op = node.op
        if not type(op).__module__.startswith(("pytensor.", "pymc.distributions.continuous")):
            raise Untranslatable(op.name)
        if op.name == "categorical" and parameters[0].ndim == 1 and (size is None or not size.size):
            point = self.tape.apply("random.uniform(stream)")
            below = [self._named("GE", point, edge) for edge in np.cumsum(parameters[0])[:-1]]
            return objects(sum(map(self._number, below), np.float64(0)))
        if op.name not in _DRAWS:
            raise Untranslatable(op.name)
        template = _DRAWS[op.name]
        if op.name in _VALID:
            template += f" if {_VALID[op.name]} else nan"
        if size is not None:
            parameters = [np.broadcast_to(each, tuple(map(int, size))) for each in parameters]
        return self._each(
            lambda *args: self.tape.apply(template, *map(self._number, args)), *parameters
        )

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
            *(self.tape.text(e) for a in arrays for e in a.flat),
        ]
        terms = list(dict.fromkeys(e for arg in arrays for e in arg.flat if isinstance(e, Term)))

        @functools.lru_cache(maxsize=1)
        def evaluate(*values: float) -> list[Any]:
            lookup = dict(zip(terms, values, strict=True))
            fill = functools.partial(self._each, lambda entry: lookup.get(entry, entry))
            filled = [fill(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
            return run(*map(_concrete, filled, node.inputs))

        def entry(which: int, where: tuple[int, ...]) -> Any:
            template = self._callback(
                lambda *v: evaluate(*v)[which][where], len(terms), str(node.op)
            )
            return self.tape.apply(template, *map(self._number, terms))

        with np.errstate(all="ignore"):
            trial = evaluate(*np.random.default_rng(0).uniform(0.2, 0.8, len(terms)))
        results = [objects(np.array(value)) for value in trial]
        for which, result in enumerate(results if terms else ()):
            for where in np.ndindex(result.shape):
                result[where] = entry(which, where)
        return results


def _is_boolean(value: Any) -> bool:
    return value.boolean if isinstance(value, Term) else isinstance(value, bool | np.bool_)


def _exponents(value: Any) -> list[Any]:
    """The exponents, if the value is a sum of exponentials, whose logarithm would underflow."""
    template = getattr(value, "template", "")
    if template == "np.exp({0})":
        return list(value.args)
    if template == _ARITHMETIC["Add"] and all(parts := list(map(_exponents, value.args))):
        return parts[0] + parts[1]
    return []
