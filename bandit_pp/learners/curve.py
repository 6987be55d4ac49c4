"""The likelihood of one continuous parameter of any family, in constant memory.

The log-likelihood is kept on a small grid that covers the values still plausible, and the grid
narrows as data arrives. While the first observations are still stored, a new grid is computed
exactly and may move anywhere. Later ones are interpolated, which freezes a small error while the
data's weight keeps growing. In an exponential family two evaluations of the density give all the
others, since its logarithm is linear in one statistic; in other smooth families a few do.
"""

from collections.abc import Callable

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.random import Stream
from bandit_pp.compiled.structs import Matrix, Vector
from bandit_pp.learners.belief import Belief

POINTS, STORED = 48, 24
_DEPTH = 36.0  # The truth ever falls this far behind with probability e^-36 at most.
_NEAR, _FAR = POINTS // 3, 2 * POINTS // 3  # The two points that an exponential family needs.


class Curve(Belief):
    """A belief about an unconstrained parameter ``u``. The memory holds the first observations."""

    laws: Laws
    knots: Vector  # A cubic spline of the mean over ``u``.
    spline: Matrix
    exponential: int
    smooth: int  # 1 if the support does not move with the parameter.
    left: float
    step: float
    values: Vector
    means: Vector
    priors: Vector
    slopes: Vector
    offsets: Vector
    scratch: Vector
    linear: int  # 1 while the slopes and offsets are valid.
    cumulative: int
    smallest: float
    largest: float
    best: int
    first: int
    last: int
    peak: float

    place: Callable[[int, float], float]  # Sets a member to ``u``; returns the log prior.


@inline
def _density(curve: Curve, point: int, x: float) -> float:
    value = curve.laws.log_density(point, x)
    return value if value == value else -np.inf


@internal
def _fit_slopes(curve: Curve) -> None:
    low, high = curve.smallest, curve.largest
    at_low, at_high = _density(curve, _NEAR, low), _density(curve, _NEAR, high)
    start = _density(curve, _FAR, low) - at_low
    rise = _density(curve, _FAR, high) - at_high - start
    curve.linear = abs(rise) > 1e-6 * abs(start)
    for point in range(POINTS):
        base = _density(curve, point, low) - at_low
        curve.slopes[point] = (_density(curve, point, high) - at_high - base) / rise
        curve.offsets[point] = base - curve.slopes[point] * start
        curve.linear &= abs(curve.offsets[point]) < 1e9


@internal
def _add_smooth(curve: Curve, x: float) -> bool:
    """Interpolate the density from five points, if their differences show that it is smooth."""
    a, b, c = _density(curve, 3, x), _density(curve, 13, x), _density(curve, 23, x)
    d, e = _density(curve, 33, x), _density(curve, 43, x)
    bend, fourth = (a - 2.0 * c + e) / 4.0, a - 4.0 * b + 6.0 * c - 4.0 * d + e
    if not abs(fourth) <= 0.05 * abs(bend) + 1e-13 * abs(c) < np.inf:
        return False
    cubic = (e - a - 2.0 * (d - b)) / 12.0
    linear, square = 0.5 * (d - b) - cubic, 0.5 * (b - 2.0 * c + d) - fourth / 24.0
    values = curve.values
    for point in range(POINTS):
        u = (point - 23) * 0.1
        values[point] += u * (linear + u * (square + u * (cubic + u * fourth / 24.0)))
    return True


@inline
def _add(curve: Curve, x: float) -> None:
    values, fresh = curve.values, curve.scratch
    if curve.linear:
        statistic = _density(curve, _FAR, x) - _density(curve, _NEAR, x)
        if np.isfinite(statistic):
            slopes, offsets = curve.slopes, curve.offsets
            for point in range(POINTS):
                values[point] += slopes[point] * statistic + offsets[point]
            return
    if curve.smooth and curve.pulls > STORED and _add_smooth(curve, x):
        return
    top = -np.inf
    for point in range(POINTS):
        fresh[point] = values[point] + _density(curve, point, x)
        top = max(top, fresh[point])
    if top < np.inf and (top > -np.inf or curve.pulls <= STORED):
        for point in range(POINTS):
            values[point] = fresh[point] - (top if top > -np.inf else 0.0)


