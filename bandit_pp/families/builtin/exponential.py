"""Waiting times."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_pp import validation
from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Floats
from bandit_pp.families.builtin.closed_form import Case, OneParameter, means_and_targets
from bandit_pp.families.members import Parameters
from bandit_pp.learners.belief import Belief
from bandit_pp.learners.exponential import excess


@inline
def _kl(mean: float, other: float, gap: float, shape: float) -> float:
    return excess(other, mean, -gap) / other


@internal
def _draw(belief: Belief, stream: random.Stream) -> float:
    return belief.total / random.gamma(stream, float(belief.pulls))


@internal
def _sample(laws: Laws, member: int) -> float:
    return laws.rows[member, 0] * random.exponential(laws.stream)


@internal
def _log_density(laws: Laws, member: int, x: float) -> float:
    return -x / laws.rows[member, 0] - laws.rows[member, 1]


class Exponential(OneParameter):
    """Exponential rewards with mean ``scale``, whose prior is flat on the log scale.

    >>> bp.families.Exponential().at(scale=2).mean
    2.0
    """

    parameters = ("scale",)
    kernels = _sample, _log_density
    divergence, posterior_draw, variance_terms = _kl, _draw, (0.0, 1.0)
    support = "a number above 0"

    def __init__(self, scale: float | None = None) -> None:
        super().__init__(scale=scale)

    @staticmethod
    def declare() -> None:
        import pymc as pm

        scale = pm.HalfFlat("scale")
        pm.Potential("no_units", -pm.math.log(scale))
        pm.Exponential("reward", scale=scale)

    def check(self, name: str, value: Any) -> Any:
        return validation.number(name, value, 0, closed=False)

    def log_affinity(self, parameters: Parameters, other: Parameters, power: float) -> float:
        ratio = parameters["scale"] / other["scale"]
        return power * math.log(ratio) - math.log1p(power * (ratio - 1))

    @classmethod
    def convex_program(cls, cases: Sequence[Case]) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        means, targets = means_and_targets(cases)
        ratio = cp.Variable(len(cases))  # The true mean over the rival's.
        return ratio - 1 - cp.log(ratio), [ratio <= means / targets]

    def row(self, parameters: Parameters) -> Sequence[float]:
        return parameters["scale"], math.log(parameters["scale"])

    def impossible(self, observations: Floats) -> NDArray[np.bool_]:
        return ~((observations > 0) & (observations < np.inf))
