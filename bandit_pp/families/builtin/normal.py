r"""Normal rewards, with a known or an unknown variance.

With :math:`\sigma` unknown and :math:`n` observations, the confidence bound at level :math:`\ell`
is :math:`\bar x + s \sqrt{e^{2\ell/(n-2)} - 1}`, where :math:`s^2` is divided by :math:`n`
(Burnetas, Kanavetas and Katehakis 2017). Without the "- 2", regret grows like a square root. The
flat prior on :math:`\sigma` gives the posterior the same :math:`n - 2` degrees of freedom.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from bandit_pp.compiled import random, special
from bandit_pp.compiled.compiler import in_python, inline, internal
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Floats, zeros
from bandit_pp.errors import InputError
from bandit_pp.families.base import Family
from bandit_pp.families.builtin.base import GivenPriors
from bandit_pp.families.builtin.closed_form import Case, ClosedForm
from bandit_pp.families.builtin.gaussian import Process
from bandit_pp.families.builtin.priors import (
    LOCATION,
    SPREAD,
    Priors,
)
from bandit_pp.families.members import Parameters
from bandit_pp.families.results import Draws
from bandit_pp.families.samples import Sample
from bandit_pp.learners.belief import Belief, is_constant, make_belief
from bandit_pp.learners.effects import EFFECTS, FLOOR, add_term, around


@internal
def _sample(laws: Laws, member: int) -> float:
    return laws.rows[member, 0] + laws.rows[member, 1] * random.normal(laws.stream)


@internal
def _log_density(laws: Laws, member: int, x: float) -> float:
    row = laws.rows[member]
    return row[2] - 0.5 * ((x - row[0]) / row[1]) ** 2


@internal
def _upper(belief: Belief, level: float) -> float:
    return belief.mean + belief.shape * np.sqrt(2.0 * level / belief.pulls)


@internal
def _divergence(belief: Belief, mean: float) -> float:
    return 0.5 * belief.pulls * (max(mean - belief.mean, 0.0) / belief.shape) ** 2


@internal
def _evidence(belief: Belief, mean: float) -> float:
    shift, top, total = (mean - belief.mean) / belief.shape, FLOOR, 1.0
    if not shift > 0.0:
        return FLOOR
    first, stop = around(shift, 5)
    for index in range(first, stop):
        log_ratio = belief.pulls * EFFECTS[index] * (shift - 0.5 * EFFECTS[index])
        top, total = add_term(top, total, index, log_ratio)
    return top + np.log(total)


@inline
def _posterior(centre: float, weight: float, pulls: float, mean: float) -> tuple[float, float]:
    """The centre of mu's law given sigma, and the number of observations that it is worth."""
    total = weight + pulls
    return mean + (centre - mean) * weight / total if weight else mean, total


@internal
def _learn_posterior(belief: Belief, observation: float) -> None:
    centre, weight = _posterior(belief.prior[0], belief.prior[1], belief.pulls, belief.mean)
    belief.memory[0], belief.memory[1] = centre, belief.shape / np.sqrt(weight)


@internal
def _draw(belief: Belief, stream: random.Stream) -> float:
    return belief.memory[0] + belief.memory[1] * random.normal(stream)


@internal
def _quantile(belief: Belief, chance: float) -> float:
    return belief.memory[0] + belief.memory[1] * special.ndtri(chance, 0)


@internal
def _tail(belief: Belief) -> tuple[float, float]:
    return belief.memory[0], np.log(belief.memory[1] * np.sqrt(2.0 * np.pi))


@internal
def _log_posterior(belief: Belief, mean: float) -> float:
    return -0.5 * ((mean - belief.memory[0]) / belief.memory[1]) ** 2


@inline
def _spread(belief: Belief) -> float:
    """The sample's standard deviation. A spread of 0 would end the arm's exploration for good."""
    if not is_constant(belief):
        return np.sqrt(belief.squares / belief.pulls)
    return belief.fallback_spread or abs(belief.mean) or 1e100  # With only zeros, no unit is known.