@inline
def _is_level(curve: Curve, point: int, inner: int, far: int) -> bool:
    """Whether likelihood and mean have both levelled off, as they do towards a rate of 0."""
    if not abs(curve.values[point] - curve.values[inner]) < 1e-3:
        return False
    return abs(curve.means[point] - curve.means[inner]) < 1e-5 * abs(
        curve.means[far] - curve.means[point]
    )


@inline
def _locate(curve: Curve, fully: bool) -> None:
    values, best = curve.values, curve.best
    if curve.linear:  # One peak, which moves little.
        while best > 0 and values[best - 1] > values[best]:
            best -= 1
        while best < POINTS - 1 and values[best + 1] > values[best]:
            best += 1
    else:
        for point in range(POINTS):
            best = point if values[point] > values[best] else best
    curve.best = best
    if curve.pulls > STORED and curve.pulls & 7 and not fully:  # The ends move slowly.
        return
    first, last, floor = 0, POINTS - 1, values[best] - _DEPTH
    while first < best and not values[first] > floor:
        first += 1
    while last > best and not values[last] > floor:
        last -= 1
    while first < last - 2 and _is_level(curve, first + 1, first + 2, last):
        first += 1
    while last > first + 2 and _is_level(curve, last - 1, last - 2, first):
        last -= 1
    curve.first, curve.last = first, last


