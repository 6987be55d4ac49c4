"""A model's log-density, sampler, prior and transforms as plain and compiled functions.

A member is a row of floats: its parameters, then the static terms that the compiled code needs.
A dependent member's history is a flag for "started", and the previous observation.
"""

import contextlib
import functools
import hashlib
import itertools
import math
import re
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from bandit_pp.compiled.fingerprints import fingerprint
from bandit_pp.compiled.structs import Floats
from bandit_pp.compiled.tape import Tape, Term
from bandit_pp.compiled.translate import PLAIN_MODE, Translator, Untranslatable, objects
from bandit_pp.errors import ModelError
from bandit_pp.families.base import Parameters, frozen
from bandit_pp.families.declared.graph import Graph

# A graph whose shapes vary builds arrays as long as the count. Mass beyond this shows as missing.
_LARGEST_COUNT = 1e5


class Program:
    """Everything that is generated from one model."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.tape = graph, Tape()
        sizes = [math.prod(shape) for shape in graph.shapes.values()]
        edges = itertools.pairwise([0, *itertools.accumulate(sizes)])
        self.places = {name: slice(*edge) for name, edge in zip(graph.shapes, edges, strict=True)}
        self.size = sum(sizes)
        self._terms = {
            graph.inputs[name]: self.inputs("row", place.start, graph.shapes[name])
            for name, place in self.places.items()
        }
        self.x = self.tape.input("x", static=False)
        self.x.inverse = lambda value: value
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
        self.edges = self.tape.function("row", list(translator.edges))
        self._draws = [self._sampler(step) for step in steps]
        prediction = graph.deterministic("prediction")
        self.predicts = prediction is not None
        self._prediction = self.translate(prediction).item() if self.predicts else math.nan
        outputs = [*self._densities, *(term for term, _ in self._draws), self._prediction]
        used = [arg for term in self.tape.needed(outputs) if not term.static for arg in term.args]
        hoisted = [t for t in [*used, *outputs] if isinstance(t, Term) and t.static and t.template]
        self._slots = {term: self.size + i for i, term in enumerate(dict.fromkeys(hoisted))}
        self.preparation = self.tape.lines(list(self._slots))
        self.preparation += [f"row[{slot}] = {term.name}" for term, slot in self._slots.items()]
        self._prepare = self.tape.define("row", [*self.preparation, "return row"])
        self._priors = [self.translate(graph.log_prior(name)).item() for name in graph.inputs]
        potentials = [
            self.translate(graph.cut(each).sum()).item() for each in graph.model.potentials
        ]
        self.log_priors = self.tape.function("row", [*self._priors, sum(potentials, np.float64(0))])
        self.prior = sum(self._priors + potentials, np.float64(0))
        mean = graph.deterministic("mean")
        if mean is not None and graph.previous in set(ancestors([mean])):
            raise ModelError(
                f"In {graph.name}, 'mean' depends on previous. It is the long-run mean; name the "
                "mean of the next observation 'prediction'."
            )
        stated = [] if mean is None else [self.translate(mean).item()]
        self.mean = self.tape.function("row", stated) if stated else None
        defining = [*self._densities, self.prior, self._prediction, *stated]
        text = [*self.tape.lines(defining), *map(self.tape.text, defining), *graph.inputs]
        text += self.tape.hidden
        self.digest = hashlib.sha256(_renumbered("\n".join(text)).encode()).hexdigest()[:16]

    @property
    def dependent(self) -> bool:
        """Whether the model declares one step of a process."""
        return self.graph.previous is not None

    def inputs(self, array: str, start: int, shape: tuple[int, ...]) -> Any:
        terms = [
            self.tape.input(f"{array}[{start + i}]", static=True) for i in range(math.prod(shape))
        ]
        return np.array(terms, dtype=object).reshape(shape)

    def translate(self, output: Any, extra: Any = (), translator: Translator | None = None) -> Any:
        return (translator or Translator(self.tape))(output, self._terms | dict(extra))

    def _of_observation(self, kind: str, step: Any, translator: Translator) -> Any:
        value = step.type()
        output = self.graph.derive(kind, step, value)
        try:
            result = self.translate(output, {value: self.x}, translator).item()
        except Untranslatable:
            if not translator.callbacks:
                raise
            return self._through_pytensor(output, value)
        if any("stream" in term.template for term in self.tape.needed([result])):
            raise Untranslatable("it would be random")
        return result

    def _through_pytensor(self, output: Any, value: Any = None) -> Any:
        """A term that has PyTensor evaluate a whole graph: at the observation, or as a draw."""
        inputs, lock = self._terms | ({} if value is None else {value: self.x}), threading.Lock()
        run = pm.pytensorf.compile(list(inputs), output, mode=PLAIN_MODE, on_unused_input="ignore")
        generators = [each for each in run.get_shared() if isinstance(each.type, RandomType)]
        if generators and value is not None:
            raise Untranslatable("it would be random")
        arrays = list(map(objects, inputs.values()))
        edges = np.cumsum([each.size for each in arrays])[:-1]

        def call(key: float, *values: float) -> float:
            if value is not None and self.graph.discrete and abs(values[-1]) > _LARGEST_COUNT:
                return -math.inf
            pieces = zip(np.split(np.array(values), edges), arrays, inputs, strict=True)
            with lock:
                for i, generator in enumerate(generators):
                    generator.set_value(np.random.default_rng([int(key * 2**53), i]), borrow=True)
                return run(*(v.reshape(a.shape).astype(each.dtype) for v, a, each in pieces))

        terms = [term for each in arrays for term in each.flat]
        key = self.tape.apply("random.uniform(stream)") if value is None else 0.0
        self.tape.hidden.append(fingerprint(self.graph.declare))
        return self.tape.apply(self.tape.callback(call, 1 + len(terms)), key, *terms)

    def _sampler(self, step: Any) -> tuple[Any, bool]:
        """A native draw; failing that, the log-CDF to invert; failing that, PyMC's own draw."""
        with contextlib.suppress(Untranslatable):
            return self.translate(step).item(), False
        with contextlib.suppress(NotImplementedError, Untranslatable):
            strict = Translator(self.tape, callbacks=False)
            return self._of_observation("logcdf", step, strict), True
        return self._through_pytensor(step), False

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
            "                     'model can be sampled, is stationary, and has valid "
            "parameters.')",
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


def _renumbered(text: str) -> str:
    """Name terms in order of appearance, so that a digest depends on the formulas alone."""
    names: dict[str, str] = {}
    return re.sub(r"\bv\d+", lambda found: names.setdefault(found[0], f"v{len(names)}"), text)