@internal
def _student_upper(belief: Belief, level: float) -> float:
    return belief.mean + _spread(belief) * np.sqrt(np.expm1(2.0 * level / (belief.pulls - 2)))


@internal
def _student_divergence(belief: Belief, mean: float) -> float:
    return (
        0.5 * (belief.pulls - 2) * np.log1p((max(mean - belief.mean, 0.0) / _spread(belief)) ** 2)
    )


@internal
def _student_evidence(belief: Belief, mean: float) -> float:
    """The martingale of the t test (Lai 1976), with normal effects of each size."""
    shift, top, total = (mean - belief.mean) / _spread(belief), FLOOR, 1.0
    if not shift > 0.0:
        return FLOOR
    first, stop = around(shift, 11)
    for index in range(first, stop):
        gain = 1.0 + belief.pulls * EFFECTS[index] ** 2
        explained = (gain - 1.0) / (gain / shift**2 + 1.0)
        log_ratio = 0.5 * (belief.pulls * np.log1p(explained) - np.log(gain))
        top, total = add_term(top, total, index, log_ratio)
    return top + np.log(total)


@internal
def _student_draw(belief: Belief, stream: random.Stream) -> float:
    chi_square = 2.0 * random.gamma(stream, 0.5 * (belief.pulls - 2))
    return belief.mean + _spread(belief) * random.normal(stream) / np.sqrt(chi_square)


@internal
def _student_quantile(belief: Belief, chance: float) -> float:
    degrees = belief.pulls - 2.0
    return belief.mean + _spread(belief) * special.stdtrit(degrees, chance, 0) / np.sqrt(degrees)


@internal
def _student_tail(belief: Belief) -> tuple[float, float]:
    half = 0.5 * (belief.pulls - 2)
    log_beta = math.lgamma(half) + math.lgamma(0.5) - math.lgamma(half + 0.5)
    return belief.mean, log_beta + np.log(_spread(belief))


@internal
def _student_log_posterior(belief: Belief, mean: float) -> float:
    return -0.5 * (belief.pulls - 1) * np.log1p(((mean - belief.mean) / _spread(belief)) ** 2)


def degrees_of_freedom(family: Family, sample: Sample, varies: bool) -> float:
    """The variance's degrees of freedom under flat priors. Raises if the posterior is improper."""
    degrees = sample.size - 1 - ("mu" not in family.known)
    if "sigma" not in family.known and (degrees < 1 + family.dependent or not varies):
        raise InputError(
            f"Arm {sample.name!r} has {sample.size:.0f} "
            f"observations{'' if varies else ', all equal'}, "
            f"too few to estimate the spread of {family}. Give sigma, or log more pulls."
        )
    return degrees


def draw_mu_and_sigma(
    family: Family,
    centre: Any,
    weight: Any,
    squares: Any,
    degrees: float,
    size: int,
    rng: Generator,
) -> Draws:
    """Draw from the posterior of a normal regression on one constant."""
    sigma = family.known.get("sigma") or np.sqrt(squares / rng.chisquare(degrees, size))
    draws = {"mu": centre + sigma / np.sqrt(weight) * rng.standard_normal(size), "sigma": sigma}
    return {name: values for name, values in draws.items() if name not in family.known}


