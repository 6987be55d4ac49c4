"""The closest rivals of a joint model.

With continuous parameters, each arm's quadrature nodes under the truth serve as its data. The drop
in log-likelihood at a point is then its divergence from the truth, so the learner's constrained
search finds the rival.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_pp.compiled.structs import Floats
from bandit_pp.families.members import Parameters, member
from bandit_pp.learners.general.likelihood import COUNTS
from bandit_pp.learners.joint import search as constrained
from bandit_pp.learners.joint.likelihood import means_at, observe_sample
from bandit_pp.problem.rivals import Challenges, RivalSearch

_SCALE = (
    1e4  # The weighted divergence is brought to about this, so that the climb's error is small.
)
# A rival must exceed the rise by this fraction, so that a tie does not count. The second value is
# the fallback where the search runs out of precision.
_BEYOND = 1e-7, 1e-4
_NEAR = 1e-5  # The constraint violation from which a projection can finish the search.
_PULL, _STIFF = 0.05, 1000 * _SCALE
_REACHES = 1, 1, 2, 0.3, 0.1, 2, 4, 4  # The scales of random starts, in spreads of the prior.
_NON_MONOTONE_REPEATS = (
    4  # Each scale is used this many times if some mean is not monotone along a line.
)
_QUANTILES = np.array([0.002, 0.04, 0.2, 0.5, 0.8, 0.96, 0.998])
_MANY = 12  # With more coordinates, first move only those private to the challenged arms.
_SAME_LAW = 1e-20  # A divergence that only rounding keeps from 0.

Aim = tuple[Floats, float]  # A combination of the means, and its rise.


def _pins(arm: int, law: Any) -> Floats:
    """The pins that keep an arm's law fixed: values at which its log-density must not change.

    A law with few values is pinned at all of them, and any other at its quantiles and atoms.
    """
    rule = law.rule
    order = np.argsort(rule.nodes)
    chosen = np.flatnonzero(rule.weights > 1e-12)
    scales = np.sqrt(rule.weights[chosen])
    if len(chosen) > 24:
        chosen = order[np.searchsorted(np.cumsum(rule.weights[order]), _QUANTILES)]
        chosen = np.union1d(chosen, np.arange(len(order) - rule.atoms, len(order)))
        scales = np.full(len(chosen), 0.4)
    values = rule.nodes[chosen]
    return np.column_stack([np.full(len(values), arm), values, law.log_density(values), scales])


@dataclass
class _Found:
    """A rival, with the state that a search needs to resume from it."""

    point: Floats
    divergences: Floats
    free: tuple[int, ...]
    frame: Floats
    multipliers: Floats


class _AtTruth:
    """The search around one truth."""

    def __init__(self, family: Any, truth: Parameters, pinned: NDArray[np.bool_]) -> None:
        self.code, self.truth, self.pinned = family.code, truth, pinned
        self.joint, laws = family.likelihood(truth), [view.measure(truth) for view in family.by_arm]
        for arm, (data, law) in enumerate(zip(self.joint.arms, laws, strict=True)):
            centre, spread = law.moments
            data.likelihood.set(
                keeps=min(data.likelihood.keeps, COUNTS), centre=centre, spread=spread
            )
            observe_sample(self.joint, arm, *law.few_nodes)
        self.spreads = np.array([law.moments[1] for law in laws])
        self.spreads[self.spreads == 0] = self.spreads.max() or 1.0
        self.origin, self.means = self.code.point_of(truth), np.empty((1, len(laws)))
        means_at(self.joint, self.origin[None], self.means)
        self.values = self.joint.values[: len(laws)].copy()
        self.pins = np.vstack(
            [np.empty((0, 4)), *(_pins(arm, laws[arm]) for arm in np.flatnonzero(pinned).tolist())]
        )
        self._searches: dict[int, Any] = {}

    def _search(self, free: tuple[int, ...]) -> Any:
        if len(free) not in self._searches:
            search = constrained.new_search(self.joint, free=list(free), pins=self.pins.copy())
            search.origins[:], search.pull = self.values, _PULL
            self._searches[len(free)] = search
        search = self._searches[len(free)]
        search.free[:], search.whole[:] = free, self.origin
        search.data.likelihood.start = self.joint.start[list(free)] if free else self.joint.start
        return search

    def _aimed(self, aim: Aim, weights: Floats, start: _Found) -> tuple[Any, Floats]:
        """A search on the scale of the start's divergences, and its first point."""
        (combination, rise), search = aim, self._search(start.free)
        search.weights[:] = weights * (_SCALE / (weights @ start.divergences))
        search.combination[:], search.multipliers[:] = combination, start.multipliers
        search.set(base=combination @ self.means[0], target=rise)
        spreads = self.spreads[self.pins[:, constrained.ARM].astype(int)]
        search.pins[:, constrained.SCALE] = self.pins[:, constrained.SCALE] * spreads / rise
        return search, start.point[list(start.free) or slice(None)].copy()

    def solve(
        self, aim: Aim, weights: Floats, start: _Found, stiffness: float = _STIFF
    ) -> _Found | None:
        """Go from a start to the nearest rival."""
        (search, point), frame = self._aimed(aim, weights, start), start.frame.copy()
        for beyond in _BEYOND:
            search.set(target=aim[1] * (1 + beyond), stiffness=stiffness)
            constrained.solve(search, point, frame, _NEAR, np.inf)
            if not (search.log_likelihood > -np.inf and abs(search.violations).max() < 30 * _NEAR):
                return None
            if constrained.project(search, projected := point.copy(), frame, beyond / 5):
                break
            search.multipliers[:], stiffness = 0.0, _STIFF
        else:
            return None
        lost = self.values - self.joint.values[: len(weights)]
        divergences, whole = np.where(weights > 0, lost, 0.0).clip(min=1e-300), self.origin.copy()
        whole[list(start.free) or slice(None)] = projected
        multipliers = search.multipliers * (_SCALE / (search.weights @ divergences))
        return _Found(whole, divergences, start.free, frame, multipliers)

    @functools.cached_property
    def _is_non_monotone(self) -> bool:
        """Whether some arm's mean is not monotone along one of a few lines through the prior."""
        rng, size = np.random.default_rng(0), len(self.origin)
        centres, directions = rng.standard_normal((2, 12, 1, size)) * self.joint.spreads
        points = self.joint.start + centres + directions * np.linspace(-2, 2, 40)[:, None]
        means = np.empty((12, 40, len(self.values)))
        means_at(self.joint, points.reshape(-1, size), means.reshape(-1, len(self.values)))
        with np.errstate(invalid="ignore"):
            steps = np.diff(means, axis=1) / self.spreads
        return bool(((steps > 1e-3).any(axis=1) & (steps < -1e-3).any(axis=1)).any())

    def _scattered(self, like: _Found) -> Iterator[_Found]:
        """Starts around the truth and around the middle of the prior."""
        rng, spreads = np.random.default_rng(0), self.joint.spreads
        frame = np.diag(spreads[list(like.free) or slice(None)])
        reaches = _REACHES[:1] if len(frame) > _MANY else _REACHES
        non_monotone = len(self.origin) <= _MANY and self._is_non_monotone
        for attempt, reach in enumerate(reaches * (_NON_MONOTONE_REPEATS if non_monotone else 1)):
            centre = self.origin if attempt % 2 else self.joint.start
            point = centre + reach * spreads * rng.standard_normal(len(spreads))
            yield replace(like, point=point, frame=frame.copy())

    def first(self, aim: Aim, weights: Floats) -> _Found | None:
        """A rival found by searching from the truth, or else from a random start."""
        (combination, rise), arms = aim, np.flatnonzero(aim[0] * weights)
        guess = np.zeros(len(weights))  # What normal, independent arms would give.
        leverage = combination[arms] * self.spreads[arms] / weights[arms]
        guess[arms] = (rise * leverage / (leverage @ (combination * self.spreads)[arms])) ** 2 / 2
        private = tuple(self.code.private_to(arms)) if len(self.origin) > _MANY else ()
        for free in dict.fromkeys([private, ()]):
            frame = np.diag(self.joint.spreads[list(free) or slice(None)])
            start = _Found(self.origin, guess, free, frame, np.zeros(1))
            others = (self.solve(aim, weights, each) for each in self._scattered(start))
            found = self.solve(aim, weights, start, 10 * _SCALE) or next(filter(None, others), None)
            if found := found and self.again(aim, weights, found):
                return found
        return None

    def again(self, aim: Aim, weights: Floats, last: _Found) -> _Found | None:
        """Search again from an earlier rival. None if coordinates that it fixed should move too."""
        found = self.solve(aim, weights, last)
        if found and found.free:
            point = found.point[list(found.free)]
            return (
                found
                if constrained.is_stationary(self._search(found.free), point, self.code.shared)
                else None
            )
        return found or (None if last.free else last)

    def improve(self, aim: Aim, weights: Floats, best: _Found) -> _Found:
        """Try random starts, screening each by one climb with the best rival's multipliers."""
        for start in self._scattered(best):
            scaled = replace(start, divergences=best.divergences, multipliers=best.multipliers)
            search, point = self._aimed(aim, weights, scaled)
            search.stiffness = _STIFF / 10
            constrained.solve(search, point, start.frame, np.inf, np.inf)
            if search.log_likelihood > -np.inf and search.highest > -_SCALE * (1 - 1e-4):
                scaled.point[list(best.free) or slice(None)] = point
                found = self.solve(aim, weights, scaled)
                best = (
                    found
                    if found and weights @ found.divergences < weights @ best.divergences
                    else best
                )
        return best


