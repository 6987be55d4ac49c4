"""The decorator that turns a function that declares a PyMC model into a family."""

import functools
import inspect
import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from bandit_pp import validation
from bandit_pp.compiled.fingerprints import fingerprint
from bandit_pp.errors import InputError, ModelError
from bandit_pp.families.arm import Arm
from bandit_pp.families.base import Family

if TYPE_CHECKING:
    from bandit_pp.families.declared.program import Program

MOST_ARMS = 1000  # Of a joint model.


class Declaration:
    """A declared model. Call it with the known parameters to get a family."""

    def __init__(self, function: Callable[..., Any], name: str, arms: tuple[Any, ...] = ()) -> None:
        self.arms = arms
        self.function, self.name, self.__doc__ = function, name, function.__doc__
        self._programs: dict[str, Program] = {}

    def __call__(self, **known: Any) -> Family:
        from bandit_pp.families.declared.independent import DeclaredIndependent
        from bandit_pp.families.declared.process import DeclaredProcess

        arguments = dict(inspect.signature(self.function).parameters)
        arguments.pop("previous", None)
        constants = {name: known.pop(name, each.default) for name, each in arguments.items()}
        for name, value in constants.items():
            if value is inspect.Parameter.empty:
                raise InputError(f"{self.name} needs {name}. Write {self.name}({name}=...).")
        if self.arms:
            from bandit_pp.families.joint.family import Joint

            return Joint(self, constants, **known)
        kind = DeclaredProcess if self.program(constants).graph.dependent else DeclaredIndependent
        return kind(self, constants, **known)

    def at(self, **truth: Any) -> Arm:
        """Return the arm at this truth, with every parameter unknown to the learner."""
        return self().at(**truth)

    def restricted_to(self, candidates: Any = None, /, **grid: Any) -> Family:
        """Return the family of these candidates, with every parameter unknown to the learner."""
        return self().restricted_to(candidates, **grid)

    def program(self, constants: dict[str, Any]) -> "Program":
        """The functions generated from the model, made once for each set of constants."""
        from bandit_pp.families.declared.graph import Graph
        from bandit_pp.families.declared.program import Program
        from bandit_pp.families.joint.program import JointProgram

        key = fingerprint(self.function) + fingerprint(constants)
        if key not in self._programs:
            self._programs[key] = (JointProgram if self.arms else Program)(
                Graph(self.function, self.name, constants, self.arms)
            )
        return self._programs[key]

    def __reduce__(self) -> Any:
        return Declaration, (self.function, self.name, self.arms)

    def __repr__(self) -> str:
        return f"<declared family {self.name}: call it with the known parameters>"


def _arm_names(arms: Any) -> tuple[Any, ...]:
    listed = range(min(arms, MOST_ARMS + 1)) if isinstance(arms, numbers.Integral) else arms  # type: ignore[call-overload]
    if isinstance(listed, str | set) or not np.iterable(listed):
        raise InputError(f"arms is {arms!r}. Give a list of names, or their number.")
    if not 1 <= len(names := list(listed)) <= MOST_ARMS:
        raise InputError(f"A joint model has 1 to {MOST_ARMS:,} arms. Give that many in arms=.")
    plain = [f"{name:.15g}" if isinstance(name, float | np.floating) else name for name in names]
    return tuple(validation.names(plain))


def family(function: Callable[..., Any] | None = None, *, arms: Any = None) -> Any:
    """Declare an arm family as a PyMC model.

    ``reward`` is the observation. Every other free variable is a parameter, whose prior gives
    its domain. ``pm.Deterministic("mean", ...)`` is optional and saves a quadrature. A function
    with a ``previous`` argument declares one step of a dependent process.

    Each arm of such a family has parameters of its own. With ``arms``, a list of names, the model
    is *joint*: its reward runs along the dimension ``arm``, and all arms share its parameters.

    >>> import pymc as pm
    >>> @bp.family
    ... def lifetime():
    ...     shape = pm.Gamma("shape", alpha=4, beta=2)
    ...     scale = pm.HalfNormal("scale", sigma=3)
    ...     pm.Weibull("reward", alpha=shape, beta=scale)
    >>> round(lifetime(shape=1).at(scale=2).mean, 9)
    2.0
    >>> @bp.family(arms=["low", "high"])
    ... def yield_():
    ...     pm.Normal("reward", pm.Normal("slope") * np.array([1, 3]), 1, dims="arm")
    >>> bp.Bandit(yield_().at(slope=2)).means
    array([2., 6.])
    """
    if function is None:
        return functools.partial(family, arms=None if arms is None else _arm_names(arms))
    if not inspect.isfunction(function):
        raise ModelError(
            f"bp.family got {function!r}. Put it above a function that declares a model."
        )
    return Declaration(function, function.__name__, () if arms is None else _arm_names(arms))
