r"""Any distribution on a known finite set of values.

With top value :math:`b`, K to a mean :math:`m` is the largest
:math:`E \log(1 - (X - m) u)` over :math:`0 \le u \le 1/(b - m)` (Honda and Takemura 2010). A top
value of probability 0 still counts: a rival may put mass there.
"""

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
from bandit_pp.compiled.structs import Floats, Matrix, Vector, zeros
from bandit_pp.errors import InputError
from bandit_pp.families.builtin.base import GivenPriors
from bandit_pp.families.builtin.closed_form import Case, ClosedForm
from bandit_pp.families.builtin.priors import (
    Domain,
    Priors,
    simplex,
)
from bandit_pp.families.members import EPSILON, Parameters, frozen, spell
from bandit_pp.families.results import Draws
from bandit_pp.families.samples import Sample
from bandit_pp.learners.belief import Belief, make_belief
from bandit_pp.learners.exponential import excess

MOST_VALUES = 10_000


@internal
def _dual(values: Vector, weights: Vector, mean: float, gap: float) -> tuple[float, float]:
    """K times the total weight, and the multiplier that reaches it, by Newton's method."""
    limit = 1.0 / (values[len(values) - 1] - mean - gap)
    low, high, u = 0.0, limit, 0.0
    for step in range(200):
        slope = bend = 0.0
        for i in range(len(values)):
            if weights[i] > 0.0:
                distance = values[i] - mean - gap
                ratio = distance / (1.0 - distance * u)
                slope += weights[i] * (gap - ratio * distance * u)
                bend += weights[i] * ratio * ratio
        low, high = (u, high) if slope > 0.0 else (low, u)
        move = slope / bend
        if abs(move) <= 1e-14 * min(u, limit - u) or high - low <= 1e-15 * high:
            break
        u += move
        if step == 0 and weights[len(values) - 1] == 0.0:
            u = limit  # Often the answer when the top value has no weight.
        elif not low < u < high:
            u = 0.5 * (low + high)
    total = 0.0
    for i in range(len(values)):
        if weights[i] > 0.0:
            change = (mean + gap - values[i]) * u
            total += weights[i] * (gap * u - excess(1.0, 1.0 + change, change))
    return total, u


@kernel
def _duals(values: Vector, weights: Matrix, means: Vector, gaps: Vector, out: Matrix) -> None:
    for i in range(len(out)):
        out[i, 0], out[i, 1] = _dual(values, weights[i], means[i], gaps[i])


@internal
def _learn(belief: Belief, x: float) -> None:
    belief.memory[position(belief.table, x)] += 1.0


@internal
def _divergence(belief: Belief, mean: float) -> float:
    if mean <= belief.mean:
        return 0.0
    if mean >= belief.table[len(belief.table) - 1]:
        return np.inf
    return _dual(belief.table, belief.memory, belief.mean, mean - belief.mean)[0]


@internal
def _upper(belief: Belief, level: float) -> float:
    """The least of v - exp(E log(v - X) - radius) over v >= top (Filippi et al. 2010)."""
    values, counts, radius = belief.table, belief.memory, level / belief.pulls
    top, last = values[len(values) - 1], len(values) - 1
    if radius <= 0.0 or counts[last] == belief.pulls:
        return belief.mean
    scale = top - belief.mean
    guess = np.sqrt(belief.squares / (2.0 * level)) - scale
    beyond = 0.0 if counts[last] == 0.0 else max(guess, 0.1 * scale)
    low, high, logs = 0.0, np.inf, 0.0
    for _ in range(200):
        logs = first = second = 0.0
        for i in range(len(values)):
            if counts[i] > 0.0:
                change = (belief.mean - values[i]) / (scale + beyond)
                ratio = (top - values[i] + beyond) / (scale + beyond)
                weight = counts[i] / belief.pulls
                logs -= weight * excess(1.0, ratio, change)
                first += weight * change * change / ratio
                second += weight * (change / ratio) ** 2
        reached = logs + np.log1p(first)
        low, high = (beyond, high) if reached > radius else (low, beyond)
        if high == 0.0 or beyond > 0.0 and high - low < 1e-9 * low + 1e-17 * scale:
            break
        slope = (second - first * first) / (1.0 + first) * beyond / (scale + beyond)
        move = 2.0 * (reached - np.sqrt(reached * radius)) / slope  # In log distance from the top.
        if abs(move) < 1e-7:
            break
        after = beyond * np.exp(min(max(move, -8.0), 8.0))
        if not low < after < high:
            after = 0.5 * (low + high) if high < np.inf else max(2.0 * low, guess, 0.1 * scale)
        beyond = after
    return min(belief.mean - (scale + beyond) * np.expm1(logs - radius), top)


