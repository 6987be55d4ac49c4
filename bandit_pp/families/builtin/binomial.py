"""Successes out of a known number of trials."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bandit_pp import validation
from bandit_pp.compiled import random, special
from bandit_pp.compiled.compiler import in_python, inline, internal
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError
from bandit_pp.families.builtin.base import GivenPriors
from bandit_pp.families.builtin.closed_form import Case, OneParameter, means_and_targets
from bandit_pp.families.builtin.priors import (
    CHANCE,
    Priors,
)
from bandit_pp.families.members import Parameters
from bandit_pp.families.results import Draws
from bandit_pp.families.samples import Sample
from bandit_pp.learners.belief import Belief, chance_below
from bandit_pp.learners.exponential import excess


@inline
def _kl(mean: float, other: float, gap: float, trials: float) -> float:
    return excess(mean, other, gap) + excess(trials - mean, trials - other, -gap)


@inline
def _posterior(alpha: float, beta: float, trials: float, successes: float) -> tuple[float, float]:
    return alpha + successes, beta + trials - successes


@internal
def _learn_posterior(belief: Belief, successes: float) -> None:
    trials, total = belief.pulls * belief.shape, belief.sign * belief.total
    shapes = _posterior(belief.prior[0], belief.prior[1], trials, total)
    for i in range(2):
        belief.memory[i], belief.memory[2 + i] = shapes[i], random.gamma_constant(shapes[i])


@inline
def _draw(belief: Belief, stream: random.Stream) -> float:
    memory = belief.memory
    first = random.prepared_gamma(stream, memory[0], memory[2])
    second = random.prepared_gamma(stream, memory[1], memory[3])
    return belief.sign * belief.shape * first / (first + second)


@internal
def _quantile(belief: Belief, chance: float) -> float:
    memory = belief.memory
    return (
        belief.sign
        * belief.shape
        * special.betaincinv(memory[0], memory[1], chance_below(belief, chance), 0)
    )


@internal
def _tail(belief: Belief) -> tuple[float, float]:
    a, b = belief.memory[0], belief.memory[1]
    if (b if belief.sign > 0.0 else a) < 1.0:  # The density is unbounded at the far end.
        return np.nan, np.nan
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return belief.sign * belief.shape * a / (a + b), log_beta + np.log(belief.shape)


@internal
def _log_posterior(belief: Belief, mean: float) -> float:
    p = belief.sign * mean / belief.shape
    if not 0.0 < p < 1.0:
        return -np.inf
    return (belief.memory[0] - 1.0) * np.log(p) + (belief.memory[1] - 1.0) * np.log(1.0 - p)


@internal
def _flip(laws: Laws, member: int) -> float:
    return 1.0 * (random.uniform(laws.stream) < laws.rows[member, 1])


@internal
def _sample(laws: Laws, member: int) -> float:
    return random.binomial(laws.stream, int(laws.rows[member, 0]), laws.rows[member, 1])


@internal
def _log_density(laws: Laws, member: int, x: float) -> float:
    row = laws.rows[member]
    trials = row[0]
    value = (x * row[2] if x > 0 else 0.0) + ((trials - x) * row[3] if x < trials else 0.0)
    if 0 < x < trials:
        value += row[4] - math.lgamma(x + 1) - math.lgamma(trials - x + 1)
    return value


class Binomial(OneParameter):
    """Successes in ``n`` trials with chance ``p`` each. ``n`` must be known; ``p`` is uniform.

    >>> bp.families.Binomial(n=5).at(p=0.3).mean
    1.5
    """

    parameters: tuple[str, ...] = ("n", "p")
    domains = {"p": CHANCE}
    kernels = _sample, _log_density
    conjugate_prior = "Beta", 1.0, 1.0
    divergence, posterior_kernels = _kl, (_learn_posterior, _draw, _quantile, _tail, _log_posterior)

    def __init__(
        self, n: int | None = None, p: float | None = None, *, prior: GivenPriors = None
    ) -> None:
        if n is None:
            raise InputError("Binomial needs its number of trials. Write Binomial(n=...).")
        super().__init__(prior, n=n, p=p)
        self.shape = self.top = float(self.known["n"])
        self.variance_terms = 1.0, -1.0 / self.shape

    @staticmethod
    def declare(prior: Priors, n: int) -> None:
        import pymc as pm

        pm.Binomial("reward", n=n, p=prior("p"))

    @property
    def constants(self) -> dict[str, Any]:
        return {name: value for name, value in self.known.items() if name == "n"}

    def check(self, name: str, value: Any) -> Any:
        if name == "n":
            return validation.count(name, value, 1, 10**9)
        return super().check(name, value)

    def log_affinity(self, parameters: Parameters, other: Parameters, power: float) -> float:
        p, q = parameters["p"], other["p"]
        shared = p ** (1 - power) * q**power + (1 - p) ** (1 - power) * (1 - q) ** power
        return self.shape * math.log(shared) if shared else -math.inf

    @classmethod
    def convex_program(cls, cases: Sequence[Case]) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        trials = np.array([family.shape for family, *_ in cases])
        means, targets, signs = means_and_targets(cases)
        p, q = means / trials, cp.Variable(len(cases))
        beyond = cp.multiply(signs, q - targets / trials) >= 0
        return cp.multiply(trials, cp.rel_entr(p, q) + cp.rel_entr(1 - p, 1 - q)), [beyond]

    def _draw_posterior(self, sample: Sample, size: int, rng: Generator) -> Draws:
        data = self.shape * sample.size, sample.total(sample.values)
        prior = (0.0, 0.0) if sample.borrows else self.alpha_and_beta
        return {"p": rng.beta(*in_python(_posterior)(*prior, *data), size)}

    def draw_prior(self, size: int, rng: Generator) -> list[Parameters]:
        if not (self.conjugate and self.unknown):
            return super().draw_prior(size, rng)
        return [self.known | {"p": p} for p in rng.beta(*self.alpha_and_beta, size).tolist()]

    def row(self, parameters: Parameters) -> Sequence[float]:
        p = parameters["p"]
        rest = float(1 - Decimal(repr(p)))  # As typed, so that mirrored candidates tie exactly.
        logs = [math.log(chance) if chance else -math.inf for chance in (p, rest)]
        return self.shape, p, *logs, math.lgamma(self.shape + 1)

    def impossible(self, observations: Floats) -> NDArray[np.bool_]:
        return observations != np.clip(np.rint(observations), 0, self.shape)

    def cannot_stand_for(self, observations: Floats) -> NDArray[np.bool_]:
        """Binomial bounds hold for any rewards from 0 to n (Garivier and Cappé 2011)."""
        if self.narrowed or not (self.conjugate and self.unknown):
            return self.impossible(observations)
        return observations != np.clip(observations, 0, self.shape)

    @property
    def fits_any_law(self) -> bool:  # type: ignore[override]
        return self.shape == 1 and self.has_default_prior

    @property
    def support(self) -> str:
        return "0 or 1" if self.shape == 1 else f"a whole number from 0 to {self.shape:.0f}"

    @property
    def reward_range(self) -> float:
        return self.shape


class Bernoulli(Binomial):
    """A reward of 1 with chance ``p``, and otherwise 0. The prior on ``p`` is uniform.

    >>> bp.families.Bernoulli().at(p=0.3).mean
    0.3
    """

    parameters = ("p",)
    kernels = _flip, _log_density
    top, variance_terms = 1.0, (1.0, -1.0)

    def __init__(self, p: float | None = None, *, prior: GivenPriors = None) -> None:
        OneParameter.__init__(self, prior, p=p)

    @staticmethod
    def declare(prior: Priors) -> None:  # type: ignore[override]
        import pymc as pm

        pm.Bernoulli("reward", p=prior("p"))
