"""Find K for any family by a constrained search from several starts.

Line searches along rays from the truth give members whose mean is just high enough. The best few
are refined by a local optimiser. Then each coordinate is pushed far out, since some families can
raise their mean at almost no cost by moving a tiny mass far away. Every value found belongs to a
real member, so the result can only overestimate K.
"""

import math
import operator
import warnings
from collections.abc import Callable, Iterator

import numpy as np
from scipy.optimize import brentq, minimize

from bandit_pp.compiled.structs import Floats
from bandit_pp.families.arm import Arm
from bandit_pp.families.base import Family
from bandit_pp.families.members import Parameters
from bandit_pp.families.results import Infimum

Gradients = Callable[[Floats], tuple[Floats, Floats]]  # Gradients of the divergence and the mean.
Found = tuple[float, Floats]  # A divergence, and the point that has it.
_value = operator.itemgetter(0)
_DISTANCES = np.append([4.0, 8, 16, 24, 32], 64 * 16.0 ** np.arange(10))
_LENGTHS = np.cumprod([1.0] + [2.0] * 7 + [8.0] * 15)
_PAST_HOLE = np.geomspace(1.05, 100, 94)  # Steps of 5%: a narrower piece of the family is missed.


class _Landscape:
    """The divergence and the mean around the truth, in coordinates scaled to a similar effect."""

    def __init__(
        self,
        family: Family,
        truth: Parameters,
        origin: Floats,
        rival: Callable[[Floats], Parameters],
        gap: float,
        slack: float,
        allows: Callable[[Parameters], bool],
    ) -> None:
        self.allows = allows
        self.family, self.truth, self.origin, self.rival = family, truth, origin, rival
        self.mean, self.gap, self.slack = family.mean(truth), gap, slack
        self.axes, self.scales = np.eye(len(origin)), np.ones(len(origin))
        self.highest = -math.inf, np.zeros(len(origin))
        self.closest = math.inf, np.zeros(len(origin))  # The best point at the threshold so far.
        self.scales = np.array([self._scale(axis) for axis in self.axes])

    def member(self, point: Floats) -> Parameters:
        return self.rival(self.origin + self.scales * point)

    def kl(self, point: Floats) -> float:
        member = self.member(point)
        value = self.family.kl(self.truth, member) if self.allows(member) else math.inf
        return value if value == value else math.inf

    def excess(self, point: Floats) -> float:
        """How far the mean is above the threshold; NaN outside the family."""
        member = self.member(point)
        mean = self.family.mean(member) if self.allows(member) else math.nan
        value = float(np.clip(self.family.sign * (mean - self.mean) - self.gap, -1e300, 1e300))
        if value > self.highest[0]:
            self.highest = value, point.copy()
        return value

    def reaches(self, point: Floats, excess: float) -> bool:
        return excess > self.slack and excess > self.family.mean_error(self.member(point))

    def _scale(self, axis: Floats) -> float:
        """A step along the axis that costs a divergence of roughly 0.001 to 1."""

        def cost(step: float) -> float:
            finite = [v for v in (self.kl(step * axis), self.kl(-step * axis)) if v < math.inf]
            return max(finite, default=math.inf)

        step, price = 1.0, cost(1.0)
        shrinking = price > 1
        for _ in range(25):
            if 1e-3 <= price <= 1 or (price > 1) != shrinking:
                break
            step *= 0.125 if shrinking else 4.0
            price = cost(step)
        if 1e-9 < price < math.inf:
            return step if price <= 1 else step / 2
        # The divergence along this axis is near 0 or infinite, so scale by the gap instead.
        slope = abs(self.excess(1e-3 * axis) - self.excess(-1e-3 * axis)) / 2e-3
        return self.gap / slope if shrinking and 0 < self.gap < slope * 1e12 else 1.0

    def cross(self, base: Floats, direction: Floats) -> Floats | None:
        """The first point on a ray at which the mean crosses the threshold."""
        low, above = 0.0, self.excess(base) > 0
        lengths: Iterator[float] = iter(_LENGTHS)
        limit = math.inf
        for _ in range(len(_LENGTHS) + 12):
            length = next(lengths, math.inf) if limit == math.inf else (low + limit) / 2
            if length == math.inf:
                break
            excess = self.excess(point := base + length * direction)
            if excess != excess:
                limit = length  # The family ends before here, and its mean may soar at the end.
            elif excess < 0 if above else self.reaches(point, excess):

                def along(t: float) -> float:
                    return math.atan(
                        np.nan_to_num(self.excess(base + t * direction)) / (self.gap or 1)
                    )

                if along(low) * along(length) > 0:
                    return base + low * direction
                return base + direction * brentq(
                    along, low, length, xtol=1e-15, rtol=1e-11, disp=False
                )
            elif (excess > 0) == above:
                low = length
                if (
                    (least := self.closest[0]) < math.inf
                    and not above
                    and self.kl(point) > 30 * least
                ):
                    break
        return None if above or limit == math.inf else self._past_hole(base, direction, limit)

    def _past_hole(self, base: Floats, direction: Floats, low: float) -> Floats | None:
        """The first point above the threshold on a ray, past a stretch outside the family."""
        if self.closest[0] < math.inf or base.any() or np.count_nonzero(direction) > 1:
            return None  # The scan is slow, so it is a last resort, along the axes only.

        def is_high(length: float) -> bool:
            point = base + length * direction
            return self.reaches(point, self.excess(point))

        high = next(filter(is_high, low * _PAST_HOLE), None)
        if high is None:
            return None
        for _ in range(45):
            middle = (low + high) / 2
            low, high = (low, middle) if is_high(middle) else (middle, high)
        return base + high * direction

    def project(self, point: Floats) -> Found:
        """The divergence where the ray through a point meets the threshold, and that place."""
        found = self.cross(np.zeros_like(point), point) if point.any() else None
        if found is None:
            return math.inf, point
        if (value := self.kl(found)) < self.closest[0]:
            self.closest = value, found
        return value, found


