"""Maximise the likelihood, the posterior, or the mean near a level of the likelihood.

Newton's method does the work, with derivatives from differences along a frame: one direction for
each coordinate, scaled so that the objective bends by about 1 along it. No step then depends on
units. Where the objective has a corner or an edge, Nelder and Mead's simplex takes over.
"""

from collections.abc import Callable

import numpy as np

from bandit_pp.compiled.arrays import copy, fill, step
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Matrix, Struct, Vector, vectors, zeros
from bandit_pp.learners.general.data import log_likelihood
from bandit_pp.learners.general.likelihood import LARGEST, Data

LIKELIHOOD, POSTERIOR, PROFILE = range(3)
_STEP = 0.05  # Of the differences, in the frame's units.
_LONGEST = 1e30
_PLATEAU = 3e-4  # A smaller loss is none.
_GAIN = 1e-5  # A smaller one ends a search.


class Search(Struct):
    """A search and its working memory. A frame's rows are its directions; it is triangular."""

    data: Data
    goal: int
    row: Vector  # The member that was last evaluated,
    log_likelihood: float  # with its log-likelihood and, for a profile, its mean.
    mean: float
    guarded: int  # 1 if a member that has no mean counts as outside the family.
    settled: int  # 0 if the last search was still climbing when it ran out of digits or steps.
    best: Vector  # The best point that the search has seen.
    highest: float

    # A profile maximises the mean's rise above the estimate, less a steep penalty on the depth.
    peak: float
    estimate: float
    unit: float
    depth: float
    slope: float
    steepness: float

    trial: Vector
    direction: Vector
    gradient: Vector
    ahead: Vector
    curvature: Matrix
    simplex: Matrix  # Points, each followed by its value.

    objective: Callable[[Vector], float]
    maximise: Callable[[Vector, Matrix], float]
    reach: Callable[[Vector, float, Vector, float, float], tuple[float, float]]


@inline
def rise(search: Search, mean: float) -> float:
    """A mean's height above the estimate, compressed so that a huge one keeps a modest size."""
    return np.arcsinh(
        np.arcsinh(min(max((mean - search.estimate) / search.unit, -LARGEST), LARGEST))
    )


@internal
def _objective(search: Search, point: Vector) -> float:
    """The value at a point; minus infinity outside the family."""
    likelihood = search.data.likelihood
    prior = likelihood.place(search.row, point)
    value = search.log_likelihood = (
        log_likelihood(search.data, search.row) if prior > -np.inf else -np.inf
    )
    if search.goal == POSTERIOR:
        value += prior
    elif search.goal == PROFILE and value > -np.inf:
        excess = max(2.0 * (search.peak - value), 0.0) / search.depth**2
        value = -search.depth / search.steepness * excess ** (0.5 * search.steepness)
        if value > -1e9:  # Any farther out, the mean cannot matter.
            search.mean = likelihood.mean(search.row)
            value += (
                rise(search, search.mean) / search.slope if search.mean == search.mean else np.nan
            )
    if not abs(value) < np.inf or (search.guarded and np.isnan(likelihood.mean(search.row))):
        return -np.inf
    if value > search.highest:
        search.highest = value
        copy(point, search.best)
    return value


@inline
def along(search: Search, point: Vector, length: float, direction: Vector) -> float:
    """The objective at some distance from a point."""
    step(point, length, direction, search.trial)
    return search.objective(search.trial)


@inline
def _scale(direction: Vector, factor: float) -> None:
    for k in range(len(direction)):
        direction[k] *= factor


@inline
def extent(direction: Vector) -> float:
    """The largest change in any coordinate."""
    largest = 0.0
    for entry in direction:
        largest = max(largest, abs(entry))
    return largest


@inline
def in_frame(centre: Vector, frame: Matrix, point: Vector, out: Vector) -> None:
    """Write a point's distance from a centre along each axis of a triangular frame."""
    step(point, -1.0, centre, out)
    for axis in range(len(out) - 1, -1, -1):
        out[axis] /= frame[axis, axis]
        for k in range(axis):
            out[k] -= out[axis] * frame[axis, k]


