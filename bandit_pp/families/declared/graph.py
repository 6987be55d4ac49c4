"""Read a family's PyMC model: its parameters, its reward, and the graphs between them."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors

from bandit_pp.errors import ModelError

_ROUNDINGS = {"Floor", "Ceil", "Trunc", "RoundHalfToEven", "RoundHalfAwayFromZero", "Sign"}
_KEEPING_WHOLE = (
    "Add",
    "Sub",
    "Mul",
    "Neg",
    "Abs",
    "Cast",
    "Clip",
    "Maximum",
    "Minimum",
    "DimShuffle",
)


def double_precision() -> Any:
    """Keep literals such as 1.5 from becoming single-precision constants."""
    return pytensor.config.change_flags(cast_policy="numpy+floatX", floatX="float64")


def build_model(
    declare: Callable[..., Any], arguments: Mapping[str, Any], arms: Sequence[Any] = ()
) -> Any:
    """Run a declaring function inside a fresh model. A joint one has the dimension ``arm``."""
    arguments = dict(arguments)
    if "previous" in inspect.signature(declare).parameters:
        arguments.setdefault("previous", pt.dscalar("previous"))
    fresh = pm.Model(model=None, coords={"arm": list(arms)} if arms else None)
    with double_precision(), warnings.catch_warnings(), fresh as model:
        warnings.filterwarnings("ignore", "No safe default transform")  # A reward needs none.
        returned = declare(**arguments)
    return returned if isinstance(returned, pm.Model) else model


class Graph:
    """A checked model, with a plain input variable in place of each parameter."""

    def __init__(
        self,
        declare: Callable[..., Any],
        name: str,
        constants: Mapping[str, Any],
        arms: Sequence[Any] = (),
    ) -> None:
        self.name, self.declare, self.arms = name, declare, arms
        argument = inspect.signature(declare).parameters.get("previous")
        self.previous = None if argument is None else pt.dscalar("previous")
        self.start = (
            0.0
            if argument is None or argument.default in (None, argument.empty)
            else argument.default
        )
        self.model = build_model(
            declare, {**constants, **({"previous": self.previous} if argument else {})}, arms
        )
        variables = {rv.name: rv for rv in self.model.free_RVs}
        self._check(variables)
        self._reward = variables.pop("reward")
        self._first = variables.pop("first", None) if argument else None
        self.variables = variables
        self._memory = self.model.named_vars.get("memory") if self._has("next_memory") else None
        self.memory = None if self._memory is None else pt.dvector("memory")
        self.dependent = argument is not None or self._memory is not None
        self.discrete = _is_discrete(self._reward, {})
        self.shapes = {name: shape_of(rv) for name, rv in variables.items()}
        self.inputs = {
            name: pt.TensorType(rv.dtype, rv.type.shape)(name) for name, rv in variables.items()
        }
        for other in (*variables.values(), *self.model.potentials):
            if {self._reward, self._first, self.previous, self._memory} & set(ancestors([other])):
                raise ModelError(
                    f"In {name}, {other.name!r} depends on the observations. Every variable but "
                    "'reward' is a parameter; put the whole likelihood in 'reward', with "
                    "pm.CustomDist if need be."
                )

    def _has(self, name: str) -> bool:
        return any(each.name == name for each in self.model.deterministics)

    def _check(self, variables: Mapping[str, Any]) -> None:
        if observed := [rv.name for rv in self.model.observed_RVs]:
            raise ModelError(
                f"In {self.name}, {observed[0]!r} is observed. A family holds no data: remove "
                "observed=..., and give data to bp.fit."
            )
        if "reward" not in variables:
            raise ModelError(
                f"{self.name} has no random variable named 'reward', only {list(variables)}. Name "
                "the observation 'reward'; for a transformed variable, use pm.CustomDist."
            )
        memory = self.model.named_vars.get("memory")
        if self._has("next_memory") and (
            self.previous is not None or not hasattr(memory, "get_value") or memory.ndim != 1
        ):
            raise ModelError(
                f"{self.name} has a 'next_memory'. Give it pm.Data('memory', ...), a vector of the "
                "values before the first observation, and no argument named previous."
            )
        if self.arms:
            self._check_joint(variables["reward"])
        for name in () if self.arms else ("reward", "first"):
            if name in variables and variables[name].ndim:
                raise ModelError(
                    f"In {self.name}, {name!r} is a vector of shape {shape_of(variables[name])}. "
                    "A pull gives one number: declare a scalar reward. If the entries are arms, "
                    "name them in @bp.family(arms=[...])."
                )

    def _check_joint(self, reward: Any) -> None:
        if self.previous is not None or self._has("next_memory"):
            raise ModelError(
                f"{self.name} has both arms=... and a past. Arms that share parameters must give "
                "independent rewards. Leave out one of the two."
            )
        if shape_of(reward) != (len(self.arms),):
            raise ModelError(
                f"In {self.name}, 'reward' has the shape {shape_of(reward)}, but there are "
                f"{len(self.arms)} arms. Give it one entry for each, with dims='arm'."
            )

    def has_parents(self, name: str) -> bool:
        """Whether a parameter's prior depends on other parameters."""
        return len(set(self.variables.values()) & set(ancestors([self.variables[name]]))) > 1

    def cut(self, output: Any, keep: str = "", reward: Any = None) -> Any:
        """Copy a graph, replacing each parameter except ``keep`` with a plain input variable."""
        swap = {rv: self.inputs[name] for name, rv in self.variables.items() if name != keep}
        if reward is not None:
            swap[self._reward] = reward
        if self._memory is not None:
            swap[self._memory] = self.memory
        return clone_replace([output], swap)[0]

    def memory_updates(self, value: Any) -> tuple[Any, Any]:
        """The memory before the first observation, and that after the observation ``value``."""
        assert self._memory is not None
        given = self._has("first_memory")
        first = self.model["first_memory"] if given else pt.as_tensor(self._memory.get_value())
        return self.cut(first), self.cut(self.model["next_memory"], reward=value)

    def observation(self, first: bool = False) -> Any:
        """The random variable of one observation, given the parameters."""
        if not first:
            return self.cut(self._reward)
        if self._first is not None:
            return self.cut(self._first)
        return clone_replace(
            [self.cut(self._reward)],
            {self.previous: pt.constant(float(self.start), dtype="float64")},
        )[0]

    def deterministic(self, name: str) -> Any:
        """A named quantity that the model computes, or None."""
        found = [each for each in self.model.deterministics if each.name == name]
        shapes, an_arm = ((), (len(self.arms),))[: 1 + bool(self.arms)], " an arm" * bool(self.arms)
        if found and (
            shape_of(found[0]) not in shapes or {self._reward, self._first} & set(ancestors(found))
        ):
            raise ModelError(
                f"In {self.name}, {name!r} must be one number{an_arm} that is free of 'reward'."
            )
        return self.cut(found[0]) if found else None

    def derive(self, kind: str, variable: Any, value: Any) -> Any:
        """The variable's ``logp`` or ``logcdf`` at a value."""
        with double_precision(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            derived = getattr(pm, kind)(variable, value, warn_rvs=False)
            return _with_exact_atoms(derived, variable, value) if kind == "logp" else derived

    def log_prior(self, name: str) -> Any:
        """One parameter's log prior density, given the others."""
        return self.derive("logp", self.cut(self.variables[name], name), self.inputs[name]).sum()

    def is_improper(self, name: str) -> bool:
        """Whether a parameter's prior is flat over an unbounded range."""
        return type(self.variables[name].owner.op).__name__ in ("FlatRV", "HalfFlatRV")

    @property
    def is_censored(self) -> bool:
        """Whether the reward's atoms include tails of another law."""
        kinds = (type(each.owner.op).__name__ for each in ancestors([self._reward]) if each.owner)
        return "CensoredRV" in kinds

    def transform(self, name: str) -> tuple[Any, list[Any]]:
        """A parameter's map to the real line, or None, and the arguments that it takes."""
        variable = self.variables[name]
        return self.model.rvs_to_transforms[variable], self.cut(variable, name).owner.inputs


def _with_exact_atoms(log_density: Any, variable: Any, value: Any) -> Any:
    """A mixture's log-density, with only the probability at each of its ``DiracDelta`` points.

    PyMC adds the continuous components' density there, which may even be infinite.
    """
    if type(variable.owner.op).__name__ != "MixtureRV":
        return log_density
    _, weights, *components = variable.owner.inputs
    kinds = [type(each.owner.op).__name__ for each in components]
    points = [i for i, kind in enumerate(kinds) if kind == "DiracDeltaRV"]
    others = [each for i, each in enumerate(components) if i not in points]
    if (
        not points
        or not others
        or "CensoredRV" in kinds
        or any(_is_discrete(each, {}) for each in others)
    ):
        return log_density
    mass = sum(weights[..., i] * pt.eq(value, components[i].owner.inputs[-1]) for i in points)
    return pt.switch(mass > 0, pt.log(mass), log_density)


def _is_discrete(variable: Any, outer: Mapping[Any, bool]) -> bool:
    """Whether a variable takes whole values. Rounded, censored and mixed ones keep a float type.

    Inside a custom distribution, ``outer`` has the answer for each of its inputs.
    """
    if not hasattr(variable, "dtype"):  # A random generator, or an absent size.
        return False
    if isinstance(variable, Constant):
        return bool((variable.data == np.rint(variable.data)).all())
    if variable.owner is None:
        return outer.get(variable, "float" not in variable.dtype)
    op, inputs = variable.owner.op, variable.owner.inputs
    kind = type(getattr(op, "scalar_op", op)).__name__
    if hasattr(op, "base_rv_op"):
        return "float" not in getattr(op.base_rv_op, "dtype", variable.dtype)
    if "float" not in variable.dtype or kind in _ROUNDINGS:
        return True
    if isinstance(op, OpFromGraph) and kind.startswith("Custom"):
        given = {
            old: _is_discrete(new, outer) for old, new in zip(op.inner_inputs, inputs, strict=True)
        }
        return _is_discrete(op.inner_outputs[variable.index], given)
    parts = {"CensoredRV": inputs[:1], "MixtureRV": inputs[2:], "_HurdleRV": inputs[2:]}
    parts |= dict.fromkeys(_KEEPING_WHOLE, inputs) | dict.fromkeys(
        ("Alloc", "SpecifyShape"), inputs[:1]
    )
    return kind in parts and all(_is_discrete(each, outer) for each in parts[kind])


def shape_of(variable: Any) -> tuple[int, ...]:
    """A variable's shape, which its type may leave open."""
    if None not in variable.type.shape:
        return variable.type.shape
    return tuple(variable.shape.eval(mode="FAST_COMPILE").tolist())
