"""An arm: a family together with its true parameters."""

import functools
import math
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bandit_pp import validation
from bandit_pp.compiled import random
from bandit_pp.compiled.laws import log_densities_into, sample_into
from bandit_pp.compiled.structs import Floats
from bandit_pp.families.members import Parameters, spell
from bandit_pp.families.results import Estimate

if TYPE_CHECKING:
    from bandit_pp.families.base import Family


@dataclass(frozen=True, repr=False)
class Arm:
    """A family and the truth within it. Make one with ``family.at(...)``."""

    family: "Family"
    values: Parameters

    @property
    def parameters(self) -> Parameters:
        """Every parameter's true value, the known ones included."""
        return MappingProxyType(dict(self.values))

    @functools.cached_property
    def mean(self) -> Any:
        """The mean reward. For a joint model it is an array, by arm."""
        if self.family.arms:
            return np.array([view.mean(self.values) for view in self.family.by_arm])
        mean = self.family.mean(self.values)
        return mean if isinstance(mean, Estimate) else float(mean)

    def sample(self, size: int, seed: int | None = None, *, run: int = 0, arm: int = 0) -> Floats:
        """Draw the first observations that a simulation with this seed gives this run and arm.

        >>> bp.families.Bernoulli().at(p=1).sample(3)
        array([1., 1., 1.])
        """
        out = np.empty(validation.count("size", size, 0, 10**9))
        laws = self.family.sampler(self.values)
        run, arm = validation.count("run", run, 0), validation.count("arm", arm, 0)
        random.start(laws.stream, validation.seed(seed), run, random.REWARDS, arm)
        sample_into(laws, 0, out, out[:0])
        return out

    def log_densities(self, series: ArrayLike) -> Floats:
        """Return each observation's log-density given those before; the sum is the likelihood.

        >>> np.exp(bp.families.Bernoulli().at(p=0.25).log_densities([1, 0]))
        array([0.25, 0.75])
        """
        observations = validation.array("series", series)
        out = np.empty(len(observations))
        log_densities_into(self.family.unrestricted.densities([self.values]), 0, observations, out)
        out[self.family.impossible(observations)] = -math.inf
        return out

    def describe(self) -> dict[str, Any]:
        """The arm as plain data."""
        return self.family.before_truth.describe() | {
            "truth": self.family.describe_truth(self.values)
        }

    def __hash__(self) -> int:
        return hash((self.family, tuple(self.values.items())))

    def __repr__(self) -> str:
        truth = {name: self.values[name] for name in self.family.unknown}
        return f"{self.family.before_truth}.at({spell(truth)})"
