"""Gaussian ARMA processes, started from their stationary law."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bandit_pp import validation
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError, Unsupported
from bandit_pp.families.arm import Arm
from bandit_pp.families.base import Family
from bandit_pp.families.builtin import kalman as gaussian
from bandit_pp.families.builtin.base import Accelerated, GivenPriors
from bandit_pp.families.builtin.gaussian import Process
from bandit_pp.families.builtin.priors import (
    LOCATION,
    SPREAD,
    Domain,
    Prior,
    Priors,
    shape_of_prior,
)
from bandit_pp.families.declaration import Declaration
from bandit_pp.families.dependent import Dependent
from bandit_pp.families.members import EPSILON, Parameters, frozen
from bandit_pp.families.results import UNREACHABLE, Infimum

HIGHEST_ORDER = 100
HIGHEST_MODELLED_ORDER = 8  # The unrolled filter grows with the square of the order.
_PARTS = ("ar", "ma")


def _is_stable(coefficients: ArrayLike) -> bool:
    """Whether 1 - sum c_i z^i has all its roots outside the unit circle."""
    return bool((abs(np.roots(np.append(1.0, np.negative(coefficients)))) < 1 - 1e-10).all())


class GaussianProcess(Dependent, Accelerated):
    """What AR1 and ARMA share."""

    def process(self, parameters: Parameters) -> Process:
        """The member's coefficients."""
        raise NotImplementedError

    def closest_dynamics(self, parameters: Parameters, gap: float) -> tuple[Parameters, str]:
        """The coefficients that best hide a shift in the mean, and how they were found."""
        raise NotImplementedError

    def mean(self, parameters: Parameters) -> float:
        return parameters["mu"] if self.reward == "observation" else -(parameters["sigma"] ** 2)

    def kl(self, parameters: Parameters, other: Parameters) -> float:
        return self.process(parameters).kl(self.process(other))

    def log_affinity(self, parameters: Parameters, other: Parameters, power: float) -> float:
        return self.process(parameters).log_affinity(self.process(other), power)

    def log_moment(self, parameters: Parameters, other: Parameters, power: float, n: int) -> float:
        return self.process(parameters).log_moment(self.process(other), power, n).real

    def _free_infimum(self, parameters: Parameters, gap: float, slack: float) -> Infimum:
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
        closest = {
            **parameters,
            **dynamics,
            "mu": parameters["mu"] + self.sign * gap,
            "sigma": sigma,
        }
        return Infimum(value, Arm(self, closest), method)


def _read_order(order: Any, known: Parameters) -> list[int]:
    if not isinstance(order, Sequence) or len(order) != 2:
        raise InputError(f"order is {order!r}. Give the lengths of ar and ma, as in (2, 1).")
    sizes = [validation.count("order", each, 0, HIGHEST_ORDER) for each in order]
    for name, size in zip(_PARTS, sizes, strict=True):
        if name in known and len(known[name]) != size:
            raise InputError(
                f"order is {order!r}, but {name} has {len(known[name])} terms. Make them agree."
            )
    return sizes