class JointRivals(RivalSearch):
    """A local search from several starts. A rival's mark is its coordinates."""

    def __init__(self, family: Any, batch: Parameters, challenges: Challenges) -> None:
        self.family, self.batch, self.challenges = family, batch, challenges
        self._at = functools.cache(
            lambda point: _AtTruth(family, member(batch, point), challenges.pinned[point])
        )
        self._last: dict[int, _Found | None] = {}

    def _find(self, challenge: int, weights: Floats, thorough: bool) -> _Found | None:
        challenges, last = self.challenges, self._last.get(challenge)
        at = self._at(challenges.points[challenge])
        aim = (
            challenges.combinations[challenge],
            challenges.rises[challenge] + challenges.slack[challenge],
        )
        weights = np.where(at.pinned, 0.0, weights)
        found = (last and at.again(aim, weights, last)) or at.first(aim, weights) or last
        self._last[challenge] = at.improve(aim, weights, found) if found and thorough else found
        return self._last[challenge]

    def closest(
        self, which: NDArray[np.intp], weights: Floats, thorough: bool
    ) -> tuple[Floats, Any]:
        found = [
            self._find(challenge, row, thorough)
            for challenge, row in zip(which.tolist(), weights, strict=True)
        ]
        divergences = [
            each.divergences if each else row * np.nan
            for each, row in zip(found, weights, strict=True)
        ]
        return np.reshape(divergences, weights.shape), [each and each.point for each in found]

    def members(self, challenge: int, mark: Floats) -> dict[int, Parameters]:
        at = self._at(self.challenges.points[challenge])
        rival = self.family.coordinates.member(at.truth, at.code.unordered(mark))
        return dict.fromkeys(range(len(at.pinned)), rival)


