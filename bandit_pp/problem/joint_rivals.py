"""The closest rivals of a joint model.

With continuous parameters, each arm's quadrature nodes serve as its data. The log-likelihood that a
point gives up is then its divergence, so the learner's constrained search finds the rival.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_pp.compiled.structs import Floats
from bandit_pp.families.members import Parameters, member
from bandit_pp.families.results import computed
from bandit_pp.learners.general.likelihood import COUNTS
from bandit_pp.learners.joint import search as constrained
from bandit_pp.learners.joint.likelihood import means_at, observe_sample
from bandit_pp.problem.rivals import Challenges, RivalSearch

_SCALE = (
    1e4  # The weighted divergence is brought to about this, so that the climb's error is small.
)
# A rival must exceed the rise by this part, so that a limit of ties is none. The second serves where
# the search runs out of digits.
_BEYOND = 1e-7, 1e-4
_NEAR = 1e-5  # From here a projection meets the constraints.
_PULL = 0.05
_QUANTILES = np.array([0.002, 0.04, 0.2, 0.5, 0.8, 0.96, 0.998])
_MANY = 12  # With more coordinates, those of the challenged arms alone are tried first.
_SAME_LAW = 1e-20  # A divergence that only rounding keeps from 0.


def _pins(arm: int, law: Any) -> Floats:
    """Values at which to hold an arm's log-density: all of few, or else its quantiles and atoms."""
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
    """A rival, and what a search needs to go on from it."""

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
            [np.empty((0, 4)), *(_pins(arm, laws[arm]) for arm in np.flatnonzero(pinned))]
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

    def solve(
        self, aim: tuple[Floats, float], weights: Floats, start: _Found, stiffness: float
    ) -> _Found | None:
        """Go from a start, whose divergences give the scale, to the nearest rival."""
        (combination, rise), search, free = aim, self._search(start.free), list(start.free)
        search.weights[:] = weights * (_SCALE / (weights @ start.divergences))
        search.combination[:], search.multipliers[:] = combination, start.multipliers
        search.base = combination @ self.means[0]
        arms = self.pins[:, constrained.ARM].astype(int)
        search.pins[:, constrained.SCALE] = (
            self.pins[:, constrained.SCALE] * self.spreads[arms] / rise
        )
        point, frame = start.point[free or slice(None)].copy(), start.frame.copy()
        for beyond in _BEYOND:
            search.set(target=rise * (1 + beyond), stiffness=stiffness * _SCALE)
            constrained.solve(search, point, frame, _NEAR, np.inf)
            if not (search.log_likelihood > -np.inf and abs(search.violations).max() < 30 * _NEAR):
                return None
            if constrained.project(search, projected := point.copy(), frame, beyond / 5):
                point = projected
                break
            search.multipliers[:], stiffness = 0.0, 1000
        else:
            return None
        divergences = np.where(
            weights > 0, self.values - self.joint.values[: len(weights)], 0.0
        ).clip(min=1e-300)
        whole = self.origin.copy()
        whole[free or slice(None)] = point
        scale = _SCALE / (search.weights @ divergences)
        return _Found(whole, divergences, start.free, frame, search.multipliers * scale)

    def afresh(self, aim: tuple[Floats, float], weights: Floats, starts: int) -> _Found | None:
        """The closest rival from the truth, and from scattered points."""
        (combination, rise), size = aim, len(self.origin)
        arms = np.flatnonzero(combination * weights)
        guess = np.zeros(len(weights))  # What normal, independent arms would give.
        leverage = combination[arms] * self.spreads[arms] / weights[arms]
        guess[arms] = (rise * leverage / (leverage @ (combination * self.spreads)[arms])) ** 2 / 2
        private = tuple(self.code.private_to(arms.tolist())) if size > _MANY else ()
        for free in dict.fromkeys([private, ()]):
            rng, found = np.random.default_rng(0), []
            frame = np.diag(self.joint.spreads[list(free) or slice(None)])
            for attempt in range(starts if len(frame) <= _MANY else 1):
                centre = self.joint.start if attempt % 2 else self.origin
                reach = (0, 0.3, 1, 1, 2, 2, 0.1, 4)[attempt % 8]
                point = centre + reach * self.joint.spreads * rng.standard_normal(size)
                start = _Found(point, guess, free, frame, np.zeros(1))
                found.append(self.solve(aim, weights, start, 1000 if attempt else 10))
            if best := min(
                filter(None, found), key=lambda each: weights @ each.divergences, default=None
            ):
                rough = not (weights @ best.divergences) / (weights @ guess) > 0.1
                best = ((rough or free) and self.solve(aim, weights, best, 1000)) or best
                search = self._search(free)
                if not free or constrained.is_stationary(
                    search, best.point[list(free)], self.code.shared
                ):
                    return best
        return None


class JointRivals(RivalSearch):
    """A mark is a point's coordinates. The search is local, from several starts."""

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
        found = last and at.solve(aim, weights, last, 1000)
        others = at.afresh(aim, weights, 8 if thorough else 1) if thorough or not found else None
        self._last[challenge] = best = min(
            filter(None, (found, others, last)),
            key=lambda each: weights @ each.divergences,
            default=None,
        )
        return best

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
    """A mark is a candidate's index. The search goes through all of them."""

    def __init__(self, family: Any, batch: Parameters, challenges: Challenges) -> None:
        self.family, self.batch, self.challenges = family, batch, challenges
        self._means, self._errors = np.stack([view.member_means for view in family.by_arm], axis=-1)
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
        table = np.array(
            [[computed(view.kl(truth, family.members[i])) for view in family.by_arm] for i in kept]
        )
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
