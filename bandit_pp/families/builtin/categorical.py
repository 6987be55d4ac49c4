"""Any distribution on a known finite set of values."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from bandit_pp import validation
from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import position
from bandit_pp.compiled.compiler import internal, kernel
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Floats, Vector
from bandit_pp.errors import InputError
from bandit_pp.families import tilting
from bandit_pp.families.builtin.base import GivenPriors
from bandit_pp.families.builtin.closed_form import ClosedForm
from bandit_pp.families.builtin.priors import (
    Domain,
    Priors,
    simplex,
)
from bandit_pp.families.members import EPSILON, Parameters, frozen, spell
from bandit_pp.families.results import Draws, Infimum
from bandit_pp.families.samples import Sample
from bandit_pp.learners.belief import Belief
from bandit_pp.learners.empirical import listed_belief
from bandit_pp.learners.exponential import excess

MOST_VALUES = 10_000


@internal
def _sample(laws: Laws, member: int) -> float:
    row, size = laws.rows[member], laws.rows.shape[1] // 3
    return row[random.pick(laws.stream, row[size : 2 * size])]


@internal
def _log_density(laws: Laws, member: int, x: float) -> float:
    row, size = laws.rows[member], laws.rows.shape[1] // 3
    return row[2 * size + position(row[:size], x)]


class Listed:
    """A mixin for families whose observations come from a known list of ``values``."""

    known: dict[str, Any]
    name: str
    priors: Priors
    domains: Mapping[str, Domain]

    def check_values(self, value: Any) -> tuple[float, ...]:
        values = validation.array("values", value)
        if not 1 <= len(np.unique(values)) == len(values) <= MOST_VALUES:
            raise InputError(
                f"values is {value!r}. Give 1 to {MOST_VALUES:,} numbers, each of them once."
            )
        return frozen(values)

    def list_values(self) -> None:
        if "values" not in self.known:
            raise InputError(f"{self.name} needs its values. Write {self.name}(values=[...]).")
        self.order = np.argsort(self.known["values"])
        self.levels: Floats = np.array(self.known["values"])[self.order]

    @property
    def constants(self) -> dict[str, Any]:
        return {"values": self.known["values"]}

    def positions(self, observations: Floats) -> NDArray[np.intp]:
        """The place of the nearest value, in sorted order."""
        return np.searchsorted((self.levels[1:] + self.levels[:-1]) / 2, observations)

    def indices(self, observations: Floats) -> NDArray[np.intp]:
        """The place of the nearest value, in the order given."""
        return self.order[self.positions(observations)]

    @property
    def conjugate(self) -> bool:
        return all(prior.kind == "Dirichlet" for prior in self.priors.values())

    def prior_counts(self, name: str) -> Floats:
        """The parameters of a conjugate prior."""
        counts = self.priors[name].plain["a"] if self.priors and self.conjugate else 1.0
        return np.zeros(self.domains[name].shape) + counts

    def impossible(self, observations: Floats) -> NDArray[np.bool_]:
        nearest = self.levels[self.positions(observations)]
        return ~(abs(observations - nearest) <= 4 * EPSILON * abs(nearest))

    @property
    def support(self) -> str:
        return f"one of the {spell(self.constants)}"

    @property
    def reward_range(self) -> float | None:
        return float(np.ptp(self.levels))


def listed_reward(name: str, values: Sequence[float], p: Any) -> None:
    """Declare a PyMC variable that takes each value with its probability."""
    import pymc as pm
    import pytensor.tensor as pt

    levels = pt.as_tensor(np.array(values, dtype=float))

    def log_density(value: Any, p: Any) -> Any:
        return pt.log(pt.sum(p * pt.eq(value[..., None], levels), axis=-1))

    def draw(p: Any, size: Any) -> Any:
        return levels[pm.Categorical.dist(p=p, size=size)]

    pm.CustomDist(name, p, dist=draw, logp=log_density, signature="(k)->()")


class Categorical(Listed, ClosedForm):  # type: ignore[misc]
    """Each of the known ``values`` with its probability in ``p``, whose prior is uniform.

    >>> bp.families.Categorical(values=[0, 0.5, 1]).at(p=[0.5, 0.5, 0]).mean
    0.25
    """

    parameters = ("values", "p")
    kernels = _sample, _log_density

    def __init__(
        self,
        values: ArrayLike | None = None,
        p: ArrayLike | None = None,
        *,
        prior: GivenPriors = None,
    ) -> None:
        super().__init__(values=values, p=p)
        self.list_values()
        self.domains = {"p": simplex(len(self.levels))}
        self._read_priors(prior)
        if p is not None:
            self.check_member(self.known)

    @staticmethod
    def declare(prior: Priors, values: Sequence[float]) -> None:
        listed_reward("reward", values, prior("p"))

    def check(self, name: str, value: Any) -> Any:
        if name == "values":
            return self.check_values(value)
        return frozen(validation.probabilities(name, value))

    def check_member(self, parameters: Parameters) -> None:
        if len(parameters["p"]) != len(self.levels):
            raise InputError(
                f"{spell({'p': parameters['p']})} does not match the {len(self.levels)} values. "
                "Give one probability for each value."
            )
        super().check_member(parameters)

    @property
    def fits_any_law(self) -> bool:  # type: ignore[override]
        return self.has_default_prior

    def _chances(self, parameters: Parameters) -> Floats:
        p = np.asarray(parameters["p"])[..., self.order]
        return p / p.sum(axis=-1, keepdims=True)

    def mean(self, parameters: Parameters) -> Any:
        return self.levels[0] + self._chances(parameters) @ (self.levels - self.levels[0])

    def mean_error(self, parameters: Parameters) -> Any:
        return 2 * EPSILON * (self._chances(parameters) @ abs(self.levels) + abs(self.levels[0]))

    def kl(self, parameters: Parameters, other: Parameters) -> float:
        return relative_entropy(self._chances(parameters), self._chances(other))

    def log_affinity(self, parameters: Parameters, other: Parameters, power: float) -> float:
        shared = self._chances(parameters) ** (1 - power) @ self._chances(other) ** power
        return math.log(shared) if shared else -math.inf

    def _by_gain(self, chances: Floats) -> tuple[Floats, Floats]:
        """The values times the sign, and chances for them, from the worst value to the best."""
        return self.sign * self.levels[:: int(self.sign)], chances[..., :: int(self.sign)]

    def _free_infima(self, batch: Parameters, gaps: Floats, slack: Floats) -> Floats:
        if not self.unknown:
            return np.full(len(gaps), np.inf)
        return tilting.tilted_infima(*self.by_gain(batch), gaps, slack)

    def by_gain(self, parameters: Parameters) -> tuple[Floats, Floats]:
        """A member's values times the sign, from the worst to the best, and their chances."""
        return self._by_gain(self._chances(parameters))

    def few_points(self, values: Floats, chances: Floats) -> tuple[Floats, Floats]:
        """A few weighted points that approximate a law. Here they are the law itself."""
        return values, chances

    def reweighed(self, parameters: Parameters, chances: Floats) -> Parameters:
        """The member with other chances for the values of :meth:`by_gain`."""
        return {**parameters, "p": frozen(chances[:: int(self.sign)][np.argsort(self.order)])}

    def _free_infimum(self, parameters: Parameters, gap: float, slack: float) -> Infimum:
        return tilting.solve_infima([(self, parameters, gap, slack)])[0]

    @classmethod
    def each_infimum(cls, cases: Sequence[Any]) -> list[Infimum]:
        narrowed = any(family.narrowed for family, *_ in cases)
        return super().each_infimum(cases) if narrowed else tilting.solve_infima(cases)

    def row(self, parameters: Parameters) -> Floats:
        p = self._chances(parameters)
        with np.errstate(divide="ignore"):
            return np.concatenate([self.levels, np.cumsum(p), np.log(p)])

    def _draw_posterior(self, sample: Sample, size: int, rng: Generator) -> Draws:
        counts = np.bincount(self.indices(sample.values), sample.counts, len(self.levels))
        prior = 0.0 if sample.borrows else self.prior_counts("p")
        return {"p": rng.dirichlet(prior + counts, size)}

    def _own_learner(self, needs: Collection[str]) -> Belief:
        return listed_belief(*self._by_gain(self.prior_counts("p")[self.order]), needs)


@kernel
def relative_entropy(p: Vector, q: Vector) -> float:
    """The divergence between two probability vectors, as a sum of non-negative terms."""
    total = 0.0
    for i in range(len(p)):
        total += excess(p[i], q[i], q[i] - p[i])
    return total