@internal
def _draw(belief: Belief, stream: random.Stream) -> float:
    total = weighted = 0.0
    for i in range(len(belief.table)):
        weight = random.gamma(stream, belief.memory[i] + belief.prior[i])
        total += weight
        weighted += weight * belief.table[i]
    return weighted / total


@internal
def _sample(laws: Laws, member: int) -> float:
    row, size = laws.rows[member], laws.rows.shape[1] // 3
    return row[random.pick(laws.stream, row[size : 2 * size])]


@internal
def _log_density(laws: Laws, member: int, x: float) -> float:
    row, size = laws.rows[member], laws.rows.shape[1] // 3
    return row[2 * size + position(row[:size], x)]


class Listed:
    """The part of a family whose observations come from a known list of ``values``."""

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

    def _solve(self, batch: Parameters, gaps: Floats) -> Floats:
        weights = np.array(
            np.broadcast_to(self._chances(batch), (len(gaps), len(self.levels))), order="C"
        )
        shifted, out = self.levels - self.levels[0], np.empty((len(gaps), 2))
        _duals(shifted, weights, weights @ shifted, np.array(gaps), out)
        return out

    def _free_infima(self, batch: Parameters, gaps: Floats, slack: Floats) -> Floats:
        room = self.levels[-1] - self.mean(batch) - gaps
        reachable = (room > slack + EPSILON * abs(self.levels[-1])) & bool(self.unknown)
        values = self._solve(batch, np.where(reachable, gaps, 0.0))[:, 0]
        return np.where(reachable, np.where(gaps > 0, values, 0.0), np.inf)

    def closest(self, parameters: Parameters, gap: float) -> Parameters:
        p, target = self._chances(parameters), self.mean(parameters) + gap
        multiplier = self._solve(parameters, np.array([gap]))[0, 1] if gap > 0 else 0.0
        rest = p[:-1] / (1 - (self.levels[:-1] - target) * multiplier)
        sorted_chances = np.append(rest, max(1 - rest.sum(), 0.0))
        return {**parameters, "p": frozen(sorted_chances[np.argsort(self.order)])}

    @classmethod
    def convex_program(cls, cases: Sequence[Case]) -> tuple[Any, list[Any]]:
        import cvxpy as cp
        from scipy.sparse import block_diag, coo_array

        p = np.concatenate([family._chances(parameters) for family, parameters, _ in cases])
        above = [[(f.levels - f.mean(member) - gap) / f.reward_range] for f, member, gap in cases]
        sums = block_diag([coo_array(np.ones_like(row)) for row in above], format="csr")
        q, seen = cp.Variable(len(p), nonneg=True), np.flatnonzero(p)
        constraints = [
            sums @ q == 1,
            block_diag(list(map(coo_array, above)), format="csr") @ q >= 0,
        ]
        return sums[:, seen] @ cp.rel_entr(p[seen], q[seen]), constraints

    def row(self, parameters: Parameters) -> Floats:
        p = self._chances(parameters)
        with np.errstate(divide="ignore"):
            return np.concatenate([self.levels, np.cumsum(p), np.log(p)])

    def _draw_posterior(self, sample: Sample, size: int, rng: Generator) -> Draws:
        counts = np.bincount(self.indices(sample.values), sample.counts, len(self.levels))
        return {"p": rng.dirichlet(self.prior_counts("p") + counts, size)}

    def _own_learner(self, needs: Collection[str]) -> Belief:
        methods = {"upper": _upper, "divergence": _divergence, "draw": _draw}
        counts = zeros(len(self.levels))
        fields = {
            "table": self.levels,
            "memory": counts,
            "prior": self.prior_counts("p")[self.order],
        }
        return make_belief(Belief, needs, methods, learn=_learn, **fields)


@kernel
def relative_entropy(p: Vector, q: Vector) -> float:
    """The divergence between two probability vectors, as a sum of non-negative terms."""
    total = 0.0
    for i in range(len(p)):
        total += excess(p[i], q[i], q[i] - p[i])
    return total
