"""A policy from one formula."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bandit_pp.budgets.mix import checked_score
from bandit_pp.compiled.compiler import foreign, inline
from bandit_pp.errors import InputError
from bandit_pp.policies import indices
from bandit_pp.policies.base import Rules, compile_user_code
from bandit_pp.policies.guards import guarded
from bandit_pp.policies.horizon import NeedsHorizon
from bandit_pp.policies.state import State
from bandit_pp.problem import Setting

_ARGUMENTS = {
    "mean": "belief.mean",
    "variance": "belief.squares / belief.pulls",
    "pulls": "float(belief.pulls)",
    "t": "t",
    "horizon": "state.settings[0]",
    "arm": "arm",
    "estimate": "belief.estimate",
    "belief": "belief",
    "stream": "state.stream",
}
_ALIASES = {"n": "pulls", "time": "t"}


@functools.lru_cache(maxsize=128)
def _scorer(formula: Any, names: tuple[str, ...]) -> indices.Score:
    scope = {"formula": formula, "guarded": guarded, "__name__": __name__}
    call = ", ".join(_ARGUMENTS[name] for name in names)
    exec(
        "def score(state, arm, t, log_t):\n"
        f" belief = guarded(state).arms[arm]\n return float(formula({call}))",
        scope,
    )
    return foreign(scope["score"], checked=False)


@functools.lru_cache(maxsize=128)
def _refusing_nan(score: indices.Score) -> indices.Score:
    @inline
    def checked(state: State, arm: int, t: float, log_t: float) -> float:
        return checked_score(score(state, arm, t, log_t))

    return checked


@dataclass(frozen=True)
class Index(NeedsHorizon):
    """Score each arm by your own formula, compiled. It also serves as a decorator.

    Without a budget the highest score is pulled, and with one the scores go through the allocation
    program. Every arm is pulled once first. The formula takes any of these, by name:

    ``mean``, ``variance``, ``pulls``
        The arm's sample mean, its sample variance (with divisor ``pulls``), and its number of
        observations.
    ``t``, ``arm``
        The pulls of all arms so far, and the arm's position.
    ``horizon``
        The rounds of the simulation. For an agent, write ``Index(formula, horizon=...)``.
    ``estimate``, ``belief``, ``stream``
        The family's estimate of the mean; an object with ``upper(level)``, ``divergence(mean)``,
        ``draw(stream)`` and the posterior's ``quantile(chance)``; and the policy's random stream.

    >>> @bp.policies.Index
    ... def moss(mean, pulls, t):
    ...     return mean + np.sqrt(max(np.log(t / (2 * pulls)), 0) / pulls)
    >>> moss.name
    'moss'
    """

    formula: Callable[..., float]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not inspect.isfunction(self._function):
            raise InputError(f"formula is {self.formula!r}. Give a Python function.")
        if strange := [name for name in self.arguments if name not in _ARGUMENTS]:
            raise InputError(
                f"The index takes {strange[0]!r}, which is not on offer. "
                f"Choose its arguments from {', '.join(_ARGUMENTS)}."
            )

    @property
    def _function(self) -> Any:
        return getattr(self.formula, "py_func", self.formula)

    @property
    def arguments(self) -> tuple[str, ...]:
        """The formula's arguments, in order, less any unknown trailing ones that have defaults."""
        listed = [
            (_ALIASES.get(k, k), v) for k, v in inspect.signature(self._function).parameters.items()
        ]
        while (
            listed
            and listed[-1][0] not in _ARGUMENTS
            and listed[-1][1].default is not inspect.Parameter.empty
        ):
            listed.pop()
        return tuple(name for name, _ in listed)

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        if "belief" in self.arguments:
            return "upper", "divergence", "draw", "quantile"
        return ("estimate",) * ("estimate" in self.arguments)

    @property
    def handles_dependence(self) -> bool:  # type: ignore[override]
        return not {"mean", "variance"} & set(self.arguments)

    @property
    def name(self) -> str:
        return self.label or self._function.__name__.replace("<lambda>", "Index")

    def at_horizon(self, horizon: int) -> "Index":
        return (
            super().at_horizon(horizon)
            if "horizon" in self.arguments and self._own_horizon is None
            else self
        )

    @property
    def _own_horizon(self) -> Any:
        """The default that the formula gives its ``horizon``, if any."""
        own = inspect.signature(self._function).parameters.get("horizon")
        return None if own is None or own.default is own.empty else own.default

    def constants(self, setting: Setting) -> list[float]:
        if "horizon" not in self.arguments:
            return []
        return [self.horizon or self._own_horizon or self.known_horizon]

    def compiled_score(self) -> indices.Score:
        return _scorer(compile_user_code(self._function), self.arguments)

    def rules(self, setting: Setting) -> Rules:
        return indices.every_round(
            _refusing_nan(self.compiled_score()), setting.budget is not None
        ), None
