"""Newton's method with finite differences, taken along a frame that adapts to the curvature."""

import numpy as np

from bandit_pp.compiled.arrays import copy, fill, set_identity, step
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Matrix, Vector
from bandit_pp.learners.general.objective import GAIN, LONGEST, Search, along, extent

_STEP = 0.05  # The step of the finite differences, in the frame's units.
_ROUNDING = 2e-14  # A smaller cross term is taken for 0, so that a sparse frame stays sparse.


@inline
def _scale(direction: Vector, factor: float) -> None:
    for k in range(len(direction)):
        direction[k] *= factor


@internal
def _differences(search: Search, point: Vector, value: float, direction: Vector, axis: int) -> int:
    """Rescale a direction until its curvature is measurable, and take central differences.

    Returns 1 if the point is on an edge of the family, 2 if floating-point precision ran out, and
    otherwise 0.
    """
    wanted = max(_STEP**2, 1e-11 * abs(value))
    length, short, long, longest = 1.0, 0.0, np.inf, LONGEST / extent(direction)
    shortest = max(4e-15 * abs(point[axis]), 1e-290) / (_STEP * abs(direction[axis]))
    ahead = behind = value
    status = 0
    for _ in range(60):
        ahead = along(search, point, _STEP * length, direction)
        behind = along(search, point, -_STEP * length, direction)
        second_difference = abs(ahead + behind - 2.0 * value)
        if 0.02 * wanted <= second_difference <= 20.0 * wanted or length == short:
            break
        factor = (
            min(max(np.sqrt(wanted / second_difference), 1e-3), 1e3)
            if second_difference < np.inf
            else 0.05
        )
        if second_difference < wanted:
            short = length
            if length >= longest or max(ahead, behind) - value > 1e3 * wanted:
                break
        else:
            long = length
            inside = max(ahead, behind)
            if length <= shortest or (
                second_difference == np.inf and 0.0 < abs(inside - value) < 0.1 * GAIN
            ):
                status = 1 if second_difference == np.inf else 2
                break
        length = max(min(length * factor, longest), shortest)
        if short and long < np.inf:
            length = np.sqrt(short * long) if long > 1.3 * short else short
    if min(ahead, behind) == -np.inf:
        return 1
    if long < np.inf and length == short and abs(ahead - behind) > 0.1 * GAIN:
        status = 1  # The objective still rises at the edge.
    _scale(direction, length)
    search.ahead[axis], search.gradient[axis] = ahead, (ahead - behind) / (2.0 * _STEP)
    search.curvature[axis, axis] = (2.0 * value - ahead - behind) / _STEP**2
    return status


@internal
def _whiten(search: Search, frame: Matrix) -> tuple[float, bool, bool]:
    """Make the frame's curvature the identity, and set Newton's step.

    Returns the step's expected gain, whether some directions were nearly parallel, and whether the
    objective is convex along any of them.
    """
    factor, gradient, gain, parallel = search.curvature, search.gradient, 0.0, False
    convex = False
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
        convex |= factor[i, i] < -1e-3
        factor[i, i] = np.sqrt(max(abs(factor[i, i]), 1e-4 * own)) if own > 1e-3 else 1.0
        _scale(frame[i], 1.0 / factor[i, i])
        gradient[i] /= factor[i, i]
        step(search.direction, gradient[i], frame[i], search.direction)
        gain += 0.5 * gradient[i] ** 2
    return gain, parallel, convex


@internal
def _line_search(search: Search, point: Vector, value: float, expected: float) -> float:
    """Try Newton's step, then shorter or longer ones. Returns the gain of the step itself."""
    length, reached = 1.0, along(search, point, 1.0, search.direction)
    gain = reached - value
    if gain > 1.15 * expected:
        for _ in range(40):
            length *= 2.0
            before, reached = reached, along(search, point, length, search.direction)
            if not reached > before + GAIN:
                break
    elif not gain > 0.0:
        while not reached > value and length * expected > GAIN and length > 1e-12:
            length *= 0.25
            reached = along(search, point, length, search.direction)
    return gain


@internal
def _run_uphill(
    search: Search, point: Vector, value: float, direction: Vector, side: float
) -> None:
    """Where the objective is convex, as when leaving a plateau, step on while it rises."""
    length = 1.5 * _STEP * side
    for _ in range(60):
        before, value = value, along(search, point, length, direction)
        if not value > before:
            return
        length *= 1.5


@internal
def newton(search: Search, point: Vector, frame: Matrix, value: float) -> bool:
    """Climb from a point. Returns whether it ended on a smooth peak or a plateau."""
    for turn in range(60):
        trouble, parallel, convex = 0, False, False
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
                    shows = _ROUNDING * abs(value) < abs(cross) * _STEP**2 < np.inf
                    search.curvature[i, k] = cross if shows else 0.0
            expected, parallel, convex = _whiten(search, frame)
            if expected < search.enough and not (parallel and turn < 4):
                return True
            gain = _line_search(search, point, value, expected)
        progress = search.highest - value
        if search.stage == 2:
            return True
        if progress > 0.01 * GAIN:  # So that noise moves no parameter that the data leaves open.
            copy(search.best, point)
            value = search.highest
        search.settled = not trouble & 2
        if parallel and turn < 4:
            if not turn:  # The frame was fitted to earlier data: start afresh.
                set_identity(frame)
            continue
        if trouble & 1 and progress < 1.0:
            return False
        if (
            not (convex or parallel)
            and expected < 0.02
            and abs(gain - expected) < 0.1 * expected
            and progress < 1.1 * gain
        ):
            return True
        if progress < GAIN + 1e-14 * abs(value):
            return expected < 2e-3
    search.settled = 0
    return False
