"""Write a joint model's factors as instructions, for one choice of unknown parameters."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pytensor.scalar as ps

from bandit_pp.compiled import random
from bandit_pp.compiled.assembler import Assembler
from bandit_pp.compiled.breakpoints import ORDERINGS
from bandit_pp.compiled.buffers import Buffer
from bandit_pp.compiled.machine import execute
from bandit_pp.compiled.structs import Floats, vectors, zeros
from bandit_pp.compiled.tape import dtype_of, is_constant, kind_of, sources_of
from bandit_pp.families.declared.coordinates import Coordinates
from bandit_pp.families.declared.likelihood import LikelihoodCode
from bandit_pp.families.joint.program import JointProgram
from bandit_pp.families.members import Parameters
from bandit_pp.learners.general.likelihood import Data
from bandit_pp.learners.general.summary import new_summariser
from bandit_pp.learners.joint.likelihood import JointLikelihood, values_at
from bandit_pp.learners.marginal import prior_spreads

_SUMMARY_MEMBERS = 12


def _summands(value: Any) -> Iterator[Any]:
    pending = [value]
    while pending:
        if kind_of(term := pending.pop()) == "Add":
            pending += term.args
        else:
            yield term


def _margins(test: Any, passes: bool) -> list[Any] | None:
    """Terms that are all at least 0 where ``test`` equals ``passes``; None if none are found."""
    kind = kind_of(test)
    if kind in ORDERINGS:
        return [test.tape.apply(ps.sub, *test.args[:: 1 if (kind[0] == "G") == passes else -1])]
    if kind in ("Invert", "Cast"):
        return _margins(test.args[0], passes != (kind == "Invert"))
    if kind not in ("AND", "OR"):
        return None
    one, other = (_margins(each, passes) for each in test.args)
    if one is None or other is None:
        return None
    if (kind == "AND") == passes:
        return one + other
    least = functools.partial(functools.reduce, functools.partial(test.tape.apply, ps.minimum))
    return [test.tape.apply(ps.maximum, least(one), least(other))]


def _margins_of_wall(term: Any) -> list[Any] | None:
    if kind_of(term) == "Log" and kind_of(term.args[0]) == "Cast":
        return _margins(term.args[0], True)
    for branch in (1, 2) if kind_of(term) == "Switch" else ():
        if is_constant(term.args[branch], -math.inf):
            return _margins(term.args[0], branch == 2)
    return None


class _Inputs:
    """A stand-in for ``Coordinates``: the unknown inputs of the arms' law, with no transform."""

    prior = np.float64(0)

    def __init__(self, places: list[int]) -> None:
        self.unknown, self.size, self.bounded = (
            tuple(map(str, places)),
            len(places),
            [0] * len(places),
        )
        self.backward = [f"row[{place}] = u[{i}]" for i, place in enumerate(places)]

    def typical(self, known: Any) -> Floats:
        return np.zeros(self.size)


