"""A joint family, and each of its arms as a family of its own."""

import functools
import itertools
import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import internal
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Floats, zeros
from bandit_pp.errors import InputError, Unsupported
from bandit_pp.families.base import Family
from bandit_pp.families.declared.candidate_table import JointTable
from bandit_pp.families.declared.family import Declared
from bandit_pp.families.declared.independent import DeclaredIndependent
from bandit_pp.families.declared.measure import Measure
from bandit_pp.families.declared.signature import joint_signature
from bandit_pp.families.declared.support import ruled_out_by_all, scattered_members
from bandit_pp.families.joint.code import JointCode, joint_code
from bandit_pp.families.joint.program import JointProgram, Law
from bandit_pp.families.members import EPSILON, Parameters, member, spell
from bandit_pp.learners.belief import Belief
from bandit_pp.learners.joint.belief import JointBelief
from bandit_pp.learners.joint.likelihood import JointLikelihood, means_at

if TYPE_CHECKING:
    from bandit_pp.families.declaration import Declaration

MOST_UNKNOWNS = 1100
_MANY = 50  # With at least this many members, it is faster to compile the code for their means.


@functools.lru_cache(maxsize=64)
def _in_turn(sample: Any, log_density: Any) -> tuple[Any, Any]:
    """The law's kernels, for members that have a row for each arm and remember whose turn it is."""

    @internal
    def next_row(laws: Laws, member: int) -> int:
        arms, turn = len(laws.rows) // len(laws.histories), int(laws.histories[member, 0])
        laws.histories[member, 0] = (turn + 1) % arms
        return member * arms + turn

    @internal
    def sample_in_turn(laws: Laws, member: int) -> float:
        return sample(laws, next_row(laws, member))

    @internal
    def log_density_in_turn(laws: Laws, member: int, x: float) -> float:
        return log_density(laws, next_row(laws, member), x)

    return sample_in_turn, log_density_in_turn


@functools.lru_cache(maxsize=4096)
def _measure(law: Law, inputs: bytes) -> Measure:
    return Measure(law, np.frombuffer(inputs))  # type: ignore[arg-type]


