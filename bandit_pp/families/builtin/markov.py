"""Finite Markov chains, started from their stationary law."""

import functools
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from bandit_pp import validation
from bandit_pp.compiled import random
from bandit_pp.compiled.arrays import position
from bandit_pp.compiled.compiler import internal
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError, Unsupported
from bandit_pp.families.arm import Arm
from bandit_pp.families.builtin.base import Accelerated, GivenPriors
from bandit_pp.families.builtin.categorical import Listed, listed_reward, relative_entropy
from bandit_pp.families.builtin.priors import (
    Priors,
    simplex,
)
from bandit_pp.families.dependent import Dependent
from bandit_pp.families.members import EPSILON, Parameters, frozen
from bandit_pp.families.results import UNREACHABLE, Draws, Infimum
from bandit_pp.families.samples import Sample
from bandit_pp.families.stationary import eliminate_states, stationary_law
from bandit_pp.learners.belief import Belief

MOST_SEARCHED_STATES = 5
MOST_LEARNT_STATES = 6  # That is 30 free parameters.

# A row is the number of states k, their sorted values, the prediction from each, and then, for
# the stationary start and for each state, k cumulative probabilities and k log-probabilities.
# The history is 0 at the start, and otherwise 1 + the state.


@internal
def _sample(laws: Laws, member: int) -> float:
    row, history = laws.rows[member], laws.histories[member]
    size, origin = int(row[0]), int(history[0])
    while True:  # First draw a hidden stationary state, so that step one has a prediction too.
        start = 1 + 2 * size * (1 + origin)
        state = random.pick(laws.stream, row[start : start + size])
        if origin:
            break
        origin = 1 + state
    history[0] = 1 + state
    laws.error = row[1 + state] - row[size + origin]
    return row[1 + state]


@internal
def _log_density(laws: Laws, member: int, x: float) -> float:
    row, history = laws.rows[member], laws.histories[member]
    size, origin = int(row[0]), int(history[0])
    state = position(row[1 : 1 + size], x)
    history[0] = 1 + state
    return row[1 + 2 * size * (1 + origin) + size + state]


@functools.lru_cache(maxsize=4096)
def _stationary(transitions: tuple[tuple[float, ...], ...]) -> Floats:
    weights = np.empty(len(transitions))
    stationary_law(np.array(transitions), weights)
    return weights


