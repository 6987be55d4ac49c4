"""The contract between a policy and whatever runs it."""

import dataclasses
import functools
import numbers
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from bandit_pp import validation
from bandit_pp.budgets.mix import Mix, new_mix
from bandit_pp.compiled.compiler import foreign
from bandit_pp.compiled.fingerprints import fingerprint
from bandit_pp.compiled.random import Stream
from bandit_pp.compiled.structs import CompileError, upcast, zeros
from bandit_pp.errors import InputError, Unsupported
from bandit_pp.families.base import Family
from bandit_pp.learners.belief import Belief
from bandit_pp.policies import indices
from bandit_pp.policies.guards import choosing, observing
from bandit_pp.policies.state import State
from bandit_pp.problem import Setting
from bandit_pp.problem.joint import model_of
from bandit_pp.problem.model import Model

Rules = tuple[indices.Choose, Callable[[Any, int, float], None] | None]


@functools.lru_cache(maxsize=128)
def _compiled(function: Callable[..., Any], digest: str) -> Any:
    return foreign(function)


def compile_user_code(function: Callable[..., Any]) -> Any:
    """Compile a user's function. It is compiled again if a value that it reads has changed."""
    return _compiled(function, fingerprint(function))


@dataclass(frozen=True, repr=False)
class Policy:
    """The base of all policies. Subclass it for a rule that :class:`Index` cannot express.

    A subclass defines ``choose(state)``, which returns an arm's position, and perhaps
    ``observe(state, arm, observation)``, both as static methods that numba can compile.

    Parameters
    ----------
    label
        The policy's name in results.
    assume
        A family, or families by arm name, that the policy is to believe in place of the real
        ones. It then sees only rewards. This is the way to ignore dependence on purpose.
    """

    label: str | None = field(default=None, kw_only=True)
    assume: Family | Mapping[Any, Family] | None = field(default=None, kw_only=True, hash=False)

    needs: ClassVar[Collection[str]] = ()
    """The methods of a belief that the rules call: ``upper``, ``divergence``, ``draw`` or
    ``quantile``. If this is empty, a belief's ``estimate`` is the sample mean. List ``estimate``
    to get the maximum-likelihood estimate of the mean."""
    slots: ClassVar[int] = 3
    """The number of rows of ``state.memory``."""
    handles_dependence: ClassVar[bool] = False
    """Whether the rules read the data only through the family's likelihood."""
    takes_logs: ClassVar[bool] = True
    """Whether the policy can learn from logged pulls, made outside its own rounds."""

    def __post_init__(self) -> None:
        assumed = self.assume.values() if isinstance(self.assume, Mapping) else [self.assume]
        if self.assume is not None and not all(isinstance(each, Family) for each in assumed):
            raise InputError(
                f"assume is {self.assume!r}. Give a family, such as bp.families.Normal()."
            )
        if self.label is not None and not isinstance(self.label, str):
            raise InputError(f"label is {self.label!r}. Give a string.")

    def rules(self, setting: Setting) -> Rules:
        """The compiled ``choose`` and ``observe``."""
        if not hasattr(self, "choose"):
            raise InputError(f"{self} has no choose(state). Define it as a static method.")
        kind: Any = type(self)
        choose, observe = compile_user_code(kind.choose), getattr(kind, "observe", None)
        return choosing(choose, kind.__name__), observe and observing(compile_user_code(observe))

    def own_state(self, setting: Setting, mix: Mix | None) -> State:
        """A fresh state with only the policy's own fields set. ``mix`` is None without a budget."""
        return State()

    def connect(self, state: State, setting: Setting) -> None:
        """Set any of the policy's own fields that depend on the common fields of ``State``."""

    def compiled_score(self) -> indices.Score | None:
        """The compiled ``score(state, arm, t, log_t)`` of an index policy; otherwise ``None``."""
        return None

    def constants(self, setting: Setting) -> Any:
        """The values for ``state.settings``: by default the policy's numeric fields, in order."""
        return [value for value in self._fields().values() if isinstance(value, numbers.Real)]

    def belief(self, family: Family) -> Belief:
        """A fresh belief about one arm, or an error that says why the family cannot be served."""
        if family.dependent and not self.handles_dependence:
            raise Unsupported(
                "it would treat dependent rewards as independent. Use a policy that reads the "
                "likelihood, such as LeanUCB, or say so: "
                f"{type(self).__name__}(assume=bp.families.Normal())"
            )
        return family.belief({*self.needs, "draw"} if "quantile" in self.needs else self.needs)

    def at_horizon(self, horizon: int) -> Self:
        """The policy to use in a simulation of ``horizon`` rounds."""
        return self

    def believed(self, setting: Setting) -> list[Family]:
        """The family that the policy believes each arm to have."""
        if isinstance(self.assume, Family):
            if self.assume.arms and self.assume.arms != setting.names:
                raise InputError(
                    f"assume has the arms {list(self.assume.arms[:20])}, but the problem has "
                    f"{list(setting.names[:20])}. Give both the same names, in the same order."
                )
            return list(self.assume.by_arm) or [self.assume] * len(setting.families)
        changed = {setting.index(name): family for name, family in (self.assume or {}).items()}
        return [changed.get(arm, family) for arm, family in enumerate(setting.families)]

    def model(self, setting: Setting) -> Model:
        """The model that the policy believes."""
        return model_of(setting.names, tuple(self.believed(setting)), setting.sign)

    def start(self, setting: Setting) -> State:
        """Build the state in which the policy plays a setting."""
        model = self.model(setting)
        try:
            learner = model.learner(self.needs, self.belief)
        except Unsupported as error:
            raise Unsupported(f"{self.name} cannot play {error}.") from None
        ledger, beliefs, arms = setting.ledger(), learner.arms, len(setting.names)
        mix = new_mix(ledger, setting.units, setting.usable, beliefs) if setting.budget else None
        state = self.own_state(setting, mix)
        state.set(
            learner=learner,
            arms=beliefs,
            usable=setting.usable,
            reach=setting.reach,
            ledger=ledger,
            mix=mix,
            stream=Stream(),
            settings=self.constants(setting),
            memory=zeros(validation.count("slots", self.slots, 0), arms),
            scores=zeros(arms),
        )
        state.inherit(State, spend=indices.take_mix if mix else indices.take_best)
        self.connect(state, setting)
        try:
            choose, observe = self.rules(setting)
            state.set(choose=choose, observe=observe, score=self.compiled_score())
        except CompileError as error:
            raise InputError(
                f"numba cannot compile {self.name}. Use only numbers, math, NumPy and functions "
                f"under @numba.njit. It says: {str(error)[:1500]}"
            ) from None
        return upcast(state, State)

    def _fields(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}

    @property
    def name(self) -> str:
        """The label, or the class's name with the settings that differ from the defaults."""
        return self.label or repr(self).removesuffix("()")

    def describe(self) -> dict[str, Any]:
        """The policy as plain data. A user's function is recorded by its name and a hash."""

        def plain(value: Any) -> Any:
            if isinstance(value, Family):
                return value.describe()
            if isinstance(value, Mapping):
                return [[name, plain(each)] for name, each in value.items()]
            if callable(value):
                return {"function": getattr(value, "__name__", ""), "digest": fingerprint(value)}
            return value if isinstance(value, str | None) else np.asarray(value).tolist()

        code = {k: getattr(type(self), k) for k in ("choose", "observe") if hasattr(self, k)}
        return {"policy": type(self).__name__} | {
            k: plain(v) for k, v in (self._fields() | code).items()
        }

    def __init_subclass__(cls) -> None:
        # Defining __repr__ on the subclass stops @dataclass from generating its own.
        cls.__repr__ = Policy.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        changed = [
            f"{each.name}={getattr(value, '__name__', None) or repr(value)}"
            for each in dataclasses.fields(self)
            if (value := getattr(self, each.name)) is not each.default
            and not (np.isscalar(value) and value == each.default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"
