"""Result types: an estimate with its standard error, K with its method, and a posterior."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from bandit_pp.compiled.structs import Floats
from bandit_pp.display import figure
from bandit_pp.errors import ModelError
from bandit_pp.families.members import Parameters, frozen

if TYPE_CHECKING:
    from bandit_pp.families.arm import Arm


CHAINS = 4  # A posterior's draws come chain after chain.
Draws = dict[str, Any]  # Each unknown parameter's values, along a leading axis.


class Estimate(float):
    """A float with a ``standard_error``, which is 0 unless the value comes from simulation."""

    standard_error: float

    def __new__(cls, value: Any, standard_error: float = 0.0) -> "Estimate":
        estimate = super().__new__(cls, value)
        estimate.standard_error = float(standard_error)
        return estimate

    def __repr__(self) -> str:
        if not self.standard_error:
            return super().__repr__()
        return f"{figure(self)} ± {self.standard_error:.2g}"


def computed(divergence: float) -> float:
    """Return a divergence, unless its quadrature failed."""
    if divergence != divergence:
        raise ModelError(
            "A divergence cannot be integrated, because the model's log-density is too rough or "
            "loses its digits in a tail. Write the log-density in a numerically stable form."
        )
    return divergence


@dataclass(frozen=True, repr=False)
class Infimum:
    """The least divergence from an arm to a member of its family with a better mean."""

    value: float
    """The infimum, K."""
    closest: "Arm | None"
    """The member at which it is reached or approached; ``None`` if there is none."""
    method: str
    """How it was found. A search can only overestimate K."""
    _from_solver: float | Callable[[], float | None] | None = field(default=None, compare=False)

    @functools.cached_property
    def solver_value(self) -> float | None:
        """cvxpy's own answer: before polishing, or as a second opinion on a formula."""
        return self._from_solver() if callable(self._from_solver) else self._from_solver

    def __float__(self) -> float:
        return float(self.value)

    def __repr__(self) -> str:
        at = "" if self.closest is None else f" at {self.closest}"
        return f"K = {figure(self.value)}{at} ({self.method})"


UNREACHABLE = Infimum(float("inf"), None, "no member reaches the mean")


@dataclass(frozen=True)
class Posterior:
    """One arm's posterior."""

    draws: Draws
    centre: Parameters
    probabilities: Floats | None = None  # The posterior probability of each candidate.
    diagnostics: dict[str, float] = field(default_factory=dict)  # From a numerical sampler.
    batch: Parameters | None = None  # The drawn members, where ``draws`` does not give them.
    estimate: float | None = None  # A point estimate of the mean, if the draws' median is poor.

    @classmethod
    def of(cls, draws: Draws, diagnostics: dict[str, float] | None = None) -> "Posterior":
        """Centre draws on their medians. Vectors take their means, which keep a sum of 1."""
        centre = {k: np.median(v) if v.ndim == 1 else v.mean(axis=0) for k, v in draws.items()}
        return cls(draws, {k: frozen(v) for k, v in centre.items()}, None, diagnostics or {})
