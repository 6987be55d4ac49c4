"""Unconstrained coordinates for a model's unknown parameters, from its priors' transforms."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pytensor.gradient import NullTypeGradError
from pytensor.graph.replace import clone_replace, graph_replace

from bandit_pp.compiled.structs import Floats
from bandit_pp.compiled.tape import text
from bandit_pp.compiled.translate import Translator, Untranslatable
from bandit_pp.families.declared.graph import double_precision
from bandit_pp.families.declared.program import Program, indented
from bandit_pp.families.members import Parameters


class Coordinates:
    """Unconstrained coordinates ``u`` for some of a model's parameters."""

    def __init__(self, program: Program, unknown: tuple[str, ...]) -> None:
        self._program, tape, graph = program, program.tape, program.graph
        self.unknown = unknown
        self._graphs: dict[Any, Any] = {}  # Each unknown input, as a graph of its coordinates.
        self._terms: dict[Any, Any] = {}
        forward: list[Any] = []
        self.backward: list[str] = []
        self.bounded: list[bool] = []  # Whether each coordinate has a transform.
        self.definitions: dict[Any, Any] = {}  # The same map on the tape, for each scalar input.
        typical: list[str] = []
        self._jacobians: list[Any] = []
        for name in unknown:
            source, place = graph.inputs[name], program.places[name]
            transform, arguments = graph.transform(name)
            with double_precision():
                image = source if transform is None else transform.forward(source, *arguments)
                terms = program.translate(image)
                u = pt.tensor(dtype="float64", shape=terms.shape)
                back = u if transform is None else transform.backward(u, *arguments)
                self._terms[u] = program.inputs("u", len(forward), terms.shape, name)
                if transform is not None:
                    self._jacobians.append(transform.log_jac_det(u, *arguments).sum())
                centre = support_point(graph.cut(graph.variables[name], name))
            self._graphs[source] = back
            placed = program.translate(source).flat, program.translate(back, self._terms).flat
            self.definitions.update(zip(*placed, strict=True))
            forward += list(terms.flat)
            self.bounded += [transform is not None] * terms.size
            for lines, output in ((self.backward, back), (typical, centre)):
                values = list(program.translate(output, self._terms).flat)
                lines += tape.lines(values)
                lines += [f"row[{place.start + i}] = {text(v)}" for i, v in enumerate(values)]
        self.size = len(forward)
        self.inputs = [term for each in self._terms.values() for term in each.flat]
        jacobians = [program.translate(each, self._terms).item() for each in self._jacobians]
        self.prior = sum(jacobians, program.prior)
        self._forward = tape.function("row", forward)
        self._place = tape.define("row, u", [*self.backward, "return row"])
        self._typical = tape.define("row", [*typical, "return row"])

    def of(self, parameters: Parameters, inset: float = 2e-16) -> Floats:
        """A member's coordinates. One on the edge of its domain moves inside by ``inset``."""
        row = self._program.pack(parameters)
        point = np.array(self._forward(row), dtype=float)
        if not np.isfinite(point).all():
            inner = self._typical(row.copy())
            point = np.array(self._forward(row + inset * (inner - row)), dtype=float)
        return np.nan_to_num(point, posinf=36.0, neginf=-36.0)

    def reaches(self, parameters: Parameters) -> bool:
        """Whether a member has coordinates. Under an ordered transform, some members have none."""
        return not np.isnan(np.array(self._forward(self._program.pack(parameters)), float)).any()

    def typical(self, known: Parameters) -> Floats:
        """The coordinates of a point in the middle of the prior."""
        point = np.array(self._forward(self._typical(self._program.pack(known))), dtype=float)
        return np.nan_to_num(point, posinf=0.0, neginf=0.0)

    def member(self, known: Parameters, point: Floats) -> Parameters:
        """The member at the given coordinates."""
        return {**known, **self._program.unpack(self._place(self._program.pack(known), point))}

    def members(self, known: Parameters, points: Floats) -> dict[str, Floats]:
        """The unknown parameters at many points, as a batch."""
        program, row = self._program, self._program.pack(known)
        rows = np.array([self._place(row, point)[: program.size].copy() for point in points])
        shapes, places = program.graph.shapes, program.places
        return {k: rows[:, places[k]].reshape(len(rows), *shapes[k]) for k in self.unknown}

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
    def score(self) -> Callable[[Floats, Floats, Floats], Floats] | None:
        """PyTensor's gradient of the log-density in the coordinates, as ``f(row, u, nodes)``."""
        program, step = self._program, self._program.graph.observation()
        value = step.type()
        density = self._substitute(program.graph.derive("logp", step, value))
        try:
            with double_precision():
                gradients = pt.grad(density, list(self._terms), disconnected_inputs="ignore")
            strict, extra = (
                Translator(program.tape, callbacks=False),
                self._terms | {value: program.x},
            )
            terms = [t for each in gradients for t in program.translate(each, extra, strict).flat]
        except NotImplementedError, NullTypeGradError, Untranslatable:
            return None
        body = program.assign([f"out[{k}, i]" for k in range(len(terms))], terms, {})
        lines = ["out = np.empty((len(u), len(nodes)))", "for i, x in enumerate(nodes):"]
        return program.tape.define(
            "row, u, nodes",
            [*lines, *indented(body), "return out"],
            compiled=True,
            from_python=True,
        )


coordinates_of = functools.lru_cache(maxsize=256)(Coordinates)