class MarkovChain(Listed, Dependent, Accelerated):  # type: ignore[misc]
    """An irreducible chain on the known ``values``. Row i of ``transitions`` leaves value i.

    The prior on each row is uniform.

    >>> chain = bp.families.MarkovChain(values=[0, 1])
    >>> chain.at(transitions=[[0.9, 0.1], [0.3, 0.7]]).mean
    0.25
    """

    parameters = ("values", "transitions")
    kernels = _sample, _log_density

    def __init__(
        self,
        values: ArrayLike | None = None,
        transitions: ArrayLike | None = None,
        *,
        reward: str = "observation",
        prior: GivenPriors = None,
    ) -> None:
        super().__init__(reward, values=values, transitions=transitions)
        self.list_values()
        self.domains = {"transitions": simplex(len(self.levels), len(self.levels))}
        self._read_priors(prior)
        self._searches = len(self.levels) > 2 or reward != "observation"
        if transitions is not None:
            self.check_member(self.known)

    @staticmethod
    def declare(prior: Priors, values: Sequence[float], previous: Any) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        size, levels, transitions = len(values), np.array(values, float), prior("transitions")
        flows, weights = np.empty((size, size), object), np.empty(size, object)
        for place in np.ndindex(size, size):
            flows[place] = transitions[place]
        eliminate_states(flows, weights)
        stationary = pt.stack(list(weights))
        leaving = pt.sum(pt.eq(previous[..., None], levels)[..., None] * transitions, axis=-2)
        listed_reward("first", values, stationary)
        listed_reward("reward", values, leaving)
        errors = levels - pt.sum(transitions * levels, axis=-1, keepdims=True)
        pm.Deterministic("prediction", pt.sum(leaving * levels, axis=-1))
        pm.Deterministic("mean", pt.sum(stationary * levels))
        pm.Deterministic("squared_error", pt.sum(stationary[:, None] * transitions * errors**2))

    def check(self, name: str, value: Any) -> Any:
        if name == "values":
            return self.check_values(value)
        from scipy.sparse.csgraph import connected_components

        rows = validation.array(name, value, 2)
        if rows.shape[0] != rows.shape[1]:
            raise InputError(f"transitions has the shape {rows.shape}. Give a square matrix.")
        for i, row in enumerate(rows):
            validation.probabilities(f"Row {i} of transitions", row)
        if connected_components(rows > 0, connection="strong")[0] > 1:
            raise InputError(
                f"transitions is {rows.tolist()}, a reducible chain with no single long-run mean. "
                "Give one in which every state can reach every other."
            )
        return frozen(rows)

    def check_member(self, parameters: Parameters) -> None:
        if len(parameters["transitions"]) != len(self.levels):
            raise InputError(
                f"transitions has {len(parameters['transitions'])} rows for {len(self.levels)} "
                "values. Give one row and one column for each value."
            )
        super().check_member(parameters)

    def _chain(self, parameters: Parameters) -> tuple[Floats, Floats]:
        """The stationary law and the transitions, in the order of the sorted values."""
        rows = np.array(parameters["transitions"])[np.ix_(self.order, self.order)]
        stationary = _stationary(parameters["transitions"])[self.order]
        return stationary, np.ascontiguousarray(rows / rows.sum(axis=1, keepdims=True))

    def mean(self, parameters: Parameters) -> float:
        stationary, rows = self._chain(parameters)
        if self.reward == "observation":
            return float(stationary @ self.levels)
        errors = self.levels - (rows @ self.levels)[:, None]
        return -float(stationary @ (rows * errors**2).sum(axis=1))

    def mean_error(self, parameters: Parameters) -> float:
        size = abs(self.levels).max()
        return 4 * EPSILON * size * (1 if self.reward == "observation" else np.ptp(self.levels))

    def kl(self, parameters: Parameters, other: Parameters) -> float:
        (stationary, rows), (_, rivals) = self._chain(parameters), self._chain(other)
        return float(stationary @ list(map(relative_entropy, rows, rivals, strict=True)))

    def _tilted(self, parameters: Parameters, other: Parameters, power: float) -> list[Floats]:
        pairs = zip(self._chain(parameters), self._chain(other), strict=True)
        return [own ** (1 - power) * rival**power for own, rival in pairs]

    def log_affinity(self, parameters: Parameters, other: Parameters, power: float) -> float:
        radius = abs(np.linalg.eigvals(self._tilted(parameters, other, power)[1])).max()
        return math.log(radius) if radius else -math.inf

    def log_moment(self, parameters: Parameters, other: Parameters, power: float, n: int) -> float:
        start, step = self._tilted(parameters, other, power)
        rate = max(self.log_affinity(parameters, other, power), -30.0)  # Factored out of the power.
        total = (start @ np.linalg.matrix_power(step * math.exp(-rate), n - 1)).sum()
        return (n - 1) * rate + math.log(total) if total else -math.inf

    def _free_infimum(self, parameters: Parameters, gap: float, slack: float) -> Infimum:
        top = (self.sign * self.levels).max() if self.reward == "observation" else 0.0
        if not self.unknown or self.sign * self.mean(parameters) + gap + slack >= top:
            return UNREACHABLE
        if gap == 0:
            return Infimum(0.0, Arm(self, parameters), "closed form")
        if len(self.levels) == 2 and self.reward == "observation":
            closest = self._closest_of_two(parameters, gap)
            return Infimum(
                self.kl(parameters, closest), Arm(self, closest), "convex, in one variable"
            )
        if len(self.levels) > MOST_SEARCHED_STATES:
            raise Unsupported(
                f"K for free transitions is searched up to {MOST_SEARCHED_STATES} states, and this "
                f"chain has {len(self.levels)}. List its candidates with .restricted_to(...)."
            )
        from bandit_pp.families.search import search

        rows = np.array(parameters["transitions"])
        free = np.arange(len(rows)) != rows.argmax(axis=1)[:, None]

        def rival(point: Floats) -> Parameters:
            odds = np.ones_like(rows)
            odds[free] = np.exp(np.clip(point, -100, 100))
            return {**parameters, "transitions": frozen(odds / odds.sum(axis=1, keepdims=True))}

        origin = np.log(np.maximum(rows / rows.max(axis=1, keepdims=True), 1e-16))[free]
        return search(self, parameters, origin, rival, gap, slack)

    def _closest_of_two(self, parameters: Parameters, gap: float) -> Parameters:
        """Chains with one mean differ only in their speed, in which the divergence is convex."""
        from scipy.optimize import brentq

        stationary, rows = self._chain(parameters)
        shift = self.sign * gap / np.ptp(self.levels)
        leaving, per_speed = rows[[0, 1], [1, 0]], stationary[::-1] + [shift, -shift]

        def slope(speed: float) -> float:
            return float(stationary @ ((speed * per_speed - leaving) / (1 - speed * per_speed)))

        fastest = (1 - 4 * EPSILON) / per_speed.max()
        speed = brentq(slope, 0, fastest, xtol=1e-300) if slope(fastest) > 0 else fastest
        up, down = speed * per_speed
        closest = np.array([[1 - up, up], [down, 1 - down]])[np.ix_(self.order, self.order)]
        return {**parameters, "transitions": frozen(closest)}

    def learner(self, needs: Collection[str]) -> Belief:
        if len(self.levels) > MOST_LEARNT_STATES:
            raise Unsupported(
                f"free transitions are learnt up to {MOST_LEARNT_STATES} states, and this chain "
                f"has {len(self.levels)}. List its candidates with .restricted_to(...), or ignore "
                "the dependence, as in KLUCB(assume=bp.families.Normal())"
            )
        return super().learner(needs)

    def _draw_posterior(self, sample: Sample, size: int, rng: Generator) -> Draws:
        """Dirichlet rows, resampled by the stationary chance of the first observation."""
        states, counts = self.indices(sample.values), self.prior_counts("transitions")
        np.add.at(counts, (states[:-1], states[1:]), 1)
        many = int(np.clip(1e7 / counts.size, size, 50 * size))
        rows = np.stack([rng.dirichlet(row, many) for row in counts], axis=1)
        weights = np.empty((len(counts), many))
        eliminate_states(np.moveaxis(rows, 0, -1).copy(), weights)
        chances = weights[states[0]]
        return {"transitions": rows[rng.choice(many, size, p=chances / chances.sum())]}

    def row(self, parameters: Parameters) -> Floats:
        laws = np.vstack(self._chain(parameters))
        with np.errstate(divide="ignore"):
            table = np.hstack([np.cumsum(laws, axis=1), np.log(laws)])
        return np.concatenate(
            [[len(self.levels)], self.levels, laws[1:] @ self.levels, table.ravel()]
        )

    def history_size(self, parameters: Parameters) -> int:
        return 1

    @property
    def reward_range(self) -> float | None:
        return None
