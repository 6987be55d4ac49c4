"""Gaussian autoregressions and ARMA processes, started from their stationary law."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bandit_pp import validation
from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import inline
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError
from bandit_pp.families.arm import Arm
from bandit_pp.families.builtin import kalman as gaussian
from bandit_pp.families.builtin.base import BuiltIn
from bandit_pp.families.builtin.gaussian import Process
from bandit_pp.families.dependent import Dependent
from bandit_pp.families.members import EPSILON, Parameters, frozen
from bandit_pp.families.results import UNREACHABLE, Infimum

HIGHEST_ORDER = 100


def _is_stable(coefficients: ArrayLike) -> bool:
    """Whether 1 - sum c_i z^i has all its roots outside the unit circle."""
    return bool((abs(np.roots(np.append(1.0, np.negative(coefficients)))) < 1 - 1e-10).all())


class GaussianProcess(Dependent, BuiltIn):
    """What AR1 and ARMA share."""

    def process(self, parameters: Parameters) -> Process:
        """The member's coefficients."""
        raise NotImplementedError

    def closest_dynamics(self, parameters: Parameters, gap: float) -> tuple[Parameters, str]:
        """The coefficients that best hide a shift in the mean, and how they were found."""
        raise NotImplementedError

    def check(self, name: str, value: Any) -> Any:
        return validation.number(name, value, 0 if name == "sigma" else -math.inf, closed=False)

    def mean(self, parameters: Parameters) -> float:
        return parameters["mu"] if self.reward == "observation" else -(parameters["sigma"] ** 2)

    def kl(self, parameters: Parameters, other: Parameters) -> float:
        return self.process(parameters).kl(self.process(other))

    def log_affinity(self, parameters: Parameters, other: Parameters, power: float) -> float:
        return self.process(parameters).log_affinity(self.process(other), power)

    def log_moment(self, parameters: Parameters, other: Parameters, power: float, n: int) -> float:
        return self.process(parameters).log_moment(self.process(other), power, n).real

    def infimum(self, parameters: Parameters, gap: float, slack: float) -> Infimum:
        sigma, method = parameters["sigma"], "closed form"
        if self.reward != "observation":
            if "sigma" in self.known or sigma**2 * (1 - 2 * EPSILON) <= gap + slack:
                return UNREACHABLE
            closest = {**parameters, "sigma": math.sqrt(sigma**2 - gap)}
            return Infimum(self.kl(parameters, closest), Arm(self, closest), method)
        if "mu" in self.known:
            return UNREACHABLE
        centred = {**parameters, "mu": 0.0}  # So that a large mean costs the gap no digits.
        dynamics, method = self.closest_dynamics(centred, gap)
        value = self.kl(centred, {**centred, **dynamics, "mu": gap})
        if "sigma" not in self.known:  # The rival's sigma is that of its own prediction errors.
            sigma, value = sigma * math.sqrt(1 + 2 * value), math.log1p(2 * value) / 2
        closest = {**parameters, **dynamics, "mu": parameters["mu"] + gap, "sigma": sigma}
        return Infimum(value, Arm(self, closest), method)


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


class AR1(GaussianProcess):
    r"""The process :math:`y_t = \mu + \rho (y_{t-1} - \mu) + \sigma e_t`.

    With ``reward="prediction_error"`` the arm pays minus its squared innovation, as in Prokopiou
    (2014, section 4.2), while the learner sees only :math:`y`.

    >>> bp.families.AR1(mu=0, reward="prediction_error").at(rho=0.145, sigma=8).mean
    -64.0
    """

    parameters = ("mu", "rho", "sigma")
    kernels = _sample, _log_density

    def __init__(
        self,
        mu: float | None = None,
        rho: float | None = None,
        sigma: float | None = None,
        *,
        reward: str = "observation",
    ) -> None:
        super().__init__(reward, mu=mu, rho=rho, sigma=sigma)

    @staticmethod
    def declare(previous: Any) -> None:
        import pymc as pm

        mu, rho, sigma = pm.Flat("mu"), pm.Uniform("rho", -1, 1), pm.HalfFlat("sigma")
        pm.Normal("first", mu=mu, sigma=sigma / pm.math.sqrt(1 - rho**2))
        prediction = pm.Deterministic("prediction", mu + rho * (previous - mu))
        pm.Normal("reward", mu=prediction, sigma=sigma)
        pm.Deterministic("mean", mu)

    def check(self, name: str, value: Any) -> Any:
        value = super().check(name, value)
        if name == "rho" and abs(value) >= 1:
            raise InputError(
                f"rho is {value:g}, so the process is not stationary. Give -1 < rho < 1."
            )
        return value

    def process(self, parameters: Parameters) -> Process:
        return Process(parameters["mu"], (parameters["rho"],), (), parameters["sigma"])

    def closest_dynamics(self, parameters: Parameters, gap: float) -> tuple[Parameters, str]:
        rho, variance = parameters["rho"], parameters["sigma"] ** 2 / (1 - parameters["rho"] ** 2)
        if "rho" not in self.known:
            rho = min((rho * variance + gap**2) / (variance + gap**2), 1 - EPSILON)
        return {"rho": rho}, "closed form"

    def row(self, parameters: Parameters) -> Sequence[float]:
        mu, rho, sigma = (parameters[name] for name in self.parameters)
        wider = 1 / math.sqrt((1 - rho) * (1 + rho))
        row = [mu, rho, sigma, wider]
        for spread in (sigma, sigma * wider):
            row += [-math.log(spread * math.sqrt(2 * math.pi)), 0.5 / spread**2]
        return row

    def history_size(self, parameters: Parameters) -> int:
        return 2


