"""Generate the compiled likelihood of a declared family, for the general learner.

A member's row holds the program's own row, more static terms, the size of the rounding error, the
statistics' coefficients, a process's memory, and the reference observation.
"""

import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from bandit_pp.compiled.breakpoints import Breakpoints
from bandit_pp.compiled.rounding import cancelling, propagated
from bandit_pp.compiled.statistics import Form, Separator
from bandit_pp.compiled.structs import zeros
from bandit_pp.compiled.tape import is_static, kind_of, sources_of, text
from bandit_pp.families.declared import long_run, means
from bandit_pp.families.declared.coordinates import Coordinates
from bandit_pp.families.declared.program import Program, indented
from bandit_pp.families.members import Parameters
from bandit_pp.learners.general import likelihood as kinds
from bandit_pp.learners.general.belief import General, general_belief

_WIDE = 1e25  # A flat prior is the limit of normal ones this wide, so that every posterior exists.
# Operations that may give a likelihood several modes: mixtures, heavy tails and callbacks.
_MULTIMODAL_OPS = {"LogAddExp", "Log", "Log1p", "Sin", "Cos", ""}


class LikelihoodCode:
    """The generated functions, for one choice of unknown parameters and one formula of the mean."""

    def __init__(
        self, program: Program, coordinates: Coordinates, formula: Any, pays_error: bool
    ) -> None:
        self.program, self.coordinates = program, coordinates
        self.unknown, self.formula, self.pays_error = coordinates.unknown, formula, pays_error
        tape, graph, density = program.tape, program.graph, program.densities[0]
        self._sources = {f"parameter {name}" for name in self.unknown}
        self._reference = tape.input("reference", "reference")
        references = dict.fromkeys((program.x, program.previous), self._reference)
        monotone = () if graph.dependent else program.breakpoints.inverses
        separator = Separator(tape, self._sources, references, monotone)
        self.form = Form({}, density) if program.memory else separator.split(density)
        self.checks_extremes = separator.checks_extremes

        found = self._breakpoints = Breakpoints(tape, program.x, [density])
        self.edges, self.atoms = list(found.edges), list(found.atoms)
        self._past = Breakpoints(tape, program.previous, [density])
        self.marks = [*found.edges, *self._past.edges] if graph.dependent else list(found.marks)
        outputs = [self.form.remainder, *program.next_memory, *program.densities[1:]]
        extra = [term for term in tape.hoisted(outputs) if term not in program.slots]
        start = program.size + len(program.slots)
        self.slots = program.slots | {term: start + i for i, term in enumerate(extra)}
        self.coefficients = start + len(extra) + 1
        self._memory = self.coefficients + len(self.form.coefficients)
        self.width = self._memory + len(program.memory) + 1

    @property
    def keeps(self) -> int:
        """What the learner must keep of the observations."""
        graph = self.program.graph
        if self.program.memory or (graph.dependent and self.has_moving_support):
            return kinds.OBSERVATIONS
        if self.form.is_linear:
            return kinds.TOTALS
        if graph.discrete:
            return kinds.COUNTS
        return kinds.OBSERVATIONS if graph.dependent else kinds.SUMMARY

    @property
    def has_moving_support(self) -> bool:
        """Whether an edge or a corner of the density depends on the unknown parameters."""
        return any(sources_of(edge) & self._sources for edge in self.edges)

    def _define(self, arguments: str, body: Sequence[str]) -> Any:
        head = f"reference = row[{self.width - 1}]"
        return self.program.tape.define(f"likelihood, {arguments}", [head, *body], compiled=True)

    def _returning(self, value: Any) -> list[str]:
        return [*self.program.tape.lines([value], self.slots), f"return float({text(value)})"]

    def _writing(self, array: str, values: Sequence[Any], start: int = 0) -> list[str]:
        places = [f"{array}[{start + i}]" for i in range(len(values))]
        return self.program.assign(places, values, {})

    def _filling(self, prior: Any) -> list[str]:
        """Statements that compute the rest of a row from its parameters, and a log prior."""
        rounding = cancelling(self.program.tape, self.program.densities[0])
        outputs = [*self.slots, rounding, *self.form.coefficients.values()]
        places = [f"row[{self.program.size + i}]" for i in range(len(outputs))]
        return self.program.assign([*places, "prior"], [*outputs, prior], {})

    @functools.cached_property
    def complete(self) -> Any:
        """The method that fills in a row from its parameters."""
        return self._define("row", [*self._filling(self.program.prior), "return prior"])

    def _place(self) -> Any:
        known = [place for name, place in self.program.places.items() if name not in self.unknown]
        copied = [*(i for place in known for i in range(place.start, place.stop)), self.width - 1]
        widths = [f"(u[{i}] / {_WIDE}) ** 2" for i in range(self.coordinates.size)]
        return self._define(
            "row, u",
            [
                *(f"row[{i}] = likelihood.template[{i}]" for i in copied),
                f"reference = row[{self.width - 1}]",
                *self.coordinates.backward,
                *self._filling(self.coordinates.prior),
                f"return prior - 0.5 * ({' + '.join(widths)})",
            ],
        )

    def _tally(self) -> Any:
        first = [f"out[{k}] = 0.0" for k in range(len(self.form.coefficients))]
        body = self._writing("out", list(self.form.coefficients))
        if self.program.graph.dependent:
            body = ["if previous != previous:", *indented([*first, "return"]), *body]
        return self._define("row, previous, x, out", body)

    def _remainder(self) -> Any:
        program, body = self.program, self._returning(self.form.remainder)
        if program.memory:
            places = [f"row[{self._memory + i}]" for i in range(len(program.memory))]
            outputs = [self.form.remainder, *program.next_memory]
            body = [
                "if previous != previous:",
                *indented(program.assign(places, program.first_memory, self.slots)),
                *(f"{term.name} = {at}" for term, at in zip(program.memory, places, strict=True)),
                *program.assign(["value", *places], outputs, self.slots),
                "return value",
            ]
        elif program.graph.dependent:
            first = self._returning(program.densities[1])
            body = ["if previous != previous:", *indented(first), *body]
        return self._define("row, previous, x", body)

    def _formula(self) -> Any:
        """The mean's formula; NaN where it has none, or where rounding error swamps it."""
        mean = math.nan if self.formula is None else self.formula
        lines = self.program.assign(
            ["mean", "error"], [mean, propagated(self.program.tape, mean)], self.slots
        )
        lost = "error > 1e10 * (abs(mean) + likelihood.spread)"
        return self._define("row", [*lines, f"return nan if {lost} else float(mean)"])

    def _edges(self) -> Any:
        """Generate the method that lists edges, marks and atoms; NaN if they depend on the past."""
        edges, others = (
            [value if is_static(value) else math.nan for value in values]
            for values in (self.edges, self.marks + self.atoms)
        )
        more = indented([*self._writing("out", others, len(edges)), "pass"])
        return self._define(
            "row, out", [*self._writing("out", edges), f"if len(out) > {len(edges)}:", *more]
        )

    @functools.cached_property
    def fields(self) -> dict[str, Any]:
        """The fields of the likelihood struct that are the same for every arm."""
        program, graph, tape = self.program, self.program.graph, self.program.tape
        mixed = [
            term
            for term in tape.needed([self.form.remainder])
            if not is_static(term) and term.sources & self._sources
        ]
        is_atom = np.False_ if sources_of(program.is_atom) & self._sources else program.is_atom
        fields = {
            "keeps": self.keeps,
            "discrete": graph.discrete,
            "dependent": graph.dependent,
            "smooth": self._breakpoints.complete and not graph.dependent,
            "irregular": self.has_moving_support,
            "multimodal": not program.memory
            and any(kind_of(term) in _MULTIMODAL_OPS for term in mixed),
            "checks_extremes": self.checks_extremes,
            "coefficients": self.coefficients,
            "atoms": len(self.atoms),
            "pays_error": self.pays_error,
            "may_skip": self._past.complete and not self._past.edges,
            "has_formula": self.formula is not None,
            "doubts_formula": self.formula is program.stated_mean,
            "place": self._place(),
            "tally": self._tally(),
            "is_atom": self._define(
                "row, x",
                self.program.assign(["found"], [is_atom], {}) + ["return 1 if found else 0"],
            ),
            "remainder": self._remainder(),
            "edges": self._edges(),
            "formula": self._formula(),
            "mean": long_run.long_run_mean if graph.dependent else means.mean_of,
        }
        if self.pays_error and self.formula is None:
            fields["predict"] = self._define("row, previous", self._returning(program.prediction))
        return fields

    def likelihood(self, known: Parameters, sign: float = 1.0) -> means.DeclaredLikelihood:
        """A fresh likelihood for one arm."""
        program, template = self.program, zeros(self.width)
        template[: program.size] = program.pack(known)[: program.size]
        states = long_run.MOST_STATES * (program.graph.dependent and self.formula is None)
        return means.DeclaredLikelihood(
            sign=sign,
            start=self.coordinates.typical(known),
            bounded=self.coordinates.bounded,
            template=template,
            **means.workspace(program, len(self.edges + self.marks + self.atoms)),
            states=zeros(5, states),
            flows=zeros(states, states),
            **self.fields,
        )

    def belief(self, known: Parameters, needs: Collection[str], sign: float) -> General:
        """A fresh belief about one arm. Each flat prior adds one to its number of first pulls."""
        graph = self.program.graph
        flat = sum(
            math.prod(graph.shapes[name]) for name in self.unknown if graph.is_improper(name)
        )
        sizes = len(self.form.coefficients), len(self.edges)
        return general_belief(self.likelihood(known, sign), *sizes, needs, flat + 1)


likelihood_code: Callable[..., LikelihoodCode] = functools.lru_cache(maxsize=128)(LikelihoodCode)