@internal
def _interpolate(curve: Curve, position: float) -> float:
    """A cubic through the four nearest finite values."""
    values, low, high = curve.values, curve.best, curve.best
    while low > 0 and values[low - 1] > -np.inf:
        low -= 1
    while high < POINTS - 1 and values[high + 1] > -np.inf:
        high += 1
    start, stride = max(low, min(int(position) - 1, high - 3)), 1
    total, stop = 0.0, min(start + 4, high + 1)
    if not 0 <= position <= POINTS - 1:  # Beyond the grid, a parabola across all of it.
        start, stride, stop = low, max((high - low) // 2, 1), high + 1
    for i in range(start, stop, stride):
        term = values[i] - values[curve.best]
        for k in range(start, stop, stride):
            term *= (position - k) / (i - k) if k != i else 1.0
        total += term
    below = min(max(int(position), 0), POINTS - 2)
    nearby = max(values[below], values[below + 1]) - values[curve.best]
    return min(total, nearby + 1.0 + 0.5 * abs(nearby) * (nearby > -_DEPTH))  # No wild overshoot.


@internal
def _regrid(curve: Curve, left: float, right: float) -> None:
    knots, exact = curve.knots, curve.pulls <= STORED
    left, right = max(left, knots[0]), min(right, knots[len(knots) - 1])
    step, piece = (right - left) / (POINTS - 1), np.searchsorted(knots, left)
    piece = max(piece - 1, 0)
    for point in range(POINTS):
        u = left + point * step
        curve.priors[point] = curve.place(point, u)
        while piece < len(knots) - 2 and knots[piece + 1] < u:
            piece += 1
        terms, offset = curve.spline[piece], u - knots[piece]
        curve.means[point] = ((terms[0] * offset + terms[1]) * offset + terms[2]) * offset + terms[
            3
        ]
        if exact:
            curve.scratch[point] = 0.0
        elif not curve.smooth and -np.inf == min(
            _density(curve, point, curve.smallest), _density(curve, point, curve.largest)
        ):
            curve.scratch[point] = -np.inf
        else:
            curve.scratch[point] = _interpolate(curve, (u - curve.left) / curve.step)
    for point in range(POINTS):
        curve.values[point] = curve.scratch[point]
    curve.left, curve.step, curve.linear, curve.best = left, step, 0, POINTS // 2
    if curve.exponential and curve.smallest < curve.largest:
        _fit_slopes(curve)
    for i in range(curve.pulls if exact else 0):
        _add(curve, curve.memory[i])
    _locate(curve, True)


@internal
def _match_mean(curve: Curve) -> float:
    """A parameter whose mean is near the sample's, as a place to start."""
    knots, means, best = curve.knots, curve.spline[:, 3], 0
    low, high = 0, len(means) - 1
    rising = means[high] > means[low]
    while high - low > 1:
        best = (low + high) // 2
        low, high = (best, high) if (means[best] < curve.mean) == rising else (low, best)
    part = (curve.mean - means[low]) / (means[high] - means[low])
    return knots[low] + (min(max(part, 0.0), 1.0) if part == part else 0.5) * (
        knots[high] - knots[low]
    )


@inline
def _drifted(curve: Curve) -> bool:
    """Whether the peak has reached the grid's end, as data from outside the model can make it."""
    right = curve.left + curve.step * POINTS
    if curve.best == POINTS - 1:
        level = _is_level(curve, POINTS - 1, POINTS - 2, curve.first)
        return right < curve.knots[len(curve.knots) - 1] and not level
    return (
        curve.best == 0 and curve.left > curve.knots[0] and not _is_level(curve, 0, 1, curve.last)
    )


@internal
def _settle(curve: Curve) -> None:
    """Widen or narrow the grid until the plausible values fill half of it or more."""
    lowest, highest = curve.knots[0], curve.knots[len(curve.knots) - 1]
    for attempt in range(60):
        left, step, first, last = curve.left, curve.step, curve.first, curve.last
        width, free = step * (POINTS - 1), curve.pulls <= STORED
        open_left = free and first == 0 and left > lowest and not _is_level(curve, 0, 1, last)
        open_right = free and last == POINTS - 1 and left + width < highest - 1e-9 * width
        open_right &= not _is_level(curve, POINTS - 1, POINTS - 2, first)
        if curve.values[curve.best] == -np.inf:  # Look ever closer, and ever wider, for support.
            centre, half = _match_mean(curve), 4.0 ** ((attempt // 2) * (1 - 2 * (attempt % 2)))
            _regrid(curve, centre - half, centre + half)
        elif open_left or open_right:
            start = left - 3 * width if open_left else left + max(first - 1, 0) * step
            _regrid(curve, start, left + (4 * width if open_right else (last + 1) * step))
        elif not free and attempt == 0 and _drifted(curve):
            shift = (curve.best - POINTS // 2) * step
            _regrid(curve, left + shift, left + shift + width)
        elif last - first < POINTS // 2 - 4 and step > 1e-14 * abs(left):
            _regrid(curve, left + max(first - 2, 0) * step, left + min(last + 2, POINTS - 1) * step)
        else:
            return


@inline
def _mean_at(curve: Curve, point: int, shift: float) -> float:
    """The mean ``shift`` steps from a grid point, by a parabola where that stays in range."""
    means, centre = curve.means, min(max(point, 1), POINTS - 2)
    x, left, right = shift + point - centre, means[centre - 1], means[centre + 1]
    value = means[centre] + 0.5 * x * (right - left + x * (right + left - 2.0 * means[centre]))
    other = means[min(max(point + (1 if shift > 0 else -1), 0), POINTS - 1)]
    return min(max(value, min(means[point], other)), max(means[point], other))


@internal
def learn(curve: Curve, x: float) -> None:
    """Add an observation, keep the grid fitting, and refine the estimate between its points."""
    distinct = curve.smallest < curve.largest
    if curve.pulls <= STORED:
        curve.memory[curve.pulls - 1] = x
    if curve.pulls == 1:
        curve.smallest = curve.largest = x
        centre = _match_mean(curve)
        _regrid(curve, centre - _DEPTH - 4.0, centre + _DEPTH + 4.0)
    else:
        curve.smallest, curve.largest = min(curve.smallest, x), max(curve.largest, x)
        if curve.exponential and not distinct and curve.smallest < curve.largest:
            _fit_slopes(curve)
        _add(curve, x)
        _locate(curve, False)
    if curve.pulls <= STORED or curve.last - curve.first < POINTS // 2 - 4 or _drifted(curve):
        _settle(curve)
    values, best, shift = curve.values, curve.best, 0.0
    curve.peak, curve.cumulative = values[best], 0
    if 0 < best < POINTS - 1:
        fall, rise = values[best] - values[best + 1], values[best] - values[best - 1]
        if 0.0 < fall + rise < np.inf:
            shift = 0.5 * (rise - fall) / (rise + fall)
            curve.peak += 0.25 * (rise - fall) * shift
            if 1 < best < POINTS - 2:  # A coarse grid also needs the third derivative.
                skew = 0.5 * (values[best + 2] - values[best - 2]) - (rise - fall)
                change = skew * (0.5 * shift * shift - 1 / 6) / (rise + fall)
                shift += change if abs(change) < 0.25 else 0.0
    curve.estimate = _mean_at(curve, best, shift)


@inline
def _depth(curve: Curve, point: int) -> float:
    """The root of the log-likelihood given up, which is nearly linear in the parameter."""
    return np.sqrt(max(curve.peak - curve.values[point], 0.0))


@inline
def _edge(curve: Curve, inside: int, side: int, level: float) -> float:
    if not 0 <= inside + side < POINTS:
        return curve.means[inside]
    near, far = _depth(curve, inside), _depth(curve, inside + side)
    if far == np.inf:
        return curve.means[inside + side]
    part = (np.sqrt(level) - near) / (far - near)
    if 0 <= inside + 2 * side < POINTS:  # Follow the bend that the next point shows.
        bend = (_depth(curve, inside + 2 * side) - 2.0 * far + near) / (2.0 * (far - near))
        part += part * (1.0 - part) * (bend if abs(bend) < 1.0 else 0.0)
    return _mean_at(curve, inside, side * part)


@internal
def upper(curve: Curve, level: float) -> float:
    """The largest mean within ``level`` of the largest log-likelihood."""
    values, floor, highest = curve.values, curve.peak - level, curve.estimate
    if not values[curve.best] >= floor:
        return highest
    first, last = curve.best, curve.best
    for point in range(POINTS):
        inside = values[point] >= floor
        first = min(first, point if inside else POINTS)
        last = max(last, point if inside else 0)
    if curve.shape >= 0.0:  # The shape is 1 for a rising mean, -1 for a falling one, else 0.
        highest = max(highest, _edge(curve, last, 1, level))
    if curve.shape <= 0.0:
        highest = max(highest, _edge(curve, first, -1, level))
    if curve.shape == 0.0:
        for point in range(first, last + 1):
            if values[point] >= floor:
                highest = max(highest, curve.means[point])
    return highest


@internal
def divergence(curve: Curve, mean: float) -> float:
    """The least log-likelihood given up to reach ``mean``."""
    if mean <= curve.estimate:
        return 0.0
    least, means = np.inf, curve.means
    for point in range(POINTS):
        if means[point] >= mean:
            depth = _depth(curve, point)
            least = min(least, depth)
            for other in (point - 1, point + 1):
                if 0 <= other < POINTS and means[other] < mean:
                    near, below = _depth(curve, other), max(means[other], curve.estimate)
                    part = (mean - below) / (means[point] - below)
                    if below == curve.estimate:
                        near = 0.0
                    else:  # Correct for the bend of the mean.
                        error = mean - _mean_at(curve, other, (point - other) * part)
                        part += error / (means[point] - below)
                    least = min(least, near + part * (depth - near) if depth < np.inf else near)
    return least * least


@internal
def draw(curve: Curve, stream: Stream) -> float:
    """Draw a mean from the posterior, taken as constant around each grid point."""
    if not curve.cumulative:
        top, total = -np.inf, 0.0
        for point in range(POINTS):
            top = max(top, curve.values[point] + curve.priors[point])
        for point in range(POINTS):
            height = curve.values[point] + curve.priors[point] - top
            total += np.exp(height) if height > -_DEPTH else 0.0
            curve.scratch[point] = total
        curve.cumulative = 1
    return _mean_at(curve, random.pick(stream, curve.scratch), random.uniform(stream) - 0.5)