class ARMA(GaussianProcess):
    r"""The process :math:`y_t = \mu + \sum_i a_i (y_{t-i} - \mu) + e_t + \sum_j m_j e_{t-j}`.

    ``ar`` and ``ma`` list the coefficients, and one left out is empty. ``sigma`` is the standard
    deviation of :math:`e_t`. The process must be stationary and invertible.

    >>> bp.families.ARMA(mu=0, sigma=1).at(ar=[0.5], ma=[0.3])
    ARMA(mu=0, sigma=1).at(ar=[0.5], ma=[0.3])
    """

    parameters = ("mu", "ar", "ma", "sigma")
    kernels = gaussian.sample, gaussian.log_density
    searches = True

    def __init__(
        self,
        mu: float | None = None,
        ar: ArrayLike | None = None,
        ma: ArrayLike | None = None,
        sigma: float | None = None,
        *,
        reward: str = "observation",
    ) -> None:
        super().__init__(reward, mu=mu, ar=ar, ma=ma, sigma=sigma)

    @staticmethod
    def declare(p: int, q: int, length: int) -> None:
        """Declare the first ``length`` observations at once, since one step has no closed law."""
        import pymc as pm
        import pytensor.tensor as pt

        mu, sigma, size = pm.Flat("mu"), pm.HalfFlat("sigma"), max(p, q + 1)
        phi = pt.concatenate([pm.Flat("ar", shape=p), np.zeros(size - p)])
        theta = pt.concatenate([np.ones(1), pm.Flat("ma", shape=q), np.zeros(size - q - 1)])
        step = pt.set_subtensor(pt.as_tensor(np.eye(size, k=1))[:, 0], phi)
        system = np.eye(size**2) - pt.linalg.kron(step, step)
        covariance = pt.linalg.solve(system, pt.outer(theta, theta).ravel()).reshape((size, size))
        lags = [covariance[:, 0]]
        for _ in range(length - 1):
            lags.append(step @ lags[-1])
        distance = abs(np.subtract.outer(range(length), range(length)))
        pm.MvNormal("reward", mu * np.ones(length), cov=sigma**2 * pt.stack(lags)[distance, 0])

    def complete(self, given: Parameters) -> Parameters:
        return super().complete({k: () for k in ("ar", "ma") if k not in self.known} | dict(given))

    def check(self, name: str, value: Any) -> Any:
        if name not in ("ar", "ma"):
            return super().check(name, value)
        terms = validation.array(name, value if np.iterable(value) else [value])
        if len(terms) > HIGHEST_ORDER:
            raise InputError(f"{name} has {len(terms)} terms. Give at most {HIGHEST_ORDER}.")
        if not _is_stable(terms if name == "ar" else -terms):
            fault, sign = ("stationary", "-") if name == "ar" else ("invertible", "+")
            raise InputError(
                f"{name} is {terms.tolist()}, so the process is not {fault}. Give coefficients "
                f"for which 1 {sign} sum({name}[i] z^(i+1)) has every root outside the unit circle."
            )
        return frozen(terms)

    def process(self, parameters: Parameters) -> Process:
        return Process(*(parameters[name] for name in self.parameters))

    def closest_dynamics(self, parameters: Parameters, gap: float) -> tuple[Parameters, str]:
        ar, ma = (() if name in self.known else parameters[name] for name in ("ar", "ma"))
        if not ar + ma or gap == 0:
            return {}, "closed form"
        from scipy.optimize import minimize

        def dynamics(point: Floats) -> Parameters:
            parts = {"ar": frozen(point[: len(ar)]), "ma": frozen(point[len(ar) :])}
            return {name: part for name, part in parts.items() if part}

        def log_divergence(point: Floats) -> float:
            rival = {**parameters, **dynamics(point), "mu": gap}
            if not (_is_stable(rival["ar"]) and _is_stable(np.negative(rival["ma"]))):
                return math.inf
            return math.log(self.kl(parameters, rival))

        options = {"xatol": 1e-8, "fatol": 1e-12, "maxfev": 4000, "adaptive": True}
        starts = [np.array(ar + ma) * shrink for shrink in (1.0, 0.0)]
        if ar:
            starts.append(np.append(0.9, starts[1][1:]))
        found = [minimize(log_divergence, s, method="Nelder-Mead", options=options) for s in starts]
        return dynamics(min(found, key=lambda result: result.fun).x), "search from several starts"

    def row(self, parameters: Parameters) -> Floats:
        process = self.process(parameters)
        phi, theta, covariance = process.state_space
        constant = -math.log(process.sigma * math.sqrt(2 * math.pi))
        head = [process.mu, process.sigma, len(phi), constant]
        return np.concatenate([head, phi, theta, covariance.ravel()])

    def history_size(self, parameters: Parameters) -> int:
        size = max(len(parameters["ar"]), len(parameters["ma"]) + 1)
        return (size + 1) ** 2
