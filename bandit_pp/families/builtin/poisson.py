"""Counts."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bandit_pp import validation
from bandit_pp.compiled import random, special
from bandit_pp.compiled.compiler import in_python, inline, internal
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Floats
from bandit_pp.families.builtin.base import GivenPriors
from bandit_pp.families.builtin.closed_form import Case, OneParameter, means_and_targets
from bandit_pp.families.builtin.priors import (
    Domain,
    Prior,
    Priors,
)
from bandit_pp.families.members import Parameters
from bandit_pp.families.results import Draws
from bandit_pp.families.samples import Sample
from bandit_pp.learners.belief import Belief, chance_below
from bandit_pp.learners.exponential import excess


@inline
def _kl(mean: float, other: float, gap: float, shape: float) -> float:
    return excess(mean, other, gap)


@inline
def _posterior(alpha: float, beta: float, pulls: float, total: float) -> tuple[float, float]:
    return alpha + total, beta + pulls


@internal
def _learn_posterior(belief: Belief, observation: float) -> None:
    shape, rate = _posterior(
        belief.prior[0], belief.prior[1], belief.pulls, belief.sign * belief.total
    )
    belief.memory[0], belief.memory[1], belief.memory[2] = shape, random.gamma_constant(shape), rate


@internal
def _draw(belief: Belief, stream: random.Stream) -> float:
    total = random.prepared_gamma(stream, belief.memory[0], belief.memory[1])
    return belief.sign * total / belief.memory[2]


@internal
def _quantile(belief: Belief, chance: float) -> float:
    total = special.gammaincinv(belief.memory[0], chance_below(belief, chance), 0)
    return belief.sign * total / belief.memory[2]


@internal
def _tail(belief: Belief) -> tuple[float, float]:
    shape, rate = belief.memory[0], belief.memory[2]
    if belief.sign < 0.0 and shape < 1.0:  # The density is unbounded at the far end.
        return np.nan, np.nan
    return belief.sign * shape / rate, math.lgamma(shape) - np.log(rate)


@internal
def _log_posterior(belief: Belief, mean: float) -> float:
    total = belief.sign * mean * belief.memory[2]
    return (belief.memory[0] - 1.0) * np.log(total) - total if total > 0.0 else -np.inf


@internal
def _sample(laws: Laws, member: int) -> float:
    return random.poisson(laws.stream, laws.rows[member, 0])


@internal
def _log_density(laws: Laws, member: int, x: float) -> float:
    row = laws.rows[member]
    return (x * row[1] - math.lgamma(x + 1) if x > 0 else 0.0) - row[0]


class Poisson(OneParameter):
    """Poisson counts with mean ``mu``, whose prior is flat.

    >>> bp.families.Poisson().at(mu=4.5).mean
    4.5
    """

    domains = {"mu": Domain(Prior("HalfFlat"), 0, closed=True)}
    conjugate_prior = "Gamma", 1.0, 0.0
    kernels = _sample, _log_density
    divergence, variance_terms = _kl, (1.0, 0.0)
    posterior_kernels = _learn_posterior, _draw, _quantile, _tail, _log_posterior
    support = "a whole number of at least 0"

    def __init__(self, mu: float | None = None, *, prior: GivenPriors = None) -> None:
        super().__init__(prior, mu=mu)

    @staticmethod
    def declare(prior: Priors) -> None:
        import pymc as pm

        pm.Poisson("reward", mu=prior("mu"))

    def check(self, name: str, value: Any) -> Any:
        return validation.number(name, value, 0, 1e12)

    def log_affinity(self, parameters: Parameters, other: Parameters, power: float) -> float:
        own, rival = parameters["mu"], other["mu"]
        return own ** (1 - power) * rival**power - (1 - power) * own - power * rival

    @classmethod
    def convex_program(cls, cases: Sequence[Case]) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        means, targets, signs = means_and_targets(cases)
        ratio = cp.Variable(len(cases))  # The rival's mean over the target.
        return cp.multiply(targets, cp.kl_div(means / targets, ratio)), [
            cp.multiply(signs, ratio - 1) >= 0
        ]

    def _draw_posterior(self, sample: Sample, size: int, rng: Generator) -> Draws:
        data = sample.size, sample.total(sample.values)
        prior = (0.0, 0.0) if sample.borrows else self.alpha_and_beta
        shape, rate = in_python(_posterior)(*prior, *data)
        return {"mu": rng.gamma(shape, 1 / rate, size)}

    def row(self, parameters: Parameters) -> Sequence[float]:
        mu = parameters["mu"]
        return mu, math.log(mu) if mu else -math.inf

    def impossible(self, observations: Floats) -> NDArray[np.bool_]:
        return observations != np.clip(np.rint(observations), 0, 1e300)