def _polish(land: _Landscape, start: Floats, gradients: Gradients | None) -> list[Found]:
    size, rough = float(np.linalg.norm(start)), False

    def objective(x: Floats) -> float:
        nonlocal rough
        value = land.kl(size * x)
        rough |= value == math.inf
        return math.log(min(max(value, 1e-300), 1e10))

    def constraint(x: Floats) -> float:
        return math.asinh(np.nan_to_num(land.excess(size * x) / land.gap, nan=-10))

    def slopes(x: Floats) -> tuple[Floats, Floats]:
        assert gradients is not None
        of_kl, of_mean = (
            size * land.scales * g for g in gradients(land.origin + land.scales * size * x)
        )
        stretch = land.gap * math.cosh(min(abs(constraint(x)), 700))
        return np.nan_to_num(of_kl / math.exp(objective(x))), np.nan_to_num(of_mean / stretch)

    x, exact = start / size, gradients is not None
    if exact:  # Gradients miss a moving support or atom, so check them by finite differences.
        step = 1e-4 * np.cos(np.arange(len(x)) + 1.0)
        for function, slope in zip((objective, constraint), slopes(x), strict=True):
            change = (function(x + step) - function(x - step)) / 2
            exact &= bool(abs(change - slope @ step) < 1e-2 * np.linalg.norm(slope * step))
    bound = {"type": "ineq", "fun": constraint} | ({"jac": lambda x: slopes(x)[1]} if exact else {})
    jacobian = (lambda x: slopes(x)[0]) if exact else "3-point"
    options = {"ftol": 1e-11, "maxiter": 60, "finite_diff_rel_step": 1e-4}
    point = (
        size
        * minimize(objective, x, method="SLSQP", jac=jacobian, constraints=bound, options=options).x
    )
    found = [land.project(point)] if np.isfinite(point).all() else []
    if found and land.excess(point) >= 0:
        found.append((land.kl(point), point))
    if rough and not exact and len(x) > 1:  # The optimum may sit on the cliff of a moving support.
        simplex = x + 0.3 * np.vstack([0 * x, land.axes])
        options = {"xatol": 1e-8, "fatol": 1e-9, "maxfev": 150 * len(x), "initial_simplex": simplex}

        def on_ray(x: Floats) -> float:
            length = np.linalg.norm(x)
            return math.log(land.project(size * x / length)[0] + 1e-300) + (length - 1) ** 2

        minimize(on_ray, x, method="Nelder-Mead", options=options)
        found.append(land.closest)
    return found


def _restore(land: _Landscape, base: Floats, other: Floats) -> Found:
    """Move along one axis, either way, until the mean is at the threshold."""
    ways = (
        (1, -1)
        if (land.excess(base + other) > land.excess(base)) != (land.excess(base) > 0)
        else (-1, 1)
    )
    for way in ways:
        if (point := land.cross(base, way * other)) is not None:
            return land.kl(point), point
    return math.inf, base


def _refit(land: _Landscape, far: Floats, pushed: Floats, other: Floats) -> Found:
    """With one coordinate far out and one keeping the mean at the threshold, optimise the rest."""
    rest, found = land.axes[(pushed == 0) & (other == 0)], [(land.kl(far), far)]

    def loss(shift: Floats) -> float:
        found.append(_restore(land, far + shift @ rest, other))
        return math.log(found[-1][0] + 1e-300)

    if len(rest):
        simplex = np.vstack([np.zeros(len(rest)), 0.5 * np.eye(len(rest))])
        options = {
            "xatol": 1e-4,
            "fatol": 1e-8,
            "maxfev": 80 * len(rest),
            "initial_simplex": simplex,
        }
        minimize(loss, simplex[0], method="Nelder-Mead", options=options)
    return min(found, key=_value)


