"""Families whose mean, divergence, sampler and likelihood all come from their PyMC model."""

import functools
import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bandit_pp import validation
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError, Unsupported
from bandit_pp.families.arm import Arm
from bandit_pp.families.base import Family
from bandit_pp.families.candidate_table import CandidateTable
from bandit_pp.families.declared import batches
from bandit_pp.families.declared.candidate_table import ScreenedTable
from bandit_pp.families.declared.coordinates import Coordinates, coordinates_of
from bandit_pp.families.declared.graph import build_model
from bandit_pp.families.declared.likelihood import LikelihoodCode, likelihood_code
from bandit_pp.families.declared.prior import draw_prior
from bandit_pp.families.declared.program import Program
from bandit_pp.families.declared.signature import signature
from bandit_pp.families.members import EPSILON, Parameters, frozen, member, spell
from bandit_pp.families.parametric import Parametric

if TYPE_CHECKING:
    from bandit_pp.families.declaration import Declaration

_MANY = 500  # With at least this many members, it is faster to compile the code for their means.
_GENERATED = ("program", "mean_formula", "exact_mean")


class Declared(Parametric):
    """What independent and dependent declared families share."""

    _long_table: type[ScreenedTable] = ScreenedTable

    def __init__(self, declaration: "Declaration", constants: dict[str, Any], **known: Any) -> None:
        self.declaration, self._constants = declaration, constants
        self.parameters = tuple(self.program.graph.inputs)
        for name in known.keys() - {*self.parameters, *["reward"] * self.dependent}:
            raise InputError(
                f"{self.name} has no parameter {name!r}. "
                f"Its parameters are {', '.join(self.parameters)}."
            )
        super().__init__(**known)
        independent = [name for name in self.known if not self.program.graph.has_parents(name)]
        self._check_support(self.known, independent)

    name = property(lambda self: self.declaration.name)  # type: ignore[assignment]
    constants = property(lambda self: self._constants)  # type: ignore[assignment]
    declare = property(lambda self: self.declaration.function)  # type: ignore[assignment]
    kernels = property(lambda self: self.program.kernels)  # type: ignore[assignment]

    @functools.cached_property
    def program(self) -> Program:
        """The functions generated from the model."""
        return self.declaration.program(self._constants)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _GENERATED}

    @property
    def coordinates(self) -> Coordinates:
        """Unconstrained coordinates for the unknown parameters."""
        for name in self.unknown:
            if "int" in self.program.graph.inputs[name].dtype:
                raise Unsupported(
                    f"{name} is unknown and discrete in {self}. Make it known, or list the "
                    "candidates with .restricted_to(...)"
                )
        return coordinates_of(self.program, self.unknown)

    def model(self, **arguments: Any) -> Any:
        return build_model(self.declare, self.constants | arguments, self.declaration.arms)

    @functools.cached_property
    def mean_formula(self) -> Any:
        """The mean reward as a term in the parameters, or None."""
        raise NotImplementedError

    @property
    def likelihood_code(self) -> LikelihoodCode:
        """The functions that the general learner calls."""
        pays_error = self.reward != "observation"
        return likelihood_code(self.program, self.coordinates, self.mean_formula, pays_error)

    def learner(self, needs: Collection[str]) -> Any:
        return self.likelihood_code.belief(self.known, needs, self.sign)

    def draw_prior(self, size: int, rng: Generator) -> list[Parameters]:
        drawn = draw_prior(self, size, rng) if self.unknown else super().draw_prior(size, rng)
        return [{name: each[name] for name in self.parameters} | self.known for each in drawn]

    def means(self, batch: Parameters, size: int) -> tuple[Floats, Floats]:
        if size < _MANY or not self.has_coordinates:
            return super().means(batch, size)
        return self.compiled_means(batch, size)

    def compiled_means(self, batch: Parameters, size: int) -> tuple[Floats, Floats]:
        """Means and their errors from the learner's code, which needs coordinates."""
        sample = self._typical_rewards(member(batch, 0))
        means = batches.batch_means(self, batch, size, sample)
        rounding = 1e-7 * sample.std() if self.mean_formula is None else 16 * EPSILON * abs(means)
        return means, np.nan_to_num(rounding + 0 * means)

    def _typical_rewards(self, parameters: Parameters) -> Floats:
        """Values that show the location and the scale of a member's rewards."""
        return Arm(self, parameters).sample(500, seed=0)

    @property
    def has_coordinates(self) -> bool:
        inputs = self.program.graph.inputs
        return bool(self.unknown) and not any("int" in inputs[k].dtype for k in self.unknown)

    def tabulate(self, members: Sequence[Parameters]) -> CandidateTable:
        kind = self._long_table if len(members) >= self._long_table.fewest else CandidateTable
        return kind(self, members)

    def from_model(self) -> Family:
        return self

    def check(self, name: str, value: Any) -> Any:
        graph = self.program.graph
        shape = graph.shapes[name]
        result = (
            validation.array(name, value, len(shape)) if shape else validation.number(name, value)
        )
        if np.shape(result) != shape:
            raise InputError(f"{name} is {value!r}. Give an array of shape {shape}.")
        if "int" in graph.inputs[name].dtype and np.any(result != np.rint(result)):
            raise InputError(
                f"{name} is {value!r}, but its prior is discrete. Give a whole number."
            )
        return frozen(result)

    def _check_support(self, values: Parameters, names: Collection[str]) -> None:
        log_priors = self.program.log_priors(self.program.pack(values))[:-1]
        for name, log_prior in zip(self.parameters, log_priors, strict=True):
            if name in names and not log_prior > -math.inf:
                raise InputError(
                    f"{spell({name: values[name]})} is outside the support of its prior in "
                    f"{self.name}. Give a value that the prior allows, or widen the prior."
                )

    def check_member(self, parameters: Parameters) -> None:
        self._check_support(parameters, self.parameters)
        if self._is_outside_prior(parameters):
            raise InputError(
                f"{spell(parameters)} is outside the support of the prior in {self.name}, by one "
                "of its potentials. Give values that the prior allows, or widen the prior."
            )

    def _is_outside_prior(self, parameters: Parameters) -> bool:
        """Whether a prior or a potential rules the member out, which transforms do not prevent."""
        log_priors = self.program.log_priors(self.program.pack(parameters))
        return not all(each > -math.inf for each in log_priors)

    def declared_mean(self, parameters: Parameters) -> float | None:
        """The model's own ``mean``, if it has one."""
        formula = self.program.mean
        return None if formula is None else float(formula(self.program.pack(parameters))[0])

    def row(self, parameters: Parameters) -> Floats:
        return self.program.row(parameters)

    def impossible(self, observations: Floats) -> NDArray[np.bool_]:
        fractional = self.program.graph.discrete & (observations != np.rint(observations))
        return ~np.isfinite(observations) | fractional

    @property
    def support(self) -> str:
        return (
            f"a {'whole' if self.program.graph.discrete else 'finite'} number that {self} can give"
        )

    def signature(self) -> tuple[float, ...]:
        """Numbers by which a stored file recognises the model."""
        return signature(self.program)

    def describe(self) -> dict[str, Any]:
        plain = {k: np.asarray(v).tolist() for k, v in self._constants.items() if not callable(v)}
        described = super().describe()
        model = {"model": self.program.digest, "signature": self.signature()}
        return described | {"known": plain | described["known"]} | model