@internal
def _differences(search: Search, point: Vector, value: float, direction: Vector, axis: int) -> int:
    """Rescale a direction until it shows a bend, and take differences along it.

    Returns 1 if the point is on an edge of the family, 2 if the digits ran out, and otherwise 0.
    """
    wanted = max(_STEP**2, 1e-11 * abs(value))
    length, short, long, longest = 1.0, 0.0, np.inf, _LONGEST / extent(direction)
    shortest = max(4e-15 * abs(point[axis]), 1e-290) / (_STEP * abs(direction[axis]))
    ahead = behind = value
    status = 0
    for _ in range(60):
        ahead = along(search, point, _STEP * length, direction)
        behind = along(search, point, -_STEP * length, direction)
        bend = abs(ahead + behind - 2.0 * value)
        if 0.02 * wanted <= bend <= 20.0 * wanted or length == short:
            break
        factor = min(max(np.sqrt(wanted / bend), 1e-3), 1e3) if bend < np.inf else 0.05
        if bend < wanted:
            short = length
            if length >= longest or max(ahead, behind) - value > 1e3 * wanted:
                break
        else:
            long = length
            inside = max(ahead, behind)
            if length <= shortest or (bend == np.inf and 0.0 < abs(inside - value) < 0.1 * _GAIN):
                status = 1 if bend == np.inf else 2
                break
        length = max(min(length * factor, longest), shortest)
        if short and long < np.inf:
            length = np.sqrt(short * long) if long > 1.3 * short else short
    if min(ahead, behind) == -np.inf:
        return 1
    if long < np.inf and length == short and abs(ahead - behind) > 0.1 * _GAIN:
        status = 1  # A slope runs into a wall.
    _scale(direction, length)
    search.ahead[axis], search.gradient[axis] = ahead, (ahead - behind) / (2.0 * _STEP)
    search.curvature[axis, axis] = (2.0 * value - ahead - behind) / _STEP**2
    return status


@internal
def _whiten(search: Search, frame: Matrix) -> tuple[float, bool]:
    """Make the frame's curvature the identity, and set Newton's step.

    Returns its expected gain, and whether some directions were too nearly parallel to trust it.
    """
    factor, gradient, gain, parallel = search.curvature, search.gradient, 0.0, False
    fill(search.direction, 0.0)
    for i in range(len(frame)):
        own = abs(factor[i, i])
        for k in range(i):  # A Cholesky factorisation that keeps every pivot positive.
            for j in range(k):
                factor[i, k] -= factor[i, j] * factor[k, j]
            limit = np.sqrt(own)
            factor[i, k] = min(max(factor[i, k] / factor[k, k], -limit), limit)
            factor[i, i] -= factor[i, k] ** 2
            gradient[i] -= factor[i, k] * gradient[k]
            step(frame[i], -factor[i, k], frame[k], frame[i])
        parallel |= own > 1e-3 and abs(factor[i, i]) < 0.02 * own
        factor[i, i] = np.sqrt(max(abs(factor[i, i]), 1e-4 * own)) if own > 1e-3 else 1.0
        _scale(frame[i], 1.0 / factor[i, i])
        gradient[i] /= factor[i, i]
        step(search.direction, gradient[i], frame[i], search.direction)
        gain += 0.5 * gradient[i] ** 2
    return gain, parallel


@internal
def _line_search(search: Search, point: Vector, value: float, expected: float) -> float:
    """Try Newton's step, then shorter or longer ones. Returns the gain of the step itself."""
    length, reached = 1.0, along(search, point, 1.0, search.direction)
    gain = reached - value
    if gain > 1.15 * expected:
        for _ in range(40):
            length *= 2.0
            before, reached = reached, along(search, point, length, search.direction)
            if not reached > before + _GAIN:
                break
    elif not gain > 0.0:
        while not reached > value and length * expected > _GAIN and length > 1e-12:
            length *= 0.25
            reached = along(search, point, length, search.direction)
    return gain


