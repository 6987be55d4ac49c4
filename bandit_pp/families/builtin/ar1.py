"""The Gaussian autoregression of order 1, started from its stationary law."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from bandit_pp import validation
from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import inline
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError
from bandit_pp.families.builtin.arma import GaussianProcess
from bandit_pp.families.builtin.base import GivenPriors
from bandit_pp.families.builtin.gaussian import Process
from bandit_pp.families.builtin.normal import degrees_of_freedom, draw_mu_and_sigma
from bandit_pp.families.builtin.priors import (
    LOCATION,
    SPREAD,
    Domain,
    Prior,
    Priors,
)
from bandit_pp.families.members import EPSILON, Parameters
from bandit_pp.families.results import Draws
from bandit_pp.families.samples import Sample


@inline
def _sample(laws: Laws, member: int) -> float:
    row, history = laws.rows[member], laws.histories[member]
    laws.error = row[2] * random.normal(laws.stream)
    history[1] = row[1] * history[1] + laws.error * (1.0 if history[0] else row[3])
    history[0] = 1.0
    return row[0] + history[1]


@inline
def _log_density(laws: Laws, member: int, x: float) -> float:
    row, history = laws.rows[member], laws.histories[member]
    error = x - row[0] - row[1] * history[1]
    constant, precision = (row[4], row[5]) if history[0] else (row[6], row[7])
    history[0], history[1] = 1.0, x - row[0]
    return constant - precision * error * error


def _draw_from_curve(log_density: Callable[[Floats], Floats], size: int, rng: Generator) -> Floats:
    """Invert the distribution function of a variable on the real line, on a grid that zooms in."""
    grid = np.linspace(-17, 17, 8193)
    for _ in range(3):
        heights = log_density(grid)
        alive = np.flatnonzero(heights > heights.max() - 40)
        grid = np.linspace(grid[max(alive[0] - 1, 0)], grid[min(alive[-1] + 1, 8192)], 8193)
    heights = log_density((grid[1:] + grid[:-1]) / 2)
    cumulative = np.append(0, np.cumsum(np.exp(heights - heights.max())))
    return np.interp(rng.uniform(0, cumulative[-1], size), cumulative, grid)


class AR1(GaussianProcess):
    r"""The process :math:`y_t = \mu + \rho (y_{t-1} - \mu) + \sigma e_t`.

    With ``reward="prediction_error"`` the arm pays minus its squared innovation, as in Prokopiou
    (2014, section 4.2), while the learner sees only :math:`y`. The priors are flat.

    >>> bp.families.AR1(mu=0, reward="prediction_error").at(rho=0.145, sigma=8).mean
    -64.0
    """

    domains = {
        "mu": LOCATION,
        "rho": Domain(Prior("Uniform", lower=-1, upper=1), -1, 1),
        "sigma": SPREAD,
    }
    kernels = _sample, _log_density

    def __init__(
        self,
        mu: float | None = None,
        rho: float | None = None,
        sigma: float | None = None,
        *,
        reward: str = "observation",
        prior: GivenPriors = None,
    ) -> None:
        super().__init__(reward, prior=prior, mu=mu, rho=rho, sigma=sigma)

    @staticmethod
    def declare(prior: Priors, previous: Any) -> None:
        import pymc as pm

        mu, rho, sigma = prior("mu"), prior("rho"), prior("sigma")
        pm.Normal("first", mu=mu, sigma=sigma / pm.math.sqrt(1 - rho**2))
        prediction = pm.Deterministic("prediction", mu + rho * (previous - mu))
        pm.Normal("reward", mu=prediction, sigma=sigma)
        pm.Deterministic("mean", mu)
        pm.Deterministic("squared_error", sigma**2)

    def check(self, name: str, value: Any) -> Any:
        if name == "rho" and abs(value := validation.number(name, value)) >= 1:
            raise InputError(
                f"rho is {value:g}, so the process is not stationary. Give -1 < rho < 1."
            )
        return super().check(name, value)

    def process(self, parameters: Parameters) -> Process:
        return Process(parameters["mu"], (parameters["rho"],), (), parameters["sigma"])

    def closest_dynamics(self, parameters: Parameters, gap: float) -> tuple[Parameters, str]:
        rho, variance = parameters["rho"], parameters["sigma"] ** 2 / (1 - parameters["rho"] ** 2)
        if "rho" not in self.known:
            rho = min((rho * variance + gap**2) / (variance + gap**2), 1 - EPSILON)
        return {"rho": rho}, "closed form"

    @property
    def conjugate(self) -> bool:
        return not self.priors

    def _draw_posterior(self, sample: Sample, size: int, rng: Generator) -> Draws:
        """Given rho, the model is a normal regression, so only rho needs a grid."""
        degrees = degrees_of_freedom(self, sample, bool(np.ptp(sample.values)))
        origin = self.known.get("mu", sample.values.mean())
        y = sample.values - origin
        now, before, free = y[1:], y[:-1], "mu" not in self.known
        sums, products = (now.sum(), before.sum()), (now @ now, now @ before, before @ before)

        def given(rho: Any) -> tuple[Any, Any, Any]:
            first = (1 - rho) * (1 + rho)
            weight = first + len(now) * (1 - rho) ** 2
            centre = free * (first * y[0] + (1 - rho) * (sums[0] - rho * sums[1])) / weight
            squares = first * y[0] ** 2 + products[0] - 2 * rho * products[1] + rho**2 * products[2]
            return origin + centre, weight, np.maximum(squares - weight * centre**2, 1e-300)

        def log_density(u: Floats) -> Floats:  # u is artanh(rho).
            _, weight, squares = given(np.tanh(u))
            sigma = self.known.get("sigma")
            fit = squares / sigma**2 if sigma else degrees * np.log(squares)
            return -3 * np.log(np.cosh(u)) - (free * np.log(weight) + fit) / 2

        if "rho" in self.known:
            return draw_mu_and_sigma(self, *given(self.known["rho"]), degrees, size, rng)
        rho = np.tanh(_draw_from_curve(log_density, size, rng))
        return {"rho": rho} | draw_mu_and_sigma(self, *given(rho), degrees, size, rng)

    def row(self, parameters: Parameters) -> Sequence[float]:
        mu, rho, sigma = (parameters[name] for name in self.parameters)
        wider = 1 / math.sqrt((1 - rho) * (1 + rho))
        row = [mu, rho, sigma, wider]
        for spread in (sigma, sigma * wider):
            row += [-math.log(spread * math.sqrt(2 * math.pi)), 0.5 / spread**2]
        return row

    def history_size(self, parameters: Parameters) -> int:
        return 2
