"""Waiting times."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.random import Generator

from bandit_pp.compiled import random, special
from bandit_pp.compiled.compiler import in_python, inline, internal
from bandit_pp.compiled.laws import Laws
from bandit_pp.families.builtin.base import GivenPriors, Positive
from bandit_pp.families.builtin.closed_form import Case, OneParameter, means_and_targets
from bandit_pp.families.builtin.priors import (
    SCALE,
    Priors,
)
from bandit_pp.families.members import Parameters
from bandit_pp.families.results import Draws
from bandit_pp.families.samples import Sample
from bandit_pp.learners.belief import Belief, chance_below
from bandit_pp.learners.exponential import excess


@inline
def _kl(mean: float, other: float, gap: float, shape: float) -> float:
    return excess(other, mean, -gap) / other


@inline
def _posterior(alpha: float, beta: float, pulls: float, total: float) -> tuple[float, float]:
    return alpha + pulls, beta + total


@internal
def _learn_posterior(belief: Belief, observation: float) -> None:
    shape, scale = _posterior(
        belief.prior[0], belief.prior[1], belief.pulls, belief.sign * belief.total
    )
    belief.memory[0], belief.memory[1], belief.memory[2] = (
        shape,
        random.gamma_constant(shape),
        belief.sign * scale,
    )


@internal
def _draw(belief: Belief, stream: random.Stream) -> float:
    return belief.memory[2] / random.prepared_gamma(stream, belief.memory[0], belief.memory[1])


@internal
def _quantile(belief: Belief, chance: float) -> float:
    return belief.memory[2] / special.gammaincinv(
        belief.memory[0], 1.0 - chance_below(belief, chance), 0
    )


@internal
def _tail(belief: Belief) -> tuple[float, float]:
    shape, scale = belief.memory[0], belief.memory[2]
    return scale / (shape + 1.0), math.lgamma(shape) + math.log(abs(scale))


@internal
def _log_posterior(belief: Belief, mean: float) -> float:
    total = belief.memory[2] / mean
    return (belief.memory[0] + 1.0) * math.log(total) - total if total > 0.0 else -math.inf


@internal
def _sample(laws: Laws, member: int) -> float:
    return laws.rows[member, 0] * random.exponential(laws.stream)


@internal
def _log_density(laws: Laws, member: int, x: float) -> float:
    return -x / laws.rows[member, 0] - laws.rows[member, 1]


class Exponential(Positive, OneParameter):
    """Exponential rewards with mean ``scale``, whose prior is flat on the log scale.

    >>> bp.families.Exponential().at(scale=2).mean
    2.0
    """

    domains = {"scale": SCALE}
    conjugate_prior = "InverseGamma", 0.0, 0.0
    kernels = _sample, _log_density
    divergence, variance_terms = _kl, (0.0, 1.0)
    posterior_kernels = _learn_posterior, _draw, _quantile, _tail, _log_posterior

    def __init__(self, scale: float | None = None, *, prior: GivenPriors = None) -> None:
        super().__init__(prior, scale=scale)

    @staticmethod
    def declare(prior: Priors) -> None:
        import pymc as pm

        pm.Exponential("reward", scale=prior("scale"))

    def log_affinity(self, parameters: Parameters, other: Parameters, power: float) -> float:
        ratio = parameters["scale"] / other["scale"]
        return power * math.log(ratio) - math.log1p(power * (ratio - 1))

    @classmethod
    def convex_program(cls, cases: Sequence[Case]) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        means, targets, signs = means_and_targets(cases)
        ratio = cp.Variable(len(cases))  # The true mean over the rival's.
        return ratio - 1 - cp.log(ratio), [cp.multiply(signs, means / targets - ratio) >= 0]

    def row(self, parameters: Parameters) -> Sequence[float]:
        return parameters["scale"], math.log(parameters["scale"])

    def _draw_posterior(self, sample: Sample, size: int, rng: Generator) -> Draws:
        data = sample.size, sample.total(sample.values)
        shape, scale = in_python(_posterior)(*self.alpha_and_beta, *data)
        return {"scale": scale / rng.gamma(shape, size=size)}
