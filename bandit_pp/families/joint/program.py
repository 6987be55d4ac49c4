"""A joint model as two parts: one law for all arms, and each arm's inputs to that law."""

import contextlib
import functools
from typing import Any

import numpy as np

from bandit_pp.compiled.merging import Merger
from bandit_pp.compiled.structs import Floats
from bandit_pp.compiled.tape import sources_of
from bandit_pp.compiled.translate import Translator, Untranslatable
from bandit_pp.errors import ModelError
from bandit_pp.families.declared.formulas import next_mean
from bandit_pp.families.declared.graph import Graph
from bandit_pp.families.declared.program import Program
from bandit_pp.families.members import Parameters


class JointProgram(Program):
    """The parameters and their prior, and each arm's formulas in them."""

    by_entry = True

    def __init__(self, graph: Graph) -> None:
        self._read_parameters(graph)
        self._read_memory()
        self.slots, step, arms = {}, graph.observation(), len(graph.arms)
        try:
            densities = self._by_arm("logp", step, callbacks=True)
        except (NotImplementedError, Untranslatable) as error:
            raise ModelError(
                f"PyMC cannot give the log-density of each arm's reward in {graph.name} ({error}). "
                "Use a univariate distribution whose random inputs are all named parameters."
            ) from None
        stated = graph.deterministic("mean")
        means = next_mean(self) if stated is None else self.translate(stated) + np.float64(0)
        self.arm_means = None if means is None else list(np.broadcast_to(means, arms))
        self.states_means = stated is not None
        self.law = Law(self, densities, *self._samplers(step))
        inputs = [term for column in self.law.columns for term in column]
        self._inputs = self.tape.function("row", inputs)
        self._known_inputs = functools.lru_cache(2_000_000 // (len(inputs) + 500))(self._evaluate)
        self._read_prior([*densities, *(self.arm_means or ())])

    def _by_arm(self, kind: str, step: Any, callbacks: bool) -> list[Any]:
        """The ``logp`` or ``logcdf`` of each arm at the observation."""
        value, shape = step.type(), (len(self.graph.arms),)
        terms = self.translate(
            self.graph.derive(kind, step, value),
            {value: np.full(shape, self.x, object)},
            Translator(self.tape, callbacks=callbacks, by_entry=True),
        )
        if terms.shape != shape:
            raise Untranslatable("the arms' rewards are not independent")
        if any("stream" in sources_of(each) for each in terms):
            raise Untranslatable("it would be random")
        return list(terms)

    def _samplers(self, step: Any) -> tuple[list[Any], bool]:
        """Native draws; failing that, log-CDFs to invert; failing that, NaN."""
        with contextlib.suppress(Untranslatable):
            return list(self.translate(step)), False
        with contextlib.suppress(NotImplementedError, Untranslatable):
            return self._by_arm("logcdf", step, callbacks=False), True
        return [np.float64(np.nan)] * len(self.graph.arms), False

    def _evaluate(self, items: tuple[tuple[str, Any], ...]) -> Floats:
        values = np.array(self._inputs(self.pack(dict(items))), float)
        return values.reshape(-1, len(self.graph.arms)).T

    def inputs_at(self, parameters: Parameters) -> Floats:
        """The law's inputs, by arm."""
        return self._known_inputs(tuple(parameters.items()))


class Law(Program):
    """The law that all arms share. A member is an array of inputs; see ``Merger.columns``."""

    def __init__(
        self, joint: JointProgram, densities: list[Any], draws: list[Any], inverts: bool
    ) -> None:
        merge = Merger(joint.tape)
        self.graph, self.tape, self.columns = joint.graph, merge.tape, merge.columns
        self.x, self.previous = (self.tape.input(name, name) for name in ("x", "previous"))
        self._read_memory()
        self._set_densities([merge(densities)])
        self.density_columns = list(self.columns)
        self._draws, self.prediction = [(merge(draws), inverts)], None
        self.mean_place = len(self.columns)
        self.formula = joint.arm_means and merge.input(tuple(joint.arm_means))
        self.stated_mean = self.formula if joint.states_means else None
        self.size = len(self.columns)
        self.places = {str(place): slice(place, place + 1) for place in range(self.size)}
        self._lay_out_rows()

    @property
    def input_terms(self) -> list[Any]:
        return [self.tape.input(f"row[{i}]", f"parameter {i}") for i in range(self.size)]

    def pack(self, parameters: Any) -> Floats:
        return np.append(parameters, np.full(len(self.slots), np.nan))
