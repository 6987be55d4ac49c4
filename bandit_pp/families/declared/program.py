"""A model's log-density, sampler, prior and transforms as plain and compiled functions.

A member is a row of floats: its parameters, then the static terms that the compiled code needs.
A dependent member's history is a flag for "started", then the previous observation or its memory.
"""

import contextlib
import functools
import hashlib
import itertools
import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor.random.type import RandomType

from bandit_pp.compiled.breakpoints import Breakpoints, split_at_atoms
from bandit_pp.compiled.fingerprints import fingerprint
from bandit_pp.compiled.operations import renumbered
from bandit_pp.compiled.structs import Floats
from bandit_pp.compiled.tape import Tape, Term, is_static, sources_of, text
from bandit_pp.compiled.translate import PLAIN_MODE, Translator, Untranslatable, objects
from bandit_pp.errors import ModelError
from bandit_pp.families.declared.graph import Graph
from bandit_pp.families.members import Parameters, frozen

# A graph whose shapes vary builds arrays as long as the count. Mass beyond this shows as missing.
_LARGEST_COUNT = 1e5


class Program:
    """Everything that is generated from one model."""

    by_entry = False  # See ``Translator``.

    def __init__(self, graph: Graph) -> None:
        self._read_parameters(graph)
        if graph.previous is not None:
            self._terms[graph.previous] = self.previous
        self._read_memory()
        firsts = (False, True) if graph.previous is not None else (False,)
        steps = [graph.observation(first) for first in firsts]
        self._read_densities(steps)
        self._draws = [self._sampler(step) for step in steps]
        self.prediction, self.stated_mean, self.squared_error = map(
            self._deterministic, ("prediction", "mean", "squared_error")
        )
        stated = [each for each in (self.stated_mean, self.squared_error) if each is not None]
        if not all(map(is_static, stated)):
            raise ModelError(
                f"In {graph.name}, 'mean' or 'squared_error' depends on previous. They hold in the "
                "long run; name the mean of the next observation 'prediction'."
            )
        self.mean = None if self.stated_mean is None else self.tape.function("row", stated[:1])
        self._read_prior([*self._lay_out_rows(), *stated])

    def _read_parameters(self, graph: Graph) -> None:
        self.graph, self.tape = graph, Tape()
        sizes = [math.prod(shape) for shape in graph.shapes.values()]
        edges = itertools.pairwise([0, *itertools.accumulate(sizes)])
        self.places = {name: slice(*edge) for name, edge in zip(graph.shapes, edges, strict=True)}
        self.size = sum(sizes)
        self._terms = {
            graph.inputs[name]: self.inputs("row", place.start, graph.shapes[name], name)
            for name, place in self.places.items()
        }
        self.x, self.previous = (self.tape.input(name, name) for name in ("x", "previous"))

    def _lay_out_rows(self) -> list[Any]:
        """Give a slot to each static term that the kernels read. Returns what they compute."""
        outputs = [*self.densities, self.prediction, *self.first_memory, *self.next_memory]
        hoisted = self.tape.hoisted([*outputs, *(term for term, _ in self._draws)])
        self.slots = {term: self.size + i for i, term in enumerate(hoisted)}
        preparation = [f"row[{slot}] = {term.name}" for term, slot in self.slots.items()]
        self._prepare = self.tape.define(
            "row", [*self.tape.lines(hoisted), *preparation, "return row"]
        )
        return outputs

    def _read_prior(self, outputs: list[Any]) -> None:
        """Translate the prior, and set ``digest`` to a hash of the prior and the outputs."""
        graph = self.graph
        priors = [self.translate(graph.log_prior(name)).item() for name in graph.inputs]
        potentials = [
            self.translate(graph.cut(each).sum()).item() for each in graph.model.potentials
        ]
        self.potential = sum(potentials, np.float64(0))
        self.log_priors = self.tape.function("row", [*priors, self.potential])
        self.prior = sum(priors + potentials, np.float64(0))
        defining = [each for each in (*outputs, self.prior) if each is not None]
        lines = [*self.tape.lines(defining), *map(text, defining), *graph.inputs, *self.tape.hidden]
        self.digest = hashlib.sha256(renumbered("\n".join(lines)).encode()).hexdigest()[:16]

    def _read_memory(self) -> None:
        self.memory: list[Term] = []
        self.first_memory: list[Any] = []
        self.next_memory: list[Any] = []
        if self.graph.memory is None:
            return
        value = self.graph.observation().type()
        first, after = self.graph.memory_updates(value)
        self.first_memory = list(self.translate(first).flat)
        self.memory = [self.tape.input(f"m{i}", "memory") for i in range(len(self.first_memory))]
        self._terms[self.graph.memory] = np.array(self.memory, object)
        self.next_memory = list(self.translate(after, {value: self.x}).flat)
        if len(self.next_memory) != len(self.memory):
            raise ModelError(
                f"In {self.graph.name}, 'memory' has {len(self.memory)} entries and 'next_memory' "
                f"has {len(self.next_memory)}. Give them the same shape."
            )

    def _read_densities(self, steps: list[Any]) -> None:
        """The log-density of an observation, and that of a process's first one."""
        try:
            densities = [self._of_observation("logp", s, Translator(self.tape)) for s in steps]
        except (NotImplementedError, Untranslatable) as error:
            raise ModelError(
                f"PyMC cannot give the log-density of {self.graph.name}'s reward ({error}). Make "
                "every random input a named parameter, or give pm.CustomDist a logp."
            ) from None
        self._set_densities(densities)

    def _set_densities(self, densities: list[Any]) -> None:
        self.breakpoints = Breakpoints(self.tape, self.x, densities[:1])
        self._marks = self.tape.function("row", [*self.breakpoints.marks, *self.breakpoints.atoms])
        self.edges = self.tape.function("row", list(self.breakpoints.edges))
        split = [split_at_atoms(self.tape, self.x, density) for density in densities]
        self.densities, self.is_atom = [density for density, _ in split], split[0][1]

    def _deterministic(self, name: str) -> Any:
        found = self.graph.deterministic(name)
        return None if found is None else self.translate(found).item() + np.float64(0)

    @property
    def history_size(self) -> int:
        """How many numbers a member keeps about past observations."""
        return (1 + (len(self.memory) or 1)) * self.graph.dependent

    def inputs(self, array: str, start: int, shape: tuple[int, ...], source: str) -> Any:
        """The terms that read a parameter, or its coordinates, from an array."""
        terms = [
            self.tape.input(f"{array}[{start + i}]", f"parameter {source}")
            for i in range(math.prod(shape))
        ]
        return np.array(terms, dtype=object).reshape(shape)

    def translate(self, output: Any, extra: Any = (), translator: Translator | None = None) -> Any:
        """Unroll a graph of the parameters, and of the ``extra`` inputs, into terms."""
        translator = translator or Translator(self.tape, by_entry=self.by_entry)
        return translator(output, self._terms | dict(extra))

    def _of_observation(self, kind: str, step: Any, translator: Translator) -> Any:
        value = step.type()
        output = self.graph.derive(kind, step, value)
        try:
            result = self.translate(output, {value: self.x}, translator).item()
        except Untranslatable:
            if not translator.callbacks:
                raise
            return self._through_pytensor(output, value)
        if "stream" in sources_of(result):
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
        key = self.tape.call("random.uniform(stream)") if value is None else 0.0
        self.tape.hidden.append(fingerprint(self.graph.declare))
        return self.tape.call(self.tape.callback(call, 1 + len(terms)), key, *terms)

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
        row = np.full(self.size + len(self.slots), np.nan)
        for name, place in self.places.items():
            row[place] = np.ravel(parameters.get(name, np.nan))
        return row

    def pack_all(self, members: Sequence[Parameters]) -> Floats:
        """A row of parameters for each of many members."""
        columns = (np.array([each[name] for each in members]) for name in self.places)
        return np.hstack([each.reshape(len(members), -1) for each in columns])

    @property
    def input_terms(self) -> list[Term]:
        """The terms that read a row's parameters, in their order."""
        return [term for name in self.places for term in self._terms[self.graph.inputs[name]].flat]

    def unpack(self, row: Floats) -> dict[str, Any]:
        """The parameters in a row."""
        return {k: frozen(row[v].reshape(self.graph.shapes[k])) for k, v in self.places.items()}

    def row(self, parameters: Parameters) -> Floats:
        """A member's whole row."""
        return self._prepare(self.pack(parameters))

    def marks(self, row: Floats) -> tuple[Floats, Floats]:
        """Where the density may bend or jump, and where it may have an atom."""
        points = np.array(self._marks(row), dtype=float)
        return points, points[len(points) - len(self.breakpoints.atoms) :]

    def _compile(self, arguments: str, bodies: Sequence[list[str]], ending: list[str]) -> Any:
        lines = ["row, history = laws.rows[member], laws.histories[member]"][: self.graph.dependent]
        lines = [*(lines or ["row = laws.rows[member]"]), "stream = laws.stream"]
        if self.memory:
            places = [f"history[{1 + i}]" for i in range(len(self.memory))]
            start = self.assign([*places, "history[0]"], [*self.first_memory, 1.0])
            lines += ["if not history[0]:", *indented(start)]
            lines += [
                f"{term.name} = {place}" for term, place in zip(self.memory, places, strict=True)
            ]
            lines += [*bodies[0], *self.assign(places, self.next_memory)]
        elif self.graph.dependent:
            lines += ["previous = history[1]", "if history[0]:", *indented(bodies[0])]
            lines += ["else:", *indented(bodies[1]), "history[0], history[1] = 1.0, x"]
        else:
            lines += bodies[0]
        return self.tape.define(arguments, lines + ending, compiled=True)

    def assign(self, names: Sequence[str], values: Sequence[Any], slots: Any = None) -> list[str]:
        """Statements that compute the values into the names, with static terms from the row."""
        settings = [f"{name} = {text(value)}" for name, value in zip(names, values, strict=True)]
        return [*self.tape.lines(values, self.slots if slots is None else slots), *settings]

    @functools.cached_property
    def kernels(self) -> tuple[Any, Any]:
        """Compiled ``sample`` and ``log_density``."""
        draws = [
            self._inversion(term) if invert else self.assign(["x"], [term])
            for term, invert in self._draws
        ]
        if self.prediction is not None:
            draws[0] += [*self.assign(["forecast"], [self.prediction]), "laws.error = x - forecast"]
            for first in draws[1:]:  # It has no past, so its error counts as 0.
                first.append("laws.error = 0.0")
        ending = [
            "if not abs(x) < inf:",
            "    raise ValueError('The model drew a NaN or infinite reward. Check that the '",
            "                     'model can be sampled, is stationary, and has valid "
            "parameters.')",
            "return float(x)",
        ]
        densities = [self.assign(["value"], [density]) for density in self.densities]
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
            *indented(self.assign(["reached"], [log_cdf])),
            "    low, high = (low, x) if reached >= level else (x, high)",
            f"    x = 2 * low + 1 if high == inf else 2 * high - 1 if low == -inf else {middle}",
            "x = high",
        ]


def indented(lines: Sequence[str]) -> list[str]:
    """Statements as the body of a block."""
    return [f"    {line}" for line in lines]