@internal
def _run_uphill(
    search: Search, point: Vector, value: float, direction: Vector, side: float
) -> None:
    """Where the objective bends upwards, as off a plateau, go on for as long as it rises."""
    length = 1.5 * _STEP * side
    for _ in range(60):
        before, value = value, along(search, point, length, direction)
        if not value > before:
            return
        length *= 1.5


@internal
def _newton(search: Search, point: Vector, frame: Matrix, value: float) -> bool:
    """Climb from a point. Returns whether it ended on a smooth peak or a plateau."""
    for turn in range(60):
        trouble, parallel = 0, False
        for i in range(len(frame)):
            trouble |= _differences(search, point, value, frame[i], i)
            if not trouble & 1 and search.curvature[i, i] < -1e-3:
                _run_uphill(search, point, value, frame[i], np.sign(search.gradient[i]) or 1.0)
        expected = gain = 0.0
        if not trouble & 1:
            for i in range(len(frame)):
                for k in range(i):
                    step(frame[i], 1.0, frame[k], search.direction)
                    both = along(search, point, _STEP, search.direction)
                    cross = (search.ahead[i] + search.ahead[k] - both - value) / _STEP**2
                    search.curvature[i, k] = cross if abs(cross) < np.inf else 0.0
            expected, parallel = _whiten(search, frame)
            gain = _line_search(search, point, value, expected)
        progress = search.highest - value
        if progress > 0.01 * _GAIN:  # So that noise moves no parameter that the data leaves open.
            copy(search.best, point)
            value = search.highest
        search.settled = not trouble & 2
        if parallel and turn < 4:
            for i in range(0 if turn else len(frame)):  # The frame suited other data: start afresh.
                fill(frame[i], 0.0)
                frame[i, i] = 1.0
            continue
        if trouble & 1 and progress < 1.0:
            return False
        if expected < 0.02 and abs(gain - expected) < 0.1 * expected and progress < 1.1 * gain:
            return True
        if progress < _GAIN + 1e-14 * abs(value):
            return expected < 2e-3
    search.settled = 0
    return False


@inline
def _replace(search: Search, worst: int, value: float) -> None:
    copy(search.trial, search.simplex[worst])
    search.simplex[worst, len(search.trial)] = value


@internal
def _nelder_mead(search: Search, point: Vector, value: float, frame: Matrix, size: float) -> None:
    simplex, count, outward = search.simplex, len(point), search.direction
    copy(point, search.trial)
    _replace(search, count, value)
    for i in range(count):
        length, reached = size, -np.inf
        for attempt in range(24):  # A step that stays inside, and whose effect shows.
            reached = along(search, point, length, frame[i])
            if reached > -np.inf and not (abs(reached - value) < 0.01 * abs(size) and attempt < 12):
                break
            length *= 8.0 if reached > -np.inf else -1.0 if attempt % 2 == 0 else -0.2
        _replace(search, i, reached)
    for _ in range(150 * count):
        best = worst = 0
        for i in range(count + 1):
            best = i if simplex[i, count] > simplex[best, count] else best
            worst = i if simplex[i, count] <= simplex[worst, count] else worst
        top, bottom, second = simplex[best, count], simplex[worst, count], np.inf
        if top - bottom < _GAIN + 1e-14 * abs(top):
            return
        fill(outward, 0.0)
        corner = simplex[worst, :count]
        for i in range(count + 1):
            if i != worst:
                second = min(second, simplex[i, count])
                for k in range(count):
                    outward[k] += (simplex[i, k] - corner[k]) / count
        length, reached = 2.0, along(search, corner, 2.0, outward)
        if reached > top:
            farther = along(search, corner, 3.0, outward)
            length, reached = (3.0, farther) if farther > reached else (length, reached)
        elif not reached > second:
            length = 1.5 if reached > bottom else 0.5
            bottom, reached = max(bottom, reached), along(search, corner, length, outward)
        if reached > bottom:
            step(corner, length, outward, search.trial)
            _replace(search, worst, reached)
            continue
        for i in range(count + 1):
            if i != best:
                step(simplex[i, :count], -1.0, simplex[best], outward)
                _replace(search, i, along(search, simplex[best, :count], 0.5, outward))