class JointCode:
    """The instructions, and the law's generated functions.

    Coordinates that few factors read come first, which keeps the frames of a hierarchy sparse.
    ``order`` gives their places among those of ``coordinates``.
    """

    def __init__(self, program: JointProgram, coordinates: Coordinates, has_formula: bool) -> None:
        self.program, self.coordinates, law = program, coordinates, program.law
        self._varying = frozenset(f"parameter {name}" for name in coordinates.unknown)
        places = [i for i, column in enumerate(law.columns) if self._varies(column)] or [0]
        inputs: Any = _Inputs(places)
        self.law = LikelihoodCode(law, inputs, law.formula if has_formula else None, False)
        by_arm = list(zip(*(law.columns[place] for place in places), strict=True))
        priors, walls, margins = self._split_prior()
        others = [*priors, *walls, *margins]
        factors = [*by_arm, *((each,) for each in others)]
        readers = self._readers(factors)
        self.order = np.argsort(list(map(len, readers)), kind="stable")
        assembler = self._assembler = Assembler(
            program.tape, [coordinates.inputs[i] for i in self.order]
        )
        everything = [term for factor in factors for term in factor]
        codes = [self._code(assembler, each)[0] for each in (*factors, everything)]
        self._setup = np.array(assembler.code(everything, coordinates.definitions)[0], np.int64)
        self._known = {
            name: [assembler.register(term) for term in program.translate(variable).flat]
            for name, variable in program.graph.inputs.items()
            if name not in coordinates.unknown
        }
        floats = [c for c in law.density_columns if self._varies(c) and dtype_of(c[0]) == "float64"]
        self._fields: dict[str, Any] = {
            "code": np.array([word for code in codes for word in code], np.int64),
            "starts": np.cumsum([0, *map(len, codes)]),
            "readers": np.array([f for axis in self.order for f in readers[axis]], np.int64),
            "first_readers": np.cumsum([0, *(len(readers[axis]) for axis in self.order)]),
            "arguments": np.array([list(map(assembler.register, terms)) for terms in by_arm]),
            "results": np.array(list(map(assembler.register, others)), np.int64),
            "walls": len(by_arm) + len(priors),
            "margins": len(factors) - len(margins),
            "fits_spread": len(floats) > 1 and not program.graph.discrete,
        }
        arms_reading = ([f for f in readers[axis] if f < len(by_arm)] for axis in self.order)
        self._owners = np.array([each[0] if len(each) == 1 else -1 for each in arms_reading])
        self._middles: dict[Any, tuple[Floats, Floats]] = {}

    def _varies(self, terms: Any) -> bool:
        return any(sources_of(term) & self._varying for term in terms)

    def _code(self, assembler: Assembler, terms: Any) -> tuple[list[int], set[int]]:
        return assembler.code(terms, self.coordinates.definitions, self._varying)

    def _readers(self, factors: list[Any]) -> list[list[int]]:
        """For each coordinate, the factors that read it."""
        assembler = Assembler(self.program.tape, self.coordinates.inputs)
        readers: list[list[int]] = [[] for _ in self.coordinates.inputs]
        for factor, terms in enumerate(factors):
            for axis in self._code(assembler, terms)[1]:
                readers[axis].append(factor)
        return readers

    def _split_prior(self) -> tuple[list[Any], list[Any], list[Any]]:
        """Split the log-prior into ordinary terms, walls and margins.

        Terms that read the same coordinates are summed. A *wall* is a hard constraint: a potential
        that is minus infinity where a test fails. Its *margins* are at least 0 where it is met.
        """
        potentials = Counter(_summands(self.program.potential))
        assembler = Assembler(self.program.tape, self.coordinates.inputs)
        groups, walls, margins = defaultdict(list), [], []
        for term in _summands(self.coordinates.prior):
            if not self._varies([term]):
                continue
            if potentials[term] and (found := _margins_of_wall(term)):
                walls.append(term)
                margins += found
            else:
                groups[frozenset(self._code(assembler, [term])[1])].append(term)
        return [sum(terms, np.float64(0)) for terms in groups.values()], walls, margins

    def private_to(self, arms: Any) -> list[int]:
        """The coordinates that one of these arms reads, and no other arm."""
        return np.flatnonzero(np.isin(self._owners, arms)).tolist()

    @functools.cached_property
    def shared(self) -> Any:
        """The coordinates that are read by several arms, or by no arm."""
        return np.flatnonzero(self._owners < 0)

    def point_of(self, parameters: Parameters, inset: float = 2e-16) -> Floats:
        """A member's coordinates, in ``order``."""
        return self.coordinates.of(parameters, inset)[self.order]

    def unordered(self, points: Floats) -> Floats:
        """Convert points from ``order`` back to the order of ``coordinates``."""
        return points[..., np.argsort(self.order)]

    def likelihood(
        self, member: Parameters, sign: float, centre: float, spread: float
    ) -> JointLikelihood:
        """A fresh likelihood with a member's known parameters, and hints of the rewards' scale."""
        machine, size = self._assembler.machine(), self.coordinates.size
        for name, registers in self._known.items():
            machine.registers[registers] = np.ravel(member[name])
        execute(machine, self._setup)
        machine.registers[:size] = np.nan
        arms = [
            self._data(inputs, sign, centre, spread) for inputs in self.program.inputs_at(member)
        ]
        factors = len(self._fields["starts"]) - 2
        joint = JointLikelihood(
            machine=machine,
            arms=arms,
            rows=zeros(len(arms), self.law.width),
            values=zeros(factors),
            stale=zeros(factors, dtype=np.int64),
            means=zeros(len(arms)),
            inputs=zeros(self._fields["arguments"].shape[1]),
            trial=zeros(size),
            summariser=new_summariser(len(self.law.edges)),
            members=zeros(_SUMMARY_MEMBERS, self.law.width),
            stream=random.Stream(),
            **self._fields,
        )
        joint.stale[:] = 1
        random.start(joint.stream, 0, 0, random.CHOICES, 0)
        if (key := tuple(member[name] for name in self._known)) not in self._middles:
            start = self.coordinates.typical(member)[self.order]
            self._middles[key] = start, prior_spreads(functools.partial(_log_prior, joint), start)
        joint.start, joint.spreads = self._middles[key]
        return joint

    def _data(self, inputs: Any, sign: float, centre: float, spread: float) -> Data:
        likelihood = self.law.likelihood(inputs, sign)
        likelihood.set(centre=centre, spread=spread)
        return Data(
            likelihood=likelihood,
            smallest=math.inf,
            largest=-math.inf,
            **{name: Buffer() for name in ("values", "table", "points")},
            **vectors(len(self.law.form.coefficients), "totals", "statistics"),
        )


def _log_prior(joint: JointLikelihood, point: Floats) -> float:
    values_at(joint, point)
    return joint.values[len(joint.arms) : joint.walls].sum()


joint_code: Callable[..., JointCode] = functools.lru_cache(maxsize=64)(JointCode)