class Joint(Declared):
    """All arms of one model. As a single process, it pulls them in turn."""

    program: JointProgram
    dependent = searches = True
    _long_table = JointTable

    def __init__(self, declaration: "Declaration", constants: dict[str, Any], **known: Any) -> None:
        self.arms = declaration.arms
        if "reward" in known:
            raise InputError(f"{declaration.name} has no parameter 'reward'. Leave it out.")
        super().__init__(declaration, constants, **known)

    kernels = property(lambda self: _in_turn(*self.program.law.kernels))  # type: ignore[assignment]

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k not in ("by_arm", "_opposite")}

    @functools.cached_property
    def by_arm(self) -> tuple["JointArm", ...]:  # type: ignore[override]
        return tuple(JointArm(self, place) for place in range(len(self.arms)))

    @functools.cached_property
    def has_formula(self) -> bool:
        """Whether the model states its means, or quadrature confirms PyMC's formulas for them."""
        program = self.program
        if program.states_means or program.arm_means is None or not self.has_coordinates:
            return program.states_means
        for each in itertools.islice(scattered_members(self), 5):
            for view in self.by_arm[:: max(len(self.arms) // 3, 1)]:
                if view.measure(each).contradicts(view.formula(each)):
                    return False
        return True

    @property
    def code(self) -> JointCode:
        """The model as the learner and the search for rivals evaluate it."""
        if self.coordinates.size > MOST_UNKNOWNS:
            raise Unsupported(
                f"{self} has {self.coordinates.size:,} unknown numbers, and the limit is "
                f"{MOST_UNKNOWNS:,}. Make some known, or treat the arms as independent."
            )
        return joint_code(self.program, self.coordinates, self.has_formula)

    def likelihood(self, parameters: Parameters | None = None) -> JointLikelihood:
        """A fresh likelihood, with the known parameters and the scale of a member."""
        parameters = parameters or next(scattered_members(self))
        centre, spread = self.by_arm[0].measure(parameters).moments
        usable = abs(centre) < math.inf and 0 < spread < math.inf
        return self.code.likelihood(
            parameters, self.sign, *((centre, spread) if usable else (0, 1))
        )

    def dims(self, name: str) -> tuple[str, ...]:
        """The names of a parameter's dimensions: the model's own, where it gives them."""
        graph = self.program.graph
        given = graph.model.named_vars_to_dims.get(name) or (None,) * len(graph.shapes[name])
        return tuple(dim or f"{name}_dim_{i}" for i, dim in enumerate(given))

    def check_member(self, parameters: Parameters) -> None:
        super().check_member(parameters)
        if self.has_coordinates:
            again = self.coordinates.member(parameters, self.coordinates.of(parameters))
            for name in self.unknown:
                if not np.allclose(again[name], parameters[name], 1e-6, 1e-9):
                    raise InputError(
                        f"{spell({name: parameters[name]})} is not of the kind that its transform "
                        f"in {self.name} gives, such as ordered or summing to 0. Give one that is."
                    )
        for view in self.by_arm:
            view.check_law(parameters)

    def arm_means(self, batch: Parameters, size: int) -> tuple[Floats, Floats]:
        """Each arm's mean at each member of a batch, and how far rounding may have moved it."""
        fixed = not any(isinstance(batch[name], np.ndarray) for name in self.known)
        members = [member(batch, i) for i in range(size)]
        if size >= _MANY and fixed and self.has_coordinates:
            joint, means = (
                self.oriented(1.0).likelihood(members[0]),
                np.empty((size, len(self.arms))),
            )
            means_at(joint, np.array(list(map(self.code.point_of, members))), means)
            errors = 0 * means + (0 if self.has_formula else 1e-7 * joint.arms[0].likelihood.spread)
        else:
            pairs = [[(each.mean(m), each.mean_error(m)) for each in self.by_arm] for m in members]
            means, errors = np.moveaxis(np.array(pairs), -1, 0)
        # A formula's terms may cancel, so its error follows the largest mean and not its own.
        return means, np.nan_to_num(errors + 64 * EPSILON * abs(means).max(axis=1, keepdims=True))

    def mean(self, parameters: Parameters) -> float:
        return float(np.mean([view.mean(parameters) for view in self.by_arm]))

    def kl(self, parameters: Parameters, other: Parameters) -> float:
        return float(np.mean([view.kl(parameters, other) for view in self.by_arm]))

    def log_moment(self, parameters: Parameters, other: Parameters, power: float, n: int) -> float:
        pulls = (n + len(self.arms) - 1 - np.arange(len(self.arms))) // len(self.arms)
        turns = zip(pulls.tolist(), self.by_arm, strict=True)
        return sum(k * view.log_affinity(parameters, other, power) for k, view in turns if k)

    def log_affinity(self, parameters: Parameters, other: Parameters, power: float) -> float:
        return self.log_moment(parameters, other, power, len(self.arms)) / len(self.arms)

    def laws(self, members: Sequence[Parameters], kind: Any = Laws) -> Any:
        rows = np.array([view.row(each) for each in members for view in self.by_arm])
        return kind(rows=rows, histories=zeros(len(members), 1), stream=random.Stream())

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"arms": list(self.arms)}

    def signature(self) -> tuple[float, ...]:
        return joint_signature(self.program)


class JointArm(DeclaredIndependent):
    """One arm's law, as a function of all the model's parameters."""

    program: JointProgram
    hides_mass = False

    def __init__(self, joint: Joint, place: int) -> None:
        self.joint, self.place = joint, place
        self.declaration, self._constants = joint.declaration, joint.constants
        self.parameters, self.known = joint.parameters, joint.known

    program = property(lambda self: self.joint.program)  # type: ignore[assignment,no-redef]
    kernels = property(lambda self: self.program.law.kernels)  # type: ignore[assignment]

    def _inputs(self, parameters: Parameters) -> Floats:
        return self.program.inputs_at(parameters)[self.place]

    def row(self, parameters: Parameters) -> Floats:
        return self.program.law.row(self._inputs(parameters))  # type: ignore[arg-type]

    def measure(self, parameters: Parameters) -> Measure:
        return _measure(self.program.law, self._inputs(parameters).tobytes())

    def formula(self, parameters: Parameters) -> float:
        """The mean, as the model or PyMC has it."""
        return float(self._inputs(parameters)[self.program.law.mean_place])

    def declared_mean(self, parameters: Parameters) -> float | None:
        return self.formula(parameters) if self.program.states_means else None

    def mean(self, parameters: Parameters) -> float:
        formula = self.formula(parameters) if self.joint.has_formula else math.nan
        return formula if formula == formula else self.measure(parameters).moments[0]

    def mean_error(self, parameters: Parameters) -> float:
        if self.joint.has_formula:
            return 16 * EPSILON * abs(self.mean(parameters))
        return self.measure(parameters).mean_error

    means = Family.means

    def impossible(self, observations: Floats) -> NDArray[np.bool_]:
        ruled_out = Declared.impossible(self, observations)
        searchable = self.has_coordinates and not self.joint.code.law.has_moving_support
        if searchable or not self.unknown:
            ruled_out[~ruled_out] = ruled_out_by_all(self, observations[~ruled_out])
        return ruled_out

    def learner(self, needs: Collection[str]) -> Belief:
        """A belief that the model joins to the others. A posterior needs no first pulls."""
        flat = any(map(self.program.graph.is_improper, self.unknown))
        first_pulls = -(-(self.coordinates.size + 2) // len(self.joint.arms)) if flat else 1
        needs_none = not flat and ({*needs} == {"draw"} or "evidence" in needs)
        return JointBelief(first_pulls=0 if needs_none else first_pulls, free=self.coordinates.size)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise Unsupported(
            f"{self} is one arm of a joint model, whose parameters belong to all its arms. Use the "
            "whole model, or bp.lower_bound for each arm's K."
        )

    at = restricted_to = infimum = _refuse

    def describe(self) -> dict[str, Any]:
        """The first arm's description covers the whole model. The others only refer to it."""
        if self.place:
            return {"family": self.name, "model": f"{self.program.digest}[{self.place}]"}
        return self.joint.describe() | {"model": f"{self.program.digest}[0]"}

    def __repr__(self) -> str:
        return f"{self.joint}[{self.joint.arms[self.place]!r}]"