class ARMA(GaussianProcess):
    r"""The process :math:`y_t = \mu + \sum_i a_i (y_{t-i} - \mu) + e_t + \sum_j m_j e_{t-j}`.

    ``ar`` and ``ma`` list the coefficients, and one left out is empty. ``sigma`` is the standard
    deviation of :math:`e_t`. The process must be stationary and invertible.

    ``order`` is the numbers of those coefficients, (p, q). It follows from the known ones, or from
    the truth in ``.at()``, and is otherwise (1, 1). The priors are flat where the process is
    stationary and invertible.

    >>> bp.families.ARMA(mu=0, sigma=1).at(ar=[0.5], ma=[0.3])
    ARMA(mu=0, sigma=1).at(ar=[0.5], ma=[0.3])
    """

    parameters = ("mu", "ar", "ma", "sigma")
    kernels = gaussian.sample, gaussian.log_density
    domains = {"mu": LOCATION, "sigma": SPREAD}
    _searches = True

    def __init__(
        self,
        mu: float | None = None,
        ar: ArrayLike | None = None,
        ma: ArrayLike | None = None,
        sigma: float | None = None,
        *,
        order: tuple[int, int] | None = None,
        reward: str = "observation",
        prior: GivenPriors = None,
    ) -> None:
        super().__init__(reward, mu=mu, ar=ar, ma=ma, sigma=sigma)
        given = prior if isinstance(prior, Mapping) else {}
        shapes = {name: shape_of_prior(given[name]) for name in _PARTS if name in given}
        sizes = {name: shape[0] for name, shape in shapes.items() if shape}
        sizes |= {name: len(self.known[name]) for name in _PARTS if name in self.known}
        self._implied = tuple(sizes.get(name, 1) for name in _PARTS)
        self._fixed = {*(sizes if order is None else _PARTS)}  # Parts whose length is settled.
        self._set_order(self._implied if order is None else _read_order(order, self.known))
        self._read_priors(prior)

    def _set_order(self, order: Any) -> None:
        self.order: tuple[int, int] = tuple(order)
        self.domains = {"mu": LOCATION, "sigma": SPREAD}
        for name, size in zip(_PARTS, order, strict=True):  # A box round the stable coefficients.
            widths = [float(math.comb(size, k + 1)) for k in range(size)]
            box = Prior("Uniform", lower=[-each for each in widths], upper=widths)
            self.domains[name] = Domain(box, shape=(size,))

    def _with_order(self, order: Any, fixed: set[str]) -> "ARMA":
        family = copy.copy(self)
        vars(family).pop("_identity", None)
        family._set_order(order)
        family._fixed = fixed
        return family

    def holding(self, members: Sequence[Parameters]) -> "ARMA":
        return self._with_order([max(len(m[name]) for m in members) for name in _PARTS], {*_PARTS})

    def at(self, **truth: Any) -> Arm:
        values = self.complete(truth)
        return Arm(self._with_order([len(values[name]) for name in _PARTS], self._fixed), values)

    def restricted_to(
        self, candidates: Iterable[Parameters] | None = None, /, **grid: Iterable[Any]
    ) -> Family:
        family = self if self._fixed == {*_PARTS} else self.before_truth
        return GaussianProcess.restricted_to(family, candidates, **grid)

    @property
    def before_truth(self) -> "ARMA":
        return self._with_order(self._implied, self._fixed)

    def describe(self) -> dict[str, Any]:
        return super().describe() | self._stated_order()

    def _keywords(self) -> dict[str, Any]:
        return super()._keywords() | self._stated_order()

    def _stated_order(self) -> dict[str, Any]:
        return {} if self.order == self._implied else {"order": self.order}

    def _model_arguments(self) -> tuple[Declaration, dict[str, Any]]:
        declaration, arguments = super()._model_arguments()
        return declaration, arguments | {"order": self.order}

    def _declared(self) -> Any:
        if max(self.order) > HIGHEST_MODELLED_ORDER:
            raise Unsupported(
                f"{self} has an order above {HIGHEST_MODELLED_ORDER}, so it cannot be learnt on "
                "continuous parameters. List its candidates with .restricted_to(...)"
            )
        declaration, arguments = self._model_arguments()
        empty = {name: () for name, size in zip(_PARTS, self.order, strict=True) if not size}
        return declaration(**self.known | empty | arguments, reward=self.reward)

    @staticmethod
    def declare(prior: Priors, order: tuple[int, int]) -> None:
        from bandit_pp.families.builtin.arma_model import declare

        declare(prior, order)

    def joined(self, given: Parameters) -> Parameters:
        values = dict(given)
        for name, size in zip(_PARTS, self.order, strict=True):
            if name not in self.known:
                terms = self.check(name, given.get(name, ()))
                if name in self._fixed and len(terms) > size:
                    raise InputError(
                        f"{name} has {len(terms)} terms, but {self} has the order {self.order}. "
                        "Give a higher order, or none."
                    )
                values[name] = terms + (0.0,) * (size - len(terms)) * (name in self._fixed)
        return super().joined(values)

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
