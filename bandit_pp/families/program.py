"""A model's log-density, sampler, prior and transforms as plain and compiled functions.

A member is a row of floats: its parameters, then the static terms that the compiled code needs.
A dependent member's history is a flag for "started", and the previous observation.
"""

import functools
import hashlib
import itertools
import math
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pytensor.gradient import NullTypeGradError
from pytensor.graph.replace import clone_replace, graph_replace
from pytensor.graph.traversal import ancestors

from bandit_pp.errors import ModelError
from bandit_pp.families.base import Floats, Parameters, frozen
from bandit_pp.families.graph import Graph, double_precision
from bandit_pp.families.tape import Tape, Term
from bandit_pp.families.translate import PLAIN_MODE, Translator, Untranslatable, objects


class Program:
    """Everything that is generated from one model."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.tape = graph, Tape()
        sizes = [math.prod(shape) for shape in graph.shapes.values()]
        edges = itertools.pairwise([0, *itertools.accumulate(sizes)])
        self.places = {name: slice(*edge) for name, edge in zip(graph.shapes, edges, strict=True)}
        self.size = sum(sizes)
        self._terms = {
            graph.inputs[name]: self._inputs("row", place.start, graph.shapes[name])
            for name, place in self.places.items()
        }
        self._x = self.tape.input("x", static=False)
        self._x.inverse = lambda value: value
        self._previous = self.tape.input("previous", static=False)
        if graph.previous is not None:
            self._terms[graph.previous] = self._previous
        steps = [graph.observation(first) for first in (False, True)[: 1 + self.dependent]]
        translator = Translator(self.tape)
        try:
            self._densities = [self._of_observation("logp", step, translator) for step in steps]
        except (NotImplementedError, Untranslatable) as error:
            raise ModelError(
                f"PyMC cannot give the log-density of {graph.name}'s reward ({error}). Make every "
                "random input a named parameter, or give pm.CustomDist a logp."
            ) from None
        self._marks = self.tape.function("row", [*translator.marks, *translator.atoms])
        self._atom_count = len(translator.atoms)
        self._edges = self.tape.function("row", list(translator.edges))
        self._draws = [self._sampler(step) for step in steps]
        prediction = graph.deterministic("prediction")
        self.predicts = prediction is not None
        self._prediction = self._translate(prediction).item() if self.predicts else math.nan
        outputs = [*self._densities, *(term for term, _ in self._draws), self._prediction]
        used = [arg for term in self.tape.needed(outputs) if not term.static for arg in term.args]
        hoisted = [t for t in [*used, *outputs] if isinstance(t, Term) and t.static and t.template]
        self._slots = {term: self.size + i for i, term in enumerate(dict.fromkeys(hoisted))}
        self._preparation = self.tape.lines(list(self._slots))
        self._preparation += [f"row[{slot}] = {term.name}" for term, slot in self._slots.items()]
        self._prepare = self.tape.define("row", [*self._preparation, "return row"])
        self._priors = [self._translate(graph.log_prior(name)).item() for name in graph.inputs]
        potentials = [
            self._translate(graph.cut(each).sum()).item() for each in graph.model.potentials
        ]
        self.log_priors = self.tape.function("row", self._priors)
        self._prior = sum(self._priors + potentials, np.float64(0))
        mean = graph.deterministic("mean")
        if mean is not None and graph.previous in set(ancestors([mean])):
            raise ModelError(
                f"In {graph.name}, 'mean' depends on previous. It is the long-run mean; name the "
                "mean of the next observation 'prediction'."
            )
        self.mean = (
            None if mean is None else self.tape.function("row", [self._translate(mean).item()])
        )
        defining = [*self._densities, self._prior]
        text = [*self.tape.lines(defining), *map(self.tape.text, defining), *graph.inputs]
        self.digest = hashlib.sha256(_renumbered("\n".join(text)).encode()).hexdigest()[:16]

    @property
    def dependent(self) -> bool:
        """Whether the model declares one step of a process."""
        return self.graph.previous is not None

    def _inputs(self, array: str, start: int, shape: tuple[int, ...]) -> Any:
        terms = [
            self.tape.input(f"{array}[{start + i}]", static=True) for i in range(math.prod(shape))
        ]
        return np.array(terms, dtype=object).reshape(shape)

    def _translate(self, output: Any, extra: Any = (), translator: Translator | None = None) -> Any:
        return (translator or Translator(self.tape))(output, self._terms | dict(extra))

    def _of_observation(self, kind: str, step: Any, translator: Translator | None = None) -> Any:
        value = step.type()
        result = self._translate(
            self.graph.derive(kind, step, value), {value: self._x}, translator
        ).item()
        if any("stream" in term.template for term in self.tape.needed([result])):
            raise Untranslatable("it would be random")
        return result

    def _sampler(self, step: Any) -> tuple[Any, bool]:
        """A native draw; failing that, the log-CDF to invert; failing that, PyMC's own draw."""
        try:
            return self._translate(step).item(), False
        except Untranslatable:
            pass
        try:
            return self._of_observation(
                "logcdf", step, Translator(self.tape, callbacks=False)
            ), True
        except (NotImplementedError, Untranslatable):
            pass
        inputs, lock = list(self._terms), threading.Lock()
        draw = pm.pytensorf.compile(inputs, step, mode=PLAIN_MODE, on_unused_input="ignore")
        generators = [
            each for each in draw.get_shared() if isinstance(each.get_value(), np.random.Generator)
        ]
        terms = [term for each in inputs for term in objects(self._terms[each]).flat]

        def call(key: float, *values: float) -> float:
            with lock:
                for i, generator in enumerate(generators):
                    generator.set_value(np.random.default_rng([int(key * 2**53), i]), borrow=True)
                named = self.unpack(np.array(values))
                return draw(
                    *(
                        np.array(v, dtype=i.dtype)
                        for v, i in zip([*named.values(), values[-1]], inputs, strict=False)
                    )
                )

        key = self.tape.apply("random.uniform(stream)")
        return self.tape.apply(self.tape.callback(call, 1 + len(terms)), key, *terms), False

    def pack(self, parameters: Parameters) -> Floats:
        """A member's row, with its parameters only. Missing ones are NaN."""
        row = np.full(self.size + len(self._slots), np.nan)
        for name, place in self.places.items():
            row[place] = np.ravel(parameters.get(name, np.nan))
        return row

    def unpack(self, row: Floats) -> dict[str, Any]:
        """The parameters in a row."""
        return {k: frozen(row[v].reshape(self.graph.shapes[k])) for k, v in self.places.items()}

    def row(self, parameters: Parameters) -> Floats:
        """A member's whole row."""
        return self._prepare(self.pack(parameters))

    def marks(self, row: Floats) -> tuple[Floats, Floats]:
        """Where the density may bend or jump, and where it may have an atom."""
        points = np.array(self._marks(row), dtype=float)
        return points, points[len(points) - self._atom_count :]

    def support_moves(self, one: Parameters, other: Parameters) -> bool:
        """Whether an edge of the support, or a jump, differs between two members."""
        edges = [self._edges(self.pack(each)) for each in (one, other)]
        return not np.array_equal(*edges, equal_nan=True)

    def _compile(self, arguments: str, bodies: Sequence[list[str]], ending: list[str]) -> Any:
        lines = ["row = laws.rows[member]", "stream = laws.stream"]
        if self.dependent:
            lines += ["history = laws.histories[member]", "previous = history[1]", "if history[0]:"]
            lines += [f"    {line}" for line in bodies[0]] + ["else:"]
            lines += [f"    {line}" for line in bodies[1]] + ["history[0], history[1] = 1.0, x"]
        return self.tape.define(
            arguments, lines + bodies[0] * (not self.dependent) + ending, compiled=True
        )

    def _assign(self, name: str, value: Any) -> list[str]:
        return [*self.tape.lines([value], self._slots), f"{name} = {self.tape.text(value)}"]

    @functools.cached_property
    def kernels(self) -> tuple[Any, Any]:
        """Compiled ``sample`` and ``log_density``."""
        draws = [
            self._inversion(term) if invert else self._assign("x", term)
            for term, invert in self._draws
        ]
        if self.predicts:  # The first observation has no past, so its error counts as 0.
            draws[0] += [*self._assign("forecast", self._prediction), "laws.error = x - forecast"]
            draws[-1] += ["laws.error = 0.0"] * self.dependent
        ending = [
            "if not abs(x) < inf:",
            "    raise ValueError('The model drew a NaN or infinite reward. Check that the '",
            "                     'model can be sampled, is stationary, and has valid parameters.')",
            "return x",
        ]
        densities = [self._assign("value", density) for density in self._densities]
        return (
            self._compile("laws, member", draws, ending),
            self._compile("laws, member, x", densities, ["return value"]),
        )

    def _inversion(self, log_cdf: Any) -> list[str]:
        """Statements that draw ``x`` by bracketing, then bisecting, the log-CDF."""
        middle = "np.floor(0.5 * (low + high))" if self.graph.discrete else "0.5 * (low + high)"
        return [
            "level, low, high, x = -random.exponential(stream), -inf, inf, 0.0",
            "while low < x < high:",
            *(f"    {line}" for line in self._assign("reached", log_cdf)),
            "    low, high = (low, x) if reached >= level else (x, high)",
            f"    x = 2 * low + 1 if high == inf else 2 * high - 1 if low == -inf else {middle}",
            "x = high",
        ]

    @functools.cache  # noqa: B019  (A program lives as long as its declaration.)
    def coordinates(self, unknown: tuple[str, ...]) -> "Coordinates":
        """The map between the real line and the unknown parameters."""
        return Coordinates(self, unknown)