@internal
def _leave_plateau(search: Search, point: Vector, frame: Matrix) -> None:
    """Move back towards the prior's middle as far as that is free, by each coordinate and by all.

    An estimate on a boundary lies on an endless plateau. Only from its edge can the next search
    see that the peak has come inside.
    """
    start, size, floor = search.data.likelihood.start, len(point), search.highest - _PLATEAU
    for axis in range(size + (size > 1)):
        for k in range(size):
            search.ahead[k] = point[k] - start[k] if axis in (k, size) else 0.0
        free = kept = distance = extent(search.ahead)
        while kept > 8.0:
            kept = min(0.6 * kept, 8.0 * np.sqrt(kept))
            for k in range(size):
                moved = start[k] + search.ahead[k] * (kept / distance)
                search.trial[k] = moved if search.ahead[k] else point[k]
            value = search.objective(search.trial)
            free = kept if value >= floor else free
            if value < floor - 5.0:
                break
        for k in range(size if free < distance else 0):
            if search.ahead[k]:
                point[k] = start[k] + search.ahead[k] * (free / distance)
                for i in range(size):
                    frame[i, k] = frame[k, i] = 1.0 if i == k else 0.0


@internal
def _climb(search: Search, point: Vector, frame: Matrix, value: float) -> None:
    smooth = _newton(search, point, frame, value)
    if smooth and not (search.data.likelihood.irregular and len(point) > 1):
        return
    for restart in range(8):
        value = search.highest
        copy(search.best, point)
        _nelder_mead(search, point, value, frame, -0.2 if restart % 2 else 0.2)
        if search.highest - value < (1e-2 if len(point) == 1 else 30.0 * _GAIN):
            break
    copy(search.best, point)


@internal
def _maximise(search: Search, point: Vector, frame: Matrix) -> float:
    """Move a point to the top of its hill, adapt the frame, and return the value there."""
    search.highest, search.settled = -np.inf, 1
    value = search.objective(point)
    if value == -np.inf:
        return value
    for _ in range(4):
        _climb(search, point, frame, value)
        value = search.highest
        _leave_plateau(search, point, frame)
        if search.highest < value + _PLATEAU:
            break
        copy(search.best, point)
        value = search.highest
    return value


@internal
def _reach(
    search: Search, point: Vector, value: float, direction: Vector, length: float, drop: float
) -> tuple[float, float]:
    """How far along a direction the objective has fallen by about ``drop``, and by how much.

    It has fallen by less where an edge comes first, or where it never falls that far. The member
    there is left in the search's row.
    """
    short, long, fallen, sign = 0.0, np.inf, 0.0, np.sign(length)
    length, shortest, longest = abs(length), 1e-8 * abs(length), _LONGEST / extent(direction)
    for _ in range(40):
        fall = value - along(search, point, sign * length, direction)
        if 0.4 * drop <= fall <= 2.5 * drop:
            return sign * length, fall
        if fall < drop:
            short, fallen = length, fall
        else:
            long = length
        if short >= longest or long < 1.05 * short or (fall == np.inf and long < shortest):
            break
        factor = min(max(np.sqrt(drop / fall), 0.02), 1e3) if fall > 1e-6 * drop else 1e3
        length = np.sqrt(short * long) if short and long < np.inf else min(length * factor, longest)
    along(search, point, sign * short, direction)
    return sign * short, fallen


def new_search(data: Data) -> Search:
    """A search over some data."""
    size = len(data.likelihood.start)
    return Search(
        data=data,
        row=zeros(len(data.likelihood.template)),
        curvature=zeros(size, size),
        simplex=zeros(size + 1, size + 1),
        objective=_objective,
        maximise=_maximise,
        reach=_reach,
        **vectors(size, "best", "trial", "direction", "gradient", "ahead"),
    )