class CandidateRivals(RivalSearch):
    """An exhaustive search of finite candidates. A rival's mark is its index."""

    def __init__(self, family: Any, batch: Parameters, challenges: Challenges) -> None:
        self.family, self.batch, self.challenges = family, batch, challenges
        self._means, self._errors = np.stack([view.table.means for view in family.by_arm], axis=-1)
        self._from = functools.cache(self._compare)

    def _compare(self, point: int) -> tuple[NDArray[np.intp], Floats, Floats]:
        """The candidates that keep the pinned laws, with their changes in mean and divergences."""
        family, truth, pinned = (
            self.family,
            member(self.batch, point),
            self.challenges.pinned[point],
        )
        own = family.position(truth)
        changes = family.sign * (self._means - self._means[own])
        near = abs(changes) <= 1e3 * (self._errors + self._errors[own])
        kept = np.flatnonzero(near[:, pinned].all(axis=1))
        table = np.transpose([view.table.distances(truth, kept) for view in family.by_arm])
        same = (table[:, pinned] <= _SAME_LAW).all(axis=1)
        return kept[same], changes[kept[same]], table[same]

    def closest(
        self, which: NDArray[np.intp], weights: Floats, thorough: bool
    ) -> tuple[Floats, Any]:
        challenges, divergences, marks = self.challenges, weights * np.nan, [-1] * len(which)
        for row, challenge in enumerate(which):
            kept, changes, table = self._from(challenges.points[challenge])
            combination, table = (
                challenges.combinations[challenge],
                np.where(weights[row] > 0, table, 0.0),
            )
            doubt = challenges.slack[challenge] + self._errors[kept] @ abs(combination)
            meets = changes @ combination > challenges.rises[challenge] + doubt
            costs = np.where(meets, table @ weights[row], np.inf)
            if costs.min() < np.inf:
                divergences[row], marks[row] = table[costs.argmin()], kept[costs.argmin()]
        return divergences, marks

    def members(self, challenge: int, mark: int) -> dict[int, Parameters]:
        return dict.fromkeys(range(len(self.family.arms)), self.family.members[mark])