class Coordinates:
    """Unconstrained coordinates ``u`` for some of a model's parameters."""

    def __init__(self, program: Program, unknown: tuple[str, ...]) -> None:
        self._program, tape, graph = program, program.tape, program.graph
        self._graphs: dict[Any, Any] = {}  # Each unknown input, as a graph of its coordinates.
        self._terms: dict[Any, Any] = {}
        forward: list[Any] = []
        self._backward: list[str] = []
        typical: list[str] = []
        self._jacobians: list[Any] = []
        for name in unknown:
            source, place = graph.inputs[name], program.places[name]
            transform, arguments = graph.transform(name)
            with double_precision():
                image = source if transform is None else transform.forward(source, *arguments)
                terms = program._translate(image)
                u = pt.tensor(dtype="float64", shape=terms.shape)
                back = u if transform is None else transform.backward(u, *arguments)
                self._terms[u] = program._inputs("u", len(forward), terms.shape)
                if transform is not None:
                    self._jacobians.append(transform.log_jac_det(u, *arguments).sum())
                centre = support_point(graph.cut(graph.variables[name], name))
            self._graphs[source] = back
            forward += list(terms.flat)
            for lines, output in ((self._backward, back), (typical, centre)):
                values = list(program._translate(output, self._terms).flat)
                lines += tape.lines(values)
                lines += [f"row[{place.start + i}] = {tape.text(v)}" for i, v in enumerate(values)]
        jacobians = [program._translate(each, self._terms).item() for each in self._jacobians]
        self._prior = sum(jacobians, program._prior)
        self.log_prior = tape.function("row, u", [self._prior])
        self._forward = tape.function("row", forward)
        self._place = tape.define("row, u", [*self._backward, "return row"])
        self._typical = tape.define("row", [*typical, "return row"])

    def of(self, parameters: Parameters) -> Floats:
        """A member's coordinates. One on the edge of its domain moves inside by a rounding error."""
        row = self._program.pack(parameters)
        point = np.array(self._forward(row), dtype=float)
        if not np.isfinite(point).all():
            inner = self._typical(row.copy())
            point = np.array(self._forward(row + 2e-16 * (inner - row)), dtype=float)
        return np.nan_to_num(point, posinf=36.0, neginf=-36.0)

    def typical(self, known: Parameters) -> Floats:
        """The coordinates of a point in the middle of the prior."""
        return np.array(self._forward(self._typical(self._program.pack(known))), dtype=float)

    def member(self, known: Parameters, point: Floats) -> Parameters:
        """The member at the given coordinates."""
        return {**known, **self._program.unpack(self._place(self._program.pack(known), point))}

    def _substitute(self, output: Any) -> Any:
        """Write a graph of the parameters as a graph of the coordinates."""
        for source, back in reversed(self._graphs.items()):
            output = clone_replace([output], {source: source.type.filter_variable(back)})[0]
        return output

    def with_prior(self, log_likelihood: Any, known: Parameters, point: Any) -> Any:
        """The log posterior as a graph of one vector of coordinates."""
        graph, start = self._program.graph, 0
        terms = [graph.log_prior(name) for name in graph.inputs] + self._jacobians
        terms += [graph.cut(each).sum() for each in graph.model.potentials]
        values = {
            graph.inputs[name]: pt.as_tensor(np.array(value, graph.inputs[name].dtype))
            for name, value in known.items()
        }
        for u, placed in self._terms.items():
            values[u] = point[start : start + placed.size].reshape(placed.shape)
            start += placed.size
        values = {old: old.type.filter_variable(new) for old, new in values.items()}
        return graph_replace(self._substitute(log_likelihood + sum(terms)), values, strict=False)

    @functools.cached_property
    def place(self) -> Any:
        """Compiled: move a curve's member to one coordinate, and return the log prior there."""
        program, prior = self._program, self._prior
        lines = [*self._backward, *program._preparation, *program.tape.lines([prior])]
        lines = [
            "row, u = curve.laws.rows[member], (point,)",
            *lines,
            f"return {program.tape.text(prior)}",
        ]
        return program.tape.define("curve, member, point", lines, compiled=True)

    @functools.cached_property
    def score(self) -> Callable[[Floats, Floats, Floats], list[Any]] | None:
        """PyTensor's gradient of the log-density in the coordinates, as ``f(row, u, x)``."""
        program, step = self._program, self._program.graph.observation()
        value = step.type()
        density = self._substitute(program.graph.derive("logp", step, value))
        try:
            with double_precision():
                gradients = pt.grad(density, list(self._terms), disconnected_inputs="ignore")
            strict, extra = (
                Translator(program.tape, callbacks=False),
                self._terms | {value: program._x},
            )
            terms = [t for each in gradients for t in program._translate(each, extra, strict).flat]
        except (NotImplementedError, NullTypeGradError, Untranslatable):
            return None
        return program.tape.function("row, u, x", terms)


def _renumbered(text: str) -> str:
    """Name terms in order of appearance, so that a digest depends on the formulas alone."""
    names: dict[str, str] = {}
    return re.sub(r"\bv\d+", lambda found: names.setdefault(found[0], f"v{len(names)}"), text)
