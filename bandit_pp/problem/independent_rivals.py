"""The closest rivals of independent arms: the cheapest way to split a rise among some arms.

Moving an arm's mean costs its K, which need not be convex. So the split is found by dynamic
programming on a grid, and then on ever finer grids around the best. Arms with finite candidates are
handled by enumerating the candidates that help.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_pp.compiled.structs import Floats
from bandit_pp.families.base import Family
from bandit_pp.families.members import Parameters, member, part
from bandit_pp.problem.rivals import Challenges, RivalSearch

Indices = NDArray[np.intp]
_STEPS, _FINER, _GRIDS = 24, 8, 5  # Each grid has 25 points, and steps an eighth of the last.
# A K that needs a search is computed at these fractions of the largest shift, and interpolated.
_TABLE = (1 - np.cos(np.linspace(0, np.pi, 17)[1:])) / 2


def _cheapest(costs: Floats, total: int) -> Indices:
    """For each row, the steps by arm that sum to ``total`` at the least cost."""
    rows, arms, size = costs.shape
    sums = [costs[:, 0]]  # The least cost of the first arms, by their steps' sum.
    for arm in range(1, arms - 1):
        joined = np.full((rows, sums[-1].shape[1] + size - 1), np.inf)
        for steps in range(size):
            window = joined[:, steps : steps + sums[-1].shape[1]]
            np.minimum(window, sums[-1] + costs[:, arm, steps, None], out=window)
        sums.append(joined)
    chosen, left = np.zeros((rows, arms), np.intp), np.full(rows, total)
    for arm in range(arms - 1, 0, -1):
        before, known = left[:, None] - np.arange(size), sums[arm - 1]
        rest = np.take_along_axis(known, before.clip(0, known.shape[1] - 1), axis=1)
        rest[(before < 0) | (before >= known.shape[1])] = np.inf
        chosen[:, arm] = (rest + costs[:, arm]).argmin(axis=1)
        left -= chosen[:, arm]
    chosen[:, 0] = left
    return chosen


class IndependentRivals(RivalSearch):
    """The search for independent arms.

    A rival's mark holds each arm's change in mean or, for a finite family, a candidate's index.
    """

    def __init__(
        self,
        families: Sequence[Family],
        sign: float,
        batch: Sequence[Parameters],
        challenges: Challenges,
    ) -> None:
        self.families, self.sign, self.batch, self.challenges = families, sign, batch, challenges
        self._moving = (challenges.combinations != 0) & ~challenges.pinned[challenges.points]
        self._finite = np.array([bool(family.members) for family in families])
        self._choices = functools.cache(self._list_choices)
        self._curve = functools.cache(self._interpolate)
        self._searched = functools.cache(self._search)

    def _exact(self, arm: int, side: float, points: Indices, shifts: Floats) -> Floats:
        members = part(self.batch[arm], points)
        return self.families[arm].oriented(side * self.sign).infima(members, shifts, 1e-12 * shifts)

    def _search(self, arm: int, side: float, point: int, shift: float) -> float:
        return float(self._exact(arm, side, np.array([point]), np.array([shift]))[0])

    def _interpolate(self, arm: int, side: float, point: int) -> Callable[[Floats], Floats]:
        """A spline for sqrt(K) by shift, for an arm whose K needs a search; NaN out of range."""
        from scipy.interpolate import CubicSpline

        low, high = 0.0, (reach := self.challenges.limits[point, arm])
        if self._searched(arm, side, point, high) == np.inf:
            for _ in range(8):
                finite = self._searched(arm, side, point, middle := (low + high) / 2) < np.inf
                low, high = (middle, high) if finite else (low, middle)
            reach = low
        if not reach:
            return lambda shifts: shifts + np.nan
        roots = np.sqrt([self._searched(arm, side, point, shift) for shift in reach * _TABLE])
        return CubicSpline(
            np.append(0, reach * _TABLE), np.append(0, roots.clip(max=1e6)), extrapolate=False
        )

    def _infima(self, arms: Indices, points: Indices, shifts: Floats, exact: bool) -> Floats:
        """K for a row of signed shifts of each arm, at its point."""
        found, sides = np.where(shifts == 0, 0.0, np.inf), np.sign(np.nansum(shifts, axis=1))
        limits = self.challenges.limits[points, arms, None] * (1 + 1e-9)
        todo = (shifts != 0) & (abs(shifts) <= limits)
        groups = 2 * arms + (sides < 0)
        order = np.argsort(groups, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            arm, side = int(arms[rows[0]]), -1.0 if sides[rows[0]] < 0 else 1.0
            within, columns = np.nonzero(todo[rows])
            at, sizes = points[rows[within]], abs(shifts[rows[within], columns])
            if not self.families[arm].searches:
                values = self._exact(arm, side, at, sizes) if len(at) else sizes
            elif exact:
                values = np.array(
                    [self._searched(arm, side, *each) for each in zip(at, sizes, strict=True)]
                )
            else:
                values = np.empty(len(at))
                for point in np.unique(at):
                    values[at == point] = self._curve(arm, side, point)(sizes[at == point]) ** 2
            found[rows[within], columns] = np.where(np.isnan(values), np.inf, values)
        return found

    def _split(
        self, arms: Indices, points: Indices, wholes: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        """The best shifts and their K, by row and arm.

        ``wholes`` holds the shift with which each arm would supply the whole rise alone.
        """
        rows, count = arms.shape
        flat = arms.ravel(), np.repeat(points, count)
        parts, step, offsets, total = (
            np.zeros(arms.shape),
            1 / _STEPS,
            np.arange(_STEPS + 1),
            _STEPS,
        )
        for _ in range(_GRIDS if count > 1 else 0):
            grid = parts[..., None] + step * offsets
            shifts = np.where(grid > -1e-12, grid.clip(min=0) * wholes[..., None], np.nan)
            costs = self._infima(*flat, shifts.reshape(rows * count, -1), False).reshape(grid.shape)
            parts = parts + step * (_cheapest(weights[..., None] * costs, total) + offsets[0])
            step, offsets, total = (
                step / _FINER,
                np.arange(_STEPS + 1) - _STEPS // 2,
                count * _STEPS // 2,
            )
        parts = np.where(parts > 1e-12, parts, 0.0) if count > 1 else parts + 1
        shifts = parts / parts.sum(axis=1, keepdims=True).clip(1e-300, 1) * wholes
        infima = self._infima(*flat, shifts.reshape(-1, 1), True).reshape(arms.shape)
        infima[~(parts.sum(axis=1) > 0.999)] = np.inf
        return shifts, infima

    def _list_choices(self, arm: int, point: int) -> tuple[Floats, Floats, Floats]:
        """Each candidate's change in mean, the error of that, and its divergence."""
        family: Any = self.families[arm]
        truth, (means, errors) = member(self.batch[arm], point), family.table.means
        divergences = family.table.distances(truth, np.arange(len(means)))
        return self.sign * (means - family.mean(truth)), errors, divergences

    def _pareto_front(self, challenge: int, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """The Pareto front of the finite arms' joint choices, by rise left and weighted divergence.

        Returns the rise left, the marks and the divergences.
        """
        point, combination = (
            self.challenges.points[challenge],
            self.challenges.combinations[challenge],
        )
        left = np.array([self.challenges.rises[challenge] + self.challenges.slack[challenge]])
        marks, divergences = np.full((1, len(weights)), np.nan), np.zeros((1, len(weights)))
        for arm in np.flatnonzero(self._moving[challenge] & self._finite):
            changes, errors, costs = self._choices(arm, point)
            gains = combination[arm] * changes - abs(combination[arm]) * errors
            useful = np.flatnonzero((gains > 0) & (costs < np.inf))
            lefts = (left[:, None] - np.append(0, gains[useful])).clip(min=-1e-300).ravel()
            totals = (
                (divergences @ weights)[:, None] + weights[arm] * np.append(0, costs[useful])
            ).ravel()
            order = np.lexsort((totals, lefts))
            kept = order[
                totals[order] < np.append(np.inf, np.minimum.accumulate(totals[order])[:-1])
            ]
            earlier, own = np.divmod(kept, len(useful) + 1)
            left, marks, divergences = lefts[kept], marks[earlier], divergences[earlier]
            marks[:, arm], divergences[:, arm] = (
                np.append(np.nan, useful)[own],
                np.append(0, costs[useful])[own],
            )
        return left, marks, divergences

    def closest(self, which: Indices, weights: Floats, thorough: bool) -> tuple[Floats, Any]:
        has_finite = (self._moving[which] & self._finite).any(axis=1)
        plain, blank = np.flatnonzero(~has_finite), np.zeros((len(which), weights.shape[1]))
        options = [
            (plain, self.challenges.rises[which[plain]], blank[plain] + np.nan, blank[plain])
        ]
        for row in np.flatnonzero(has_finite):
            front = self._pareto_front(which[row], weights[row])
            options.append((np.full(len(front[0]), row), *front))
        owners, left, marks, divergences = map(np.concatenate, zip(*options, strict=True))
        moving = self._moving[which[owners]] & ~self._finite & (left >= 0)[:, None]
        counts = moving.sum(axis=1)
        divergences[(counts == 0) & (left >= 0)] = np.inf
        for count in np.unique(counts[counts > 0]):
            rows = np.flatnonzero(counts == count)
            arms, challenge = np.nonzero(moving[rows])[1].reshape(-1, count), which[owners[rows]]
            wholes = left[rows, None] / self.challenges.combinations[challenge[:, None], arms]
            points, own = self.challenges.points[challenge], weights[owners[rows, None], arms]
            marks[rows[:, None], arms], divergences[rows[:, None], arms] = self._split(
                arms, points, wholes, own
            )
        divergences[np.isinf(divergences).any(axis=1)] = np.nan
        order = np.lexsort(((divergences * weights[owners]).sum(axis=1), owners))
        best = order[np.searchsorted(owners[order], np.arange(len(which)))]
        return divergences[best], marks[best]

    def members(self, challenge: int, mark: Floats) -> dict[int, Parameters]:
        found = {}
        for arm in np.flatnonzero(~np.isnan(mark) & (self._finite | (mark != 0))).tolist():
            family, truth = (
                self.families[arm],
                member(self.batch[arm], self.challenges.points[challenge]),
            )
            if family.members:
                found[arm] = family.members[int(mark[arm])]
            else:
                moved = family.oriented(np.sign(mark[arm]) * self.sign)
                closest = moved.infimum(truth, abs(mark[arm]), 1e-12 * abs(mark[arm])).closest
                found |= {arm: closest.values} if closest else {}
        return found
