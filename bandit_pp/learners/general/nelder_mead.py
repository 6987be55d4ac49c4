"""Nelder and Mead's simplex search, for an objective with a corner or an edge."""

import numpy as np

from bandit_pp.compiled.arrays import copy, fill, step
from bandit_pp.compiled.compiler import inline, internal
from bandit_pp.compiled.structs import Matrix, Vector
from bandit_pp.learners.general.objective import GAIN, SUPPORT, Search, along


@inline
def _replace(search: Search, worst: int, value: float) -> None:
    copy(search.trial, search.simplex[worst])
    search.simplex[worst, len(search.trial)] = value


@internal
def nelder_mead(search: Search, point: Vector, value: float, frame: Matrix, size: float) -> None:
    """Search from a simplex of this size in the frame. The search keeps the best point."""
    simplex, count, outward = search.simplex, len(point), search.direction
    copy(point, search.trial)
    _replace(search, count, value)
    for i in range(count):
        length, reached = size, -np.inf
        for attempt in range(24):  # Find a step that stays feasible and changes the value.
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
        if (search.goal == SUPPORT and top > 690.0) or top - bottom < GAIN + 1e-14 * abs(top):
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