class Normal(ClosedForm):
    """Normal rewards with mean ``mu`` and standard deviation ``sigma``. Both priors are flat.

    >>> bp.families.Normal(sigma=1).at(mu=3)
    Normal(sigma=1).at(mu=3)
    """

    domains = {"mu": LOCATION, "sigma": SPREAD}
    kernels = _sample, _log_density

    def __init__(
        self, mu: float | None = None, sigma: float | None = None, *, prior: GivenPriors = None
    ) -> None:
        super().__init__(prior, mu=mu, sigma=sigma)

    @staticmethod
    def declare(prior: Priors) -> None:
        import pymc as pm

        pm.Normal("reward", mu=prior("mu"), sigma=prior("sigma"))

    def process(self, parameters: Parameters) -> Process:
        """The member as white noise."""
        return Process(parameters["mu"], (), (), parameters["sigma"])

    def mean(self, parameters: Parameters) -> Any:
        return parameters["mu"]

    def kl(self, parameters: Parameters, other: Parameters) -> float:
        return self.process(parameters).kl(self.process(other))

    def log_affinity(self, parameters: Parameters, other: Parameters, power: float) -> float:
        return self.process(parameters).log_affinity(self.process(other), power)

    def _free_infima(self, batch: Parameters, gaps: Floats, slack: Floats) -> Floats:
        squared = (gaps / batch["sigma"]) ** 2
        if "mu" in self.known:
            return np.full_like(squared, np.inf)
        return (squared if "sigma" in self.known else np.log1p(squared)) / 2

    def closest(self, parameters: Parameters, gap: float) -> Parameters:
        sigma = math.hypot(parameters["sigma"], 0 if "sigma" in self.known else gap)
        return {"mu": parameters["mu"] + self.sign * gap, "sigma": sigma}

    @classmethod
    def convex_program(cls, cases: Sequence[Case]) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        gaps = np.array([gap / parameters["sigma"] for _, parameters, gap in cases])
        fixed = np.array([float("sigma" in family.known) for family, *_ in cases])
        # The true sigma, and the shift of the mean, both over the rival's sigma.
        ratio, shift = cp.Variable(len(cases)), cp.Variable(len(cases))
        divergences = (cp.square(ratio) + cp.square(shift) - 1) / 2 - cp.log(ratio)
        return divergences, [shift >= cp.multiply(gaps, ratio), cp.multiply(fixed, ratio) == fixed]

    def row(self, parameters: Parameters) -> Sequence[float]:
        sigma = parameters["sigma"]
        return parameters["mu"], sigma, -math.log(sigma * math.sqrt(2 * math.pi))

    def belief(self, needs: Collection[str]) -> Belief:
        if "mu" in self.known:  # Only the mean matters to a policy.
            return self.belief_among(self.tabulate([{"sigma": 1.0} | self.known]), needs)
        return super().belief(needs)

    @property
    def conjugate(self) -> bool:
        return not self.priors or ("sigma" in self.known and self.priors["mu"].kind == "Normal")

    @property
    def _mu_prior(self) -> tuple[float, float]:
        """The centre of a conjugate prior, and the number of observations that it is worth."""
        if not (self.priors and self.conjugate):
            return 0.0, 0.0
        plain = self.priors["mu"].plain
        return plain["mu"], (self.known["sigma"] / plain["sigma"]) ** 2

    def _draw_posterior(self, sample: Sample, size: int, rng: Generator) -> Draws:
        mean = self.known.get("mu", sample.total(sample.values) / sample.size)
        varies = bool((sample.values != self.known.get("mu", sample.values[0])).any())
        degrees = degrees_of_freedom(self, sample, varies)
        centre, weight = in_python(_posterior)(*self._mu_prior, sample.size, mean)
        squares = sample.total((sample.values - mean) ** 2)
        return draw_mu_and_sigma(self, centre, weight, squares, degrees, size, rng)

    def _own_learner(self, needs: Collection[str]) -> Belief:
        if "sigma" in self.known:
            methods = {
                "upper": _upper,
                "divergence": _divergence,
                "evidence": _evidence,
                "draw": _draw,
                "quantile": _quantile,
                "tail": _tail,
                "log_posterior": _log_posterior,
            }
            fields = {"shape": self.known["sigma"]}
            if "draw" in needs:
                prior = self.sign * self._mu_prior[0], self._mu_prior[1]
                fields |= {"learn": _learn_posterior, "prior": prior, "memory": zeros(2)}
            return make_belief(Belief, needs, methods, **fields)
        methods = {
            "upper": _student_upper,
            "divergence": _student_divergence,
            "evidence": _student_evidence,
            "draw": _student_draw,
            "quantile": _student_quantile,
            "tail": _student_tail,
            "log_posterior": _student_log_posterior,
        }
        return make_belief(Belief, needs, methods, first_pulls=3, needs_own_martingale=1)

    @property
    def reward_range(self) -> float | None:
        return 2 * self.known["sigma"] if "sigma" in self.known else None