def _escape(land: _Landscape, best: Found) -> Found:
    """Push one coordinate ever farther and restore the mean with another, while that stays cheap.

    That is how a mixture reaches any mean: one component goes far out with a vanishing weight.
    """
    for pushed in (*land.axes, *-land.axes):
        near, far = land.kl(8 * pushed), land.kl(256 * pushed)
        if not (near < max(best[0], 1e-3) or far < 3 * near + 1 < math.inf):
            continue
        for other in land.axes[pushed == 0]:
            trail: list[Found] = []
            floor = 0.0
            for distance in _DISTANCES:
                found = _restore(land, distance * pushed, other)
                if found[0] < math.inf and (len(trail) < 3 or found[0] < 1.05 * trail[-1][0]):
                    trail.append(found)
                    floor = 1e-8 * min(max(best[0], trail[0][0]), 1.0)
                elif trail or distance > 64:
                    break
                if found[0] < floor or (distance > 1e8 and found[0] > 0.9 * trail[-2][0]):
                    break
            values = [value for value, _ in trail]  # Still falling at the limit of precision?
            falling = len(trail) > 2 and values[-1] < min(1e3 * floor, values[-2] / 4)
            if not falling and len(trail) > 4 and trail[-1][0] >= floor:
                trail.append(_refit(land, trail[-1][1], pushed, other))
            if falling or (trail and trail[-1][0] < floor):
                return 0.0, trail[-1][1]
            best = min([best, *trail], key=_value)
    return best


def search(
    family: Family,
    truth: Parameters,
    origin: Floats,
    rival: Callable[[Floats], Parameters],
    gap: float,
    slack: float,
    gradients: Gradients | None = None,
    allows: Callable[[Parameters], bool] = lambda member: True,
) -> Infimum:
    """Search the members ``rival(point)``, of which the truth is the one at ``origin``."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        land = _Landscape(family, truth, origin, rival, gap, slack, allows)
        directions = [*land.axes, *-land.axes]
        if gap == 0 and any(
            land.reaches(d, land.excess(d)) and land.kl(d) < math.inf for d in directions
        ):
            return Infimum(0.0, Arm(family, truth), "the truth itself")
        value, point = _minimum(land, directions, gradients if len(origin) > 1 else None)
    if value == math.inf:
        return Infimum(value, None, "search, which found no member at a finite divergence")
    if value == 0 and gap > 0:
        return Infimum(0.0, None, "search: a little mass far out costs ever less")
    method = "search with PyTensor gradients" if gradients and len(origin) > 1 else "search"
    return Infimum(value, Arm(family, land.member(point)), f"{method} from several starts")


def _minimum(land: _Landscape, directions: list[Floats], gradients: Gradients | None) -> Found:
    size = len(land.origin)
    scattered = np.random.default_rng(0).normal(size=(64, size)) if size > 1 else np.empty((0, 1))
    uphill = np.nan_to_num(
        [land.excess(0.1 * axis) - land.excess(-0.1 * axis) for axis in land.axes]
    )
    if uphill.any():  # The likeliest ray goes first, and its value cuts the others short.
        uphill /= np.linalg.norm(uphill)
        directions = [uphill, *(each for each in directions if each @ uphill < 1 - 1e-12)]
    found = [land.project(direction) for direction in (*directions, *scattered[:4])]
    if min(found, key=_value)[0] == math.inf:
        found += [land.project(direction) for direction in scattered[4:]]
    if land.highest[0] <= 0:  # No ray got there, but the mean may peak between them.
        options = {"maxfev": 100 * size, "xatol": 1e-6, "fatol": 0}
        minimize(
            lambda p: -np.nan_to_num(land.excess(p), nan=-1e300),
            land.highest[1],
            method="Nelder-Mead",
            options=options,
        )
        found.append(land.project(land.highest[1]))
    starts = sorted((pair for pair in found if 0 < pair[0] < math.inf), key=_value)
    if size == 1:  # Here a crossing is the answer, unless the divergence falls again beyond it.
        beyond = [(land.kl(k * p), k * p) for _, p in starts for k in (1.01, 2, 4)]
        starts = [(v, p) for v, p in beyond if v < starts[0][0] and land.excess(p) > 0]
    for _, start in starts[:3] if land.gap else ():
        before = min(found, key=_value)[0]
        found += (polished := _polish(land, start, gradients))
        if start is not starts[0][1] and any(
            math.isclose(v, before, rel_tol=1e-7) for v, _ in polished
        ):
            break  # Two starts agree.
    best = min([*found, land.closest], key=_value)
    return _escape(land, best) if 0 < best[0] < math.inf else best
