"""Find a local maximum of an objective, and measure how fast the objective falls around it."""

import numpy as np

from bandit_pp.compiled.arrays import copy, set_identity
from bandit_pp.compiled.compiler import internal
from bandit_pp.compiled.structs import Matrix, Vector, vectors, zeros
from bandit_pp.learners.general.likelihood import Data
from bandit_pp.learners.general.nelder_mead import nelder_mead
from bandit_pp.learners.general.newton import newton
from bandit_pp.learners.general.objective import (
    GAIN,
    LONGEST,
    PROFILE,
    SUPPORT,
    Search,
    along,
    evaluate,
    extent,
)

_PLATEAU = 3e-4  # A smaller fall in the objective counts as flat.


@internal
def _leave_plateau(search: Search, point: Vector, frame: Matrix) -> None:
    """Move towards the prior's middle while the objective stays flat: by axis, then all at once.

    An estimate on a parameter's boundary lies on an endless plateau of the unconstrained
    coordinates. Only from the plateau's edge can the next search see that the peak has moved into
    the interior.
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
    smooth = newton(search, point, frame, value)
    if smooth and not (search.data.likelihood.irregular and len(point) > 1):
        return
    for restart in range(8):
        value = search.highest
        copy(search.best, point)
        nelder_mead(search, point, value, frame, -0.2 if restart % 2 else 0.2)
        if search.highest - value < (1e-2 if len(point) == 1 else 30.0 * GAIN):
            break
    copy(search.best, point)


@internal
def _enter_support(search: Search, point: Vector, frame: Matrix) -> None:
    """Move a point to a member whose support holds the extreme observations, if one is found."""
    goal, search.goal = search.goal, SUPPORT
    set_identity(frame)
    for restart in range(4):
        value = search.objective(point)
        if abs(value) < 690.0:
            nelder_mead(search, point, value, frame, -0.2 if restart % 2 else 0.2)
            copy(search.best, point)
    search.goal, search.highest = goal, -np.inf


@internal
def maximise(search: Search, point: Vector, frame: Matrix) -> float:
    """Move a point to a local maximum, adapt the frame, and return the value there."""
    search.highest, search.settled = -np.inf, 1
    value = search.objective(point)
    likelihood = search.data.likelihood
    if (
        value == -np.inf
        and likelihood.irregular
        and not likelihood.dependent
        and search.goal != PROFILE
    ):
        _enter_support(search, point, frame)
        value = search.objective(point)
    if value == -np.inf:
        return value
    search.stage = 1
    for _ in range(4):
        _climb(search, point, frame, value)
        value = search.highest
        if search.stage == 2:
            copy(search.best, point)
            break
        _leave_plateau(search, point, frame)
        if search.highest < value + _PLATEAU:
            break
        copy(search.best, point)
        value = search.highest
    search.stage = 0
    return value


@internal
def _reach(
    search: Search, point: Vector, value: float, direction: Vector, length: float, drop: float
) -> tuple[float, float]:
    """Find the step along a direction at which the objective has fallen by about ``drop``.

    Returns the step and the actual fall, which is smaller if an edge comes first or the objective
    never falls that far. The member at that step is left in ``search.row``.
    """
    short, long, fallen, sign = 0.0, np.inf, 0.0, np.sign(length)
    length, shortest, longest = abs(length), 1e-8 * abs(length), LONGEST / extent(direction)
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


def new_search(data: Data, edges: int) -> Search:
    """A search over some data, whose density has the given number of edges."""
    size = len(data.likelihood.start)
    return Search(
        data=data,
        edges=zeros(edges),
        row=zeros(len(data.likelihood.template)),
        curvature=zeros(size, size),
        simplex=zeros(size + 1, size + 1),
        objective=evaluate,
        maximise=maximise,
        reach=_reach,
        **vectors(size, "best", "likelier", "trial", "direction", "gradient", "ahead"),
    )
